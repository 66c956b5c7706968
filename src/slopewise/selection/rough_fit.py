"""A quick fit of some terms on a sample, and how well it can be expected to predict."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.data.parts import Parts
from slopewise.data.split import Split
from slopewise.encode.blocks import to_rows
from slopewise.encode.prepare import Dataset, Prepared
from slopewise.errors import Notes
from slopewise.readers.table import Part
from slopewise.selection.dependence import held_out_costs
from slopewise.selection.designs import design_of
from slopewise.selection.fold import FOLD_TOL
from slopewise.selection.folds import fold_problems
from slopewise.solve.exact import pose, solve
from slopewise.solve.smoothing import Smoothed, smooth
from slopewise.terms.splines import Spline

#: The fit that only serves the choice takes this share of the usual care.
EFFORT = 0.5
#: Up to this many rows, the few at the ends of the curves may decide.
FEW_ROWS = 1000
#: For classes, lines must leave at least this much log loss for each of their coefficients.
MIN_NATS = 4.0
#: A curve with this correlation to a line is as good as one.
STRAIGHT = 0.99


class RoughFit(NamedTuple):
    prepared: Prepared
    fits: list[Smoothed]
    block: Block
    #: (outputs, rows)
    scores: Array
    #: The same, were each curve level beyond its second last row, as it would be without the last.
    levelled: Array

    @classmethod
    def of(cls, dataset: Dataset, parts: Parts[Part]) -> RoughFit:
        prepared = dataset.prepare(parts, Notes())
        design = design_of(prepared, 0, lasso=False)
        fits = [
            smooth(problem, EFFORT) for problem in pose(design, prepared.loss, None, apart=True)
        ]
        theta = np.vstack([fit.problem.design.restore(fit.theta) for fit in fits])
        block = prepared.fitted_rows.collect()
        scores, few = block.scores(theta), block.observations <= FEW_ROWS and design.smooths
        return cls(prepared, fits, block, scores, _levelled(prepared, theta) if few else scores)

    def _own(self, target: int) -> slice:
        return slice(None) if self.prepared.loss.classifies else slice(target, target + 1)

    @property
    def error(self) -> float:
        """The squared error to be expected of new rows, by generalised cross-validation."""
        block, left = self.block, 1 - self.fits[0].total / self.block.observations
        means = self.prepared.loss.mean(np.vstack([self.scores, self.levelled]))
        within, whole = block.total((means - block.y) ** 2) / block.weight
        return float(within / max(left, 0.05) ** 2 + max(whole - within, 0))

    def held_out_error(self, split: Split) -> float:
        """`error` by folds, which shows how an exponential overshoots on few rows."""
        fit, squares, block = self.fits[0], 0.0, self.block
        for train, held in fold_problems(fit.problem, split):
            rows, theta = held.design.rows.collect(), solve(train, FOLD_TOL, start=fit.theta).theta
            squares += rows.total((train.loss.mean(rows.scores(theta)) - rows.y) ** 2).item()
        return squares / block.weight

    def criterion(self, split: Split | None = None) -> float:
        """Twice the negative log-likelihood to be expected of a new row: from the degrees of
        freedom, or where rows depend on each other, from folds."""
        total, count = 0.0, self.block.observations
        for k, fit in enumerate(self.fits):
            cost, share = float(fit.problem.costs(fit.theta)[0]), fit.total / count
            block, own = self.block, self._own(k)
            values = fit.problem.loss.value_and_gradient(self.levelled[own], block.y[own])[0]
            ends = max(block.total(values).item() / block.weight - cost, 0.0)
            if split and split.by != "row" and (held := next(held_out_costs(fit, split))):
                cost, share = held, 0.0
            if fit.problem.loss.classifies:
                total += 2 * (cost + ends) + 2 * share / max(1 - share, 0.05)
            else:
                floor = 1e-12 * fit.problem.null.item(0) + 1e-300
                total += np.log(max(cost, floor) / max(1 - share, 1e-9) ** 2 + ends)
        return total

    @property
    def nearly_separates(self) -> bool:
        """Whether so few rows are in doubt that unpenalised lines would be far too steep."""
        fit = self.fits[0]
        nats = self.block.observations * float(fit.problem.costs(fit.theta)[0])
        return fit.problem.loss.classifies and nats < MIN_NATS * fit.total

    @property
    def curves(self) -> int:
        """Those that have not been shrunk away, over all the targets."""
        curved = [term.is_curve for term in self.prepared.encoding.smooths]
        return sum(int(np.count_nonzero(fit.edf[curved] > 0.3)) for fit in self.fits)

    def straight(self) -> set[str]:
        """The columns whose curve is strong, and as good as a line."""
        found = set()
        for term, (places, _) in self.prepared.encoding.smooths.items():
            if not isinstance(term, Spline) or len(term.knots) <= 2:
                continue
            for fit in self.fits:
                heights = np.append(0.0, fit.theta[-1, places])
                strong = heights.var() * fit.problem.typical_curvature > fit.dispersion
                if strong and abs(np.corrcoef(term.knots, heights)[0, 1]) > STRAIGHT:
                    found.add(term.column)
        return found

    @property
    def knots(self) -> dict[str, tuple[float, ...]]:
        return _knots(self.prepared)

    def slopes(self) -> tuple[Array, Array]:
        """Each row's slope and curvature as in a log-likelihood, for each output."""
        block, found = self.block, []
        for k, fit in enumerate(self.fits):
            own, loss = self._own(k), fit.problem.loss
            slope = loss.value_and_gradient(self.scores[own], block.y[own])[1]
            curvature = loss.damped_curvature(self.scores[own], block.y[own], slope, 0.01)
            curvature = curvature * (1 - curvature) if loss.coupled else curvature
            scale = block.observations / block.weight / (fit.dispersion or 1.0)
            found.append(block.weigh(np.stack([slope, curvature])) * scale)
        slope, curvature = np.concatenate(found, axis=1)
        return slope, curvature


def _knots(prepared: Prepared) -> dict[str, tuple[float, ...]]:
    return {term.column: term.knots for term in prepared.encoding.terms if isinstance(term, Spline)}


def _levelled(prepared: Prepared, theta: Array) -> Array:
    encoding, ends = prepared.encoding, {}
    for name in _knots(prepared):
        each = (p.array(name).repeat(p.observations.clip(0, 2).astype(int)) for p in prepared.parts)
        values = np.concatenate(list(each))
        values = np.sort(values[values == values])
        ends[name] = values[[1, -2] if len(values) > 3 else [0, -1]]

    def clipped(part: Part) -> Part:
        inside = {name: np.clip(part.array(name), *pair) for name, pair in ends.items()}
        return part.changed(columns=part.columns | inside)

    rows = to_rows(prepared.parts.map(clipped), encoding, prepared.classes, prepared.loss)
    return rows.collect().scores(theta)
