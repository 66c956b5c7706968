import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from problems import SHARED, SMOOTH, draw, losses_and_slopes, needs_shared, optimality
from sklearn.linear_model import ElasticNet, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import slopewise as sw
from slopewise.data.parts import Local
from slopewise.data.split import Keys, Split


def labels(split, groups, counts=None, cuts=()):
    if counts is None:
        counts = np.ones(len(groups), bool)
    parts = Local(
        [Keys(*pair) for pair in zip(np.split(groups, cuts), np.split(counts, cuts), strict=True)]
    )
    label, extras = split.labeller(parts, lambda keys: keys, groups.max() + 1)
    return np.concatenate(parts.map(label, extras).items, axis=-1)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("by_sums", [True, False])
def test_held_out_costs_are_those_of_a_scaler_in_a_pipeline(l1_ratio, by_sums, monkeypatch):
    monkeypatch.setattr("slopewise.solve.tuning.GRAM_FOLD_COLUMNS", 1000 * by_sums)
    X, y = draw("squared", 80, 10)
    model, fold = (
        sw.fit(X, y, penalty=sw.ElasticNet("cv", l1_ratio), seed=4),
        labels(Split("row", 4, 5), np.zeros(80, int)),
    )
    regression = Ridge(model.penalty.alpha * 64)  # its alpha is for the sum over the training rows
    if l1_ratio:
        regression = ElasticNet(model.penalty.alpha, l1_ratio=l1_ratio, tol=1e-12, max_iter=10**5)
    peer = make_pipeline(StandardScaler(), regression)
    errors = [
        peer.fit(X[fold != k], y[fold != k]).predict(X[fold == k]) - y[fold == k] for k in range(5)
    ]
    assert model.path.cost.min() == pytest.approx(np.mean(np.square(errors)), rel=1e-5)
    assert_allclose(
        model.coef,
        sw.fit(X, y, penalty=sw.ElasticNet(model.penalty.alpha, l1_ratio)).coef,
        atol=1e-12,
    )


@pytest.mark.parametrize("loss", [*SMOOTH, "absolute"])
@pytest.mark.parametrize("kind", [sw.Ridge, sw.Lasso])
def test_the_chosen_penalty_beats_none_on_new_rows(loss, kind):
    X, y = draw(loss, 2060, 25)
    chosen, plain = (sw.fit(X[:60], y[:60], loss=loss, penalty=p) for p in (kind("cv"), None))
    key = "log_loss" if chosen.classes else "mse"
    assert chosen.evaluate(X[60:], y[60:])[key] < plain.evaluate(X[60:], y[60:])[key]


def test_a_nearly_perfect_fit_gets_a_nearly_vanishing_penalty():
    X, noise = draw("squared")
    assert (
        sw.fit(X, X[:, 0] / X[:, 0].std() + 1e-5 * noise, penalty=sw.Lasso("cv")).metrics["rmse"]
        < 3e-5
    )


def test_a_class_with_one_row():
    x = np.arange(13.0)
    model = sw.fit(x, list("aaabaabbabbbc"), penalty=sw.Ridge("cv"))
    assert model.predict_proba(x).shape == (13, 3)
    assert np.isfinite(model.path.cost).all()


@pytest.mark.parametrize("seed", range(5))
def test_splits_are_stratified_however_the_rows_are_cut_or_counted(seed):
    rng = np.random.default_rng(seed)
    classes, counts = rng.choice(3, 500, p=[0.9, 0.07, 0.03]), rng.integers(0, 9, 500)
    every, row = classes.repeat(counts), np.arange(500).repeat(counts)
    for split in Split("row", seed, 5), Split("row", seed, share=0.3):
        whole = labels(split, every)
        assert (labels(split, every, cuts=[3, 200, 201]) == whole).all()
        divided = [np.bincount(row[whole == k], minlength=500) for k in [*range(split.folds), -1]]
        assert (labels(split, classes, counts, cuts=[77]) == divided).all()
        for in_class in (whole[every == k] for k in range(3)):
            if split.share:
                assert np.sum(in_class == 0) == round(0.3 * len(in_class))
            else:
                assert np.ptp(np.bincount(in_class)) <= 1


