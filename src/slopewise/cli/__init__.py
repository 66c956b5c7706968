"""The command line. It has no logic of its own: each option is a keyword of the same name."""

from __future__ import annotations

import gc
import os
import signal
import sys
from typing import NoReturn

from slopewise import errors
from slopewise.cli.commands import app
from slopewise.cli.terminal import complain

#: Exit statuses. Success is 0.
FAILED = 1
BAD_INPUT = 2


def main() -> None:
    errors.spell_for_command_line()
    signal.signal(signal.SIGINT, _exit_on_signal)
    signal.signal(signal.SIGTERM, _exit_on_signal)
    _prepare_streams()
    try:
        _run()
    except errors.InputError as error:
        complain(error, BAD_INPUT)
    except errors.FitError as error:
        complain(error, FAILED)
    except MemoryError:
        complain("There is not enough memory for this fit. Use fewer columns or levels.", FAILED)
    except OSError as error:
        # Python flushes standard output at exit, which must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            sys.exit(FAILED)
        complain(f"{error.filename or 'Cannot write the output'}: {error.strerror}.", BAD_INPUT)


def _run() -> None:
    try:
        app(prog_name="slopewise", windows_expand_args=False)  # a glob is one argument
    finally:
        sys.stdout.flush()
        gc.freeze()  # collecting the libraries at exit takes longer than a small fit


def _exit_on_signal(number: int, frame: object) -> NoReturn:
    """By an exception, so that half-written files are removed, and with a shell's status."""
    sys.exit(128 + number)


def _prepare_streams() -> None:
    if sys.stderr is None:
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    if sys.stdout is None:
        complain("Standard output is closed. To discard it, send it to /dev/null.", BAD_INPUT)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
