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
from slopewise.analysis.estimates import ratio_name, score_name
from slopewise.encode.matching import matched
from slopewise.encode.weights import observations
from slopewise.errors import Notes, counted, printable
from slopewise.files import PathLike, replacing
from slopewise.inference.covariance import CLASSICAL
from slopewise.inference.statistics import has_cooks_distance
from slopewise.model.display import facts, figures, summary
from slopewise.model.display.sections import Section
from slopewise.model.model import Model
from slopewise.model.validation import same_scores
from slopewise.plot.classes import one_vs_rest
from slopewise.plot.diagnostics import influence, quantiles
from slopewise.plot.estimates import comparable
from slopewise.plot.points import MAX_ROWS, Points, axes
from slopewise.terms.new_rows import known_rows

MAX_CURVES, MAX_PAIRS = 6, 4
_TRAINING = "Pictures and thresholds are of the training rows"
#: The tables that follow the pictures.
_LATER = "Curves", "Metrics", "Classes", "Choosing"
THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


def write(model: Model, data: Any, y: Any, path: PathLike) -> None:
    points, pictured = _points(model, data, y)
    tables = summary.tables(model)
    if points and model.classes and len(model.parameters) == 1:
        tables.append(_thresholds(points))
    if points and len(points.block) > 0.9 * MAX_ROWS:
        pictured += f" They use a sample of {len(points.block):,}."
    template = jinja2.Template(
        Path(__file__).with_name("page.html").read_text("utf-8"), autoescape=True
    )
    trained = pictured.startswith(_TRAINING)
    page = template.render(
        title=printable(facts.headline(model)),
        facts={label: printable(text) for label, text in facts.facts(model).items()},
        medians=printable(facts.medians(model) or ""),
        status=model.status,
        verdict=facts.verdict(model),
        notes=[printable(note) for note in facts.further_notes(model)],
        coefficients=[one.html() for one in tables if not one.title.startswith(_LATER)],
        pictures=[
            (_svg(draw), caption) for draw, caption in _pictures(model, points, trained, data, y)
        ],
        pictured=pictured,
        scores=[one.html() for one in tables if one.title.startswith(_LATER)],
    )
    with replacing(path) as stream:
        stream.write(page.encode(errors="replace"))


def _points(model: Model, data: Any, y: Any) -> tuple[Points | None, str]:
    """The rows to picture, and a sentence that says which they are."""
    if data is None:
        return None, ""
    if points := Points.held_out(model, data, y):
        if model.validation and model.validation.fits:
            return points, "Pictures and thresholds use each row's out-of-fold prediction."
        return points, "Pictures and thresholds are of the held-out rows alone."
    encoding, scorer = model.encoding, model.scorer
    parts = matched(data, encoding, Notes(), labelled=True, y=y)
    # Training may have left out the rows with a missing value.
    known = known_rows(encoding, parts)
    with np.errstate(all="ignore"):
        if observations(known) == model.rows and same_scores(
            scorer.measure_parts(known, Notes()), model.metrics
        ):
            return Points.sampled(model, known, scorer.rows), f"{_TRAINING}."
    rows = counted(observations(parts), "row")
    return Points.sampled(
        model, parts, scorer.rows
    ), f"Pictures and thresholds are of the {rows} given."


def _curved(model: Model) -> list[str]:
    """The columns that coefficients alone do not describe, those that matter most first."""
    encoding, sizes = model.encoding, np.abs(model.parameters[:, 1:]).max(axis=0) * model.spread
    alone, weights = set(comparable(model)[0].tolist()), {}
    for name, one in encoding.by_name.items():
        terms = {t: span for t, span in encoding.terms_of(name).items() if t.in_formula}
        own = np.r_[(slice(0), *terms.values())].astype(int)
        logged = not all(term.is_plain for term in terms)
        if logged or len(one.levels) > 2 or not alone.issuperset(own.tolist()):
            weights[name] = np.linalg.norm(sizes[own])
            if smooth := [
                one.importance for one in model.smooths if one.name in {t.name for t in terms}
            ]:
                weights[name] = np.linalg.norm(smooth)
    return sorted(weights, key=lambda name: -weights[name])[:MAX_CURVES]


