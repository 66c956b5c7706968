"""Worker threads, each with one BLAS thread, which beats a threaded BLAS on small blocks."""

from __future__ import annotations

import importlib
import os
import sys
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
def _blas_libraries(scipy_is_loaded: bool) -> list[Any]:
    """NumPy and SciPy each bring a BLAS, so the search is made again once SciPy's is there."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_threads(library: Any, threads: int) -> None:
    library.set_num_threads(threads)
    # From version 3.8, threadpoolctl ignores every other thread until this one lets go.
    if hasattr(library, "clear_controlling_thread"):
        library.clear_controlling_thread()


class _SerialBlas(ContextDecorator):
    """Holds BLAS at one thread. The setting is global, so the last user to leave restores it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        #: By its file: each library that is held, with the number of threads that it had.
        self.held: dict[str, tuple[Any, int]] = {}

    def __enter__(self) -> None:
        with self.lock:
            self.users += 1
        self.hold_loaded_libraries()

    def hold_loaded_libraries(self) -> None:
        with self.lock:
            if not self.users:
                return
            for library in _blas_libraries("scipy.linalg.lapack" in sys.modules):
                if library.filepath not in self.held:
                    self.held[library.filepath] = library, library.get_num_threads()
                    _set_threads(library, 1)

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                for library, threads in self.held.values():
                    _set_threads(library, threads)
                self.held.clear()


serial_blas = _SerialBlas()


def import_linear_algebra(name: str) -> Any:
    """A module of SciPy that calls BLAS. Its library may first load in the middle of a fit, and
    must then be held at one thread too."""
    module = importlib.import_module(name)
    serial_blas.hold_loaded_libraries()
    return module
