"""The textbook training loop, measured against the exact optimum."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from slopewise import progress
from slopewise.arrays import Array
from slopewise.descent import rates
from slopewise.descent.divergence import check_divergence
from slopewise.descent.settings import Descent, parameters
from slopewise.descent.walk import Walk
from slopewise.losses import Huber, Loss, Squared
from slopewise.solve.design import Design
from slopewise.solve.exact import Exact, solve
from slopewise.solve.outcome import Outcome, Steps, centred, stride
from slopewise.solve.problem import ROUNDING, Problem, Solution

#: A cost this many times the starting one ends the run at once.
BLOWN_UP = 1e12
#: A gap below this needs no explanation.
CLOSE = 1e-4


@dataclass(frozen=True)
class _Hubers(Huber):
    """Huber's loss with a column of thresholds, one for each target."""

    def __post_init__(self) -> None:
        pass


def joint_loss(problems: list[Problem]) -> Loss:
    """One loss for all the targets of a fit that is posed target by target."""
    if isinstance(problems[0].loss, Huber) and len(problems) > 1:
        return _Hubers(np.array([[problem.loss.parameter] for problem in problems]))  # type: ignore[arg-type]
    return problems[0].loss


def descend(settings: Descent, design: Design, problems: list[Problem]) -> Outcome:
    """Run the descent on `design`, and measure it against the optimum of `problems`."""
    tol = Exact().tol
    exact = [solve(problem, tol, polish=True, infimum=True) for problem in problems]
    first, loss = exact[0].problem, joint_loss(problems)
    if first.design.x_shift is None:
        design.known = first.design.known
    ridge = None if exact[0].separating else first.ridge
    problem = Problem(design, loss, first.l1, ridge)
    problem.null = np.concatenate([one.problem.null for one in exact])

    walk = _plan(settings, problem, exact)
    steps = _run(settings, walk)
    objective = problem.objectives(steps.thetas[-1], walk.measure(steps.thetas[-1]))
    optimum = np.concatenate([_optimum(one) for one in exact])
    gap = problem.gap(objective - optimum, objective)
    excess = float(np.mean(objective - optimum))
    note = f"Descent ended at {objective.mean():.8g}; the optimum is {optimum.mean():.8g}."
    if any(one.separating for one in exact):
        note = (
            f"Descent ended at {objective.mean():.8g}. The data is separable, so the cost falls "
            f"toward {round(optimum.mean(), 9):.8g} for ever while the coefficients grow."
        )
    elif gap > CLOSE:
        why = rates.explain(problem, steps.costs, excess, bool(walk.batch), bool(settings.lr))
        note = f"{note} {why}"
    theta, gap = centred(steps.thetas[-1], problem), gap * (gap > 10 * ROUNDING)
    cost, best = float(steps.costs[-1]), Outcome.of(exact, tol)
    return Outcome(exact, theta, cost, gap, tol, steps, theta, optimum=best, comparison=note)


def _optimum(exact: Solution) -> Array:
    if exact.infimum is not None:  # there is no optimum, only a cost that is approached
        return np.array([exact.infimum])
    return exact.problem.objectives(exact.theta, exact.costs())


def _measure(problem: Problem, exact: list[Solution]) -> Callable[[Array], Array]:
    """The cost of each target. Least squares is a known bowl, so it takes no pass."""
    best, design = exact[0], exact[0].problem.design
    bowl = isinstance(problem.loss, Squared) and len(exact) == 1 and not problem.wide
    if not bowl or problem.has_penalty or best.problem.basis.growth > 1e6:
        return problem.costs
    optimum, least = design.restore(best.theta), best.costs()

    def costs(theta: Array) -> Array:
        away = theta - optimum
        if design.x_shift is not None:
            away[:, 0] += away[:, 1:] @ design.x_shift
        return least + (away @ design.gram * away).sum(axis=1)

    return costs


def _plan(settings: Descent, problem: Problem, exact: list[Solution]) -> Walk:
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
    if batch or adam or problem.loss.steepest is None:
        # A noisy or sign-like step never settles, so it shrinks 10,000-fold over the second half.
        schedule *= np.minimum(1, 1e-8 ** (np.linspace(0, 1, epochs + 1) - 0.5))[:, None, None]
    if not theta.any():  # zero, once the target is centred too
        theta = np.vstack([one.problem.design.restore(one.problem.start) for one in exact])
    centre = centre if near.x_shift is None else centre + near.x_shift
    return Walk(problem, theta, schedule, batch, rng, adam, momentum, measure, centre, scale)


def _run(settings: Descent, walk: Walk) -> Steps:
    epochs, every = settings.epochs, settings.log_every
    kept = stride(epochs + 1, walk.theta.size)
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
