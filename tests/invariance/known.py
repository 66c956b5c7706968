"""Differences that are faults, and are not mended yet.

Each has a draw that shows it, which is a strict expected failure. So mending one fails the suite
until its entry is deleted.
"""

from collections.abc import Callable
from typing import NamedTuple

import slopewise as sw
from invariance.models import Choice, choice


class Example(NamedTuple):
    """A change that shows a fault of a model, on the table of a seed."""

    seed: int
    change: str
    model: Choice


class Fault(NamedTuple):
    reason: str
    changes: str
    #: Of the model before the change, and of the message of the comparison that failed.
    applies: Callable
    example: Example
    #: The looser tolerance that still holds, if one does.
    within: float | None = None


def chooses_terms(options):
    return options.get("terms") == "auto"


def has_vanishing_error(model):
    return (model.table()["statistic"].abs() > 1e6).any()


FAULTS = [
    Fault(
        "A band's degrees of freedom come from those of the coefficients, so their coding matters.",
        "origin baseline spelling columns",
        lambda model, options, message: "bands" in message and model.inference.dofs is not None,
        Example(85, "origin", choice(y="counts", loss=sw.Tweedie(1.4), missing="drop")),
    ),
    Fault(
        "Automatic terms are chosen otherwise from counts than from written-out rows.",
        "counts",
        lambda model, options, message: chooses_terms(options),
        Example(
            59,
            "counts",
            choice(
                y="two classes",
                terms="auto",
                penalty=sw.Ridge("cv"),
                counts="repeats",
                offset="exposure",
            ),
        ),
    ),
    Fault(
        "A level whose few rows are fitted exactly gets errors of rounding, in place of none.",
        "rows columns types unit counts routes stream dask gpu",
        lambda model, options, message: "standard errors" in message and has_vanishing_error(model),
        Example(2542, "stream", choice(y="numbers", loss=sw.Huber(1.0), formula="y ~ income * g")),
    ),
    Fault(
        "Beside clusters or times, smoothness is checked on folds that may lack a rare level.",
        "rows columns types spelling baseline origin unit counts routes eliminated stream dask",
        lambda model, options, message: bool(model.smooths) and model.encoding.split_by != "row",
        Example(
            2113,
            "spelling",
            choice(y="classes", terms=["curve(income)", "curve(b)"], time="period"),
        ),
    ),
    Fault(
        "Outside least squares, smoothness is chosen on a quadratic model that lags the fit.",
        "rows columns types spelling baseline origin unit counts routes eliminated stream dask",
        lambda model, options, message: bool(model.smooths) and model.loss != "squared",
        Example(
            1265,
            "eliminated",
            choice(
                y="numbers",
                loss=sw.Huber(1.0),
                terms="curve(income):pool(h)",
                se="robust",
                offset="log(exposure)",
            ),
        ),
        within=0.05,
    ),
]


def faults_for(change, expected, options, message):
    """Those that may explain a failed comparison."""
    if isinstance(expected, Exception):
        return []
    candidates = (fault for fault in FAULTS if change in fault.changes.split())
    return [fault for fault in candidates if fault.applies(expected.model, options, message)]
