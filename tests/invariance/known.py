"""Differences that are faults, and are not mended yet.

Each has a draw that shows it, which is a strict expected failure. So mending one fails the suite
until its entry is deleted.
"""

from collections.abc import Callable
from typing import NamedTuple


class Fault(NamedTuple):
    reason: str
    changes: str
    #: Of the model before the change, and of the message of the comparison that failed.
    applies: Callable
    #: The seed and the change of a draw that shows it.
    example: tuple[int, str]
    #: The looser tolerance that still holds, if one does.
    within: float | None = None


def chooses_terms(options):
    return options.get("terms") == "auto"


FAULTS = [
    Fault(
        "A band's degrees of freedom come from those of the coefficients, so their coding matters.",
        "origin baseline spelling columns",
        lambda model, options, message: "bands" in message and model.inference.dofs is not None,
        (85, "origin"),
    ),
    Fault(
        "Automatic terms are chosen otherwise from counts than from written-out rows.",
        "counts",
        lambda model, options, message: chooses_terms(options),
        (59, "counts"),
    ),
]


def faults_for(change, expected, options, message):
    """Those that may explain a failed comparison."""
    if isinstance(expected, Exception):
        return []
    candidates = (fault for fault in FAULTS if change in fault.changes.split())
    return [fault for fault in candidates if fault.applies(expected.model, options, message)]
