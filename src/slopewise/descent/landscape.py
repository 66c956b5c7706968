"""The cost over a plane of parameters, as pictures need it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.losses import Loss
from slopewise.penalties import NO_PENALTY, Penalty

#: Scores are taken about this many at a time.
CELLS = 200_000
RAYS, RINGS = 144, 44


def _summed(block: Block, loss: Loss, scores: Array) -> Array:
    """The loss of (points, outputs, rows) scores, summed over the rows and meant over targets."""
    points, outputs, rows = scores.shape
    flat = scores.transpose(1, 0, 2).reshape(outputs, -1)
    values = loss.value_and_gradient(flat, np.tile(block.y, points))[0]
    return block.total(values.reshape(len(values), points, rows)).mean(axis=0)


def summed_costs(block: Block, loss: Loss, thetas: Array) -> Array:
    """At each of (points, outputs, 1 + features) parameters."""
    step, sums = max(CELLS // (thetas.shape[1] * len(block) or 1), 1), []
    for some in (thetas[start : start + step] for start in range(0, len(thetas), step)):
        scores = block.matvec(some.reshape(-1, some.shape[2])) + block.offset
        sums.append(_summed(block, loss, scores.reshape(*some.shape[:2], len(block))))
    return np.concatenate(sums)


class Landscape:
    """The objective on a plane through the parameters `centre`, and through up to two `others`.

    Its coordinates are the two weights at `places` of the flattened parameters, or else distances
    from the centre along the first of the others and across. Weights without an axis change
    linearly over the plane, so all three points have their true cost on it.
    """

    def __init__(
        self, block: Block, loss: Loss, centre: Array, others: Sequence[Array],
        places: Sequence[int] | None = None, penalty: Penalty = NO_PENALTY,
    ) -> None:  # fmt: skip
        self.block, self.loss, self.centre, self.penalty = block, loss, centre, penalty
        away = np.reshape([one - centre for one in others], (len(others), -1)).T
        if places is None:
            spare = np.eye(centre.size, 2)[::-1]  # in case the others span less than a plane
            self.axes = np.linalg.qr(np.column_stack([away[:, away.any(axis=0)], spare]))[0][
                :, :2
            ].T
            self.axes *= np.where(self.axes @ away.sum(axis=1) > 0, -1, 1)[:, None]
            self.origin = np.zeros(2)
        else:
            self.axes = 1.0 * (np.arange(centre.size) == np.array(places)[:, None])
            self.origin = self.axes @ centre.ravel()
        away = away / np.maximum(np.linalg.norm(away, axis=0), 1e-300)
        seen = self.axes @ away
        slopes = self.axes + ((away - self.axes.T @ seen) @ np.linalg.pinv(seen, 1e-7)).T
        self.slopes = slopes.reshape(2, *centre.shape)
        self.changes = np.stack([block.matvec(one) for one in self.slopes])

    def thetas(self, points: Array) -> Array:
        return self.centre + np.tensordot(points - self.origin, self.slopes, 1)

    def costs_of(self, thetas: Array) -> Array:
        with np.errstate(all="ignore"):
            return summed_costs(self.block, self.loss, thetas) / self.block.weight + self._penalty(
                thetas
            )

    def _penalty(self, thetas: Array) -> Any:
        if not self.penalty:
            return 0.0
        return (
            self.penalty.value(thetas.reshape(-1, thetas.shape[2])).reshape(len(thetas), -1).sum(1)
        )

    def costs(self, points: Array) -> Array:
        """At (..., 2) coordinates."""
        block, base, found = self.block, self.block.scores(self.centre), []
        moves = points.reshape(-1, 2) - self.origin
        step = max(CELLS // max(base.size, self.centre.size * bool(self.penalty)), 1)
        if self.loss.quadratic:  # which is its own Taylor series
            level, slope = self.loss.value_and_gradient(base, block.y)
            rise = moves @ block.total(self.changes * slope).sum(axis=1)
            sums = block.total(level).sum() + rise + np.vecdot(moves @ self._gram(1.0), moves)
        for start in range(0, len(moves), step):
            some = moves[start : start + step]
            with np.errstate(all="ignore"):
                own = (
                    sums[start : start + step]
                    if self.loss.quadratic
                    else _summed(block, self.loss, base + np.tensordot(some, self.changes, 1))
                )
            found.append(
                own / block.weight
                + (self._penalty(self.thetas(some + self.origin)) if self.penalty else 0.0)
            )
        return np.concatenate(found).reshape(points.shape[:-1])

    def _gram(self, curvature: Any) -> Array:
        curved = (
            self.changes * curvature
            if np.ndim(curvature) < 2
            else self.loss.hessian_product(curvature, self.changes)
        )
        return np.tensordot(self.block.weigh(self.changes), curved, ([1, 2], [1, 2]))

    def projected(self, thetas: Array) -> Array:
        return (thetas - self.centre).reshape(len(thetas), -1) @ self.axes.T + self.origin

    @cached_property
    def reach(self) -> Array:
        """The root mean square change of the scores for a unit of each coordinate."""
        return np.sqrt(np.diag(self._gram(1.0)) / self.block.weight)

    @cached_property
    def _whitening(self) -> Array:
        """W, such that a move of W·z changes the scores by about |z|: the valley made round."""
        sizes, turn = np.linalg.eigh(self._gram(1.0) / self.block.weight)
        return turn / np.sqrt(np.maximum(sizes, 1e-12 * sizes.max()) + 1e-300)

    def mesh(self, window: Array, lowest: Array | None = None) -> Mesh:
        """Over a (2, 2) window of (low, high), and fine enough for the contour through `lowest`."""
        corners = grid_over(window, 2).reshape(-1, 2)
        inverse = np.linalg.inv(self._whitening)
        far = 1.05 * np.linalg.norm((corners - self.origin) @ inverse.T, axis=1).max()
        near = far / 300
        if lowest is not None:
            near = np.clip(np.linalg.norm(inverse @ (lowest - self.origin)) / 3, 1e-6 * far, near)
        rings = np.append(0, np.geomspace(near, far, RINGS))
        angles = np.linspace(0, 2 * np.pi, RAYS + 1)
        rays = np.column_stack([np.cos(angles), np.sin(angles)]) @ self._whitening.T
        points = self.origin + rings[:, None] * rays[:, None]
        return Mesh(self, inverse, rings, points, self.costs(points))


class Mesh:
    """Costs on rays from the centre, evenly spread where the valley is round. So contours are
    smooth however narrow it is. `heights` are √(cost − least), which is straight along a ray of a
    quadratic, and so is what to interpolate."""

    def __init__(
        self, landscape: Landscape, inverse: Array, rings: Array, points: Array, costs: Array
    ) -> None:
        self.landscape, self.inverse, self.rings, self.points = landscape, inverse, rings, points
        self.least = float(np.nanmin(costs))
        self.heights = self.height(np.nan_to_num(costs, nan=1e100, posinf=1e100))

    def height(self, costs: Any) -> Array:
        return np.sqrt(np.clip(costs - self.least, 0, 1e100))

    def cost(self, heights: Any) -> Any:
        return heights**2 + self.least

    def levels(self, window: Array, through: Sequence[float] = ()) -> Array:
        """Heights of contours that fill the window, and pass `through` the given costs."""
        grid = grid_over(window, 9)
        seen = self.height(np.nan_to_num(self.landscape.costs(grid), nan=1e100))
        top, wanted = np.quantile(seen, 0.97), self.height(np.array(through, float))
        wanted = wanted[(wanted > 1e-6 * top) & (wanted < 3 * top)]
        usual = np.geomspace(np.clip(0.6 * wanted.min(initial=top), top / 400, top / 40), top, 11)
        if seen.min() > 0.1 * top:  # the lowest point is far outside
            usual = np.linspace(seen.min(), top, 10)[1:]
        apart = np.abs(np.log(usual[:, None] / wanted)).min(axis=1, initial=1) > 0.3 * np.log(
            usual[-1] / usual[-2]
        )
        return np.unique([*usual[apart], *wanted])


def grid_over(window: Array, size: int) -> Array:
    """(size, size, 2) coordinates."""
    return np.stack(np.meshgrid(*np.linspace(window[:, 0], window[:, 1], size).T), axis=-1)


def window_around(points: Array, margin: float = 0.3) -> Array:
    """(low, high) for each coordinate."""
    low, high = points.min(axis=0), points.max(axis=0)
    pad = margin * np.maximum(high - low, 0.1 * np.abs(points).max(axis=0))
    pad = np.where(pad > 1e-6 * pad.max(), pad, pad.max() or 1.0)
    return np.column_stack([low - pad, high + pad])
