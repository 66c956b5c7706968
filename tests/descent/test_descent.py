import json
import re
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import COMBINATIONS, ROOT, draw, objective
from scipy import sparse

import slopewise as sw
from slopewise.descent import loop

PYTORCH = json.loads((ROOT / "tests/fixtures/pytorch.json").read_text())
# Each compiled loop takes seconds to build, so a few runs stand for all, with every loss and rule.
COMPILED = {
    ("squared", "sgd", 0, 0),
    ("absolute", "adam", 0, 0.1),
    ("huber", "sgd", 0.8, 0.1),
    ("poisson", "sgd", 0, 0),
    ("logistic", "sgd", 0, 0),
    ("softmax", "sgd", 0.8, 0),
}


def follows_pytorch(loss, optimizer, momentum, batch, alpha, end):
    solver = sw.Descent(0.01, 20, batch, False, optimizer, momentum)
    given, penalty = sw.Huber(0.7) if loss == "huber" else loss, sw.Ridge(alpha, standardize=False)
    model = sw.fit(PYTORCH["X"], PYTORCH["y"][loss], loss=given, penalty=penalty, solver=solver)
    assert_allclose(model.history.parameters[-1], end, rtol=1e-9, atol=1e-11)
    cost = sw.Cost(PYTORCH["X"], PYTORCH["y"][loss], given)
    assert model.cost == pytest.approx(cost(model.coef, model.intercept), rel=1e-10)


@pytest.mark.parametrize("run", PYTORCH["runs"], ids=lambda run: str(run[:5]))
def test_descent_follows_pytorch(run):
    follows_pytorch(*run)


@pytest.mark.parametrize(
    "run",
    [run for run in PYTORCH["runs"] if (*run[:3], run[4]) in COMPILED],
    ids=lambda run: str(run[:5]),
)
def test_the_compiled_loops_follow_pytorch(run, monkeypatch, small_blocks):
    monkeypatch.setattr(loop, "COMPILE_FROM_STEPS", 0)
    follows_pytorch(*run)


@cache
def far_from_zero(loss, penalty):
    """X, y and the lowest objective."""
    X, y = draw(loss, 100)
    X[:, 0] += 1e7
    return X, y, objective(sw.fit(X, y, loss=loss, penalty=penalty), X, y)


@pytest.mark.parametrize(("loss", "penalty"), COMBINATIONS, ids=str)
@pytest.mark.parametrize(
    "settings",
    [{}, {"momentum": 0.9}, {"optimizer": "adam"}, {"batch_size": 25, "epochs": 100}],
    ids=str,
)
def test_without_a_rate_it_nears_the_optimum_and_says_how_near(loss, penalty, settings):
    X, y, lowest = far_from_zero(loss, penalty)
    settings = {"epochs": 200} | settings
    if loss == "gamma":  # its curvature has only a loose bound, so its steps are short
        settings["epochs"] *= 3
    model = sw.fit(X, y, loss=loss, penalty=penalty, solver=sw.Descent(**settings))
    gap = 1 - lowest / objective(model, X, y)
    assert gap < 0.02
    assert model.gap == pytest.approx(gap, abs=1e-7)
    assert model.status == ("converged" if model.gap <= 1e-8 else "stopped")


def test_a_proximal_step_gives_exact_zeros():
    X, y = draw("squared", 100, 10)
    descended, exact = (
        sw.fit(X, y, penalty=sw.Lasso(0.2), solver=s) for s in (sw.Descent(), sw.Exact())
    )
    assert ((descended.coef == 0) == (exact.coef == 0)).all()
    assert (exact.coef == 0).any()


@pytest.mark.parametrize("batch", [None, 7])
def test_sparse_rows_and_weights_take_the_same_steps(batch):
    X, y = draw("logistic", 50)
    solver = sw.Descent(epochs=10, batch_size=batch)
    assert_allclose(
        sw.fit(sparse.csr_array(X), y, weights=np.full(50, 3), solver=solver).coef,
        sw.fit(X, y, solver=solver).coef,
    )


def test_the_seed_fixes_the_shuffle():
    X, y = draw("squared", 50)
    first, again, other = (
        sw.fit(X, y, solver=sw.Descent(epochs=2, batch_size=1), seed=s).cost for s in (1, 1, 2)
    )
    assert first == again != other


@pytest.mark.parametrize(
    ("loss", "settings"),
    [
        ("squared", {}),
        ("squared", {"batch_size": 1}),
        ("squared", {"momentum": 0.9}),
        ("poisson", {}),
    ],
    ids=str,
)
def test_divergence_names_a_rate_that_works(loss, settings):
    x = np.array([1000, 2000, 3000])
    with pytest.raises(sw.DivergenceError, match="from epoch") as caught:
        sw.fit(x, 2 * x + [0, 9, 0], loss=loss, solver=sw.Descent(**{"lr": 0.01} | settings))
    assert f"Use lr {caught.value.lr:g}" in str(caught.value)
    costs = sw.fit(
        x, 2 * x + [0, 9, 0], loss=loss, solver=sw.Descent(**settings | {"lr": caught.value.lr})
    ).history.cost
    assert costs[-1] < costs[0]


def test_the_same_data_converges_without_a_rate():
    assert_allclose(sw.fit([1000, 2000, 3000], [2000, 4000, 6000], solver=sw.Descent()).coef, [2])


def test_slow_growth_is_divergence_too():
    with pytest.raises(sw.DivergenceError):
        sw.fit([1, 2, 3], [2, 2.5, 3.5], solver=sw.Descent(lr=0.181, epochs=30))


