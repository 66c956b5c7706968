"""The folds of a cross-validation, each by the cheapest route. No route changes their costs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from slopewise.arrays import Array, to_device_of
from slopewise.data.block import Block
from slopewise.data.parts import Local
from slopewise.data.rows import Rows
from slopewise.data.split import Keys, Split
from slopewise.penalties import ElasticNet
from slopewise.selection.fold import Fold, SolvedFold
from slopewise.selection.gram_folds import GramFold, Sums, fold_sums
from slopewise.selection.ridge_folds import ColumnRidgeFold, RowRidgeFold
from slopewise.solve import tuning
from slopewise.solve.methods import row_space
from slopewise.solve.problem import Problem

#: Under a ridge on more columns than this for each row, all folds are standardised alike, by all
#: the rows but without their targets. They can then share the space that the rows span.
SHARED_SCALE_RATIO = 1.5


class Folds:
    """Those of one problem. A fold is left out if either side of it has too few rows."""

    def __init__(self, problem: Problem, penalty: ElasticNet, split: Split) -> None:
        design = problem.design
        is_wide = design.width > SHARED_SCALE_RATIO * design.count
        self._shares_scale = is_wide and not penalty.l1_ratio and not design.smooths
        #: The span of the rows if the folds are fitted in it, and what an alpha is worth there.
        self._space: row_space.RowSpace | None = None
        self._alpha_factor = 1.0
        if self._shares_scale:
            problem, penalty = self._enter_row_space(problem, penalty)

        self._folds: Local[Fold]
        if self._space is None and _gram_suffices(problem):
            self._folds = self._from_sums(problem, penalty, split)
        else:
            self._folds = self._from_rows(problem, penalty, split)
        #: Of each fold's held-out rows.
        self.weights = np.array([fold.weight for fold in self._folds])

    def _enter_row_space(self, problem: Problem, penalty: ElasticNet) -> tuple[Problem, ElasticNet]:
        """The same fit with a column for each row, where that is cheaper."""
        penalised = problem.with_penalty(penalty, 1.0)
        if not row_space.applies(penalised):
            return problem, penalty
        self._space = row_space.RowSpace(penalised)
        self._alpha_factor = self._space.strength / problem.loss.penalty_factor
        return Problem(self._space.design, problem.loss), replace(penalty, standardize=False)

    def _from_sums(self, problem: Problem, penalty: ElasticNet, split: Split) -> Local[Fold]:
        design = problem.design
        pairs = fold_sums(design, with_folds(problem, split), split)
        shared_spread = None
        if self._shares_scale:
            shared_spread = design.spread

        def fold_of(pair: tuple[Sums, Sums]) -> Fold:
            fold = GramFold(*pair, problem, penalty, shared_spread)
            if penalty.l1_ratio:
                return fold
            return ColumnRidgeFold(fold)

        folds = Local(pairs, threaded=design.width >= tuning.THREADED_FOLD_COLUMNS).map(fold_of)
        has_long_steps = penalty.l1_ratio > 0 and design.width >= tuning.THREADED_STEP_COLUMNS
        return Local(folds.items, threaded=has_long_steps)

    def _from_rows(self, problem: Problem, penalty: ElasticNet, split: Split) -> Local[Fold]:
        def fold_of(pair: tuple[Problem, Problem]) -> Fold:
            train, held = pair
            scaled_by = train
            if self._shares_scale and self._space is None:
                scaled_by = problem
            fold = SolvedFold(train, held, penalty, scaled_by)
            if self._space is not None and problem.loss.quadratic:
                return RowRidgeFold(fold)
            return fold

        design = problem.design
        threaded = (
            design.width >= tuning.THREADED_FOLD_COLUMNS
            and design.count <= tuning.THREADED_FOLD_ROWS
            and design.rows.local
            and not design.rows.storage.gpu
        )
        return Local(fold_problems(problem, split), threaded=threaded).map(fold_of)

    def costs(self, alpha: float) -> list[float]:
        """Fits each fold's training rows, and returns the cost of its held-out rows."""
        return self._folds.gather(lambda fold: fold.fit(alpha * self._alpha_factor))

    def probe(self, alpha: float) -> float:
        """The first of `costs` at a tiny alpha, from a fit that no other will start from."""
        return self._folds.items[0].probe(alpha * self._alpha_factor)

    def coef(self, alphas: Sequence[float], features: Array | slice) -> Array:
        """(alphas, outputs, features), averaged over the folds."""
        if self._space is None:
            return self._mean_coef(alphas, features)
        on_axes = self._mean_coef([alpha * self._alpha_factor for alpha in alphas], slice(None))
        with_intercept = np.insert(on_axes, 0, 0.0, axis=2)
        return self._space.widened(with_intercept, features)[..., 1:]

    def _mean_coef(self, alphas: Sequence[float], features: Array | slice) -> Array:
        return np.mean(self._folds.gather(lambda fold: fold.coef(alphas, features)), axis=0)


def _gram_suffices(problem: Problem) -> bool:
    """Whether each fold can be fitted on its Gram matrix, without a pass for each alpha."""
    design = problem.design
    is_narrow = design.width < tuning.GRAM_FOLD_COLUMNS and not design.eliminated
    return problem.loss.quadratic and is_narrow and not problem.penalty


def with_folds(problem: Problem, split: Split) -> Rows:
    """The problem's rows with a "fold" column, stratified by class."""
    rows = problem.design.rows
    strata = 1
    if problem.loss.classifies:
        strata = problem.design.classes or 2

    def keys(block: Block) -> Keys:
        class_numbers = None
        if strata > 1:
            class_numbers = block.y[0]
        return Keys.of(len(block), class_numbers, block.weights, block.columns)

    label, arguments = split.labeller(rows.parts, keys, strata)

    def labelled(block: Block, argument: Array) -> Block:
        return block.changed(fold=to_device_of(label(block, argument), block.y))

    return rows.relabelled(labelled, arguments)


def fold_problems(problem: Problem, split: Split) -> list[tuple[Problem, Problem]]:
    """Each fold's training side and held-out side."""
    design = problem.design
    loss = problem.loss
    rows = with_folds(problem, split)
    # Large, dense rows would be copied anew on every pass, so the others get a weight of 0 instead.
    is_costly_to_copy = rows.storage.dense and not rows.small and design.width > design.count
    in_place = is_costly_to_copy and loss.smooth and not loss.damped

    def side(labels: Array) -> Problem:
        chosen = rows.map(lambda block: block.among(labels, in_place=in_place))
        return Problem(design.over(chosen), loss, problem.penalty)

    pairs = []
    for fold in range(split.folds):
        train = side(split.trained(fold))
        held = side(split.held(fold))
        # The start is infinite where the training rows lack a class, or are all zero.
        if train.design.weight and held.design.weight and np.isfinite(train.start).all():
            pairs.append((train, held))
    return pairs
