"""What a model has to say, as sections that the terminal, a notebook and the report all show."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from slopewise.errors import counted
from slopewise.model.record import Record
from slopewise.model.sections import Section, Summary
from slopewise.readers.attach import OFFSET
from slopewise.stats.inference import ratio
from slopewise.stats.metrics.results import Metrics
from slopewise.stats.statistics import Statistics, Test

#: Beyond these, only the features with the largest effects, and no confusion matrix, are shown.
MAX_FEATURES = 300
MAX_CLASSES = 20

_METRICS = {
    "mse": "MSE",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "accuracy": "accuracy",
    "log_loss": "log loss",
    "auc": "AUC",
}


def figure(value: float | None, digits: int = 5) -> str:
    if value is None or math.isnan(value):
        return ""
    if 10**digits <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:.{digits}g}"


def _p(value: float) -> str:
    return "" if math.isnan(value) else "<0.0001" if value < 1e-4 else f"{value:.4f}"


def headline(model: Record) -> str:
    return f"{model.loss_function().heading} of {', '.join(model.targets)}"


def verdict(model: Record) -> str:
    steps = counted(len(model.history) - 1, "epoch" if model.optimum else "step")
    gap = f"gap {model.gap:.2g}"
    if model.status == "stopped":
        share = (
            f"{model.gap:.0%} of its cost is avoidable"
            if model.gap >= 0.01
            else "short of the optimum"
        )
        return f"Stopped after {steps}: {share} ({gap})."
    if model.status == "separated":
        return f"Separated: no finite optimum exists. Converged with a weak ridge ({gap})."
    return f"Converged to the optimum in {steps} ({gap})."


def facts(model: Record) -> str:
    items = [
        counted(model.rows, "row"),
        counted(len(model.spread), "feature"),
        f"{model.loss} loss",
    ]
    if model.encoding.offset:
        items.append(f"offset {model.encoding.offset.name}".removesuffix(f" {OFFSET}"))
    if model.penalty:
        items.append(f"{model.penalty.name} {model.penalty.alpha:.4g}")
    return ", ".join([*items, f"cost {model.cost:.8g}"])


def summarise(model: Record, with_notes: bool = True) -> Summary:
    sections = [Section(headline(model), lines=[facts(model), verdict(model)])]
    sections += [*coefficients(model), *tests(model)]
    sections += metrics(model, {"training": model.metrics, "held out": model.test_metrics})
    if model.notes and with_notes:
        sections.append(Section("Notes", lines=[f"- {note}" for note in model.notes]))
    return Summary(sections)


def output_names(model: Record) -> list[str]:
    if model.loss_function().coupled:
        return [str(label) for label in model.classes or ()]
    return model.targets


def leading(model: Record, most: int) -> list[int]:
    """The positions of the features with the largest effects, in their own order."""
    effect = np.abs(model.parameters[:, 1:]).max(axis=0) * model.spread
    return sorted(np.argsort(-effect, kind="stable")[:most].tolist())


def coefficients(model: Record) -> Iterator[Section]:
    features, inference, theta = model.features, model.inference, model.parameters
    shown = [-1] * model.has_intercept + leading(model, MAX_FEATURES)
    names = [features[j] if j >= 0 else "(intercept)" for j in shown]
    remarks = [
        "redundant" if j in model.redundant else "separates" if j in model.separating else ""
        for j in shown
    ]
    places, outputs = np.array(shown, int) + 1, output_names(model)
    cut = [f"The {MAX_FEATURES} largest effects of {len(features):,}."] * (
        len(features) > MAX_FEATURES
    )
    title = "Coefficients"
    if binary := model.classes and len(theta) == 1:
        title += f" (log-odds of {model.classes[1]} against {model.classes[0]})"

    def section(title: str, columns: dict[str, list[str]]) -> Section:
        errors = columns.get("std err", [""] * len(names))
        left = [remark * (not error) for remark, error in zip(remarks, errors, strict=True)]
        table = [("", names), *columns.items(), ("", left)]
        return Section.of(title, [(head, cells) for head, cells in table if any(cells)], cut)

    def figures(values: Any, digits: int = 5) -> list[str]:
        return [figure(value, digits) for value in values]

    if inference is None or np.isnan(inference.std_err[:, 1:]).all():
        heads = outputs if len(outputs) > 1 else ["coef"]
        columns = {head: figures(row[places], 6) for head, row in zip(heads, theta, strict=True)}
        if binary:
            columns["odds ratio"] = figures(np.exp(np.minimum(theta[0, places], 700)), 4)
        yield section(title, columns)
        return
    p_values, reach = inference.p_values(theta), inference.critical(0.95) * inference.std_err
    for k, output in enumerate(outputs):
        coef, error = theta[k, places], inference.std_err[k, places]
        columns = {
            "coef": figures(coef, 6),
            "std err": figures(error, 4),
            "t" if inference.dof else "z": [
                "" if np.isnan(t) else f"{t:.2f}" if abs(t) < 1e4 else f"{t:.2g}"
                for t in ratio(coef, error)
            ],
            "p": [_p(p) for p in p_values[k, places]],
            "95% from": figures(coef - reach[k, places], 4),
            "to": figures(coef + reach[k, places], 4),
        }
        if binary:
            columns["odds ratio"] = figures(np.exp(np.minimum(coef, 700)), 4)
        if len(features) > 1 and k == 0:
            columns["VIF"] = figures(np.append(np.nan, inference.vif)[places], 3)
        own = f"{title} for {output}" if len(outputs) > 1 else title
        yield section(f"{own}, with {inference.kind} standard errors", columns)


def tests(model: Record) -> Iterator[Section]:
    inference = model.inference
    if inference is None:
        return
    for target, statistics in zip(model.targets, inference.statistics, strict=True):
        found: dict[str, Test] = {"all features": statistics.overall} if statistics.overall else {}
        found |= statistics.joint
        columns = [
            ("", list(found)),
            (
                "F" if inference.dof else "χ²",
                [figure(test.statistic, 4) for test in found.values()],
            ),
            ("df", [str(test.size) for test in found.values()]),
            ("p", [_p(inference.p_value(test)) for test in found.values()]),
        ]
        if found:
            yield Section.of("Joint tests" + f" for {target}" * (len(model.targets) > 1), columns)


def _statistics(one: Statistics) -> dict[str, float | None]:
    return {
        "adjusted R²": one.adjusted_r2,
        "leave-one-out R²": one.leave_one_out_r2,
        "dispersion": None if one.residual_sd is not None else one.dispersion,
        "log-likelihood": one.log_likelihood,
        "AIC": one.aic,
        "BIC": one.bic,
    }


def metrics(model: Record, scored: dict[str, Metrics | None]) -> list[Section]:
    """A column for each set of rows that was scored."""
    sets: dict[str, Any] = {name: found for name, found in scored.items() if found}
    columns: dict[str, dict[str, float | None]] = {}
    for name, found in sets.items():
        for k, (target, own) in enumerate(found.get("targets", {"": found}).items()):
            values = {"rows": found["rows"]} | {
                label: own[key] for key, label in _METRICS.items() if key in own
            }
            if model.inference and found is model.metrics:
                scale = " (of the logarithm)" * model.encoding.targets[k].log
                figures = _statistics(model.inference.statistics[k])
                for label, value in figures.items():
                    about = " (about zero)" * ("R²" in label and not model.has_intercept)
                    values[label + scale + about] = value
            columns[f"{target} {name}".strip()] = values
    labels = list(
        dict.fromkeys(
            key for own in columns.values() for key, value in own.items() if value is not None
        )
    )
    table = [(head, [figure(own.get(label)) for label in labels]) for head, own in columns.items()]
    sections = [Section.of("Metrics", [("", labels), *table])]
    if model.classes:
        name, found = list(sets.items())[-1]
        classes = [str(label) for label in model.classes]
        table = [
            (key, [figure(found[key][label], 4) for label in classes])
            for key in ("precision", "recall")
        ]
        if len(classes) <= MAX_CLASSES:
            counts = zip(classes, zip(*found["confusion"], strict=True), strict=True)
            table += [
                (f"→ {label}", [figure(count, 6) for count in column]) for label, column in counts
            ]
        sections.append(
            Section.of(f"Classes and what they were predicted as ({name})", [("", classes), *table])
        )
    return sections