@pytest.mark.parametrize(
    ("scale", "settings", "reason"),
    [
        (1000, {"lr": 1e-7}, "very different scale"),
        (1, {"lr": 0.05, "batch_size": 1, "epochs": 60}, "noise"),
        (1, {"lr": 0.02, "epochs": 10}, "too few epochs"),
    ],
)
def test_a_large_gap_is_explained(scale, settings, reason):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 2))
    model = sw.fit(
        X * [scale, 1], X.sum(axis=1) + rng.normal(size=100), solver=sw.Descent(**settings)
    )
    assert model.status == "stopped"
    assert reason in model.notes[0]


def test_on_separable_data_the_gap_is_to_the_infimum():
    model = sw.fit([0, 0, 1, 1], [0, 1, 1, 1], solver=sw.Descent(lr=1))
    assert model.gap == pytest.approx(1 - np.log(2) / 2 / model.cost, rel=1e-6)


def test_a_long_history_is_thinned_but_keeps_its_ends(capsys):
    X, y = draw("squared", 30, 500)
    model = sw.fit(X, y, solver=sw.Descent(epochs=1001, log_every=500))
    assert (len(model.history), model.history.steps[0], model.history.steps[-1]) == (1002, 0, 1001)
    assert len(model.history.coef) < 500
    assert_allclose(model.history.coef[-1], model.coef)
    assert re.findall(r"epoch +(\d+)", capsys.readouterr().out) == ["0", "500", "1000"]


def test_one_update_by_hand():
    x = y = [1, 2, 3]
    update = sw.Cost(x, y).step(0, 0, lr=0.01)
    assert_allclose([update.coef, update.intercept], [0.28 / 3, 0.04])
    assert "3 3 3 0 -3 -18 -6" in " ".join(update.split())
    X, y = draw("softmax", 50, 2)
    update, model = (
        sw.Cost(X, y, "softmax").step(0, 0, 1e-4),
        sw.fit(X, y, loss="softmax", solver=sw.Descent(1e-4, 1)),
    )
    assert_allclose(update.coef, model.coef)


def test_the_log_shows_accuracy_and_the_gradient(capsys):
    X, y = draw("logistic", 50, 1)
    model = sw.fit(X, y, solver=sw.Descent(1e-3, 4, log_every=4, log_gradient=True))
    words = capsys.readouterr().out.split()
    assert float(words[-9]) == pytest.approx(model.metrics["accuracy"])
    slopes = np.hstack(sw.Cost(X, y).gradient(model.coef, model.intercept))
    assert_allclose([float(words[-3]), float(words[-1])], slopes, 1e-4, 1e-6)


def test_a_short_run_on_a_large_problem_gets_a_lower_bound(routes, capsys):
    X, y = draw("softmax", 4000, 600)
    descent = sw.Descent(epochs=2, batch_size=100, log_every=2)
    model = sw.fit(X, y, loss="softmax", penalty=sw.Ridge(0.1), solver=descent)
    assert not routes & {"factored", "matrix-free"}
    assert max(map(len, capsys.readouterr().out.splitlines())) < 100
    assert (model.optimum.kind, model.status) == ("best found", "stopped")
    assert "would save at least" in " ".join(model.summary().split())
    best = objective(sw.fit(X, y, loss="softmax", penalty=sw.Ridge(0.1)), X, y)
    assert (
        0.5 * (1 - best / objective(model, X, y))
        < model.gap
        <= 1 + 1e-7 - best / objective(model, X, y)
    )


def test_on_separable_data_a_tiny_rate_is_named_first():
    model = sw.fit([1, 2, 3, 4], [0, 0, 1, 1], solver=sw.Descent(lr=1e-6))
    assert model.notes[0].index("far too small") < model.notes[0].index("separable")
    assert (model.optimum.kind, model.optimum.cost) == ("infimum", pytest.approx(0, abs=1e-9))


def test_one_hot_labels(tmp_path):
    X, y = draw("softmax")
    marks, expected = np.eye(3)[y], sw.fit(X, y, loss="softmax")
    sw.fit(X, marks, loss="softmax").save(tmp_path / "model.json")
    model = sw.load(tmp_path / "model.json")
    assert (model.predict(X) == expected.predict(X)).all()
    assert model.evaluate(X, marks) == model.evaluate(X, y) == expected.evaluate(X, y)
    table = {"x": X[:, 0]} | dict(zip(["cat", "dog", "ant"], marks.T, strict=True))
    named = sw.fit(table, target=["cat", "dog", "ant"], loss="softmax")
    assert named.classes == ["cat", "dog", "ant"]
    assert named.evaluate(table)["log_loss"] == pytest.approx(named.cost)
    marks[5] = 1
    with pytest.raises(sw.InputError, match="row 5: one-hot"):
        sw.fit(X, marks, loss="softmax")


@pytest.mark.parametrize("searched", [True, False])
def test_many_targets_are_measured_together(searched, monkeypatch):
    if searched:
        monkeypatch.setattr("slopewise.descent.optimum._exact_passes", lambda problem: 1e9)
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(3000, 220)), rng.normal(size=(3000, 20))
    model = sw.fit(X, Y, solver=sw.Descent(lr=0.1, epochs=2))
    least = np.linalg.lstsq(np.c_[X, np.ones(3000)], Y)[1].mean() / 3000
    assert model.optimum.kind == ("best found" if searched else "optimum")
    assert model.optimum.cost == pytest.approx(least, rel=1e-6)


@pytest.mark.parametrize(("lr", "cause"), [(1e-4, "noise"), (1e-7, "far too small")])
def test_a_small_rate_on_many_rows_is_held_back_by_noise_and_not_by_its_size(lr, cause):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100_000, 8))
    y = X.sum(axis=1) + rng.normal(size=len(X))
    model = sw.fit(X, y, solver=sw.Descent(lr=lr, epochs=4, batch_size=1))
    assert cause in model.notes[0]
