"""The Hessian of a design with many levels, which are eliminated instead of factored.

With the other parameters first, H = [[A, B'], [B, D]]. Then Γ = D⁻¹B regresses each other column
on the levels, and S = A − B'Γ is the Hessian of its residuals (Frisch and Waugh, 1933):

    H⁻¹ = [I; −Γ]·S⁻¹·[I; −Γ]' + [[0, 0], [0, D⁻¹]]          log|H| = log|S| + log|D|
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.solve.curvature import Curvature
from slopewise.solve.hessian.base import LOST_VIF, MIN_CURVATURE, Factored
from slopewise.solve.hessian.level_sums import LevelSums, sum_levels
from slopewise.solve.linalg.cholesky import log_determinant_of_root, whiten
from slopewise.solve.problem import TINY, Problem
from slopewise.solve.redundancy import LEVELS, Independent, Redundant, rounding_errors

if TYPE_CHECKING:
    from slopewise.solve.linalg.level_graph import LevelGraph

#: The rounding of a sum over the rows, relative to its terms.
SUM_ROUNDING = 1e-14
#: The next three are shares of a column's sum of squares that the levels leave. Below the first,
#: A − B'Γ loses digits that the test for dependence needs, so S is measured on the rows for it.
CANCELLING_SHARE = 1e-3
#: Below this, S is measured for every Hessian, and the column's Γ is refined.
NEARLY_ABSORBED_SHARE = 1e-6
#: Below this, the scores have under six digits of what is left, and the column is absorbed.
ABSORBED_SHARE = 1e-20
#: Past this variance inflation in S, a column repeats the levels and the columns before it.
DEPENDENT_VIF = 1e11
#: A column with less than this share in such a dependence is in it only by rounding.
TRACE_SHARE = 1e-4


class Schur(Factored):
    independent: Independent

    def __init__(
        self,
        problem: Problem,
        curvature: Curvature,
        independent: Independent | None = None,
        *,
        floor: Array | None = None,
        sums: LevelSums | None = None,
        rough: bool = False,
    ) -> None:
        """One pass, unless its `sums` are given. Without `independent`, it finds that out.

        `floor` is the least that each level's curvature may be. A `rough` Hessian is good for a
        step, but not for standard errors.
        """
        super().__init__(problem, curvature)
        design = problem.design
        #: The parameters that are not eliminated, and those that are.
        self.others = design.others
        self.levels = np.r_[design.eliminated] + 1
        self.sums = sums or sum_levels(problem, curvature)
        self.rough = rough and independent is not None and independent.well_conditioned
        #: A and B.
        self.gram = self._penalised_gram()
        self.coupling = np.vstack([column[1:] for column in self.sums.by_level])
        self._set_level_system(floor)
        self.near_singular = bool(self.sums.saturated_rows) or self._raised_by is not None

        #: Γ and S. In this form, S is off only by the square of Γ's error.
        self.gamma = self.system.solve(self.coupling, self._column_noise)
        half = self.gamma.T @ (self.coupling - self.system.matvec(self.gamma) / 2)
        self.matrix = self.gram - half - half.T
        if independent is None:
            independent = self._find_independent()
        elif len(independent.nearly_absorbed):
            self._measure_on_rows(independent.nearly_absorbed)
        self.independent = independent
        self._factor_complement()

    @classmethod
    def of_gram(cls, problem: Problem) -> Schur:
        """With one curvature for all rows."""
        curvature = Curvature(problem.loss, None, constant=problem.typical_curvature)
        return cls(problem, curvature, problem.given_independent)

    def _penalised_gram(self) -> Array:
        penalty = self.problem.penalty
        if not penalty:
            return self.sums.gram
        is_other = np.zeros(self.problem.design.width + 1, bool)
        is_other[self.others] = True
        return self.sums.gram + penalty.restricted(is_other).matrix()

    def _set_level_system(self, floor: Array | None) -> None:
        """D. The penalty on eliminated levels is a ridge."""
        from slopewise.solve.linalg.levels import LevelSystem

        diagonal = self.coupling[:, 0].copy()
        if self.problem.penalty.ridge is not None:
            diagonal += self.problem.penalty.ridge[self.levels]
        self._raised_by: Array | None = None
        if floor is not None and (floor[0, self.levels] > diagonal).any():
            self._raised_by = np.maximum(floor[0, self.levels] - diagonal, 0.0)
            diagonal += self._raised_by
        ends = np.cumsum([len(column) - 1 for column in self.sums.by_level])
        diagonals = np.split(diagonal, ends[:-1])
        self.system = LevelSystem(diagonals, self.sums.tables_of_levels(), rough=self.rough)

    @property
    def _column_noise(self) -> Array:
        return SUM_ROUNDING * np.sqrt(self.gram.diagonal())

    def _measure_on_rows(self, refined: Array) -> None:
        """One pass: S from each column's residuals on the levels, which nothing cancels.

        Γ's error leaves a trace of the levels in the residuals. From the `refined` columns, where
        that trace may be most of what is left, it is taken out too.
        """
        design, curvature, levels = self.problem.design, self.curvature, self.levels
        directions = self.lift(np.eye(len(self.others))).T

        def on_block(block: Block) -> tuple[Array, Any]:
            residuals = block.matvec(directions)
            curved = residuals * curvature(block)
            traces: Any = 0.0
            if len(refined):
                traces = block.rmatvec(curved[refined])
            return np.dot(block.weigh(curved), residuals.T), traces

        products, traces = design.rows.reduce(on_block)
        beyond_rows = np.zeros_like(directions) + self.problem.penalty.matvec(directions)
        if self._raised_by is not None:
            beyond_rows[:, levels] += self._raised_by * directions[:, levels]
        self.matrix = products / design.weight + beyond_rows @ directions.T
        if len(refined):
            traces = (traces / design.weight + beyond_rows[refined])[:, levels].T
            correction = self.system.solve(traces, self._column_noise[refined])
            self.gamma[:, refined] += correction
            self.matrix[np.ix_(refined, refined)] -= traces.T @ correction

    def _find_independent(self) -> Independent:
        design = self.problem.design
        squares = self.gram.diagonal()
        shares = self.matrix.diagonal() / np.where(squares > 0, squares, np.inf)
        nearly_absorbed = np.flatnonzero(shares[1:] < NEARLY_ABSORBED_SHARE) + 1
        if (shares[1:] < CANCELLING_SHARE).any():
            self._measure_on_rows(nearly_absorbed)
        residual_squares = self.matrix.diagonal()

        rounding = rounding_errors(design, np.sqrt(squares), self.others)
        is_free = residual_squares > np.maximum(ABSORBED_SHARE * squares, rounding**2)
        # Absorbed levels include the constant. Its own share is never refined.
        is_free[0] = design.intercept and not design.absorbed and shares[0] > SUM_ROUNDING
        free = np.flatnonzero(is_free)
        whitened = whiten(self.matrix[np.ix_(free, free)], DEPENDENT_VIF)

        null_vectors: dict[int, Array] = {}
        for place in (np.flatnonzero(~is_free[1:]) + 1).tolist():
            null_vectors[place] = np.eye(1, len(squares), place)[0]
        for weak in whitened.weak:
            coefficients = whitened.transform[:, weak]
            sizes = np.abs(coefficients) * np.sqrt(residual_squares[free])
            vector = np.zeros(len(squares))
            vector[free] = np.where(sizes > TRACE_SHARE * sizes.max(), coefficients, 0.0)
            null_vectors[free[weak]] = vector

        features = self.others - 1
        redundant: Redundant = {}
        null_space = np.zeros((len(null_vectors), len(squares)))
        for row, place in enumerate(sorted(null_vectors)):
            null_space[row] = null_vectors[place]
            repeated = features[np.flatnonzero(null_space[row, :place])]
            redundant[int(features[place])] = [*repeated.tolist(), LEVELS]
        kept = np.delete(free, whitened.weak)
        return Independent(
            kept=kept,
            redundant=redundant,
            null_space=null_space,
            diagonal=residual_squares,
            nearly_absorbed=nearly_absorbed[np.isin(nearly_absorbed, kept)],
            well_conditioned=bool((shares[free] > CANCELLING_SHARE * whitened.max_vif).all()),
        )

    def _factor_complement(self) -> None:
        kept = self.independent.kept
        matrix = self.matrix[np.ix_(kept, kept)]
        whitened = whiten(matrix, LOST_VIF)
        if whitened.weak:
            self.near_singular = True
            lost = (np.abs(matrix.diagonal()) + self.independent.diagonal[kept]) / LOST_VIF
            whitened = whiten(matrix + np.diag(10 * lost), np.inf)
        self._pivots = np.delete(whitened.transform.diagonal(), whitened.weak)
        #: A square root of S⁻¹.
        self.complement_root = np.zeros((len(self.others), len(self._pivots)))
        self.complement_root[kept] = whitened.root

    @property
    def redundant(self) -> Redundant:
        """Among columns that repeat each other, an L1 penalty chooses, so none is dropped."""
        found = self.independent.redundant
        if self.problem.penalty.l1 is None:
            return found
        return {column: repeats for column, repeats in found.items() if repeats == [LEVELS]}

    @cached_property
    def free(self) -> Array:
        """The places among the other parameters of all that are not `redundant`."""
        repeating = [column + 1 for column in self.independent.redundant.keys() - self.redundant]
        return np.union1d(self.independent.kept, np.searchsorted(self.others, repeating))

    def lift(self, vectors: Array) -> Array:
        """[I; −Γ] times columns of changes of the other parameters: the levels offset them."""
        lifted = np.empty((self.problem.design.width + 1, vectors.shape[1]))
        lifted[self.others] = vectors
        lifted[self.levels] = -(self.gamma @ vectors)
        return lifted

    @cached_property
    def root(self) -> Array:  # type: ignore[override]
        return self.lift(self.complement_root)

    def matvec(self, direction: Array) -> Array:
        others, levels = direction[:, self.others], direction[:, self.levels]
        product = np.empty_like(direction)
        product[:, self.others] = others @ self.gram + levels @ self.coupling
        product[:, self.levels] = others @ self.coupling.T + self.system.matvec(levels.T).T
        return product

    def known_product(self, direction: Array) -> Array:
        return self.matvec(direction) - self.problem.penalty.matvec(direction)

    def reduced(self, gradient: Array) -> tuple[Array, Array]:
        """The step of the levels alone, and the gradient of the others after it."""
        problem = self.problem
        noise = SUM_ROUNDING * np.sqrt(problem.null.item(0) * problem.typical_curvature)
        step = np.zeros_like(gradient)
        step[:, self.levels] = self.system.solve(gradient[:, self.levels].T, noise).T
        return step, self._within_gradient(gradient)

    def _within_gradient(self, gradient: Array) -> Array:
        """[I; −Γ]' times a gradient."""
        return gradient[:, self.others] - gradient[:, self.levels] @ self.gamma

    def solve(self, gradient: Array) -> Array:
        level_step, within = self.reduced(gradient)
        other_step = self.complement_root @ (within @ self.complement_root).T
        return level_step + self.lift(other_step).T

    def inverse_form(self, gradient: Array) -> float:
        """Exact for the other parameters and for one column's levels. For those of several, a bound
        from their diagonal spares a solve."""
        if self.problem.penalty.l1 is not None:
            return super().inverse_form(gradient)
        whitened = self._within_gradient(gradient) @ self.complement_root
        levels = gradient[:, self.levels]
        diagonal = self.system.diagonal
        if self.system.crossed:
            diagonal = MIN_CURVATURE * diagonal
        return float(np.vdot(whitened, whitened) + np.vdot(levels, levels / (diagonal + TINY)))

    def inverse_block(self, parameters: Array | slice) -> Array:
        """Absorbed levels are known only up to shifts, so they have no block of their own."""
        rows = self.root[parameters]
        block = rows @ rows.T
        places, levels = self._among_levels(parameters)
        if len(levels):
            units = np.zeros((len(self.levels), len(levels)))
            units[levels, np.arange(len(levels))] = 1.0
            block[np.ix_(places, places)] += self.system.solve(units)[levels]
        return block

    def inverse_diagonal(self, parameters: Array | slice) -> Array:
        rows = self.root[parameters]
        diagonal = np.vecdot(rows, rows)
        places, levels = self._among_levels(parameters)
        if len(levels):
            diagonal[places] += self.system.inverse_diagonal(levels)
        return diagonal

    @property
    def estimates_diagonal(self) -> bool:
        """Only a pool's levels are asked for, and they have a ridge."""
        ridge = self.problem.penalty.ridge
        return ridge is not None and ridge[self.levels].any() and not self.system.has_exact_inverse

    def _among_levels(self, parameters: Array | slice) -> tuple[Array, Array]:
        """The places of those parameters that are eliminated, and their places in D."""
        place_in_system = np.full(self.problem.design.width + 1, -1)
        place_in_system[self.levels] = np.arange(len(self.levels))
        levels = place_in_system[parameters]
        places = np.flatnonzero(levels >= 0)
        return places, levels[places]

    def log_determinant(self) -> float:
        return self.system.log_determinant() + log_determinant_of_root(self._pivots)

    def is_exact(self, problem: Problem, theta: Array) -> bool:
        return self._is_at(problem, theta) and not self.rough and self._raised_by is None

    def rank(self) -> int:
        features = int(np.count_nonzero(self.independent.kept))  # place 0 is the intercept's
        rank = features + self.level_rank(range(len(self.sums.by_level)))
        # The levels span the constant, unless every column has rows without a level.
        lacks_constant = all(column[0, 0] for column in self.sums.by_level)
        if lacks_constant and not self.problem.design.intercept:
            return rank - 1
        return rank

    def level_rank(self, columns: Sequence[int]) -> int:
        if not columns:
            return 1
        if len(columns) == 1:
            return int(np.count_nonzero(self.sums.by_level[columns[0]][:, 0]))
        return self._graph.rank(columns)

    def connected_sets(self, first: int, second: int) -> tuple[Array, Array] | None:
        sets = self._graph.connected_sets(first, second)
        if sets.size <= 1:
            return None
        return sets.first[1:], sets.second[1:]  # without code 0

    @cached_property
    def _graph(self) -> LevelGraph:
        from slopewise.solve.linalg.level_graph import LevelGraph

        return LevelGraph([column[:, 0] for column in self.sums.by_level], self.sums.tables)

    def null_space(self) -> Array:
        return self.independent.null_space

    def variance_inflation(self) -> Array:
        inverse_diagonal = np.vecdot(self.complement_root, self.complement_root)
        return (inverse_diagonal * self.matrix.diagonal())[1:]

    def within_form(self, theta: Array) -> float:
        others = theta[self.others]
        return float(others @ self.matrix @ others)

    def level_leverage(self) -> Array:
        """The sum of 1/weight over a row's levels, less the constant's for each further column.

        That is x'D⁻¹x for one column and for balanced ones. Otherwise it is the first term of a
        series in how unbalanced they are, since the exact value takes a solve for each row.
        """
        parameters = np.zeros((1, self.problem.design.width + 1))
        parameters[0, self.levels] = 1 / np.maximum(self.system.diagonal, TINY)
        parameters[0, 0] = (1 - len(self.sums.by_level)) / self.gram[0, 0]
        return parameters
