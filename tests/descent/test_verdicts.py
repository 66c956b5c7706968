"""What a descent says about itself, against loops written out in NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import ROOT, draw

import slopewise as sw

LINE = [1, 2, 3], [2, 2.5, 3.5]
SIX_POINTS = [[1, 2], [2, 3], [3, 1], [4, 3], [5, 3], [6, 2]], [0, 0, 0, 1, 1, 1]


def flat(text):
    return " ".join(text.split())


def error_of(data, **settings):
    with pytest.raises(sw.DivergenceError) as caught:
        sw.fit(*data, solver=sw.Descent(**settings))
    return caught.value


def row_by_row(x, y, lr, epochs):
    """The cost after each epoch."""
    w, b, costs = 0.0, 0.0, []
    with np.errstate(all="ignore"):
        for _ in range(epochs):
            for value, target in zip(x, y, strict=True):
                slope = 2 * (w * value + b - target)
                w, b = w - lr * slope * value, b - lr * slope
            costs.append(np.mean((w * x + b - y) ** 2))
    return np.array(costs)


@pytest.mark.parametrize(
    ("data", "settings"),
    [
        (LINE, {"lr": 4.07, "optimizer": "adam"}),
        (LINE, {"lr": 1e8, "optimizer": "adam"}),
        (LINE, {"lr": 0.33, "momentum": 0.9}),
        (SIX_POINTS, {"lr": 50}),
    ],
    ids=str,
)
def test_a_run_that_recovers_has_not_diverged_wherever_it_stops(data, settings):
    costs = sw.fit(*data, solver=sw.Descent(**settings)).history.cost
    assert costs.max() > 2 * costs[0] > 100 * costs[-1]
    for epochs in (1, 2, 5, 20, int(costs.argmax())):
        assert sw.fit(*data, solver=sw.Descent(epochs=epochs, **settings)).status == "stopped"


@pytest.mark.parametrize("seed", range(4))
def test_batches_diverge_only_if_a_long_run_explodes(seed):
    x, y = np.random.default_rng(seed).normal(size=(2, 6))
    for lr in (0.2, 0.4, 0.6, 0.8, 1.2, 3):
        costs = row_by_row(x, y, lr, 300)
        try:
            sw.fit(x, y, solver=sw.Descent(lr, epochs=4, batch_size=1, shuffle=False))
        except sw.DivergenceError as error:
            assert not costs[-1] < 1e12
            if "half the gradient" in str(error):
                assert row_by_row(x, y, lr / 2, 300)[-1] < 1e3
            assert 1 <= error.epoch <= 4  # noqa: PT017
        else:
            assert costs[3] < 1e3 or costs[33] < 1e13


@pytest.mark.parametrize(
    ("loss", "settings"), [("absolute", {"lr": 0.01}), ("huber", {"optimizer": "adam", "lr": 1e3})]
)
def test_a_run_that_ends_worse_than_it_began_warns_with_a_rate_that_works(loss, settings):
    x = np.array([1000, 2000, 3000])
    with pytest.warns(sw.DataWarning, match="overshoot") as caught:
        sw.fit(x, 2 * x + [0, 9, 0], loss=loss, solver=sw.Descent(epochs=1, **settings))
    lr = float(str(caught[0].message).split("Use lr ")[1].split(",")[0])
    model = sw.fit(x, 2 * x + [0, 9, 0], loss=loss, solver=sw.Descent(**settings | {"lr": lr}))
    assert model.cost < model.history.cost[0]


def test_a_ridge_that_overshoots_makes_a_classifier_diverge():
    with pytest.raises(sw.DivergenceError):
        sw.fit(*SIX_POINTS, penalty=sw.Ridge(1, standardize=False), solver=sw.Descent(lr=5))


def test_the_factor_of_two_is_named_only_where_half_the_rate_works():
    assert "use lr 0.15." in str(error_of(LINE, lr=0.3))
    assert "half" not in str(error_of(LINE, lr=0.37))
    table = np.genfromtxt(ROOT / "examples/data/diabetes.csv", delimiter=",", names=True)
    neuron = table["bmi"], table["progression"]
    settings = {"epochs": 100, "batch_size": 1, "shuffle": False, "init": (1, 1)}
    assert "use lr 0.5." in str(error_of(neuron, lr=1, **settings))
    assert "half" not in str(error_of(neuron, lr=2.5, **settings))
    on_the_edge = sw.fit([-1, 1], [0, 3], solver=sw.Descent(lr=1))
    assert "bounces" in on_the_edge.notes[0]
    assert "use lr 0.5." in on_the_edge.notes[0]


def test_the_summary_says_how_close_in_one_sentence():
    line = flat(sw.fit([1, 2, 3], [1, 2, 3], solver=sw.Descent(lr=0.01)).summary())
    assert "the cost went from 4.6666667 to 0.00015821004, and the optimum is 0." in line
    assert line.count("optimum") == 1
    classes = flat(sw.fit(*SIX_POINTS, solver=sw.Descent(lr=0.01)).summary())
    assert "separable" in classes
    assert "too few epochs" not in classes
    for word in ("gap", "infimum", "odds", "standard error"):
        assert word not in line + classes


def test_class_numbers_are_doubted_first():
    X, y = draw("softmax", 60, 2)
    with pytest.warns(sw.DataWarning, match='loss="softmax"'):
        error = error_of((X, y), lr=100)
    assert 0 < str(error).index("softmax") < str(error).index("diverged")
    assert "softmax" in error.model.notes[0]


@pytest.mark.parametrize("solver", [sw.Exact(), sw.Descent(lr=0.5)], ids=["exact", "descent"])
@pytest.mark.parametrize("rows", [4, 300])
def test_xor_is_told_to_add_a_product(rows, solver):
    X = np.random.default_rng(0).uniform(size=(rows, 2))
    if rows == 4:
        X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    y = (X[:, 0] > 0.5) != (X[:, 1] > 0.5)
    assert 'terms="x1:x2"' in sw.fit(X, y, solver=solver).notes[-1]
    assert sw.fit(X, y, terms="x1:x2").metrics["accuracy"] > 0.95
    if rows > 4:
        assert "XOR" not in sw.fit(X, np.sort(y), solver=solver).summary()


def test_a_step_without_an_intercept():
    cost = sw.Cost([1, 2, 3], [1, 2, 3], intercept=False)
    update = cost.step(0, lr=0.15)
    assert_allclose([update.coef, update.intercept], [1.4, 0])
    assert "d/db" not in update
    assert_allclose([cost.gradient(0), cost.numerical_gradient(0)], [[-28 / 3, 0]] * 2)


def test_separable_classes_are_held_by_a_ridge_only_in_the_exact_solver():
    xor = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    (note,) = sw.fit(*xor, terms="x1:x2", solver=sw.Descent(lr=1)).notes
    assert "separable" in note
    assert "ridge" not in note
    assert 'separable in 4 rows by "x1"' in sw.fit(*xor, terms="x1:x2").notes[0]


def prices():
    rng = np.random.default_rng(5)
    area = rng.uniform(30, 160, 40).round(1)
    return area, (2e8 + 9e6 * area + rng.normal(0, 8e7, 40)).round(-5)


@pytest.mark.parametrize(
    "settings",
    [
        {"lr": 5e-7, "momentum": 0.9, "batch_size": 1},
        {"lr": 3e5, "optimizer": "adam", "batch_size": 5},
    ],
    ids=str,
)
def test_noise_is_not_blamed_where_a_smaller_rate_does_not_help(settings):
    model = sw.fit(*prices(), solver=sw.Descent(epochs=50, **settings))
    calmer = sw.Descent(epochs=500, **settings | {"lr": settings["lr"] / 10})
    assert sw.fit(*prices(), solver=calmer).gap > 0.8 * model.gap
    assert "very different scale" in model.notes[0]


@pytest.mark.parametrize("epochs", range(30, 60, 4))
def test_a_run_that_bounces_about_the_optimum_is_not_short_of_epochs(epochs):
    area, price = prices()
    descent = sw.Descent(lr=0.05, epochs=epochs, batch_size=1, init=([-1.2e9], 2.1e9))
    assert "noise" in sw.fit((area - area.mean()) / area.std(), price, solver=descent).notes[0]


def test_a_run_that_the_playground_calls_arrived_is_not_called_too_short():
    note = sw.fit(*LINE, solver=sw.Descent(lr=0.01, epochs=2000)).notes[0]
    assert "it has reached the optimum" in note
    assert "too few" not in note
    assert "reached" not in sw.fit(*LINE, solver=sw.Descent(lr=0.01, epochs=200)).notes[0]
