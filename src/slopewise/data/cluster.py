"""Parts on a Dask cluster. Functions travel to the data, and only their sums come back."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from slopewise.data import tuning
from slopewise.data.parts import Parts, total
from slopewise.errors import InputError, import_extra


class Packed:
    """A function pickled once. Otherwise the scheduler unpickles and pickles it for every task."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.pickled = import_extra("cloudpickle", "dask").dumps(function)

    def __call__(self, *arguments: Any) -> Any:
        return pickle.loads(self.pickled)(*arguments)


class Chain:
    """Functions to apply in turn, each with its further arguments. They make one task between them,
    because a task costs the scheduler more than most of them cost a worker."""

    def __init__(self, *links: tuple[Callable[..., Any], Sequence[Any]]) -> None:
        self.links = links

    def __call__(self, *values: Any) -> Any:
        with np.errstate(all="ignore"):
            for function, extras in self.links:
                values = (function(*values, *extras),)  # the only input of the next
        return values[0]

    def then(self, function: Callable[..., Any], extras: Sequence[Any]) -> Chain:
        return Chain(*self.links, (function, extras))


class Recipe(NamedTuple):
    """A part: `dask.delayed` inputs, from which Dask can rebuild it when a worker is lost."""

    inputs: tuple[Any, ...]
    chain: Chain = Chain()


def _run(chain: Chain, *inputs: Any) -> Any:
    return chain(*inputs)


def _both(first: Chain, second: Chain, count: int, *inputs: Any) -> tuple[Any, Any]:
    """The first `count` inputs are those of the first chain."""
    return first(*inputs[:count]), second(*inputs[count:])


def _add_up(*values: Any) -> Any:
    return total(values)


class Cluster[T](Parts[T]):
    """Nothing is computed before `reduce` or `keep`."""

    def __init__(self, recipes: Sequence[Recipe], lengths: Sequence[int] | None = None) -> None:
        self.recipes = recipes
        #: The rows in each part, where that is known without asking the cluster.
        self.lengths = lengths
        self.dask = import_extra("dask", "dask")

    @classmethod
    def of_tasks(cls, tasks: Sequence[Any]) -> Cluster[Any]:
        return cls([Recipe((task,)) for task in tasks])

    @classmethod
    def of_results[R](cls, function: Callable[[R], T], items: Sequence[R]) -> Cluster[T]:
        """`function` of some small values, such as the names of files for the workers to read."""
        packed = Packed(function)
        return cls([Recipe((), Chain((packed, [item]))) for item in items])

    def __len__(self) -> int:
        return len(self.recipes)

    def tasks(self) -> list[Any]:
        """A `dask.delayed` value for each part."""
        run = self.dask.delayed(_run, pure=False)
        return [run(chain, *inputs) for inputs, chain in self.recipes]

    def map[R](self, function: Callable[..., R], *extras: Sequence[Any]) -> Cluster[R]:
        packed = Packed(function)
        recipes = []
        for recipe, *arguments in zip(self.recipes, *extras, strict=True):
            recipes.append(Recipe(recipe.inputs, recipe.chain.then(packed, arguments)))
        return Cluster(recipes)

    def reduce[R](self, function: Callable[[T], R]) -> R:
        """The workers add up the results in a tree, until few are left to fetch."""
        results = self.map(function).tasks()
        add_up = self.dask.delayed(_add_up, pure=False)
        while len(results) > tuning.FAN_IN:
            starts = range(0, len(results), tuning.FAN_IN)
            results = [add_up(*results[start : start + tuning.FAN_IN]) for start in starts]
        return total(self.dask.compute(*results, optimize_graph=False))

    def paired[R](self, other: Cluster[R]) -> Cluster[tuple[T, R]]:
        """Each part together with the other's part in the same place."""

        def pair(first: Recipe, second: Recipe) -> Recipe:
            both = partial(_both, first.chain, second.chain, len(first.inputs))
            return Recipe(first.inputs + second.inputs, Chain((both, ())))

        return Cluster(list(map(pair, self.recipes, other.recipes)))

    def keep(self) -> Cluster[T]:
        return Cluster.of_tasks(self.dask.persist(*self.tasks()))

    def __iter__(self) -> Iterator[T]:
        raise InputError(
            "Mini-batch descent reads rows one batch after another, which a Dask cluster cannot "
            "do. Leave out batch_size, or use the exact solver."
        )
