import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from problems import draw, separating_columns

import slopewise as sw


@pytest.mark.parametrize(
    ("x", "y", "status"),
    [
        ([-2, -1, 1, 2], [0, 0, 1, 1], "separated"),
        ([0, 0, 1, 1], [0, 1, 1, 1], "separated"),
        ([-2, -1, 1, 2], [0, 1, 0, 1], "converged"),
    ],
)
def test_small_cases(x, y, status):
    model = sw.fit(x, y)
    assert model.status == status
    if status == "separated":
        assert 'by "x"' in model.notes[0]
        assert "no finite optimum" in model.notes[0]
        assert np.isnan(model.p_values).all()


@pytest.mark.parametrize("loss", ["logistic", "softmax", "poisson"])
@pytest.mark.parametrize("seed", range(25))
def test_the_columns_named_are_those_a_linear_program_finds(loss, seed):
    rng = np.random.default_rng(seed)
    X, y = draw(loss, int(rng.integers(15, 60)), 3, seed)
    X = np.column_stack([X, rng.random((len(y), 2)) < 0.12])
    model = sw.fit(X, y, loss=loss)
    used = [j for j in range(5) if j not in model.redundant]
    expected = [used[j] for j in separating_columns(X[:, used], y, model.loss)]
    assert (model.separating, model.status) == (expected, "separated" if expected else "converged")


@pytest.mark.parametrize("rows", [500, 60_000])
def test_a_rare_level_does_not_bias_the_other_columns(rows):
    rng = np.random.default_rng(0)
    a = rng.normal(size=rows)
    table = pd.DataFrame({"a": a, "b": a + 0.01 * rng.normal(size=rows), "kind": "common"})
    table["y"] = a + rng.logistic(size=rows) > 0
    table.loc[:1, ["kind", "y"]] = "rare", True
    model, without = sw.fit(table), sw.fit(table[2:], drop="kind")
    assert (model.status, model.separating) == ("separated", [2])
    assert (np.abs(model.coef[:2] - without.coef) < 0.01 * without.std_err).all()
    assert_allclose(model.std_err[:2], without.std_err, rtol=0.01)


def test_separation_behind_a_pure_level_is_found_in_a_large_table():
    X, y = draw("logistic", 60_000, 4)
    X[:, 2:] = 0
    X[:3, 2], y[:3] = 1, 1  # a pure level
    X[2:6, 3], y[3:6] = 1, 0  # pure too, once the first is allowed for
    assert sw.fit(X, y).separating == [2, 3]


def test_pure_levels_among_very_many():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"shop": pd.Categorical(rng.integers(0, 5000, 40_000)), "y": rng.random(40_000) < 0.3}
    )
    model = sw.fit(table)
    assert model.status == "separated"
    assert_allclose(
        model.predict_proba(table)[:, 1], table.groupby("shop").y.transform("mean"), atol=1e-2
    )


def test_a_reference_level_that_separates_is_pointed_to():
    model = sw.fit({"g": list("aaaabbbbcccc"), "y": [1, 1, 1, 1, 0, 1, 0, 1, 0, 0, 0, 1]})
    assert "reference level" in model.notes[1]
    assert np.isnan(model.intercept_std_err)


def test_zero_counts_singled_out_by_a_far_off_column():
    x = [
        999.0683136982369,
        1001.0385493113458,
        1000.3300388570085,
        999.4655199308432,
        1000.3283688888247,
    ]
    assert (
        sw.fit(np.column_stack([x, [0, 0, 1, 0, 1]]), [0, 2, 1, 0, 0], loss="poisson").status
        == "separated"
    )


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("loss", ["logistic", "poisson"])
def test_a_pure_reference_level_is_not_lost_in_rounding(loss, seed):
    X, y = draw(loss, 100_000, 1, seed)
    level = np.random.default_rng(seed).integers(1, 5, len(y))
    level[: 1 + seed % 3] = y[: 1 + seed % 3] = 0
    table = pd.DataFrame({"x": X[:, 0], "level": pd.Categorical(level)})
    assert sw.fit(table, y, loss=loss).separating == [1, 2, 3, 4]


@pytest.mark.parametrize("rows", [7, 1000])
def test_a_far_row_leaves_no_other_on_the_wrong_side(rows):
    x = np.random.default_rng(0).normal(size=rows)
    x = np.append(x[1:], 9999) if rows > 7 else np.array([2, 3, 4, 5, 7, 9, 500]) - 4.5
    model = sw.fit(x, x > 0)
    assert model.status == "separated"
    assert (model.predict_proba(x)[np.arange(rows), 1 * (x > 0)] > 0.66).all()


