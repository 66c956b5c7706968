"""Models side by side, with a test between nested neighbours."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from slopewise.analysis.estimates import parameter_names
from slopewise.analysis.nested import Nested, nested_test, same_rows
from slopewise.analysis.record import Record
from slopewise.errors import InputError, option
from slopewise.model.display.coefficients import shown_positions, why_zero
from slopewise.model.display.facts import error_kind
from slopewise.model.display.figures import degrees_of_freedom, figure, p_figure
from slopewise.model.display.sections import Section

#: An estimate gets a star for each of these that its p-value is below.
SIGNIFICANCE_LEVELS = (0.05, 0.01, 0.001)

#: The rows below the estimates, in order. One that no model fills is left out.
FOOTER_LABELS = (
    "target",
    "loss",
    "absorbed",
    "rows",
    "errors",
    "R²",
    "within R²",
    "adjusted R²",
    "log-likelihood",
    "AIC",
    "held-out RMSE",
    "held-out log loss",
    "against the previous",
    "p",
)


class Comparison:
    """It prints, and shows in a notebook. `tests` lists those between nested neighbours."""

    def __init__(self, section: Section, *, footer_start: int, tests: list[Nested]) -> None:
        self.section = section
        self.tests = tests
        self._footer_start = footer_start

    def __repr__(self) -> str:
        return "\n".join(self.section.body())

    def _repr_html_(self) -> str:
        return self.section.html()

    def to_markdown(self) -> str:
        return self.section.markdown()

    def to_latex(self) -> str:
        return self.section.latex(rules=[self._footer_start])


def compare(models: Mapping[Any, Record], *, tests: bool = True) -> Comparison:
    """A column for each of the named models, which must be of the same rows unless `tests=False`.

    Nested neighbours get an F or likelihood-ratio test, or with other than classical errors a Wald
    F from the larger one's covariance.
    """
    named = _by_name(models)
    against_previous = {}
    if tests:
        against_previous = _test_neighbours(named)

    head_and_estimates = [["", *named], *_estimate_rows(named)]
    head_and_estimates = [row for row in head_and_estimates if any(row)]
    table = head_and_estimates + _footer_rows(named, against_previous)

    lines = []
    if any(model.inference for model in named.values()):
        lines.append(f"Standard errors are in brackets. {_star_legend()}.")
    for name, test in against_previous.items():
        if test is None:
            lines.append(
                f"No test for {name}: it and the previous do not differ by plain, unpenalised "
                "terms alone."
            )
    return Comparison(
        Section("Models compared", table, lines),
        footer_start=len(head_and_estimates),
        tests=[test for test in against_previous.values() if test is not None],
    )


def _by_name(models: Mapping[Any, Record]) -> dict[str, Record]:
    is_mapping = isinstance(models, Mapping) and len(models) > 0
    if not is_mapping or not all(isinstance(model, Record) for model in models.values()):
        raise InputError('compare takes models by name, as in {"small": first, "large": second}.')
    return {str(name): model for name, model in models.items()}


def _test_neighbours(models: dict[str, Record]) -> dict[str, Nested | None]:
    """For each model but the first, its test against the one before. Either may be the larger."""
    tests = {}
    for previous, name in pairwise(models):
        if not same_rows(models[previous], models[name]):
            raise InputError(
                f'"{previous}" and "{name}" were fitted on different rows '
                f"({models[previous].rows:,} and {models[name].rows:,}), as when one has a column "
                "with missing values. Fit both on the same rows, or only show them, with "
                f"{option('tests', False)}."
            )
        test = nested_test(models, smaller=previous, larger=name)
        if test is None:
            test = nested_test(models, smaller=name, larger=previous)
        tests[name] = test
    return tests


def _star_legend() -> str:
    entries = []
    for count, level in enumerate(SIGNIFICANCE_LEVELS, start=1):
        entries.append(f"{'*' * count} p < {level:g}")
    return ", ".join(entries)


def _estimate_rows(models: dict[str, Record]) -> list[list[str]]:
    """Two rows for each term of any model: the estimates, and below them the standard errors."""
    columns = [_estimate_cells(model) for model in models.values()]
    terms = dict.fromkeys(term for column in columns for term in column)
    rows = []
    for term in terms:
        cells = [column.get(term, ("", "")) for column in columns]
        estimates, std_errs = zip(*cells, strict=True)
        rows.append([term, *estimates])
        rows.append(["", *std_errs])
    return rows


def _estimate_cells(model: Record) -> dict[str, tuple[str, str]]:
    """By the name of each term: its estimate with stars, and its standard error in brackets."""
    theta = model.parameters
    if model.inference:
        std_errs = model.inference.std_err
        p_values = model.inference.p_values(theta)
    else:
        std_errs = p_values = np.full_like(theta, np.nan)

    names = parameter_names(model)
    positions = shown_positions(model)
    cells = {}
    for k, output in enumerate(model.outputs):
        prefix = f"{output}: " if len(theta) > 1 else ""
        for j in positions:
            star_count = sum(p_values[k, j] < level for level in SIGNIFICANCE_LEVELS)
            estimate = figure(theta[k, j], digits=4) + "*" * star_count
            std_err = figure(std_errs[k, j], digits=4)
            if std_err:
                std_err = f"({std_err})"
            cells[prefix + names[j]] = (why_zero(model, j) or estimate, std_err)
    return cells


def _footer_rows(
    models: dict[str, Record], against_previous: dict[str, Nested | None]
) -> list[list[str]]:
    columns = [_footer_cells(model, against_previous.get(name)) for name, model in models.items()]
    rows = []
    for label in FOOTER_LABELS:
        cells = [column.get(label, "") for column in columns]
        if any(cells):
            rows.append([label, *cells])
    return rows


def _footer_cells(model: Record, test: Nested | None) -> dict[str, str]:
    cells = {
        "target": ", ".join(model.targets),
        "loss": model.loss,
        "absorbed": ", ".join(effect.grouping.name for effect in model.encoding.absorbed),
        "rows": f"{model.rows:,}",
    }
    if model.penalty:
        cells["loss"] += f", {model.penalty.name}"
    if model.inference:
        cells["errors"] = error_kind(model)
    if model.inference and len(model.targets) == 1:
        statistics = model.inference.statistics[0]
        cells["R²"] = figure(statistics.r2, digits=4)
        cells["within R²"] = figure(statistics.within_r2, digits=4)
        cells["adjusted R²"] = figure(statistics.adjusted_r2, digits=4)
        cells["log-likelihood"] = figure(statistics.log_likelihood, digits=6)
        cells["AIC"] = figure(statistics.aic, digits=6)
    if model.test_metrics:
        cells["held-out RMSE"] = figure(model.test_metrics.get("rmse"), digits=4)
        cells["held-out log loss"] = figure(model.test_metrics.get("log_loss"), digits=4)
    if test is not None:
        dof = degrees_of_freedom(test.df, test.df_residual)
        cells["against the previous"] = f"{test.kind}({dof}) = {figure(test.statistic)}"
        cells["p"] = p_figure(test.p_value)
    return cells
