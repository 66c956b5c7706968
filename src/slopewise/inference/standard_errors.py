"""From the results of a fit to its `Inference`."""

from __future__ import annotations

__lazy_modules__ = [
    "slopewise.inference.penalised",
    "slopewise.inference.sandwich",
    "slopewise.solve.smoothing",
]

from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple, cast

import numpy as np

from slopewise.arrays import Array
from slopewise.encode.prepare import Prepared
from slopewise.errors import Notes
from slopewise.inference import covariance, withheld
from slopewise.inference.covariance import CLASSICAL, CLUSTERED, HC1, HC3, SERIAL, Covariance
from slopewise.inference.joint_tests import JointTests
from slopewise.inference.missing_variance import variance_parameters
from slopewise.inference.penalised import with_satterthwaite_dofs
from slopewise.inference.rank import Rank, rank_within_clusters
from slopewise.inference.results import MAX_KEPT, Inference, Statistics
from slopewise.inference.sandwich import Sandwich
from slopewise.inference.statistics import Dispersion, statistics_of
from slopewise.solve.design import Design
from slopewise.solve.loop import Result
from slopewise.solve.problem import MAX_FACTORED
from slopewise.solve.smoothing import Smoothed


class _NoStandardErrors(Exception):
    """Its message gives the reason."""


def infer(
    results: list[Result], smoothed: list[Smoothed], se: str, prepared: Prepared, notes: Notes
) -> Inference | None:
    """Inference for an unpenalised, exact fit, or None with a note that says why not."""
    try:
        estimator = _Estimator.of(results, smoothed, kind_of(se, prepared), prepared, notes)
        return estimator.inference()
    except _NoStandardErrors as reason:
        notes.append(f"No standard errors: {reason}.")
        return None


def kind_of(se: str, prepared: Prepared) -> str:
    """The kind of standard errors that the option `se` stands for."""
    encoding, loss = prepared.encoding, prepared.loss
    if se == HC1 and not loss.smooth:
        return HC3
    if se != "auto":
        return se
    if encoding.clusters:
        return CLUSTERED
    if encoding.time:
        return SERIAL
    # A row whose value is missing has a larger error than the others.
    has_unequal_variances = prepared.weighted or (loss.dispersed and encoding.markers)
    if loss.errors[0] == CLASSICAL and not has_unequal_variances:
        return CLASSICAL
    return HC3


class _Estimate(NamedTuple):
    """Of one target."""

    covariance: Covariance
    statistics: Statistics
    #: As in `Inference`.
    leverage_root: Array
    #: Marks the parameters that do not separate.
    is_finite: Array


