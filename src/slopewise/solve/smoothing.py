"""Choosing the strength of every curve's and pool's penalty, by restricted maximum likelihood.

With Q = Σ λS, the Hessian H, n rows and the dispersion φ, the update of Wood and Fasiolo (2017) is

    λ ← λ · (tr Q⁻¹S − tr H⁻¹S) · φ / (n·θ'Sθ)

It is repeated on a quadratic model of the cost, which for least squares takes no further pass.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from slopewise import progress
from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.data.threads import import_linear_algebra
from slopewise.penalties import Penalty, Quadratic, Smooth
from slopewise.solve.curvature import Curvature
from slopewise.solve.hessian import Schur
from slopewise.solve.methods import line_search
from slopewise.solve.problem import Point, Problem

#: The updates may take about this many operations, but number at least and at most so many.
WORK, MIN_UPDATES, MAX_UPDATES = 4e9, 8, 200
#: They end once no term's effective degrees of freedom change by this much.
SETTLED = 2e-3
#: The model is made anew for as long as its step promises more than this many nats.
STALE = 0.3
#: A strength stays within these multiples of that at which the penalty weighs as much as the rows.
WEAKEST, STRONGEST = 1e-8, 1e6
#: While the update keeps its direction, it is raised to a power that grows by this factor, up to a
#: limit. It changes λ by at most so much.
HASTE, MAX_HASTE, MAX_CHANGE = 1.7, 20.0, 30.0


class Smoothed(NamedTuple):
    problem: Problem
    theta: Array
    #: Of each term: its effective degrees of freedom, and for a pool its effects' deviation.
    edf: Array
    spread: Array
    #: The degrees of freedom of the whole fit.
    total: float
    dispersion: float


class _Inverse(NamedTuple):
    solve: Callable[[Array], Array]
    #: The block of H⁻¹ for some parameters, or only its diagonal if that is all that is asked for.
    block: Callable[[slice, bool], Array]


@dataclass
class QuadraticModel:
    """The cost about `point`. Each class of softmax has a matrix of its own, as if they were
    uncoupled, which costs a K-th of the pass and a K²-th of the factoring."""

    problem: Problem
    theta: Array
    cost: float
    gradient: Array
    matrices: list[Array] | Schur
    #: The mean of slope², over that of the curvature.
    ratio: float

    @classmethod
    def at(cls, problem: Problem, theta: Array) -> QuadraticModel:
        design, loss, classes = problem.design, problem.loss, problem.design.classes
        curvature = problem.curvature(theta, 0.01 * loss.damped)

        def sums(block: Block) -> tuple[Any, ...]:
            _, cost, slope = block.evaluate(loss, theta)
            values = curvature(block)
            values = values * (1 - values) * (classes / (classes - 1)) if classes else values
            grams = () if design.eliminated or loss.quadratic else tuple(map(block.gram, values))
            return (
                cost,
                block.rmatvec(slope),
                block.total(slope**2).sum(),
                block.total(values).sum(),
                grams,
            )

        cost, gradient, squares, curved, grams = design.rows.reduce(sums)
        matrices: Any = (
            [2 * design.gram]
            if loss.quadratic and not design.eliminated
            else [design.averaged(one) for one in grams]
        )
        if design.eliminated:
            constant = Curvature(loss, None, constant=2.0)
            matrices = Schur(problem, constant if loss.quadratic else curvature)
        gradient = design.averaged(gradient)
        gradient[:, 0] *= design.intercept
        return cls(
            problem, theta, cost.item() / design.weight, gradient, matrices, squares / curved
        )

    def diagonal(self) -> Array:
        if not isinstance(schur := self.matrices, Schur):
            return np.mean([one.diagonal() for one in schur], axis=0)
        diagonal = np.empty(self.theta.shape[1])
        diagonal[schur.others], diagonal[schur.levels] = (
            schur.sums.gram.diagonal(),
            schur.coupling[:, 0],
        )
        return diagonal

    def inverses(self, penalty: Penalty) -> list[_Inverse]:
        if isinstance(schur := self.matrices, Schur):
            problem = self.problem.changed(penalty=penalty)
            return [_of_schur(Schur(problem, schur.curvature, sums=schur.sums))]
        added = penalty.matrix()
        return [_of_matrix(one + added, self.problem.design.intercept) for one in schur]


def _of_matrix(matrix: Array, intercept: bool) -> _Inverse:
    lapack = import_linear_algebra("scipy.linalg.lapack")
    # A little on the diagonal lets redundant columns through, and a lot holds the intercept at 0.
    diagonal = matrix.diagonal() * (1 + 1e-11) + (matrix.diagonal() == 0)
    diagonal[0] *= 1.0 if intercept else 1e30
    np.fill_diagonal(matrix, diagonal)
    factor = lapack.dpotrf(matrix.T, lower=True, clean=True, overwrite_a=True)[0]
    root = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]

    def block(own: slice, diagonal: bool) -> Array:
        columns = root[own.start :, own]
        return np.einsum("ij,ij->j", columns, columns) if diagonal else columns.T @ columns

    return _Inverse(lambda gradient: root @ gradient @ root, block)


def _of_schur(schur: Schur) -> _Inverse:
    """Of the levels' own D⁻¹, only that of the diagonal is taken, which is exact for one column."""
    own = np.zeros(len(schur.root))
    own[schur.levels] = 1 / np.maximum(schur.system.diagonal, 1e-300)

    def block(places: slice, diagonal: bool) -> Array:
        rows = schur.root[places]
        return np.vecdot(rows, rows) + own[places] if diagonal else rows @ rows.T

    return _Inverse(lambda gradient: schur.solve(gradient[None])[0], block)


