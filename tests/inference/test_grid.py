"""A quick part of benchmarks/grid.py."""

import grid
import numpy as np
import pytest

import slopewise as sw

RUNS = 300


@pytest.mark.parametrize(
    "name",
    [
        "A level of 10, poisson",
        "A level of 30, median",
        "A level of 10, squared, weighted",
        "Survey weights, logistic",
        "A rate weighted by exposure",
        "50 clusters, poisson",
        "q = 0.9 of a lognormal, 200 rows",
        "q = 0.75 with 60% zeros",
        "5 of 50 clusters treated",
        "AR(1) noise and feature, 400 times",
        "Overdispersed counts",
        "500 rows, tweedie",
    ],
)
def test_noise_is_significant_about_once_in_twenty(name):
    rate, withheld = grid.rates(name, RUNS)
    assert 0.015 <= rate <= 0.09
    assert not withheld


@pytest.mark.parametrize(
    "name",
    [
        "A level of 1, poisson",
        "A level of 3, huber",
        "q = 0.99 of a lognormal, 200 rows",
        "The median of ratings from 1 to 5",
        "1 of 50 clusters treated",
    ],
)
def test_what_too_few_rows_carry_gets_no_p_value(name):
    assert grid.rates(name, 30) == (0, 1)


def houses(rng, rows):
    x, kind, side = (
        rng.normal(size=rows),
        rng.choice(list("abc"), rows),
        rng.choice(list("uv"), rows),
    )
    y = 3 * x + (kind == "b") + rng.normal(size=rows)
    return {"x": np.where(rng.random(rows) < 0.2, np.nan, x), "kind": kind, "side": side, "y": y}


def test_prediction_intervals_cover_rows_with_and_without_a_missing_value():
    rng, covered, lacking = np.random.default_rng(0), [], []
    for _ in range(30):
        new = houses(rng, 500)
        low, high = sw.fit(houses(rng, 400)).predict_interval(new)
        covered += list((low < new["y"]) & (new["y"] < high))
        lacking += list(np.isnan(new["x"]))
    for kind in (np.array(lacking), ~np.array(lacking)):
        assert 0.92 <= np.mean(covered, where=kind) <= 0.98


def test_rows_of_a_kind_that_training_lacked_get_no_interval():
    table = houses(np.random.default_rng(0), 400)
    kept = ~np.isnan(table["x"]) & ((table["kind"] != "c") | (table["side"] != "v"))
    model = sw.fit({name: values[kept] for name, values in table.items()}, terms="kind:side")
    new = {"x": [0, None, 0, 0], "kind": ["c", "a", "new", "c"], "side": list("uuuv")}
    for kind in ("prediction", "mean"):
        with pytest.warns(sw.DataWarning) as caught:
            low, _ = model.predict_interval(new, kind=kind)
        assert np.isnan(low).tolist() == [False, True, True, True]
        assert any("No interval for 3 rows" in str(warning.message) for warning in caught)


def test_a_weighted_fit_needs_the_weights_of_new_rows():
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=4000), rng.choice([100, 2500], 4000)
    table = {"x": x, "w": w, "y": x + rng.normal(size=4000) * 30 / np.sqrt(w)}
    model = sw.fit(table, weights="w")
    low, high = model.predict_interval(table)
    for weight in (100, 2500):
        assert 0.92 <= np.mean((low < table["y"]) & (table["y"] < high), where=w == weight) <= 0.98
    with pytest.raises(sw.InputError, match="needs those of the new rows"):
        model.predict_interval({"x": x})
    assert (model.predict_interval({"x": x}, weights=w)[0] == low).all()


@pytest.mark.parametrize("loss", ["logistic", "softmax", "poisson", "median", "gamma"])
def test_the_band_of_the_mean_covers_the_truth(loss):
    rng, covered = np.random.default_rng(0), []
    odds = np.exp(0.5 * np.array([0, 1, -1]))
    truth = {"logistic": odds[1] / (1 + odds[1]), "softmax": odds / odds.sum(), "median": 0.5}
    for _ in range(300):
        x = rng.normal(size=300)
        model = sw.fit(x, grid.target(rng, loss, 0.5 * x), loss=grid.LOSSES.get(loss, loss))
        low, high = model.predict_interval([[1.0]], kind="mean")
        covered.append((low < truth.get(loss, 2 * odds[1])) & (truth.get(loss, 2 * odds[1]) < high))
    assert 0.92 <= np.mean(covered) <= 0.98
