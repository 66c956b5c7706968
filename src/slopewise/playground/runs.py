"""Every run that the page can show, by the library's own loop and its own rule for divergence."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from slopewise.arrays import Array
from slopewise.descent.divergence import FOLLOW_UP_EPOCHS, OVERFLOWING, DivergenceRule
from slopewise.descent.forecast import epochs_to_reach
from slopewise.descent.walk import Walk
from slopewise.playground.space import Optimizer, Space, rounded

#: The epochs at which the slider stops.
STOPS = np.r_[0:40, 40:60:5, 60:100:10, 100:200:25, 200:400:50, 400:1001:100]
#: A run ends after this many updates or visits to a row, if that comes before the last stop.
MAX_UPDATES, MAX_VISITS = 2000, 60_000
#: A run has arrived once its excess cost is this share of the cost of predicting a constant.
ARRIVED = 1e-4
#: Each run has a twin, whose targets and start differ by about a hundred roundings. The run is cut
#: short where they part by this share, since no other program could repeat it from there on.
NUDGE, PARTED = 1e-14, 1e-5

Outcome = Literal["diverges", "overshoots", "bounces", "creeps", "will arrive", "arrives"]


@dataclass
class Run:
    lr: float
    #: At the start, and after each epoch up to the run's end.
    thetas: Array
    costs: Array
    #: Why it ends there. After an overflow its last epoch repeats the one before, as `fit` does.
    ending: Literal["complete", "blown up", "overflowed", "chaotic"]
    outcome: Outcome = "creeps"
    #: The epoch from which it counts as diverged, or at which it arrives.
    epoch: float = 0


def batch_sizes(rows: int) -> list[int]:
    return sorted({rows, max(-(-rows // 5), 2), -(-rows // 40)}, reverse=True)


def last_epoch(rows: int, batch: int) -> int:
    most = min(MAX_UPDATES // -(-rows // batch), MAX_VISITS // rows)
    return int(STOPS[most >= STOPS][-1])


def runs_of(space: Space, optimizer: Optimizer, batch_size: int) -> list[Run]:
    """For each start, at each rate."""
    epochs = last_epoch(len(space.y), batch_size)
    rule = space.rule(optimizer, batch_size if batch_size < len(space.y) else None)
    choices = space.rates(optimizer)
    rates = np.tile(choices, len(space.starts))
    followed = epochs + FOLLOW_UP_EPOCHS if rule.needs_follow_up else epochs
    paths, twins = _walk(space, rule, space.starts.repeat(len(choices), axis=0), rates, followed)
    sizes = np.abs(paths) + ARRIVED * np.sqrt(space.null) / space.reach
    parted = (np.abs(paths - twins) > PARTED * sizes).any(axis=2)
    runs = [
        _judged(space, rule, float(lr), path, costs, apart, epochs)
        for lr, path, costs, apart in zip(rates, paths, space.costs(paths), parted, strict=True)
    ]
    if not (rule.batch or rule.adam):
        _forecast(space, optimizer, runs)
    return runs


def _walk(
    space: Space, rule: DivergenceRule, starts: Array, rates: Array, epochs: int
) -> tuple[Array, Array]:
    """The (runs, epochs + 1, parameters) paths, and their twins. All are outputs of one problem."""
    rng, count = np.random.default_rng(0), len(rates)
    nudged_y = space.y + NUDGE * np.abs(space.y).max() * rng.uniform(-1, 1, len(space.y))
    nudged_starts = starts * (1 + NUDGE * rng.uniform(-1, 1, starts.shape))
    walk = Walk(
        problem=space.problem_for(np.repeat([space.y, nudged_y], count, axis=0)),
        theta=np.vstack([starts, nudged_starts]),
        rates=np.broadcast_to(np.tile(rates, 2)[:, None], (epochs + 1, 2 * count, 2)),
        batch=rule.batch,
        rng=np.random.default_rng(0),  # as `fit` shuffles by default
        adam=rule.adam,
        momentum=rule.momentum,
        measure=lambda _: np.zeros(1),  # the costs are taken afterwards, all at once
        apart=True,
    )
    paths = np.concatenate([path for path, _ in walk]).transpose(1, 0, 2)
    return paths[:count], paths[count:]


def _judged(
    space: Space,
    rule: DivergenceRule,
    lr: float,
    path: Array,
    costs: Array,
    parted: Array,
    epochs: int,
) -> Run:
    """`path`, `costs` and `parted` go on past the `epochs` if the rule needs a follow-up."""
    blown = ~(costs[: epochs + 1] <= rule.ceiling(lr, costs[0]))
    end = int(blown.argmax()) if blown.any() else epochs
    run = Run(lr, path[: end + 1], costs[: end + 1], "blown up" if blown.any() else "complete")
    diverged = rule.diverged_from(lr, costs)
    if not costs[end] < OVERFLOWING:
        kept = [*range(end), end - 1]
        run = Run(lr, path[kept], costs[kept], "overflowed")
    elif parted[: end + 1].any():
        end = int(parted.argmax()) - 1
        run = Run(lr, path[: end + 1], costs[: end + 1], "chaotic")
    if diverged is not None and diverged <= epochs:
        run.outcome, run.epoch = "diverges", diverged
        return run

    excess = run.costs - space.lowest
    away = np.flatnonzero(excess > ARRIVED * space.null)
    arrival = int(away[-1]) + 1 if len(away) else 0
    late = excess[3 * end // 4 :]
    rises = (np.diff(late) > 1e-3 * np.maximum(late[:-1], ARRIVED * space.null)).any()
    # A cost that swings must have stayed low for the last quarter of the run, or it may be luck.
    if arrival <= 3 * end // 4 or (arrival <= end and not rises):
        run.outcome, run.epoch = "arrives", arrival
    elif rule.is_suspect(costs[0], run.costs[-1]):
        run.outcome = "overshoots"
    elif rises:
        run.outcome = "bounces"
    return run


def _forecast(space: Space, optimizer: Optimizer, runs: list[Run]) -> None:
    """Gives the full-batch runs that are still on their way the epoch at which they will arrive."""
    # Least squares below the stable rate always arrives, even if momentum still makes it swing.
    unfinished = ("creeps", "bounces") if space.loss.quadratic else ("creeps",)
    slow = [run for run in runs if run.outcome in unfinished and run.ending == "complete"]
    slow = [run for run in slow if run.costs[-1] - space.lowest > ARRIVED * space.null]
    if not slow:
        return
    needed = epochs_to_reach(
        space.loss,
        space.X,
        space.y,
        np.array([run.thetas[-1] for run in slow]),
        np.array([run.lr for run in slow]),
        momentum=optimizer.momentum,
        lowest=space.lowest,
        excess=ARRIVED * space.null,
    )
    for run, more in zip(slow, needed, strict=True):
        if np.isfinite(more):
            run.outcome = "will arrive"
            run.epoch = float(rounded(len(run.costs) - 1 + more, 2)[0])
