import numpy as np
import pytest
from problems import pinball_optimum

import slopewise as sw
from slopewise.solve.methods.quantile.simplex import best_vertex


@pytest.mark.parametrize("seed", range(20))
def test_the_vertex_is_the_linear_programs_optimum(seed):
    rng = np.random.default_rng(seed)
    rows, q = rng.choice([12, 200, 2000]), rng.uniform(0.05, 0.95)
    X, weights = rng.normal(size=(rows, rng.integers(1, 8))), rng.uniform(0.1, 3, rows)
    y = X.sum(axis=1) + rng.standard_t(1.5, rows)
    if seed % 2:  # which puts many rows on the plane
        X, y = np.round(X), np.round(y)
    Z = np.vstack([np.ones(rows), X.T])
    vertex = best_vertex(Z, -y, weights, q, np.zeros(len(Z)))
    error = vertex.path[-1][0] @ Z - y
    cost = np.average(np.maximum((1 - q) * error, -q * error), weights=weights)
    assert cost == pytest.approx(pinball_optimum(X, y, q, weights), rel=1e-9)
    assert np.abs(Z @ (weights * vertex.slopes)).max() < 1e-9


def test_where_many_planes_are_best_no_corner_is_preferred():
    assert best_vertex(np.ones((1, 4)), -np.arange(4.0), np.ones(4), 0.5, np.zeros(1)) is None
    assert sw.fit(np.empty((4, 0)), [0, 1, 2, 3], loss="absolute").intercept == pytest.approx(1.5)
