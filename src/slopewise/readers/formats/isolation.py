"""Calls a function of `native` in a child process, with limits on its memory and time.

The compiled readers of workbooks and of Stata, SPSS and SAS files trust the sizes and offsets that
a file states. A damaged file can make them crash or fill the memory, which no `except` can catch.
"""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from slopewise.readers.formats import native


class ReaderFailed(Exception):
    """The function raised an error, or its process ended without an answer."""


def call_isolated[T](
    function: Callable[..., T], content: bytes, *arguments: Any, libraries: list[str]
) -> T:
    """`function(content, *arguments)`. Importing its `libraries` does not count to the limits."""
    call = sys.path, function.__name__, content, arguments, libraries
    child = subprocess.run(
        [sys.executable, "-P", native.__file__],
        input=pickle.dumps(call),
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
