"""What to tell the user about a descent: how close it came, why no closer, and what to change."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from slopewise.arrays import Array
from slopewise.descent import rates
from slopewise.descent.divergence import OVERFLOWING, DivergenceRule, has_overshot
from slopewise.descent.loop import TrainingLoop
from slopewise.descent.settings import Descent
from slopewise.errors import DivergenceError, counted, option
from slopewise.solve.design import Design
from slopewise.solve.outcome import Optimum

#: A rate this many times below a safe one is called far too small.
FAR_TOO_SMALL = 50
#: Columns whose sizes differ by more than this factor are called badly scaled.
MAX_SCALE_RATIO = 30
#: The curvature is worked out for a diagnosis only up to this many columns.
MAX_WIDTH = 100
#: An excess within this many times what the batches' noise explains is put down to that.
NOISE_MARGIN = 3
#: Half the rate is tried for as many epochs as the run took, but for at least this many.
MIN_TRIAL_EPOCHS = 5
#: A lowest cost below this share of the constant prediction's is zero but for rounding.
NEGLIGIBLE = 1e-12
#: A run has arrived once its excess cost stays below this share of a constant prediction's cost.
ARRIVED = 1e-4
#: A run of fewer epochs is short of them on any columns.
MIN_EPOCHS_TO_BLAME_COLUMNS = 20
#: A rise from one epoch to the next of this share of the excess cost is a bounce, not a ripple.
BOUNCE_SHARE = 0.25

NOISY = (
    "The cost has levelled off above the optimum: the step is too large for the noise of "
    "row-by-row or small-batch updates. Use a smaller lr or a larger batch."
)
BOUNCING = "The step is too large to settle, so the cost bounces. Use a smaller lr."
BADLY_SCALED = (
    "The columns are of very different scale, or far from zero: a step that is safe for the "
    "largest hardly moves the others. Standardise them, or leave out lr."
)
SEPARABLE = (
    "The data is separable: larger weights always cost a little less, so no run reaches a best "
    "fit. Run until the predictions are good enough and stop there, or add a penalty."
)
NEAR_ENOUGH = (
    f"For most purposes it has reached the optimum: it is above it by less than {ARRIVED:.2%} of "
    "the cost of predicting a constant."
)


def arrival(excesses: Array, null: float) -> int | None:
    """The epoch from which a run's excess costs stay negligible beside `null`, if they do."""
    end = len(excesses) - 1
    tolerance = ARRIVED * null
    epoch = int(np.flatnonzero(excesses > tolerance).max(initial=-1)) + 1
    # A cost that swings must have stayed low for the last quarter of the run, or it may be luck.
    if epoch <= 3 * end // 4 or (epoch <= end and not still_rises(excesses, null)):
        return epoch
    return None


