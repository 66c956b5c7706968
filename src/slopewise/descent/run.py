"""The textbook training loop, measured against the exact optimum."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Literal

import numpy as np

from slopewise import progress
from slopewise.arrays import Array
from slopewise.descent import rates
from slopewise.descent.diagnosis import Diagnosis, closeness
from slopewise.descent.divergence import FOLLOW_UP_EPOCHS, OVERFLOWING, DivergenceRule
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

#: The parameters after every update are kept up to this many numbers.
MAX_TRACED = 100_000
#: A gap below this needs no explanation.
CLOSE = 1e-4


def descend(settings: Descent, design: Design, problems: list[Problem]) -> Outcome:
    """Run the descent on `design`, and measure it against the optimum of `problems`."""
    exact = exact_optimum(settings, problems)
    problem = Problem(design, joint_loss(problems), problems[0].penalty)
    walk = _plan(settings, problem, problems, _measure(problem, exact))
    rule = DivergenceRule(problem, walk.batch, walk.adam, walk.momentum)
    steps, divergence = _run(settings, walk, rule)
    last = steps.thetas[-1]
    objective = problem.objectives(last, walk.measure(last))
    results = exact or lower_point(settings, problems, last)
    ends = [(result.separation and result.separation.limit) or result for result in results]
    lowest = np.concatenate([end.problem.objectives(end.theta, end.costs()) for end in ends])
    separable = any(result.separating for result in results)
    optimum = Optimum(
        cost=max(sum(end.cost for end in ends) / len(ends), 0.0),
        parameters=Outcome.of(results).theta,
        kind=_kind(bool(exact), separable),
        null=float(np.mean([posed.null.mean() for posed in problems])),
    )

    gap, remarks = problem.gap(objective - lowest, objective), []
    if gap > CLOSE and not divergence:
        excess = float(np.mean(objective - lowest))
        remarks.append(Diagnosis(settings, walk, rule, steps.costs).shortfall(excess, separable))
    if not exact:
        remarks.append("Only a short search was made for the optimum; the default solver finds it.")
    elif not all(end.converged for end in ends):
        gap = min(gap + max(end.gap for end in ends), 1.0)
        remarks.append("The exact solver could not confirm that optimum, so it may be lower.")
    if gap <= 10 * ROUNDING:
        gap = 0.0

    status: Status
    if divergence:
        status, note = "diverged", str(divergence)
    else:
        converged = bool(exact) and gap <= Exact().tol
        status = "converged" if converged else "stopped"
        sentence = closeness(steps.costs, optimum, gap, converged, bool(problem.penalty))
        note = " ".join([sentence, *remarks])
    theta = centred(last, problem)
    return Outcome(
        results,
        theta,
        cost=float(steps.costs[-1]),
        gap=gap,
        status=status,
        steps=steps,
        scoring_point=theta,
        optimum=optimum,
        comparison=note,
        divergence=divergence,
    )


def _kind(exact: bool, separable: bool) -> Literal["optimum", "infimum", "best found"]:
    if not exact:
        return "best found"
    return "infimum" if separable else "optimum"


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


def _run(
    settings: Descent, walk: Walk, rule: DivergenceRule
) -> tuple[Steps, DivergenceError | None]:
    epochs, every, problem = settings.epochs, settings.log_every, walk.problem
    if (
        walk.batch
        and epochs * -(-problem.design.count // walk.batch) * walk.theta.size <= MAX_TRACED
    ):
        walk.start_tracing()
    kept = spacing(epochs + 1, walk.theta.size)
    costs, seconds, thetas = np.empty(epochs + 1), np.empty(epochs + 1), []
    began, done, last = time.perf_counter(), 0, walk.theta
    ceiling, blown, overflowed = np.inf, False, False
    progress.tell(stage="Descending")
    for path, run in walk:
        if not done:
            ceiling = rule.ceiling(settings.lr, run[0])
        blown = not run.max() <= ceiling
        if blown:
            first = int(np.argmin(run <= ceiling))
            overflowed = done + first > 0 and not run[first] < OVERFLOWING
            count = first if overflowed else first + 1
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
    divergence = None
    if blown or _has_diverged(settings, walk, rule, costs):
        divergence = Diagnosis(settings, walk, rule, costs[:done]).divergence(overflowed)
        if not costs[0] < OVERFLOWING:
            raise divergence
    numbers = np.arange(0, done, kept)
    if (done - 1) % kept:
        numbers, thetas = np.append(numbers, done - 1), [*thetas, last[None]]
    updates = walk.updates(done - 1)
    return Steps(costs[:done], seconds[:done], numbers, np.concatenate(thetas), updates), divergence


def _has_diverged(settings: Descent, walk: Walk, rule: DivergenceRule, costs: Array) -> bool:
    """For a run that took all its epochs."""
    later = []
    if rule.needs_follow_up and rule.is_suspect(costs[0], costs[-1]):
        ceiling = rule.ceiling(settings.lr, costs[0])
        for _, (cost,) in walk.continued(FOLLOW_UP_EPOCHS):
            later.append(cost)
            if not (rule.is_suspect(costs[0], cost) and cost <= ceiling):
                break
    first = rule.diverged_from(settings.lr, np.append(costs, later[1:]))
    return first is not None and first <= settings.epochs
