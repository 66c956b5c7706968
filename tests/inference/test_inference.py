import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from problems import PENGUINS, SHARED, draw, needs_shared
from statsmodels.stats.outliers_influence import variance_inflation_factor

import slopewise as sw

PEERS = {"squared": sm.OLS, "logistic": sm.Logit, "poisson": sm.Poisson}


@pytest.mark.parametrize("loss", PEERS)
@pytest.mark.parametrize("se", ["classical", "robust"])
@pytest.mark.parametrize("rows", [150, 50_000])
def test_agreement_with_statsmodels_on_the_expanded_table(loss, se, rows):
    X, y = draw(loss, rows)
    X[:, 0] += 300 * X[:, 0].std()
    weights = np.random.default_rng(0).integers(0, 4, rows)
    model = sw.fit(X, y, loss=loss, se=se, counts=weights)
    kind = "nonrobust" if se == "classical" else "HC1" if loss == "squared" else "HC0"
    settings = {"use_t": True} if loss == "squared" else {"disp": 0, "tol": 1e-12}
    peer = PEERS[loss](y.repeat(weights), sm.add_constant(X.repeat(weights, axis=0))).fit(
        cov_type=kind, **settings
    )
    inference, (statistics,) = model.inference, model.inference.statistics
    assert_allclose([model.intercept_std_err, *model.std_err], peer.bse, rtol=1e-6)
    assert_allclose(model.p_values, peer.pvalues[1:], rtol=1e-4, atol=1e-12)
    assert_allclose(model.coef + inference.reach(0.95)[0, 1:], peer.conf_int()[1:, 1], rtol=1e-6)
    assert_allclose(
        [statistics.log_likelihood, statistics.aic, statistics.bic], [peer.llf, peer.aic, peer.bic]
    )
    if loss == "squared":
        assert_allclose(
            [statistics.adjusted_r2, statistics.overall.statistic],
            [peer.rsquared_adj, peer.fvalue],
            rtol=1e-6,
        )


@pytest.mark.parametrize(("se", "kind"), [("classical", "nonrobust"), ("robust", "HC0")])
def test_softmax_errors_are_those_of_the_centred_coefficients(se, kind):
    X, y = draw("softmax", 300, 2)
    peer = sm.MNLogit(y, sm.add_constant(X)).fit(disp=0, tol=1e-12, cov_type=kind)
    centring = np.kron((np.eye(3) - 1 / 3)[:, 1:], np.eye(3))
    expected = np.sqrt(np.diag(centring @ peer.cov_params() @ centring.T)).reshape(3, 3)
    assert_allclose(sw.fit(X, y, loss="softmax", se=se).inference.std_err, expected, rtol=1e-6)


def test_whole_weights_are_sampling_weights_too():
    X, y = draw("squared")
    weights = np.random.default_rng(0).integers(50, 500, len(y))
    peer = sm.WLS(y, sm.add_constant(X), weights)
    assert_allclose(sw.fit(X, y, weights=weights).std_err, peer.fit(cov_type="HC3").bse[1:])
    assert_allclose(sw.fit(X, y, weights=weights, se="classical").std_err, peer.fit().bse[1:])


def test_joint_tests_inflation_and_intervals():
    table = pd.read_csv(PENGUINS).dropna()[["species", "bill_depth_mm", "island", "body_mass_g"]]
    model, peer = (
        sw.fit(table),
        smf.ols("body_mass_g ~ species + island + bill_depth_mm", table).fit(),
    )
    anova, joint = sm.stats.anova_lm(peer, typ=2), model.inference.statistics[0].joint
    for name in ("species", "island"):
        assert_allclose(
            [joint[name].statistic, model.inference.p_value(joint[name])],
            anova.loc[name, ["F", "PR(>F)"]],
        )
    assert model.inference.vif[2] == pytest.approx(variance_inflation_factor(peer.model.exog, 5))
    expected = peer.get_prediction(table[::30]).conf_int(obs=True, alpha=0.1)
    assert_allclose(np.transpose(model.predict_interval(table[::30], 0.9)), expected)


def test_leave_one_out_is_what_refitting_gives():
    X, y = draw("squared", 25, 8)
    errors = [
        y[i] - sw.fit(np.delete(X, i, 0), np.delete(y, i)).predict(X[i : i + 1])[0]
        for i in range(25)
    ]
    model = sw.fit(X, y)
    assert model.inference.statistics[0].leave_one_out_r2 == pytest.approx(
        1 - np.mean(np.square(errors)) / y.var()
    )
    assert "leave-one-out R²" in model.summary()


@needs_shared
def test_a_flattering_fit_is_called_out():
    model = sw.fit(SHARED / "wild/ames_train.csv")
    assert model.inference.statistics[0].leave_one_out_r2 < model.metrics["r2"] - 0.1
    assert all(any(word in note for note in model.notes) for word in ("leverage 1", "Ridge"))


@pytest.mark.parametrize("loss", ["absolute", sw.Quantile(0.8), "huber"], ids=str)
def test_robust_intervals_cover_about_95_percent(loss):
    rng, covered = np.random.default_rng(0), []
    for _ in range(250):
        X = rng.normal(size=(400, 2))
        noise = rng.standard_t(4, 400) - 0.941 * isinstance(loss, sw.Quantile)  # its 0.8 quantile
        model = sw.fit(X, X @ [1, -2] + noise * (1 + 0.5 * np.abs(X[:, 0])), loss=loss)
        covered.append(np.abs(model.coef - [1, -2]) < 1.96 * model.std_err)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.025)


def test_balanced_classes_do_not_make_noise_significant():
    rng = np.random.default_rng(0)
    fits = (
        sw.fit(rng.normal(size=2000), rng.random(2000) < 0.02, class_weight="balanced")
        for _ in range(400)
    )
    assert np.mean([model.p_values[0] < 0.05 for model in fits]) == pytest.approx(0.05, abs=0.025)


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"penalty": sw.Ridge(1)}, "penalty"),
        ({"solver": sw.Descent(epochs=3), "se": "robust"}, "exact optimum"),
    ],
)
def test_a_fit_without_errors_says_why(options, why):
    model = sw.fit(*draw("squared"), **options)
    assert model.std_err is None
    assert why in model.notes[-1]
    with pytest.raises(sw.InputError, match="unpenalised least squares"):
        model.predict_interval([[1, 2, 3, 4]])


@pytest.mark.parametrize("loss", ["squared", "poisson", "huber"])
@pytest.mark.parametrize("formula", ["y ~ a + twice", "y ~ a | g", "y ~ twice + curve(a)"])
def test_a_constant_target_has_no_errors_and_says_why(formula, loss):
    a = np.random.default_rng(0).normal(size=60)
    table = {"a": a, "twice": 2 * a, "g": list("uvw") * 20, "y": np.full(60, 3.0)}
    model = sw.fit(table, formula=formula, loss=loss)
    assert model.predict(table) == pytest.approx(table["y"])
    assert "a target does not vary" in model.notes[-1]
