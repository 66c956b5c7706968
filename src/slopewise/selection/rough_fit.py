"""A quick fit of some terms on a sample, and how well it can be expected to predict."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from slopewise.arrays import TINY, Array
from slopewise.data.parts import Parts
from slopewise.data.split import Split
from slopewise.encode.blocks import to_rows
from slopewise.encode.prepare import Dataset
from slopewise.errors import Notes
from slopewise.readers.table import Part
from slopewise.selection.dependence import held_out_costs
from slopewise.selection.designs import design_of
from slopewise.selection.fold import FOLD_TOL
from slopewise.selection.folds import fold_problems
from slopewise.solve.exact import pose, solve
from slopewise.solve.smoothing import smooth
from slopewise.terms.splines import Spline

#: Up to this many rows, the few at the ends of the curves may decide.
FEW_ROWS = 1000
#: For classes, lines must leave at least this much log loss for each of their coefficients.
MIN_NATS_PER_COEFFICIENT = 4.0
#: A curve with this correlation to a line is as good as one.
STRAIGHT_CORRELATION = 0.99
#: A curve with no more effective degrees of freedom than this has been shrunk away.
MIN_CURVE_EDF = 0.3
#: The corrections for degrees of freedom divide by the share of the rows that those leave over,
#: but by no less than this.
MIN_RESIDUAL_SHARE = 0.05
#: Under a logarithm that share may be smaller, and a cost may be this share of a constant's.
MIN_LOGGED_RESIDUAL_SHARE = 1e-9
MIN_LOGGED_COST = 1e-12
#: Gives a little curvature to the rows in the straight part of Huber's loss.
DAMPING = 0.01


class Derivatives(NamedTuple):
    """Of each row's negative log-likelihood in its scores, as (outputs, rows)."""

    slope: Array
    curvature: Array


