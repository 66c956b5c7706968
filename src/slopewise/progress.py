"""A channel from the solvers to whoever shows progress. With no listener it costs nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypedDict, Unpack


class News(TypedDict, total=False):
    """One report of progress, which has only the keys that it has news of."""

    stage: str
    rows: int
    passed: bool  # one more pass over the data has ended
    gap: float
    share: float  # how much of the stage is done, from 0 to 1


_listener: ContextVar[Callable[[News], None] | None] = ContextVar("listener", default=None)


def tell(**news: Unpack[News]) -> None:
    """Pass the news to the listener, if there is one."""
    listener = _listener.get()
    if listener is not None:
        listener(news)


@contextmanager
def listening(listener: Callable[[News], None]) -> Iterator[None]:
    """Within the block, `listener` gets the news of this thread or task."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
