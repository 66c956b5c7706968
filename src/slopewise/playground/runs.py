"""Every run that the page can show, computed by the library's own descent."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from contourpy import contour_generator

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.data.rows import Rows
from slopewise.descent.divergence import has_climbed
from slopewise.descent.landscape import Landscape, window_around
from slopewise.descent.walk import Walk
from slopewise.losses import Loss
from slopewise.solve.design import Design
from slopewise.solve.exact import Exact, pose, solve
from slopewise.solve.problem import Problem

MOMENTUM = 0.9
OPTIMIZERS = ("plain", "momentum", "adam")
#: The rates, as shares of the largest stable one. Two lie about it, and two about momentum's.
SHARES = np.array([
    0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.035, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7,
    0.8, 0.9, 0.98, 1.02, 1.1, 1.4, 0.98 * (1 + MOMENTUM), 1.02 * (1 + MOMENTUM), 3, 6,
])  # fmt: skip
#: A run ends after this many epochs, updates or visits to a row, whichever comes first.
MAX_EPOCHS, MAX_UPDATES, MAX_VISITS = 1000, 2500, 60_000
#: The epoch slider stops at each of the first epochs, and then at ever fewer.
EVERY_EPOCH, LATER_STOPS = 30, 40
#: A run has arrived once what is left is this share of the cost of predicting a constant.
ARRIVED = 1e-4


def _rounded(values: Any, digits: int) -> Array:
    return np.array([float(f"{value:.{digits}g}") for value in np.ravel(values)])


def _stops(epochs: int) -> Array:
    """An odd number apart, so that a zigzag still shows as one."""
    later = np.geomspace(EVERY_EPOCH, epochs, LATER_STOPS + 1)
    gaps = 2 * (np.diff(later) // 2).astype(int) + 1
    stops = np.append(np.arange(EVERY_EPOCH), EVERY_EPOCH + np.cumsum([0, *gaps[:-1]]))
    return np.append(stops[stops < epochs], epochs)


class Space:
    """The runs on one form of the columns: as they are, or standardised."""

    def __init__(self, block: Block, loss: Loss) -> None:
        self.block, self.loss = block, loss
        (problem,) = pose(Design.of(Rows.of(block), loss, True, 0, 0), loss, None)
        result = solve(problem, Exact().tol, polish=True, with_limit=True)
        self.separable, self.null = bool(result.separating), float(problem.null[0])
        self.best = problem.design.restore(result.theta)
        self.lowest = max(((result.separation and result.separation.limit) or result).cost, 0.0)
        # Descent is stable near the optimum exactly below 2 over the Hessian's largest eigenvalue.
        # Without an optimum, the rates are those that suit the start.
        at = 0 * self.best if self.separable else self.best
        sizes, self.axes = np.linalg.eigh(
            block.gram(Problem(problem.design, loss).curvature(at)(block)[0]) / len(block)
        )
        self.limit = 2 / float(sizes[-1])
        self.starts = np.array([0 * self.best, self._far_start(sizes)])

    def _far_start(self, sizes: Array) -> Array:
        """Up the valley and up its wall, on the other side from zero."""
        rise = 2 * max(
            self.null, float(self.loss.value_and_gradient(0 * self.block.y, self.block.y)[0].mean())
        )
        along, across = self.axes[:, 0], self.axes[:, -1]
        lengths = np.sqrt(rise / np.maximum(sizes[[0, -1]], 1e-12 * sizes[-1]))
        reach = min(lengths[0], 1.2 * max(np.linalg.norm(self.best), lengths[1]))
        sides = [1 if axis @ self.best[0] >= 0 else -1 for axis in (along, across)]
        return _rounded(
            self.best[0] + sides[0] * reach * along + sides[1] * lengths[1] * across, 2
        )[None]

    def rates(self, optimizer: str) -> Array:
        """Adam's steps are as long as its rate, whatever the curvature."""
        length = np.abs(self.starts - self.best).max() / 3
        return _rounded(SHARES * (length if optimizer == "adam" else self.limit), 3)

    def _paths(self, optimizer: str, batch: int, stops: Array) -> Array:
        """(starts × rates, stops, parameters). All are run at once, as outputs of one problem."""
        rates = np.tile(self.rates(optimizer), len(self.starts))
        rows = Rows.of(self.block.changed(target=self.block.y.repeat(len(rates), axis=0)))
        walk = Walk(
            Problem(Design.of(rows, self.loss, True, 0, 0), self.loss),
            self.starts[:, 0].repeat(len(SHARES), axis=0),
            np.broadcast_to(rates[:, None], (stops[-1] + 1, len(rates), 2)),
            batch if batch < len(self.block) else None, np.random.default_rng(0),
            optimizer == "adam", MOMENTUM * (optimizer == "momentum"), lambda _: np.zeros(1),
            apart=True,
        )  # fmt: skip
        return np.concatenate([path for path, _ in walk])[stops].transpose(1, 0, 2)

    def _verdict(self, costs: Array, stops: Array, steady: bool) -> list[Any]:
        """What became of a run, and by which epoch."""
        left = (costs - self.lowest) / (ARRIVED * self.null)
        if has_climbed(costs, self.null):
            return ["diverges", 0]
        if left[-1] <= 1:
            return [
                "arrives",
                stops[len(left) - np.argmax(left[::-1] > 1)] if left.max() > 1 else 0,
            ]
        late = left[-8:]
        if not (np.diff(late) < -1e-12 * late[1:]).all():
            return [
                "bounces"
                if np.ptp(late) > 1e-3 * late.min() or late[-1] > 1.01 * left.min() or not steady
                else "creeps",
                0,
            ]
        # Near the optimum each epoch takes the same share off what is left.
        more = math.log(left[-1]) / math.log(left[-3] / left[-1]) * (stops[-1] - stops[-3])
        return ["will arrive", _rounded(stops[-1] + more, 2)[0]] if steady else ["creeps", 0]

    def content(self) -> dict[str, Any]:
        count, centre = len(self.block), self.best
        if self.separable:  # the map is then about the end of a run at a good rate
            ends = self._paths("plain", count, np.array([self._epochs(count)]))
            centre = ends[SHARES.searchsorted(0.9)]
        chart = _Chart(self, centre)
        sizes = sorted({count, max(-(-count // 5), 2), -(-count // 40)}, reverse=True)
        batches = {size: _stops(self._epochs(size)) for size in sizes}
        runs = {
            f"{optimizer} {size}": self._runs(optimizer, size, stops, chart)
            for size, stops in batches.items() for optimizer in OPTIMIZERS
        }  # fmt: skip
        return chart.content() | {
            "x": self.block.X.dense().T, "best": self.best[0], "lowest": self.lowest,
            "separable": self.separable, "null": self.null, "starts": self.starts[:, 0],
            "limit": self.limit, "rates": {one: self.rates(one) for one in OPTIMIZERS},
            "batches": [{"size": size, "stops": stops} for size, stops in batches.items()],
            "runs": runs,
        }  # fmt: skip

    def _epochs(self, batch: int) -> int:
        count = len(self.block)
        return min(MAX_EPOCHS, MAX_UPDATES // -(-count // batch), MAX_VISITS // count)

    def _runs(self, optimizer: str, batch: int, stops: Array, chart: _Chart) -> dict[str, Any]:
        """For each start, rate and stop: the cost and the parameters, and the place on the map."""
        thetas = self._paths(optimizer, batch, stops).reshape(-1, *self.best.shape)
        costs = chart.land.costs_of(thetas)
        points = np.nan_to_num(chart.scaled(chart.mesh.placed(thetas, costs)), nan=7.0)
        steady = batch == len(self.block) and optimizer != "adam" and not self.separable
        return {
            "numbers": np.column_stack([costs, thetas[:, 0]]).astype("<f4").tobytes(),
            "points": (points.clip(-7, 7) * 4096).round().astype("<i2").tobytes(),
            "verdicts": [
                self._verdict(one, stops, steady) for one in costs.reshape(-1, len(stops))
            ],
        }


class _Chart:
    """The contours of the cost, in a window that the page takes as the unit square."""

    def __init__(self, space: Space, centre: Array) -> None:
        places, starts = [1, 0] if centre.size == 2 else None, space.starts
        self.land = land = Landscape(space.block, space.loss, centre, list(starts), places)
        self.window = window_around(np.vstack([land.origin, land.projected(starts)]), 0.45)
        self.mesh = land.mesh(self.window)
        self.levels = self.mesh.levels(self.window, land.costs_of(starts).tolist())

    def scaled(self, points: Any) -> Array:
        return (points - self.window[:, 0]) / np.ptp(self.window, axis=1)

    def content(self) -> dict[str, Any]:
        x, y = self.mesh.points.transpose(2, 0, 1)
        lines = contour_generator(x, y, self.mesh.heights).lines
        axes = np.linalg.eigh(self.land.hessian())[1].T / np.ptp(self.window, axis=1)
        return {
            "window": self.window,
            "centre": self.scaled(self.land.origin),
            "axes": axes / np.linalg.norm(axes, axis=1, keepdims=True),
            "contours": [
                {
                    "cost": self.mesh.cost(one),
                    "lines": [self.scaled(line).round(4) for line in lines(one)],
                }
                for one in self.levels
            ],
        }
