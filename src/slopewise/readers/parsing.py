"""Numbers, dates and times from their spellings. A label that does not parse gives NaN."""

from __future__ import annotations

import re

import numpy as np
import polars as pl

from slopewise.arrays import Array
from slopewise.readers.columns import require_unforked
from slopewise.readers.marks import CURRENCY

#: The orders of a date's fields, with every separator written as "-".
DATE_ORDERS = (
    *("%Y-%m-%d", "%d-%m-%Y", "%m-%d-%Y", "%d-%m-%y", "%m-%d-%y"),
    *("%d-%B-%Y", "%B-%d-%Y", "%d-%B-%y", "%Y-%B-%d", "%Y-%m", "%B-%Y"),
)
_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?\s*(?i:[ap]m)?"
_ZONE = r"\s*(?:Z|UTC|[-+]\d\d(?::?\d\d)?)"
_UNIT = f"{CURRENCY}|%"
_YEAR_2040 = 25_567
_FIRST_DAY = -354_285  # the year 1000; an earlier one is a two-digit year misread


def _series(labels: list[str]) -> pl.Series:
    require_unforked()
    return pl.Series(labels, dtype=pl.String).str.strip_chars()


def numbers(labels: list[str], decimal: str) -> Array:
    """With thousands marks, currency signs, accountants' brackets, and percentages as fractions."""
    text = _series(labels)
    plain = (
        text
        if decimal == "."
        else text.str.replace_all(".", "?", literal=True).str.replace(",", ".")
    )
    values = plain.cast(float, strict=False)
    if not values.has_nulls():
        return values.to_numpy(writable=True)
    point, group = (r"\.", ",") if decimal == "." else (",", r"\.")
    marks = rf"[{group}\s'’]"
    digits = rf"(?:\d+|[1-9]\d{{0,2}}(?:{marks}\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}})"
    if decimal == ",":
        digits = digits.rpartition("|")[0] + ")"  # lakhs are never written with a decimal comma
    bare = (
        text.str.replace(_UNIT, "")
        .str.replace_many(list("−–－０１２３４５６７８９．，"), list("---0123456789.,"))
        .str.replace(r"^\s*\((.*)\)\s*$|^\s*([\d.,]+)-$", "-${1}${2}")
        .str.replace(r"^\s*([-+]?)\s*", "${1}")
        .str.strip_chars()
    )
    valid = bare.str.contains(rf"^[-+]?(?:{digits}(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?$")
    bare = bare.str.replace_all(marks, "").str.replace(",", ".")
    percent = (bare + "e-2").cast(float, strict=False)  # exact, which a division is not
    spelt = percent.zip_with(text.str.ends_with("%"), bare.cast(float, strict=False))
    return np.where(valid.to_numpy(), spelt.to_numpy(), values.to_numpy())


def units(labels: list[str]) -> list[str]:
    """The currency or percent sign of each label, or ""."""
    return _series(labels).str.extract(f"({_UNIT})").fill_null("").to_list()


def hours(labels: list[str]) -> Array:
    return _hours(_series(labels))


def _hours(text: pl.Series) -> Array:
    text = text.str.replace(r"^(\d\d?)\.(\d\d)\.(\d\d)$", "${1}:${2}:${3}").str.to_lowercase()
    found = text.str.extract_groups(r"^(\d{1,3}):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?\s*([ap]m)?$")
    hour, minute, second, half = found.struct.unnest()
    whole = hour.cast(float).to_numpy()
    whole = np.where(
        half.is_null().to_numpy(),
        whole,
        whole % 12 + 12 * (half == "pm").fill_null(False).to_numpy(),
    )
    seconds = second.str.replace(",", ".").cast(float).fill_null(0).to_numpy()
    return whole + minute.cast(float).to_numpy() / 60 + seconds / 3600


def date_order(date_format: str) -> str:
    """A strftime format as one of `DATE_ORDERS` is written. The time of day needs no format."""
    order = re.sub(r"[ T]*%[HIT].*", "", date_format.strip()).replace("%b", "%B")
    return re.sub(r"[-./,\s]+", "-", order).strip("-")


def days(labels: list[str], order: str) -> Array:
    """Days since 1970, with the time of day as a fraction, in UTC where a zone is given."""
    compact = r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)", "${1}-${2}-${3}T${4}:${5}:${6}"
    pieces = (
        _series(labels)
        .str.replace(*compact)
        .str.extract_groups(rf"^(.*?)(?:(?:T|,?\s+)({_CLOCK})({_ZONE})?)?$")
    )
    date, clock, zone = pieces.struct.unnest()
    date = date.str.replace_all(r"[-./,\s년월일]+", "-").str.strip_chars_end("-")
    dates = date.str.to_date(order, strict=False)
    day = dates.cast(pl.Int32).cast(float).to_numpy()
    if "%y" in order:  # strptime's century starts in 1969, which puts most births in the future
        century_back = dates.dt.offset_by("-100y").cast(pl.Int32).cast(float).to_numpy()
        day = np.where(day >= _YEAR_2040, century_back, day)
    sign, hour, minute = zone.str.extract_groups(r"([-+])(\d\d):?(\d\d)?").struct.unnest()
    offset = (
        (sign + "1").cast(float) * (hour.cast(float) + minute.cast(float).fill_null(0) / 60)
    ).fill_null(0)
    return (
        np.where(day < _FIRST_DAY, np.nan, day)
        + (_hours(clock.fill_null("0:00")) - offset.to_numpy()) / 24
    )
