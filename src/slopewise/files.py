"""Writing a file whole or not at all."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TypeAlias

from slopewise.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """A stream whose bytes take the place of `path` only if the block ends without an error."""
    target = Path(os.path.realpath(os.path.expanduser(path)))
    draft = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.part")
    # A device, a pipe or what a shell has opened for this process is written to, never replaced.
    opened = os.path.abspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/"))
    try:
        if opened or (os.path.exists(path) and not os.path.isfile(path)):
            with open(path, "ab") as stream:
                yield stream
            return
        with draft.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            yield stream
        draft.replace(target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        if os.path.exists(draft):
            draft.unlink()
