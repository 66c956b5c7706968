"""Which pairs of columns explain what a fit without pairs has left.

Pairs are ranked by the gain of the products of their modes, as `modes.py` defines it. The best is
taken if it also helps on held-out folds, and the next is sought in what that one leaves.
"""

from __future__ import annotations

import numpy as np

from slopewise import progress
from slopewise.arrays import Array
from slopewise.data.split import ALWAYS_TRAINS, Split
from slopewise.selection.modes import (
    MAX_LEVEL_MODES,
    Modes,
    gains_by_scale,
    modes_of,
    prior_scales,
    robust_gradients,
)
from slopewise.selection.rough_fit import Derivatives, RoughFit
from slopewise.terms.inputs import Input
from slopewise.terms.splines import PRODUCT_KNOTS

#: Pairs are sought among this many columns, since the work grows with the square of their number.
MAX_PAIRED_COLUMNS = 40
#: The pairs get at most this many features in all, which keeps the final fit quick.
MAX_PAIR_FEATURES = 700
#: With them, the model has at most this many parameters, so that its Hessian can be factored.
MAX_PARAMETERS = 4000
#: A pair must gain this many nats, and more where there are many to choose from.
MIN_GAIN = 1.0
#: The search ends once this many of the best pairs have failed on held-out rows.
MAX_FAILURES = 4


def choose_pairs(fit: RoughFit, split: Split) -> list[tuple[Input, Input]]:
    """In the order in which they were found. Within a pair, the order is that of the table."""
    columns = _candidates(fit)
    room = min(MAX_PAIR_FEATURES, MAX_PARAMETERS / fit.coupled_outputs - fit.block.X.shape[1])
    if len(columns) < 2 or room <= 0:
        return []
    progress.tell(stage="Choosing pairs")
    search = _Search(modes_of(columns, fit), fit.derivatives(), fit.block.columns["fold"], split)
    sizes = [_features_in_a_pair(column, fit) for column in columns]
    chosen = search.run(np.outer(sizes, sizes), room)

    names = list(fit.prepared.encoding.by_name)
    pairs = []
    for places in chosen:
        pair = [columns[place] for place in places]
        first, second = sorted(pair, key=lambda column: names.index(column.column))
        pairs.append((first, second))
    return pairs


def _candidates(fit: RoughFit) -> list[Input]:
    """The columns of the splines and random effects with the most effective degrees of freedom,
    but for those with more levels than modes."""
    encoding = fit.prepared.encoding
    summed_edf = np.sum([target.edf for target in fit.fits], axis=0)
    edf = dict(zip(encoding.smooths, summed_edf, strict=True))
    terms = sorted(edf, key=lambda term: -edf[term])
    columns = [encoding.by_name[term.columns[0]] for term in terms if term.in_formula]
    columns = [column for column in columns if len(column.levels) <= MAX_LEVEL_MODES]
    return columns[:MAX_PAIRED_COLUMNS]


def _features_in_a_pair(column: Input, fit: RoughFit) -> int:
    """A pair has the product of its two columns' numbers."""
    if column.levels:
        return len(column.levels)
    return min(len(fit.knots[column.column]), PRODUCT_KNOTS)


