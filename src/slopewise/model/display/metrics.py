"""The tables of a summary that say how well a model fits."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from slopewise.analysis.record import Record
from slopewise.inference.results import Statistics
from slopewise.metrics.results import Metrics
from slopewise.model.display.figures import figure, figures
from slopewise.model.display.sections import Section
from slopewise.terms.targets import Target

#: With more classes, the confusion matrix is too wide to read, and is left out.
MAX_CONFUSION_CLASSES = 20

METRIC_LABELS = {
    "mse": "MSE",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "accuracy": "accuracy",
    "log_loss": "log loss",
    "auc": "AUC",
}


def metric_tables(model: Record, scored: dict[str, Metrics]) -> list[Section]:
    """`scored` names each set of rows. The table of classes is of the last of them."""
    sections = [_metric_table(model, scored)]
    if model.classes:
        classes = [str(label) for label in model.classes]
        last_name = list(scored)[-1]
        sections.append(_class_table(classes, last_name, scored[last_name]))
    return sections


def _metric_table(model: Record, scored: dict[str, Metrics]) -> Section:
    """A column for each set of rows and each target."""
    columns: dict[str, dict[str, float]] = {}
    for set_name, metrics in scored.items():
        by_target: Mapping[str, Mapping[str, Any]] = metrics.get("targets", {"": metrics})
        for index, (target_name, target_metrics) in enumerate(by_target.items()):
            target = model.encoding.targets[index]
            values: dict[str, float] = {"rows": metrics["rows"]}
            values |= _labelled_metrics(target_metrics, target)
            if model.inference and metrics is model.metrics:
                values |= _labelled_statistics(model, model.inference.statistics[index], target)
            columns[f"{target_name} {set_name}".strip()] = values

    labels = list(dict.fromkeys(label for values in columns.values() for label in values))
    table = [("", labels)]
    for heading, values in columns.items():
        row_count = figure(values["rows"], digits=0)
        others = [figure(values.get(label), digits=6) for label in labels[1:]]
        table.append((heading, [row_count, *others]))
    return Section.of("Metrics", table)


def _labelled_metrics(metrics: Mapping[str, Any], target: Target) -> dict[str, float]:
    """The metrics that are defined. Those of a logged target are in its column's own units."""
    suffix = f" of {target.column}" if target.log else ""
    values = {}
    for key, label in METRIC_LABELS.items():
        if metrics.get(key) is not None:
            values[label + suffix] = metrics[key]
    return values


def _labelled_statistics(model: Record, statistics: Statistics, target: Target) -> dict[str, float]:
    """The statistics of the training fit that apply. They are on the scale that was fitted."""
    r_squared = {}
    if target.log:  # otherwise it is the same as the R² among the metrics
        r_squared["R²"] = statistics.r2
    r_squared["within R²"] = statistics.within_r2
    r_squared["adjusted R²"] = statistics.adjusted_r2
    r_squared["leave-one-out R²"] = statistics.leave_one_out_r2

    others = {}
    if model.smooths:  # to compare with the standard deviations of the random effects
        others["residual spread"] = statistics.residual_sd
    others["deviance"] = statistics.deviance
    if statistics.residual_sd is None:
        others["dispersion"] = statistics.dispersion
    others["log-likelihood"] = statistics.log_likelihood
    others["AIC"] = statistics.aic
    others["BIC"] = statistics.bic

    values = {}
    for name, value in (r_squared | others).items():
        if value is None:
            continue
        label = name
        if target.log:
            label += " of the logarithm"
        if name in r_squared and not model.has_intercept:
            label += " (about zero)"
        values[label] = value
    return values


def _class_table(classes: list[str], set_name: str, metrics: Metrics) -> Section:
    """A row for each true class: its precision and recall, and the confusion matrix."""
    precision = [metrics["precision"][label] for label in classes]
    recall = [metrics["recall"][label] for label in classes]
    columns = [
        ("", classes),
        ("precision", figures(precision, digits=4)),
        ("recall", figures(recall, digits=4)),
    ]
    if len(classes) <= MAX_CONFUSION_CLASSES:
        for index, predicted in enumerate(classes):
            counts = [row[index] for row in metrics["confusion"]]
            columns.append((f"→ {predicted}", figures(counts, digits=6)))
    return Section.of(f"Classes and what they were predicted as ({set_name})", columns)
