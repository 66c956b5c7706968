"""The block D of a Hessian that belongs to the levels of some columns. Nothing here reads rows.

With the largest column first, D = [[F, C], [C', R]]. A row has one level of each column, so F is
diagonal and is eliminated exactly. That leaves the Schur complement T = R − C'F⁻¹C, and

    D⁻¹ = [[F⁻¹, 0], [0, 0]] + W·T⁻¹·W',  for W = [−F⁻¹C; I];      log|D| = log|F| + log|T|.

T is solved by conjugate gradients, preconditioned by a factor where that is cheap and by its
diagonal otherwise. Its inverse and determinant come from a dense factor of each connected set.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from slopewise.arrays import Array
from slopewise.data.threads import import_linear_algebra
from slopewise.errors import FitError
from slopewise.solve import tuning
from slopewise.solve.linalg.cholesky import Whitened, whiten
from slopewise.solve.linalg.conjugate_gradients import ConjugateGradients, Operator, column_dots

#: A solve ends when its residual is this share of its right side, or at rounding level.
TOLERANCE = 1e-11
#: The same for a Newton step far from the optimum, and for a quadratic form, whose error is the
#: square of this.
ROUGH_TOLERANCE = 1e-4
#: Levels are determined only up to shifts. This share of the diagonal makes T a matrix that can be
#: factored, and conjugate gradients undo it.
REGULARISATION = 1e-9
#: If eliminating F leaves less than this share of a level's curvature, the rest is rounding.
NESTED_SHARE = 1e-12
#: Past this variance inflation in T, a level is a combination of the others.
DEPENDENT_LEVEL_VIF = 1e11
#: Far more than any solve that converges takes. The certificate catches one that does not.
MAX_LEVEL_STEPS = 20_000
#: The operations that an exact inverse of T may take: some 2,000 levels that are all connected.
MAX_EXACT_WORK = 2e10
#: Beyond that, the diagonal of D⁻¹ is estimated from this many random probes (Hutchinson, 1990).
PROBES = 25

#: For each pair f < g of columns, the sparse block of D that crosses their levels.
Tables = dict[tuple[int, int], Any]


def _reciprocal(values: Array, least: Any = 0.0) -> Array:
    """1/values as a column, with 0 for those that are not above `least`."""
    return np.divide(1.0, values, where=values > least, out=np.zeros_like(values))[:, None]


class LevelBlocks:
    """F: an independent block for each level of one column. A level has one parameter, its effect.

    The rest of the system knows F only by these methods. A level without curvature is left out.
    """

    def __init__(self, diagonal: Array) -> None:
        self.size = len(diagonal)
        self._diagonal = diagonal[:, None]
        self._inverse = _reciprocal(diagonal)

    def matvec(self, values: Array) -> Array:
        return self._diagonal * values

    def solve(self, sides: Any) -> Any:
        """F⁻¹ times a dense or a sparse matrix."""
        return sides * self._inverse

    def inverse_forms(self, columns: Any) -> Array:
        """c'F⁻¹c, for each column c of a CSR matrix."""
        layout = columns.indices, columns.indptr
        squares = sparse.csr_array((columns.data**2, *layout), columns.shape)
        return squares.T @ self.inverse_diagonal()

    def inverse_diagonal(self) -> Array:
        return self._inverse[:, 0]

    def log_determinant(self) -> float:
        return float(np.log(self._diagonal[self._diagonal > 0]).sum())


class _Piece(NamedTuple):
    """Some whole connected sets of the levels of T, and the factor of their block."""

    levels: Array
    factor: Whitened


