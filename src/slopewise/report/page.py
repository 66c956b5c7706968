"""Fills in the page with a model's facts, tables and pictures."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure

from slopewise.data.parts import Parts
from slopewise.encode.matching import matched
from slopewise.encode.weights import observations
from slopewise.errors import Notes, counted, printable
from slopewise.files import PathLike, replacing
from slopewise.model.display import facts, figures, summary
from slopewise.model.display.sections import Section
from slopewise.model.model import Model
from slopewise.model.validation import same_scores
from slopewise.plot.classes import one_vs_rest
from slopewise.plot.points import MAX_ROWS, Points
from slopewise.readers.table import Part
from slopewise.report.pictures import pictures
from slopewise.terms.new_rows import known_rows

#: How the titles begin of the tables that follow the pictures.
_AFTER_PICTURES = "Curves", "Metrics", "Classes", "Choosing"
THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


class _PicturedRows(NamedTuple):
    points: Points | None
    #: A sentence that says which rows they are.
    description: str
    are_training_rows: bool = False


def write(model: Model, data: Any, y: Any, path: PathLike) -> None:
    points, description, are_training_rows = _pictured_rows(model, data, y)
    if points and len(points.block) > 0.9 * MAX_ROWS:
        description += f" They use a sample of {len(points.block):,}."
    chosen = pictures(model, points, data, y, are_training_rows=are_training_rows)
    tables = summary.tables(model)
    if points and model.classes and len(model.parameters) == 1:
        tables.append(_thresholds(points))
    before = [table for table in tables if not table.title.startswith(_AFTER_PICTURES)]
    after = [table for table in tables if table.title.startswith(_AFTER_PICTURES)]

    source = Path(__file__).with_name("page.html").read_text("utf-8")
    page = jinja2.Template(source, autoescape=True).render(
        title=printable(facts.headline(model)),
        facts={label: printable(text) for label, text in facts.facts(model).items()},
        medians=printable(facts.medians(model) or ""),
        status=model.status,
        verdict=facts.verdict(model),
        notes=[printable(note) for note in facts.further_notes(model)],
        coefficients=[table.html() for table in before],
        pictures=[(_svg(picture.draw), picture.caption) for picture in chosen],
        pictured=description,
        scores=[table.html() for table in after],
    )
    with replacing(path) as stream:
        stream.write(page.encode(errors="replace"))


def _pictured_rows(model: Model, data: Any, y: Any) -> _PicturedRows:
    """The held-out or training rows if `data` is the table that was fitted, or else all of it."""
    if data is None:
        return _PicturedRows(None, "")
    points = Points.held_out(model, data, y)
    if points and model.validation and model.validation.fits:
        description = "Pictures and thresholds use each row's out-of-fold prediction."
        return _PicturedRows(points, description)
    if points:
        return _PicturedRows(points, "Pictures and thresholds are of the held-out rows alone.")

    parts = matched(data, model.encoding, Notes(), labelled=True, y=y)
    known = known_rows(model.encoding, parts)  # training may have left out the others
    with np.errstate(all="ignore"):
        if _are_training_rows(model, known):
            points = Points.sampled(model, known, model.scorer.rows)
            description = "Pictures and thresholds are of the training rows."
            return _PicturedRows(points, description, are_training_rows=True)
    points = Points.sampled(model, parts, model.scorer.rows)
    rows = counted(observations(parts), "row")
    return _PicturedRows(points, f"Pictures and thresholds are of the {rows} given.")


def _are_training_rows(model: Model, parts: Parts[Part]) -> bool:
    """A model keeps no rows, so they are recognised by their number and their metrics."""
    if observations(parts) != model.rows:
        return False
    return same_scores(model.scorer.measure_parts(parts, Notes()), model.metrics)


def _svg(draw: Callable[..., Any]) -> str:
    """The picture in base 64. Its text stays text, so the browser's fonts draw any script."""
    figure = Figure((5.4, 3.8), layout="constrained")
    stream = io.BytesIO()
    with warnings.catch_warnings(), matplotlib.rc_context({"svg.fonttype": "none"}):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        draw(ax=figure.subplots())
        figure.savefig(stream, format="svg", dpi=160, metadata=dict.fromkeys(["Date", "Creator"]))
    return base64.b64encode(stream.getvalue()).decode()


def _thresholds(points: Points) -> Section:
    """For two classes: what is gained and lost by predicting the second at each threshold."""
    (ranking,) = one_vs_rest(points)
    weights = ranking.positives + ranking.negatives
    is_chosen = ranking.probabilities >= np.array(THRESHOLDS)[:, None]
    true_positives = is_chosen @ ranking.positives
    chosen_weight = is_chosen @ weights
    with np.errstate(invalid="ignore"):
        shares = {
            "precision": true_positives / chosen_weight,
            "recall": true_positives / ranking.positives.sum(),
            "rows chosen": chosen_weight / weights.sum(),
        }
    columns = [("threshold", [f"{threshold:g}" for threshold in THRESHOLDS])]
    for name, values in shares.items():
        columns.append((name, [figures.figure(share, 3) for share in values]))
    return Section.of(f"Choosing {ranking.label} by threshold", columns)
