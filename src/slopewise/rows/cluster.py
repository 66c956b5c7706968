"""Parts on a Dask cluster. Functions travel to the data, and only their sums come back."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from slopewise.errors import InputError, import_extra
from slopewise.rows.parts import Parts, total

T = TypeVar("T")
R = TypeVar("R")

#: How many results one task adds up.
FAN_IN = 16


class Sealed:
    """Hides a value from Dask, which would look for tasks inside tuples, lists and dataclasses."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _run(call: Sealed, part: Any) -> Any:
    function, *extras = call.value
    with np.errstate(all="ignore"):
        return function(part, *extras)


def _unseal(sealed: Sealed) -> Any:
    return sealed.value


def _pair(first: Any, second: Any) -> tuple[Any, Any]:
    return first, second


def _add_up(*values: Any) -> Any:
    return total(values)


class Cluster(Parts[T]):
    """Each part is a `dask.delayed`, whose recipe lets Dask rebuild it when a worker is lost."""

    def __init__(self, tasks: Sequence[Any]) -> None:
        self.tasks = tasks
        #: The rows in each part, where that is known without asking the cluster.
        self.lengths: Sequence[int] | None = None
        self.dask = import_extra("dask", "dask")

    @classmethod
    def of(cls, items: Sequence[T]) -> Cluster[T]:
        """Small values, such as the names of files for the workers to read."""
        unseal = import_extra("dask", "dask").delayed(_unseal, pure=False)
        return cls([unseal(Sealed(item)) for item in items])

    def map(self, function: Callable[..., R], *extras: Sequence[Any]) -> Cluster[R]:
        run = self.dask.delayed(_run, pure=False)
        calls = zip(self.tasks, *extras, strict=True)
        return Cluster([run(Sealed((function, *rest)), task) for task, *rest in calls])

    def reduce(self, function: Callable[[T], R]) -> R:
        results, add_up = self.map(function).tasks, self.dask.delayed(_add_up, pure=False)
        while len(results) > FAN_IN:
            results = [add_up(*results[i : i + FAN_IN]) for i in range(0, len(results), FAN_IN)]
        return total(self.dask.compute(*results, optimize_graph=False))

    def paired(self, other: Cluster[R]) -> Cluster[tuple[T, R]]:
        pair = self.dask.delayed(_pair, pure=False)
        return Cluster([pair(*both) for both in zip(self.tasks, other.tasks, strict=True)])

    def keep(self) -> Cluster[T]:
        return Cluster(self.dask.persist(*self.tasks))

    def __iter__(self) -> Iterator[T]:
        raise InputError(
            "Mini-batch descent reads rows one batch after another, which a Dask cluster cannot "
            "do. Leave out batch_size, or use the exact solver."
        )
