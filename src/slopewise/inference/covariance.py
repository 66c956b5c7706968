"""The covariance of one target's estimates, and the degrees of freedom of each."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple, cast

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.inference import sandwich
from slopewise.inference.density import density_at
from slopewise.inference.sandwich import Projection
from slopewise.penalties import Penalty
from slopewise.solve.curvature import Curvature
from slopewise.solve.design import Design
from slopewise.solve.hessian import Factored, constant_hessian, factored_hessian
from slopewise.solve.loop import Result
from slopewise.solve.outcome import centred

KINDS = "classical", "robust", "HC3", "clustered", "Newey–West"
CLASSICAL, HC1, HC3, CLUSTERED, SERIAL = KINDS
#: A coefficient that rests on fewer rows, clusters or times than this gets no error.
MIN_CARRIERS = 3.5
#: Below this many clusters or times, a rare feature's own number sets its degrees of freedom.
FEW_GROUPS = 12
#: That is, if it is of a level with fewer rows than this, or rests on one row.
FEW_ROWS, ONE_ROW = 20, 1.1
#: A quantile's coefficient needs this many rows on the quantile's thin side.
MIN_THIN_SIDE = 5


class Information(Curvature):
    """The curvature to be expected if the model is true."""

    def __call__(self, block: Block, keep: bool = True) -> Array:
        scores, _, slope = block.evaluate(self.loss, cast(Array, self.theta), keep)
        return self.loss.information(scores, block.y, slope)


class Covariance(NamedTuple):
    #: C of the covariance CC', as (outputs, parameters not eliminated, rank) in the data's units.
    root: Array
    #: Degrees of freedom, or None for the normal distribution.
    dof: float | None
    #: The same for each coefficient if they differ, with NaN where too few rows carry it.
    dofs: Array | None = None
    groups: tuple[int, ...] = ()
    lag: int | None = None


def expected_hessian(result: Result) -> Factored:
    """For the losses of the error alone, every row counts alike."""
    problem, loss = result.problem, result.problem.loss
    if loss.shift_invariant and not loss.quadratic:
        return constant_hessian(problem, result.hessian)
    if not loss.canonical:
        return factored_hessian(problem, Information(loss, result.theta), result.hessian)
    return result.exact_hessian()


def observed_hessian(result: Result, expected: Factored) -> Factored | None:
    """None if a quantile sits on a tie."""
    loss = result.problem.loss
    if not loss.smooth:
        density = density_at(result)
        return factored_hessian(result.problem, density, result.hessian) if density else None
    return expected if loss.canonical else result.exact_hessian()


def _directions(result: Result, hessian: Factored) -> Array:
    design = result.problem.design
    return hessian.root.T.reshape(-1, design.classes or 1, design.width + 1)


def projection_of(result: Result, hessian: Factored) -> Projection:
    weight = result.problem.design.weight
    levels = hessian.level_leverage()
    return Projection(hessian.curvature, result.theta, _directions(result, hessian), weight, levels)


def inverse_root(result: Result, hessian: Factored) -> Array:
    """R, with H⁻¹ = RR', in the shape and units of `Covariance.root`."""
    restored = result.problem.design.restore(_directions(result, hessian), direction=True)
    restored = centred(restored, result.problem, result.separation)
    return restored[..., result.problem.design.others].transpose(1, 2, 0)


def pearson(result: Result) -> Array:
    """The mean of slope² / information for each target, which estimates the dispersion."""
    loss, theta, design = result.problem.loss, result.theta, result.problem.design
    if loss.quadratic:
        return 2 * result.costs()

    def on_block(block: Block) -> Array:
        scores, _, slope = block.evaluate(loss, theta)
        return block.total(slope * slope / (loss.information(scores, block.y, slope) + 1e-300))

    sums = design.rows.reduce(on_block) / design.weight
    return sums.sum(keepdims=True) / (design.classes - 1) if design.classes else sums


