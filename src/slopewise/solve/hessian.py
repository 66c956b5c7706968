"""The Hessian X'AX + Q, for the rows' curvatures A: factored when it is small, else by passes."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from slopewise.arrays import Array, array_module
from slopewise.data.block import Block
from slopewise.solve import tuning
from slopewise.solve.basis import TAME_VIF, Axes, Basis, whiten
from slopewise.solve.problem import Curvature, Problem

#: Past this variance inflation, a direction's curvature is lost in rounding. It is then given the
#: inverse of this as a share of its columns' curvature, so that a slope along it is still followed.
LOST_VIF = 1e13
#: A step magnifies the rounding of a gradient by the variance inflation, harmless up to this.
TRUSTED_VIF = 1e10
#: Without a factor, each direction is taken to have at least this share of its columns' curvature.
MIN_CURVATURE = 1e-9
#: Without a factor, a column with no curvature at all would never move.
MIN_DAMPING = 1e-12
#: A row with less slope and curvature than this has been fitted perfectly.
SATURATED = 1e-7
MAX_CG_STEPS = 2000


class Hessian:
    """Of the rows of `problem`, which may be a sample of those being fitted."""

    #: Whether some direction has too little curvature for a short step to prove an optimum finite.
    faint = False
    #: Whether its sums are in single precision.
    float32 = False

    def __init__(self, problem: Problem, curvature: Curvature, basis: Basis | None = None) -> None:
        """`basis` has the independent axes that it works in, if those have been looked for."""
        self.problem, self.curvature, self.basis = problem, curvature, basis

    @property
    def redundant(self) -> dict[int, list[int]]:
        """As in `Basis`. A method that needed none has stored no column as 0."""
        return self.basis.redundant if self.basis else {}

    def matvec(self, direction: Array) -> Array:
        design, curvature, float32 = self.problem.design, self.curvature, self.float32

        def on_block(block: Block) -> Array:
            values, block = curvature(block), block.float32() if float32 else block
            return block.rmatvec(curvature.times(values, block.matvec(direction)))

        return design.rows.reduce(on_block) / design.weight + self.problem.penalty.matvec(direction)

    def solve(self, gradient: Array) -> Array:
        raise NotImplementedError

    def inverse_form(self, gradient: Array) -> float:
        """g'H⁻¹g, or without a factor a bound on it."""
        centre, least = self.diagonal_bound
        centred = gradient - centre * gradient[:, :1]
        return float(np.vdot(centred, centred / least))

    @cached_property
    def diagonal_bound(self) -> tuple[Array, Array]:
        """The columns' centres, and a diagonal that is taken to lie below H on centred columns."""
        return self._typical[0], self._floored(self._typical[1])

    @cached_property
    def _typical(self) -> tuple[Array, Array]:
        design = self.problem.design
        mean, square = design.moments
        variance = np.append(1.0, np.where(design.spread > 0, design.spread**2, square))
        centre = np.append(0.0, mean * design.intercept)
        return centre, self.problem.typical_curvature * variance

    def _floored(self, diagonal: Array) -> Array:
        ridge = self.problem.penalty.ridge
        return np.maximum(MIN_CURVATURE * diagonal, 1e-300 if ridge is None else ridge + 1e-300)


