"""Parts on disk, for data that should not be held in memory."""

from __future__ import annotations

import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from slopewise.errors import InputError
from slopewise.rows import threads
from slopewise.rows.parts import Parts, total

T = TypeVar("T")
R = TypeVar("R")


class Spill:
    """A temporary file without a name, which the system removes however the process ends."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile(prefix="slopewise-", buffering=0)  # noqa: SIM115
        self.lock = threading.Lock()
        self.end = 0
        weakref.finalize(self, self.file.close)

    def write(self, item: T) -> Callable[[], T]:
        """Store `item`, and return the function that reads it back."""
        buffers: list[pickle.PickleBuffer] = []
        outline = pickle.dumps(item, 5, buffer_callback=buffers.append)
        views = [memoryview(outline), *(buffer.raw() for buffer in buffers)]
        with self.lock:
            start = self.file.seek(self.end)
            for view in views:
                written = 0
                while written < len(view):
                    written += self.file.write(view[written:])
            self.end = self.file.tell()
        return partial(self._read, start, [len(view) for view in views])

    def _read(self, start: int, sizes: list[int]) -> Any:
        buffers: list[Any] = [np.empty(size, np.uint8) for size in sizes]
        with self.lock:
            self.file.seek(start)
            for buffer in buffers:
                self.file.readinto(buffer)
        return pickle.loads(buffers[0], buffers=buffers[1:])  # our own bytes, in a private file


class Spilled(Parts[T]):
    """Each part is a function that loads it."""

    def __init__(self, loaders: Sequence[Callable[[], T]]) -> None:
        self.loaders = loaders

    @classmethod
    def of(cls, items: Iterable[T]) -> Spilled[T]:
        try:
            spill = Spill()
            return cls([spill.write(item) for item in items])
        except OSError as error:
            raise InputError(
                f"Cannot keep a working copy of the data in {tempfile.gettempdir()}: "
                f"{error.strerror}. Set TMPDIR to a folder with room for 16 bytes a cell."
            ) from error

    def map(self, function: Callable[..., R], *extras: Sequence[Any]) -> Spilled[R]:
        def run(load: Callable[[], T], *rest: Any) -> R:
            return function(load(), *rest)

        return Spilled([partial(run, *call) for call in zip(self.loaders, *extras, strict=True)])

    def reduce(self, function: Callable[[T], R]) -> R:
        return total(threads.imap(lambda load: function(load()), self.loaders))

    def keep(self) -> Spilled[T]:
        return Spilled.of(self)

    def __iter__(self) -> Iterator[T]:
        return threads.imap(lambda load: load(), self.loaders)
