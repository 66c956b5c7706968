"""Chooses the pictures that suit a model."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from slopewise import plot
from slopewise.analysis.estimates import ratio_name, score_name
from slopewise.inference.covariance import CLASSICAL
from slopewise.inference.statistics import has_cooks_distance
from slopewise.model.model import Model
from slopewise.plot.diagnostics import influence, quantiles
from slopewise.plot.estimates import comparable
from slopewise.plot.points import Points, axes

MAX_CURVES, MAX_PAIRS = 6, 4


class Picture(NamedTuple):
    #: Takes the keyword `ax`.
    draw: Callable[..., Any]
    caption: str


def pictures(
    model: Model, points: Points | None, data: Any, y: Any, *, are_training_rows: bool
) -> Iterator[Picture]:
    """In the order of the page. Without `points`, only those that need no rows."""
    yield from _overview(model, points)
    if points:
        yield from _effects(model, points)
        yield from _pairs(model, points)
        yield from _fit(model, points)
    if model.classes:
        yield from _classification(model, points)
    elif points:
        yield _residuals(model, points)
        if are_training_rows:
            yield from _diagnostics(model, points)
    if model.path:
        yield Picture(partial(plot.path, model), "The penalty weakens from left to right.")
    if model.optimum:
        yield Picture(partial(plot.history, model), "How far the descent got.")
        if points and len(model.spread):
            caption = "The narrower the valley, the slower descent is."
            yield Picture(partial(plot.cost, model, data, y), caption)


def _overview(model: Model, points: Points | None) -> Iterator[Picture]:
    """Which columns matter, if there are several."""
    if points and model.smooths and len(model.encoding.inputs) > 1:
        caption = "How far each column or pair moves the score."
        yield Picture(partial(plot.importance, model, points), caption)
        return
    comparable_features, _ = comparable(model)
    if len(comparable_features) > 1:
        caption = f"What each does to {score_name(model)}, with the others held fixed."
        yield Picture(partial(plot.coefficients, model), caption)


def _effects(model: Model, points: Points) -> Iterator[Picture]:
    if len(axes(model)) == 1:  # the fitted line shows the same
        return
    caption = "The average prediction if every row had each value"
    if model.inference:
        caption += ", with its 95% interval"
    for name in _nonlinear_columns(model)[:MAX_CURVES]:
        yield Picture(partial(plot.effect, model, points, name), f"{caption}.")


def _nonlinear_columns(model: Model) -> list[str]:
    """The columns that a coefficient alone does not describe, those that matter most first."""
    encoding = model.encoding
    standardised_sizes = np.abs(model.parameters[:, 1:]).max(axis=0) * model.spread
    comparable_features = set(comparable(model)[0].tolist())
    importances = {}
    for name, column in encoding.by_name.items():
        terms = {term: span for term, span in encoding.terms_of(name).items() if term.in_formula}
        features = [j for span in terms.values() for j in range(span.start, span.stop)]
        is_plain = all(term.is_plain for term in terms)
        if is_plain and len(column.levels) <= 2 and comparable_features.issuperset(features):
            continue
        term_names = {term.name for term in terms}
        smooth_sizes = [smooth.importance for smooth in model.smooths if smooth.name in term_names]
        importances[name] = np.linalg.norm(smooth_sizes or standardised_sizes[features])
    return sorted(importances, key=lambda name: -importances[name])


def _pairs(model: Model, points: Points) -> Iterator[Picture]:
    """The most important smooth interactions of two columns."""
    importances = {smooth.name: smooth.importance for smooth in model.smooths}
    smooth_terms = [term for term in model.encoding.terms if term.name in importances]
    pairs = [term for term in smooth_terms if len(term.columns) == 2]
    pairs.sort(key=lambda term: -importances[term.name])
    caption = "What the pair adds to its two columns' own effects. Dots show where the rows are."
    for term in pairs[:MAX_PAIRS]:
        yield Picture(partial(plot.pair, model, points, *term.columns), caption)


def _fit(model: Model, points: Points) -> Iterator[Picture]:
    columns = len(axes(model))
    if model.classes and columns == 2:
        caption = "A dot outside its own colour is a mistake."
        yield Picture(partial(plot.regions, model, points), caption)
    elif columns == 1 or not model.classes:
        caption = "The nearer the dots lie to the line, the better the fit."
        yield Picture(partial(plot.fit, model, points), caption)


def _classification(model: Model, points: Points | None) -> Iterator[Picture]:
    caption = "Rows off the diagonal were given the wrong class."
    yield Picture(partial(plot.confusion, model), caption)
    if points:
        caption = "The nearer the top left corner, the better rows are ranked."
        yield Picture(partial(plot.roc, model, points), caption)
        caption = "On the diagonal, a probability means what it says. Larger dots hold more rows."
        yield Picture(partial(plot.calibration, model, points), caption)


def _residuals(model: Model, points: Points) -> Picture:
    caption = "If the dots bend, a term is missing."
    if _assumes_constant_variance(model):
        caption += " A funnel suggests a logarithm or robust errors."
    return Picture(partial(plot.residuals, model, points), caption)


def _assumes_constant_variance(model: Model) -> bool:
    classical = model.inference is not None and model.inference.kind == CLASSICAL
    return classical and model.loss_function().quadratic and not ratio_name(model)


def _diagnostics(model: Model, points: Points) -> Iterator[Picture]:
    """The Q-Q and influence plots, which need the covariance matrix and the residual scale."""
    inference, loss = model.inference, model.loss_function()
    if not inference or inference.covariance_root is None or not inference.statistics[0].scale:
        return
    if model.encoding.absorbed or not has_cooks_distance(loss):
        return
    if loss.quadratic:
        caption = "Prediction intervals assume that the dots follow the line."
        yield Picture(partial(quantiles, points), caption)
    caption = "A row far to the right and far from zero moves the fit."
    yield Picture(partial(influence, points), caption)
