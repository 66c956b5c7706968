"""The Hessian of a design with many levels, which are eliminated instead of factored.

With the other parameters first, H = [[A, B'], [B, D]]. Then Γ = D⁻¹B regresses each other column
on the levels, and S = A − B'Γ is the Hessian of what is left of them (Frisch and Waugh, 1933).
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.data.coded import cross_table, level_sums
from slopewise.errors import NotFinite
from slopewise.solve.basis import whiten
from slopewise.solve.hessian import LOST_VIF, MIN_CURVATURE, SATURATED, Hessian
from slopewise.solve.problem import Curvature, Independent, Problem
from slopewise.solve.redundancy import LEVELS

#: A column of which the levels leave less than this share is measured again on the rows. If under
#: ABSORBED is then left, it is none but rounding. Past MAX_VIF it repeats the columns before it.
DELICATE, ABSORBED, MAX_VIF = 1e-3, 1e-14, 1e11
#: The rounding of a sum over the rows, relative to its terms.
ROUNDING = 1e-14


class Schur(Hessian):
    def __init__(
        self, problem: Problem, curvature: Curvature, independent: Independent | None = None,
        floor: Array | None = None, summed: Any = None, rough: bool = False,
    ) -> None:  # fmt: skip
        """Without `independent`, it finds that out. `floor` is as for `Cholesky`, and `summed`
        is that of one with the same curvature, to spare the pass. A `rough` one is good for a step,
        but not for errors."""
        from slopewise.solve.linalg.levels import LevelSystem

        super().__init__(problem, curvature)
        design, penalty = problem.design, problem.penalty
        self.others, self.levels = design.others, np.r_[design.eliminated] + 1
        self.summed: Any = summed or _sums(problem, curvature)
        gram, sums, tables, saturated = self.summed
        self.tables: dict[tuple[int, int], Any] = tables
        #: The curvature of each column's levels, and first that of its rows without one.
        self.counts = [own[:, 0].copy() for own in sums]
        if penalty:
            others = np.zeros(design.width + 1, bool)
            others[self.others] = True
            gram = gram + penalty.restricted(others).matrix()
        self.gram, self.coupling = gram, np.vstack([own[1:] for own in sums])
        diagonal = self.coupling[:, 0] + (
            0.0 if penalty.ridge is None else penalty.ridge[self.levels]
        )
        self.raised = floor is not None and bool((floor[0, self.levels] > diagonal).any())
        diagonal = np.maximum(diagonal, floor[0, self.levels]) if floor is not None else diagonal
        self.faint = bool(saturated) or self.raised
        ends = np.cumsum([len(own) - 1 for own in sums])[:-1]
        inner = {pair: _without_code_zero(table) for pair, table in self.tables.items()}
        self.rough = rough and independent is not None and independent.ample
        self.system = LevelSystem(np.split(diagonal, ends), inner, self.rough)
        self.gamma = self.system.solve(self.coupling, ROUNDING * np.sqrt(gram.diagonal()))
        # In this form, S is off only by the square of Γ's error.
        half = self.gamma.T @ (self.coupling - self.system.matvec(self.gamma) / 2)
        self.matrix = gram - half - half.T
        if independent is None:
            independent = self._independent()
        elif independent.delicate:
            self.matrix = self._measured()
        self.independent, kept = independent, independent.kept
        matrix = self.matrix[np.ix_(kept, kept)]
        lost = (np.abs(matrix.diagonal()) + independent.diagonal[kept]) / LOST_VIF
        found = whiten(matrix, LOST_VIF)
        if found.weak:
            found, self.faint = whiten(matrix + np.diag(10 * lost), np.inf), True
        #: S⁻¹ is inner·inner'.
        self.inner = np.zeros((len(gram), found.root.shape[1]))
        self.inner[kept] = found.root

    @classmethod
    def of_gram(cls, problem: Problem) -> Schur:
        """With one curvature for all rows."""
        curvature = Curvature(problem.loss, None, constant=problem.typical_curvature)
        return cls(problem, curvature, problem.given_independent)

    @property
    def redundant(self) -> dict[int, list[int]]:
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
        """Columns of changes of the other parameters, with the levels' that offset them."""
        lifted = np.empty((self.problem.design.width + 1, vectors.shape[1]))
        lifted[self.others], lifted[self.levels] = vectors, -(self.gamma @ vectors)
        return lifted

    @cached_property
    def root(self) -> Array:
        """R, with H⁻¹ = RR' + D⁻¹."""
        return self.lift(self.inner)

    def _measured(self) -> Array:
        """S from what the levels leave of each column, row by row."""
        design, curvature = self.problem.design, self.curvature
        directions = self.lift(np.eye(len(self.others))).T

        def on_block(block: Block) -> Array:
            left = block.matvec(directions)
            return np.dot(block.weigh(left * curvature(block)), left.T)

        penalised = self.problem.penalty.matvec(directions)
        return (
            design.rows.reduce(on_block) / design.weight
            + (penalised + 0 * directions) @ directions.T
        )

    def _independent(self) -> Independent:
        design, whole = self.problem.design, self.gram.diagonal()
        shares = self.matrix.diagonal() / np.where(whole > 0, whole, np.inf)
        if delicate := bool((shares[1:] < DELICATE).any()):
            self.matrix = self._measured()
        precision = np.append(0.0, np.broadcast_to(design.precision, design.width))[self.others]
        shift = 0.0 if design.x_shift is None else np.append(0.0, design.x_shift)[self.others]
        rounding = precision**2 * (whole + whole[0] * np.square(shift))
        free = self.matrix.diagonal() > np.maximum(ABSORBED * whole, rounding)
        free[0] &= design.intercept and not design.absorbed
        places, names = np.flatnonzero(free), self.others - 1
        transform, weak, max_vif = whiten(self.matrix[np.ix_(places, places)], MAX_VIF)
        ample = bool((shares[places] > DELICATE * max_vif).all())
        redundant = {int(names[j]): [LEVELS] for j in np.flatnonzero(~free) if j}
        null_space = {int(names[j]): np.eye(len(free))[j] for j in np.flatnonzero(~free) if j}
        for j in weak:
            sizes = np.abs(transform[:, j]) * np.sqrt(self.matrix.diagonal()[places])
            vector = null_space[int(names[places[j]])] = np.zeros(len(free))
            vector[places] = transform[:, j] * (sizes > 1e-4 * sizes.max())
            redundant[int(names[places[j]])] = [
                *names[np.flatnonzero(vector)[:-1]].tolist(),
                LEVELS,
            ]
        vectors = np.reshape([null_space[j] for j in sorted(redundant)], (-1, len(free)))
        kept = np.delete(places, weak)
        delicate = delicate and bool((shares[kept[kept > 0]] < DELICATE**2).any())
        return Independent(
            kept, dict(sorted(redundant.items())), vectors, self.matrix.diagonal(), delicate, ample
        )

    def matvec(self, direction: Array) -> Array:
        others, levels = direction[:, self.others], direction[:, self.levels]
        product = np.empty_like(direction)
        product[:, self.others] = others @ self.gram + levels @ self.coupling
        product[:, self.levels] = others @ self.coupling.T + self.system.matvec(levels.T).T
        return product

    def reduced(self, gradient: Array) -> tuple[Array, Array]:
        """The step of the levels alone, and the gradient of the others after it."""
        levels, problem = gradient[:, self.levels], self.problem
        noise = ROUNDING * np.sqrt(problem.null.item(0) * problem.typical_curvature)
        step = np.zeros_like(gradient)
        step[:, self.levels] = self.system.solve(levels.T, noise).T
        return step, gradient[:, self.others] - step[:, self.levels] @ self.coupling

    def solve(self, gradient: Array) -> Array:
        step, rest = self.reduced(gradient)
        return step + self.lift(self.inner @ (rest @ self.inner).T).T

    def inverse_form(self, gradient: Array) -> float:
        """Exact for the other parameters, and for the levels a bound by their own diagonal."""
        if self.problem.penalty.l1 is not None:
            return super().inverse_form(gradient)
        levels, diagonal = gradient[:, self.levels], self.system.diagonal
        whitened = (gradient[:, self.others] - levels @ self.gamma) @ self.inner
        least = diagonal * (1.0 if self.system.cross is None else MIN_CURVATURE) + 1e-300
        return float(np.vdot(whitened, whitened) + np.vdot(levels, levels / least))

    def is_exact(self, problem: Problem, theta: Array) -> bool:
        here = problem.loss.quadratic or self.curvature.theta is theta
        inexact = self.rough or self.raised or self.curvature.damping
        return here and self.problem is problem and not inexact

    def rank(self, among: Sequence[int] | None = None) -> int:
        """Of the intercept and the levels of all eliminated columns, or of some."""
        from slopewise.solve.linalg.levels import level_rank

        among = range(len(self.counts)) if among is None else among
        tables = {
            (f, g): self.tables[among[f], among[g]] for f, g in combinations(range(len(among)), 2)
        }
        return level_rank([self.counts[f] for f in among], tables) if among else 1


