"""The metrics, as a model keeps them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypedDict


class Errors(TypedDict):
    mse: float
    rmse: float
    mae: float
    r2: float | None


class Metrics(TypedDict, total=False):
    """A regression has the first group of keys, a classifier the second. Undefined is None."""

    rows: int

    mse: float
    rmse: float
    mae: float
    r2: float | None
    targets: dict[str, Errors]

    accuracy: float
    log_loss: float
    auc: float | None
    precision: dict[str, float | None]
    recall: dict[str, float | None]
    #: The weight of the rows of each class (rows) that were given each class (columns).
    confusion: list[list[float]]


def mean_of(values: Sequence[float | None]) -> float | None:
    """Of the values that are defined, if any is."""
    defined = [value for value in values if value is not None]
    if not defined:
        return None
    return sum(defined) / len(defined)
