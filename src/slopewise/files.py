"""Writing a file whole or not at all."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from slopewise.errors import InputError

type PathLike = str | os.PathLike[str]

#: Names of streams that a shell has opened for this process, which may lead to an ordinary file.
OPEN_STREAM_PREFIXES = ("/dev/std", "/dev/fd/", "/proc/")
#: A draft's name takes only this much of the file's, to stay within the system's limit.
MAX_DRAFT_NAME = 100


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """A stream whose bytes take the place of `path` only if the block ends without an error.

    A device, a pipe or a stream that is already open is appended to, and never replaced.
    """
    try:
        if _is_stream(path):
            with open(path, "ab") as stream:
                yield stream
        else:
            with _through_draft(path) as draft_stream:
                yield draft_stream
    except BrokenPipeError:  # the reader has seen enough, which is no fault of the input
        raise
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def _is_stream(path: PathLike) -> bool:
    if os.path.abspath(path).startswith(OPEN_STREAM_PREFIXES):
        return True
    return os.path.exists(path) and not os.path.isfile(path)


@contextmanager
def _through_draft(path: PathLike) -> Iterator[IO[bytes]]:
    """Writes a hidden file beside the target, and then renames it, which is atomic."""
    target = Path(os.path.realpath(os.path.expanduser(path)))
    random_part = os.urandom(4).hex()
    draft = target.with_name(f".{target.name[:MAX_DRAFT_NAME]}.{random_part}.part")
    try:
        with draft.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            yield stream
        draft.replace(target)
    finally:
        if os.path.exists(draft):
            draft.unlink()
