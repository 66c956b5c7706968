"""Links and families that are defined outside the package, as one class each."""

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from scipy.special import expit

import slopewise as sw
from slopewise import losses
from slopewise.losses import GLM, BinomialFamily, Log, Logit, PoissonFamily


class CLogLog(losses.ProbabilityLink):
    """μ = 1 − exp(−exp(s))."""

    name = "cloglog"
    ratio = "hazard ratio"
    log_concave = True

    def __call__(self, mean):
        return np.log(-np.log1p(-mean))

    def log_mean(self, score):
        hazard = np.exp(np.clip(score, -700, 700))
        mean = -np.expm1(-hazard)
        slope = hazard * np.exp(-hazard) / mean
        return np.log(mean), slope, slope * (1 - hazard - slope)

    def log_complement(self, score):
        hazard = np.exp(np.minimum(score, 700))
        return -hazard, -hazard, -hazard


class Softplus(losses.PositiveLink):
    """μ = log(1 + exp(s))."""

    name = "softplus"
    convex = True
    log_concave = True

    def __call__(self, mean):
        return np.log(np.expm1(mean))

    def log_mean(self, score):
        mean = np.logaddexp(0, score)
        slope = expit(score) / mean
        return np.log(mean), slope, slope * (expit(-score) - slope)


@dataclass(frozen=True)
class KnownTheta(losses.PositiveFamily):
    """The negative binomial, with V(μ) = μ + μ²/theta."""

    theta: float = 1.0

    name = "known_theta"
    title = "Negative binomial regression"
    errors = ("classical", "robust")
    separable = True
    dispersed = False

    def value_and_slope(self, log_mean, y):
        mean, theta = np.exp(log_mean), self.theta
        value = y * (np.log(np.where(y > 0, y, 1)) - log_mean)
        value = value - (y + theta) * np.log((y + theta) / (mean + theta))
        return value, theta * (mean - y) / (mean + theta)

    def curvature(self, log_mean, y, slope):
        mean, theta = np.exp(log_mean), self.theta
        return theta * mean * (y + theta) / (mean + theta) ** 2

    def expected_curvature(self, log_mean):
        return self.theta * expit(log_mean - np.log(self.theta))


CLOGLOG = GLM(BinomialFamily(), CLogLog())
THEIR_CLOGLOG = sm.families.Binomial(sm.families.links.CLogLog())


def events(rows=600):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 3))
    chance = 1 - np.exp(-np.exp(X @ [0.8, -0.5, 0.1] - 0.4))
    return X, 1 * (rng.random(rows) < chance)


def reference(X, y, family=THEIR_CLOGLOG, **columns):
    return sm.GLM(y, sm.add_constant(X), family, **columns).fit(tol=1e-14)


def test_a_new_link_fits_predicts_and_explains():
    X, y = events()
    model, theirs = sw.fit(X, y, loss=CLOGLOG), reference(X, y)
    assert model.status == "converged"
    assert_allclose(model.parameters[0], theirs.params, rtol=1e-6)
    assert model.cost == pytest.approx(-theirs.llf / len(y))

    chance = theirs.fittedvalues
    assert_allclose(model.predict_proba(X), np.column_stack([1 - chance, chance]), atol=1e-7)
    assert (model.predict(X) == (chance > 0.5)).all()
    assert (model.predict(X, threshold=0.2) == (chance >= 0.2)).all()
    assert model.metrics["accuracy"] == pytest.approx(np.mean((chance > 0.5) == y))

    scores = sm.add_constant(X) @ theirs.params
    assert_allclose(model.explain(X).to_numpy().sum(axis=1), scores, atol=1e-6)
    assert "Binomial regression (cloglog link)" in str(model.summary())
    assert "odds" not in str(model.summary())


def test_a_new_link_has_standard_errors():
    X, y = events()
    model, theirs = sw.fit(X, y, loss=CLOGLOG), reference(X, y)
    assert_allclose(model.std_err, theirs.bse[1:], rtol=1e-6)
    assert_allclose(model.p_values, theirs.pvalues[1:], rtol=1e-4)

    band = np.column_stack(model.predict_interval(X, kind="mean"))
    assert_allclose(band, theirs.get_prediction().conf_int(), atol=1e-6)
    effects, their_effects = model.effects(X), theirs.get_margeff()
    assert_allclose(effects["estimate"], their_effects.margeff, rtol=1e-5)
    assert_allclose(effects["std_error"], their_effects.margeff_se, rtol=1e-4)

    robust = sm.GLM(y, sm.add_constant(X), THEIR_CLOGLOG).fit(method="newton", cov_type="HC0")
    assert_allclose(sw.fit(X, y, loss=CLOGLOG, se="robust").std_err, robust.bse[1:], rtol=1e-5)


def test_a_new_link_takes_offsets_and_shares_of_trials():
    X, y = events()
    offset = np.linspace(-1, 1, len(y))
    model = sw.fit(X, y, loss=CLOGLOG, offset=offset)
    assert_allclose(model.parameters[0], reference(X, y, offset=offset).params, rtol=1e-6)

    share = np.random.default_rng(1).binomial(5, 0.2 + 0.6 * y) / 5
    trials = np.full(len(y), 5)
    model = sw.fit(X, share, loss=CLOGLOG, counts=trials)
    assert_allclose(model.parameters[0], reference(X, share, var_weights=trials).params, rtol=1e-6)


