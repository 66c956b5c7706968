"""What a model has to say, as sections that the terminal, a notebook and the report all show."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from slopewise.analysis.estimates import INTERCEPT, ratio_name
from slopewise.analysis.record import Record
from slopewise.arrays import Array
from slopewise.errors import listing
from slopewise.inference.results import Statistics, Test, ratio
from slopewise.metrics.results import Metrics
from slopewise.model.display.facts import (
    degrees,
    facts,
    figure,
    further_notes,
    headline,
    held_out_name,
    medians,
    p_figure,
    verdict,
)
from slopewise.model.display.sections import Section, Summary
from slopewise.solve.redundancy import LEVELS

#: Beyond these, only the features with the largest effects, and no confusion matrix, are shown.
MAX_FEATURES = 300
MAX_CLASSES = 20
#: A term with fewer effective degrees of freedom than this has been shrunk away.
NOTHING = 0.05

_METRICS = {
    "mse": "MSE",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "accuracy": "accuracy",
    "log_loss": "log loss",
    "auc": "AUC",
}


def summarise(model: Record, with_notes: bool = True) -> Summary:
    lines = [f"{label}: {text}" for label, text in facts(model).items()]
    lines += filter(None, [medians(model)])
    routine = model.status == "converged" and not model.optimum
    lines.insert(len(lines) if routine else 0, verdict(model))
    sections = [Section(headline(model), lines=lines), *tables(model)]
    notes = further_notes(model)
    if notes and with_notes:
        sections.append(Section("Notes", lines=[f"- {note}" for note in notes]))
    return Summary(sections)


def tables(model: Record) -> list[Section]:
    scored = {"training": model.metrics, held_out_name(model): model.test_metrics}
    return [*coefficients(model), *smooths(model), *tests(model), *metrics(model, scored)]


def leading(model: Record, most: int) -> list[int]:
    """The positions of the features with the largest effects, in their own order, but for those of
    curves and pools. The levels of the largest terms are the first to go."""
    effect = np.abs(model.parameters[:, 1:]).max(axis=0) * model.spread
    levels = np.zeros(len(effect))
    for span in model.encoding.groups.values():
        levels[span] = span.stop - span.start
    order = np.lexsort((-effect, levels))
    return sorted(order[~model.penalised[1:][order]][:most].tolist())


def why_zero(model: Record, feature: int) -> str:
    repeats = model.redundant.get(feature)
    return "" if repeats is None else "absorbed" if repeats == [LEVELS] else "redundant"


def _figures(values: Any, digits: int) -> list[str]:
    return [figure(value, digits) for value in values]


def coefficients(model: Record, most: int = MAX_FEATURES) -> Iterator[Section]:
    features, inference, theta = model.features, model.inference, model.parameters
    shown = [-1] * model.shows_intercept + leading(model, most)
    names = [features[j] if j >= 0 else INTERCEPT for j in shown]
    remarks = [why_zero(model, j) or "separates" * (j in model.separating) for j in shown]
    places, outputs, kind = np.array(shown, int) + 1, model.outputs, ratio_name(model)
    plain = len(features) - int(model.penalised.sum())
    cut = [f"{most} of {plain:,} are shown."] * (plain > most)
    if not shown or (model.smooths and not plain):
        return
    title = "Coefficients"
    link = model.loss_function().link
    if model.classes and len(theta) == 1 and model.optimum and link(0.5) == 0:
        title += f" (a positive score predicts {model.classes[1]})"
    elif model.classes and len(theta) == 1:
        title += f" ({link.score_name} of {model.classes[1]} against {model.classes[0]})"
    elif model.classes and not (model.penalty and model.penalty.l1_ratio):
        title += (
            f" (against {outputs[0]})"
            if model.encoding.baseline
            else " (against the classes' mean)"
        )
    has_ratio = np.array([j >= 0 and not remark for j, remark in zip(shown, remarks, strict=True)])

    def section(title: str, columns: dict[str, list[str]]) -> Section:
        errors = columns.get("std err", [""] * len(names))
        left = [remark * (not error) for remark, error in zip(remarks, errors, strict=True)]
        table = [("", names), *columns.items(), ("", left)]
        return Section.of(title, [(head, cells) for head, cells in table if any(cells)], cut)

    def ratios(values: Array) -> list[str]:
        return _figures(np.where(has_ratio, np.exp(np.minimum(values, 700)), np.nan), 4)

    if inference is None or np.isnan(inference.std_err).all():
        heads = outputs if len(outputs) > 1 else ["coef"]
        columns = {head: _figures(row[places], 6) for head, row in zip(heads, theta, strict=True)}
        if model.loss_function().ratio and len(theta) == 1 and not model.optimum:
            columns[kind] = ratios(theta[0, places])
        yield section(title, columns)
        return
    p_values, reach = inference.p_values(theta), inference.reach(0.95)
    for k, output in list(enumerate(outputs))[model.encoding.baseline :]:
        coef, error = theta[k, places], inference.std_err[k, places]
        low, high = coef - reach[k, places], coef + reach[k, places]
        columns = {
            "coef": _figures(coef, 6),
            "std err": _figures(error, 4),
            inference.letter: [
                "" if np.isnan(t) else f"{t:.2f}" if abs(t) < 1e4 else f"{t:.2g}"
                for t in ratio(coef, error)
            ],
            "p": [p_figure(p) for p in p_values[k, places]],
        }
        if model.loss_function().ratio:
            columns |= {kind: ratios(coef), "95% from": ratios(low), "to": ratios(high)}
        else:
            columns |= {"95% from": _figures(low, 4), "to": _figures(high, 4)}
        if len(features) > 1 and k == model.encoding.baseline:
            columns["VIF"] = _figures(np.append(np.nan, inference.vif)[places], 3)
        yield section(f"{title} for {output}" if len(outputs) > 1 else title, columns)


def smooths(model: Record) -> Iterator[Section]:
    """A line for each curve and pool, the most important first."""
    inference = model.inference
    for k, target in enumerate(model.targets if model.smooths else ()):
        terms = sorted(
            (one for one in model.smooths if one.target == target), key=lambda one: -one.importance
        )
        used = [one for one in terms if one.edf >= NOTHING or inference]
        joint = inference.statistics[k].joint if inference else {}
        columns = [
            ("", [one.name for one in used]),
            ("importance", [figure(one.importance, 3) for one in used]),
            ("edf", [f"{one.edf:.1f}" for one in used]),
            ("spread", [figure(one.spread, 4) for one in used]),
            (
                "p",
                [
                    p_figure(inference.p_value(joint[one.name]))
                    if inference and one.name in joint
                    else ""
                    for one in used
                ],
            ),
        ]
        lines = [
            "Importance is the deviation of a term's part of the score; edf is how many plain "
            "coefficients it is worth."
        ]
        if unused := [one.name for one in terms if one not in used]:
            lines.append(f"Shrunk to nothing: {listing(unused)}.")
        title = "Curves and pools" + f" for {target}" * (len(model.targets) > 1)
        yield Section.of(title, [column for column in columns if any(column[1])], lines)


def tests(model: Record) -> Iterator[Section]:
    inference = model.inference
    if inference is None:
        return
    for target, statistics in zip(model.targets, inference.statistics, strict=True):
        overall = statistics.overall
        found: dict[str, Test] = {"all features": overall} if overall and overall.size > 1 else {}
        smooth = {one.name for one in model.smooths}
        found |= {name: test for name, test in statistics.joint.items() if name not in smooth}
        scaled = any(test.dof or inference.dof for test in found.values())
        columns = [
            ("", list(found)),
            ("F" if scaled else "χ²", [figure(test.statistic, 5) for test in found.values()]),
            ("df", [degrees(test.size, test.dof or inference.dof) for test in found.values()]),
            ("p", [p_figure(inference.p_value(test)) for test in found.values()]),
        ]
        if found:
            title = "Joint tests" + f" for {target}" * (len(model.targets) > 1)
            yield Section.of(f"{title}, of all terms that hold a column", columns)


def _statistics(one: Statistics, logged: bool, pooled: bool) -> dict[str, float | None]:
    return {
        "R²": one.r2 if logged else None,
        "within R²": one.within_r2,
        "adjusted R²": one.adjusted_r2,
        "leave-one-out R²": one.leave_one_out_r2,
        "residual spread": one.residual_sd if pooled else None,
        "deviance": one.deviance,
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
            logged = model.encoding.targets[k].log
            scale = f" of {model.encoding.targets[k].column}" * logged
            values = {"rows": found["rows"]}
            values |= {label + scale: own[key] for key, label in _METRICS.items() if key in own}
            if model.inference and found is model.metrics:
                for label, value in _statistics(
                    model.inference.statistics[k], logged, bool(model.smooths)
                ).items():
                    about = " (about zero)" * ("R²" in label and not model.has_intercept)
                    values |= (
                        {}
                        if value is None
                        else {label + " of the logarithm" * logged + about: value}
                    )
            columns[f"{target} {name}".strip()] = values
    labels = list(
        dict.fromkeys(
            key for own in columns.values() for key, value in own.items() if value is not None
        )
    )
    table = [
        (head, [figure(own.get(label), 6 if label != "rows" else 0) for label in labels])
        for head, own in columns.items()
    ]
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
