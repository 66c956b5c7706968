"""The loss landscape: the cost over a plane of parameters, as pictures need it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.losses import Loss
from slopewise.penalties import NO_PENALTY, Penalty

#: Scores are computed about this many at a time.
SCORES_PER_CHUNK = 200_000
#: The size of the polar mesh, and the number of contours on it.
RAYS, RINGS, CONTOURS = 144, 44, 11
#: Stands for a cost that has overflowed.
HUGE = 1e100


def _chunks(points: Array, scores_per_point: int) -> Iterator[Array]:
    size = max(SCORES_PER_CHUNK // max(scores_per_point, 1), 1)
    for start in range(0, len(points), size):
        yield points[start : start + size]


def _summed_losses(block: Block, loss: Loss, scores: Array) -> Array:
    """The loss of (points, outputs, rows) scores, summed over rows and averaged over targets."""
    points, outputs, rows = scores.shape
    side_by_side = scores.transpose(1, 0, 2).reshape(outputs, -1)
    values, _ = loss.value_and_gradient(side_by_side, np.tile(block.y, points))
    return block.total(values.reshape(len(values), points, rows)).mean(axis=0)


def summed_costs(block: Block, loss: Loss, thetas: Array) -> Array:
    """The loss summed over the rows, at each of (points, outputs, 1 + features) parameters."""
    _, outputs, width = thetas.shape
    sums = []
    for chunk in _chunks(thetas, outputs * len(block)):
        scores = block.matvec(chunk.reshape(-1, width)) + block.offset
        sums.append(_summed_losses(block, loss, scores.reshape(len(chunk), outputs, len(block))))
    return np.concatenate(sums)


def _orthonormal_axes(offsets: Array) -> Array:
    """Two unit rows that span the columns of `offsets`, and point away from their sum."""
    nonzero = offsets[:, offsets.any(axis=0)]
    spare = np.eye(len(offsets), 2)[::-1]  # in case the offsets span less than a plane
    basis, _ = np.linalg.qr(np.column_stack([nonzero, spare]))
    axes = basis[:, :2].T
    axes[axes @ offsets.sum(axis=1) > 0] *= -1
    return axes


class Landscape:
    """The objective on a plane through the parameters `centre`, and through up to two `others`.

    Its coordinates are the two weights at `indices` of the flattened parameters, or else distances
    from the centre along the first of the others and across. Weights without an axis change
    linearly over the plane, so all three points have their true cost on it.
    """

    def __init__(
        self,
        block: Block,
        loss: Loss,
        centre: Array,
        others: Sequence[Array],
        *,
        indices: Sequence[int] | None = None,
        penalty: Penalty = NO_PENALTY,
    ) -> None:
        self.block = block
        self.loss = loss
        self.centre = centre
        self.penalty = penalty
        offsets = np.array([(other - centre).ravel() for other in others]).T
        if indices is None:
            self.axes = _orthonormal_axes(offsets)
            self.origin = np.zeros(2)
        else:
            self.axes = np.zeros((2, centre.size))
            self.axes[[0, 1], indices] = 1.0
            self.origin = self.axes @ centre.ravel()

        # Tilt the plane of the axes, so that it also holds the parts of the offsets outside it.
        offsets = offsets / np.maximum(np.linalg.norm(offsets, axis=0), 1e-300)
        coordinates = self.axes @ offsets
        outside = offsets - self.axes.T @ coordinates
        tilt = outside @ np.linalg.pinv(coordinates, rcond=1e-7)
        #: How the parameters, and the scores, change for a unit of each coordinate.
        self.directions = (self.axes + tilt.T).reshape(2, *centre.shape)
        self.score_changes = np.stack([block.matvec(direction) for direction in self.directions])

    def projected(self, thetas: Array) -> Array:
        """The (points, 2) coordinates of parameters."""
        return (thetas - self.centre).reshape(len(thetas), -1) @ self.axes.T + self.origin

    def costs_of(self, thetas: Array) -> Array:
        """The objective at any parameters, on the plane or off it."""
        with np.errstate(all="ignore"):
            costs = summed_costs(self.block, self.loss, thetas) / self.block.weight
            if self.penalty:
                costs = costs + self._penalties(thetas)
        return costs

    def _penalties(self, thetas: Array) -> Array:
        by_output = self.penalty.value(thetas.reshape(-1, thetas.shape[2]))
        return by_output.reshape(len(thetas), -1).sum(axis=1)

    def costs(self, points: Array) -> Array:
        """The objective at (..., 2) coordinates."""
        moves = points.reshape(-1, 2) - self.origin
        costs = self._summed_losses_after(moves) / self.block.weight
        if self.penalty:
            penalties = [
                self._penalties(self.centre + np.tensordot(chunk, self.directions, 1))
                for chunk in _chunks(moves, self.centre.size)
            ]
            costs = costs + np.concatenate(penalties)
        return costs.reshape(points.shape[:-1])

    def _summed_losses_after(self, moves: Array) -> Array:
        """After each of (points, 2) moves from the centre."""
        block = self.block
        central_scores = block.scores(self.centre)
        if self.loss.quadratic:  # f(m) = f(0) + m·∇f + mᵀ·G·m, exactly
            values, slopes = self.loss.value_and_gradient(central_scores, block.y)
            gradient = block.total(self.score_changes * slopes).sum(axis=1)
            quadratic = np.vecdot(moves @ self._gram, moves)
            return block.total(values).sum() + moves @ gradient + quadratic
        sums = []
        with np.errstate(all="ignore"):
            for chunk in _chunks(moves, central_scores.size):
                scores = central_scores + np.tensordot(chunk, self.score_changes, 1)
                sums.append(_summed_losses(block, self.loss, scores))
        return np.concatenate(sums)

    @cached_property
    def _gram(self) -> Array:
        """G, the 2 × 2 weighted Gram matrix of the changes in the scores."""
        weighted = self.block.weigh(self.score_changes)
        return np.tensordot(weighted, self.score_changes, axes=([1, 2], [1, 2]))

    @property
    def sensitivity(self) -> Array:
        """The root mean square change of the scores for a unit of each coordinate."""
        return np.sqrt(np.diag(self._gram) / self.block.weight)

    def _whitening(self) -> Array:
        """W, such that a move of W·z changes the scores by about |z|. In z, contours are round."""
        eigenvalues, eigenvectors = np.linalg.eigh(self._gram / self.block.weight)
        eigenvalues = np.maximum(eigenvalues, 1e-12 * eigenvalues.max())
        return eigenvectors / np.sqrt(eigenvalues + 1e-300)

    def mesh(self, window: Array, lowest: Array) -> Mesh:
        """Over a (2, 2) window of (low, high), and fine enough for the contour through `lowest`."""
        whitening = self._whitening()
        inverse = np.linalg.inv(whitening)
        corners = grid_over(window, 2).reshape(-1, 2)
        outer_radius = 1.05 * np.linalg.norm((corners - self.origin) @ inverse.T, axis=1).max()
        lowest_radius = np.linalg.norm(inverse @ (lowest - self.origin))
        inner_radius = np.clip(lowest_radius / 3, 1e-6 * outer_radius, outer_radius / 300)
        radii = np.append(0, np.geomspace(inner_radius, outer_radius, RINGS))
        angles = np.linspace(0, 2 * np.pi, RAYS + 1)
        rays = np.column_stack([np.cos(angles), np.sin(angles)]) @ whitening.T
        points = self.origin + radii[:, None] * rays[:, None]
        return Mesh(self, inverse, radii, points, self.costs(points))


@dataclass
class Mesh:
    """Costs on a polar grid in whitened coordinates, so that contours are smooth however narrow.

    It interpolates heights, √(cost − least cost), which are linear along a ray of a quadratic.
    """

    landscape: Landscape
    #: Takes a move from the origin to whitened coordinates, in which the rings have these `radii`.
    inverse_whitening: Array
    radii: Array
    #: (rays, rings, 2) coordinates, and the costs there.
    points: Array
    costs: Array

    def __post_init__(self) -> None:
        self.least = float(np.nanmin(self.costs))
        self.heights = self.height(np.nan_to_num(self.costs, nan=HUGE, posinf=HUGE))

    def height(self, costs: Array) -> Array:
        return np.sqrt(np.clip(costs - self.least, 0, HUGE))

    def cost(self, heights: Any) -> Any:
        return heights**2 + self.least

    def levels(self, window: Array, *, through: Sequence[float]) -> Array:
        """Heights of contours that fill the window, and pass `through` the given costs."""
        sampled_costs = self.landscape.costs(grid_over(window, 9))
        sampled = self.height(np.nan_to_num(sampled_costs, nan=HUGE))
        top = np.quantile(sampled, 0.97)
        required = self.height(np.array(through, float))
        required = required[(required > 1e-6 * top) & (required < 3 * top)]
        if sampled.min() > 0.1 * top:  # the lowest point is far outside the window
            regular = np.linspace(sampled.min(), top, CONTOURS - 1)[1:]
        else:
            bottom = np.clip(0.6 * required.min(initial=top), top / 400, top / 40)
            regular = np.geomspace(bottom, top, CONTOURS)
        # A regular contour gives way to a required one that is close beside it.
        log_spacing = np.log(regular[-1] / regular[-2])
        log_distances = np.abs(np.log(regular[:, None] / required)).min(axis=1, initial=1)
        return np.union1d(regular[log_distances > 0.3 * log_spacing], required)


def grid_over(window: Array, size: int) -> Array:
    """(size, size, 2) coordinates, evenly spread over a (2, 2) window of (low, high)."""
    x, y = np.linspace(window[:, 0], window[:, 1], size).T
    return np.stack(np.meshgrid(x, y), axis=-1)


def window_around(points: Array, margin: float = 0.3) -> Array:
    """(low, high) for each coordinate of the points, with a margin that is never zero."""
    low, high = points.min(axis=0), points.max(axis=0)
    padding = margin * np.maximum(high - low, 0.1 * np.abs(points).max(axis=0))
    widest = padding.max() or 1.0
    padding = np.where(padding > 1e-6 * widest, padding, widest)
    return np.column_stack([low - padding, high + padding])
