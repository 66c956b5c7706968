"""Numbers, dates and times from their spellings. A label that does not parse gives NaN."""

from __future__ import annotations

import re

import numpy as np
import polars as pl

from slopewise.arrays import Array
from slopewise.errors import InputError, option
from slopewise.readers.columns import require_unforked
from slopewise.readers.marks import CURRENCY, digits_in, is_digit_order

#: The orders of a date's fields, with every separator written as "-".
DATE_ORDERS = (
    *("%Y-%m-%d", "%d-%m-%Y", "%m-%d-%Y", "%d-%m-%y", "%m-%d-%y"),
    *("%d-%B-%Y", "%B-%d-%Y", "%d-%B-%y", "%Y-%B-%d", "%Y-%m", "%B-%Y"),
)
_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?\s*(?i:[ap]m)?"
_ZONE = r"\s*(?:Z|UTC|[-+]\d\d(?::?\d\d)?)"
_UNIT = f"{CURRENCY}|%"
_YEAR_2040 = 25_567
_DAYS_IN_A_CENTURY = 36_525  # one that holds the leap day of 2000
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


def date_styles(date_format: str) -> list[str]:
    """The ways to apply a format: as an order, which allows any separators and time of day, and
    to the letter, which a time needs that is written in another way."""
    if not re.search(r"%[YyFDGs]", date_format):
        return []
    return [style for style in dict.fromkeys([date_order(date_format), date_format]) if style]


def _days_by_format(text: pl.Series, date_format: str) -> Array:
    if "%H" in date_format and "%M" not in date_format:  # Polars wants both or neither
        text, date_format = text + " 00", date_format + " %M"
    date_format = date_format.replace(".%f", "%.f")  # as Python spells a fraction of a second
    moments = text.str.to_datetime(date_format, time_unit="us", strict=False)
    return moments.cast(pl.Int64).to_numpy() / 86_400e6


def _days_by_order(text: pl.Series, order: str) -> Array:
    if order == DATE_ORDERS[0]:  # a time after a date of eight digits may do without colons
        compact = r"^(\d{4})(\d\d)(\d\d)[T :_](\d\d):?(\d\d):?(\d\d)?"
        text = text.str.replace(compact, "${1}-${2}-${3}T${4}:${5}:${6}")
        text = text.str.replace(r"(T\d\d:\d\d):(\D|$)", "${1}${2}")
    pieces = text.str.extract_groups(rf"^(.*?)(?:(?:T|,?\s+)({_CLOCK})({_ZONE})?)?$")
    date, clock, zone = pieces.struct.unnest()
    date = date.str.replace_all(r"[-./,\s년월일]+", "-").str.strip_chars_end("-")
    day = date.str.to_date(order, strict=False).cast(pl.Int32).cast(float).to_numpy()
    sign, hour, minute = zone.str.extract_groups(r"([-+])(\d\d):?(\d\d)?").struct.unnest()
    offset = (
        (sign + "1").cast(float) * (hour.cast(float) + minute.cast(float).fill_null(0) / 60)
    ).fill_null(0)
    return day + (_hours(clock.fill_null("0:00")) - offset.to_numpy()) / 24


def days(labels: list[str], style: str) -> Array:
    """Days since 1970, with the time of day as a fraction, in UTC where a zone is given."""
    text = _series(labels)
    if is_digit_order(style):
        text = text.str.replace(r"^(\d+)\.0$", "${1}")
        if style.startswith(("%d", "%m", "%y")):  # as a number, it has lost a leading zero
            short = text.str.len_chars() == digits_in(style) - 1
            text = ("0" + text).zip_with(short, text)
        text = text.set(text.str.extract(r"^(\d*)").str.len_chars() != digits_in(style), None)
    try:
        if style == date_order(style):
            day = _days_by_order(text, style)
        else:
            day = _days_by_format(text, style)
    except pl.exceptions.PolarsError as error:
        raise InputError(
            f'The date format "{style}" cannot be used. Write it with strftime codes, as in '
            f"{option('date_format', '%d/%m/%Y %H:%M')}."
        ) from error
    if "%y" in style:  # strptime's century starts in 1969, which puts most births in the future
        day = np.where(day >= _YEAR_2040, day - _DAYS_IN_A_CENTURY, day)
    return np.where(day < _FIRST_DAY, np.nan, day)
