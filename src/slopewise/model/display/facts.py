"""What was modelled, how well it predicts, and whether the fit ended well, in a few lines."""

from __future__ import annotations

__lazy_modules__ = ["slopewise.descent.diagnosis"]

import re
import textwrap

from slopewise.analysis.record import Record
from slopewise.descent.diagnosis import closeness
from slopewise.errors import counted
from slopewise.inference.covariance import CLASSICAL, CLUSTERED, HC1, HC3
from slopewise.metrics.results import Metrics
from slopewise.model.display.figures import figure

#: The formula and the list of baselines are cut short, so that each takes about three lines.
MAX_FORMULA_LENGTH = 280
MAX_BASELINES = 12


def headline(model: Record) -> str:
    return f"{model.loss_function().heading} of {', '.join(model.targets)}"


def verdict(model: Record) -> str:
    """How the solver ended."""
    step_count = len(model.history) - 1
    if model.optimum:  # only a gradient descent keeps an optimum to be measured against
        steps = counted(step_count, "epoch")
    else:
        steps = counted(step_count, "step")

    if model.status == "diverged":
        return f"Diverged within {steps} (cost {model.cost:.3g})."
    if model.optimum:
        converged = model.status == "converged"
        penalised = model.penalty is not None
        return closeness(
            model.history.cost, model.optimum, model.gap, converged=converged, penalised=penalised
        )
    cost_and_gap = f"(cost {model.cost:.8g}, gap {model.gap:.2g})"
    if model.status == "stopped":
        return f"Stopped after {steps}, short of the optimum {cost_and_gap}."
    if model.status == "separated":
        return f"Separated: no finite optimum exists. Converged with a weak ridge {cost_and_gap}."
    return f"Converged to the optimum in {steps} {cost_and_gap}."


def further_notes(model: Record) -> list[str]:
    """The notes to show beside the verdict. A descent's note begins with it, and loses that."""
    already_shown = verdict(model)
    notes = [note.removeprefix(already_shown).strip() for note in model.notes]
    return [note for note in notes if note]


def medians(model: Record) -> str | None:
    """A caution for logged targets: exp(mean of log y) is below the mean of y.

    Quantile losses need none, since exp(quantile of log y) is that quantile of y.
    """
    logged = [target.column for target in model.encoding.targets if target.log]
    if not logged or not model.loss_function().smooth:
        return None
    return (
        f"Predictions of {', '.join(logged)} are medians, which lie below the means, since a "
        "logarithm was fitted."
    )


def facts(model: Record) -> dict[str, str]:
    """The lines at the head of a summary, by their labels."""
    encoding = model.encoding
    lines = {}
    if encoding.is_matrix:
        lines["Features"] = f"{len(model.spread):,}"
    else:
        lines["Formula"] = _formula(model)
    if encoding.offset:
        lines["Offset"] = _source(encoding.offset.name)
    if encoding.absorbed:
        lines["Absorbed"] = _fixed_effects(model)
    lines["Rows"] = _rows(model)
    if model.penalty:
        lines["Penalty"] = f"{model.penalty.name}, alpha {model.penalty.alpha:.4g}"
    if model.inference:
        lines["Errors"] = errors(model)
    if encoding.baselines:
        lines["Baselines"] = _baselines(model)

    quality = {"Fit": _quality(model)}
    if model.smooths and model.test_metrics:  # a model to predict with leads with how well it does
        return quality | lines
    return lines | quality


def errors(model: Record) -> str:
    """The kind of standard errors."""
    inference = model.inference
    if inference is None:
        return "none"
    if inference.kind == CLASSICAL:
        return CLASSICAL
    if inference.kind in (HC1, HC3):
        if not model.loss_function().smooth:
            return "robust (kernel)"
        if inference.kind == HC1:
            return "robust (HC1)"
        return "robust (HC3)"
    if inference.kind == CLUSTERED:
        clusterings = []
        for columns, count in zip(model.encoding.clusters, inference.groups, strict=False):
            clusterings.append(f"{_source(':'.join(columns))} ({counted(count, 'cluster')})")
        return f"clustered by {' and '.join(clusterings)}"
    time_column = _source(model.encoding.time or "")
    times = counted(inference.groups[0], "time")
    return f"{inference.kind} over {time_column} ({times}, lag {inference.lag})"


