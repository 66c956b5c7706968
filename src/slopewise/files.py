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
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # a device or pipe is never replaced
            with open(path, "wb") as stream:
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
