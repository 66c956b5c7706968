"""The command line. It has no logic of its own: each option is a keyword of the same name."""

from __future__ import annotations

import gc
import os
import signal
import sys

from slopewise import errors
from slopewise.cli.commands import app
from slopewise.cli.terminal import complain


def main() -> None:
    """Exit status: 0 done, 1 the fit failed, 2 bad input or usage."""
    errors.spell_for_command_line()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: sys.exit(128 + number))  # which removes drafts
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: SIM115
    if sys.stdout is None:
        complain("Standard output is closed. To discard it, send it to /dev/null.", 2)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        try:
            app(prog_name="slopewise", windows_expand_args=False)  # a glob is one argument
        finally:
            sys.stdout.flush()
            gc.freeze()  # collecting the libraries at exit takes longer than a small fit
    except errors.InputError as error:
        complain(error, 2)
    except errors.FitError as error:
        complain(error, 1)
    except MemoryError:
        complain("There is not enough memory for this fit. Use fewer columns or levels.", 1)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit
        if isinstance(error, BrokenPipeError):
            sys.exit(1)
        complain(f"{error.filename or 'Cannot write the output'}: {error.strerror}.", 2)
