"""Chooses the rows to play with, and fills in the page."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import jinja2
import msgspec
import numpy as np

from slopewise import errors
from slopewise.data.block import Block
from slopewise.data.matrix import Dense
from slopewise.data.threads import serial_blas
from slopewise.encode.blocks import naming_bad_cells
from slopewise.encode.prepare import Dataset, open_dataset
from slopewise.encode.request import Request
from slopewise.errors import InputError, Notes, NotFinite, listing, option, printable
from slopewise.playground.runs import Space
from slopewise.readers.cells import TEXT

MAX_ROWS = 200
#: The page keeps numbers in single precision, and must hold their squares.
LARGEST = 1e12


def _check(dataset: Dataset, columns: list[str], numbers: list[str]) -> None:
    targets, loss = dataset.encoding.targets, dataset.loss
    if targets[1:] or loss.coupled:
        raise InputError(
            "The playground takes one target, of numbers or of two classes. Choose it with "
            f"{option('target', 'NAME')}."
        )
    most = 1 + loss.classifies
    if not 1 <= len(columns) <= most or not set(columns) <= set(numbers):
        some = numbers[:most] or ["NAME"]
        each = " ".join(option("features", name) for name in some)
        shown = "two classes over one or two" if most > 1 else "a line over one"
        raise InputError(
            f"The playground shows {shown} of the number columns. "
            + (f"Choose among {listing(numbers)}, " if numbers else "The data has none. Add one, ")
            + f"as in {each if errors.command_line else option('features', some)}."
        )


def page_for(data: Any, y: Any, target: str | None, features: Any) -> str:
    notes = Notes()
    request = Request(y, target=target, features=features, missing="drop")
    with np.errstate(all="ignore"), serial_blas:
        dataset = open_dataset(data, request, notes)
        columns = dataset.selection.main
        _check(dataset, columns, [name for name in columns if dataset.types[name] != TEXT])
        prepared = dataset.prepare(dataset.parts, notes)
        _check(dataset, columns := prepared.encoding.features, columns)
        rows = prepared.rows.reduce_targets(len)
        with naming_bad_cells(dataset.parts):
            block = prepared.rows.sample(2 * MAX_ROWS * prepared.rows.stored // rows, 0).collect()
            chosen = np.sort(np.random.default_rng(0).permutation(len(block))[:MAX_ROWS])
            X, goal = block.X.dense()[chosen], block.y[:, chosen]
            if prepared.classes and not np.ptp(goal):  # a rare class must show
                label = goal[0, 0]
                rare = prepared.rows.collect(lambda b: b.where(b.y[0] != label).take(slice(1)))
                X[-1], goal[0, -1] = rare.X.dense()[0], rare.y[0, 0]
            if not np.isfinite(X).all():
                raise NotFinite
        sizes = np.abs(np.column_stack([X, goal.T])).max(axis=0)
        if not (np.ptp(X, axis=0).all() and np.ptp(goal)):
            raise InputError(
                "The playground needs columns that vary, also in a sample. Choose others."
            )
        if not ((sizes < LARGEST) & (sizes > 1 / LARGEST)).all():
            raise InputError(
                "The playground takes columns of a size from 1e-12 to 1e12. Rescale them."
            )
        spaces = [
            Space(Block(Dense(one), {"target": goal}), prepared.loss).content()
            for one in (X, (X - X.mean(axis=0)) / X.std(axis=0))
        ]
    notes.emit(3)
    content = {
        "columns": [printable(name) for name in columns],
        "target": printable(prepared.encoding.targets[0].name),
        "classes": prepared.classes and [printable(str(label)) for label in prepared.classes],
        "sampled": len(X) < rows and f"A sample of {len(X)} of the {rows:,} rows.",
        "y": goal[0],
        "spaces": spaces,
    }
    text = msgspec.json.encode(content, enc_hook=lambda value: value.tolist()).decode()
    here = Path(__file__).parent
    return jinja2.Template((here / "page.html").read_text("utf-8")).render(
        content=text.replace("<", r"\u003c"), script=(here / "page.js").read_text("utf-8")
    )