def sandwich_covariance(
    result: Result,
    hessian: Factored,
    target: int,
    kind: str,
    dof: float,
    levels: Iterable[slice],
    scale: float,
) -> Covariance:
    """`dof` is the observations less the coefficients, and `levels` the terms that have those."""
    design, loss = result.problem.design, cast(Any, result.problem.loss)
    projection, root = projection_of(result, hessian), inverse_root(result, hessian)
    each, count = root.reshape(-1, root.shape[2]), design.observations
    dofs: Any = None
    rows: Any = (
        _carrying_rows(design, levels)[design.others] if kind == HC3 or not loss.smooth else None
    )
    own: float | None = dof if loss.dispersed else None
    if kind == HC1:
        meat = sandwich.independent(design.rows, projection, target, None)
        factor = count / dof if loss.dispersed or (loss.shift_invariant and loss.smooth) else 1.0
    elif kind == HC3:
        meat, factor = sandwich.independent(design.rows, projection, target, each), 1.0
        carriers = cast(Array, meat.carriers)
        few = np.tile(rows, len(root)) < FEW_ROWS
        enough = carriers >= np.where(few, MIN_CARRIERS, ONE_ROW)
        dofs = np.where(enough, np.clip(carriers - 1, 1, dof), np.nan)
    else:
        rare = _mostly_zero(result)[design.others[1:] - 1]  # with those, so may be the baseline
        rare = np.tile(np.append(rare.any() and not design.eliminated, rare), len(root))
        summed = sandwich.clustered if kind == CLUSTERED else sandwich.serial
        meat = summed(design.rows, projection, target, each[rare])
        groups, carriers = min(meat.groups), cast(Array, meat.carriers)
        if meat.lag is None:  # fixest's corrections
            own, factor = groups - 1.0, groups / max(groups - 1, 1) * (count - 1) / dof
        else:  # close to the fixed-b critical values of Kiefer and Vogelsang (2005)
            own, factor = min(groups / (meat.lag + 1), groups - 1), count / dof
        dofs = np.full(len(each), own or np.nan)
        few = carriers < min(FEW_GROUPS, groups / 2)
        dofs[rare] = np.where(few, np.minimum(carriers - 1, own), own or np.nan)
        dofs[rare] = np.where(few & (carriers < MIN_CARRIERS), np.nan, dofs[rare])
    if not loss.smooth and dofs is not None:
        dofs[rows * min(loss.q, 1 - loss.q) < MIN_THIN_SIDE] = np.nan
    matrix = meat.matrix * factor
    if design.smooths:  # what a penalty holds back is unknown too (Wood, 2017, §6.10)
        matrix = matrix + scale * design.weight * prior_form(
            result.problem.penalty, projection.directions
        )
    sizes, turn = np.linalg.eigh(matrix)
    root = root @ (turn * np.sqrt(np.maximum(sizes, 0)) / design.weight)
    if dofs is not None:
        dofs = dofs.reshape(root.shape[:2])
        dofs[: design.baseline] = own or dof
    return Covariance(root, own or None, dofs, meat.groups, meat.lag)


def prior_form(penalty: Penalty, directions: Array) -> Array:
    """R'QR, for R' as in `Projection`."""
    pulled = penalty.matvec(directions.reshape(-1, directions.shape[2]))
    return pulled.reshape(len(directions), -1) @ directions.reshape(len(directions), -1).T


def with_smooth_dofs(
    found: Covariance, result: Result, hessian: Factored, edf: Array, scale: float
) -> Covariance:
    """The part of a variance that comes from a pool is known only as well as that pool's spread,
    so the degrees of freedom are Satterthwaite's. Penalised features have none of their own."""
    design, directions = result.problem.design, _directions(result, hessian)
    each = inverse_root(result, hessian)
    variance = np.einsum("kjr,kjr->kj", found.root, found.root) + 1e-300
    inverse = 1 / (
        np.full(variance.shape, found.dof or design.observations)
        if found.dofs is None
        else found.dofs
    )
    penalised = np.zeros(design.width + 1, bool)
    for block, own in zip(result.problem.penalty.blocks, edf, strict=False):
        penalised[block.parameters] = True
        if block.matrix.ndim == 1:
            form = prior_form(Penalty(len(penalised), None, [block]), directions)
            share = np.vecdot(each @ form, each) * scale / design.weight / variance
            inverse += np.minimum(share, 1) ** 2 / max(own, 2.0)
    inverse[:, penalised[design.others]] = 1 / (found.dof or design.observations)
    return found._replace(dofs=1 / inverse)


def _mostly_zero(result: Result) -> Array:
    """The indicators and the like, which may be at work in only a few groups."""
    design = result.problem.design
    positions, values = design.pilot.X.numbers()
    sparse = np.ones(design.width, bool)
    sparse[positions] = np.mean(values == 0, axis=0) + np.mean(values == 1, axis=0) > 0.5
    return sparse


def _carrying_rows(design: Design, levels: Iterable[slice]) -> Array:
    """For each parameter: all the rows, or for an indicator those of its smaller side, or of the
    baseline of its term, whose features are one of `levels`."""
    mean, indicators = design.moments[0], design.indicators
    share = np.where(indicators, np.minimum(mean, 1 - mean), 1.0)
    for span in levels:
        if indicators[span].all() and (rest := 1 - mean[span].sum()) > 1e-9:
            share[span] = np.minimum(share[span], rest)
    return np.append(1.0, share) * design.observations + 1e-6
