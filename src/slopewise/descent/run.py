"""The textbook training loop, measured against the exact optimum."""

from __future__ import annotations

import time
from collections.abc import Callable

import numpy as np

from slopewise import progress
from slopewise.arrays import Array
from slopewise.descent import rates
from slopewise.descent.divergence import divergence_of
from slopewise.descent.log import log_line
from slopewise.descent.settings import Descent, parameters
from slopewise.descent.walk import Walk
from slopewise.descent.yardstick import exact_optimum, lower_point
from slopewise.errors import DivergenceError
from slopewise.solve.design import Design
from slopewise.solve.exact import Exact, joint_loss
from slopewise.solve.loop import ROUNDING, Result
from slopewise.solve.outcome import Optimum, Outcome, Status, Steps, centred, spacing
from slopewise.solve.problem import Problem

#: A cost this many times the starting one ends the run at once.
BLOWN_UP = 1e12
#: An epoch that costs more than this is not even kept.
OVERFLOWING = 1e100
#: The parameters after every update are kept up to this many numbers.
MAX_TRACED = 100_000
#: A gap below this needs no explanation.
CLOSE = 1e-4


def descend(settings: Descent, design: Design, problems: list[Problem]) -> Outcome:
    """Run the descent on `design`, and measure it against the optimum of `problems`."""
    exact = exact_optimum(settings, problems)
    problem = Problem(design, joint_loss(problems), problems[0].penalty)
    walk = _plan(settings, problem, problems, _measure(problem, exact))
    steps, divergence = _run(settings, walk)
    objective = problem.objectives(steps.thetas[-1], walk.measure(steps.thetas[-1]))
    results = exact or lower_point(settings, problems, steps.thetas[-1])
    ends = [(one.separation and one.separation.limit) or one for one in results]
    lowest = np.concatenate([one.problem.objectives(one.theta, one.costs()) for one in ends])
    gap, excess = problem.gap(objective - lowest, objective), float(np.mean(objective - lowest))
    separable = any(one.separating for one in results)
    optimum = Optimum(
        max(sum(one.cost for one in ends) / len(ends), 0.0), Outcome.of(results).theta,
        "best found" if not exact else "infimum" if separable else "optimum",
        float(np.mean([one.null.mean() for one in problems])),
    )  # fmt: skip

    ended, why = f"Descent ended at {objective.mean():.8g}", ""
    if gap > CLOSE:
        why = " " + rates.explain(problem, settings, steps.costs, excess, walk.batch)
    if divergence:
        note = str(divergence)
    elif not exact:
        note = (
            f"{ended}. A short search from there reached {lowest.mean():.8g}, so the gap is a "
            f"lower bound; the default solver finds the optimum.{why}"
        )
    elif not all(one.converged for one in ends):
        gap = min(gap + max(one.gap for one in ends), 1.0)
        note = (
            f"{ended}. The exact solver reached {lowest.mean():.8g} but could not confirm it, so "
            "the gap is only an upper bound."
        )
    elif separable:
        note = (
            f"{ended}.{why} The data is separable, so the cost falls toward "
            f"{round(lowest.mean(), 9):.8g} for ever while the coefficients grow."
        )
    else:
        note = f"{ended}; the optimum is {lowest.mean():.8g}.{why}"
    theta, gap = centred(steps.thetas[-1], problem), gap * (gap > 10 * ROUNDING)
    status: Status = "converged" if exact and gap <= Exact().tol else "stopped"
    return Outcome(
        results, theta, float(steps.costs[-1]), gap, "diverged" if divergence else status, steps,
        theta, optimum=optimum, comparison=note, divergence=divergence,
    )  # fmt: skip


