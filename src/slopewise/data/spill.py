"""Parts on disk, for data that should not be held in memory."""

from __future__ import annotations

import mmap
import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from slopewise.data import threads
from slopewise.data.parts import Parts, total
from slopewise.errors import InputError

#: Each array starts at a multiple of this many bytes, as vector instructions like it.
ALIGNMENT = 64


class Spill:
    """A temporary file without a name, which the system removes however the process ends."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile(prefix="slopewise-", buffering=0)  # noqa: SIM115
        self.end = 0
        weakref.finalize(self, self.file.close)

    def write[T](self, item: T) -> Callable[[], T]:
        """Store `item`, and return the function that reads it back."""
        # The arrays are kept out of the pickle, so that they can be read back without a copy.
        buffers: list[pickle.PickleBuffer] = []
        outline = pickle.dumps(item, protocol=5, buffer_callback=buffers.append)
        views = [memoryview(outline), *(buffer.raw() for buffer in buffers)]

        start = _round_up(self.end, mmap.ALLOCATIONGRANULARITY)  # where a mapping may begin
        self.end = start
        spans = []
        for view in views:
            offset = self._append(view) - start
            spans.append(slice(offset, offset + len(view)))
        return partial(self._read, start, self.end - start, spans)

    def _append(self, view: memoryview) -> int:
        """Returns the place in the file at which the bytes begin."""
        place = self.file.seek(_round_up(self.end, ALIGNMENT))
        while len(view):  # one call may write only some of them
            written = self.file.write(view)
            view = view[written:]
            self.end = self.file.tell()
        return place

    def _read(self, start: int, size: int, spans: list[slice]) -> Any:
        """Mapped, not copied: a pass pays only for the columns that it touches."""
        mapping = mmap.mmap(self.file.fileno(), size, access=mmap.ACCESS_READ, offset=start)
        view = memoryview(mapping)
        outline, *buffers = (view[span] for span in spans)
        return pickle.loads(outline, buffers=buffers)  # our own bytes, in a private file


def _round_up(size: int, unit: int) -> int:
    return (size + unit - 1) // unit * unit


class Spilled[T](Parts[T]):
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

    def map[R](self, function: Callable[..., R], *extras: Sequence[Any]) -> Spilled[R]:
        def load_and_apply(load: Callable[[], T], *arguments: Any) -> R:
            return function(load(), *arguments)

        calls = zip(self.loaders, *extras, strict=True)
        return Spilled([partial(load_and_apply, *call) for call in calls])

    def reduce[R](self, function: Callable[[T], R]) -> R:
        return total(threads.imap(lambda load: function(load()), self.loaders))

    def keep(self) -> Spilled[T]:
        return Spilled.of(self)

    def __iter__(self) -> Iterator[T]:
        return threads.imap(lambda load: load(), self.loaders)
