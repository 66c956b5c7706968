"""The line that `log_every` prints."""

from __future__ import annotations

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.solve.problem import Problem

#: Of more numbers than this, only their length as a vector is shown.
MAX_SHOWN = 8


def _format(name: str, values: Array) -> str:
    if values.size > MAX_SHOWN:
        return f"|{name}| {np.linalg.norm(values):.6g}"
    text = np.array2string(values.squeeze(), max_line_width=999, precision=6, floatmode="maxprec")
    return " ".join([name, *text.split()])


def _accuracy(problem: Problem, theta: Array) -> float:
    def correct_weight(block: Block) -> Array:
        predicted = problem.loss.classify(block.scores(theta))
        return block.total((predicted == block.y[0]).astype(float))

    return float(problem.design.rows.reduce(correct_weight)) / problem.design.weight


def log_line(problem: Problem, epoch: int, cost: float, theta: Array, *, gradient: bool) -> str:
    items = [f"epoch {epoch:>6}", f"cost {cost:<13.8g}"]
    if problem.loss.classifies:
        items.append(f"accuracy {_accuracy(problem, theta):.4f}")
    items += [_format("w", theta[:, 1:]), _format("b", theta[:, 0])]
    if gradient:
        target_costs, summed_gradient = problem.sums(theta)
        mean_gradient = summed_gradient / len(target_costs)
        items += [_format("dw", mean_gradient[:, 1:]), _format("db", mean_gradient[:, 0])]
    return "  ".join(items)
