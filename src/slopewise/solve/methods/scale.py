"""The size of the errors, for a loss whose parameter follows it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from slopewise.arrays import Array, quantile
from slopewise.losses import Absolute, Loss
from slopewise.solve.design import Design
from slopewise.solve.linalg.cholesky import whiten
from slopewise.solve.loop import Aim, approach
from slopewise.solve.methods.newton import newton
from slopewise.solve.methods.quantile.pinball import FINE_GAP, fit_in_memory
from slopewise.solve.problem import Problem

#: The scale is measured on this many rows, or on ten for each column if that is more.
SCALE_ROWS = 5000
#: Beyond this many columns, a median fit takes many times as long as the fit that it serves.
MAX_MEDIAN_COLUMNS = 500
#: The fits that take its place go to this gap, and number at most so many.
ALTERNATION_GAP = 1e-4
MAX_ALTERNATIONS = 20
#: The median of the absolute value of a standard normal variable.
NORMAL_MAD = 0.6745
#: A direction leaves the rows on a plane in place if they have less than this share of its squares.
FLAT_SHARE = 1e-13
#: Newton's method has found the centre of the best fits when it moves no residual by this share.
CENTRE_TOLERANCE = 1e-9
#: It usually takes under ten steps.
MAX_CENTRING_STEPS = 100


def robust_scale(design: Design, loss: Loss) -> float:
    """The errors' standard deviation, from the median size of a robust fit's residuals. Never 0."""
    sample = Problem(design.sample(max(SCALE_ROWS, 10 * design.width)), Absolute())
    residuals = _Residuals(sample)
    if design.width >= design.observations / 2:  # a fit would leave no residuals to measure
        return residuals.scale(sample.start)
    if design.width < MAX_MEDIAN_COLUMNS:
        median = Problem(replace(sample.design, eliminated=()), Absolute())
        return residuals.scale(residuals.central_fit(median, fit_in_memory(median, FINE_GAP)))

    # Alternate between the loss's own fit and the scale of its residuals (Huber, 1981, §7.8).
    basis = None
    if sample.factorable:
        basis = sample.basis
    aim = Aim(ALTERNATION_GAP, ALTERNATION_GAP)
    theta = sample.start
    scale = residuals.scale(theta)
    for _ in range(MAX_ALTERNATIONS):
        problem = Problem(sample.design, loss.scaled(scale), given_basis=basis)
        theta = approach(newton(problem, aim, theta), aim.goal)
        previous = scale
        scale = residuals.scale(theta, skipped=design.width // 2)
        if scale > 0.95 * previous:
            break
    return scale


class _Residuals:
    """Those of a sample under the absolute loss."""

    def __init__(self, sample: Problem) -> None:
        self._block = block = sample.design.rows.collect()
        self._mean_deviation = float(sample.null[0])
        deviations = np.abs(block.y[0] - sample.start[0, 0])
        without_outliers = quantile(deviations, block.weights, 0.9) or self._mean_deviation
        self._rounding = 1e-7 * min(self._mean_deviation, without_outliers)

    def central_fit(self, median: Problem, theta: Array) -> Array:
        """The same median fit, from any one in the interior of all that are best.

        Those are many where, say, a level has an even number of rows. They all pass through the
        same rows, and leave each other row on the same side. Their analytic centre has the largest
        Σ weight·log|residual| over those others, which no order or coding of the rows changes.
        """
        block = self._block
        errors = (block.scores(theta) - block.y)[0]
        on_plane = np.abs(errors) <= self._rounding
        root = median.basis.root
        on_plane_gram = block.where(on_plane).gram() * (median.basis.curvature / block.weight)
        shares, vectors = np.linalg.eigh(root.T @ on_plane_gram @ root)
        flat_directions = (root @ vectors[:, shares < FLAT_SHARE]).T
        if on_plane.all() or not len(flat_directions):
            return theta
        others = block.where(~on_plane)
        moves = others.matvec(flat_directions)
        weights = others.weigh(np.ones(len(others)))
        return theta + _analytic_centre(errors[~on_plane], moves, weights) @ flat_directions

    def scale(self, theta: Array, skipped: int = 0) -> float:
        """Without the rows that the fit passes through, nor the `skipped` nearest to it."""
        block = self._block
        distances = np.abs(block.scores(theta) - block.y)[0]
        least = self._rounding
        if skipped:
            least = max(least, np.sort(distances)[skipped])
        counted = distances > least
        if not counted.any():
            return self._mean_deviation or 1.0
        weights = None
        if block.weights is not None:
            weights = block.weights[counted]
        return quantile(distances[counted], weights, 0.5) / NORMAL_MAD


def _analytic_centre(errors: Array, moves: Array, weights: Array) -> Array:
    """The d that maximises Σ weight·log|error + d·moves|, with no error changing its sign."""
    moved = np.zeros(len(moves))
    for _ in range(MAX_CENTRING_STEPS):
        relative_moves = moves / (errors + moved @ moves)
        weighted = relative_moves * weights
        root = whiten(weighted @ relative_moves.T, np.inf).root
        step = root @ (weighted.sum(axis=1) @ root)
        changes = step @ relative_moves
        moved += step / max(1.0, -2 * changes.min())  # no error shrinks by more than half
        if np.abs(changes).max() < CENTRE_TOLERANCE:
            break
    return moved