def _measure(problem: Problem, exact: list[Result] | None) -> Callable[[Array], Array]:
    """The cost of each target. That of least squares is a known quadratic, so it takes no pass."""
    known = exact and problem.loss.quadratic and len(exact) == 1 and not problem.wide
    if not (exact and known) or problem.penalty or exact[0].basis.max_vif > 1e6:
        return problem.costs
    best, design = exact[0], exact[0].problem.design
    optimum, least = design.restore(best.theta), best.costs()

    def costs(theta: Array) -> Array:
        away = theta - optimum
        if design.x_shift is not None:
            away[:, 0] += away[:, 1:] @ design.x_shift
        return least + (away @ design.gram * away).sum(axis=1)

    return costs


def _plan(
    settings: Descent, problem: Problem, posed: list[Problem], measure: Callable[[Array], Array]
) -> Walk:
    design, epochs, adam = problem.design, settings.epochs, settings.optimizer == "adam"
    theta = parameters(settings.init, design)
    batch = settings.batch_size if (settings.batch_size or np.inf) < design.count else None
    rng = np.random.default_rng(design.seed) if settings.shuffle else None
    schedule = np.ones((epochs + 1, problem.outputs, 2)) * [design.intercept, 1]
    momentum = float(settings.momentum)
    if settings.lr is not None:
        return Walk(problem, theta, schedule * settings.lr, batch, rng, adam, momentum, measure)

    # The shifted design gives the means and scales without cancellation.
    near = posed[0].design
    centre, scale = near.moments[0] * design.intercept, np.where(near.spread, near.spread, 1.0)
    each = [rates.safe_rate(one, batch, adam, centre, scale) for one in posed]
    schedule *= np.array(each)[:, None] * (1 if adam else len(posed)) * (1 - momentum * bool(batch))
    if batch or adam or problem.loss.curvature_bound is None:
        # A noisy or sign-like step never settles, so it shrinks 10,000-fold over the second half.
        schedule *= np.minimum(1, 1e-8 ** (np.linspace(0, 1, epochs + 1) - 0.5))[:, None, None]
    if not theta.any():  # zero, once the target is centred too
        theta = np.vstack([one.design.restore(one.start) for one in posed])
    centre = centre if near.x_shift is None else centre + near.x_shift
    return Walk(problem, theta, schedule, batch, rng, adam, momentum, measure, centre, scale)


def _run(settings: Descent, walk: Walk) -> tuple[Steps, DivergenceError | None]:
    epochs, every, problem = settings.epochs, settings.log_every, walk.problem
    if (
        walk.batch
        and epochs * -(-problem.design.count // walk.batch) * walk.theta.size <= MAX_TRACED
    ):
        walk.start_tracing()
    kept = spacing(epochs + 1, walk.theta.size)
    costs, seconds, thetas = np.empty(epochs + 1), np.empty(epochs + 1), []
    began, done, blown, last = time.perf_counter(), 0, False, walk.theta
    progress.tell(stage="Descending")
    for path, run in walk:
        limit = BLOWN_UP * max(costs[0] if done else run[0], problem.null.mean(), 1e-200)
        if blown := not run.max() <= limit:
            first = int(np.argmin(run <= limit))
            count = first + (run[first] < OVERFLOWING or not done + first)
            path, run = path[:count], run[:count]
        stop, now = done + len(run), time.perf_counter() - began
        costs[done:stop] = run
        seconds[done:stop] = (
            now if len(run) == 1 else np.linspace(seconds[done - 1] if done else 0, now, len(run))
        )
        thetas.append(path[-done % kept :: kept].copy())
        for epoch in range(done + -done % every, stop, every) if every else ():
            print(log_line(problem, epoch, costs[epoch], path[epoch - done], settings.log_gradient))
        progress.tell(share=stop / (epochs + 1))
        done, last = stop, path[-1] if len(path) else last
        if blown:
            break
    divergence = divergence_of(settings, walk, costs[:done], blown)
    if divergence and not costs[0] < OVERFLOWING:
        raise divergence
    numbers = np.arange(0, done, kept)
    if (done - 1) % kept:
        numbers, thetas = np.append(numbers, done - 1), [*thetas, last[None]]
    updates = walk.updates(done - 1)
    return Steps(costs[:done], seconds[:done], numbers, np.concatenate(thetas), updates), divergence
