"""What the penalties of curves and pools change in a covariance and its tests."""

from __future__ import annotations

import math

import numpy as np

from slopewise.arrays import Array
from slopewise.inference.covariance import Covariance, inverse_root
from slopewise.inference.projection import directions_of
from slopewise.inference.results import Test
from slopewise.penalties import Penalty
from slopewise.solve.hessian import Factored
from slopewise.solve.loop import Result
from slopewise.solve.problem import TINY

#: A pool that is shrunk to nothing still leaves its variance this many degrees of freedom.
MIN_POOL_DOF = 2.0


def penalty_form(penalty: Penalty, directions: Array) -> Array:
    """R'QR, for R' as from `directions_of`."""
    rank, _, width = directions.shape
    products = penalty.matvec(directions.reshape(-1, width))
    return products.reshape(rank, -1) @ directions.reshape(rank, -1).T


def with_satterthwaite_dofs(
    covariance: Covariance, result: Result, hessian: Factored, edfs: Array, scale: float
) -> Covariance:
    """The part of a variance that comes from a pool is known only as well as that pool's spread.

    So each pool adds share²/edf to a coefficient's 1/dof, for its share of that variance. The
    penalised features themselves keep the degrees of freedom of the whole fit.
    """
    design = result.problem.design
    directions = directions_of(hessian)
    root = inverse_root(result, hessian)
    variances = np.vecdot(covariance.root, covariance.root) + TINY
    common_dof = covariance.dof or design.observations
    inverse_dofs = np.full(variances.shape, 1 / common_dof)
    if covariance.dofs is not None:
        inverse_dofs = 1 / covariance.dofs

    is_penalised = np.zeros(design.width + 1, bool)
    for block, edf in zip(result.problem.penalty.blocks, edfs, strict=False):
        is_penalised[block.parameters] = True
        if block.is_diagonal:  # a pool
            form = penalty_form(Penalty(design.width + 1, None, [block]), directions)
            shares = np.vecdot(root @ form, root) * scale / design.weight / variances
            inverse_dofs += np.minimum(shares, 1) ** 2 / max(edf, MIN_POOL_DOF)
    inverse_dofs[:, is_penalised[design.others]] = 1 / common_dof
    return covariance._replace(dofs=1 / inverse_dofs)


def smooth_test(theta: Array, root: Array, edf: float, dof: float) -> Test | None:
    """That a curve or a pool is zero, from its parameters and the root of their covariance V.

    If it is, θ'V⁻¹θ has the mean `edf`. But the rows chose the penalty too, which about one more
    degree of freedom allows for.
    """
    if not theta.size:
        return None
    if len(theta) > 1:  # softmax knows only differences
        theta = theta[1:] - theta[0]
        root = root[1:] - root[0]
    whitened = np.linalg.lstsq(root.reshape(theta.size, -1), theta.ravel())[0]
    size = math.ceil(edf + 0.5)
    return Test(float(whitened @ whitened) / size, size, dof)
