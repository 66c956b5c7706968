"""Calls a function in a process of its own, with limits on its memory and processor time.

The compiled readers of workbooks and of Stata, SPSS and SAS files trust the sizes and offsets that
a file states. A damaged file can make them crash or fill the memory, which no `except` can catch.
"""

from __future__ import annotations

import importlib
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")

#: What reading any file may take, and what each of its bytes adds. A byte of a compressed file
#: may stand for many cells.
BASE_MEMORY, MEMORY_PER_BYTE = 200_000_000, 400
BASE_SECONDS, SECONDS_PER_BYTE = 1, 2e-5

_CHILD = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); "
    f"from {__name__} import serve; serve()"
)


class ReaderFailed(Exception):
    """The function raised an error, or its process ended without an answer."""


def call_isolated(
    function: Callable[..., T], content: bytes, *arguments: Any, libraries: list[str]
) -> T:
    """`function(content, *arguments)`. Importing its `libraries` does not count to the limits."""
    call = function, content, arguments, libraries
    child = subprocess.run(
        [sys.executable, "-P", "-c", _CHILD],
        input=pickle.dumps(sys.path) + pickle.dumps(call),
        capture_output=True,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # more only slow the start
    )
    if child.returncode:
        raise ReaderFailed(
            "its reader crashed or passed the limit on memory or time, so it is damaged or has "
            "cells far outside its table"
        )
    result, error = pickle.loads(child.stdout)
    if error is not None:
        raise ReaderFailed(error)
    return result


def serve() -> None:
    """In the child: answers the one call on standard input."""
    function, content, arguments, libraries = pickle.load(sys.stdin.buffer)
    answer = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a library may print
    for library in libraries:
        importlib.import_module(library)
    _set_limits(len(content))
    outcome: tuple[Any, str | None]
    try:
        outcome = function(content, *arguments), None
    except MemoryError:
        os._exit(1)
    except BaseException as error:  # a panic in Rust is no Exception
        outcome = None, str(error).strip().partition("\n")[0] or type(error).__name__
    pickle.dump(outcome, answer, pickle.HIGHEST_PROTOCOL)
    answer.close()
    os._exit(0)


def _set_limits(size: int) -> None:
    if sys.platform == "win32":  # which has no such limits
        return
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.setitimer(signal.ITIMER_PROF, BASE_SECONDS + SECONDS_PER_BYTE * size)  # which kills
    # Only Linux shows and limits a process's memory so. A stricter limit may be in force already.
    with suppress(OSError, ValueError), open("/proc/self/statm") as pages:
        in_use = int(pages.read().split()[5]) * resource.getpagesize()
        limit = in_use + BASE_MEMORY + MEMORY_PER_BYTE * size
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
