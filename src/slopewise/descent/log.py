"""The line that `log_every` prints."""

from __future__ import annotations

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.solve.problem import Problem

#: Of more numbers than this, only their length as a vector is shown.
MAX_SHOWN = 8


def _shown(name: str, values: Array) -> str:
    if values.size > MAX_SHOWN:
        return f"|{name}| {np.linalg.norm(values):.6g}"
    text = np.array2string(values.squeeze(), 999, 6, floatmode="maxprec")
    return " ".join([name, *text.split()])


def log_line(problem: Problem, epoch: int, cost: float, theta: Array, gradient: bool) -> str:
    def right(block: Block) -> Array:
        scores = block.scores(theta)
        chosen = problem.loss.classify(scores)
        return block.total(1.0 * (chosen == block.y[0]))

    design, items = problem.design, [f"epoch {epoch:>6}", f"cost {cost:<13.8g}"]
    if problem.loss.classifies:
        items.append(f"accuracy {design.rows.reduce(right) / design.weight:.4f}")
    items += [_shown("w", theta[:, 1:]), _shown("b", theta[:, 0])]
    if gradient:
        costs, slope = problem.sums(theta)
        items += [_shown("dw", slope[:, 1:] / len(costs)), _shown("db", slope[:, 0] / len(costs))]
    return "  ".join(items)
