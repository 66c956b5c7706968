"""Fills in the page with everything that its script draws."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import jinja2
import msgspec
import numpy as np

from slopewise.arrays import Array
from slopewise.data.threads import serial_blas
from slopewise.descent.diagnosis import ARRIVED
from slopewise.errors import printable
from slopewise.playground import program
from slopewise.playground.maps import Maps
from slopewise.playground.runs import STOPS, Run, batch_sizes, last_epoch, runs_of
from slopewise.playground.sample import Sample
from slopewise.playground.space import OPTIMIZERS, PLAIN, Optimizer, Space

#: The page opens at this epoch, and near this share of the stable rate, if the fit is then in view.
OPENING_EPOCH, OPENING_SHARE = 20, 0.1

#: By optimizer and by batch size, the runs for each start and rate.
Runs = list[list[list[Run]]]


def page_for(sample: Sample) -> str:
    with np.errstate(all="ignore"), serial_blas:
        content = _content(sample)
    text = msgspec.json.encode(content, enc_hook=lambda value: value.tolist()).decode()
    here = Path(__file__).parent
    scripts = [(here / name).read_text("utf-8") for name in ("chart.js", "views.js", "page.js")]
    template = jinja2.Template((here / "page.html").read_text("utf-8"))
    return template.render(content=text.replace("<", r"\u003c"), script="\n".join(scripts))


def _content(sample: Sample) -> dict[str, Any]:
    """What the script knows as `content`."""
    X, rows = sample.X, len(sample.y)
    sizes = batch_sizes(rows)
    standardised = (X - X.mean(axis=0)) / X.std(axis=0)
    spaces = [Space(columns, sample.y, sample.loss) for columns in (X, standardised)]
    runs = [_all_runs(space, sizes) for space in spaces]
    classes = None
    if sample.classes:
        classes = [printable(label) for label in sample.classes]
    return {
        "columns": [printable(name) for name in sample.columns],
        "target": printable(sample.target),
        "classes": classes,
        "rows": sample.rows,
        "y": sample.y,
        "arrived": ARRIVED,
        "stops": STOPS,
        "batches": [{"size": size, "epochs": last_epoch(rows, size)} for size in sizes],
        "optimizers": [
            {
                "label": optimizer.label,
                "adam": optimizer.adam,
                "keywords": program.optimizer_keywords(optimizer),
            }
            for optimizer in OPTIMIZERS
        ],
        "program": {
            "data": program.data_lines(sample),
            "standardise": program.STANDARDISE,
            "fit": program.fitting_lines(sample, diverged=False),
            "fitDiverged": program.fitting_lines(sample, diverged=True),
        },
        "spaces": [_space_content(*pair) for pair in zip(spaces, runs, strict=True)],
        "opening": _opening(spaces, runs),
    }


def _all_runs(space: Space, sizes: list[int]) -> Runs:
    return [[runs_of(space, optimizer, size) for size in sizes] for optimizer in OPTIMIZERS]


def _space_content(space: Space, runs: Runs) -> dict[str, Any]:
    maps = Maps(space)
    encoded = []
    for by_batch_size in runs:
        encoded.append([[_run_content(run, maps) for run in group] for group in by_batch_size])
    return {
        "x": space.X.T,
        "best": space.best,
        "lowest": space.lowest,
        "null": space.null,
        "separable": space.separable,
        "starts": space.starts,
        "rates": [space.rates(optimizer) for optimizer in OPTIMIZERS],
        "marks": [_mark(space, optimizer) for optimizer in OPTIMIZERS],
        "runs": encoded,
        "axes": maps.axes,
        "frames": [maps.content(frame) for frame in maps.frames],
    }


def _run_content(run: Run, maps: Maps) -> dict[str, Any]:
    end = len(run.costs) - 1
    stops = np.append(STOPS[end > STOPS], end)
    frame = maps.frame_for(run)
    return {
        "numbers": np.column_stack([run.costs, run.thetas])[stops].astype("<f8").tobytes(),
        "straight": bytes(maps.straight_between(run, stops, frame)),
        "frame": frame,
        "end": end,
        "ending": run.ending,
        "outcome": run.outcome,
        "epoch": run.epoch,
    }


def _mark(space: Space, optimizer: Optimizer) -> float | None:
    """For full batches. Least squares diverges exactly above this rate. For two classes, plain
    descent lowers the cost in every epoch below it, and momentum has no such guarantee."""
    if optimizer.adam or (space.loss.classifies and optimizer.momentum):
        return None
    return space.rule(optimizer, batch=None).stable_rate


def _is_in_view(space: Space, theta: Array) -> bool:
    """Whether the line, the curve's midpoint or the boundary passes among the rows."""
    scores = space.scores(theta)
    if space.loss.classifies:
        return bool(space.X.shape[1] == 1 or scores.min() < 0 < scores.max())
    return bool(space.y.min() <= scores.mean() <= space.y.max())


def _opening(spaces: list[Space], runs: list[Runs]) -> dict[str, float]:
    """The first plain full-batch run from zero, in order of preference, whose fit is in view."""
    out_of_view = []
    for columns, space in enumerate(spaces):  # as given, and then standardised
        stable = space.rule(PLAIN, batch=None).stable_rate
        plain_full_batch = runs[columns][0][0]
        from_zero = plain_full_batch[: len(space.rates(PLAIN))]
        for run in from_zero:
            if not OPENING_SHARE / 2 <= run.lr / stable < 1:
                continue
            for epoch in STOPS[(STOPS >= OPENING_EPOCH) & (len(run.costs) > STOPS)].tolist():
                state = {"columns": columns, "rate": run.lr, "epoch": epoch}
                if _is_in_view(space, run.thetas[epoch]):
                    return state
                out_of_view.append(state)
    if out_of_view:
        return out_of_view[0]
    return {"columns": 0, "rate": float(spaces[0].rates(PLAIN)[0]), "epoch": 0}
