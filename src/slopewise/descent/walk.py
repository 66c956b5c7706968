"""The epochs of a descent, taken by NumPy on any rows or by a compiled loop on dense ones."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from slopewise.arrays import Array, to_host
from slopewise.data.block import Block
from slopewise.descent.optimizers import Rule, corrections, update
from slopewise.solve.problem import Problem

#: Loading a compiled loop takes most of a second, which runs shorter than these do not repay.
COMPILE_FROM_STEPS = 30_000
COMPILE_FROM_ROW_VISITS = 4_000_000
#: On batches of more cells than this, the cost of a NumPy call no longer matters.
MAX_COMPILED_CELLS = 100_000
#: Control comes back from a compiled loop after about this many multiplications, for Ctrl-C.
BURST = 50_000_000


@dataclass
class Walk:
    """A descent on the columns (x − centre) / scale, where those are given, or else on x itself."""

    problem: Problem
    theta: Array
    #: (epochs + 1, outputs, 2): the rates of the intercept and of the coefficients.
    rates: Array
    batch: int | None
    rng: np.random.Generator | None
    adam: bool
    momentum: float
    #: The cost of each target at given parameters.
    measure: Callable[[Array], Array]
    centre: Array | None = None
    scale: Array | None = None
    #: Whether each output is a run of its own, so that the cost is not their mean.
    apart: bool = False

    def __post_init__(self) -> None:
        problem = self.problem
        #: The cost is a mean over the targets, as well as over the rows.
        self.share = 1.0 if problem.design.classes or self.apart else 1 / problem.outputs
        self.penalty = np.zeros((2, self.theta.shape[1]))
        self.penalty[0] = problem.penalty.diagonal() * self.share
        self.penalty[1] = 0.0 if problem.penalty.l1 is None else problem.penalty.l1 * self.share
        self.rule = Rule(self.adam, bool(self.momentum), *(bool(row.any()) for row in self.penalty))
        self.state = np.zeros((3, *self.theta.shape))
        self.state[0] = self.theta
        if self.scale is not None:
            self.state[0, :, 0] += self.theta[:, 1:] @ self.centre
            self.state[0, :, 1:] *= self.scale
            self.penalty[:, 1:] /= [self.scale**2, self.scale]
        self.steps = 0
        #: If it has rows, the state after each update.
        self.trace = np.empty((0, *self.theta.shape))

    def restarted(self, epochs: int, factor: float) -> Walk:
        """A new walk from the same start, at `factor` times the first rate."""
        rng = np.random.default_rng(self.problem.design.seed) if self.rng else None
        return replace(self, rates=factor * self.rates[:1].repeat(epochs + 1, axis=0), rng=rng)

    def continued(self, epochs: int) -> Walk:
        """A walk that goes on from the end of this one in batches, at its last rate."""
        following = replace(self, rates=self.rates[-1:].repeat(epochs + 1, axis=0))
        following.state, following.steps = self.state.copy(), self.steps
        return following

    def start_tracing(self) -> None:
        self.trace = np.empty((self._updates_by(len(self.rates) - 1) + 1, *self.theta.shape))
        self.trace[0] = self.state[0]

    def _updates_by(self, epoch: int) -> int:
        return epoch * -(-self.problem.design.count // (self.batch or self.problem.design.count))

    def updates(self, epochs: int) -> Array | None:
        return (
            self._natural(self.trace[: self._updates_by(epochs) + 1]) if len(self.trace) else None
        )

    def __iter__(self) -> Iterator[tuple[Array, Array]]:
        """Runs of parameters and their costs: first the start, then the end of each epoch."""
        design, epochs = self.problem.design, len(self.rates) - 1
        batch, storage = self.batch or design.count, design.rows.storage
        long = epochs * design.count / batch >= COMPILE_FROM_STEPS
        long |= epochs * design.count >= COMPILE_FROM_ROW_VISITS
        compiled = long and 0 < batch * design.width <= MAX_COMPILED_CELLS
        compiled &= not storage.gpu and (storage.dense or design.width <= 1000)
        compiled &= self.problem.loss.compilable
        if self.batch:
            return self._mini_batches(self.batch, compiled)
        return self._compiled_epochs() if compiled else self._epochs()

    def _natural(self, theta: Array) -> Array:
        """A copy of parameters, for the columns as they are."""
        theta = theta.copy()
        if self.scale is not None:
            theta[..., 1:] /= self.scale
            theta[..., 0] -= theta[..., 1:] @ self.centre
        return theta

    def _step(self, gradient: Array, rates: Array) -> None:
        if self.scale is not None:
            gradient[:, 1:] = (gradient[:, 1:] - gradient[:, :1] * self.centre) / self.scale
        self.steps += 1
        rate = np.repeat(rates, [1, gradient.shape[1] - 1], axis=1)
        theta, first, second = self.state
        ridge, l1 = self.penalty
        self.state[0], self.state[1], self.state[2] = update(
            self.rule, theta, gradient, first, second, rate, self.momentum, ridge, l1,
            corrections(self.steps),
        )  # fmt: skip
        self.trace[self.steps : self.steps + 1] = self.state[0]

    def _epochs(self) -> Iterator[tuple[Array, Array]]:
        plain = Problem(self.problem.design, self.problem.loss)
        for rates in self.rates:
            theta = self._natural(self.state[0])
            costs, gradient = plain.sums(theta)
            yield theta[None], costs.mean(keepdims=True)
            self._step(gradient * self.share, rates)

    def _mini_batches(self, batch: int, compiled: bool) -> Iterator[tuple[Array, Array]]:
        design, loss = self.problem.design, self.problem.loss
        for epoch, rates in enumerate(self.rates, 1):
            theta = self._natural(self.state[0])
            yield theta[None], self.measure(theta).mean(keepdims=True)
            if epoch == len(self.rates):
                return
            for block in design.rows.scan(batch, self.rng):
                if compiled:
                    self._compiled_batches(block, batch, rates)
                    continue
                for start in range(0, len(block), batch):
                    rows = block.take(slice(start, start + batch))
                    scores = rows.scores(self._natural(self.state[0]))
                    slope = loss.value_and_gradient(scores, rows.y)[1]
                    share = self.share * design.count / design.weight / len(rows)
                    self._step(to_host(rows.rmatvec(slope)) * share, rates)

    def _arguments(self, block: Block) -> tuple[Array, ...]:
        """X, y, offsets, weights, the loss's parameters and the state, for a compiled loop."""
        design, X = self.problem.design, block.X.dense()
        if self.scale is not None:
            X = (X - self.centre) / self.scale
        weights = block.weigh(np.full(len(block), self.share * design.count / design.weight))
        parameters = np.zeros(self.problem.outputs) + np.ravel(self.problem.loss.parameter)
        offsets = np.zeros(len(block)) + block.offset
        return X, np.ascontiguousarray(block.y), offsets, weights, parameters, self.state

    def _compiled_batches(self, block: Block, batch: int, rates: Array) -> None:
        from slopewise.descent.compiled import mini_batches, plain_rows

        coupled, formula = bool(self.problem.design.classes), self.problem.loss.formula
        X, *rest = self._arguments(block)
        arguments = np.ascontiguousarray(X), *rest, rates
        if batch == 1 and not coupled and not any(self.rule) and not len(self.trace):
            plain_rows(formula)(*arguments)
        else:
            mini_batches(formula, coupled, self.rule)(
                *arguments, self.momentum, self.penalty, self.steps, batch, self.trace
            )
        self.steps += -(-len(block) // batch)

    def _compiled_epochs(self) -> Iterator[tuple[Array, Array]]:
        from slopewise.descent.compiled import full_batches

        design = self.problem.design
        loop = full_batches(self.problem.loss.formula, bool(design.classes), self.rule)
        X, y, offsets, *rest = self._arguments(design.rows.collect())
        rest = [y, offsets if design.has_offset else offsets[:0], *rest]
        columns = np.ascontiguousarray(X.T)
        burst = max(BURST // (self.theta.size * (len(X) + 100)), 1)
        for start in range(0, len(self.rates), burst):
            rates = self.rates[start : start + burst]
            path, costs = np.empty((len(rates), *self.theta.shape)), np.empty(len(rates))
            loop(columns, *rest, rates, self.momentum, self.penalty, start, path, costs)
            yield self._natural(path), costs
