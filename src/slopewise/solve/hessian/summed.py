"""X'AX, summed once and then factored under one penalty after another."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from slopewise.arrays import Array
from slopewise.penalties import Penalty
from slopewise.solve.basis import Basis
from slopewise.solve.curvature import Curvature
from slopewise.solve.hessian.base import Factored
from slopewise.solve.hessian.cholesky import Cholesky
from slopewise.solve.hessian.dense_sums import sum_by_class, sum_dense
from slopewise.solve.hessian.level_sums import sum_levels
from slopewise.solve.hessian.schur import Schur
from slopewise.solve.problem import Problem
from slopewise.solve.redundancy import Independent


class SummedHessian(ABC):
    """The penalties must all act on the same parameters, since the first of them tells which
    columns are independent."""

    def __init__(self, problem: Problem, curvature: Curvature) -> None:
        self.problem = problem
        self.set_curvature(curvature)

    @abstractmethod
    def set_curvature(self, curvature: Curvature) -> None:
        """Sum it anew, which takes a pass."""

    @abstractmethod
    def diagonal(self) -> Array:
        """That of X'AX, or of the Gram matrix at the typical curvature."""

    @abstractmethod
    def factored(self, penalty: Penalty) -> list[Factored]:
        """A Hessian for each output.

        Softmax's classes are taken to be uncoupled, as `sum_by_class` states, which costs a K-th of
        the pass and a K²-th of the factoring.
        """


def summed_hessian(problem: Problem, curvature: Curvature) -> SummedHessian:
    if problem.design.eliminated:
        return _EliminatedSums(problem, curvature)
    return _DenseSums(problem, curvature)


class _DenseSums(SummedHessian):
    """They are in the axes of a basis, so the pass waits for the first penalty."""

    _basis: Basis | None = None

    def set_curvature(self, curvature: Curvature) -> None:
        self._curvature = curvature
        self._matrices: list[Array] = []

    def diagonal(self) -> Array:
        return self.problem.typical_curvature * self.problem.design.gram.diagonal()

    def factored(self, penalty: Penalty) -> list[Factored]:
        penalised = self.problem.changed(penalty=penalty)
        curvature = self._curvature
        if self._basis is None:
            self._basis = penalised.basis
            if curvature.theta is None:  # then the basis has the factor already
                return [Cholesky.of_gram(penalised)] * penalised.outputs
        basis = self._basis
        if not self._matrices:
            self._matrices = self._sum(basis)
        return [Cholesky.of_sums(penalised, curvature, basis, sums) for sums in self._matrices]

    def _sum(self, basis: Basis) -> list[Array]:
        design, curvature = self.problem.design, self._curvature
        if curvature.theta is None:
            return [curvature.constant * basis.gram] * self.problem.outputs
        if design.classes:
            return sum_by_class(design, basis.axes, curvature)
        return [sum_dense(design, basis.axes, curvature)]


class _EliminatedSums(SummedHessian):
    _independent: Independent | None = None

    def set_curvature(self, curvature: Curvature) -> None:
        self._curvature = curvature
        self._sums = sum_levels(self.problem, curvature)

    def diagonal(self) -> Array:
        design = self.problem.design
        diagonal = np.empty(design.width + 1)
        diagonal[design.others] = self._sums.gram.diagonal()
        for features, sums in zip(design.eliminated, self._sums.by_level, strict=True):
            diagonal[1:][features] = sums[1:, 0]
        return diagonal

    def factored(self, penalty: Penalty) -> list[Factored]:
        penalised = self.problem.changed(penalty=penalty)
        hessian = Schur(penalised, self._curvature, self._independent, sums=self._sums)
        self._independent = hessian.independent
        return [hessian]
