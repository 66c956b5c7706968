"""The textbook training loop, measured against the exact optimum."""

from __future__ import annotations

import time
from collections.abc import Callable

import numpy as np

from slopewise import progress
from slopewise.arrays import Array
from slopewise.descent import rates
from slopewise.descent.divergence import check_divergence
from slopewise.descent.settings import Descent, parameters
from slopewise.descent.walk import Walk
from slopewise.solve.design import Design
from slopewise.solve.exact import Exact, joint_loss, solve
from slopewise.solve.loop import ROUNDING, Result
from slopewise.solve.outcome import Outcome, Steps, centred, spacing
from slopewise.solve.problem import Problem

#: A cost this many times the starting one ends the run at once.
BLOWN_UP = 1e12
#: A gap below this needs no explanation.
CLOSE = 1e-4


def descend(settings: Descent, design: Design, problems: list[Problem]) -> Outcome:
    """Run the descent on `design`, and measure it against the optimum of `problems`."""
    tol = Exact().tol
    exact = [solve(problem, tol, polish=True, with_limit=True) for problem in problems]
    problem = Problem(design, joint_loss(problems), problems[0].penalty)
    walk = _plan(settings, problem, exact)
    steps = _run(settings, walk)
    objective = problem.objectives(steps.thetas[-1], walk.measure(steps.thetas[-1]))

    ends = [(one.separation and one.separation.limit) or one for one in exact]
    optimum = np.concatenate([one.problem.objectives(one.theta, one.costs()) for one in ends])
    gap, excess = problem.gap(objective - optimum, objective), float(np.mean(objective - optimum))
    note = f"Descent ended at {objective.mean():.8g}; the optimum is {optimum.mean():.8g}."
    if not all(one.converged for one in ends):
        gap = min(gap + max(one.gap for one in ends), 1.0)
        note = (
            f"Descent ended at {objective.mean():.8g}. The exact solver reached "
            f"{optimum.mean():.8g} but could not confirm it, so the gap is only an upper bound."
        )
    elif any(one.separating for one in exact):
        note = (
            f"Descent ended at {objective.mean():.8g}. The data is separable, so the cost falls "
            f"toward {round(optimum.mean(), 9):.8g} for ever while the coefficients grow."
        )
    elif gap > CLOSE:
        why = rates.explain(problem, steps.costs, excess, bool(walk.batch), bool(settings.lr))
        note = f"{note} {why}"
    theta, gap = centred(steps.thetas[-1], problem), gap * (gap > 10 * ROUNDING)
    return Outcome(
        exact, theta, float(steps.costs[-1]), gap, "converged" if gap <= tol else "stopped", steps,
        theta, optimum=Outcome.of(exact), comparison=note,
    )  # fmt: skip


def _measure(problem: Problem, exact: list[Result]) -> Callable[[Array], Array]:
    """The cost of each target. That of least squares is a known quadratic, so it takes no pass."""
    best, design = exact[0], exact[0].problem.design
    known = problem.loss.quadratic and len(exact) == 1 and not problem.wide
    if not known or problem.penalty or best.basis.max_vif > 1e6:
        return problem.costs
    optimum, least = design.restore(best.theta), best.costs()

    def costs(theta: Array) -> Array:
        away = theta - optimum
        if design.x_shift is not None:
            away[:, 0] += away[:, 1:] @ design.x_shift
        return least + (away @ design.gram * away).sum(axis=1)

    return costs


def _plan(settings: Descent, problem: Problem, exact: list[Result]) -> Walk:
    design, epochs, adam = problem.design, settings.epochs, settings.optimizer == "adam"
    theta = parameters(settings.init, design)
    batch = settings.batch_size if (settings.batch_size or np.inf) < design.count else None
    rng = np.random.default_rng(design.seed) if settings.shuffle else None
    schedule = np.ones((epochs + 1, problem.outputs, 2)) * [design.intercept, 1]
    momentum, measure = float(settings.momentum), _measure(problem, exact)
    if settings.lr is not None:
        return Walk(problem, theta, schedule * settings.lr, batch, rng, adam, momentum, measure)

    # The shifted design gives the means and scales without cancellation.
    near = exact[0].problem.design
    centre, scale = near.moments[0] * design.intercept, np.where(near.spread, near.spread, 1.0)
    each = [rates.safe_rate(one.problem, batch, adam, centre, scale) for one in exact]
    schedule *= np.array(each)[:, None] * (1 if adam else len(exact)) * (1 - momentum * bool(batch))
    if batch or adam or problem.loss.curvature_bound is None:
        # A noisy or sign-like step never settles, so it shrinks 10,000-fold over the second half.
        schedule *= np.minimum(1, 1e-8 ** (np.linspace(0, 1, epochs + 1) - 0.5))[:, None, None]
    if not theta.any():  # zero, once the target is centred too
        theta = np.vstack([one.problem.design.restore(one.problem.start) for one in exact])
    centre = centre if near.x_shift is None else centre + near.x_shift
    return Walk(problem, theta, schedule, batch, rng, adam, momentum, measure, centre, scale)


def _run(settings: Descent, walk: Walk) -> Steps:
    epochs, every = settings.epochs, settings.log_every
    kept = spacing(epochs + 1, walk.theta.size)
    costs, seconds, thetas = np.empty(epochs + 1), np.empty(epochs + 1), []
    began, done = time.perf_counter(), 0
    progress.tell(stage="Descending")
    for path, run in walk:
        stop, now = done + len(run), time.perf_counter() - began
        costs[done:stop] = run
        seconds[done:stop] = (
            now if len(run) == 1 else np.linspace(seconds[done - 1] if done else 0, now, len(run))
        )
        thetas.append(path[-done % kept :: kept].copy())
        for epoch in range(done + -done % every, stop, every) if every else ():
            _log(epoch, costs[epoch], path[epoch - done])
        progress.tell(share=stop / (epochs + 1))
        done = stop
        if not run[-1] <= BLOWN_UP * max(costs[0], walk.problem.null.mean(), 1e-200):
            break
    check_divergence(settings, walk, costs[:done])
    numbers = np.arange(0, epochs + 1, kept)
    if epochs % kept:
        numbers, thetas = np.append(numbers, epochs), [*thetas, path[-1:]]
    return Steps(costs, seconds, numbers, np.concatenate(thetas))


def _log(epoch: int, cost: float, theta: Array) -> None:
    def shown(values: Array) -> str:
        text = np.array2string(values.squeeze(), 999, 6, threshold=12, floatmode="maxprec")
        return " ".join(text.split())

    print(f"epoch {epoch:>6}  cost {cost:<14.8g} w {shown(theta[:, 1:])}  b {shown(theta[:, 0])}")
