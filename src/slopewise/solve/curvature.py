"""The Hessian of a problem: formed and factored when it is small, applied by passes when not."""

from __future__ import annotations

from collections.abc import Callable
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.solve.basis import TAME_GROWTH, Axes, Basis, whiten
from slopewise.solve.problem import Problem

#: Past this variance inflation a direction's curvature is lost in rounding. It is then given this
#: share of the curvature that it has at the start, so that a slope along it is still followed.
MAX_GROWTH = 1e13
FLAT = 1e-10
#: A step magnifies the rounding of a gradient by the variance inflation, harmless up to this.
MAX_TRUSTED = 1e10
MAX_CG_STEPS = 2000
RARE_STEP = 6.0


def curvatures(problem: Problem, theta: Array) -> Callable[[Block], Array]:
    """The function that gives the loss's second derivative in each row of a block."""
    loss = problem.loss

    def on_block(block: Block) -> Array:
        scores, _, slope = block.fitted(loss, theta)
        return loss.curvature(scores, block.y, slope)

    return on_block


def restraint(problem: Problem, gradient: Array) -> Array | None:
    """The least curvature that keeps a rare level's step below `RARE_STEP`.

    Far out, the loss is straight and Newton's step huge, yet it would hardly show in the cost.
    """
    return None if problem.rare is None else problem.rare * np.abs(gradient) / RARE_STEP


def row_matrix(
    problem: Problem, axes: Axes, factors: Callable[[Block], Array], rough: bool = False
) -> Array:
    """The mean of factor·xx'. For softmax, two classes are coupled by their factors' product."""
    design, classes = problem.design, problem.design.classes
    pairs = list(combinations(range(classes), 2))

    def on_block(block: Block) -> tuple[Array, ...]:
        shares, block = factors(block), block.float32() if rough else block
        if not classes:
            return (axes.gram(block, shares[0]),)
        return tuple(axes.gram(block, shares[a] * shares[b]) for a, b in pairs)

    if not classes:
        return design.rows.reduce(on_block)[0] / design.weight
    size = len(axes.columns)
    matrix = np.zeros((classes, size, classes, size))
    for (a, b), gram in zip(pairs, design.rows.reduce(on_block), strict=True):
        matrix[a, :, b] = matrix[b, :, a] = -gram
        matrix[a, :, a] += gram
        matrix[b, :, b] += gram
    return matrix.reshape(classes * size, classes * size) / design.weight


def anchored(matrix: Array, classes: int) -> Array:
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


def _is_faint(problem: Problem, root: Array) -> bool:
    """Whether rounding in the gradient may pass for a short step along a direction without end."""
    if not problem.may_separate:
        return False
    squares = np.tile(problem.basis.design.gram.diagonal(), problem.outputs)
    return problem.typical_curvature * float(np.dot(squares, root * root).max()) > MAX_TRUSTED


class Factored(NamedTuple):
    """An inverse Hessian, as R with RR' the inverse; one R serves every output if it is short."""

    root: Array
    #: Whether some direction has too little curvature for its step to prove anything.
    flat: bool = False
    #: R in the axes of the problem's basis.
    inner: Array | None = None
    #: Whether it was summed in single precision.
    rough: bool = False

    @classmethod
    def at(
        cls, problem: Problem, theta: Array, rough: bool = False, floor: Array | None = None
    ) -> Factored:
        return cls.of(problem, curvatures(problem, theta), rough, floor)

    @classmethod
    def of(
        cls,
        problem: Problem,
        factors: Callable[[Block], Array],
        rough: bool = False,
        floor: Array | None = None,
    ) -> Factored:
        """`floor` is the least that each entry of the diagonal may be."""
        basis, outputs = problem.basis, problem.outputs
        rough = rough and basis.growth < TAME_GROWTH
        matrix = anchored(row_matrix(problem, basis.axes, factors, rough), problem.design.classes)
        size, raised = len(basis.matrix), False
        for k in range(outputs):
            own = matrix[k * size : (k + 1) * size, k * size : (k + 1) * size]
            if problem.ridge is not None:
                basis.axes.add_diagonal(own, problem.ridge)
            least = None if floor is None else floor[k, basis.axes.columns]
            if least is not None and (own.diagonal() < least).any():
                np.fill_diagonal(own, np.maximum(own.diagonal(), least))
                raised = True
        transform, weak, growth = whiten(matrix, MAX_GROWTH)
        if rough and not growth < 10 * TAME_GROWTH:
            return cls.of(problem, factors, False, floor)
        if weak and basis.growth > TAME_GROWTH and basis.limit > TAME_GROWTH:
            # The columns have used up the digits that the curvature needs, so take better axes.
            problem.known_basis = Basis(basis.design, basis.curvature, basis.ridge, TAME_GROWTH)
            return cls.of(problem, factors, False, floor)
        if weak:
            # An exponential tail does have curvature below rounding; Huber's loss has none at all.
            share = 1 / MAX_GROWTH if problem.loss.separable else FLAT
            left = np.maximum((transform[:, weak] * (matrix @ transform[:, weak])).sum(axis=0), 0)
            flat = transform[:, weak].reshape(outputs, -1, len(weak))
            transform[:, weak] /= np.sqrt(
                left + share * (flat * (basis.matrix @ flat)).sum(axis=(0, 1))
            )
        root = lift(basis.axes, transform, outputs)
        return cls(root, raised or bool(weak) or _is_faint(problem, root), transform, rough)

    def solve(self, gradient: Array) -> Array:
        rows = gradient.reshape(-1, len(self.root))
        return np.dot(np.dot(rows, self.root), self.root.T).reshape(gradient.shape)

    def inverse_form(self, gradient: Array) -> float:
        """gradient·solve(gradient)."""
        whitened = np.dot(gradient.reshape(-1, len(self.root)), self.root)
        return float(np.vdot(whitened, whitened))