class _Search:
    """Forward selection on the quadratic model of the cost about a fit."""

    def __init__(
        self, modes: list[Modes], derivatives: Derivatives, labels: Array, split: Split
    ) -> None:
        self.modes = modes
        self.split = split
        self.fold_rows = _rows_by_label(labels, split)
        #: (outputs, rows). The slopes move with each pair that is taken.
        self.slope = derivatives.slope.copy()
        self.curvature = derivatives.curvature

        #: The modes of all the columns, and (columns, modes) with 1 where a mode is a column's.
        self.values = np.concatenate([column.values for column in modes])
        self.membership = np.repeat(np.eye(len(modes)), [len(m.values) for m in modes], axis=1)
        variances = np.concatenate([column.variances for column in modes])
        #: Of the product of each two modes.
        self.prior = np.outer(variances, variances)
        squares = self.values * self.values
        self.information = _weighted_products(squares, self.curvature)
        self.gradient_variance = _weighted_products(squares, self.slope * self.slope)

    def run(self, features: Array, room: float) -> list[tuple[int, int]]:
        """The pairs that are taken, while the `features` that each adds fit into the `room`."""
        is_untried = np.triu(np.ones(features.shape, bool), k=1)
        min_gain = MIN_GAIN + np.log(is_untried.sum()) / 2
        chosen = []
        failures = 0
        gains = self._gains()
        while failures < MAX_FAILURES:
            best_gains = np.where(is_untried & (features <= room), gains.max(axis=0), -np.inf)
            first, second = divmod(int(best_gains.argmax()), len(best_gains))
            if best_gains[first, second] < min_gain:
                break
            is_untried[first, second] = False
            scale = prior_scales(self.information)[gains[:, first, second].argmax()]
            change = self._score_change(self.modes[first], self.modes[second], scale)
            if change is None:
                failures += 1
                continue
            chosen.append((first, second))
            room -= features[first, second]
            self.slope -= self.curvature * change
            gains = self._gains()
        return chosen

    def _gains(self) -> Array:
        """(scales, columns, columns), at the present slopes."""
        gradients = _weighted_products(self.values, self.slope)
        gradients = robust_gradients(gradients, self.information, self.gradient_variance)
        by_modes = gains_by_scale(gradients, self.information, self.prior)
        return self.membership @ by_modes @ self.membership.T

    def _score_change(self, first: Modes, second: Modes, scale: float) -> Array | None:
        """By how much a Newton step on the products of two columns' modes lowers each score, under
        the prior of this scale. None if such steps do not lower the cost of held-out folds."""
        products = (first.values[:, None] * second.values).reshape(-1, self.slope.shape[1])
        ridge = 1 / (scale * np.outer(first.variances, second.variances).ravel())
        by_fold = [products[:, rows] for rows in self.fold_rows]
        held_out_gain = 0.0
        changes = []
        for output in range(len(self.slope)):
            hessians, gradients = self._fold_sums(by_fold, output)
            try:
                held_out_gain += _held_out_gain(hessians, gradients, ridge, self.split)
                step = _newton_step(hessians, gradients, ridge)
            except np.linalg.LinAlgError:  # a few wild rows have all the curvature
                return None
            changes.append(step.astype(np.float32) @ products)
        if held_out_gain > 0:
            return np.array(changes)
        return None

    def _fold_sums(self, by_fold: list[Array], output: int) -> tuple[Array, Array]:
        """The Hessian and the gradient of each fold's rows, for features split up `by_fold`."""
        slope = self.slope[output].astype(np.float32)
        curvature = self.curvature[output].astype(np.float32)
        hessians = []
        gradients = []
        for features, rows in zip(by_fold, self.fold_rows, strict=True):
            hessians.append((features * curvature[rows]) @ features.T)
            gradients.append(features @ slope[rows])
        return np.array(hessians, float), np.array(gradients, float)


def _rows_by_label(labels: Array, split: Split) -> list[Array]:
    """The rows of each fold, and last those that always train."""
    if labels.ndim == 2:  # a row whose count is divided goes to the fold that has most of it
        labels = labels.argmax(axis=0)
    labels = np.where(labels == ALWAYS_TRAINS, split.folds, labels)
    return [np.flatnonzero(labels == label) for label in range(split.folds + 1)]


def _weighted_products(values: Array, weights: Array) -> Array:
    """V·diag(w)·V' for each row w of `weights`, summed in single precision."""
    return np.array([(values * row) @ values.T for row in weights.astype(np.float32)], float)


def _newton_step(hessians: Array, gradients: Array, ridge: Array) -> Array:
    """(H + diag(ridge))⁻¹g, for the sums H and g over some folds."""
    return np.linalg.solve(hessians.sum(axis=0) + np.diag(ridge), gradients.sum(axis=0))


def _held_out_gain(hessians: Array, gradients: Array, ridge: Array, split: Split) -> float:
    """The sum of g'd − d'Hd/2 over the folds, each for the step d of its training side."""
    gain = 0.0
    for fold in range(split.folds):
        trained = split.trained(fold)
        step = _newton_step(hessians[trained], gradients[trained], ridge)
        gain += step @ gradients[fold] - step @ hessians[fold] @ step / 2
    return gain
