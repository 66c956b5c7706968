"""The epochs of a descent, taken by NumPy on any rows or by a compiled loop on dense ones."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from slopewise.arrays import Array, to_host
from slopewise.data.block import Block
from slopewise.descent.optimizers import UpdateRule, bias_corrections, update
from slopewise.solve.problem import Problem

#: Loading a compiled loop takes most of a second, which runs shorter than these do not repay.
COMPILE_FROM_STEPS = 30_000
COMPILE_FROM_ROW_VISITS = 4_000_000
#: On batches of more cells than this, the cost of a NumPy call no longer matters.
MAX_COMPILED_CELLS = 100_000
#: The compiled loops need dense rows, so sparse ones are expanded only up to this width.
MAX_DENSIFIED_WIDTH = 1000
#: Control comes back from a compiled loop after about this many multiplications, for Ctrl-C.
WORK_PER_CALL = 50_000_000


@dataclass
class TrainingLoop:
    """A descent on the columns (x − centre) / scale, where those are given, or else on x itself."""

    problem: Problem
    #: The starting parameters, (outputs, 1 + features), for the columns as they are.
    theta: Array
    #: (epochs + 1, outputs, 2): the rates of the intercept and of the coefficients.
    rates: Array
    #: The batch size, or None for all rows.
    batch: int | None
    #: Shuffles the rows in each epoch, unless it is None.
    rng: np.random.Generator | None
    adam: bool
    momentum: float
    #: The cost of each target at given parameters.
    costs_at: Callable[[Array], Array]
    centre: Array | None = None
    scale: Array | None = None
    #: Whether each output is a run of its own, so that the cost is not their mean.
    independent_outputs: bool = False

    def __post_init__(self) -> None:
        problem = self.problem
        #: The cost is a mean over the targets, as well as over the rows.
        self.target_weight = 1 / problem.outputs
        if problem.design.classes or self.independent_outputs:
            self.target_weight = 1.0

        #: The ridge and the L1 strength of each parameter.
        self.penalty = np.zeros((2, self.theta.shape[1]))
        ridge, l1 = self.penalty
        ridge[:] = problem.penalty.diagonal() * self.target_weight
        if problem.penalty.l1 is not None:
            l1[:] = problem.penalty.l1 * self.target_weight
        self.rule = UpdateRule(
            adam=self.adam, momentum=bool(self.momentum), ridge=bool(ridge.any()), l1=bool(l1.any())
        )

        #: The parameters, and the first and second moments of the gradient.
        self.state = np.zeros((3, *self.theta.shape))
        self.state[0] = self.theta
        if self.scale is not None:
            self.state[0, :, 0] += self.theta[:, 1:] @ self.centre
            self.state[0, :, 1:] *= self.scale
            ridge[1:] /= self.scale**2
            l1[1:] /= self.scale
        self.steps = 0
        #: The parameters after each update. It is empty until `start_tracing`.
        self.trace = np.empty((0, *self.theta.shape))

    @property
    def epochs(self) -> int:
        return len(self.rates) - 1

    @property
    def updates_per_epoch(self) -> int:
        if not self.batch:
            return 1
        return math.ceil(self.problem.design.count / self.batch)

    def restarted(self, *, epochs: int, rate_factor: float) -> TrainingLoop:
        """A new loop from the same start, at `rate_factor` times the first rate."""
        rng = None
        if self.rng:
            rng = np.random.default_rng(self.problem.design.seed)
        rates = rate_factor * self.rates[:1].repeat(epochs + 1, axis=0)
        return replace(self, rates=rates, rng=rng)

    def continued(self, epochs: int) -> TrainingLoop:
        """A loop that goes on from the end of this one in batches, at its last rate."""
        following = replace(self, rates=self.rates[-1:].repeat(epochs + 1, axis=0))
        following.state = self.state.copy()
        following.steps = self.steps
        return following

    def start_tracing(self) -> None:
        """From now on, keep the parameters after every update."""
        updates = self.epochs * self.updates_per_epoch
        self.trace = np.empty((updates + 1, *self.theta.shape))
        self.trace[0] = self.state[0]

    def traced_updates(self, epochs: int) -> Array | None:
        """The parameters after every update of the first `epochs`, if they were kept."""
        if not len(self.trace):
            return None
        return self._unscaled(self.trace[: epochs * self.updates_per_epoch + 1])

    def __iter__(self) -> Iterator[tuple[Array, Array]]:
        """Chunks of parameters and their costs: first the start, then the end of each epoch."""
        compiled = self._should_compile()
        if self.batch:
            return self._mini_batches(self.batch, compiled=compiled)
        if compiled:
            return self._compiled_full_batches()
        return self._full_batches()

    def _should_compile(self) -> bool:
        design = self.problem.design
        storage = design.rows.storage
        if storage.gpu or not self.problem.loss.compilable:
            return False
        if not storage.dense and design.width > MAX_DENSIFIED_WIDTH:
            return False
        batch = self.batch or design.count
        if not 0 < batch * design.width <= MAX_COMPILED_CELLS:
            return False
        row_visits = self.epochs * design.count
        return row_visits / batch >= COMPILE_FROM_STEPS or row_visits >= COMPILE_FROM_ROW_VISITS

    def _unscaled(self, theta: Array) -> Array:
        """A copy of parameters, for the columns as they are."""
        theta = theta.copy()
        if self.scale is not None:
            theta[..., 1:] /= self.scale
            theta[..., 0] -= theta[..., 1:] @ self.centre
        return theta

    def _step(self, gradient: Array, rates: Array) -> None:
        """One update, from the gradient for the columns as they are."""
        if self.scale is not None:
            gradient[:, 1:] = (gradient[:, 1:] - gradient[:, :1] * self.centre) / self.scale
        self.steps += 1
        rate = np.repeat(rates, [1, gradient.shape[1] - 1], axis=1)
        theta, first, second = self.state
        ridge, l1 = self.penalty
        corrections = bias_corrections(self.steps)
        self.state[0], self.state[1], self.state[2] = update(
            self.rule, theta, gradient, first, second, rate, self.momentum, ridge, l1, corrections
        )
        if self.steps < len(self.trace):
            self.trace[self.steps] = self.state[0]

    def _full_batches(self) -> Iterator[tuple[Array, Array]]:
        unpenalised = Problem(self.problem.design, self.problem.loss)
        for rates in self.rates:
            theta = self._unscaled(self.state[0])
            costs, gradient = unpenalised.sums(theta)
            yield theta[None], costs.mean(keepdims=True)
            self._step(gradient * self.target_weight, rates)

    def _mini_batches(self, batch: int, *, compiled: bool) -> Iterator[tuple[Array, Array]]:
        for epoch, rates in enumerate(self.rates):
            theta = self._unscaled(self.state[0])
            yield theta[None], self.costs_at(theta).mean(keepdims=True)
            if epoch == self.epochs:
                return
            for block in self.problem.design.rows.scan(batch, self.rng):
                if compiled:
                    self._compiled_batches_of(block, batch, rates)
                else:
                    self._batches_of(block, batch, rates)

    def _batches_of(self, block: Block, batch: int, rates: Array) -> None:
        for start in range(0, len(block), batch):
            rows = block.take(slice(start, start + batch))
            scores = rows.scores(self._unscaled(self.state[0]))
            _, slopes = self.problem.loss.value_and_gradient(scores, rows.y)
            gradient = to_host(rows.rmatvec(slopes)) * (self._row_weight / len(rows))
            self._step(gradient, rates)

    @property
    def _row_weight(self) -> float:
        """The factor that gives the rows' weights a mean of 1, and averages over the targets."""
        design = self.problem.design
        return self.target_weight * design.count / design.weight

    def _dense_arrays(self, block: Block) -> tuple[Array, Array, Array, Array, Array]:
        """X, y, the offsets, the weights and the loss's parameters, for a compiled loop."""
        X = block.X.dense()
        if self.scale is not None:
            X = (X - self.centre) / self.scale
        y = np.ascontiguousarray(block.y)
        offsets = np.zeros(len(block)) + block.offset
        weights = block.weigh(np.full(len(block), self._row_weight))
        loss_parameters = np.zeros(self.problem.outputs) + np.ravel(self.problem.loss.parameter)
        return X, y, offsets, weights, loss_parameters

    def _compiled_batches_of(self, block: Block, batch: int, rates: Array) -> None:
        from slopewise.descent import compiled

        coupled = bool(self.problem.design.classes)
        formula = self.problem.loss.formula
        X, y, offsets, weights, loss_parameters = self._dense_arrays(block)
        data = np.ascontiguousarray(X), y, offsets, weights, loss_parameters
        if batch == 1 and not coupled and not any(self.rule) and not len(self.trace):
            kernel = compiled.plain_rows(formula)
            kernel(*data, self.state, rates)
        else:
            kernel = compiled.mini_batches(formula, coupled=coupled, rule=self.rule)
            optimizer = self.state, rates, self.momentum, self.penalty, self.steps
            kernel(*data, *optimizer, batch, self.trace)
        self.steps += math.ceil(len(block) / batch)

    def _compiled_full_batches(self) -> Iterator[tuple[Array, Array]]:
        from slopewise.descent import compiled

        design = self.problem.design
        formula = self.problem.loss.formula
        kernel = compiled.full_batches(formula, coupled=bool(design.classes), rule=self.rule)
        X, y, offsets, weights, loss_parameters = self._dense_arrays(design.rows.collect())
        if not design.has_offset:
            offsets = offsets[:0]
        data = np.ascontiguousarray(X.T), y, offsets, weights, loss_parameters
        work_per_epoch = self.theta.size * (len(X) + 100)  # an update costs about 100 rows
        epochs_per_call = max(WORK_PER_CALL // work_per_epoch, 1)
        for start in range(0, len(self.rates), epochs_per_call):
            rates = self.rates[start : start + epochs_per_call]
            path = np.empty((len(rates), *self.theta.shape))
            costs = np.empty(len(rates))
            kernel(*data, self.state, rates, self.momentum, self.penalty, start, path, costs)
            yield self._unscaled(path), costs