@dataclass
class _Estimator:
    """What the targets of a fit have in common."""

    results: list[Result]
    smoothed: list[Smoothed]
    kind: str
    prepared: Prepared
    notes: Notes
    rank: Rank
    #: The observations less the coefficients, and the same for the sandwich's factor.
    residual_dof: float
    sandwich_dof: float

    @classmethod
    def of(
        cls,
        results: list[Result],
        smoothed: list[Smoothed],
        kind: str,
        prepared: Prepared,
        notes: Notes,
    ) -> _Estimator:
        problem, design = results[0].problem, results[0].problem.design
        if any(result.hessian is None and not result.cost for result in results):
            raise _NoStandardErrors("a target does not vary, so there is nothing to test")
        if not (problem.factorable or design.eliminated):
            raise _NoStandardErrors(f"they take at most {MAX_FACTORED:,} coefficients")

        hessian = results[0].any_factor()
        rank = Rank.of(hessian, smoothed)
        coefficients = rank.value
        if kind != CLASSICAL:
            coefficients *= design.free_scores
        residual_dof = float(design.observations - coefficients)
        if residual_dof <= 0 or not rank.value:
            raise _NoStandardErrors("the fit has as many coefficients as rows, or none")
        if kind != CLASSICAL and not hessian.root.size:
            raise _NoStandardErrors("the absorbed levels leave no coefficient to test")
        sandwich_dof = residual_dof
        if kind == CLUSTERED and design.absorbed:
            sandwich_dof += rank_within_clusters(hessian)
        return cls(results, smoothed, kind, prepared, notes, rank, residual_dof, sandwich_dof)

    def inference(self) -> Inference:
        estimates = []
        for result, smoothed in zip_longest(self.results, self.smoothed):
            estimates += self._estimates(result, smoothed)
        roots = np.concatenate([estimate.covariance.root for estimate in estimates])
        is_finite = np.concatenate([estimate.is_finite for estimate in estimates])
        inference = self._assembled(estimates, roots, is_finite)

        tests = JointTests(inference, self.results, roots, is_finite, self.rank.null_space)
        encoding = self.prepared.encoding
        inference.statistics[:] = tests.statistics(encoding, self.smoothed, self.residual_dof)
        return inference

    def _estimates(self, result: Result, smoothed: Smoothed | None) -> list[_Estimate]:
        """For each of the result's targets."""
        design, loss = result.problem.design, result.problem.loss
        weighted = self.prepared.weighted
        expected = hessian = covariance.expected_hessian(result)
        sandwich = None
        if self.kind != CLASSICAL:
            observed = covariance.observed_hessian(result, expected)
            if observed is None:
                raise _NoStandardErrors("the quantile sits on a value that many rows share")
            hessian = observed
            factors = self.prepared.encoding.groups.values()
            sandwich = Sandwich(result, hessian, self.sandwich_dof, factors)
        root = covariance.inverse_root(result, expected) / np.sqrt(design.weight)
        leverage_root = root
        if CLASSICAL not in loss.errors:  # leverage is then that of least squares
            leverage_root = root * np.sqrt(expected.curvature.constant)
        is_finite = withheld.finite_parameters(result)

        estimates = []
        dispersions = Dispersion.of_targets(result, self.residual_dof, weighted=weighted)
        for target, dispersion in enumerate(dispersions):
            scale = dispersion.scale
            if sandwich:
                found = sandwich.covariance(self.kind, target, scale)
            elif dispersion.is_estimated:
                found = Covariance(root * np.sqrt(scale), self.residual_dof)
            else:
                found = Covariance(root, dof=None)
            if smoothed:
                found = with_satterthwaite_dofs(found, result, hessian, smoothed.edf, scale)
            statistics = statistics_of(
                result, expected, self.rank.value, target, dispersion, self.notes, weighted=weighted
            )
            estimates.append(_Estimate(found, statistics, leverage_root, is_finite))
        return estimates

    def _assembled(self, estimates: list[_Estimate], roots: Array, is_finite: Array) -> Inference:
        """All but the joint tests."""
        design, loss = self.results[0].problem.design, self.results[0].problem.loss
        first = estimates[0].covariance
        dofs = None
        if first.dofs is not None:
            dofs = np.concatenate([cast(Array, estimate.covariance.dofs) for estimate in estimates])
        has_error = self._parameters_with_errors(is_finite, dofs)
        std_err = np.where(has_error, np.sqrt(np.vecdot(roots, roots)), np.nan)
        if dofs is not None:
            dofs = _over_listed_parameters(design, dofs)

        features = design.width - design.absorbed
        is_kept = len(design.others) > features and features * (design.classes or 1) <= MAX_KEPT
        covariance_root = null_space = leverage_root = noise = mean_weight = None
        if is_kept:
            covariance_root = roots
        if is_kept and len(self.rank.null_space):
            null_space = self.rank.null_space
        if is_kept and not design.absorbed:
            if self.kind != CLASSICAL and not design.classes:
                leverage_root = np.concatenate([estimate.leverage_root for estimate in estimates])
            if loss.quadratic and self.prepared.encoding.markers:
                indicators = self.prepared.encoding.markers
                noise = variance_parameters(self.results, indicators, self.residual_dof)
        if self.prepared.weighted:
            mean_weight = design.weight / design.observations

        return Inference(
            kind=self.kind,
            std_err=_over_listed_parameters(design, std_err),
            dof=first.dof,
            vif=_over_listed_parameters(design, np.append(np.nan, self.rank.vif))[1:],
            statistics=[estimate.statistics for estimate in estimates],
            covariance_root=covariance_root,
            dofs=dofs,
            null_space=null_space,
            leverage_root=leverage_root,
            noise=noise,
            mean_weight=mean_weight,
            groups=first.groups,
            lag=first.lag,
        )

    def _parameters_with_errors(self, is_finite: Array, dofs: Array | None) -> Array:
        """Marks them, and notes why the others have none."""
        result, encoding, notes = self.results[0], self.prepared.encoding, self.notes
        aliasing = withheld.aliasing_vectors(result, encoding, self.rank.null_space)
        is_identified = withheld.identified_parameters(result, aliasing, is_finite)
        withheld.note_eliminated(result, encoding, notes)
        withheld.note_aliased(result, encoding, aliasing, notes)
        if dofs is None:
            return is_identified
        has_small_sample = is_identified & ~np.isfinite(dofs)
        withheld.note_small_samples(result, encoding, has_small_sample, self.kind, notes)
        return is_identified & ~has_small_sample


def _over_listed_parameters(design: Design, values: Array) -> Array:
    """From the parameters that are not eliminated to all but the absorbed ones, by adding NaN."""
    listed = np.full((*values.shape[:-1], design.width - design.absorbed + 1), np.nan)
    listed[..., design.others] = values
    return listed
