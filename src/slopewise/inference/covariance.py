"""The kinds of standard errors, and the Hessians that every covariance starts from."""

from __future__ import annotations

__lazy_modules__ = ["slopewise.inference.density"]

from typing import NamedTuple, cast

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.inference.density import density_at
from slopewise.inference.projection import directions_of
from slopewise.solve.curvature import Curvature
from slopewise.solve.hessian import Factored, constant_hessian, factored_hessian
from slopewise.solve.loop import Result
from slopewise.solve.outcome import centred
from slopewise.solve.problem import TINY

CLASSICAL = "classical"
HC1 = "robust"
HC3 = "HC3"
CLUSTERED = "clustered"
SERIAL = "Newey–West"
KINDS = CLASSICAL, HC1, HC3, CLUSTERED, SERIAL


class Information(Curvature):
    """The curvature to be expected if the model is true."""

    def __call__(self, block: Block, keep: bool = True) -> Array:
        scores, _, slope = block.evaluate(self.loss, cast(Array, self.theta), keep)
        return self.loss.information(scores, block.y, slope)


class Covariance(NamedTuple):
    """Of one target's estimates."""

    #: C of the covariance CC', as (outputs, parameters not eliminated, rank) in the data's units.
    root: Array
    #: Degrees of freedom, or None for the normal distribution.
    dof: float | None
    #: The same for each coefficient if they differ. NaN where its effective sample is too small.
    dofs: Array | None = None
    #: The number of clusters of each way or of times, and the longest lag.
    groups: tuple[int, ...] = ()
    lag: int | None = None


def expected_hessian(result: Result) -> Factored:
    """The Fisher information. Under a robust loss of the error alone, every row counts alike."""
    problem, loss = result.problem, result.problem.loss
    if loss.shift_invariant and not loss.quadratic:
        return constant_hessian(problem, result.hessian)
    if loss.canonical:
        return result.exact_hessian()
    return factored_hessian(problem, Information(loss, result.theta), result.hessian)


def observed_hessian(result: Result, expected: Factored) -> Factored | None:
    """The bread of a sandwich. None if a quantile sits on a tie."""
    loss = result.problem.loss
    if loss.canonical:
        return expected
    if loss.smooth:
        return result.exact_hessian()
    density = density_at(result)
    if density is None:
        return None
    return factored_hessian(result.problem, density, result.hessian)


def inverse_root(result: Result, hessian: Factored) -> Array:
    """R, with H⁻¹ = RR', in the shape and units of `Covariance.root`."""
    design = result.problem.design
    directions = design.restore(directions_of(hessian), direction=True)
    directions = centred(directions, result.problem, result.separation)
    return directions[..., design.others].transpose(1, 2, 0)


def mean_pearson_squares(result: Result) -> Array:
    """The mean of slope² / information for each target, which estimates the dispersion."""
    loss, theta, design = result.problem.loss, result.theta, result.problem.design
    if loss.quadratic:
        return 2 * result.costs()

    def on_block(block: Block) -> Array:
        scores, _, slope = block.evaluate(loss, theta)
        return block.total(slope * slope / (loss.information(scores, block.y, slope) + TINY))

    means = design.rows.reduce(on_block) / design.weight
    if design.classes:
        return means.sum(keepdims=True) / design.free_scores
    return means
