"""The smoothness of curves and pools, against the restricted likelihood written out in full."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import slopewise as sw
from slopewise.model import training
from slopewise.penalties import Smooth
from slopewise.solve.hessian import constant_hessian
from slopewise.solve.methods.reml import SmoothPenalties


def nested_table(schools=300):
    """Three classes in each school, and three pupils in each class."""
    rng = np.random.default_rng(0)
    rows = np.arange(9 * schools)
    y = rng.normal(size=schools)[rows // 9] + 0.5 * rng.normal(size=3 * schools)[rows // 3]
    return {"school": rows // 9, "room": rows // 3, "y": y + rng.normal(size=len(rows))}


def test_two_large_nested_pools_have_the_variances_of_the_analysis_of_variance(routes):
    """In a balanced design those are REML's, wherever they are positive."""
    table = nested_table()
    model = sw.fit(table, formula="y ~ pool(school) + pool(room)")
    y = table["y"].reshape(300, 3, 3)
    pupils = y.var(axis=2, ddof=1).mean()
    rooms = 3 * y.mean(axis=2).var(axis=1, ddof=1).mean()
    schools = 9 * y.mean(axis=(1, 2)).var(ddof=1)
    expected = np.sqrt([(schools - rooms) / 9, (rooms - pupils) / 3])
    assert "eliminated" in routes
    assert_allclose([term.spread for term in model.smooths], expected, 1e-3)
    assert not model.notes


def test_a_small_variance_among_many_small_groups():
    rng = np.random.default_rng(2)
    y = 0.25 * rng.normal(size=(400, 1)) + rng.normal(size=(400, 2))
    model = sw.fit({"g": np.arange(800) // 2, "y": y.ravel()}, formula="y ~ pool(g)")
    variance = y.mean(axis=1).var(ddof=1) - y.var(axis=1, ddof=1).mean() / 2
    assert model.smooths[0].spread == pytest.approx(variance**0.5, rel=0.01)


@pytest.fixture
def searches(monkeypatch):
    """What each search for smoothness has returned."""
    found, smooth = [], training.smooth

    def spy(problem):
        found.append(smooth(problem))
        return found[-1]

    monkeypatch.setattr(training, "smooth", spy)
    return found


@pytest.mark.parametrize("seed", range(6))
def test_no_nearby_strengths_have_a_higher_restricted_likelihood(seed, searches):
    rng = np.random.default_rng(seed)
    a, idle, g = rng.normal(size=200), rng.normal(size=200), rng.integers(0, 8, 200)
    y = np.sin(2 * a) + rng.normal(size=8)[g] / 2 + rng.normal(size=200)
    sw.fit({"a": a, "idle": idle, "g": g, "y": y}, formula="y ~ curve(a) + curve(idle) + pool(g)")
    (search,) = searches
    design, chosen = search.problem.design, search.problem.penalty.matrix()
    X = np.column_stack([np.ones(200), design.rows.collect().X.dense()])
    matrices = []
    for parameters, of_term in design.smooths:
        for matrix in of_term:
            matrices.append(np.zeros_like(chosen))
            matrices[-1][parameters, parameters] = np.diag(matrix) if matrix.ndim == 1 else matrix
    strengths = np.linalg.lstsq(np.reshape(matrices, (len(matrices), -1)).T, chosen.ravel())[0]

    def negative_log_likelihood(log_factors):
        Q = np.tensordot(100 * strengths * np.exp(log_factors), matrices, 1)  # for sums of squares
        H = X.T @ X + Q
        penalised_squares = y @ y - y @ X @ np.linalg.solve(H, X.T @ y)
        determinants = np.linalg.slogdet(H)[1] - np.linalg.slogdet(Q[1:, 1:])[1]
        return (199 * np.log(penalised_squares) + determinants) / 2

    ours = np.zeros(len(strengths))
    best = minimize(
        negative_log_likelihood, ours, bounds=[(-2, 2)] * len(ours), options={"eps": 1e-4}
    )
    assert search.converged
    assert negative_log_likelihood(ours) - best.fun < 1e-3


def test_two_diagonal_penalties_of_one_term_share_its_degrees_of_freedom(searches):
    sw.fit(nested_table(10), formula="y ~ pool(school)")
    (search,) = searches
    ((parameters, _),) = search.problem.design.smooths
    halves = [np.repeat([1.0, 0], 5), np.repeat([0, 1.0], 5)]
    penalties = SmoothPenalties([Smooth(parameters, halves)], 11)
    strengths = search.problem.penalty.ridge[1:3]
    hessian = constant_hessian(search.problem)
    edf = penalties.derivatives(strengths, [hessian], search.theta, precision=1.0).edf
    assert_allclose(edf, search.edf[0] / 2)


def test_a_search_that_is_cut_short_says_so(monkeypatch):
    monkeypatch.setattr("slopewise.solve.smoothing.MAX_UPDATES", 1)
    with pytest.warns(sw.DataWarning, match="smoothness .* did not converge"):
        sw.fit(nested_table(10), formula="y ~ pool(school)")


def test_estimated_degrees_of_freedom_are_noted(monkeypatch):
    table, formula = nested_table(), "y ~ pool(school) + pool(room)"
    exact = sw.fit(table, formula=formula)
    monkeypatch.setattr("slopewise.solve.linalg.levels.MAX_EXACT_WORK", 0)
    model = sw.fit(table, formula=formula)
    assert ["too many crossed levels for exact REML" in note for note in model.notes] == [True]
    for ours, theirs in zip(model.smooths, exact.smooths, strict=True):
        assert ours.spread == pytest.approx(theirs.spread, rel=0.05)
