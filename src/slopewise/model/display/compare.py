"""Models side by side, with a test between nested neighbours."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from slopewise.analysis.estimates import INTERCEPT, contrast
from slopewise.analysis.record import Record
from slopewise.errors import InputError, option
from slopewise.inference.covariance import CLASSICAL
from slopewise.inference.results import Test
from slopewise.model.display.facts import degrees, errors, figure, p_figure
from slopewise.model.display.sections import Section
from slopewise.model.display.summary import MAX_FEATURES, leading, why_zero

STARS = (0.05, 0.01, 0.001)


class Nested(NamedTuple):
    """That the larger of two models needs none of its further terms. `kind` is "F" or "LR"."""

    smaller: str
    larger: str
    kind: str
    statistic: float
    df: int
    p_value: float
    df_residual: float | None


class Comparison:
    """It prints, and shows in a notebook. `tests` lists those between nested neighbours."""

    def __init__(self, section: Section, figures_from: int, tests: list[Nested]) -> None:
        self.section, self._figures_from, self.tests = section, figures_from, tests

    def __repr__(self) -> str:
        return "\n".join(self.section.body())

    def _repr_html_(self) -> str:
        return self.section.html()

    def to_markdown(self) -> str:
        return self.section.markdown()

    def to_latex(self) -> str:
        return self.section.latex([self._figures_from])


def compare(models: Mapping[Any, Record], *, tests: bool = True) -> Comparison:
    """A column for each of the named models, which must be of the same rows unless `tests=False`.

    Nested neighbours get an F or likelihood-ratio test, or with other than classical errors a Wald
    F from the larger one's covariance.
    """
    given = models.values() if isinstance(models, Mapping) else ()
    if not given or not all(isinstance(model, Record) for model in given):
        raise InputError('compare takes models by name, as in {"small": first, "large": second}.')
    named, found = {str(name): model for name, model in models.items()}, {}
    for first, second in pairwise(named) if tests else ():
        if not _same_rows(named[first], named[second]):
            raise InputError(
                f'"{first}" and "{second}" were fitted on different rows ({named[first].rows:,} '
                f"and {named[second].rows:,}), as when one has a column with missing values. Fit "
                f"both on the same rows, or only show them, with {option('tests', False)}."
            )
        found[second] = _nested(named, first, second) or _nested(named, second, first)
    estimates = [_estimates(model) for model in named.values()]
    table = [["", *named]]
    for term in dict.fromkeys(term for one in estimates for term in one):
        cells = [one.get(term, ("", "")) for one in estimates]
        table += [[term, *(cell[0] for cell in cells)], ["", *(cell[1] for cell in cells)]]
    table = [row for row in table if any(row)]
    figures = [_figures(model, found.get(name)) for name, model in named.items()]
    below = [[label, *(one[label] for one in figures)] for label in figures[0]]
    marks = ", ".join(f"{'*' * count} p < {p:g}" for count, p in enumerate(STARS, 1))
    section = Section(
        "Models compared", table + [row for row in below if any(row[1:])],
        [f"Standard errors are in brackets. {marks}."] * any(m.inference for m in named.values()),
    )  # fmt: skip
    section.lines += [
        f"No test for {name}: it and the previous do not differ by plain, unpenalised terms alone."
        for name, test in found.items() if test is None
    ]  # fmt: skip
    return Comparison(section, len(table), list(filter(None, found.values())))


def _estimates(model: Record) -> dict[str, tuple[str, str]]:
    theta, inference, names = model.parameters, model.inference, [INTERCEPT, *model.features]
    unknown = np.full_like(theta, np.nan)
    errors, p = (inference.std_err, inference.p_values(theta)) if inference else (unknown, unknown)
    found = {}
    for k, output in enumerate(model.outputs):
        for j in [0] * model.shows_intercept + [j + 1 for j in leading(model, MAX_FEATURES)]:
            stars, error = "*" * sum(p[k, j] < level for level in STARS), figure(errors[k, j], 4)
            estimate = why_zero(model, j - 1) or figure(theta[k, j], 4) + stars
            found[f"{output}: " * (len(theta) > 1) + names[j]] = estimate, error and f"({error})"
    return found


def _figures(model: Record, test: Nested | None) -> dict[str, str]:
    one: Any = model.inference.statistics[0] if model.inference and not model.targets[1:] else None
    held: Any = model.test_metrics or {}
    against = ""
    if test:
        against = f"{test.kind}({degrees(test.df, test.df_residual)}) = {figure(test.statistic)}"
    return {
        "target": ", ".join(model.targets),
        "loss": model.loss + (f", {model.penalty.name}" if model.penalty else ""),
        "absorbed": ", ".join(one.grouping.name for one in model.encoding.absorbed),
        "rows": f"{model.rows:,}",
        "errors": errors(model).partition(" (")[0] if model.inference else "",
        "R²": figure(one and one.r2, 4),
        "within R²": figure(one and one.within_r2, 4),
        "adjusted R²": figure(one and one.adjusted_r2, 4),
        "log-likelihood": figure(one and one.log_likelihood, 6),
        "AIC": figure(one and one.aic, 6),
        "held-out RMSE": figure(held.get("rmse"), 4),
        "held-out log loss": figure(held.get("log_loss"), 4),
        "against the previous": against,
        "p": p_figure(test.p_value) if test else "",
    }


def _same_rows(first: Record, second: Record) -> bool:
    """As far as their number tells, and the means of the columns that both models have."""
    ours, theirs = first.encoding, second.encoding
    weights = [one.inference and one.inference.mean_weight for one in (first, second)]
    if first.rows != second.rows or (ours.weights, weights[0]) != (theirs.weights, weights[1]):
        return first.rows == second.rows  # the means are weighted
    pairs: list[Any] = []
    known = first.target_mean is not None and second.target_mean is not None
    if known and (first.targets, first.classes, ours.offset) == (
        second.targets,
        second.classes,
        theirs.offset,
    ):
        pairs.append((first.target_mean, second.target_mean))
    for name, one in ours.by_name.items():
        if (other := theirs.by_name.get(name)) and bool(one.levels) == bool(other.levels):
            pairs.append(([one.mean, *sorted(one.shares)], [other.mean, *sorted(other.shares)]))
    return all(len(a) == len(b) and np.allclose(a, b, 1e-7, 1e-12) for a, b in pairs)


def _nested(models: dict[str, Record], smaller: str, larger: str) -> Nested | None:
    small, large = models[smaller], models[larger]

    def setting(model: Record) -> tuple[Any, ...]:
        encoding = model.encoding
        absorbed = {one.grouping.name for one in encoding.absorbed}
        beside = encoding.offset, encoding.weights, model.inference and model.inference.mean_weight
        return model.targets, model.loss, model.loss_parameters, model.classes, *beside, absorbed

    def terms(model: Record) -> list[str]:
        return [INTERCEPT] * model.has_intercept + model.features

    inference = large.inference
    if small.smooths or large.smooths:  # their penalties differ too
        return None
    alike = setting(small) == setting(large) and not (small.targets[1:] or small.encoding.is_matrix)
    if not (alike and small.inference and inference and set(terms(small)) < set(terms(large))):
        return None
    if inference.kind == CLASSICAL and (scale := inference.statistics[0].scale):
        ranks = [len(terms(model)) - len(model.redundant) for model in (small, large)]
        size = (ranks[1] - ranks[0]) * max(len(large.parameters) - 1, 1)
        if size < 1 or large.separating:
            return None
        fall = 2 * large.rows * (inference.mean_weight or 1) * (small.cost - large.cost) / scale
        test = Test(max(fall, 0.0) / (size if inference.dof else 1), size)
        kind = "F" if inference.dof else "LR"
        return Nested(
            smaller, larger, kind, test.statistic, size, inference.p_value(test), inference.dof
        )
    if inference.covariance_root is None:
        return None
    known = {*terms(small), *(large.features[j] for j in large.redundant)}
    first, *others = large.outputs
    further = [
        {(output, term): 1, (first, term): -1} if others else {term: 1}
        for term in terms(large) if term not in known for output in others or [first]
    ]  # fmt: skip
    if not further or np.isnan((found := contrast(large, further)).p_value):
        return None
    statistic = found.statistic / (1 if found.df_residual else found.df)
    return Nested(smaller, larger, "F", statistic, found.df, found.p_value, found.df_residual)
