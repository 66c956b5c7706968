"""What a fit has estimated: the parameters that can have errors, and its degrees of freedom."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.penalties import NO_PENALTY
from slopewise.solve.basis import Basis
from slopewise.solve.design import Known
from slopewise.solve.hessian import Schur
from slopewise.solve.loop import Result


class Freedom(NamedTuple):
    """Arrays are over the parameters that are not eliminated."""

    #: The rank of the design, or with curves and pools its effective degrees of freedom.
    rank: float
    #: Changes of the parameters that change no score, in the data's own units.
    null_space: Array
    #: Variance inflation factors: 1 / (1 − R²) of each column on the others.
    vif: Array

    @classmethod
    def of(cls, result: Result, edf: float | None) -> Freedom:
        design, rank = result.problem.design, 0
        if isinstance(hessian := result.hessian, Schur):
            rank = hessian.rank()
            shifted = hessian.null_space()
            vif = ((hessian.complement_root**2).sum(axis=1) * hessian.matrix.diagonal())[
                1:
            ]  # within levels
        else:
            rank, vif = len(result.basis.axes.columns), _inflation(result)
            shifted = np.reshape(result.basis.null_space, (-1, design.width + 1))
        vectors = shifted.copy()
        if design.x_shift is not None:  # what is left of the shifts is rounding
            shift = design.x_shift[design.others[1:] - 1]
            vectors[:, 0] -= vectors[:, 1:] @ shift
            vectors[:, 0] *= np.abs(vectors[:, 0]) > 1e-9 * np.abs(shifted[:, 1:]) @ np.abs(shift)
        return cls(edf or rank, vectors, np.where((vif > 0) & (edf is None), vif, np.nan))


def _inflation(result: Result) -> Array:
    design, basis = result.problem.design, result.basis
    if (basis.design is not design or basis.penalty) and not design.smooths:
        if not design.has_gram and design.float32_pays():  # three digits are enough
            design = replace(design, known=Known(float32=True))
        basis = Basis(design, basis.curvature, NO_PENALTY)
    return basis.curvature * (basis.root[1:] ** 2).sum(axis=1) * design.spread**2


def rank_outside_clusters(hessian: Schur, rank: float) -> float:
    """Without the absorbed columns whose every level lies in one cluster. Their effects vanish
    from the clusters' sums, and so cost those no freedom."""
    design = hessian.problem.design
    spans = design.eliminated

    def ranges(block: Block) -> list[list[Array]]:
        """For each column and way of clustering, a cluster of each level, or −2 if it has more."""
        found = []
        for factor in block.X.apart(spans)[1]:  # type: ignore[attr-defined]
            some = np.full(
                (len(ways := block.columns["cluster"][:2]), factor.size + 1), -1, np.int32
            )
            for own, clusters in zip(some, ways, strict=True):
                own[factor.codes] = clusters
                own[:] = own if (own[factor.codes] == clusters).all() else -2
            found.append(some)
        return [found]

    def is_nested(each: Array) -> bool:
        top = each.max(axis=0)
        return bool(
            ((each == top) | (each == -1)).all(axis=(0, 2))[(each > -2).all(axis=(0, 2))].any()
        )

    nested = [is_nested(np.array(each)) for each in zip(*design.rows.reduce(ranges), strict=True)]
    absorbed = (span.start >= design.width - design.absorbed for span in spans)
    rest = [f for f, pair in enumerate(zip(nested, absorbed, strict=True)) if not all(pair)]
    return (
        rank
        if len(rest) == len(spans)
        else rank - hessian.level_rank(range(len(spans))) + hessian.level_rank(rest)
    )