def test_a_new_link_is_certified_on_many_rows_and_under_a_penalty():
    X, y = events(80_000)
    model = sw.fit(X, y, loss=CLOGLOG, se=None)
    assert model.status == "converged"
    assert model.cost * (1 - model.gap) <= -reference(X, y).llf / len(y) * (1 + 1e-13)

    X, y = events()
    lasso = sw.fit(X, y, loss=CLOGLOG, penalty=sw.Lasso(0.05, standardize=False))
    gradient = sm.GLM(y, sm.add_constant(X), THEIR_CLOGLOG).score(lasso.parameters[0]) / len(y)
    assert lasso.status == "converged"
    assert_allclose(gradient[:3], [0, 0.05, -0.05], atol=1e-6)
    assert lasso.coef[2] == 0


def test_separation_is_found_under_a_new_link():
    X, y = events()
    table = pd.DataFrame(X, columns=["a", "b", "c"]).assign(sure=y * (X[:, 2] > 1), y=y)
    model = sw.fit(table, target="y", loss=CLOGLOG)
    rest = table["sure"] == 0
    assert model.separating == [3]
    assert_allclose(model.coef[:3], reference(X[rest], y[rest]).params[1:], atol=1e-3)


def test_descent_reaches_the_optimum_of_a_new_link():
    X, y = events(200)
    model = sw.fit(X, y, loss=CLOGLOG, solver=sw.Descent(epochs=1000))
    assert_allclose(model.parameters[0], reference(X, y).params, atol=1e-3)


def test_a_model_opens_wherever_its_link_is_defined(tmp_path):
    X, y = events()
    model, path = sw.fit(X, y, loss=CLOGLOG), tmp_path / "model.json"
    model.save(path)
    assert (sw.load(path).predict_proba(X) == model.predict_proba(X)).all()
    assert (sw.fit(X, y, loss=model.loss).parameters == model.parameters).all()

    path.write_text(path.read_text("utf-8").replace("cloglog", "loglog"), "utf-8")
    with pytest.raises(sw.InputError, match=r"binomial\(loglog\).* is not defined here"):
        sw.load(path)


def test_a_new_family_keeps_its_extra_parameter(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 2))
    y = rng.poisson(np.exp(X @ [0.5, -0.3] + 1) * rng.gamma(2.5, 1 / 2.5, 500))
    model = sw.fit(X, y, loss=GLM(KnownTheta(2.5), Log()))
    theirs = reference(X, y, sm.families.NegativeBinomial(alpha=1 / 2.5))
    assert_allclose(model.parameters[0], theirs.params, rtol=1e-6)
    assert_allclose(model.std_err, theirs.bse[1:], rtol=1e-6)

    path = tmp_path / "model.json"
    model.save(path)
    assert sw.load(path).loss_function().family == KnownTheta(2.5)
    saved = json.loads(path.read_text("utf-8"))
    saved["model"]["loss_parameters"] = []
    path.write_text(json.dumps(saved), "utf-8")
    with pytest.raises(sw.InputError, match="damaged"):
        sw.load(path)


@pytest.mark.parametrize(
    "fused", [losses.Logistic(), losses.Poisson(), losses.Gamma(), losses.Tweedie(1.3)], ids=str
)
def test_a_fused_loss_is_its_family_with_its_link(fused):
    rng = np.random.default_rng(0)
    score = 3 * rng.normal(size=(1, 50))
    y = rng.integers(0, 2, (1, 50)) + 0.5 * (fused == losses.Gamma())

    def derivatives(loss):
        value, slope = loss.value_and_gradient(score, y)
        return value, slope, loss.curvature(score, y, slope), loss.information(score, y, slope)

    assert_allclose(derivatives(GLM(fused.family, fused.link)), derivatives(fused), rtol=1e-9)


@pytest.mark.parametrize("loss", [CLOGLOG, GLM(PoissonFamily(), Softplus())], ids=str)
def test_convexity_alone_bounds_the_conjugate_gap(loss):
    rng, bounded = np.random.default_rng(0), 0
    for _ in range(100):
        score, y = rng.uniform(-4, 2, (1, 1)), rng.integers(0, 2, (1, 1)) * 1.0
        value, slope = loss.value_and_gradient(score, y)
        change = rng.normal() * loss.curvature(score, y, slope)
        bound, outside = loss.conjugate_gap(score, y, slope, change)
        if outside:
            continue

        def tilted(move, score=score, y=y, dual=slope - change):
            return (loss.value_and_gradient(score + move, y)[0] - dual * move).item()

        gap = value.item() - minimize_scalar(tilted, bounds=(-20, 20)).fun
        assert gap <= bound.item() <= 10 * gap + 1e-12
        bounded += 1
    assert 50 < bounded < 100


def test_no_assumption_is_inherited():
    with pytest.raises(TypeError, match="Logistic cannot be subclassed"):
        type("Other", (losses.Logistic,), {"name": "other"})
    with pytest.raises(TypeError, match="Logit cannot be subclassed"):
        type("Other", (Logit,), {"name": "other"})
    with pytest.raises(TypeError, match='"logit" is taken'):
        type("Other", (CLogLog,), {"name": "logit"})
    with pytest.raises(sw.InputError, match="needs a name"):
        GLM(BinomialFamily(), type("Other", (CLogLog,), {})())
    for family, link in [(BinomialFamily(), Log()), (losses.GammaFamily(), Softplus())]:
        with pytest.raises(sw.InputError, match="not known to be convex"):
            GLM(family, link)