def _without_code_zero(table: Any) -> Any:
    if table.indptr[1] or not table.indices.all():
        return table[1:, 1:]
    shape = table.shape[0] - 1, table.shape[1] - 1
    return type(table)((table.data, table.indices - 1, table.indptr[1:]), shape)


def _sums(
    problem: Problem, curvature: Curvature
) -> tuple[Array, list[Array], dict[tuple[int, int], Any], int]:
    """One pass: A, each column's rows of B, the tables that cross two columns, and the number of
    rows that are fitted perfectly. Code 0 has its row in each."""
    from scipy import sparse

    design, constant = problem.design, curvature.theta is None
    spans, local = design.eliminated, design.rows.local
    pairs = list(combinations(range(len(spans)), 2))
    spent = (
        problem.may_separate and not constant and SATURATED * min(problem.typical_curvature, 1.0)
    )

    def on_block(block: Block) -> Any:
        rest, factors = block.X.apart(spans)  # type: ignore[attr-defined]
        values = None if constant else curvature(block)[0]
        weights = block.weights if values is None else block.weigh(values)
        return (
            block.changed(rest).gram(values),
            tuple(level_sums(factor, rest, weights) for factor in factors),
            tuple(cross_table(factors[f], factors[g], weights, not local) for f, g in pairs),
            int((values < spent).sum()) if spent and values is not None else 0,
        )

    gram, sums, crossed, saturated = design.rows.reduce(on_block)
    scale, tables = (curvature.constant if constant else 1.0) / design.weight, {}
    if not np.isfinite(gram).all():
        raise NotFinite
    for (f, g), table in zip(pairs, crossed, strict=True):
        if isinstance(pieces := table, list):
            table = _joined(pieces, (len(sums[f]), len(sums[g])))
        tables[f, g] = sparse.csr_array(table, dtype=float)
        tables[f, g].data *= scale
    return gram * scale, [own * scale for own in sums], tables, saturated


def _joined(pieces: list[Any], shape: tuple[int, int]) -> Any:
    """A table from the lists of `cross_table`, which are emptied as it goes, to save room."""
    from scipy import sparse

    fields = list(zip(*pieces, strict=True))
    pieces.clear()
    weights, rows, columns = (np.concatenate(fields.pop(0)) for _ in range(3))
    return sparse.coo_array((weights, (rows, columns)), shape).tocsr()
