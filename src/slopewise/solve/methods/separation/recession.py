"""Which scores have run off to infinity, along which directions, and with which parameters."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.losses import Loss
from slopewise.penalties import NO_PENALTY, Penalty
from slopewise.solve.axes import Axes
from slopewise.solve.curvature import Curvature
from slopewise.solve.hessian import Hessian, MatrixFree, Schur, saturation_level
from slopewise.solve.hessian.dense_sums import sum_dense, with_shift_curvature
from slopewise.solve.linalg.cholesky import whiten
from slopewise.solve.loop import Result
from slopewise.solve.methods.newton import EXHAUSTED_GAIN
from slopewise.solve.problem import Problem

#: A column with less than this share of a direction is in it only by rounding.
MIN_DIRECTION_SHARE = 1e-5
#: Past this variance inflation among the rows that are not saturated, a direction moves none.
RECESSION_VIF = 1e11
#: A loss that is still falling this many units of score further on falls for ever.
FAR_SCORE = 50.0


class Saturation(NamedTuple):
    """The scores that have run off at `theta`: those on the flat tail of a loss."""

    loss: Loss
    theta: Array
    level: float

    @classmethod
    def of(cls, result: Result) -> Saturation:
        problem = _without_separation_ridge(result.problem)
        where_newton_gives_up = EXHAUSTED_GAIN * problem.design.count * problem.typical_curvature
        level = max(saturation_level(problem), where_newton_gives_up)
        return cls(problem.loss, result.theta, level)

    def signs(self, block: Block) -> Array:
        """For each score that has run off the sign of its slope, and 0 for the others."""
        scores, _, slope = block.evaluate(self.loss, self.theta, keep=False)
        curvature = self.loss.curvature(scores, block.y, slope)
        is_flat = np.maximum(curvature, np.abs(slope)) <= self.level
        # Beside huge counts a small one is flat too, but its loss rises again further on.
        signs = np.copysign(1.0, slope)
        _, far_slope = self.loss.value_and_gradient(scores - FAR_SCORE * signs, block.y)
        return np.where(is_flat & (signs * far_slope >= 0), signs, 0.0)


@dataclass(frozen=True, eq=False)
class _Unsaturated(Curvature):
    """Equal curvature for the scores that have not run off, and none for the others."""

    saturation: Any = None

    def __call__(self, block: Block, keep: bool = True) -> Array:
        values = (self.saturation.signs(block) == 0).astype(float)
        if self.loss.coupled:  # as probabilities
            return values / values.sum(axis=0)
        return values


def directions_of_recession(result: Result) -> Array:
    """The directions, (count, outputs, parameters), that move only scores which have run off."""
    problem = _without_separation_ridge(result.problem)
    curvature = _Unsaturated(problem.loss, result.theta, saturation=Saturation.of(result))
    if problem.factorable:
        return _null_directions(problem, curvature, result.basis.axes)
    if problem.design.eliminated:
        candidates = _candidates_beside_levels(problem, curvature, result.theta)
    else:
        candidates = [_null_part(MatrixFree(problem, curvature, math.inf), result.theta)]

    # Keep those that move some score by about a unit or more.
    at_start = Hessian(problem, problem.curvature(problem.start))
    least = problem.typical_curvature / problem.design.count
    moving = [each for each in candidates if np.vdot(each, at_start.matvec(each)) > least]
    return np.reshape(moving, (-1, *result.theta.shape))


def _without_separation_ridge(problem: Problem) -> Problem:
    """With the penalties of its curves and pools alone, which come first."""
    blocks = problem.penalty.blocks[: len(problem.design.smooths)]
    if not blocks:
        return problem.changed(penalty=NO_PENALTY)
    return problem.changed(penalty=Penalty(problem.design.width + 1, None, blocks))


def _null_directions(problem: Problem, curvature: Curvature, axes: Axes) -> Array:
    """All of them, from the matrix."""
    matrix = sum_dense(problem.design, axes, curvature)
    matrix = with_shift_curvature(matrix, problem.design.classes)
    axes.add_penalty(matrix, problem.penalty)
    transform, weak, _ = whiten(matrix, RECESSION_VIF)
    directions = axes.lift_outputs(transform[:, weak], problem.outputs)
    return directions.T.reshape(len(weak), *problem.start.shape)


def _null_part(hessian: Hessian, theta: Array) -> Array:
    """The part of `theta` that the Hessian's scores do not need."""
    for _ in range(2):  # the second round takes out the first's error
        theta = theta - hessian.solve(hessian.matvec(theta))
    return theta


def _candidates_beside_levels(problem: Problem, curvature: Curvature, theta: Array) -> list[Array]:
    """The null part of `theta`, and a mixture of the null directions of the other columns."""
    hessian = Schur(problem, curvature)
    null_space = hessian.null_space()
    column_sizes = np.append(1.0, problem.design.spread)[hessian.others]
    lengths = np.linalg.norm(null_space * column_sizes, axis=1)
    weights = np.random.default_rng(0).uniform(1, 2, len(null_space))
    mixture = (weights / np.where(lengths == 0, 1.0, lengths)) @ null_space
    candidates = [_null_part(hessian, theta), hessian.lift(mixture[:, None]).T]

    # Take out the shifts among the levels, which move no score at all.
    of_all_rows = Schur.of_gram(problem)
    return [of_all_rows.solve(of_all_rows.matvec(candidate)) for candidate in candidates]


def _mixtures(problem: Problem, directions: Array) -> Array:
    """A few random mixtures, which move whatever any one of the directions moves.

    Each direction counts as if its largest standardised coefficient were 1.
    """
    if problem.design.classes:
        directions = directions - directions.mean(axis=1, keepdims=True)
    standardised = directions * np.append(1.0, problem.design.spread)
    directions = directions / np.abs(standardised).max(axis=(1, 2), keepdims=True, initial=0)
    weights = np.random.default_rng(0).normal(size=(3, len(directions)))
    return np.tensordot(weights / math.sqrt(len(directions) or 1), directions, 1)


def identified_parameters(problem: Problem, directions: Array) -> Array:
    """Marks the parameters that no direction moves. For softmax: in each column, the largest set of
    classes that none moves against each other."""
    design = problem.design
    mixtures = design.restore(_mixtures(problem, directions), direction=True)
    moves = mixtures * np.append(1.0, design.spread)
    if not design.classes:
        return np.abs(moves).max(axis=0) <= MIN_DIRECTION_SHARE

    # For each pair of classes and each parameter, whether the two stay together.
    apart = np.stack([np.abs(moves - moves[:, [k]]).max(axis=0) for k in range(design.classes)])
    together = apart <= MIN_DIRECTION_SHARE
    leaders = together.sum(axis=1).argmax(axis=0)
    largest = together[leaders, :, np.arange(design.width + 1)].T
    return largest & (largest.sum(axis=0) > 1)


def separated_rows(problem: Problem, directions: Array, saturation: Saturation) -> int:
    """One pass: the observations with a score that has run off along one of the directions."""
    mixture = _mixtures(problem, directions)[0]

    def count(block: Block) -> Any:
        if not len(block):
            return 0
        is_moved = (np.abs(block.matvec(mixture)) > MIN_DIRECTION_SHARE).any(axis=0)
        is_saturated = (saturation.signs(block) != 0).any(axis=0)
        return observations_among(block, is_moved & is_saturated)

    return int(problem.design.rows.reduce(count))


def observations_among(block: Block, marked: Array) -> Any:
    if "count" in block.columns:
        return block.columns["count"][marked].sum()
    return marked.sum()
