"""What slopewise raises, and the helpers that word a refusal."""

from __future__ import annotations

import importlib
import re
import warnings
from collections.abc import Iterable, Sequence
from numbers import Integral
from types import ModuleType
from typing import Any


class InputError(ValueError):
    """The data or an option cannot be used. The message says where, what and how to mend it."""


class NotFinite(InputError):
    """A sum over X was not finite. Whoever holds the raw data can say which cell is to blame."""

    def __init__(self, *_: object) -> None:  # a worker's error is rebuilt from its message
        super().__init__("The data holds numbers too large to fit. Rescale those beyond 1e150.")


class FitError(RuntimeError):
    """A fit missed its tolerance. `model` holds the last model, where there is one."""

    def __init__(self, message: str, model: Any = None) -> None:
        super().__init__(message)
        self.model = model


class DivergenceError(FitError):
    """Gradient descent climbed. `epoch` is where that showed, `lr` is a rate that works, and
    `model` holds the run so far."""

    def __init__(self, message: str, epoch: int = 0, lr: float = 0.0) -> None:
        super().__init__(message)
        self.epoch = epoch
        self.lr = lr


class DataWarning(UserWarning):
    """Rows or columns were left out or filled in, which changes what the numbers mean."""


class Notes(list[str]):
    """The decisions taken for the user. Those added by `warn` are also Python warnings."""

    def __init__(self) -> None:
        self.warnings: list[str] = []
        #: The doubts about the whole fit, which an error repeats before its own message.
        self.doubts: list[str] = []

    def doubt(self, note: str) -> None:
        """A warning that comes before all other notes."""
        for kept in (self, self.warnings, self.doubts):
            kept.insert(0, note)

    def warn(self, note: str) -> None:
        self.append(note)
        self.warnings.append(note)

    def absorb(self, other: Notes) -> None:
        self.extend(note for note in other if note not in self)
        self.warnings += [note for note in other.warnings if note not in self.warnings]

    def emit(self, stacklevel: int) -> None:
        for note in self.warnings:
            warnings.warn(note, DataWarning, stacklevel=stacklevel + 1)


#: Whether messages spell options as the command line does.
command_line = False
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_READING = {"sep", "decimal", "encoding", "header", "skip", "na", "date_format", "sheet", "numeric"}


def spell_for_command_line() -> None:
    global command_line
    command_line = True


def option(name: str, value: object) -> str:
    """How to pass an option: `--drop "id"` on the command line, `drop="id"` in Python."""
    shown = f'"{value}"' if isinstance(value, str) else str(value)
    if command_line:
        flag = name.replace("_", "-").lower()
        return (
            f"--{'' if value else 'no-'}{flag}" if isinstance(value, bool) else f"--{flag} {shown}"
        )
    if keyword := {"Ridge": "penalty", "Quantile": "loss"}.get(name):
        return f"{keyword}=sw.{name}({shown})"
    return f"sw.read(..., {name}={shown})" if name in _READING else f"{name}={shown}"


def listing(names: Iterable[object], most: int = 8) -> str:
    """The names in quotes, cut short when there are many."""
    names = list(names)
    shown = ", ".join(f'"{name}"' for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def printable(text: str) -> str:
    """Users' text with control characters spelt out, so that none can steer a terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def nearest(name: object, known: Sequence[str]) -> str | None:
    import difflib

    by_case = {option.casefold(): option for option in known}
    close = difflib.get_close_matches(str(name).casefold(), by_case, n=1)
    return by_case[close[0]] if close else None


def suggestion(name: object, known: Sequence[str]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    close = nearest(name, known)
    return f'Did you mean "{close}"?' if close else f"Choose from {listing(known, 12)}."


def require_choice(option: str, value: object, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{option} cannot be {value!r}. {suggestion(value, choices)}")


def require_number(
    option: str, value: Any, low: float, high: float = float("inf"), *, ends: str = "()"
) -> None:
    """Refuse a value outside the interval; `ends` has a square bracket where an end belongs."""
    try:
        above = value >= low if ends[0] == "[" else value > low
        inside = bool(above and (value <= high if ends[1] == "]" else value < high))
    except (TypeError, ValueError):
        inside = False
    if not inside:
        wanted = f"{'at least' if ends[0] == '[' else 'above'} {low:g}"
        if high < float("inf"):
            wanted += f" and {'at most' if ends[1] == ']' else 'below'} {high:g}"
        raise InputError(f"{option} must be a number {wanted}, not {value!r}.")


def require_count(option: str, value: object, low: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int | Integral) or int(value) < low:
        raise InputError(f"{option} must be a whole number, at least {low}, not {value!r:.60}.")


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f'This needs {module}. Install it with: pip install "slopewise[{extra}]"'
        ) from error
