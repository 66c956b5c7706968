"""Worker threads, each with one BLAS thread, which beats a threaded BLAS on small blocks."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ContextDecorator
from functools import cache
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

T = TypeVar("T")
R = TypeVar("R")

_worker = threading.local()


@cache
def count() -> int:
    """The cores that this process may use, within any quota, or OMP_NUM_THREADS if that is less."""
    from loky import cpu_count

    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cpu_count(), int(asked) if asked.isdigit() else 32))


@cache
def _pool() -> ThreadPoolExecutor:
    from concurrent.futures import ThreadPoolExecutor

    def start() -> None:
        _worker.inside = True
        np.seterr(all="ignore")  # the solvers look at their results instead

    return ThreadPoolExecutor(count(), "slopewise", start)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # threads do not survive a fork


def imap(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Results in order, with only a few items in flight at a time."""
    first = list(islice(items := iter(items), 2))
    several, items = len(first) > 1, chain((first.pop(0) for _ in range(len(first))), items)
    if not several or count() == 1 or getattr(_worker, "inside", False):
        yield from map(function, items)
        return
    pending = []
    try:
        for item in items:
            pending.append(_pool().submit(function, item))
            if len(pending) > count() + 1:
                yield pending.pop(0).result()
        while pending:
            yield pending.pop(0).result()
    finally:
        for future in pending:
            future.cancel()


def fold(function: Callable[[T], R], items: Sequence[T], join: Callable[[R, R], R]) -> R:
    """The results joined in order. The caller works too, since waking a thread takes a while."""
    waiting, finished, lock = deque(enumerate(items)), dict[int, R](), threading.Lock()
    result: Any = None
    due = 0

    def work() -> None:
        nonlocal result, due
        try:
            while True:
                with lock:
                    if not waiting:
                        return
                    place, item = waiting.popleft()
                value = function(item)
                with lock:
                    finished[place] = value
                    while due in finished:
                        result = join(result, finished.pop(due)) if due else finished.pop(due)
                        due += 1
        finally:
            with lock:
                waiting.clear()  # after an error or Ctrl-C, the others stop too

    nested = getattr(_worker, "inside", False)
    helpers = [_pool().submit(work) for _ in range(0 if nested else min(count(), len(items)) - 1)]
    _worker.inside = True
    try:
        work()
    finally:
        _worker.inside = nested
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return result


@cache
def _blas() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_threads(counts: list[int]) -> None:
    for library, threads in zip(_blas(), counts, strict=True):
        library.set_num_threads(threads)
        # From version 3.8, threadpoolctl ignores every other thread until this one lets go.
        if hasattr(library, "clear_controlling_thread"):
            library.clear_controlling_thread()


class _SerialBlas(ContextDecorator):
    """Holds BLAS at one thread. The setting is global, so the last user to leave restores it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.before: list[int] = []

    def __enter__(self) -> None:
        with self.lock:
            if not self.users:
                self.before = [library.get_num_threads() for library in _blas()]
                _set_threads([1] * len(self.before))
            self.users += 1

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                _set_threads(self.before)


serial_blas = _SerialBlas()
