"""Every run that the page can show, by the library's own loop and its own rule for divergence."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from slopewise.arrays import Array
from slopewise.descent.diagnosis import ARRIVED, arrival, is_held_back_by_columns, still_rises
from slopewise.descent.divergence import FOLLOW_UP_EPOCHS, OVERFLOWING, DivergenceRule
from slopewise.descent.forecast import epochs_to_reach
from slopewise.descent.loop import TrainingLoop
from slopewise.playground.space import Optimizer, Space, rounded

#: The epochs at which the slider stops.
STOPS = np.r_[0:40, 40:60:5, 60:100:10, 100:200:25, 200:400:50, 400:1001:100]
#: A run ends after this many updates or visits to a row, if that comes before the last stop.
MAX_UPDATES, MAX_VISITS = 2000, 60_000
#: To detect chaos, each run is repeated with its targets and start perturbed by this share.
PERTURBATION = 1e-14
#: A run is cut short where the two differ by this share, since no other program could repeat it.
MAX_DEVIATION = 1e-5

Ending = Literal["complete", "blown up", "overflowed", "chaotic"]
Outcome = Literal["diverges", "overshoots", "bounces", "stuck", "creeps", "will arrive", "arrives"]


@dataclass
class Run:
    lr: float
    #: At the start, and after each epoch up to the run's end.
    thetas: Array
    costs: Array
    #: Why it ends there. After an overflow its last epoch repeats the one before, as `fit` does.
    ending: Ending
    outcome: Outcome = "creeps"
    #: The epoch from which it counts as diverged, or at which it arrives.
    epoch: float = 0


def batch_sizes(rows: int) -> list[int]:
    """All rows, about a fifth of them, and about a fortieth."""
    fifth = max(math.ceil(rows / 5), 2)
    fortieth = math.ceil(rows / 40)
    return sorted({rows, fifth, fortieth}, reverse=True)


def last_epoch(rows: int, batch: int) -> int:
    """The last stop of the slider that the limits on a run's work allow."""
    updates_per_epoch = math.ceil(rows / batch)
    allowed = min(MAX_UPDATES // updates_per_epoch, MAX_VISITS // rows)
    return int(STOPS[allowed >= STOPS][-1])


def runs_of(space: Space, optimizer: Optimizer, batch_size: int) -> list[Run]:
    """A run from each start, at each rate."""
    rows = len(space.y)
    epochs = last_epoch(rows, batch_size)
    batch = None
    if batch_size < rows:
        batch = batch_size
    rule = space.rule(optimizer, batch=batch)
    offered_rates = space.rates(optimizer)
    rates = np.tile(offered_rates, len(space.starts))
    starts = space.starts.repeat(len(offered_rates), axis=0)
    computed_epochs = epochs
    if rule.needs_follow_up:
        computed_epochs += FOLLOW_UP_EPOCHS
    paths, perturbed_paths = _paths(space, rule, starts, rates, computed_epochs)

    negligible = ARRIVED * np.sqrt(space.null) / space.sensitivity
    tolerance = MAX_DEVIATION * (np.abs(paths) + negligible)
    chaotic = (np.abs(paths - perturbed_paths) > tolerance).any(axis=2)
    costs = space.costs(paths)
    runs = []
    for k, lr in enumerate(rates.tolist()):
        run = _cut_run(rule, lr, paths[k], costs[k], chaotic[k], epochs)
        diverged_from = rule.diverged_from(lr, costs[k])
        if diverged_from is not None and diverged_from <= epochs:
            run.outcome, run.epoch = "diverges", diverged_from
        else:
            run.outcome, run.epoch = _outcome(space, rule, run)
        runs.append(run)
    if not (rule.batch or rule.adam):
        _forecast(space, optimizer, runs)
    return runs


def _paths(
    space: Space, rule: DivergenceRule, starts: Array, rates: Array, epochs: int
) -> tuple[Array, Array]:
    """The (runs, epochs + 1, parameters) paths, as they are and perturbed.

    Each is an output of one problem, so that one loop computes them all.
    """
    rng = np.random.default_rng(0)
    count = len(rates)
    perturbed_y = space.y + PERTURBATION * np.abs(space.y).max() * rng.uniform(-1, 1, len(space.y))
    perturbed_starts = starts * (1 + PERTURBATION * rng.uniform(-1, 1, starts.shape))
    loop = TrainingLoop(
        problem=space.problem_for(np.repeat([space.y, perturbed_y], count, axis=0)),
        theta=np.vstack([starts, perturbed_starts]),
        rates=np.broadcast_to(np.tile(rates, 2)[:, None], (epochs + 1, 2 * count, 2)),
        batch=rule.batch,
        rng=np.random.default_rng(0),  # as `fit` shuffles by default
        adam=rule.adam,
        momentum=rule.momentum,
        costs_at=lambda _: np.zeros(1),  # the costs are taken afterwards, all at once
        independent_outputs=True,
    )
    paths = np.concatenate([path for path, _ in loop]).transpose(1, 0, 2)
    return paths[:count], paths[count:]


def _cut_run(
    rule: DivergenceRule, lr: float, path: Array, costs: Array, chaotic: Array, epochs: int
) -> Run:
    """The run up to its `epochs`, or to where `fit` would end it, or to where it turns chaotic."""
    above_ceiling = ~(costs[: epochs + 1] <= rule.ceiling(lr, costs[0]))
    end = epochs
    ending: Ending = "complete"
    if above_ceiling.any():
        end = int(above_ceiling.argmax())
        ending = "blown up"
    if not costs[end] < OVERFLOWING:
        kept = [*range(end), end - 1]
        return Run(lr, path[kept], costs[kept], ending="overflowed")
    if chaotic[: end + 1].any():
        end = int(chaotic.argmax()) - 1
        ending = "chaotic"
    return Run(lr, path[: end + 1], costs[: end + 1], ending=ending)


def _outcome(space: Space, rule: DivergenceRule, run: Run) -> tuple[Outcome, int]:
    """What becomes of a run that does not diverge, and the epoch at which it arrives, or 0."""
    excesses = run.costs - space.lowest
    epoch = arrival(excesses, space.null)
    if epoch is not None:
        return "arrives", epoch
    if rule.is_suspect(run.costs[0], run.costs[-1]):
        return "overshoots", 0
    if still_rises(excesses, space.null):
        is_noisy = rule.batch or rule.adam  # other runs' swings die down, or are the rate's fault
        if is_noisy and is_held_back_by_columns(excesses, space.problem.design):
            return "stuck", 0
        return "bounces", 0
    return "creeps", 0


def _forecast(space: Space, optimizer: Optimizer, runs: list[Run]) -> None:
    """Gives the full-batch runs that are still on their way the epoch at which they will arrive."""
    unfinished = ["creeps"]
    if space.loss.quadratic:  # below the stable rate it arrives, even if momentum makes it swing
        unfinished.append("bounces")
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
