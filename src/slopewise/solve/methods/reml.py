"""The restricted likelihood (REML) as a function of the strengths λ of a penalty Q = Σ λS.

With the Hessian H, the penalised optimum θ, n rows and the dispersion φ, each strength has

    edf = λ·tr((Q⁻¹ − H⁻¹)·S),        size = λ·θ'Sθ·n/φ.

The slope of the restricted log-likelihood in log λ is (edf − size)/2, so at its maximum
log(edf/size) = 0. Wood and Fasiolo (2017) add that logarithm to log λ, which is slow for a term
that is much shrunk. Newton's method for the same equation solves C·step = size·log(edf/size). For
two penalties P = λS and P̃ = λ̃S̃,

    C = tr(Q⁻¹PQ⁻¹P̃ − H⁻¹PH⁻¹P̃)·r·r̃ − 2·(Pθ)'H⁻¹(P̃θ)·n/φ,        with r = √(size/edf).

Those traces would take the whole of H⁻¹, so they are used only among the penalties of one term.
Elsewhere C is the average information (Gilmour, Thompson and Cullis, 1995), which has the same
expectation and takes only solves:

    C = (Pθ)'(Q⁻¹ − H⁻¹)(P̃θ)·n/φ.

Nothing here reads the rows.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from slopewise.arrays import Array
from slopewise.penalties import Penalty, Quadratic, Smooth
from slopewise.solve.hessian import Factored

#: A strength starts at this multiple of that at which its penalty weighs as much as the rows, and
#: stays between the other two. Beyond them, rounding would take over Q or H.
FIRST_STRENGTH = 0.3
MIN_STRENGTH = 1e-8
MAX_STRENGTH = 1e6
#: The most that one step changes log λ by.
MAX_LOG_STEP = math.log(30)
#: A trust region halves after an overshoot, and grows by this otherwise. That is less than 2, so
#: that a cycle dies out.
RADIUS_GROWTH = 1.8
#: An edf or a size below this is rounding.
MIN_EDF = 1e-12
#: Of C, scaled to a diagonal of ones. Where two penalties act alike, it would be near 0.
MIN_EIGENVALUE = 0.1


class Derivatives(NamedTuple):
    """Of each strength, and C for each pair of them."""

    edf: Array
    sizes: Array
    curvature: Array


class SmoothPenalties:
    """The matrices S of all the curves and pools. Their strengths are one array, term by term."""

    def __init__(self, smooths: Sequence[Smooth], parameters: int) -> None:
        self.parameters = parameters
        ends = list(accumulate((len(smooth.matrices) for smooth in smooths), initial=0))
        self.first_strengths = np.array(ends[:-1], int)
        self._terms = [
            _Term(smooth.parameters, slice(*pair), np.array(smooth.matrices))
            for smooth, pair in zip(smooths, pairwise(ends), strict=True)
        ]

    def by_term(self, values: Array) -> Array:
        """The sum over each term's strengths."""
        return np.add.reduceat(values, self.first_strengths)

    def balancing_strengths(self, diagonal: Array) -> Array:
        """Those at which each matrix has the same trace as the rows' Hessian has in its term."""
        strengths = []
        for term in self._terms:
            for matrix in term.matrices:
                if term.is_diagonal:
                    trace = matrix.sum()
                else:
                    trace = matrix.trace()
                strengths.append(diagonal[term.parameters].sum() / trace)
        return np.maximum(strengths, 1e-100)  # a term may have no rows at all

    def penalty(self, strengths: Array) -> Penalty:
        """Q, with one block for each term."""
        blocks = []
        for term in self._terms:
            matrix = np.einsum("i,i...->...", strengths[term.strengths], term.matrices)
            blocks.append(Quadratic(term.parameters, matrix, 1.0))
        return Penalty(self.parameters, None, blocks)

    def derivatives(
        self, strengths: Array, hessians: list[Factored], theta: Array, precision: float
    ) -> Derivatives:
        """From each output's Hessian under the `penalty` of these strengths. `precision` is n/φ.

        All is worked out for the matrices S, and multiplied by the strengths at the end.
        """
        outputs, count = len(theta), len(strengths)
        gradients = np.zeros((count, outputs, self.parameters))  # Sθ
        for term in self._terms:
            gradients[term.strengths, :, term.parameters] = term.times(theta[:, term.parameters])
        sizes = precision * np.dot(gradients.reshape(count, theta.size), theta.ravel())
        posterior_forms = np.zeros((count, count))  # (Sθ)'H⁻¹(S̃θ)·n/φ
        for output, hessian in enumerate(hessians):
            posterior_forms += precision * hessian.inverse_products(gradients[:, output])

        free_share = max(outputs - 1, 1) / outputs  # softmax ignores one shift
        edf = np.empty(count)
        curvature = -posterior_forms
        for term, block in zip(self._terms, hessians[0].problem.penalty.blocks, strict=False):
            span = term.strengths
            if len(term.matrices) == 1:
                edf[span] = free_share * term.single_trace(strengths[span.start], hessians)
                curvature[span, span] += sizes[span] / strengths[span]  # Q⁻¹S is I/λ
                continue
            traces, pair_traces = term.traces(block.matrix, hessians)
            edf[span] = free_share * traces
            rounding = MIN_EDF / strengths[span]
            ratios = np.sqrt(np.maximum(sizes[span], rounding) / np.maximum(edf[span], rounding))
            curvature[span, span] += free_share * pair_traces * ratios * ratios[:, None]
            curvature[span, span] -= posterior_forms[span, span]
        return Derivatives(
            edf=np.maximum(strengths * edf, MIN_EDF),
            sizes=np.maximum(strengths * sizes, MIN_EDF),
            curvature=curvature * strengths * strengths[:, None],
        )


