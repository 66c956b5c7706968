"""What to tell the user about a descent: how close it came, why no closer, and what to change."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from slopewise.arrays import Array
from slopewise.descent import rates
from slopewise.descent.divergence import OVERFLOWING, DivergenceRule, has_overshot
from slopewise.descent.settings import Descent
from slopewise.descent.walk import Walk
from slopewise.errors import DivergenceError, counted, option
from slopewise.solve.outcome import Optimum

FAR_TOO_SMALL = 50
#: An excess within this many times what the batches' noise explains is put down to that.
NOISE_MARGIN = 3
#: Half the rate is tried for as many epochs as the run took, but for at least this many.
MIN_TRIAL_EPOCHS = 5
#: A lowest cost below this share of the constant prediction's is zero but for rounding.
NEGLIGIBLE = 1e-12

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


def closeness(costs: Array, optimum: Optimum, gap: float, converged: bool, penalised: bool) -> str:
    """One sentence on how close a run came."""
    epochs = counted(len(costs) - 1, "epoch")
    opening = f"Converged in {epochs}" if converged else f"Stopped after {epochs}"
    progress = f"{opening}: the cost went from {costs[0]:.8g} to {costs[-1]:.8g}"
    lowest = optimum.cost
    if lowest < NEGLIGIBLE * (optimum.null or 0.0):
        lowest = 0.0
    if converged and optimum.kind == "optimum":
        return f"{progress}, which is the optimum."
    if penalised:  # the optimum is that of the cost plus the penalty, so its cost alone misleads
        share = f"at least {gap:.2%}" if optimum.kind == "best found" else f"{100 * gap:.3g}%"
        return f"{progress}, and the optimum would save {share} of the cost plus the penalty."
    if optimum.kind == "best found":
        return f"{progress}, and the optimum is {lowest:.8g} or less."
    if optimum.kind == "infimum":
        return f"{progress}, and can approach {round(lowest, 9):.8g} but never reach it."
    return f"{progress}, and the optimum is {lowest:.8g}."


@dataclass(frozen=True)
class Diagnosis:
    settings: Descent
    walk: Walk
    rule: DivergenceRule
    #: At the start and after each epoch.
    costs: Array

    def divergence(self, overflowed: bool) -> DivergenceError:
        """`overflowed` says that the epoch after the last of `costs` was too large to keep."""
        costs, lr = self.costs, self.settings.lr
        if not costs[0] < OVERFLOWING:
            return DivergenceError("Descent diverged: its first cost overflows. Start nearer zero.")
        rising = costs if overflowed else costs[:-1]
        epoch = int(np.argmin(rising)) + 1
        if lr is None:
            message = f"Descent diverged from epoch {epoch}. Start nearer zero."
            return DivergenceError(message, epoch)
        reached = "overflow" if overflowed else f"{costs[-1]:.6g}"
        cause = f"lr {lr:g} is too large"
        if self.rule.is_linear:
            cause += f"; the largest stable rate is {self.rule.stable_rate:.4g}"
        safe = self._safe_rate(lr)
        message = (
            f"Descent diverged: from epoch {epoch} the cost rose, from {costs[epoch - 1]:.6g} to "
            f"{reached}. {cause}. Use lr {safe:g}, or leave lr out to have one chosen."
        )
        return DivergenceError(message + self._factor_of_two(lr), epoch, safe)

    def shortfall(self, excess: float, separable: bool) -> str:
        """Why the run ended `excess` above the optimum."""
        fault = self._fault(excess)
        if separable:
            return f"{fault} {SEPARABLE}".strip()
        more = option("epochs", 10 * max(len(self.costs) - 1, 1))
        return fault or f"It ran too few epochs: the cost had not levelled off. Try {more}."

    def _fault(self, excess: float) -> str:
        """What is wrong with the rate or the columns, if anything is."""
        lr, costs, problem = self.settings.lr, self.costs, self.walk.problem
        if lr is None:
            return ""
        if has_overshot(costs, problem.null.mean()):
            return (
                f"The steps overshoot, so the run ended worse than it began. Use lr "
                f"{self._safe_rate(lr):g}, or leave lr out to have one chosen."
            ) + self._factor_of_two(lr)

        design, late = problem.design, costs[len(costs) // 2 :]
        if not self.walk.adam and design.gram_is_cheap and design.width <= 100:
            if self._is_at_noise_floor(lr, excess):
                return NOISY
            if self._is_at_stable_rate(lr):
                return BOUNCING + self._factor_of_two(lr)
            safe = (1 - self.walk.momentum) / (self.rule.sharpness or 1.0)
            if lr < safe / FAR_TOO_SMALL:
                return f"lr {lr:g} is far too small: {safe:.2g} is still safe."

        halves = np.array_split(late, 2)
        level = len(late) > 3 and halves[0].mean() - halves[1].mean() < 0.01 * excess
        bouncing = (np.diff(late) > 1e-12 * late[1:]).any()
        if level and self.walk.batch and (bouncing or np.ptp(late) < 1e-4 * excess):
            return NOISY
        if level and bouncing:
            return BOUNCING

        varied = design.spread > 0
        sizes = [*np.sqrt(design.moments[1])[varied], *design.spread[varied]]
        if design.intercept:
            sizes.append(1.0)
        if len(costs) > 20 and sizes and max(sizes) > 30 * min(sizes):
            return BADLY_SCALED
        return ""

    def _is_at_noise_floor(self, lr: float, excess: float) -> bool:
        """The batches' noise holds the cost about lr·tr(H)·cost / (2·batch) above the optimum."""
        costs, batch, problem = self.costs, self.walk.batch, self.walk.problem
        if not batch:
            return False
        late = costs[len(costs) // 2 :]
        level = np.ptp(late) < excess if len(late) > 1 else 100 * excess < np.ptp(costs)
        trace = problem.typical_curvature * np.trace(problem.design.gram) / (1 - self.walk.momentum)
        return bool(level and excess < NOISE_MARGIN * lr * trace * costs[-1] / (2 * batch))

    def _is_at_stable_rate(self, lr: float) -> bool:
        """Whether the zigzag across the valley, which each epoch multiplies by 1 − lr·λ, has kept
        more than half its size."""
        if not self.rule.is_linear or len(self.costs) < 2:
            return False
        overshoot = 2 * lr / self.rule.stable_rate - 1
        return overshoot > 0.5 ** (1 / (len(self.costs) - 1))

    def _safe_rate(self, lr: float) -> float:
        """A rate that works, to two digits."""
        walk, design = self.walk, self.walk.problem.design
        if walk.adam:
            centre, scale = np.zeros(design.width), np.ones(design.width)
            safe = rates.safe_rate(walk.problem, None, True, centre, scale)
            safe /= np.sqrt(design.moments[1].max(initial=1.0))
        elif walk.batch:
            safe = (1 - walk.momentum) / self.rule.sharpness
        else:
            safe = 1 / self.rule.sharpness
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
        for _, (cost,) in self.walk.restarted(max(len(self.costs) - 1, MIN_TRIAL_EPOCHS), 0.5):
            if not cost <= self.rule.ceiling(lr / 2, start):
                return False
        return bool(cost < self.rule.baseline(start))