class Implicit:
    """A Hessian known only by its products, each a pass, and inverted by conjugate gradients."""

    #: Each solve takes many passes, which are better spent on a new model.
    rounds = 3

    def __init__(self, problem: Problem, theta: Array, floor: Array | None = None) -> None:
        self.problem, self.curvature = problem, curvatures(problem, theta)
        design, curvature, classes = problem.design, self.curvature, problem.design.classes

        def moments(block: Block) -> tuple[Array, Array]:
            factors = curvature(block)
            return block.moments(factors * (1 - factors) if classes else factors)

        sums, squares = (values / design.weight for values in design.rows.reduce(moments))
        self.ridge = np.zeros_like(theta) + (0.0 if problem.ridge is None else problem.ridge)
        if floor is not None:
            self.ridge = np.maximum(self.ridge, floor - squares)
        self.diagonal = squares + self.ridge
        # The preconditioner is the diagonal for centred columns, or all lean on the intercept.
        self.centre = design.intercept * sums / np.maximum(sums[:, :1], 1e-300)
        self.centre[:, 0] = 0.0
        spread = self.diagonal - self.centre * sums
        spread[:, 0] *= design.intercept
        self.inverse = np.where(spread > 1e-13 * squares, 1 / spread, 0.0)
        self.whitener = (
            None if problem.wide or problem.l1 is not None else Factored(problem.basis.root)
        )

    def times(self, vector: Array) -> Array:
        design, loss, curvature = self.problem.design, self.problem.loss, self.curvature
        sums = design.rows.reduce(
            lambda b: b.rmatvec(loss.hessian_product(curvature(b), b.scores(vector)))
        )
        return sums / design.weight + self.ridge * vector

    def _precondition(self, residual: Array, free: Any) -> Array:
        if self.whitener:
            return self.whitener.solve(residual)
        scaled = (residual - self.centre * residual[:, :1]) * self.inverse * free
        scaled[:, 0] -= (self.centre * scaled).sum(axis=1)
        return scaled

    def solve(self, gradient: Array, free: Any = 1.0, enough: float = 0.0) -> Array:
        """A step that is rough while it gains more than `enough`, and careful once it does not.

        Conjugate gradients understate the gain until they converge, which must not end a fit early.
        """
        step, residual = np.zeros_like(gradient), gradient * free
        direction = scaled = self._precondition(residual, free)
        first = size = float(np.vdot(residual, scaled))
        for _ in range(MAX_CG_STEPS):
            gain = 0.5 * np.vdot(gradient, step)
            if size <= first * (1e-3 if gain > enough else 1e-12):
                break
            if gain + self._most_gain(residual) <= enough:
                return step + scaled * (not step.any())
            product = self.times(direction) * free
            bend = float(np.vdot(direction, product))
            if bend <= FLAT**2 * size:
                return step if step.any() else direction
            step += size / bend * direction
            residual = residual - size / bend * product
            scaled = self._precondition(residual, free)
            size, before = float(np.vdot(residual, scaled)), size
            direction = scaled + size / before * direction
        return step

    def _most_gain(self, residual: Array) -> float:
        """The most that the rest of the solve can gain: a ridge curves in every direction."""
        centred = residual - self.centre * residual[:, :1]
        least = np.where(self.inverse > 0, self.ridge, np.inf)
        least[:, 0] = 1 / self.inverse[:, 0]
        return 0.5 * float(np.sum(centred**2 / least))


def price(problem: Problem) -> float:
    """Roughly how many passes a factored Hessian costs."""
    design, outputs = problem.design, problem.outputs
    entries = design.rows.storage.row_bytes / 8 + 1
    grams = max(outputs * (outputs - 1) / 2, 1) * entries / (30 * max(outputs / 3, 1))
    factoring = (outputs * design.width) ** 3 / (30 * outputs * entries * design.count + 3e6)
    calls = 2e4 / (design.count * entries + 2e4)  # on a small table, Python's own time decides
    return 0.6 + grams + factoring + calls