class RoughFit:
    def __init__(self, dataset: Dataset, sample: Parts[Part]) -> None:
        self.prepared = dataset.prepare(sample, Notes())
        self.loss = self.prepared.loss
        design = design_of(self.prepared, seed=0, lasso=False)
        problems = pose(design, self.loss, penalty=None, apart=True)
        #: One for each target.
        self.fits = [smooth(problem, rough=True) for problem in problems]
        theta = np.vstack([fit.problem.design.restore(fit.theta) for fit in self.fits])

        self.block = self.prepared.fitted_rows.collect()
        self.observations = self.block.observations
        #: (outputs, rows)
        self.scores = self.block.scores(theta)
        #: A curve is level beyond its rows, which costs a new row that lies out there. These
        #: scores show how much: each curve ends one row early in them.
        self.clipped_scores = self.scores
        if self.observations <= FEW_ROWS and design.smooths:
            self.clipped_scores = self._scores_with_clipped_curves(theta)

    @cached_property
    def knots(self) -> dict[str, tuple[float, ...]]:
        """Of each column that has a curve."""
        terms = self.prepared.encoding.terms
        return {term.column: term.knots for term in terms if isinstance(term, Spline)}

    @property
    def coupled_outputs(self) -> int:
        """The scores of a row that are fitted together: one, but for softmax."""
        if self.loss.coupled:
            return len(self.scores)
        return 1

    def _outputs_of(self, target: int) -> slice:
        if self.loss.classifies:
            return slice(None)
        return slice(target, target + 1)

    def _scores_with_clipped_curves(self, theta: Array) -> Array:
        prepared = self.prepared
        ranges = {name: _inner_range(prepared.parts, name) for name in self.knots}

        def clipped(part: Part) -> Part:
            columns = {name: np.clip(part.array(name), *ends) for name, ends in ranges.items()}
            return part.changed(columns=part.columns | columns)

        rows = to_rows(prepared.parts.map(clipped), prepared.encoding, prepared.classes, self.loss)
        return rows.collect().scores(theta)

    # ---- How well it will predict

    @property
    def error(self) -> float:
        """The squared error of a single target that is to be expected of new rows: by generalised
        cross-validation, plus what the ends of the curves cost."""
        block = self.block
        means = self.loss.mean(np.vstack([self.scores, self.clipped_scores]))
        error, clipped_error = block.total((means - block.y) ** 2) / block.weight
        residual_share = max(1 - self.fits[0].total / self.observations, MIN_RESIDUAL_SHARE)
        return float(error / residual_share**2 + max(clipped_error - error, 0))

    def held_out_error(self, split: Split) -> float:
        """`error` by folds, which shows how an exponential overshoots on few rows."""
        fit = self.fits[0]
        squares = 0.0
        for train, held in fold_problems(fit.problem, split):
            theta = solve(train, FOLD_TOL, start=fit.theta).theta
            block = held.design.rows.collect()
            errors = train.loss.mean(block.scores(theta)) - block.y
            squares += block.total(errors**2).item()
        return squares / self.block.weight

    def criterion(self, split: Split | None = None) -> float:
        """Twice the negative log-likelihood to be expected of a new row: from the degrees of
        freedom, or where the `split` says that rows depend on each other, from its folds."""
        return sum(self._criterion_of(target, split) for target in range(len(self.fits)))

    def _criterion_of(self, target: int, split: Split | None) -> float:
        """For classes that is the corrected AIC of a row, and for numbers the logarithm of the
        cost by generalised cross-validation."""
        fit = self.fits[target]
        cost = self._cost(target)
        cost_of_ends = max(self._clipped_cost(target) - cost, 0.0)
        edf_per_row = fit.total / self.observations
        if split and split.by != "row":
            held_out_cost = next(held_out_costs(fit, split))
            if held_out_cost:  # it is 0 if there are too few folds
                cost = held_out_cost
                edf_per_row = 0.0

        if self.loss.classifies:
            optimism = edf_per_row / max(1 - edf_per_row, MIN_RESIDUAL_SHARE)
            return 2 * (cost + cost_of_ends + optimism)
        cost = max(cost, MIN_LOGGED_COST * fit.problem.null.item(0) + TINY)
        residual_share = max(1 - edf_per_row, MIN_LOGGED_RESIDUAL_SHARE)
        return np.log(cost / residual_share**2 + cost_of_ends)

    def _cost(self, target: int) -> float:
        fit = self.fits[target]
        return float(fit.problem.costs(fit.theta)[0])

    def _clipped_cost(self, target: int) -> float:
        outputs = self._outputs_of(target)
        loss = self.fits[target].problem.loss
        values, _ = loss.value_and_gradient(self.clipped_scores[outputs], self.block.y[outputs])
        return self.block.total(values).item() / self.block.weight

    # ---- What it has found

    @property
    def nearly_separates(self) -> bool:
        """Whether so few rows are in doubt that unpenalised lines would be far too steep."""
        if not self.loss.classifies:
            return False
        nats = self.observations * self._cost(target=0)
        return nats < MIN_NATS_PER_COEFFICIENT * self.fits[0].total

    @property
    def curves(self) -> int:
        """The number that have not been shrunk away, over all the targets."""
        is_curve = [term.is_curve for term in self.prepared.encoding.smooths]
        return sum(int(np.count_nonzero(fit.edf[is_curve] > MIN_CURVE_EDF)) for fit in self.fits)

    def straight_columns(self) -> set[str]:
        """Those whose curve varies more than the noise of a row, and is as good as a line."""
        columns = set()
        for term, (parameters, _) in self.prepared.encoding.smooths.items():
            if not isinstance(term, Spline) or len(term.knots) <= 2:
                continue
            for fit in self.fits:
                heights = np.append(0.0, fit.theta[-1, parameters])  # at the knots
                is_strong = heights.var() * fit.problem.typical_curvature > fit.dispersion
                if is_strong and abs(np.corrcoef(term.knots, heights)[0, 1]) > STRAIGHT_CORRELATION:
                    columns.add(term.column)
        return columns

    def derivatives(self) -> Derivatives:
        """Those of the loss, with weights that average 1, and over the dispersion."""
        block = self.block
        slopes = []
        curvatures = []
        for target, fit in enumerate(self.fits):
            loss = fit.problem.loss
            outputs = self._outputs_of(target)
            scores = self.scores[outputs]
            y = block.y[outputs]
            _, slope = loss.value_and_gradient(scores, y)
            curvature = loss.damped_curvature(scores, y, slope, DAMPING)
            if loss.coupled:  # from the probabilities p, the diagonal of diag(p) − pp'
                curvature = curvature * (1 - curvature)
            scale = self.observations / block.weight / (fit.dispersion or 1.0)
            slopes.append(block.weigh(slope) * scale)
            curvatures.append(block.weigh(curvature) * scale)
        return Derivatives(np.concatenate(slopes), np.concatenate(curvatures))


def _inner_range(parts: Parts[Part], name: str) -> tuple[float, float]:
    """A column's second least and second greatest observation, or of under four their range."""
    pieces = []
    for part in parts:
        repeats = part.observations.clip(0, 2).astype(int)  # a third copy could not matter
        pieces.append(part.array(name).repeat(repeats))
    values = np.concatenate(pieces)
    values = np.sort(values[~np.isnan(values)])
    if len(values) < 4:
        return values[0], values[-1]
    return values[1], values[-2]
