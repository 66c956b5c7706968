"""Chooses the pictures that suit a model, and fills in the page."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure

from slopewise import plot
from slopewise.data.rows import Rows
from slopewise.errors import printable
from slopewise.files import PathLike, replacing
from slopewise.model import summary
from slopewise.model.model import Model
from slopewise.model.sections import Section
from slopewise.plot.classes import against_the_rest
from slopewise.plot.points import MAX_ROWS, Points, axes
from slopewise.stats.metrics.results import Metrics

THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


def write(model: Model, data: Any, y: Any, path: PathLike) -> None:
    points = None if data is None else Points.of(model, data, y)
    scored = {"training": model.metrics, "pictured": _score(points), "held out": model.test_metrics}
    metrics = summary.metrics(model, scored)
    if points and model.classes and len(model.parameters) == 1:
        metrics.append(_thresholds(points))
    template = jinja2.Template(
        Path(__file__).with_name("page.html").read_text("utf-8"), autoescape=True
    )
    page = template.render(
        title=printable(summary.headline(model)),
        status=model.status,
        held_out=points and model.test_metrics,
        verdict=summary.verdict(model),
        facts=summary.facts(model),
        notes=map(printable, model.notes) if model.notes else None,
        pictures=[(_svg(draw), caption) for draw, caption in _pictures(model, points)],
        sampled=points and len(points.block) > 0.9 * MAX_ROWS and len(points.block),
        tables=[
            one.html() for one in (*summary.coefficients(model), *summary.tests(model), *metrics)
        ],
    )
    with replacing(path) as stream:
        stream.write(page.encode(errors="replace"))


def _score(points: Points | None) -> Metrics | None:
    """The metrics of the rows in the pictures, unless those are the training rows."""
    if points is None:
        return None
    model, scorer = points.model, points.model.scorer
    with np.errstate(all="ignore"):
        found: Any = scorer.measure(Rows.of(points.block), scorer.theta)
    trained: Any = model.metrics
    key = "log_loss" if model.classes else "mse"
    return None if np.isclose(found[key], trained[key], rtol=1e-9, atol=0) else found


def _pictures(model: Model, points: Points | None) -> Iterator[tuple[Callable[..., Any], str]]:
    inputs = len(axes(model))
    if points and model.classes and inputs == 2:
        yield partial(plot.regions, model, points), "A dot outside its own colour is a mistake."
    elif points and (inputs == 1 or not model.classes):
        yield (
            partial(plot.fit, model, points),
            "The nearer the dots lie to the line, the better the fit.",
        )
    if model.classes:
        yield partial(plot.confusion, model), "Rows off the diagonal were given the wrong class."
    if points and model.classes:
        yield (
            partial(plot.roc, model, points),
            "The nearer the top left corner, the better rows are ranked.",
        )
        yield (
            partial(plot.calibration, model, points),
            "On the diagonal, a probability means what it says. Larger dots hold more rows.",
        )
    elif points:
        yield (
            partial(plot.residuals, model, points),
            "A curve suggests a missing term; a funnel suggests a logarithm or robust errors.",
        )
    if len(model.spread) > 1:
        yield (
            partial(plot.coefficients, model),
            "Scaled by each feature's spread, so that they can be compared.",
        )
    if model.path:
        yield partial(plot.path, model), "The penalty weakens from left to right."
    if model.optimum:
        yield partial(plot.history, model), "How far the descent got."
        if points and 1 <= len(model.spread) + model.has_intercept <= 2:
            yield (
                partial(plot.cost, model, points),
                "The narrower the valley, the slower descent is.",
            )


def _svg(draw: Callable[..., Any]) -> str:
    """The picture in base 64. Its text stays text, so the browser's fonts draw any script."""
    figure, stream = Figure((5.4, 3.8), layout="constrained"), io.BytesIO()
    with warnings.catch_warnings(), matplotlib.rc_context({"svg.fonttype": "none"}):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        draw(ax=figure.subplots())
        figure.savefig(stream, format="svg", dpi=160, metadata=dict.fromkeys(["Date", "Creator"]))
    return base64.b64encode(stream.getvalue()).decode()


def _thresholds(points: Points) -> Section:
    ((_, chance, own, others),) = against_the_rest(points)
    chosen = chance >= np.array(THRESHOLDS)[:, None]
    hits, flagged = chosen @ own, chosen @ (own + others)
    with np.errstate(invalid="ignore"):
        shares = {
            "precision": hits / flagged,
            "recall": hits / own.sum(),
            "rows chosen": flagged / (own + others).sum(),
        }
    columns = [
        (name, [summary.figure(share, 3) for share in values]) for name, values in shares.items()
    ]
    label = points.model.require_classes()[1]
    return Section.of(
        f"Choosing {label} by threshold", [("threshold", [f"{t:g}" for t in THRESHOLDS]), *columns]
    )