def error_kind(model: Record) -> str:
    """`errors` without its details in brackets, for a narrow column."""
    return re.sub(r" \([^()]*\)", "", errors(model))


def held_out_name(model: Record) -> str:
    if model.validation and model.validation.fits:
        return "out of fold"
    return "held out"


def _source(column: str) -> str:
    """A column's name. Values that were passed beside the data have a name such as "(weights)"."""
    if column.startswith("(") and column.endswith(")"):
        return "the values given"
    return column


def _formula(model: Record) -> str:
    formula = model.formula
    if len(formula) <= MAX_FORMULA_LENGTH:
        return formula
    start = textwrap.shorten(formula, MAX_FORMULA_LENGTH, placeholder=" ...")
    return f"{start} ({len(model.encoding.elements):,} terms)"


def _fixed_effects(model: Record) -> str:
    groupings = [effect.grouping for effect in model.encoding.absorbed]
    return ", ".join(f"{group.name} ({counted(len(group), 'level')})" for group in groupings)


def _rows(model: Record) -> str:
    text = f"{model.rows:,}"
    if model.encoding.counts:
        text += f", counted by {_source(model.encoding.counts)}"
    if model.encoding.weights:
        text += f", weighted by {_source(model.encoding.weights)}"
    return text


def _baselines(model: Record) -> str:
    baselines = [f"{column}={level}" for column, level in model.encoding.baselines.items()]
    text = ", ".join(baselines[:MAX_BASELINES])
    if len(baselines) > MAX_BASELINES:
        text += f", and the first level of {len(baselines) - MAX_BASELINES} more"
    return text


def _quality(model: Record) -> str:
    """The main scores: of the held-out rows, if there are any, and then of the training rows."""
    text = f"{_main_scores(model, model.metrics)} on the training rows"
    if model.test_metrics:
        scores = _main_scores(model, model.test_metrics)
        rows = _held_out_rows(model, model.test_metrics["rows"])
        text = f"{scores} {rows}; {text}"
    if len(model.targets) > 1:
        return f"{text}, as means over the targets"

    statistics = model.inference.statistics[0] if model.inference else None
    if statistics and statistics.within_r2 is not None:
        text += f"; within R² {statistics.within_r2:.3f}"
    target = model.encoding.targets[0]
    if target.log:
        text = f"In units of {target.column}: {text}"
        if statistics and statistics.r2:
            text = f"R² of the logarithm {statistics.r2:.3f}. {text}"
    return text


def _main_scores(model: Record, metrics: Metrics) -> str:
    scores = []
    if model.classes:
        scores.append(f"accuracy {metrics['accuracy']:.1%}")
        if metrics["auc"] is not None:
            scores.append(f"AUC {metrics['auc']:.3f}")
    else:
        if metrics["r2"] is not None:
            scores.append(f"R² {metrics['r2']:.3f}")
        scores.append(f"RMSE {figure(metrics['rmse'], digits=4)}")
    return ", ".join(scores)


def _held_out_rows(model: Record, count: int) -> str:
    """Which rows the test metrics are of."""
    rows = counted(count, "row")
    if model.validation is None:  # an old model file, which does not say how they were chosen
        return f"on {rows} held out"
    split = model.validation.split
    if split is None:
        return f"on the {rows} of the test table"
    if not split.share:
        manner = {"row": "", "cluster": " of whole clusters", "time": ", forward in time"}
        return f"out of fold ({split.folds} folds{manner[split.by]})"
    if split.by == "time":
        return f"on the latest {rows}, held out"
    if split.by == "cluster":
        return f"on {rows} held out as whole clusters"
    return f"on {rows} held out"