def penalty_at(problem: Problem, strengths: list[Array]) -> Penalty:
    blocks = [
        Quadratic(one.parameters, sum(s * m for s, m in zip(own, one.matrices, strict=True)), 1.0)  # type: ignore[arg-type]
        for one, own in zip(problem.design.smooths, strengths, strict=True)
    ]
    return Penalty(problem.design.width + 1, None, blocks)


def _parts(
    smooths: Sequence[Smooth],
    penalty: Penalty,
    strengths: list[Array],
    inverses: list[_Inverse],
    theta: Array,
) -> tuple[list[Array], list[Array]]:
    """For each term and each of its strengths: the degrees of freedom λ·(tr Q⁻¹S − tr H⁻¹S), and
    λ·θ'Sθ. Softmax has one output fewer than classes."""
    free = 1 - 1 / len(theta) or 1.0
    freedoms, sizes = [], []
    for (own, matrices), (_, whole, _), values in zip(
        smooths, penalty.blocks, strengths, strict=True
    ):
        diagonal, coef = whole.ndim == 1, theta[:, own]
        prior = 1 / whole if diagonal else np.linalg.inv(whole)
        learnt = len(theta) * prior - sum(inverse.block(own, diagonal) for inverse in inverses)
        freedoms.append(free * values * np.maximum([np.vdot(learnt, one) for one in matrices], 0))
        sizes.append(
            values * [np.vdot(coef, coef * one if diagonal else coef @ one) for one in matrices]
        )
    return freedoms, sizes


def smooth(problem: Problem, effort: float = 1.0) -> Smoothed:
    """The problem with its penalty, and a point near its optimum. Less `effort` is less exact."""
    design, loss, count = problem.design, problem.loss, problem.design.observations
    model = QuadraticModel.at(problem, problem.start)
    diagonal = model.diagonal()
    evens = [
        np.array(
            [
                diagonal[own].mean() / np.mean(one if one.ndim == 1 else one.diagonal())
                for one in matrices
            ]
        )
        + 1e-100
        for own, matrices in design.smooths
    ]
    strengths, trends = [0.3 * one for one in evens], [0 * one for one in evens]
    outputs = max(design.classes - 1, 1)
    plain = (
        design.width + design.intercept - sum(own.stop - own.start for own, _ in design.smooths)
    ) * outputs
    work = problem.outputs * len(design.others) ** 3 + 1e5 * len(evens)
    updates, edf = (
        int(np.clip(effort * WORK / work, effort * MIN_UPDATES, MAX_UPDATES)),
        np.zeros(len(evens)),
    )
    for update in range(updates + 1):
        progress.tell(stage="Choosing each term's smoothness", share=update / updates)
        penalty = penalty_at(problem, strengths)
        inverses = model.inverses(penalty)
        gradient = model.gradient + penalty.matvec(model.theta)
        step = np.array(
            [inverse.solve(row) for inverse, row in zip(inverses, gradient, strict=True)]
        )
        step -= step.mean(axis=0) * bool(design.classes)
        theta, gain = model.theta - step, float(np.vdot(gradient, step)) / 2
        held = problem.changed(penalty=penalty)
        ratio = model.ratio
        if loss.quadratic:  # the cost at the model's minimum
            objective = model.cost + penalty.value(model.theta).item() - gain
            ratio = 2 * max(objective - penalty.value(theta).item(), 1e-12 * model.cost)
        elif stale := gain * count > STALE * (1.0 if loss.classifies else ratio) / effort**2:
            start = Point(
                model.theta, model.cost, model.cost + penalty.value(model.theta).sum(), gradient
            )
            theta = (line_search.by_slopes(held, start, step)[0] or start).theta
            model = QuadraticModel.at(problem, theta) if update < updates else model
            ratio = model.ratio
        freedoms, sizes = _parts(design.smooths, penalty, strengths, inverses, theta)
        before, edf = edf, np.array([one.sum() for one in freedoms])
        total = plain + edf.sum()
        dispersion = 1.0 if loss.classifies else ratio * count / max(count - total, 0.05 * count)
        settled = np.abs(edf - before).max(initial=0) < SETTLED / effort**4 and (
            loss.quadratic or not stale
        )
        if update == updates or settled:
            break
        for k, even in enumerate(evens):
            change = np.log(
                (freedoms[k] * dispersion + 1e-300) / (count * np.abs(sizes[k]) + 1e-300)
            )
            change = np.where(freedoms[k] > 1e-9, change, 0.0)
            # A trend has the sign of the last change, and the size of the power that it had.
            power = np.where(
                change * trends[k] > 0, np.minimum(HASTE * abs(trends[k]), MAX_HASTE), 1
            )
            change, trends[k] = change * power, np.sign(change) * power
            strengths[k] = strengths[k] * np.exp(
                np.clip(change, -np.log(MAX_CHANGE), np.log(MAX_CHANGE))
            )
            strengths[k] = np.clip(strengths[k], WEAKEST * even, STRONGEST * even)
    spread = np.sqrt([dispersion / count / own[0] for own in strengths])
    return Smoothed(held, theta, edf, spread, float(total), float(dispersion))


def refitted(found: Smoothed, penalty: Penalty) -> Smoothed:
    """The same under other strengths for its curves."""
    problem, smooths, blocks = found.problem, found.problem.design.smooths, penalty.blocks
    inverses = QuadraticModel.at(problem, found.theta).inverses(penalty)
    whole = tuple(
        one._replace(matrices=[block.matrix]) for one, block in zip(smooths, blocks, strict=True)
    )
    edf = np.concatenate(
        _parts(whole, penalty, [np.ones(1)] * len(whole), inverses, found.theta)[0]
    )
    return found._replace(
        problem=problem.changed(penalty=penalty), edf=edf,
        total=found.total + edf.sum() - found.edf.sum(),
    )  # fmt: skip
