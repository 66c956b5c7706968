"""The folds of least squares, which one pass makes ready for any alpha."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.data.parts import total
from slopewise.data.rows import Rows
from slopewise.data.split import Split
from slopewise.errors import FitError
from slopewise.penalties import ElasticNet
from slopewise.solve.certificate import penalty_gap
from slopewise.solve.design import Design, spread_of
from slopewise.solve.hessian import MIN_CURVATURE
from slopewise.solve.loop import Result, Step, minimise
from slopewise.solve.methods.l1.active_set import Formed, minimum
from slopewise.solve.problem import GAP_FLOOR, Problem

#: The folds' fits only rank the alphas, so they need not be as exact as the final one.
FOLD_TOL = 1e-6


def checked(result: Result, alpha: float) -> Array:
    if not result.converged:
        raise FitError(
            f"A fold's fit at alpha {alpha:.4g} ended at a gap of {result.gap:.2g}. Give alpha a "
            "value, or drop near-copies of columns."
        )
    return result.theta


class _Sums(NamedTuple):
    """Over some rows: of [1, x][1, x]', of y·[1, x], and of y² for all targets together."""

    gram: Array
    cross: Array
    square: Array

    def about(self, x: Array, y: Array) -> _Sums:
        """The means of the same for x and y less the given centres, and without the 1."""
        gram, cross, square = (one / self.gram[0, 0] for one in self)
        dx, dy = gram[0, 1:] - x, cross[:, 0] - y
        return _Sums(
            gram[1:, 1:] - np.outer(x, gram[0, 1:]) - np.outer(dx, x),
            cross[:, 1:] - np.outer(y, gram[0, 1:]) - np.outer(dy, x),
            square - y @ (cross[:, 0] + dy),
        )


class GramFold:
    """Least squares: the sums hold all that any alpha needs."""

    def __init__(self, train: _Sums, held: _Sums, problem: Problem, penalty: ElasticNet) -> None:
        self.problem, self.penalty, self.weight = problem, penalty, held.gram[0, 0]
        share = problem.design.intercept / train.gram[0, 0]
        centres = train.gram[0, 1:] * share, train.cross[:, 0] * share
        spread = spread_of(centres[0], train.gram.diagonal()[1:] / train.gram[0, 0])
        # The fold is solved in units of the penalty, in which a constant column is simply zero.
        self.unit = unit = np.where(spread > 0, 1 / spread if penalty.standardize else 1.0, 0.0)
        (self.gram, self.cross, square), self.held = (
            _Sums(gram * unit * unit[:, None], cross * unit, square)
            for gram, cross, square in (train.about(*centres), held.about(*centres))
        )
        self.last, self.null = np.zeros_like(self.cross), 0.5 * float(square)
        self.least = MIN_CURVATURE * self.gram.diagonal() + 1e-300
        self.ones, self.fitted = np.ones(len(unit)), dict[float, Array]()
        self.spectrum = None if penalty.l1_ratio else _Spectrum(self.gram, self.cross, self.held)

    @cached_property
    def model(self) -> Formed:
        return Formed(self.gram)

    def coef(self, alphas: Sequence[float], features: Any) -> Array:
        spectrum: Any = self.spectrum
        each = (
            self.fitted[a][:, features] if a in self.fitted else spectrum.coef(a, features)
            for a in alphas
        )
        return np.array(list(each)) * self.unit[features]

    def _steps(self, alpha: float) -> Iterator[Step]:
        """On half the squared error, whose gap at a point needs only the gradient there."""
        coef = self.last
        if self.spectrum:  # its steps have no parameters, which would cost more than all the rest
            gain, excess = self.spectrum.gain(alpha)
            gap = excess / max(self.null - gain, GAP_FLOOR * self.null, 1e-300)
            yield Step(self.ones[:0], self.null - gain, gap, gap)
            coef = self.spectrum.coef(alpha, slice(None))
        penalty = self.penalty.over(self.ones, alpha)
        l1, ridge = penalty.l1, alpha * (1 - self.penalty.l1_ratio)
        for again in range(3):
            if l1 is not None or again:
                model = Formed(self.gram + ridge * np.diag(self.ones)) if ridge else self.model
                gradient = np.dot(coef, model.matrix) - self.cross
                if l1 is None:  # on columns of very different scale, eigenvalues are too coarse
                    coef = coef - [model.solve(row, self.ones) for row in gradient]
                else:
                    coef = minimum(model, coef, gradient, l1, l1 == 0)[0]
            gradient = np.dot(coef, self.gram) - self.cross
            cost = self.null + 0.5 * float(np.vdot(coef, gradient - self.cross))
            least = self.least + ridge
            excess, residual = penalty_gap(penalty, coef, 0 * coef, gradient + ridge * coef, least)
            excess += 0.5 * float(np.vdot(residual, residual / least))
            gap = excess / max(cost, GAP_FLOOR * self.null, 1e-300)
            yield Step(coef, cost, gap, gap)

    def fit(self, alpha: float) -> float:
        coef, held = (
            checked(minimise(self.problem, self._steps(alpha), FOLD_TOL), alpha),
            self.held,
        )
        if self.spectrum and coef.ndim == 1:
            return float(held.square + self.spectrum.held_out(alpha)) / len(self.cross)
        self.last = self.fitted[alpha] = coef
        return float(held.square + np.vdot(coef, coef @ held.gram - 2 * held.cross)) / len(coef)


