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

#: How such codes are written, without the decimal point.
_CODE = re.compile(
    r"""-?[1-9]?99+[0-9]?0*       # nines: 99, -99.9, -7999, 9998
      | -?([1-8])\1\1+            # another repeated digit: 777, -8888
      | -[1-9]0* | -[1-9][1-9]    # short negative numbers: -1, -88, -200
      | -?(3276[78]|65535|214748364[78])   # the ends of the integer types""",
    re.VERBOSE,
)
#: Scientific formats fill with numbers such as 1e30, or the largest float32.
FILL_VALUE = 1e20
#: A survey has several codes side by side, such as 97, 98 and 99. These lie within a tenth.
NEIGHBOURHOOD = 0.1
FLOAT32_ROUNDING = 1e-7


def warn_of_missing_codes(
    parts: Parts[Part], ranges: Mapping[str, tuple[float, float]], notes: Notes
) -> None:
    """For each column whose least or greatest value is written as a code and stands apart."""
    for name in compress(ranges, _may_have_a_code(np.reshape(list(ranges.values()), (-1, 2)))):
        codes = [end for end in ranges[name] if _is_written_as_a_code(end)]
        if not codes:
            continue
        low, high = _range_without(parts, name, codes)
        for code in codes:
            if _stands_apart(code, low, high):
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
    return bool(_CODE.fullmatch(digits.replace(".", "")))


def _stands_apart(code: float, low: float, high: float) -> bool:
    """Whether it lies farther from the other values than they lie from each other, or is the only
    negative one."""
    if not low < high:
        return False
    if code > high:
        return code - high > high - low
    only_negative = low >= 0 and code < -1
    return only_negative or low - code > (high - low) / 2 + 1


def _range_without(parts: Parts[Part], name: str, codes: list[float]) -> tuple[float, float]:
    def on_part(part: Part) -> tuple[float, float]:
        values = to_host(part.array(name)).astype(float)
        others = to_host(part.observations) > 0
        others &= values == values
        for code in codes:
            others &= np.abs(values - code) > NEIGHBOURHOOD * abs(code)
        return values.min(where=others, initial=np.inf), values.max(where=others, initial=-np.inf)

    lows, highs = zip(*parts.gather(on_part), strict=True)
    return float(min(lows)), float(max(highs))


def _warning(parts: Parts[Part], name: str, code: float, low: float, high: float) -> str:
    count = parts.reduce(lambda part: int(part.observations[part.array(name) == code].sum()))
    shown = label_of(code if code % 1 == 0 else float(f"{code:.7g}"))
    return (
        f'Column "{name}" holds {shown} in {counted(count, "row")}, far from its other values, '
        f"{low:.6g} to {high:.6g}. If that stands for a missing value, pass {option('na', shown)}."
    )