class LevelSystem:
    """D, from each column's `diagonals`, the largest first, and the `tables` that cross them.

    It may be singular. Right sides must then lie in its range, and its inverse and determinant are
    those without the levels that repeat others.
    """

    def __init__(self, diagonals: Sequence[Array], tables: Tables, *, rough: bool = False) -> None:
        self.tolerance = TOLERANCE
        if rough:
            self.tolerance = ROUGH_TOLERANCE
        self.diagonal = np.concatenate(diagonals)
        self.first = LevelBlocks(diagonals[0])
        #: Whether there is more than one column. Without that, D is F.
        self.crossed = len(diagonals) > 1
        if not self.crossed:
            return
        self._cross = _first_against_rest(tables, len(diagonals))
        self._cross_transposed = self._cross.T  # a view, which takes as long to make as a product
        self._rest = _rest_against_rest(diagonals, tables)
        self._rest_diagonal = self.diagonal[self.first.size :]
        complement_diagonal = self._rest_diagonal - self.first.inverse_forms(self._cross)
        self._jacobi = _reciprocal(complement_diagonal, NESTED_SHARE * self._rest_diagonal)
        #: Marks, as a column, the levels of which something is left in T.
        self._in_complement = self._jacobi > 0
        self._factor_solve = self._factor(tuning.CHEAP_FACTOR)

    def matvec(self, values: Array) -> Array:
        """D times (levels, count) values."""
        first, rest = values[: self.first.size], values[self.first.size :]
        if not self.crossed:
            return self.first.matvec(first)
        top = self.first.matvec(first) + self._cross @ rest
        bottom = self._cross_transposed @ first + self._rest @ rest
        return np.vstack([top, bottom])

    def solve(self, sides: Array, noise: Any = 0.0, tolerance: float | None = None) -> Array:
        """D⁻¹ times (levels, count) sides, each known within its `noise` in the norm of D⁻¹."""
        first = self.first.solve(sides[: self.first.size])
        if not self.crossed:
            return first
        reduced_sides = sides[self.first.size :] - self._cross_transposed @ first
        rest = self._solve_complement(reduced_sides, noise, tolerance or self.tolerance)
        first -= self.first.solve(self._cross @ rest)
        return np.vstack([first, rest])

    @cached_property
    def has_exact_inverse(self) -> bool:
        """Whether `inverse_diagonal` is exact, and there is a `log_determinant`."""
        if not self.crossed:
            return True
        entries = np.bincount(self._cross.indices, minlength=self._cross.shape[1])
        work = 0.0
        for levels in self._connected_sets:
            # A sparse product runs at about a tenth of the speed of a dense factorisation.
            work += float(len(levels)) ** 3 + 10.0 * len(levels) * entries[levels].sum()
        return work <= MAX_EXACT_WORK

    def inverse_diagonal(self, levels: Array) -> Array:
        """Of D⁻¹, at some levels of one column.

        Without `has_exact_inverse` it is an unbiased estimate. The standard error of its sum is
        then √(2/PROBES) times the Frobenius norm of what lies off the diagonal of their block.
        For a pool's edf = tr(I − λD⁻¹), whose eigenvalues are at most 1, that is below 0.3·√edf.
        """
        if self.has_exact_inverse:
            return self._exact_inverse_diagonal[levels]
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (len(levels), PROBES))
        probes = np.zeros((len(self.diagonal), PROBES))
        probes[levels] = signs
        solved = self.solve(probes, tolerance=ROUGH_TOLERANCE)
        return (signs * solved[levels]).mean(axis=1)

    def log_determinant(self) -> float:
        if not self.has_exact_inverse:
            raise FitError(
                f"The {len(self.diagonal):,} levels of the crossed columns are too many for an "
                "exact determinant. Use coarser columns, or fewer of them."
            )
        return self.first.log_determinant() + sum(
            piece.factor.log_determinant() for piece in self._pieces
        )

    def rank(self) -> int:
        in_first = int(np.count_nonzero(self.first.inverse_diagonal()))
        return in_first + sum(len(piece.levels) - len(piece.factor.weak) for piece in self._pieces)

    @cached_property
    def _complement(self) -> Any:
        """T."""
        return (self._rest - self._cross_transposed @ self.first.solve(self._cross).tocsr()).tocsr()

    def _complement_matvec(self, values: Array) -> Array:
        return self._rest @ values - self._cross_transposed @ self.first.solve(self._cross @ values)

    def _solve_complement(self, sides: Array, noise: Any, tolerance: float) -> Array:
        # Residuals are measured in the norm of R's diagonal, whichever preconditioner is in use.
        norm_weights = np.where(self._in_complement, _reciprocal(self._rest_diagonal), 0.0)[:, 0]
        enough = np.maximum(tolerance**2 * (norm_weights @ sides**2), np.square(noise))
        solver = ConjugateGradients(
            self._complement_matvec, self._factor_solve or self._jacobi_solve, sides
        )
        for step in range(MAX_LEVEL_STEPS):
            solver.active &= norm_weights @ solver.residual**2 > enough
            if not solver.active.any():
                break
            if step == tuning.LEVEL_STEPS and not self._factor_solve:
                # The levels are thinly linked, so a dearer factor pays.
                self._factor_solve = self._factor(tuning.DEAR_FACTOR)
                if self._factor_solve:
                    solver.restart(self._factor_solve)
            rounding = 1e-15 * (self._rest_diagonal @ solver.direction**2)
            solver.step(least_curvature=rounding)
        return solver.solution

    def _jacobi_solve(self, residual: Array) -> Array:
        return self._jacobi * residual

    def _factor(self, work_per_entry: float) -> Operator | None:
        """A solve with T, if its factor takes under so many operations for each entry of C."""
        budget = work_per_entry * (self._cross.nnz + tuning.FACTOR_ALLOWANCE)
        work_to_form = 10 * float(np.square(np.diff(self._cross.indptr), dtype=float).sum())
        if work_to_form > budget:
            return None
        diagonal = self._rest_diagonal
        added = np.where(diagonal == 0, 1.0, REGULARISATION * diagonal)
        used = self._in_complement
        if len(diagonal) <= tuning.MAX_DENSE_LEVELS:
            root = whiten(self._complement.toarray() + np.diag(added), np.inf).root
            root = np.where(used, root, 0.0)
            return lambda residual: root @ (root.T @ residual)

        matrix = self._complement + sparse.diags_array(added)
        if _envelope_work(matrix) > budget:
            return None
        splu = import_linear_algebra("scipy.sparse.linalg").splu
        factor = splu(
            matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True}
        )
        return lambda residual: np.where(used, factor.solve(np.where(used, residual, 0.0)), 0.0)

    @cached_property
    def _connected_sets(self) -> list[Array]:
        """Levels of T that share no entry with any others. Small sets are packed together."""
        among_rest = sparse.hstack([self._cross_transposed, self._rest], "csr")
        unlinked = sparse.csr_array((self.first.size, len(self.diagonal)))
        labels = components(sparse.vstack([unlinked, among_rest], "csr"))[1][self.first.size :]
        levels = np.flatnonzero(self._in_complement)
        levels = levels[np.argsort(labels[levels], stable=True)]
        starts = np.flatnonzero(np.diff(labels[levels], prepend=-1))
        opens_pack = np.diff(starts // tuning.PACKED_LEVELS, prepend=-1) > 0
        return np.split(levels, starts[opens_pack])[1:]

    @cached_property
    def _pieces(self) -> list[_Piece]:
        if not self.crossed:
            return []
        pieces = []
        for levels in self._connected_sets:
            block = self._complement[levels][:, levels].toarray()
            pieces.append(_Piece(levels, whiten(block, DEPENDENT_LEVEL_VIF)))
        return pieces

    @cached_property
    def _exact_inverse_diagonal(self) -> Array:
        """With T⁻¹ = LL', that of F⁻¹ plus the squared length of each row of WL."""
        if not self.crossed:
            return self.first.inverse_diagonal()
        first = self.first.inverse_diagonal().copy()
        rest = np.zeros(len(self._rest_diagonal))
        regression = self.first.solve(self._cross).tocsc()
        for levels, factor in self._pieces:
            root = np.ascontiguousarray(factor.root)
            rest[levels] = np.vecdot(root, root)
            for rows, entries in _filled_rows(regression[:, levels].tocsr()):
                products = (entries @ root).T
                first[rows] += column_dots(products, products)
        return np.concatenate([first, rest])


def _first_against_rest(tables: Tables, columns: int) -> Any:
    """C."""
    if columns == 2:
        return tables[0, 1]
    return sparse.hstack([tables[0, column] for column in range(1, columns)], "csr")


def _rest_against_rest(diagonals: Sequence[Array], tables: Tables) -> Any:
    """R."""
    if len(diagonals) == 2:
        size = len(diagonals[1])
        return sparse.csr_array((diagonals[1], np.arange(size), np.arange(size + 1)), (size, size))

    def block(row: int, column: int) -> Any:
        if row == column:
            return sparse.diags_array(diagonals[row])
        if row < column:
            return tables[row, column]
        return tables[column, row].T

    rest = range(1, len(diagonals))
    return sparse.block_array([[block(f, g) for g in rest] for f in rest], format="csr")


def _envelope_work(matrix: Any) -> float:
    """A bound on the operations of a sparse Cholesky factor (George and Liu, 1981)."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    position = np.argsort(reverse_cuthill_mckee(matrix, symmetric_mode=True))
    first_neighbour = np.minimum.reduceat(position[matrix.indices], matrix.indptr[:-1])
    return float(np.square(position - first_neighbour, dtype=float).sum())


def _filled_rows(matrix: Any) -> Iterator[tuple[Array, Any]]:
    """The rows of a CSR matrix that have entries, in runs that stay small when made dense."""
    filled = np.flatnonzero(np.diff(matrix.indptr))
    run = max(tuning.DENSE_RUN_CELLS // matrix.shape[1], 1)
    for start in range(0, len(filled), run):
        rows = filled[start : start + run]
        yield rows, matrix[rows]


def components(graph: Any) -> tuple[int, Array]:
    """The number of connected sets, and the set of each node."""
    from scipy.sparse.csgraph import connected_components

    return connected_components(graph, directed=False)
