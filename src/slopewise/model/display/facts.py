"""What was modelled, how well it predicts, and whether the fit ended well, in a few lines."""

from __future__ import annotations

import math
import textwrap
from typing import Any

from slopewise.analysis.record import Record
from slopewise.descent.diagnosis import closeness
from slopewise.errors import counted
from slopewise.inference.covariance import CLASSICAL, CLUSTERED, HC1, HC3

MAX_FORMULA = 280
MAX_BASELINES = 12


def figure(value: float | None, digits: int = 5) -> str:
    if value is None or math.isnan(value):
        return ""
    if 10**digits <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:.{digits}g}"


def p_figure(value: float) -> str:
    return "" if math.isnan(value) else "<0.0001" if value < 1e-4 else f"{value:.4f}"


def degrees(size: int, dof: float | None) -> str:
    return f"{size}, {round(dof, 1):.10g}" if dof else str(size)


def headline(model: Record) -> str:
    return f"{model.loss_function().heading} of {', '.join(model.targets)}"


def verdict(model: Record) -> str:
    steps = counted(len(model.history) - 1, "epoch" if model.optimum else "step")
    if model.status == "diverged":
        return f"Diverged within {steps} (cost {model.cost:.3g})."
    if model.optimum:
        converged, penalised = model.status == "converged", model.penalty is not None
        return closeness(model.history.cost, model.optimum, model.gap, converged, penalised)
    figures = f"(cost {model.cost:.8g}, gap {model.gap:.2g})"
    if model.status == "stopped":
        return f"Stopped after {steps}, short of the optimum {figures}."
    if model.status == "separated":
        return f"Separated: no finite optimum exists. Converged with a weak ridge {figures}."
    return f"Converged to the optimum in {steps} {figures}."


def further_notes(model: Record) -> list[str]:
    """The notes to show beside the verdict, with which a descent's own note begins."""
    said = verdict(model)
    notes = [note.removeprefix(said).strip() for note in model.notes]
    return [note for note in notes if note]


def _given(name: str) -> str:
    """Values that came beside the data have a name in brackets."""
    return "the values given" if name.startswith("(") and name.endswith(")") else name


def errors(model: Record) -> str:
    inference, encoding = model.inference, model.encoding
    if inference is None:
        return "none"
    if inference.kind in (CLASSICAL, HC1, HC3):
        sandwich = f"robust ({'HC1' if inference.kind == HC1 else HC3})"
        sandwich = sandwich if model.loss_function().smooth else "robust (kernel)"
        return CLASSICAL if inference.kind == CLASSICAL else sandwich
    if inference.kind == CLUSTERED:
        pairs = zip(encoding.clusters, inference.groups, strict=False)
        ways = (f"{_given(':'.join(way))} ({counted(size, 'cluster')})" for way, size in pairs)
        return f"clustered by {' and '.join(ways)}"
    times = counted(inference.groups[0], "time")
    return f"{inference.kind} over {_given(encoding.time or '')} ({times}, lag {inference.lag})"


def held_out_name(model: Record) -> str:
    return "out of fold" if model.validation and model.validation.fits else "held out"


def _held_out_rows(model: Record) -> str:
    split = model.validation and model.validation.split
    rows = counted((model.test_metrics or {"rows": 0})["rows"], "row")
    if model.validation and not split:
        return f"on the {rows} of the test table"
    by = split.by if split else "row"
    if split and not split.share:
        how = {"row": "", "cluster": " of whole clusters", "time": ", forward in time"}[by]
        return f"out of fold ({split.folds} folds{how})"
    if by == "time":
        return f"on the latest {rows}, held out"
    return f"on {rows} held out" + " as whole clusters" * (by == "cluster")


def _scores(model: Record, metrics: Any) -> str:
    if model.classes:
        auc = "" if metrics["auc"] is None else f", AUC {metrics['auc']:.3f}"
        return f"accuracy {metrics['accuracy']:.1%}{auc}"
    r2 = "" if metrics["r2"] is None else f"R² {metrics['r2']:.3f}, "
    return f"{r2}RMSE {figure(metrics['rmse'], 4)}"


def _quality(model: Record) -> str:
    trained = f"{_scores(model, model.metrics)} on the training rows"
    if model.test_metrics:
        trained = f"{_scores(model, model.test_metrics)} {_held_out_rows(model)}; {trained}"
    if len(model.targets) > 1:
        return f"{trained}, as means over the targets"
    if model.inference and (within := model.inference.statistics[0].within_r2) is not None:
        trained += f"; within R² {within:.3f}"
    if not (target := model.encoding.targets[0]).log:
        return trained
    r2 = model.inference and model.inference.statistics[0].r2
    own = f"R² of the logarithm {r2:.3f}. " if r2 else ""
    return f"{own}In units of {target.column}: {trained}"


def medians(model: Record) -> str | None:
    """The exponential of a logarithm's mean is no mean, though that of its quantile is one's."""
    logged = [target.column for target in model.encoding.targets if target.log]
    if not (logged and model.loss_function().smooth):
        return None
    return (
        f"Predictions of {', '.join(logged)} are medians, which lie below the means, since a "
        "logarithm was fitted."
    )


def facts(model: Record) -> dict[str, str]:
    encoding, penalty = model.encoding, model.penalty
    rows = [f"{model.rows:,}"]
    rows += [f"counted by {_given(encoding.counts)}"] if encoding.counts else []
    rows += [f"weighted by {_given(encoding.weights)}"] if encoding.weights else []
    baselines = [f"{column}={level}" for column, level in encoding.baselines.items()]
    if len(baselines) > MAX_BASELINES:
        baselines[MAX_BASELINES:] = [
            f"and the first level of {len(baselines) - MAX_BASELINES} more"
        ]
    found = {
        "Formula": model.formula if not encoding.is_matrix else "",
        "Features": f"{len(model.spread):,}" * encoding.is_matrix,
        "Offset": _given(encoding.offset.name) if encoding.offset else "",
        "Absorbed": ", ".join(
            f"{one.grouping.name} ({counted(len(one.grouping), 'level')})"
            for one in encoding.absorbed
        ),
        "Rows": ", ".join(rows),
        "Penalty": f"{penalty.name}, alpha {penalty.alpha:.4g}" if penalty else "",
        "Errors": errors(model) if model.inference else "",
        "Baselines": ", ".join(baselines),
        "Fit": _quality(model),
    }
    if model.smooths and model.test_metrics:  # a model to predict with leads with how well it does
        found = {"Fit": ""} | found
    if len(found["Formula"]) > MAX_FORMULA:
        cut = textwrap.shorten(found["Formula"], MAX_FORMULA, placeholder=" ...")
        found["Formula"] = f"{cut} ({len(encoding.elements):,} terms)"
    return {label: text for label, text in found.items() if text}