def _pictures(
    model: Model, points: Points | None, trained: bool, data: Any, y: Any
) -> Iterator[tuple[Callable[..., Any], str]]:
    inputs, loss = len(axes(model)), model.loss_function()
    if points and model.smooths and len(model.encoding.inputs) > 1:
        yield (
            partial(plot.importance, model, points),
            "How far each column or pair moves the score.",
        )
    elif len(comparable(model)[0]) > 1:
        yield (
            partial(plot.coefficients, model),
            f"What each does to {score_name(model)}, with the others held fixed.",
        )
    for name in _curved(model) if points and inputs != 1 else ():
        yield (
            partial(plot.effect, model, points, name),
            "The average prediction if every row had each value"
            + ", with its 95% interval" * bool(model.inference)
            + ".",
        )
    sizes = {one.name: one.importance for one in model.smooths}
    pairs = [term for term in model.encoding.terms if len(term.columns) == 2 and term.name in sizes]
    for term in sorted(pairs, key=lambda term: -sizes[term.name])[: MAX_PAIRS * bool(points)]:
        yield (
            partial(plot.pair, model, points, *term.columns),
            "What the pair adds to its two columns' own effects. Dots show where the rows are.",
        )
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
            "If the dots bend, a term is missing."
            + (" A funnel suggests a logarithm or robust errors." if _assumes_equal(model) else ""),
        )
    kept = (
        model.inference
        and model.inference.covariance_root is not None
        and model.inference.statistics[0].scale
    )
    if (
        points
        and trained
        and kept
        and not model.encoding.absorbed
        and has_cooks_distance(loss)
        and not model.classes
    ):
        if loss.quadratic:
            yield (
                partial(quantiles, points),
                "Prediction intervals assume that the dots follow the line.",
            )
        yield (
            partial(influence, points),
            "A row far to the right and far from zero moves the fit.",
        )
    if model.path:
        yield partial(plot.path, model), "The penalty weakens from left to right."
    if model.optimum:
        yield partial(plot.history, model), "How far the descent got."
        if points and len(model.spread):
            yield (
                partial(plot.cost, model, data, y),
                "The narrower the valley, the slower descent is.",
            )


def _assumes_equal(model: Model) -> bool:
    """Whether its errors take every row to have the same variance."""
    classical = model.inference is not None and model.inference.kind == CLASSICAL
    return classical and model.loss_function().quadratic and not ratio_name(model)


def _svg(draw: Callable[..., Any]) -> str:
    """The picture in base 64. Its text stays text, so the browser's fonts draw any script."""
    figure, stream = Figure((5.4, 3.8), layout="constrained"), io.BytesIO()
    with warnings.catch_warnings(), matplotlib.rc_context({"svg.fonttype": "none"}):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        draw(ax=figure.subplots())
        figure.savefig(stream, format="svg", dpi=160, metadata=dict.fromkeys(["Date", "Creator"]))
    return base64.b64encode(stream.getvalue()).decode()


def _thresholds(points: Points) -> Section:
    ((_, _, chance, own, others),) = one_vs_rest(points)
    chosen = chance >= np.array(THRESHOLDS)[:, None]
    hits, flagged = chosen @ own, chosen @ (own + others)
    with np.errstate(invalid="ignore"):
        shares = {
            "precision": hits / flagged,
            "recall": hits / own.sum(),
            "rows chosen": flagged / (own + others).sum(),
        }
    columns = [
        (name, [figures.figure(share, 3) for share in values]) for name, values in shares.items()
    ]
    label = points.model.require_classes()[1]
    return Section.of(
        f"Choosing {label} by threshold", [("threshold", [f"{t:g}" for t in THRESHOLDS]), *columns]
    )