def still_rises(excesses: Array, null: float) -> bool:
    """Whether the excess cost rises noticeably in the last quarter of a run."""
    late = excesses[3 * (len(excesses) - 1) // 4 :]
    return bool((np.diff(late) > 1e-3 * np.maximum(late[:-1], ARRIVED * null)).any())


def is_badly_scaled(design: Design) -> bool:
    """Whether the columns' sizes and standard deviations differ widely."""
    varies = design.spread > 0
    root_mean_squares = np.sqrt(design.moments[1])
    sizes = [*root_mean_squares[varies], *design.spread[varies]]
    if design.intercept:
        sizes.append(1.0)
    return bool(sizes and max(sizes) > MAX_SCALE_RATIO * min(sizes))


def is_held_back_by_columns(excesses: Array, design: Design) -> bool:
    """Whether bad scaling explains a run's excess costs better than their swings do.

    A smaller rate calms the swings, which gains about as much as the best late epoch. If that
    epoch still has most of the excess, the rest lies where the steps hardly move.
    """
    if len(excesses) <= MIN_EPOCHS_TO_BLAME_COLUMNS:
        return False
    late = excesses[len(excesses) // 2 :]
    return bool(late.min() > late.mean() / 2) and is_badly_scaled(design)


def closeness(
    costs: Array, optimum: Optimum, gap: float, *, converged: bool, penalised: bool
) -> str:
    """One sentence on how close a run came."""
    epochs = counted(len(costs) - 1, "epoch")
    opening = f"Stopped after {epochs}"
    if converged:
        opening = f"Converged in {epochs}"
    progress = f"{opening}: the cost went from {costs[0]:.8g} to {costs[-1]:.8g}"
    lowest = optimum.cost
    if optimum.null and lowest < NEGLIGIBLE * optimum.null:
        lowest = 0.0
    if converged and optimum.kind == "optimum":
        return f"{progress}, which is the optimum."
    if penalised:  # the optimum is that of the cost plus the penalty, so its cost alone misleads
        share = f"{100 * gap:.3g}%"
        if optimum.kind == "best found":
            share = f"at least {gap:.2%}"
        return f"{progress}, and the optimum would save {share} of the cost plus the penalty."
    if optimum.kind == "best found":
        return f"{progress}, and the optimum is {lowest:.8g} or less."
    if optimum.kind == "infimum":
        return f"{progress}, and can approach {round(lowest, 9):.8g} but never reach it."
    return f"{progress}, and the optimum is {lowest:.8g}."


@dataclass(frozen=True)
class Diagnosis:
    """Explains a finished run."""

    settings: Descent
    loop: TrainingLoop
    rule: DivergenceRule
    #: At the start and after each epoch.
    costs: Array

    def divergence(self, *, overflowed: bool) -> DivergenceError:
        """`overflowed` says that the epoch after the last of `costs` was too large to keep."""
        costs, lr = self.costs, self.settings.lr
        if not costs[0] < OVERFLOWING:
            return DivergenceError("Descent diverged: its first cost overflows. Start nearer zero.")
        if overflowed:
            earlier_costs, reached = costs, "overflow"
        else:
            earlier_costs, reached = costs[:-1], f"{costs[-1]:.6g}"
        epoch = int(np.argmin(earlier_costs)) + 1
        if lr is None:
            message = f"Descent diverged from epoch {epoch}. Start nearer zero."
            return DivergenceError(message, epoch)
        cause = f"lr {lr:g} is too large"
        if self.rule.is_linear:
            cause += f"; the largest stable rate is {self.rule.stable_rate:.4g}"
        safe = self._safe_rate(lr)
        message = (
            f"Descent diverged: from epoch {epoch} the cost rose, from {costs[epoch - 1]:.6g} to "
            f"{reached}. {cause}. Use lr {safe:g}, or leave lr out to have one chosen."
        )
        return DivergenceError(message + self._factor_of_two(lr), epoch, safe)

    def shortfall(self, excess: float, *, separable: bool) -> str:
        """Why the run ended `excess` above the optimum."""
        fault = self._fault(excess)
        if separable:
            return f"{fault} {SEPARABLE}".strip()
        more = option("epochs", 10 * max(len(self.costs) - 1, 1))
        if arrival(self._excesses(excess), self.loop.problem.null.mean()) is None:
            return fault or f"It ran too few epochs: the cost had not levelled off. Try {more}."
        if fault:
            return f"{NEAR_ENOUGH} If the rest matters: {fault[0].lower()}{fault[1:]}"
        return f"{NEAR_ENOUGH} To come closer still, try {more}."

    def _excesses(self, excess: float) -> Array:
        """How far above the optimum each epoch was, given how far the last one is."""
        return self.costs - self.costs[-1] + excess

    def _fault(self, excess: float) -> str:
        """What is wrong with the rate or the columns, if anything is."""
        lr, problem = self.settings.lr, self.loop.problem
        if lr is None:
            return ""
        if has_overshot(self.costs, problem.null.mean()):
            return (
                f"The steps overshoot, so the run ended worse than it began. Use lr "
                f"{self._safe_rate(lr):g}, or leave lr out to have one chosen."
            ) + self._factor_of_two(lr)
        held_back = is_held_back_by_columns(self._excesses(excess), problem.design)
        fault = self._fault_from_curvature(lr, excess, held_back=held_back)
        if not fault and not held_back:
            fault = self._fault_from_costs(excess)
        return fault or self._fault_from_columns()

    def _fault_from_curvature(self, lr: float, excess: float, *, held_back: bool) -> str:
        design = self.loop.problem.design
        if self.loop.adam or not design.gram_is_cheap or design.width > MAX_WIDTH:
            return ""
        if not held_back and self._is_at_noise_floor(lr, excess):
            return NOISY
        if self._is_at_stable_rate(lr):
            return BOUNCING + self._factor_of_two(lr)
        safe = (1 - self.loop.momentum) / (self.rule.max_curvature or 1.0)
        if lr < safe / FAR_TOO_SMALL:
            return f"lr {lr:g} is far too small: {safe:.2g} is still safe."
        return ""

    def _fault_from_costs(self, excess: float) -> str:
        """Blames the rate if the cost levelled off in the second half of the run."""
        late = self.costs[len(self.costs) // 2 :]
        if len(late) < 4:
            return ""
        third_quarter, last_quarter = np.array_split(late, 2)
        fall = third_quarter.mean() - last_quarter.mean()
        mean_excess = late.mean() - late[-1] + excess
        if self.loop.batch and np.diff(late).max() > max(fall, BOUNCE_SHARE * mean_excess):
            return NOISY  # a fall that is smaller than one bounce is chance
        if fall >= 0.01 * excess:
            return ""
        rises = (np.diff(late) > 1e-12 * late[1:]).any()
        is_constant = np.ptp(late) < 1e-4 * excess
        if self.loop.batch and (rises or is_constant):
            return NOISY
        if rises:
            return BOUNCING
        return ""

    def _fault_from_columns(self) -> str:
        is_long_enough = len(self.costs) > MIN_EPOCHS_TO_BLAME_COLUMNS
        if is_long_enough and is_badly_scaled(self.loop.problem.design):
            return BADLY_SCALED
        return ""

    def _is_at_noise_floor(self, lr: float, excess: float) -> bool:
        """The batches' noise holds the cost about lr·tr(H)·cost / (2·batch) above the optimum."""
        costs, batch, problem = self.costs, self.loop.batch, self.loop.problem
        if not batch:
            return False
        late = costs[len(costs) // 2 :]
        if len(late) > 1:
            has_levelled_off = np.ptp(late) < excess
        else:
            has_levelled_off = 100 * excess < np.ptp(costs)
        hessian_trace = problem.typical_curvature * np.trace(problem.design.gram)
        effective_rate = lr / (1 - self.loop.momentum)
        noise_floor = effective_rate * hessian_trace * costs[-1] / (2 * batch)
        return bool(has_levelled_off and excess < NOISE_MARGIN * noise_floor)

    def _is_at_stable_rate(self, lr: float) -> bool:
        """Whether the zigzag across the valley, which each epoch multiplies by 1 − lr·λ, has kept
        more than half its size."""
        if not self.rule.is_linear or len(self.costs) < 2:
            return False
        overshoot = 2 * lr / self.rule.stable_rate - 1
        return overshoot > 0.5 ** (1 / (len(self.costs) - 1))

    def _safe_rate(self, lr: float) -> float:
        """A rate that works, to two digits."""
        loop = self.loop
        if loop.adam:
            largest_column = np.sqrt(loop.problem.design.moments[1].max(initial=1.0))
            safe = rates.safe_adam_rate(loop.problem) / largest_column
        elif loop.batch:
            safe = (1 - loop.momentum) / self.rule.max_curvature
        else:
            safe = 1 / self.rule.max_curvature
        return float(f"{min(safe, lr / 2):.2g}")

    def _factor_of_two(self, lr: float) -> str:
        """A further sentence, where the rate may have been meant for half the squared error."""
        if not self._half_rate_works(lr):
            return ""
        return (
            " Many courses step along half the gradient of the squared error, so their rates are "
            f"twice these: if this one is from such a course, use lr {lr / 2:g}."
        )

    def _half_rate_works(self, lr: float) -> bool:
        if self.rule.is_linear:
            return lr / 2 < self.rule.stable_rate
        if not self.rule.needs_follow_up:
            return False
        # Batches have no such threshold, so the rate is tried.
        start, cost = self.costs[0], np.inf
        epochs = max(len(self.costs) - 1, MIN_TRIAL_EPOCHS)
        for _, (cost,) in self.loop.restarted(epochs=epochs, rate_factor=0.5):
            if not cost <= self.rule.ceiling(lr / 2, start):
                return False
        return bool(cost < self.rule.baseline(start))
