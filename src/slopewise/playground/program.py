"""The parts of the Python program that repeats a run of the page."""

from __future__ import annotations

import textwrap

from slopewise.errors import listing, printable
from slopewise.playground.sample import Sample
from slopewise.playground.space import Optimizer

WIDTH = 88
STANDARDISE = "X = (X - X.mean(axis=0)) / X.std(axis=0)\n"


def _comment(text: str) -> str:
    """One line, whatever the names in it hold."""
    return "# " + printable(text).replace("\n", " ")


def _array(name: str, items: list[str]) -> str:
    lines = textwrap.wrap(", ".join(items), WIDTH, initial_indent="    ", subsequent_indent="    ")
    return "\n".join([f"{name} = np.array([", *lines, "])"])


def data_lines(sample: Sample) -> str:
    """The imports and the page's rows, with all their digits."""
    about_y = f"y holds the target {listing([sample.target])}"
    targets = sample.y
    if sample.classes:
        targets = targets.astype(int)
        about_y += f', as 0 for "{sample.classes[0]}" and 1 for "{sample.classes[1]}"'
    lines = [
        "import numpy as np",
        "import slopewise as sw",
        "",
        _comment(f"X has a row for each example, and holds {listing(sample.columns)}."),
        _array("X", [f"[{','.join(map(repr, row))}]" for row in sample.X.tolist()]),
        _comment(f"{about_y}."),
        _array("y", [repr(value) for value in targets.tolist()]),
    ]
    return "\n".join(lines) + "\n"


def optimizer_keywords(optimizer: Optimizer) -> list[str]:
    if optimizer.adam:
        return ['optimizer="adam"']
    if optimizer.momentum:
        return [f"momentum={optimizer.momentum}"]
    return []


def fitting_lines(sample: Sample, *, diverged: bool) -> str:
    """What follows `descent = sw.Descent(...)`."""
    fitting = [f'model = sw.fit(X, y, loss="{sample.loss.name}", solver=descent)']
    if diverged:
        fitting = [
            "try:",
            f"    {fitting[0]}",
            "except sw.DivergenceError as error:",
            "    print(error)",
            "    model = error.model",
        ]
    showing = 'print("w", *model.coef, "b", model.intercept, "cost", model.cost)'
    return "\n".join([*fitting, showing]) + "\n"
