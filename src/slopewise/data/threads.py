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
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor


#: Passes are limited by the speed of memory, so no more threads start unless they are asked for.
MAX_THREADS = 32


class _Worker(threading.local):
    #: Whether this thread is doing shared work. It then shares out no more, since the threads
    #: that it would wait for may all be waiting too.
    inside = False


_worker = _Worker()


@cache
def count() -> int:
    """The cores that this process may use, within any quota, or OMP_NUM_THREADS if that is less."""
    from loky import cpu_count

    asked = os.environ.get("OMP_NUM_THREADS", "")
    limit = MAX_THREADS
    if asked.isdigit():
        limit = int(asked)
    return max(1, min(cpu_count(), limit))


@cache
def _pool() -> ThreadPoolExecutor:
    from concurrent.futures import ThreadPoolExecutor

    def start() -> None:
        _worker.inside = True
        np.seterr(all="ignore")  # the solvers look at their results instead

    return ThreadPoolExecutor(count(), thread_name_prefix="slopewise", initializer=start)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # threads do not survive a fork


def imap[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Results in order, with only a few items in flight at a time."""
    remaining = iter(items)
    first_two = deque(islice(remaining, 2))
    is_serial = len(first_two) < 2 or count() == 1 or _worker.inside
    items = chain(_emptying(first_two), remaining)
    if is_serial:
        yield from map(function, items)
        return

    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(_pool().submit(function, item))
            if len(pending) > count() + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def _emptying[T](queue: deque[T]) -> Iterator[T]:
    """Its items, each of which can be freed once it has been used."""
    while queue:
        yield queue.popleft()


def map_reduce[T, R](
    function: Callable[[T], R], items: Sequence[T], join: Callable[[R, R], R]
) -> R:
    """The results joined in order. The caller works too, since waking a thread takes a while."""
    job = _Job(function, items, join)
    was_inside = _worker.inside
    helpers = []
    if not was_inside:
        helpers = [_pool().submit(job.work) for _ in range(min(count(), len(items)) - 1)]
    _worker.inside = True
    try:
        job.work()
    finally:
        _worker.inside = was_inside
    for helper in helpers:
        if not helper.cancel():  # it has started, and may still be at work
            helper.result()
    return job.result


class _Job[T, R]:
    """Items that threads take one at a time. The results are joined in the order of the items, so
    that rounding does not depend on which thread finishes first."""

    def __init__(
        self, function: Callable[[T], R], items: Sequence[T], join: Callable[[R, R], R]
    ) -> None:
        self.function = function
        self.join = join
        self.lock = threading.Lock()
        self.waiting = deque(enumerate(items))
        #: By their item's place, the results that wait for an earlier one.
        self.finished: dict[int, R] = {}
        #: Of the first `joined` items.
        self.result: Any = None
        self.joined = 0

    def work(self) -> None:
        try:
            while True:
                with self.lock:
                    if not self.waiting:
                        return
                    place, item = self.waiting.popleft()
                value = self.function(item)
                with self.lock:
                    self.finished[place] = value
                    self._join_those_in_turn()
        finally:
            with self.lock:
                self.waiting.clear()  # after an error or Ctrl-C, the other threads stop too

    def _join_those_in_turn(self) -> None:
        while self.joined in self.finished:
            value = self.finished.pop(self.joined)
            if self.joined == 0:
                self.result = value
            else:
                self.result = self.join(self.result, value)
            self.joined += 1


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
            for library in _blas_libraries(scipy_is_loaded="scipy.linalg.lapack" in sys.modules):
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
