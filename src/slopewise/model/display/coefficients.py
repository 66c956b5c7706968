"""The tables of coefficients in a summary. A position counts the intercept, which is at 0."""

from __future__ import annotations

import numpy as np

from slopewise.analysis.estimates import parameter_names, ratio_name
from slopewise.analysis.record import Record
from slopewise.arrays import Array
from slopewise.inference.results import Inference, ratio
from slopewise.model.display.figures import figures, p_figure, statistic_figure
from slopewise.model.display.sections import Section, without_empty
from slopewise.solve.redundancy import LEVELS

#: Nobody reads a longer table, so of more features only those with the largest effects are shown.
MAX_SHOWN_FEATURES = 300
#: exp overflows a little above this.
MAX_EXPONENT = 700


def shown_positions(model: Record) -> list[int]:
    """The intercept and the features with the largest effects, in the model's order.

    The levels of the terms with the most levels are the first to be left out. Curves and pools are
    always left out, since they have a table of their own.
    """
    effect = np.abs(model.parameters[:, 1:]).max(axis=0) * model.spread
    term_size = np.zeros(len(effect))
    for span in model.encoding.groups.values():
        term_size[span] = span.stop - span.start
    ranked = 1 + np.lexsort((-effect, term_size))  # by the term's size, and then by effect
    unpenalised = ranked[~model.penalised[ranked]]
    positions = sorted(unpenalised[:MAX_SHOWN_FEATURES].tolist())
    if model.shows_intercept:
        positions.insert(0, 0)
    return positions


def why_zero(model: Record, position: int) -> str:
    """Why a coefficient is stored as 0 and not estimated, or "" if it is estimated."""
    repeated_columns = model.redundant.get(position - 1)
    if repeated_columns is None:
        return ""
    if repeated_columns == [LEVELS]:
        return "absorbed"
    return "redundant"


def coefficient_tables(model: Record) -> list[Section]:
    """With standard errors, a table for each output. Without, one with a column for each."""
    table = _CoefficientTable(model)
    if not table.positions:
        return []
    if model.smooths and table.unpenalised_count == 0:
        return []

    title = _title(model)
    inference = model.inference
    if inference is None or np.isnan(inference.std_err).all():
        return [table.section(title, table.estimates_only())]

    outputs = model.outputs
    if len(outputs) == 1:
        return [table.section(title, table.with_errors(inference, output=0))]
    sections = []
    for output in range(table.first_output, len(outputs)):
        columns = table.with_errors(inference, output=output)
        sections.append(table.section(f"{title} for {outputs[output]}", columns))
    return sections


def _title(model: Record) -> str:
    """For classes, it says what the coefficients are measured against."""
    if not model.classes:
        return "Coefficients"
    if len(model.parameters) == 1:
        negative, positive = model.classes
        link = model.loss_function().link
        if model.optimum and link(0.5) == 0:
            return f"Coefficients (a positive score predicts {positive})"
        return f"Coefficients ({link.score_name} of {positive} against {negative})"
    if model.penalty and model.penalty.l1_ratio:  # an L1 penalty decides where zero is
        return "Coefficients"
    if model.encoding.baseline:
        return f"Coefficients (against {model.outputs[0]})"
    return "Coefficients (against the classes' mean)"


def _remark(model: Record, position: int) -> str:
    reason = why_zero(model, position)
    if not reason and position - 1 in model.separating:
        return "separates"
    return reason


class _CoefficientTable:
    """The rows that all of a model's tables share, and the columns that can stand beside them."""

    def __init__(self, model: Record) -> None:
        self.model = model
        self.positions = shown_positions(model)
        all_names = parameter_names(model)
        self.names = [all_names[position] for position in self.positions]
        self.remarks = [_remark(model, position) for position in self.positions]
        self.feature_count = len(all_names) - 1
        self.unpenalised_count = self.feature_count - int(model.penalised.sum())
        #: A baseline class is the first output. Its coefficients are all 0, so it gets no table.
        self.first_output = int(model.encoding.baseline)

    def estimates_only(self) -> dict[str, list[str]]:
        model = self.model
        estimates = model.parameters[:, self.positions]
        if len(estimates) > 1:
            by_output = zip(model.outputs, estimates, strict=True)
            return {output: figures(row, digits=6) for output, row in by_output}
        columns = {"coef": figures(estimates[0], digits=6)}
        if model.loss_function().ratio and not model.optimum:
            columns[ratio_name(model)] = self._ratios(estimates[0])
        return columns

    def with_errors(self, inference: Inference, *, output: int) -> dict[str, list[str]]:
        model = self.model
        estimate = model.parameters[output, self.positions]
        std_err = inference.std_err[output, self.positions]
        p_values = inference.p_values(model.parameters)[output, self.positions]
        half_width = inference.reach(0.95)[output, self.positions]
        columns = {
            "coef": figures(estimate, digits=6),
            "std err": figures(std_err, digits=4),
            inference.letter: [statistic_figure(value) for value in ratio(estimate, std_err)],
            "p": [p_figure(value) for value in p_values],
        }
        if model.loss_function().ratio:
            columns[ratio_name(model)] = self._ratios(estimate)
            columns["95% from"] = self._ratios(estimate - half_width)
            columns["to"] = self._ratios(estimate + half_width)
        else:
            columns["95% from"] = figures(estimate - half_width, digits=4)
            columns["to"] = figures(estimate + half_width, digits=4)
        # Variance inflation factors are the same for every output, and the intercept has none.
        if self.feature_count > 1 and output == self.first_output:
            vif = np.append(np.nan, inference.vif)
            columns["VIF"] = figures(vif[self.positions], digits=3)
        return columns

    def section(self, title: str, columns: dict[str, list[str]]) -> Section:
        """The columns between the names and the remarks, which explain a missing standard error."""
        remarks = list(self.remarks)
        for row, std_err in enumerate(columns.get("std err", [])):
            if std_err:
                remarks[row] = ""
        lines = []
        if self.unpenalised_count > MAX_SHOWN_FEATURES:
            lines.append(f"{MAX_SHOWN_FEATURES} of {self.unpenalised_count:,} are shown.")
        table = without_empty([("", self.names), *columns.items(), ("", remarks)])
        return Section.of(title, table, lines)

    def _ratios(self, logarithms: Array) -> list[str]:
        """exp of each value. The intercept is no ratio, nor is a coefficient with a remark."""
        ratios = np.exp(np.minimum(logarithms, MAX_EXPONENT))
        for row, position in enumerate(self.positions):
            if position == 0 or self.remarks[row]:
                ratios[row] = np.nan
        return figures(ratios, digits=4)
