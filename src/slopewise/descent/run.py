"""The textbook training loop, measured against the exact optimum."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np

from slopewise import progress
from slopewise.arrays import Array
from slopewise.descent import rates
from slopewise.descent.diagnosis import Diagnosis, closeness
from slopewise.descent.divergence import FOLLOW_UP_EPOCHS, OVERFLOWING, DivergenceRule
from slopewise.descent.log import log_line
from slopewise.descent.loop import TrainingLoop
from slopewise.descent.optimum import approximate_optimum, exact_optimum
from slopewise.descent.settings import Descent, parameters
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
#: Above this variance inflation factor, a cost from the Gram matrix loses too many digits.
MAX_VIF = 1e6


def descend(settings: Descent, design: Design, problems: list[Problem]) -> Outcome:
    """Run the descent on `design`, and measure it against the optimum of `problems`."""
    exact = exact_optimum(settings, problems)
    problem = Problem(design, joint_loss(problems), problems[0].penalty)
    loop = _training_loop(settings, problem, problems, _cost_function(problem, exact))
    rule = DivergenceRule(problem, batch=loop.batch, adam=loop.adam, momentum=loop.momentum)
    steps, divergence = _run(settings, loop, rule)

    last = steps.thetas[-1]
    results = exact or approximate_optimum(settings, problems, last)
    limits = [limit_of(result) for result in results]
    separable = any(result.separating for result in results)
    optimum = Optimum(
        cost=max(sum(limit.cost for limit in limits) / len(limits), 0.0),
        parameters=Outcome.of(results).theta,
        kind=_optimum_kind(exact=bool(exact), separable=separable),
        null=float(np.mean([posed.null.mean() for posed in problems])),
    )

    objective = problem.objectives(last, loop.costs_at(last))
    lowest = [limit.problem.objectives(limit.theta, limit.costs()) for limit in limits]
    excess = objective - np.concatenate(lowest)
    gap = problem.gap(excess, objective)
    remarks = []
    if gap > CLOSE and not divergence:
        diagnosis = Diagnosis(settings, loop, rule, steps.costs)
        remarks.append(diagnosis.shortfall(float(np.mean(excess)), separable=separable))
    if not exact:
        remarks.append("Only a short search was made for the optimum; the default solver finds it.")
    elif not all(limit.converged for limit in limits):
        gap = min(gap + max(limit.gap for limit in limits), 1.0)
        remarks.append("The exact solver could not confirm that optimum, so it may be lower.")
    if gap <= 10 * ROUNDING:
        gap = 0.0

    status: Status = "stopped"
    if divergence:
        status = "diverged"
        note = str(divergence)
    else:
        converged = bool(exact) and gap <= Exact().tol
        if converged:
            status = "converged"
        sentence = closeness(
            steps.costs, optimum, gap, converged=converged, penalised=bool(problem.penalty)
        )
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


def limit_of(result: Result) -> Result:
    """The result that has the lowest cost: on separable data, that of infinite weights."""
    if result.separation and result.separation.limit:
        return result.separation.limit
    return result


def _optimum_kind(*, exact: bool, separable: bool) -> Literal["optimum", "infimum", "best found"]:
    if not exact:
        return "best found"
    if separable:
        return "infimum"
    return "optimum"


def _cost_function(problem: Problem, exact: list[Result] | None) -> Callable[[Array], Array]:
    """The cost of each target, as a function of the parameters θ.

    For least squares with a known optimum θ* it takes no pass over the rows, since
    cost(θ) = cost(θ*) + (θ − θ*)ᵀ·G·(θ − θ*) for the Gram matrix G.
    """
    if not problem.loss.quadratic or problem.wide or problem.penalty:
        return problem.costs
    if not exact or len(exact) > 1 or exact[0].basis.max_vif > MAX_VIF:
        return problem.costs
    (solution,) = exact
    design = solution.problem.design
    optimum = design.restore(solution.theta)
    least = solution.costs()

    def costs(theta: Array) -> Array:
        difference = theta - optimum
        if design.x_shift is not None:  # G is that of the shifted columns
            difference[:, 0] += difference[:, 1:] @ design.x_shift
        return least + (difference @ design.gram * difference).sum(axis=1)

    return costs


def _training_loop(
    settings: Descent, problem: Problem, posed: list[Problem], costs_at: Callable[[Array], Array]
) -> TrainingLoop:
    design = problem.design
    batch = None
    if settings.batch_size and settings.batch_size < design.count:
        batch = settings.batch_size
    rng = None
    if settings.shuffle:
        rng = np.random.default_rng(design.seed)
    unit_rates = np.ones((settings.epochs + 1, problem.outputs, 2))
    if not design.intercept:
        unit_rates[:, :, 0] = 0.0
    loop = TrainingLoop(
        problem,
        theta=parameters(settings.init, design),
        rates=unit_rates,
        batch=batch,
        rng=rng,
        adam=settings.optimizer == "adam",
        momentum=float(settings.momentum),
        costs_at=costs_at,
    )
    if settings.lr is None:
        return _with_automatic_rates(loop, posed)
    return replace(loop, rates=unit_rates * settings.lr)


def _with_automatic_rates(loop: TrainingLoop, posed: list[Problem]) -> TrainingLoop:
    """The loop on standardised columns, with its unit rates multiplied by safe ones."""
    shifted = posed[0].design  # which gives the means and scales without cancellation
    centre = np.zeros(shifted.width)
    if loop.problem.design.intercept:
        centre = shifted.moments[0]
    scale = np.where(shifted.spread, shifted.spread, 1.0)

    if loop.adam:
        safe_rates = np.array([rates.safe_adam_rate(problem) for problem in posed])
    else:
        safe_rates = np.array(
            [rates.safe_rate(problem, loop.batch, centre, scale) for problem in posed]
        )
        safe_rates *= len(posed)  # the mean over the problems divides each gradient by this
    if loop.batch:  # momentum multiplies the batches' noise by 1 / (1 − momentum)
        safe_rates *= 1 - loop.momentum
    schedule = loop.rates * safe_rates[:, None]
    if loop.batch or loop.adam or loop.problem.loss.curvature_bound is None:
        # A noisy or sign-like step never settles, so it shrinks 10,000-fold over the second half.
        elapsed = np.linspace(0, 1, loop.epochs + 1)
        decay = np.minimum(1, 1e-8 ** (elapsed - 0.5))
        schedule *= decay[:, None, None]

    theta = loop.theta
    if not theta.any():  # start from the intercept-only model
        theta = np.vstack([problem.design.restore(problem.start) for problem in posed])
    if shifted.x_shift is not None:
        centre = centre + shifted.x_shift
    return replace(loop, theta=theta, rates=schedule, centre=centre, scale=scale)


class _Recorder:
    """Keeps the cost and the time of every epoch, and the parameters of evenly spaced ones."""

    def __init__(self, epochs: int, start: Array) -> None:
        self.stride = spacing(epochs + 1, start.size)
        self.costs = np.empty(epochs + 1)
        self.seconds = np.empty(epochs + 1)
        self.thetas: list[Array] = []
        self.last_theta = start
        #: How many epochs it holds, counting the start as epoch 0.
        self.count = 0
        self.began = time.perf_counter()
        self.elapsed = 0.0

    def add(self, path: Array, costs: Array) -> None:
        """Records consecutive epochs, and spreads the time since the last call over them."""
        if not len(costs):
            return
        epochs = slice(self.count, self.count + len(costs))
        now = time.perf_counter() - self.began
        self.costs[epochs] = costs
        if len(costs) == 1:
            self.seconds[epochs] = now
        else:
            self.seconds[epochs] = np.linspace(self.elapsed, now, len(costs))
        first_kept = -self.count % self.stride
        self.thetas.append(path[first_kept :: self.stride].copy())
        self.last_theta = path[-1]
        self.count = epochs.stop
        self.elapsed = now

    def steps(self, updates: Array | None) -> Steps:
        """The history, which always has the parameters of the last epoch."""
        kept_epochs = np.arange(0, self.count, self.stride)
        thetas = self.thetas
        if kept_epochs[-1] != self.count - 1:
            kept_epochs = np.append(kept_epochs, self.count - 1)
            thetas = [*thetas, self.last_theta[None]]
        costs, seconds = self.costs[: self.count], self.seconds[: self.count]
        return Steps(costs, seconds, kept_epochs, np.concatenate(thetas), updates)


def _run(
    settings: Descent, loop: TrainingLoop, rule: DivergenceRule
) -> tuple[Steps, DivergenceError | None]:
    """Takes the epochs, until they are done or the cost passes the rule's ceiling."""
    if loop.batch and loop.epochs * loop.updates_per_epoch * loop.theta.size <= MAX_TRACED:
        loop.start_tracing()
    recorder = _Recorder(loop.epochs, loop.theta)
    ceiling = np.inf
    blown_up = overflowed = False
    progress.tell(stage="Descending")
    for path, costs in loop:
        first_epoch = recorder.count
        if first_epoch == 0:
            ceiling = rule.ceiling(settings.lr, costs[0])
        blown_up = not costs.max() <= ceiling  # NaN counts too
        if blown_up:
            # The first epoch above the ceiling is the last one kept, unless it has overflowed.
            count = int(np.argmin(costs <= ceiling))
            overflowed = first_epoch + count > 0 and not costs[count] < OVERFLOWING
            if not overflowed:
                count += 1
            path, costs = path[:count], costs[:count]
        recorder.add(path, costs)
        _print_log(settings, loop.problem, first_epoch, path, costs)
        progress.tell(share=recorder.count / (loop.epochs + 1))
        if blown_up:
            break

    steps = recorder.steps(loop.traced_updates(recorder.count - 1))
    if not blown_up and not _has_diverged(settings, loop, rule, steps.costs):
        return steps, None
    divergence = Diagnosis(settings, loop, rule, steps.costs).divergence(overflowed=overflowed)
    if not steps.costs[0] < OVERFLOWING:  # there is no run to make a model of
        raise divergence
    return steps, divergence


def _print_log(
    settings: Descent, problem: Problem, first_epoch: int, path: Array, costs: Array
) -> None:
    """Prints those of some consecutive epochs whose number is a multiple of `log_every`."""
    every = settings.log_every
    if not every:
        return
    for i in range(-first_epoch % every, len(costs), every):
        print(log_line(problem, first_epoch + i, costs[i], path[i], gradient=settings.log_gradient))


def _has_diverged(
    settings: Descent, loop: TrainingLoop, rule: DivergenceRule, costs: Array
) -> bool:
    """For a run that took all its epochs."""
    follow_up = []
    if rule.needs_follow_up and rule.is_suspect(costs[0], costs[-1]):
        ceiling = rule.ceiling(settings.lr, costs[0])
        for _, (cost,) in loop.continued(FOLLOW_UP_EPOCHS):
            follow_up.append(cost)
            recovered = not rule.is_suspect(costs[0], cost)
            if recovered or not cost <= ceiling:
                break
    all_costs = np.append(costs, follow_up[1:])  # the follow-up starts where the run ended
    epoch = rule.diverged_from(settings.lr, all_costs)
    return epoch is not None and epoch <= settings.epochs
