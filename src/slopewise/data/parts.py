"""A data set as an ordered run of parts, and sums over them, wherever the parts are kept."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from typing import Any

from slopewise.arrays import to_host
from slopewise.data import threads


def add(left: Any, right: Any) -> Any:
    """Tuples and dicts add item by item, lists join, None adds nothing."""
    if left is None:
        return right
    if right is None:
        return left
    if type(left) is tuple:
        return tuple(map(add, left, right))
    if type(left) is dict:
        return left | {key: add(left.get(key), value) for key, value in right.items()}
    return left + right


def total[R](values: Iterable[R]) -> R:
    return reduce(add, values)


class Parts[T](ABC):
    @abstractmethod
    def map[R](self, function: Callable[..., R], *extras: Sequence[Any]) -> Parts[R]:
        """`function` of each part, and of that part's item in each of `extras`."""

    @abstractmethod
    def reduce[R](self, function: Callable[[T], R]) -> R:
        """The sum, by `add` and in order, of `function` over the parts."""

    @abstractmethod
    def __iter__(self) -> Iterator[T]: ...

    def keep(self) -> Parts[T]:
        """The same parts, stored so that the maps so far are not run again on every pass."""
        return self

    def gather[R](self, function: Callable[[T], R]) -> list[R]:
        """`function` of each part, as a list in this process."""
        return self.reduce(lambda part: [function(part)])


class Local[T](Parts[T]):
    """Parts in this process's memory, or in its GPU's."""

    def __init__(self, items: Sequence[T], *, threaded: bool = True) -> None:
        self.items = items
        self.threaded = threaded and len(items) > 1

    def map[R](self, function: Callable[..., R], *extras: Sequence[Any]) -> Local[R]:
        if not self.threaded:
            return Local(list(map(function, self.items, *extras)), threaded=False)
        calls = Local(list(zip(self.items, *extras, strict=True)))
        return Local(calls.gather(lambda arguments: function(*arguments)))

    def reduce[R](self, function: Callable[[T], R]) -> R:
        items = self.items
        if len(items) == 1:
            return to_host(function(items[0]))
        if not self.threaded:
            return to_host(total(map(function, items)))
        return threads.map_reduce(function, items, add)

    def __iter__(self) -> Iterator[T]:
        return iter(self.items)