def test_clusters_stay_whole_and_times_go_forward():
    groups = np.random.default_rng(0).integers(0, 40, 1000)
    folds = labels(Split("cluster", 0, 5), groups, cuts=[400])
    assert np.bincount(np.unique([groups, folds], axis=1)[1]).tolist() == [8] * 5
    forward = Split("time", 0, 4)
    folds = labels(forward, groups, cuts=[400])
    for fold in range(4):
        trained, held = groups[forward.trained(fold)[folds]], groups[forward.held(fold)[folds]]
        assert trained.max() + 1 == held.min()
        assert len(held) == pytest.approx(200, abs=35)


def test_nothing_is_learnt_from_held_out_rows():
    X, y = draw("squared", 100, 2)
    table = pd.DataFrame(
        {
            "a": X[:, 0],
            "b": np.where(X[:, 1] > X[:, 1].mean(), np.nan, X[:, 1]),
            "c": list("uv") * 50,
            "y": y,
        }
    )
    held = labels(Split("row", 0, share=0.2), np.zeros(100, int)) == 0
    table.loc[held, "c"] = "only held out"
    model, alone = (
        sw.fit(table, test=0.2, penalty=sw.Ridge("cv")),
        sw.fit(table[~held], penalty=sw.Ridge("cv")),
    )
    assert (model.rows, model.features) == (80, alone.features)
    assert_allclose(model.coef, alone.coef)
    assert model.test_metrics == pytest.approx(alone.evaluate(table[held]))


@needs_shared
def test_a_cross_validated_ridge_predicts_new_houses_better():
    def score(penalty):
        return np.mean(
            [
                sw.fit(
                    SHARED / "wild/ames_train.csv", penalty=penalty, test=0.2, seed=seed
                ).test_metrics["r2"]
                for seed in range(5)
            ]
        )

    assert score(sw.Ridge("cv")) > max(score(None), 0.78)


@pytest.mark.parametrize("loss", ["squared", "huber", "absolute"])
@pytest.mark.parametrize("kind", [sw.Ridge, sw.Lasso])
def test_the_path_crosses_a_plateau(kind, loss):
    u, z, noise = np.random.default_rng(0).normal(size=(3, 400))
    X = np.column_stack([1000 * u, 1000 * u + z])
    model = sw.fit(X, z + 0.1 * noise, loss=loss, penalty=kind("cv"), test=0.25)
    assert model.test_metrics["r2"] > 0.98


def test_a_best_alpha_at_the_top_extends_the_path():
    x, y = np.random.default_rng(3).normal(size=(2, 40))
    y -= np.polyval(np.polyfit(x, y, 1), x)  # so whatever a fold learns is wrong for the rest
    model = sw.fit(np.tile(x[:, None], 200), y, penalty=sw.Ridge("cv"))
    assert model.penalty.alpha > 1e5
    assert (np.diff(model.path.alphas) < 0).all()


def test_a_fold_that_is_not_solved_is_not_used(monkeypatch):
    monkeypatch.setattr("slopewise.solve.loop.MAX_STEPS", 1)
    with pytest.raises(sw.FitError, match="A fold's fit"):
        sw.fit(*draw("logistic"), penalty=sw.Ridge("cv"))


