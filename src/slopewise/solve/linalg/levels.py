"""The block of a Hessian that belongs to the levels of some columns, and how to solve with it.

One column's levels have a diagonal block, so the largest is eliminated exactly. What is left, the
Schur complement R − C'D⁻¹C, is solved by conjugate gradients, with a sparse factor of it where
that is cheap and its diagonal otherwise. Nothing here reads the rows.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from slopewise.arrays import Array
from slopewise.data.threads import import_linear_algebra
from slopewise.solve import tuning

#: A solve ends when its residual is this share of its right side, or at rounding level. The second
#: is for a Newton step far from the optimum.
TOLERANCE, ROUGH = 1e-11, 1e-4
#: Levels are determined only up to shifts. This share of the diagonal makes the matrix one that can
#: be factored, and conjugate gradients undo it.
SHIFT = 1e-9
MAX_STEPS = 20_000
#: The rank is found from eigenvalues for up to this many levels beyond the largest column's.
MAX_EXACT_RANK = 600


def _inverse(values: Array, least: Any = 0.0) -> Array:
    return np.divide(1.0, values, where=values > least, out=np.zeros_like(values))[:, None]


class LevelSystem:
    """`diagonals` has each column's own block, the largest first, and `tables[f, g]` that which
    crosses two. It may be singular, but right sides must lie in its range."""

    def __init__(
        self, diagonals: Sequence[Array], tables: dict[tuple[int, int], Any], rough: bool = False
    ) -> None:
        self.tolerance = ROUGH if rough else TOLERANCE
        self.diagonal, self.size = np.concatenate(diagonals), len(diagonals[0])
        self.first, self.inverse = diagonals[0][:, None], _inverse(diagonals[0])
        rest = range(1, len(diagonals))
        self.cross: Any = None
        if not rest:
            return
        self.cross = (
            sparse.hstack([tables[0, g] for g in rest], "csr") if rest[1:] else tables[0, 1]
        )
        self.rest = sparse.block_array(
            [
                [
                    sparse.diags_array(diagonals[f])
                    if f == g
                    else tables[f, g]
                    if f < g
                    else tables[g, f].T
                    for g in rest
                ]
                for f in rest
            ],
            format="csr",
        )
        squares = sparse.csr_array(
            (self.cross.data**2, self.cross.indices, self.cross.indptr), self.cross.shape
        )
        own = self.diagonal[self.size :]
        self.jacobi = _inverse(own - squares.T @ self.inverse[:, 0], 1e-12 * own)
        self.factor = self._factored(tuning.CHEAP_FACTOR)

    def matvec(self, values: Array) -> Array:
        first, rest = values[: self.size], values[self.size :]
        if self.cross is None:
            return self.first * first
        return np.vstack(
            [self.first * first + self.cross @ rest, self.cross.T @ first + self.rest @ rest]
        )

    @cached_property
    def complement(self) -> Any:
        return (self.rest - self.cross.T @ (self.cross * self.inverse).tocsr()).tocsr()

    def _factored(self, budget: float) -> Callable[[Array], Array] | None:
        """If it takes under `budget` operations for each entry of the tables, as the envelope of
        the matrix tells (George and Liu, 1981)."""
        from scipy.sparse.csgraph import reverse_cuthill_mckee

        splu = import_linear_algebra("scipy.sparse.linalg").splu
        budget = budget * (self.cross.nnz + tuning.FACTOR_ALLOWANCE)
        if 10 * float(np.square(np.diff(self.cross.indptr), dtype=float).sum()) > budget:
            return None
        own = self.diagonal[self.size :]
        matrix = self.complement + sparse.diags_array(SHIFT * own + (own == 0))
        place = np.argsort(reverse_cuthill_mckee(matrix, symmetric_mode=True))
        widths = place - np.minimum.reduceat(place[matrix.indices], matrix.indptr[:-1])
        if float(np.square(widths, dtype=float).sum()) > budget:
            return None
        settings = {"diag_pivot_thresh": 0.0, "options": {"SymmetricMode": True}}
        factor, used = splu(matrix.tocsc(), "MMD_AT_PLUS_A", **settings), self.jacobi > 0
        return lambda residual: factor.solve(residual * used) * used

    def solve(self, sides: Array, noise: Any) -> Array:
        """For (levels, count) right sides, each known to within its `noise` in the norm of D⁻¹."""
        first = self.inverse * sides[: self.size]
        if self.cross is None:
            return first
        rest = self._conjugate_gradients(sides[self.size :] - self.cross.T @ first, noise)
        first -= self.inverse * (self.cross @ rest)
        return np.vstack([first, rest])

    def _conjugate_gradients(self, residual: Array, noise: Any) -> Array:
        scale, residual = _inverse(self.diagonal[self.size :]) * (self.jacobi > 0), residual.copy()
        solution, direction, before = 0 * residual, 0 * residual, np.ones(residual.shape[1])
        enough = np.maximum(self.tolerance**2 * (scale * residual**2).sum(axis=0), np.square(noise))
        active = np.ones(len(enough), bool)
        for step in range(MAX_STEPS):
            active &= (scale * residual**2).sum(axis=0) > enough
            if not active.any():
                break
            if step == tuning.LEVEL_STEPS and not self.factor:  # the levels are thinly linked
                self.factor = self._factored(tuning.DEAR_FACTOR)
                direction *= self.factor is None
            scaled = self.factor(residual) if self.factor else self.jacobi * residual
            size = (residual * scaled).sum(axis=0)
            direction = (scaled + size / before * direction) * active
            product = self.rest @ direction - self.cross.T @ (
                self.inverse * (self.cross @ direction)
            )
            curved = (direction * product).sum(axis=0)
            active &= curved > 1e-15 * (self.diagonal[self.size :] @ direction**2)
            length = size * active / np.where(active, curved, 1.0)
            solution += length * direction
            residual -= length * product
            before = np.where(active, size, 1.0)
        return solution


def level_rank(counts: Sequence[Array], tables: dict[tuple[int, int], Any]) -> int:
    """Of the indicators of all the levels, of which `counts` and `tables` leave out none.

    Two columns lose one for each connected set of their levels (Abowd, Creecy and Kramarz, 2002).
    A further column loses at least as many as it does with any one before it.
    """
    from scipy.sparse.csgraph import connected_components

    used = [int(np.count_nonzero(one)) for one in counts]
    if len(counts) > 2 and sum(map(len, counts[1:])) <= MAX_EXACT_RANK:
        system = LevelSystem(counts, tables)
        scale = np.sqrt(_inverse(system.diagonal[system.size :]))
        sizes = np.linalg.eigvalsh(system.complement.toarray() * scale * scale.T)
        return used[0] + int(np.count_nonzero(sizes > 1e-11))

    def sets(f: int, g: int) -> int:
        table, (rows, columns) = tables[f, g], tables[f, g].shape
        starts = np.append(table.indptr, np.full(columns, table.nnz, table.indptr.dtype))
        graph = sparse.csr_array((table.data, table.indices + rows, starts), (rows + columns,) * 2)
        return connected_components(graph, directed=False)[0] - (rows + columns - used[f] - used[g])

    return sum(used) - sum(max(sets(f, g) for f in range(g)) for g in range(1, len(counts)))