class _Spectrum:
    """With the Gram matrix VΛV' and C = cross·V, a ridge fit is C·diag(d)·V' for d = 1/(Λ + alpha).
    So its costs are quadratic forms in d, however many targets there are."""

    def __init__(self, gram: Array, cross: Array, held: _Sums) -> None:
        sizes, self.turn = np.linalg.eigh(gram)
        self.sizes, self.turned = np.maximum(sizes, 0), cross @ self.turn
        products, error = self.turned.T @ self.turned, gram @ self.turn - self.turn * self.sizes
        self.explained, self.unsolved = products.diagonal(), products * (error.T @ error)
        self.curved = products * (self.turn.T @ held.gram @ self.turn)
        self.tilted = np.einsum("tj,tj->j", self.turned, held.cross @ self.turn)

    def gain(self, alpha: float) -> tuple[float, float]:
        """How far the objective falls, and the bound ‖gradient‖²/(2·alpha) on what it leaves."""
        d = 1 / (self.sizes + alpha)
        return 0.5 * float(self.explained @ d), 0.5 * abs(float(d @ self.unsolved @ d)) / alpha

    def held_out(self, alpha: float) -> float:
        d = 1 / (self.sizes + alpha)
        return float(d @ (self.curved @ d - 2 * self.tilted))

    def coef(self, alpha: float, features: Any) -> Array:
        d, turn = 1 / (self.sizes + alpha), self.turn[features]
        return (
            self.turned @ (turn * d).T if len(turn) < len(self.turned) else self.turned * d @ turn.T
        )


def fold_sums(design: Design, rows: Rows, split: Split) -> list[tuple[_Sums, _Sums]]:
    """Of each fold's training side and held-out side. `rows` carry their folds."""

    def sums(number: int, block: Block) -> tuple[Array, Array, Any]:
        block = block.among(split.held(number))
        return block.gram(), block.rmatvec(block.y), np.vdot(block.weigh(block.y), block.y)

    each = rows.reduce(lambda block: tuple(map(partial(sums, block=block), range(split.folds + 1))))

    def among(folds: Iterable[Any]) -> _Sums:
        return _Sums(*total(compress(each, folds)))

    design.adopt_normal_equations(np.vstack(among(each)[:2]))
    pairs = [(among(split.trained(k)), among(split.held(k))) for k in range(split.folds)]
    return [pair for pair in pairs if pair[0].gram[0, 0] and pair[1].gram[0, 0]]