def test_a_separated_class_does_not_pull_on_the_others():
    rng = np.random.default_rng(0)
    x = rng.normal(np.repeat([-9, 0, 1], [50, 100, 100]), np.repeat([0.5, 1], [50, 200]))
    y = np.repeat(list("abc"), [50, 100, 100])
    model, alone = sw.fit(x, y), sm.Logit(y[50:] == "c", sm.add_constant(x[50:])).fit(disp=0)
    assert_allclose(model.parameters[2] - model.parameters[1], alone.params, rtol=1e-3)
    assert_allclose(2 * model.inference.std_err[2], alone.bse, rtol=1e-3)
    assert_allclose(model.p_values[1:, 0], alone.pvalues[1], rtol=1e-2)
    assert np.isnan(model.inference.std_err[0]).all()


def test_redundant_columns_stay_out_of_a_wide_separated_fit():
    X, y = draw("logistic", 20, 400)
    model = sw.fit(X, y)
    assert model.separating == list(range(19))
    assert not model.coef[19:].any()


@pytest.mark.parametrize("loss", ["logistic", "softmax", "poisson"])
def test_descent_is_measured_against_the_fit_without_the_separated_rows(loss):
    X, y = draw(loss, 200, 2)
    X, y[:20] = np.column_stack([X, np.arange(200) < 20]), 0
    model = sw.fit(X, y, loss=loss, solver=sw.Descent(epochs=20))
    limit = 0.9 * sw.fit(X[20:, :2], y[20:], loss=loss).cost
    assert model.gap == pytest.approx(1 - limit / model.cost, abs=1e-8)
    assert "separable" in model.notes[0]


@pytest.mark.parametrize("absorb", [None, "g"])
@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
@pytest.mark.parametrize(("size", "zeros", "origin"), [(1e8, 40, 1), (1e12, 100, 0), (1e15, 3, 0)])
def test_a_column_that_marks_the_zeros_among_huge_counts(size, zeros, origin, loss, absorb):
    rng = np.random.default_rng(0)
    x, is_zero = rng.normal(size=200), np.arange(200) < zeros
    y = np.where(is_zero, 0, np.round(size * np.exp(0.3 * x + rng.normal(size=200) / 9)))
    table = pd.DataFrame({"x": x, "mark": is_zero + origin, "g": np.arange(200) % 4, "y": y})
    model = sw.fit(table, features=["x", "mark"], absorb=absorb, loss=loss)
    assert (model.status, model.separating) == ("separated", [1])
    assert f'in {zeros} rows by "mark"' in model.notes[0]

    rest = table[zeros:]
    X = np.column_stack([rest.x, pd.get_dummies(rest.g) if absorb else np.ones(len(rest))])
    family = sm.families.Tweedie(sm.families.links.Log(), 1 if loss == "poisson" else 1.5)
    peer = sm.GLM(rest.y / size, X, family).fit(tol=1e-12)
    assert model.coef[0] == pytest.approx(peer.params.iloc[0], rel=1e-4)


def test_small_counts_beside_huge_ones_do_not_separate():
    table = {"small": [0, 0, 0, 1, 1, 1], "y": [3e12, 4e12, 5e12, 2, 2, 2]}
    model = sw.fit(table, loss="poisson")
    assert (model.status, model.separating) == ("converged", [])


@pytest.mark.parametrize("loss", ["poisson", "logistic"])
def test_the_absorbed_columns_alone_may_separate(loss):
    """The first firms have only zeros in the later years, and the other firms no earlier years."""
    rng = np.random.default_rng(0)
    firm, year = np.divmod(np.arange(640) % 32, 4)
    x = rng.normal(size=640)
    y = rng.poisson(np.exp(x / 2)) if loss == "poisson" else 1 * (x > rng.logistic(size=640))
    is_separated = (firm < 4) & (year >= 2)
    table = pd.DataFrame({"x": x, "firm": firm, "year": year, "y": np.where(is_separated, 0, y)})
    exists = (firm < 4) | (year >= 2)
    model = sw.fit(table[exists], formula="y ~ x | firm + year", loss=loss)
    assert (model.status, model.separating) == ("separated", [])
    assert 'in 160 rows by the absorbed levels of "firm", "year"' in model.notes[0]

    rest = table[exists & ~is_separated]
    X = np.column_stack([rest.x, pd.get_dummies(rest.firm), rest.year == 1, rest.year == 3])
    peer = (sm.Poisson if loss == "poisson" else sm.Logit)(rest.y.to_numpy(), X).fit(disp=0)
    assert model.coef[0] == pytest.approx(peer.params[0], rel=1e-3)
