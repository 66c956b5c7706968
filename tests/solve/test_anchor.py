import numpy as np
import pytest
import statsmodels.api as sm
from problems import draw, optimality

import slopewise as sw
from slopewise.data.block import Block
from slopewise.data.matrix import Dense
from slopewise.data.rows import Rows
from slopewise.losses import NAMED
from slopewise.solve.anchor import Anchor
from slopewise.solve.curvature import Factored
from slopewise.solve.design import Design
from slopewise.solve.problem import Problem


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kind", ["gram", "earlier", "sample"])
@pytest.mark.parametrize(("loss", "peer"), [("logistic", sm.Logit), ("poisson", sm.Poisson)])
def test_the_bound_is_no_less_than_the_gap(loss, peer, kind, seed):
    X, y = draw(loss, 2000, 5, seed)
    problem = Problem(Design.of(Rows.of(Block(Dense(X), y[None])), True, 0, 0), NAMED[loss]())
    best = peer(y, sm.add_constant(X)).fit(disp=0, tol=1e-13).params[None]
    point = problem.at(best * (1 + 1e-4 * np.random.default_rng(seed).normal(size=6)))
    rows = Problem(problem.design.sample(200), problem.loss) if kind == "sample" else problem
    anchor = Anchor(rows, 0.7 * best, Factored.at(rows, 0.7 * best), 2000 / rows.design.count)
    bound, move = (Anchor.of_gram(problem) if kind == "gram" else anchor).bound(
        point.theta, point.gradient
    )
    gap = point.objective - problem.at(best).objective
    assert move < problem.loss.stride or kind != "earlier"
    assert 0.99 * gap <= bound < 100 * gap


@pytest.mark.parametrize("scale", [1, 1e-30, 1e30])
@pytest.mark.parametrize("loss", ["squared", "logistic", "softmax"])
def test_single_precision_costs_no_accuracy(loss, scale):
    X, y = draw(loss, 12_000, 300)
    X[:, 0] *= scale
    assert optimality(sw.fit(X, y, loss=loss, se=None, solver=sw.Exact(1e-14)), X, y) < 1e-6
