"""Every route gives the same Hessian as a dense matrix written out in full."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import draw, posed
from scipy import sparse
from scipy.special import expit, softmax

import slopewise as sw
from slopewise.data.block import Block
from slopewise.data.coded import Coded, Factor
from slopewise.data.matrix import Dense
from slopewise.data.rows import Rows
from slopewise.losses import NAMED
from slopewise.penalties import NO_PENALTY
from slopewise.solve.design import Design
from slopewise.solve.hessian import MatrixFree, factored_hessian
from slopewise.solve.linalg.level_graph import LevelGraph
from slopewise.solve.problem import Problem

ROWS = 600


def levels_of(links, rng):
    """Each column's codes, the largest column first."""
    first = rng.permutation(ROWS) % 150
    return {
        "one": [first],
        "crossed": [first, rng.integers(0, 40, ROWS)],
        "nested": [first, first // 5],
        "ring": [first, (first + rng.integers(0, 2, ROWS)) % 150],
        "three": [first, rng.integers(0, 40, ROWS), rng.integers(0, 7, ROWS)],
    }[links]


def pooled(links, route):
    """A logistic problem with a ridge on its levels: its Hessian by a route, and written out."""
    rng = np.random.default_rng(0)
    X, y = draw("logistic", ROWS, 2)
    factors, columns = [], [np.ones((ROWS, 1)), X]
    start = 2
    for codes in levels_of(links, rng):
        size = int(codes.max()) + 1
        factors.append(Factor(codes + 1, None, start, size))
        columns.append(np.eye(size)[codes])
        start += size
    A = np.hstack(columns)
    loss = NAMED["logistic"]()
    rows = Rows.of(Block(Coded(Dense(X), np.arange(2), factors), {"target": y[None]}))
    design = Design.of(rows, loss, True, 0, 0)
    if route == "eliminated":
        design = replace(design, eliminated=tuple(factor.span for factor in factors))
    ridge = np.append(np.zeros(3), rng.uniform(1e-4, 1e-3, start - 2))
    problem = Problem(design, loss, NO_PENALTY.with_ridge(ridge, 1.0))

    theta = rng.normal(size=(1, start + 1)) / np.abs(A).max(axis=0)
    p = expit(A @ theta[0])
    matrix = (A.T * p * (1 - p)) @ A / ROWS + np.diag(ridge)
    if route == "matrix-free":
        return MatrixFree(problem, problem.curvature(theta), np.inf), matrix
    return factored_hessian(problem, problem.curvature(theta)), matrix


@pytest.mark.parametrize("route", ["dense", "eliminated", "matrix-free"])
@pytest.mark.parametrize("links", ["one", "crossed", "nested", "ring", "three"])
def test_products_solves_inverses_and_determinants(links, route):
    hessian, matrix = pooled(links, route)
    inverse = np.linalg.inv(matrix)
    errors = np.sqrt(inverse.diagonal())
    direction = np.random.default_rng(1).normal(size=(1, len(matrix))) * errors
    assert_allclose(hessian.matvec(direction), direction @ matrix, 1e-9, 1e-12)
    assert_allclose(hessian.solve(direction @ matrix) / errors, direction / errors, atol=1e-4)

    some = np.array([0, 2, 3, 90, len(matrix) - 1])
    assert_allclose(hessian.inverse_block(some), inverse[np.ix_(some, some)], 1e-7, 1e-7)
    if route == "matrix-free":
        with pytest.raises(sw.FitError, match="A determinant takes up to"):
            hessian.log_determinant()
        return
    assert not hessian.estimates_diagonal
    assert_allclose(hessian.inverse_diagonal(slice(None)), inverse.diagonal(), 1e-8)
    assert hessian.log_determinant() == pytest.approx(np.linalg.slogdet(matrix)[1], abs=1e-7)


def test_crossed_levels_too_many_to_factor_get_an_estimate_or_a_refusal(monkeypatch):
    monkeypatch.setattr("slopewise.solve.linalg.levels.MAX_EXACT_WORK", 0)
    hessian, matrix = pooled("crossed", "eliminated")
    levels = slice(3, 153)
    ridge = hessian.problem.penalty.ridge[levels]
    edf = 150 - ridge @ np.linalg.inv(matrix).diagonal()[levels]
    assert hessian.estimates_diagonal
    assert 150 - ridge @ hessian.inverse_diagonal(levels) == pytest.approx(edf, abs=0.3 * edf**0.5)
    with pytest.raises(sw.FitError, match="too many for an exact determinant"):
        hessian.log_determinant()


def test_softmax_leaves_out_the_shift_of_all_its_classes():
    X, y = draw("softmax", 300, 2)
    problem = posed(X, y, NAMED["softmax"]())
    A = np.column_stack([np.ones(300), X])
    theta = np.random.default_rng(0).normal(size=(3, 3)) / np.abs(A).max(axis=0)
    rows = zip(softmax(A @ theta.T, axis=1), A, strict=True)
    matrix = sum(np.kron(np.diag(p) - np.outer(p, p), np.outer(x, x)) for p, x in rows) / 300
    hessian = factored_hessian(problem, problem.curvature(theta))
    assert_allclose(hessian.inverse_block(slice(None)), np.linalg.pinv(matrix, 1e-12), 1e-6, 1e-9)
    assert hessian.log_determinant() == pytest.approx(np.log(np.linalg.eigvalsh(matrix)[3:]).sum())


@pytest.mark.parametrize("sets", [1, 3])
def test_connected_sets_where_the_first_links_are_tried_alone(sets):
    rng = np.random.default_rng(0)
    first = rng.integers(0, 900, 5000)
    second = first % sets + sets * rng.integers(0, 4, 5000)
    table = sparse.coo_array((np.ones(5000), (first, second)), (901, 13)).tocsr()
    graph = LevelGraph([table.sum(axis=1), table.sum(axis=0)], {(0, 1): table})
    found = graph.connected_sets(0, 1)
    assert (found.size, found.first[900], found.second[12]) == (sets, -1, -1)
    assert (found.first[first] == found.second[second]).all()
    assert len(set(zip(found.first[first], first % sets, strict=True))) == sets
    assert graph.rank([0, 1]) == len(set(first)) + len(set(second)) - sets
