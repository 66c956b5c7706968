"""Offsets, and the Gamma and Tweedie losses, through each interface."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from problems import draw, pinball_optimum
from sklearn.linear_model import TweedieRegressor

import slopewise as sw
from slopewise.sklearn import Classifier, Regressor

LOG = sm.families.links.Log()
FAMILIES = {
    "squared": sm.families.Gaussian(),
    "logistic": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(LOG),
    sw.Tweedie(1.3): sm.families.Tweedie(LOG, 1.3),
}


def claims(loss="poisson", rows=300):
    X, y = draw(loss, rows, 2)
    years = np.random.default_rng(1).uniform(0.5, 2, rows)
    return pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y, "years": years})


def peer(table, loss, **settings):
    A = sm.add_constant(table[["a", "b"]])
    glm = sm.GLM(table.y, A, FAMILIES[loss], np.log(table.years))
    # About 8 iterations do. After that, rounding may keep a large deviance from the tolerance.
    return glm.fit(tol=1e-14, maxiter=20, **settings)


@pytest.mark.parametrize("rows", [300, 40_000])
@pytest.mark.parametrize("loss", FAMILIES, ids=str)
def test_agreement_with_statsmodels(loss, rows):
    table = claims(loss, rows)
    model, expected = (
        sw.fit(table, offset="log(years)", loss=loss, se="classical"),
        peer(table, loss),
    )
    assert (model.features, model.targets) == (["a", "b"], ["y"])
    assert_allclose(model.parameters[0], expected.params, rtol=1e-6)
    assert_allclose(model.inference.std_err[0], expected.bse, rtol=1e-6)
    predicted = model.predict_proba(table)[:, 1] if model.classes else model.predict(table)
    assert_allclose(predicted, expected.fittedvalues, rtol=1e-6, atol=1e-9)
    assert model.evaluate(table) == model.metrics or model.evaluate(table) == pytest.approx(
        model.metrics
    )
    (statistics,) = model.inference.statistics
    if loss != "logistic":
        assert statistics.dispersion == pytest.approx(expected.pearson_chi2 / expected.df_resid)
    assert model.cost * rows * (1 if loss == "squared" else 2) == pytest.approx(expected.deviance)
    if model.loss != "tweedie":
        assert statistics.log_likelihood == pytest.approx(expected.llf)


@pytest.mark.parametrize("loss", ["gamma", sw.Tweedie(1.3)], ids=str)
def test_robust_errors_are_the_sandwich(loss):
    table = claims(loss)
    model = sw.fit(table, offset="log(years)", loss=loss, se="robust")
    expected = peer(table, loss, method="newton", cov_type="HC0", disp=0).bse * (300 / 297) ** 0.5
    assert_allclose(model.inference.std_err[0], expected, rtol=1e-6)


@pytest.mark.parametrize("loss", ["gamma", sw.Tweedie(1.3)], ids=str)
def test_p_values_hold_their_level(loss):
    found = []
    for seed in range(400):
        X, y = draw(loss, 300, 1, seed)
        noise = np.random.default_rng(10_000 + seed).normal(size=300)
        found.append(sw.fit(np.column_stack([X, noise]), y, loss=loss).p_values[1])
    assert 0.025 < np.mean(np.less(found, 0.05)) < 0.085


@pytest.mark.parametrize("power", [1, 1.3, 2])
def test_a_ridge_is_scikit_learns(power):
    X, y = draw("gamma")
    ours = Regressor("tweedie", power=power, alpha=0.1, standardize=False).fit(X, y)
    theirs = TweedieRegressor(power=power, alpha=0.1, solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, rtol=1e-6)


def test_a_quantile_with_an_offset_is_that_of_the_difference():
    table = claims("absolute")
    expected = pinball_optimum(table[["a", "b"]].to_numpy(), table.y - table.years, 0.3)
    assert sw.fit(table, offset="years", loss=sw.Quantile(0.3)).cost == pytest.approx(expected)


def test_every_interface_gives_one_model(tmp_path, run, streamed):
    table, path, saved = claims(), tmp_path / "claims.csv", tmp_path / "model.json"
    table.to_csv(path, index=False)
    X, offset, expected = table[["a", "b"]].to_numpy(), np.log(table.years), peer(table, "poisson")
    by_values = sw.fit(X, table.y, loss="poisson", offset=offset)
    on_dask = sw.fit(dd.from_pandas(table, 3), loss="poisson", offset="log(years)")
    estimator = Regressor("poisson").fit(X, table.y, offset=offset)
    run("fit", path, "--loss", "poisson", "--offset", "log(years)", "-o", saved)
    for predicted in (
        by_values.predict(X, offset=offset),
        on_dask.predict(dd.from_pandas(table, 2)).compute(),
        estimator.predict(X, offset),
        sw.load(saved).predict(table.drop(columns="years"), offset=offset),
        sw.load(saved).predict(table.rename(columns={"years": "t"}), offset="log(t)"),
        np.array(run("predict", saved, path).out.split()[1:], float),
    ):
        assert_allclose(predicted, expected.fittedvalues, rtol=1e-7)
    assert "Tweedie regression (power 1.2)" in run("fit", path, "-t", "y", "--power", 1.2).out


def test_the_classifier_takes_an_offset():
    table = claims("logistic")
    X, offset = table[["a", "b"]], np.log(table.years)
    chances = Classifier().fit(X, table.y, offset=offset).predict_proba(X, offset)[:, 1]
    assert_allclose(chances, peer(table, "logistic").fittedvalues, rtol=1e-7)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("batch", [None, 1, 32])
@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie"])
def test_descent_reaches_the_optimum(loss, batch, compiled, monkeypatch):
    monkeypatch.setattr("slopewise.descent.loop.COMPILE_FROM_STEPS", 0 if compiled else 1e9)
    solver = sw.Descent(epochs=60 if batch == 1 else 600, batch_size=batch)
    assert sw.fit(claims(loss, 100), loss=loss, offset="log(years)", solver=solver).gap < 2e-3


def test_cross_validation_and_held_out_rows_use_the_offset():
    table = claims(rows=2000).assign(years=lambda t: t.years**4)
    table["y"] = np.random.default_rng(0).poisson(20 * table.years)
    model = sw.fit(table, loss="poisson", offset="log(years)", penalty=sw.Lasso("cv"), test=0.3)
    assert model.test_metrics["r2"] > 0.95
    assert model.path.cost.min() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    ("column", "value", "loss", "message"),
    [
        ("years", 0, "poisson", 'row 7: the offset "years" is 0, but it must be above 0'),
        ("years", np.inf, "poisson", 'row 7: "years" is infinite'),
        ("y", 0, "gamma", 'row 7: the target "y" is "0", but the Gamma loss'),
        ("y", -1, "tweedie", 'row 7: the target "y" is "-1", but the Tweedie loss'),
    ],
)
def test_an_impossible_cell_is_refused_with_its_row(column, value, loss, message):
    table = claims("gamma")
    table.loc[7, column] = value
    with pytest.raises(sw.InputError, match=message):
        sw.fit(table, loss=loss, offset="log(years)")


def test_an_offset_is_never_forgotten_or_ignored():
    table = claims()
    model = sw.fit(table, loss="poisson", offset="log(years)")
    with pytest.raises(sw.InputError, match='Add the column "years"'):
        model.predict(table[["a", "b"]])
    with pytest.raises(sw.InputError, match="has an offset"):
        sw.fit(table.a.to_numpy(), table.y, offset=table.years).predict(np.ones((3, 1)))
    with pytest.raises(sw.InputError, match="without an offset"):
        sw.fit(table).predict(table, offset=table.years)
    with pytest.raises(sw.InputError, match="cannot also be an input"):
        sw.fit(table, target="y", offset="y")
    with pytest.raises(sw.InputError, match="softmax ignores"):
        sw.fit(claims("softmax"), loss="softmax", offset="years")