class Cholesky(Hessian):
    """The inverse is RR', where R is `root` over the parameters and `inner` in the basis's axes.

    One R serves every output if it is short.
    """

    basis: Basis

    def __init__(
        self, problem: Problem, curvature: Curvature, basis: Basis, inner: Array, root: Array,
        float32: bool, faint: bool = False,
    ) -> None:  # fmt: skip
        self.problem, self.curvature, self.basis = problem, curvature, basis
        self.inner, self.root, self.float32, self.faint = inner, root, float32, faint

    @classmethod
    def of_gram(cls, problem: Problem) -> Cholesky:
        """With one curvature for all rows, as in least squares or at the intercept-only model."""
        basis = problem.basis
        curvature = Curvature(problem.loss, None, constant=basis.curvature)
        return cls(problem, curvature, basis, basis.inner, basis.root, basis.design.known.float32)

    @classmethod
    def at(
        cls, problem: Problem, curvature: Curvature, basis: Basis, float32: bool = False,
        floor: Array | None = None,
    ) -> Cholesky:  # fmt: skip
        """`floor` is the least that each entry of the diagonal may be."""
        outputs, axes, size = problem.outputs, basis.axes, len(basis.matrix)
        float32, raised = float32 and basis.max_vif < TAME_VIF, False
        matrix = without_shift(
            row_matrix(problem, axes, curvature, float32), problem.design.classes
        )
        for k in range(outputs):
            own = matrix[k * size : (k + 1) * size, k * size : (k + 1) * size]
            axes.add_penalty(own, problem.penalty)
            least = None if floor is None else floor[k, axes.columns]
            if least is not None and (own.diagonal() < least).any():
                np.fill_diagonal(own, np.maximum(own.diagonal(), least))
                raised = True
        inner, weak, max_vif = whiten(matrix, LOST_VIF)
        if float32 and not max_vif < 10 * TAME_VIF:
            return cls.at(problem, curvature, basis, False, floor)
        if weak and basis.max_vif > TAME_VIF and basis.limit > TAME_VIF:
            # The columns have used up the digits that the curvature needs, so take better axes.
            basis = Basis(basis.design, basis.curvature, basis.penalty, TAME_VIF)
            return cls.at(problem, curvature, basis, False, floor)
        if weak:
            own, flat = matrix.diagonal(), inner[:, weak]
            own = np.where(own > 0, own, np.tile(basis.matrix.diagonal(), outputs))
            left = np.maximum((flat * (matrix @ flat)).sum(axis=0), 0)
            inner[:, weak] /= np.sqrt(left + own @ flat**2 / LOST_VIF)
        root, faint = lift(axes, inner, outputs), raised or bool(weak)
        if problem.may_separate and not faint:
            squares = np.tile(basis.design.gram.diagonal(), outputs)
            faint = problem.typical_curvature * np.dot(squares, root * root).max() > TRUSTED_VIF
        return cls(problem, curvature, basis, inner, root, float32, faint)

    def is_exact(self, problem: Problem, theta: Array) -> bool:
        here = problem.loss.quadratic or self.curvature.theta is theta
        return here and self.problem is problem and not (self.float32 or self.curvature.damping)

    def solve(self, gradient: Array) -> Array:
        rows = gradient.reshape(-1, len(self.root))
        return np.dot(np.dot(rows, self.root), self.root.T).reshape(gradient.shape)

    def inverse_form(self, gradient: Array) -> float:
        whitened = np.dot(gradient.reshape(-1, len(self.root)), self.root)
        return float(np.vdot(whitened, whitened))


class Diagonal(Hessian):
    """As if the centred columns were uncorrelated, and all rows of the typical curvature."""

    def solve(self, gradient: Array) -> Array:
        centre, diagonal = self._typical
        step = (gradient - centre * gradient[:, :1]) / (
            diagonal + self.problem.penalty.diagonal() + 1e-300
        )
        step[:, 0] -= step @ centre
        return step

    def inverse_form(self, gradient: Array) -> float:
        return float(np.vdot(gradient, self.solve(gradient)))


class MatrixFree(Hessian):
    """Known only by its products, each a pass, and inverted by conjugate gradients."""

    #: Each solve takes many passes, which an active-set method does better to spend on a new model.
    rounds = 3

    def __init__(
        self, problem: Problem, curvature: Curvature, enough: float, floor: Array | None = None
    ) -> None:
        """A solve that gains no more than `enough` may be the last, and is done with care."""
        self.problem, self.curvature, self.enough = problem, curvature, enough
        design, classes = problem.design, problem.design.classes

        spent = problem.may_separate and SATURATED * min(problem.typical_curvature, 1.0)
        self.whitener = self.basis = None
        if not problem.wide and problem.penalty.l1 is None:
            self.whitener, self.basis = Cholesky.of_gram(problem), problem.basis
            pays = classes >= tuning.FLOAT32_PRODUCT_CLASSES and not problem.may_separate
            self.float32 = self.whitener.float32 and pays

        def moments(block: Block) -> tuple[Any, ...]:
            values, block = curvature(block), block.float32() if self.float32 else block
            own = values * (1 - values) if classes else values
            return *block.moments(own), (values < spent).sum() if spent else 0

        sums, squares, faint = (values / design.weight for values in design.rows.reduce(moments))
        self.faint = bool(faint)
        self.diagonal = squares + problem.penalty.diagonal()
        self.raised = 0.0 if floor is None else np.maximum(floor - self.diagonal, 0.0)
        # The preconditioner is the diagonal for centred columns, or all lean on the intercept.
        centre = design.intercept * sums / np.maximum(sums[:, :1], 1e-300)
        centre[:, 0] = 0.0
        spread = self.diagonal - centre * sums
        varies = spread > 1e-13 * squares
        least = self._floored(np.where(varies, spread, squares))
        least[:, 0] = squares[:, 0] + 1e-300
        varies[:, 0] &= design.intercept
        self.inverse = varies / np.where(varies, spread + self.raised, 1.0)
        self.centre = centre
        if problem.penalty.l1 is None:  # or else it is the same as for the columns left out
            self.diagonal_bound = centre, least

    def _precondition(self, residual: Array, free: Any) -> Array:
        if self.whitener:
            return self.whitener.solve(residual)
        scaled = (residual - self.centre * residual[:, :1]) * self.inverse * free
        scaled[:, 0] -= (self.centre * scaled).sum(axis=1)
        return scaled

    def solve(self, gradient: Array, free: Any = 1.0) -> Array:
        """For the parameters that `free` marks, with the others held.

        Conjugate gradients understate the gain until they converge. So a small gain is pursued
        until the residual cannot hide much more, or where it may hide a run to infinity, further.
        """
        step, residual = np.zeros_like(gradient), gradient * free
        direction = scaled = self._precondition(residual, free)
        first = size = float(np.vdot(residual, scaled))
        for _ in range(MAX_CG_STEPS):
            gain = 0.5 * np.vdot(gradient, step)
            if size <= first * (1e-3 if gain > self.enough else 1e-12):
                break
            bounded = gain <= self.enough and not self.problem.may_separate
            if bounded and gain + 0.5 * self.inverse_form(residual) <= self.enough:
                break
            product = (self.matvec(direction) + self.raised * direction) * free
            curved = float(np.vdot(direction, product))
            if not curved > 1e-20 * size:
                return step if step.any() else direction
            step += size / curved * direction
            residual = residual - size / curved * product
            scaled = self._precondition(residual, free)
            size, before = float(np.vdot(residual, scaled)), size
            direction = scaled + size / before * direction
        return step


