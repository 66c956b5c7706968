"""`Descent`: the textbook training loop, measured against the exact optimum."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from slopewise import progress
from slopewise.arrays import Array
from slopewise.errors import (
    DivergenceError,
    InputError,
    require_choice,
    require_count,
    require_number,
)
from slopewise.losses import Huber, Loss, Squared
from slopewise.rows.cluster import Cluster
from slopewise.solvers import rates
from slopewise.solvers.design import Design
from slopewise.solvers.history import Steps, stride
from slopewise.solvers.problem import ROUNDING, Problem, Solution
from slopewise.solvers.walk import Walk

#: A cost this many times the starting one ends the run at once.
BLOWN_UP = 1e12
#: A gap below this needs no explanation.
CLOSE = 1e-4


@dataclass(frozen=True)
class Descent:
    """Gradient descent. Given `lr`, it follows PyTorch step for step on the columns as they are.

    Without `lr` it standardises internally and derives a safe step from the curvature.
    `batch_size=None` uses all rows in each step. `init` is (coefficients, intercept).
    """

    lr: float | None = None
    epochs: int = 1000
    batch_size: int | None = None
    shuffle: bool = True
    optimizer: str = "sgd"
    momentum: float = 0
    init: tuple[Any, Any] = (0, 0)
    log_every: int | None = None

    def __post_init__(self) -> None:
        if self.lr is not None:
            require_number("lr", self.lr, 0)
        require_count("epochs", self.epochs, 0)
        for name in ("batch_size", "log_every"):
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name), 1)
        require_choice("optimizer", self.optimizer, ["sgd", "adam"])
        require_number("momentum", self.momentum, 0, 1, ends="[)")
        if self.momentum and self.optimizer == "adam":
            raise InputError('Adam has its own momentum. Set momentum only with optimizer "sgd".')

    def check(self, design: Design) -> None:
        """Refuse what cannot run on this data, before any time is spent on it."""
        parameters(self.init, design)
        if self.batch_size and isinstance(design.rows.parts, Cluster):
            iter(design.rows.parts)


class Descended(NamedTuple):
    steps: Steps
    gap: float
    note: str


@dataclass(frozen=True)
class _Hubers(Huber):
    """Huber's loss with a column of thresholds, one for each target."""

    def __post_init__(self) -> None:
        pass


def joint_loss(problems: list[Problem]) -> Loss:
    """One loss for all the targets of a fit that is posed target by target."""
    if isinstance(problems[0].loss, Huber) and len(problems) > 1:
        return _Hubers(np.array([[problem.loss.knob] for problem in problems]))  # type: ignore[arg-type]
    return problems[0].loss


def descend(settings: Descent, design: Design, exact: list[Solution]) -> Descended:
    """Run the descent on `design`, whose optimum is `exact`."""
    first, loss = exact[0].problem, joint_loss([one.problem for one in exact])
    if first.design.x_shift is None:
        design.known = first.design.known
    ridge = None if exact[0].separating else first.ridge
    problem = Problem(design, loss, first.l1, ridge)
    problem.null = np.concatenate([one.problem.null for one in exact])

    walk = _plan(settings, problem, exact)
    steps = _run(settings, walk)
    objective = _objective(problem, steps.thetas[-1], walk.measure(steps.thetas[-1]))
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
    return Descended(steps, gap * (gap > 10 * ROUNDING), note)


def _objective(problem: Problem, theta: Array, costs: Array) -> Array:
    penalty = problem.penalty(theta)
    return costs + (penalty.sum() if problem.design.classes else penalty)


def _optimum(exact: Solution) -> Array:
    if exact.infimum is not None:  # there is no optimum, only a cost that is approached
        return np.array([exact.infimum])
    return _objective(exact.problem, exact.theta, exact.costs())


def _measure(problem: Problem, exact: list[Solution]) -> Callable[[Array], Array]:
    """The cost of each target. Least squares is a known bowl, so it takes no pass."""
    best, design = exact[0], exact[0].problem.design
    bowl = isinstance(problem.loss, Squared) and len(exact) == 1 and not problem.wide
    if not bowl or problem.penalises or best.problem.basis.growth > 1e6:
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
    each = [_safe_rate(one.problem, batch, adam, centre, scale) for one in exact]
    schedule *= np.array(each)[:, None] * (1 if adam else len(exact)) * (1 - momentum * bool(batch))
    if batch or adam or problem.loss.steepest is None:
        # A noisy or sign-like step never settles, so it shrinks 10,000-fold over the second half.
        schedule *= np.minimum(1, 1e-8 ** (np.linspace(0, 1, epochs + 1) - 0.5))[:, None, None]
    if not theta.any():  # zero, once the target is centred too
        theta = np.vstack([one.problem.design.restore(one.problem.start) for one in exact])
    centre = centre if near.x_shift is None else centre + near.x_shift
    return Walk(problem, theta, schedule, batch, rng, adam, momentum, measure, centre, scale)


