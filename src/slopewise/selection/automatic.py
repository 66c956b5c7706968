"""`terms="auto"`: a curve or a pool for each column, a link, and the pairs that earn their place.

A curve is a spline, and a pool is a random intercept. The choice is made on a sample, by rough fits
without pairs.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from slopewise import progress
from slopewise.data.parts import Parts
from slopewise.data.split import Split
from slopewise.encode.prepare import Dataset
from slopewise.encode.weights import thinned, with_folds
from slopewise.errors import Notes
from slopewise.losses import Loss, Poisson
from slopewise.readers.table import Part
from slopewise.selection.modes import modes_of, single_gains
from slopewise.selection.pairs import choose_pairs
from slopewise.selection.rough_fit import FEW_ROWS, RoughFit
from slopewise.spec.expressions import Call, Expression, Name
from slopewise.spec.variables import Product
from slopewise.terms.inputs import Input
from slopewise.terms.knots import MIN_KNOTS

#: Enough rows to choose by, and few enough for several fits to be quick.
SAMPLE_ROWS = 30_000

# How many columns

#: Past this many, those that say least about the target on their own are left out.
MAX_COLUMNS = 250
#: With many classes there are fewer, so that curves of the fewest knots have at most this many
#: parameters and the Hessian can be factored.
MAX_ADDITIVE_PARAMETERS = 3500

# Signal or noise. On noise, n smooth terms gain a deviance of about n/2, give or take √n.

#: Curves must gain this many times √n more than that.
NOISE_DEVIATIONS = 5.5
#: Lines choose no smoothness, so they need to gain only this much more than √n, beyond what
#: noise gives the smooth terms beside them.
MIN_LINES_DEVIANCE = 8
#: With more rows for each column than this, a pair may show a signal that no single column has.
PAIR_ROWS_PER_COLUMN = 50
#: Failing all that, a column is kept if it gains this many nats more than log(columns) alone.
MIN_SINGLE_GAIN = 2

# Lines or curves

#: All curves are tried as lines if that makes fewer coefficients than this, with over so many rows
#: for each.
MAX_LINES = 200
MIN_ROWS_PER_LINE = 1.5
#: Lines must do better than curves by this much deviance.
LINES_MARGIN = 4.0
#: Where later times are to be predicted, they may instead do worse by this much a row. Folds within
#: the range of the knots do not show that a curve levels off after the last.
FUTURE_LINES_ALLOWANCE = 0.05
#: The deviance that a curve gains, on noise, by the choice of its smoothness. Degrees of freedom
#: leave that out.
SMOOTHING_OPTIMISM = 1.5
#: Where lines do better by this much a row, what the curves leave is their own level ends. Pairs
#: are then sought in what the lines leave.
FAR_BETTER = 0.5

# The link

#: A log link is tried where the target's standard deviation is over this share of its mean.
MIN_VARIATION = 0.15


def choose_terms(
    dataset: Dataset, parts: Parts[Part], split: Split, free_link: bool, notes: Notes
) -> Dataset:
    """The dataset with the terms, and if `free_link` the loss, chosen from the rows in `parts`."""
    progress.tell(stage="Choosing terms")
    learning_notes = Notes()
    encoding, parts = dataset.learn(parts, learning_notes)
    notes.absorb(learning_notes)
    inputs = [column for column in encoding.inputs if _varies(column)]
    sample = with_folds(thinned(parts, SAMPLE_ROWS), split, encoding.targets[0], dataset.classes)
    chooser = _Chooser(dataset, sample, split, inputs)

    curved, with_lines = chooser.additive_models(notes)
    if not curved.terms:
        return _with_terms(dataset, [], dataset.loss)
    best = chooser.best_of(curved, with_lines)

    if free_link and _may_take_logarithm(curved.fit, parts):
        logged = chooser.fitted(curved.terms, Poisson())
        if chooser.prefers_log_link(logged, best, curved):
            notes.append(
                "Effects that multiply fit better than effects that add, so the model has a log "
                "link, by the Poisson loss. It predicts the mean."
            )
            return _with_terms(dataset, logged.terms + chooser.pairs(logged), logged.fit.loss)

    base_of_pairs = curved
    if best is not curved and best.fit.criterion() < curved.fit.criterion() - FAR_BETTER:
        base_of_pairs = best
    return _with_terms(dataset, best.terms + chooser.pairs(base_of_pairs), dataset.loss)


class _Candidate(NamedTuple):
    """A model with one term for each of its columns."""

    terms: list[Product]
    fit: RoughFit


class _Chooser:
    """Fits candidates on one sample, and compares them."""

    def __init__(
        self, dataset: Dataset, sample: Parts[Part], split: Split, inputs: list[Input]
    ) -> None:
        self.dataset = dataset
        self.sample = sample
        self.split = split
        self.inputs = inputs
        self.constant = self.fitted([], dataset.loss)
        self.outputs = self.constant.fit.coupled_outputs
        affordable = MAX_ADDITIVE_PARAMETERS // (MIN_KNOTS * self.outputs)
        self.max_columns = max(min(MAX_COLUMNS, affordable), 1)

    def fitted(self, terms: list[Product], loss: Loss) -> _Candidate:
        return _Candidate(terms, RoughFit(_with_terms(self.dataset, terms, loss), self.sample))

    def pairs(self, candidate: _Candidate) -> list[Product]:
        """The terms that explain what the candidate leaves."""
        pairs = choose_pairs(candidate.fit, self.split)
        return [(_smooth_variable(first), _smooth_variable(second)) for first, second in pairs]

    def additive_models(self, notes: Notes) -> tuple[_Candidate, list[_Candidate]]:
        """That with a curve or a pool for each useful column, and those that have lines in place of
        some of its curves. The first has no terms if no column is useful."""
        columns = self.inputs
        if len(columns) > self.max_columns:
            notes.append(
                f'terms="auto" takes up to {self.max_columns} columns here, so of {len(columns):,} '
                "it kept those that say most about the target on their own."
            )
            columns = self._strongest_columns(min_gain=-math.inf)
        if not columns:
            return self.constant, []
        curved = self._curved(columns)
        with_lines = self._with_lines(curved)
        if self._shows_signal(curved, with_lines):
            return curved, with_lines

        columns = self._strongest_columns(min_gain=math.log(len(self.inputs)) + MIN_SINGLE_GAIN)
        if not columns:
            notes.append(
                "No column says anything clear about the target, so the model is a constant."
            )
            return self.constant, []
        return self._curved(columns), []

    def _strongest_columns(self, min_gain: float) -> list[Input]:
        """At most `max_columns`, of those that gain more than this on their own, in their order."""
        constant = self.constant.fit
        gains = single_gains(modes_of(self.inputs, constant), constant.derivatives())
        strongest = np.argsort(-gains, stable=True)[: self.max_columns]
        return [self.inputs[place] for place in sorted(strongest) if gains[place] > min_gain]

    def _curved(self, columns: list[Input]) -> _Candidate:
        return self.fitted([(_smooth_variable(column),) for column in columns], self.dataset.loss)

    def _with_lines(self, curved: _Candidate) -> list[_Candidate]:
        """With lines for the curves that are straight, and for all of them if they are few.

        A curve levels off at its ends, and pays for its freedom, so lines may predict better.
        """
        numbers = {variable.columns[0] for (variable,) in curved.terms if variable.is_call("curve")}
        straight = curved.fit.straight_columns()
        most_lines = min(curved.fit.observations / MIN_ROWS_PER_LINE, MAX_LINES)
        candidates = []
        if straight:
            candidates.append(self._straightened(curved, straight))
        if numbers != straight and len(numbers) * self.outputs < most_lines:
            candidates.append(self._straightened(curved, numbers))
        return candidates

    def _straightened(self, curved: _Candidate, columns: set[str]) -> _Candidate:
        terms: list[Product] = []
        for (variable,) in curved.terms:
            if variable.columns[0] in columns:
                terms.append((Name(variable.columns[0]),))
            else:
                terms.append((variable,))
        return self.fitted(terms, self.dataset.loss)

    def _shows_signal(self, curved: _Candidate, with_lines: list[_Candidate]) -> bool:
        """Whether the columns together gain clearly more over a constant than noise would."""
        observations = curved.fit.observations
        null_criterion = self.constant.fit.criterion()
        scores = max(self.outputs - 1, 1) * len(curved.fit.fits)
        smooth_terms = len(self.inputs) * scores
        noise_deviation = math.sqrt(smooth_terms)

        gain = null_criterion - curved.fit.criterion()
        if not self.dataset.classes:
            gain = -np.expm1(-gain)  # from a log of variances to a share of the constant's variance
        if observations * gain > smooth_terms / 2 + NOISE_DEVIATIONS * noise_deviation:
            return True

        for _, fit in with_lines:
            residual_dof = observations - fit.fits[0].total
            deviance_gained = residual_dof * (null_criterion - fit.criterion())
            still_smooth = len(fit.prepared.encoding.smooths) * scores
            if deviance_gained > still_smooth / 2 + MIN_LINES_DEVIANCE + noise_deviation:
                return True

        has_rows_for_pairs = observations > PAIR_ROWS_PER_COLUMN * len(self.inputs)
        return has_rows_for_pairs and bool(self.pairs(curved))

    def best_of(self, curved: _Candidate, with_lines: list[_Candidate]) -> _Candidate:
        """That which can be expected to predict best. In a close contest, curves win."""
        rivals = [candidate for candidate in with_lines if not candidate.fit.nearly_separates]
        if not rivals:
            return curved
        observations = curved.fit.observations
        handicap = -LINES_MARGIN / observations
        if self.split.by == "time":
            handicap = FUTURE_LINES_ALLOWANCE

        criteria = [curved.fit.criterion(self.split) + handicap]
        for rival in rivals:
            criterion = rival.fit.criterion(self.split)
            if self.split.by == "row":  # otherwise it comes from folds, and has no optimism
                curves_spared = max(curved.fit.curves - rival.fit.curves, 0)
                criterion -= SMOOTHING_OPTIMISM * curves_spared / observations
            criteria.append(criterion)
        return [curved, *rivals][int(np.argmin(criteria))]

    def prefers_log_link(self, logged: _Candidate, best: _Candidate, curved: _Candidate) -> bool:
        """Whether the curves under a log link predict better than the `best` model without one."""
        if self.split.by != "row" and best is not curved:
            return False  # folds of whole clusters or later times have already rejected the curves
        has_lower_error = logged.fit.error < best.fit.error
        if has_lower_error and curved.fit.observations <= FEW_ROWS:
            return logged.fit.held_out_error(self.split) < best.fit.held_out_error(self.split)
        return has_lower_error


def _varies(column: Input) -> bool:
    if len(column.levels) > 1:
        return True
    return column.range is not None and column.range[0] != column.range[1]


def _smooth_variable(column: Input) -> Expression:
    if column.levels:
        return Call("pool", [Name(column.column)])
    return Call("curve", [Name(column.column)])


def _with_terms(dataset: Dataset, terms: list[Product], loss: Loss) -> Dataset:
    selection = replace(dataset.selection, main=[], terms=terms)
    return dataset._replace(selection=selection, loss=loss)


def _may_take_logarithm(fit: RoughFit, parts: Parts[Part]) -> bool:
    """Whether it is plain least squares of one target, which varies widely and is not negative in
    any row of `parts`."""
    encoding = fit.prepared.encoding
    target = encoding.targets[0]
    if not fit.loss.quadratic or len(encoding.targets) > 1:
        return False
    if target.log or encoding.offset or encoding.absorbed:
        return False
    y = fit.block.y
    if not y.std() > MIN_VARIATION * y.mean() > 0:
        return False
    has_negatives = parts.gather(lambda part: bool((part.array(target.column) < 0).any()))
    return not any(has_negatives)