def row_matrix(
    problem: Problem, axes: Axes, factors: Callable[[Block], Array], float32: bool = False
) -> Array:
    """The mean of factor·xx'. For softmax, two classes are coupled by their factors' product."""
    design, classes = problem.design, problem.design.classes
    pairs = list(combinations(range(classes), 2))

    def on_block(block: Block) -> tuple[Array, ...]:
        shares, block = factors(block), block.float32() if float32 else block
        if not classes:
            return (axes.gram(block, shares[0]),)
        return tuple(axes.gram(block, shares[a] * shares[b]) for a, b in pairs)

    def jointly(block: Block) -> Array:
        """All pairs in one product, which is twice the work but a single call."""
        columns = block.matvec(axes.lift(np.eye(len(axes.columns))).T)
        columns *= np.sqrt(block.weigh(array_module(block.y).ones(len(block))))
        shares = factors(block)
        if float32:  # without numbers so small that they are slow
            columns, shares = (
                columns.astype(np.float32),
                (shares * (shares > 1e-15)).astype(np.float32),
            )
        total = array_module(block.y).zeros((classes * len(columns),) * 2)
        for rows in (slice(start, start + 2000) for start in range(0, len(block), 2000)):
            joint = (shares[:, None, rows] * columns[:, rows]).reshape(len(total), -1)
            total += np.dot(joint, joint.T)
        return total

    if not classes:
        return design.rows.reduce(on_block)[0] / design.weight
    size, own = len(axes.columns), np.arange(classes)
    if size < tuning.JOINT_GRAM_COLUMNS and classes >= tuning.JOINT_GRAM_CLASSES:
        matrix = -design.rows.reduce(jointly).reshape(classes, size, classes, size)
        matrix[own, :, own] = 0.0
    else:
        matrix = np.zeros((classes, size, classes, size))
        for (a, b), gram in zip(pairs, design.rows.reduce(on_block), strict=True):
            matrix[a, :, b] = matrix[b, :, a] = -gram
    matrix[own, :, own] = -matrix.sum(axis=2)  # p(1 − p) as a sum, so that a sure row keeps it
    return matrix.reshape(classes * size, classes * size) / design.weight


def without_shift(matrix: Array, classes: int) -> Array:
    """Softmax ignores a shift common to all classes. Curvature there keeps steps clear of it."""
    if not classes:
        return matrix
    size = len(matrix) // classes
    own = np.einsum("aiaj->ij", matrix.reshape(classes, size, classes, size))
    return matrix + np.tile(own / classes**2, (classes, classes))


def lift(axes: Axes, vectors: Array, outputs: int) -> Array:
    if outputs == 1:
        return axes.lift(vectors)
    return np.vstack([axes.lift(part) for part in np.split(vectors, outputs)])


def damped_curvature(problem: Problem, theta: Array, damping: float) -> Curvature:
    """With at least `MIN_DAMPING`, for a loss that is damped."""
    return problem.curvature(theta, max(damping, MIN_DAMPING * problem.loss.damped))


def next_damping(problem: Problem, damping: float, length: float) -> float:
    """After a step was taken at `length`: one that had to be cut lacked curvature (Marquardt)."""
    if length < 0.3 and problem.loss.damped:
        return min(max(10 * damping, 1e-2), 1.0)
    return damping if length < 1 else damping / 10 * (damping > 1e-6)


def hessian_cost_in_passes(problem: Problem, outputs: int) -> float:
    design = problem.design
    entries = design.rows.storage.row_bytes / 8 + 1
    grams = max(outputs * (outputs - 1) / 2, 1) * entries / (30 * max(outputs / 3, 1))
    if entries < tuning.JOINT_GRAM_COLUMNS and outputs >= tuning.JOINT_GRAM_CLASSES:
        grams = min(grams, outputs * entries**2 / 400)  # a pass then goes to the exponentials
    factoring = (outputs * design.width) ** 3 / (30 * outputs * entries * design.count + 3e6)
    calls = 2e4 / (design.count * entries + 2e4)  # on a small table, Python's own time decides
    return 0.6 + grams + factoring + calls