def _safe_rate(
    problem: Problem, batch: int | None, adam: bool, centre: Array, scale: Array
) -> float:
    if not adam:
        return 1 / (rates.sharpness(problem, batch, centre, scale) or 1.0)
    # Adam's steps have the length of its rate, so the rate takes the target's unit.
    unit = np.sqrt(problem.null.max() / problem.typical_curvature) if problem.loss.residual else 1.0
    return float(0.1 * unit / np.sqrt(len(scale) + 1))


def parameters(init: Any, design: Design) -> Array:
    """`theta` from the user's (coefficients, intercept)."""
    theta = np.zeros((len(design.mean), design.width + 1))
    try:
        theta[:, 1:], theta[:, 0] = init
    except (TypeError, ValueError):
        theta[:] = np.nan
    if not np.isfinite(theta).all():
        raise InputError(
            "Coefficients and intercept must be two finite numbers, or arrays of shapes "
            f"{theta[:, 1:].shape} and {theta[:, 0].shape}."
        )
    if theta[:, 0].any() and not design.intercept:
        raise InputError("init gives an intercept, but the model has none. Pass 0 for it.")
    return theta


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
    _check_divergence(settings, walk, costs[:done])
    numbers = np.arange(0, epochs + 1, kept)
    if epochs % kept:
        numbers, thetas = np.append(numbers, epochs), [*thetas, path[-1:]]
    return Steps(costs, seconds, numbers, np.concatenate(thetas))


def _log(epoch: int, cost: float, theta: Array) -> None:
    def shown(values: Array) -> str:
        text = np.array2string(values.squeeze(), 999, 6, threshold=12, floatmode="maxprec")
        return " ".join(text.split())

    print(f"epoch {epoch:>6}  cost {cost:<14.8g} w {shown(theta[:, 1:])}  b {shown(theta[:, 0])}")


def _check_divergence(settings: Descent, walk: Walk, costs: Array) -> None:
    """Raise if the cost has run away, or with a rate that cannot be stable has begun to."""
    problem, width = walk.problem, walk.problem.design.width
    late = costs[-max(len(costs) // 10, 2) :]
    blown = len(costs) <= settings.epochs or not np.isfinite(late).all()
    climbed = late.max() > 2 * max(costs[0], problem.null.mean())
    plain = isinstance(problem.loss, Squared) and not walk.batch and not walk.adam
    if not (blown or climbed or (plain and costs[-1] > costs.min() * (1 + 1e-6))):
        return
    epoch = int(np.argmin(np.nan_to_num(costs, nan=np.inf))) + 1
    if settings.lr is None:
        if not blown:
            return
        raise DivergenceError(f"Descent diverged from epoch {epoch}. Start nearer zero.", epoch)
    sharpness = rates.sharpness(problem, walk.batch, np.zeros(width), np.ones(width))
    limit = 2 * (1 + walk.momentum) / sharpness
    safe = (1 - walk.momentum * bool(walk.batch)) / sharpness
    if walk.adam:
        safe = _safe_rate(problem, None, True, np.zeros(width), np.ones(width))
        limit = safe = safe / np.sqrt(problem.design.moments[1].max(initial=1.0))
    if settings.lr <= (limit if plain else safe) and not blown:
        return
    safe = float(f"{min(safe, settings.lr / 2):.2g}")
    reached = costs[np.isfinite(costs)][-1]
    raise DivergenceError(
        f"Descent diverged: from epoch {epoch} the cost rose, from {costs[epoch - 1]:.6g} to "
        f"{reached:.3g}. lr {settings.lr:g} is too large"
        + (f"; the largest stable rate is {limit:.4g}. " if plain else ". ")
        + f"Use lr {safe:g}, or leave lr out to have one chosen.",
        epoch,
        safe,
    )
