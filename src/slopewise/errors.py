"""What slopewise raises, and the helpers that word a refusal."""

from __future__ import annotations

import importlib
import math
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
        self.insert(0, note)
        self.warnings.insert(0, note)
        self.doubts.insert(0, note)

    def warn(self, note: str) -> None:
        self.append(note)
        self.warnings.append(note)

    def absorb(self, other: Notes) -> None:
        """Take over those of the other's notes and warnings that are new."""
        self.extend(note for note in other if note not in self)
        self.warnings += [note for note in other.warnings if note not in self.warnings]

    def emit(self, stacklevel: int) -> None:
        """Issue the warnings. `stacklevel` is as if the caller had called `warnings.warn`."""
        for note in dict.fromkeys(self.warnings):
            warnings.warn(note, DataWarning, stacklevel=stacklevel + 1)


#: Whether messages spell options as the command line does.
command_line = False

#: The ASCII and Latin-1 control characters but the newline, and those that reverse text.
_CONTROL_CHARACTERS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
#: In Python, these options belong to `sw.read`, and not to `sw.fit`.
_READ_OPTIONS = {
    "sep",
    "decimal",
    "encoding",
    "header",
    "skip",
    "na",
    "date_format",
    "sheet",
    "numeric",
}
#: In Python, these options are classes, whose instance is passed under this keyword.
_KEYWORD_OF_CLASS = {"Ridge": "penalty", "Quantile": "loss"}


def spell_for_command_line() -> None:
    global command_line
    command_line = True


def option(name: str, value: object) -> str:
    """How to pass an option: `--drop "id"` on the command line, `drop="id"` in Python."""
    literal = str(value)
    if isinstance(value, str):
        literal = f'"{value}"'

    if command_line:
        flag = name.replace("_", "-").lower()
        if value is True:
            return f"--{flag}"
        if value is False:
            return f"--no-{flag}"
        return f"--{flag} {literal}"

    if name in _KEYWORD_OF_CLASS:
        return f"{_KEYWORD_OF_CLASS[name]}=sw.{name}({literal})"
    if name in _READ_OPTIONS:
        return f"sw.read(..., {name}={literal})"
    return f"{name}={literal}"


def listing(names: Iterable[object], most: int = 8) -> str:
    """The names in quotes, cut short when there are many."""
    names = list(names)
    text = ", ".join(f'"{name}"' for name in names[:most])
    if len(names) > most:
        text += f" and {len(names) - most:,} more"
    return text


def printable(text: str) -> str:
    """Users' text with control characters spelt out, so that none can steer a terminal."""
    return _CONTROL_CHARACTERS.sub(_escape_sequence, text)


def _escape_sequence(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode("ascii")


def counted(count: int, noun: str) -> str:
    """As in "1 row" and "1,200 rows"."""
    if count == 1:
        return f"{count:,} {noun}"
    return f"{count:,} {noun}s"


def nearest(name: object, known: Sequence[str]) -> str | None:
    """The known name that is most like this one, whatever its case, if any is close."""
    import difflib

    by_folded_case = {candidate.casefold(): candidate for candidate in known}
    matches = difflib.get_close_matches(str(name).casefold(), by_folded_case, n=1)
    if not matches:
        return None
    return by_folded_case[matches[0]]


def suggestion(name: object, known: Sequence[str]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    match = nearest(name, known)
    if match:
        return f'Did you mean "{match}"?'
    return f"Choose from {listing(known, most=12)}."


def require_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} cannot be {value!r}. {suggestion(value, choices)}")


def require_number(
    name: str, value: Any, low: float, high: float = math.inf, *, ends: str = "()"
) -> None:
    """Refuse a value outside the interval; `ends` has a square bracket where an end belongs."""
    includes_low = ends[0] == "["
    includes_high = ends[1] == "]"
    try:
        if low < value < high:
            return
        if (includes_low and value == low) or (includes_high and value == high):
            return
    except (TypeError, ValueError):  # it is not a single number
        pass

    wanted = f"at least {low:g}" if includes_low else f"above {low:g}"
    if high < math.inf:
        wanted += f" and at most {high:g}" if includes_high else f" and below {high:g}"
    raise InputError(f"{name} must be a number {wanted}, not {value!r}.")


def require_count(name: str, value: object, low: int) -> None:
    # `int` comes first because a test against the abstract `Integral` is slow.
    if isinstance(value, bool) or not isinstance(value, int | Integral) or int(value) < low:
        raise InputError(f"{name} must be a whole number, at least {low}, not {value!r:.60}.")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which of the package's extras installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f'This needs {module}. Install it with: pip install "slopewise[{extra}]"'
        ) from error