class _Term(NamedTuple):
    parameters: slice
    strengths: slice
    #: A stack of its matrices S, or of their diagonals.
    matrices: Array

    @property
    def is_diagonal(self) -> bool:
        return self.matrices.ndim == 2

    def times(self, coefficients: Array) -> Array:
        """Sθ, as (matrices, outputs, parameters)."""
        if self.is_diagonal:
            return self.matrices[:, None] * coefficients
        return coefficients @ self.matrices

    def single_trace(self, strength: float, hessians: list[Factored]) -> float:
        """tr((Q⁻¹ − H⁻¹)·S) over all outputs, where its block of Q is strength·S alone."""
        (matrix,) = self.matrices
        trace = len(hessians) * len(matrix) / strength
        for hessian in hessians:
            if self.is_diagonal:
                trace -= np.vdot(hessian.inverse_diagonal(self.parameters), matrix)
            else:
                trace -= np.vdot(hessian.inverse_block(self.parameters), matrix)
        return float(trace)

    def traces(self, block: Array, hessians: list[Factored]) -> tuple[Array, Array]:
        """Over all outputs: tr((Q⁻¹ − H⁻¹)·S) of each S, and tr(Q⁻¹SQ⁻¹S̃ − H⁻¹SH⁻¹S̃) of each pair.

        The second is tr((Q⁻¹ − H⁻¹)·S·(Q⁻¹ + H⁻¹)·S̃), which keeps its digits as the two meet.
        """
        if self.is_diagonal:
            return self._diagonal_traces(block, hessians)
        prior = np.linalg.inv(block)
        traces = pair_traces = np.zeros(())
        for hessian in hessians:
            posterior = hessian.inverse_block(self.parameters)
            differences = (prior - posterior) @ self.matrices
            sums = self.matrices @ (prior + posterior)
            traces = traces + np.einsum("ipp->i", differences)
            pair_traces = pair_traces + np.einsum("ipq,jpq->ij", differences, sums)
        return traces, pair_traces

    def _diagonal_traces(self, block: Array, hessians: list[Factored]) -> tuple[Array, Array]:
        """The pairs' traces leave out what H⁻¹ has off its diagonal. They only shape a step."""
        prior = 1 / block
        posteriors = np.array([hessian.inverse_diagonal(self.parameters) for hessian in hessians])
        differences = (prior - posteriors).sum(axis=0)
        squares = (prior**2 - posteriors**2).sum(axis=0)
        return self.matrices @ differences, (self.matrices * squares) @ self.matrices.T


class StrengthSearch:
    """The strengths so far, and how far the next step may take each of them."""

    def __init__(self, balancing_strengths: Array) -> None:
        log_balance = np.log(balancing_strengths)
        self._logs = log_balance + math.log(FIRST_STRENGTH)
        self._lowest = log_balance + math.log(MIN_STRENGTH)
        self._highest = log_balance + math.log(MAX_STRENGTH)
        self._last_step = np.zeros(len(log_balance))
        self._radius = np.full(len(log_balance), MAX_LOG_STEP)

    @property
    def strengths(self) -> Array:
        return np.exp(self._logs)

    def gains(self, derivatives: Derivatives) -> Array:
        """What a Newton step in each log λ alone promises the log-likelihood: slope·step/2.

        A term that is being shrunk to nothing has hardly any curvature, but its slope dies out like
        an exponential. So no step counts as more than 2.
        """
        edf, sizes, curvature = derivatives
        slopes = (edf - sizes) / 2
        steps = 2 * slopes / np.maximum(curvature.diagonal(), np.abs(slopes) + MIN_EDF)
        is_at_bound = np.where(slopes > 0, self._logs >= self._highest, self._logs <= self._lowest)
        return np.where(is_at_bound, 0.0, slopes * steps / 2)

    def step(self, derivatives: Derivatives, moving: Array) -> None:
        """Change the strengths that `moving` marks."""
        plain_step = np.log(derivatives.edf / derivatives.sizes)
        step = np.zeros_like(plain_step)
        if moving.any():
            curvature = derivatives.curvature[moving][:, moving]
            step[moving] = _newton_step(curvature, derivatives.sizes[moving], plain_step[moving])

        # A strength that has overshot goes back at most half way, or as far as the plain update.
        has_overshot = step * self._last_step < 0
        radius = np.where(has_overshot, np.abs(self._last_step) / 2, RADIUS_GROWTH * self._radius)
        self._radius = np.minimum(np.maximum(radius, np.abs(plain_step)), MAX_LOG_STEP)
        self._last_step = np.clip(step, -self._radius, self._radius)
        self._logs = np.clip(self._logs + self._last_step, self._lowest, self._highest)


def _newton_step(curvature: Array, sizes: Array, plain_step: Array) -> Array:
    """C⁻¹·size·plain_step, with C changed where that step would be huge or lead downhill."""
    sides = sizes * plain_step
    diagonal = np.maximum(curvature.diagonal(), np.abs(sides) / MAX_LOG_STEP)
    scale = 1 / np.sqrt(diagonal)
    correlation = curvature * scale * scale[:, None]
    np.fill_diagonal(correlation, 1.0)
    eigenvalues, vectors = np.linalg.eigh(correlation)
    eigenvalues = np.maximum(np.abs(eigenvalues), MIN_EIGENVALUE)
    return scale * (vectors @ ((scale * sides) @ vectors / eigenvalues))
