"""A warning for numbers such as −999, which a table's maker may have written for "missing"."""

from __future__ import annotations

import re
from collections.abc import Mapping
from itertools import compress

import numpy as np

from slopewise.arrays import Array, to_host
from slopewise.data.parts import Parts
from slopewise.errors import Notes, counted, option
from slopewise.readers.columns import label_of
from slopewise.readers.table import Part

#: How such codes are written.
_CODE = re.compile(
    r"""-?[1-9]?99+[0-9]?0* | -?9+\.9+   # nines: 99, -7999, 9998, -99.9
      | -?([678])\1\1+ | -(66|77|88)     # another repeated digit
      | -[789] | -[1-9]00+               # round negative numbers: -9, -200
      | -?(3276[78]|65535|214748364[78]) # the ends of the integer types""",
    re.VERBOSE,
)
#: Scientific formats fill with numbers such as 1e30, or the largest float32.
FILL_VALUE = 1e20
#: A survey has several codes side by side, such as 97, 98 and 99, but no more than these.
MAX_CODES = 4
FLOAT32_ROUNDING = 1e-7


def warn_of_missing_codes(
    parts: Parts[Part], ranges: Mapping[str, tuple[float, float]], notes: Notes
) -> None:
    """For each column whose least or greatest value is written as a code and stands apart."""
    for name in compress(ranges, _may_have_a_code(np.reshape(list(ranges.values()), (-1, 2)))):
        least, greatest = ranges[name]
        if not (_is_written_as_a_code(least) or _is_written_as_a_code(greatest)):
            continue
        lowest, highest = _outermost(parts, name)
        (low_code, low), (high_code, high) = _past_codes(lowest), _past_codes(highest)
        for code, innermost in ((least, low_code), (greatest, high_code)):
            if innermost is not None and _stands_apart(innermost, low, high):
                notes.warn(_warning(parts, name, code, low, high))


def _may_have_a_code(ends: Array) -> list[bool]:
    """Of (columns, 2) ends. A code has at most two decimals, which rules out most measurements."""
    hundredths = 100 * ends
    is_short = np.abs(hundredths - np.rint(hundredths)) <= FLOAT32_ROUNDING * np.abs(hundredths)
    return (is_short & (np.abs(ends) >= 1)).any(axis=1).tolist()


def _is_written_as_a_code(value: float) -> bool:
    if abs(value) >= FILL_VALUE:
        return True
    if not abs(value) >= 1:
        return False
    digits = f"{value:.10g}" if value % 1 == 0 else f"{value:.7g}"  # float32 has seven
    return bool(_CODE.fullmatch(digits))


def _stands_apart(code: float, low: float, high: float) -> bool:
    """Whether it lies farther from the other values than they lie from each other, or is the only
    negative one."""
    if not low < high:
        return False
    if code > high:
        return code - high > high - low
    return code < low and (low >= 0 or low - code > (high - low) / 2 + 1)


def _outermost(parts: Parts[Part], name: str) -> tuple[list[float], list[float]]:
    """The few least distinct values and the few greatest, each from the outside in."""

    def ends_of(values: Array) -> Array:
        distinct = np.unique(values[values == values])
        return np.union1d(distinct[: MAX_CODES + 1], distinct[-MAX_CODES - 1 :])

    def on_part(part: Part) -> Array:
        return ends_of(to_host(part.array(name))[to_host(part.observations) > 0].astype(float))

    ends = ends_of(np.concatenate(parts.gather(on_part))).tolist()
    return ends[: MAX_CODES + 1], ends[::-1][: MAX_CODES + 1]


def _past_codes(outermost: list[float]) -> tuple[float | None, float]:
    """The innermost of the codes that lead the values, if any do, and the first other value."""
    last = None
    for value in outermost[:-1]:
        follows_a_code = last is not None and abs(value - last) == 1 and abs(value) > 90
        if not (follows_a_code or _is_written_as_a_code(value)):
            return last, value
        last = value
    return last, outermost[-1]


def _warning(parts: Parts[Part], name: str, code: float, low: float, high: float) -> str:
    count = parts.reduce(lambda part: int(part.observations[part.array(name) == code].sum()))
    shown = label_of(code if code % 1 == 0 else float(f"{code:.7g}"))
    return (
        f'Column "{name}" holds {shown} in {counted(count, "row")}, far from its other values, '
        f"{low:.6g} to {high:.6g}. If that stands for a missing value, pass {option('na', shown)}."
    )
