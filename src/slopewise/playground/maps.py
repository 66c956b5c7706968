"""The maps of the cost on which the page draws its paths, each scaled to the runs that use it."""

from __future__ import annotations

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from contourpy import contour_generator

from slopewise.arrays import Array
from slopewise.descent.divergence import SUSPECT
from slopewise.descent.landscape import grid_over
from slopewise.playground.runs import Run
from slopewise.playground.space import Space

GRID = 45
#: The contours, as shares of the largest √(cost − least cost) on the map.
LEVELS = (0.04, 0.08, 0.14, 0.22, 0.32, 0.45, 0.6, 0.78)
#: A new map is this many times as wide as its run, and serves others down to this share of it.
MARGIN, SMALLEST_SHARE = 1.45, 0.35
#: The optimum is left off the map of a run that covers less than this share of the way there.
TOO_SHORT = 0.15
#: Epochs that lie within this share of the map's side from a straight segment are drawn as one.
STRAIGHT = 0.004


class Frame(NamedTuple):
    """A square, where each axis is measured by how much it changes the scores. So the map of
    standardised columns has equal axes, and that of a column in millions is not a sliver."""

    centre: Array
    side: float


class Maps:
    """The axes are the weight and the intercept, or for two columns the two weights."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self.frames: list[Frame] = []
        if space.X.shape[1] == 1:
            self.axes = [1, 0]
            self.sensitivity = space.sensitivity[self.axes]
        else:
            self.axes = [1, 2]
            self.sensitivity = space.X.std(axis=0)

    def _points(self, thetas: Array) -> Array:
        return thetas[..., self.axes] * self.sensitivity

    def frame_for(self, run: Run) -> int:
        """The number of a frame that shows the run, as far as its cost stays in bounds."""
        space = self.space
        in_bounds = run.costs <= SUSPECT * max(run.costs[0], space.null)
        points = self._points(run.thetas[in_bounds])
        with_goal = np.vstack([points, self._points(space.goal)])
        travelled = np.ptp(points, axis=0).max()
        if not 0 < travelled < TOO_SHORT * np.ptp(with_goal, axis=0).max():
            points = with_goal
        low, high = points.min(axis=0), points.max(axis=0)
        side = max((high - low).max(), 1e-9 * np.abs(points).max()) or space.size
        for number, frame in enumerate(self.frames):
            inside = np.abs([low, high] - frame.centre).max() < 0.47 * frame.side
            if inside and side > SMALLEST_SHARE * frame.side:
                return number
        self.frames.append(Frame((low + high) / 2, MARGIN * side))
        return len(self.frames) - 1

    def straight_between(self, run: Run, stops: Array, frame: int) -> list[bool]:
        """For each stop after the first: whether the run came straight from the one before."""
        points = self._points(run.thetas) / self.frames[frame].side
        positions = points[:, 0] + 1j * points[:, 1]  # as complex numbers
        straight = []
        for first, last in pairwise(stops.tolist()):
            if last == first + 1:
                straight.append(True)
                continue
            skipped = positions[first + 1 : last] - positions[first]
            chord = positions[last] - positions[first]
            nearest = 0.0
            if chord:  # project each skipped point onto it
                nearest = chord * (skipped / chord).real.clip(0, 1)
            straight.append(bool(np.abs(skipped - nearest).max() < STRAIGHT))
        return straight

    def _thetas(self, weights: Array) -> Array:
        """The parameters at (..., 2) coordinates. With two columns the intercept has no axis, and
        keeps the optimum's score at the mean row; or for separable classes, on its boundary."""
        space = self.space
        if space.X.shape[1] == 1:
            return weights[..., ::-1]
        pivot = space.X.mean(axis=0)
        best_weights = space.best[1:]
        pivot_score = space.best[0] + pivot @ best_weights
        if space.separable:  # move to the nearest point of the boundary, in standardised units
            normal = best_weights * space.X.var(axis=0)
            pivot = pivot - pivot_score * normal / (best_weights @ normal)
            pivot_score = 0.0
        intercepts = pivot_score - weights @ pivot
        return np.concatenate([intercepts[..., None], weights], axis=-1)

    def content(self, frame: Frame) -> dict[str, Any]:
        """The window, and the outlines in the unit square of where the cost is below each level."""
        window = (frame.centre[:, None] + [-frame.side / 2, frame.side / 2]) / self.sensitivity[
            :, None
        ]
        costs = self.space.costs(self._thetas(grid_over(window, GRID)))
        heights = np.sqrt(costs - costs.min())
        unit = np.linspace(0, 1, GRID)
        contours: Any = contour_generator(unit, unit, heights, fill_type="OuterOffset")
        outlines = []
        for level in LEVELS:
            pieces, _ = contours.filled(-1.0, level * heights.max())
            outlines += [piece.round(3) for piece in pieces]
        return {"window": window, "outlines": outlines}