@pytest.mark.parametrize("twist", ["plain", "weights", "copies", "no intercept", "scales"])
def test_a_wide_ridge_has_the_held_out_costs_of_plain_refits(twist, routes):
    rng = np.random.default_rng(1)
    X = rng.normal(3, 1, size=(40, 250)) + rng.normal(size=(40, 1))
    if twist == "copies":
        X = X[np.arange(40) % 31]
    Y = X[:, :5] @ rng.normal(size=(5, 3)) + rng.normal(size=(40, 3))
    if twist == "scales":
        X[:, 0] *= 1e5
    weights = np.ones(40)
    intercept = twist != "no intercept"
    options = {"penalty": sw.Ridge("cv", standardize=False), "intercept": intercept}
    if twist == "weights":
        weights = rng.uniform(0.2, 3, 40)
        options["weights"] = weights
    model = sw.fit(X, Y, **options)
    path = model.path

    def refit(alphas, rows):
        """The targets are repeated for each alpha, so that one decomposition serves them all."""
        strengths = np.repeat(alphas, 3) * weights[rows].sum()
        peer = Ridge(strengths, fit_intercept=intercept, solver="svd")
        return peer.fit(X[rows], np.tile(Y[rows], len(alphas)), weights[rows])

    fold = labels(Split("row", 0, 5), np.zeros(40, int))
    fits = [refit(path.alphas, fold != k) for k in range(5)]
    held_out = np.choose(fold[:, None], [fit.predict(X) for fit in fits])
    errors = held_out.reshape(40, -1, 3) - Y[:, None]
    assert_allclose(path.cost, np.average(errors**2, 0, weights).mean(axis=1), rtol=1e-4)
    mean_coefs = np.mean([fit.coef_ for fit in fits], axis=0).reshape(-1, 3, 250)
    for coef, expected in zip(path.coef, mean_coefs[:, :, path.features], strict=True):
        assert_allclose(coef, expected, atol=1e-3 * np.abs(expected).max())
    assert_allclose(model.predict(X), refit([model.penalty.alpha], fold >= 0).predict(X), 1e-7)
    assert "row space" in routes


def test_a_wide_logistic_lasso_has_the_held_out_cost_of_plain_refits(routes):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(100, 700))
    y = 1 * (X[:, :3].sum(axis=1) + rng.logistic(size=100) / 2 > 0)
    model = sw.fit(X, y, penalty=sw.Lasso("cv", standardize=False))
    fold, losses = labels(Split("row", 0, 5), y), []
    for train in (fold != k for k in range(5)):
        refit = sw.fit(X[train], y[train], penalty=sw.Lasso(model.penalty.alpha, standardize=False))
        assert optimality(refit, X[train], y[train]) < 1e-7
        losses += [*losses_and_slopes(refit, X[~train], y[~train])[0]]
    assert model.path.cost.min() == pytest.approx(np.mean(losses), rel=1e-3)
    assert "continued" in routes


def test_a_ridge_path_is_finer_beside_its_best_alpha():
    path = sw.fit(*draw("logistic", 150, 20), penalty=sw.Ridge("cv")).path
    steps, best = -6 * np.diff(np.log10(path.alphas)), path.cost.argmin()
    assert_allclose(steps[best - 1 : best + 1], 1)
    assert np.median(steps) == pytest.approx(2)


def test_the_path_ends_soon_where_the_classes_separate():
    X = np.random.default_rng(0).normal(size=(300, 3))
    X[:, 0] += np.sign(X[:, 0])
    path = sw.fit(X, X[:, 0] > 0, penalty=sw.Ridge("cv")).path
    assert 1e-7 < path.cost.min() < 1e-3


@pytest.mark.parametrize(
    ("loss", "kind", "shape"),
    [
        ("squared", sw.Ridge, (80, 10)),
        ("squared", sw.Lasso, (80, 10)),
        ("squared", sw.Ridge, (30, 70)),
        ("logistic", sw.Ridge, (30, 70)),
    ],
)
def test_the_path_does_not_depend_on_the_route(loss, kind, shape, monkeypatch):
    X, y = draw(loss, *shape)
    expected = sw.fit(X, y, loss=loss, penalty=kind("cv")).path
    for threshold in ("ROW_SPACE_ROWS", "GRAM_FOLD_COLUMNS"):
        monkeypatch.setattr(f"slopewise.solve.tuning.{threshold}", 0)
        path = sw.fit(X, y, loss=loss, penalty=kind("cv")).path
        assert_allclose(path.alphas, expected.alphas, rtol=1e-9)
        assert_allclose(path.cost, expected.cost, rtol=2e-3)
        assert path.best == pytest.approx(expected.best)


def test_a_lasso_chooses_alike_on_each_route_where_its_path_is_flat(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(442, 10))
    y = X.sum(axis=1) + rng.normal(size=442)  # every column matters, so the best alpha is tiny
    expected = sw.fit(X, y, penalty=sw.Lasso("cv")).path
    monkeypatch.setattr("slopewise.solve.tuning.GRAM_FOLD_COLUMNS", 0)
    path = sw.fit(X, y, penalty=sw.Lasso("cv")).path
    assert_allclose(path.cost, expected.cost, rtol=1e-7)
    assert path.best == pytest.approx(expected.best)
