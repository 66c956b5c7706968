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
#: What may group the digits of a number, by its decimal mark.
_THOUSANDS_MARKS = {".": r"[,\s'’]", ",": r"[.\s'’]"}
#: Days since 1970. Years of two digits are taken to lie before 2040.
_YEAR_2040 = 25_567
#: A date before this is a year of two digits that was read as one of four.
_YEAR_1000 = -354_285
_DAYS_IN_A_CENTURY = 36_525  # one that holds the leap day of 2000
_MICROSECONDS_A_DAY = 86_400e6


def _series(labels: list[str]) -> pl.Series:
    require_unforked()
    return pl.Series(labels, dtype=pl.String).str.strip_chars()


def numbers(labels: list[str], decimal: str) -> Array:
    """With thousands marks, currency signs, accountants' brackets, and percentages as fractions."""
    text = _series(labels)
    plain = text
    if decimal == ",":  # "?" keeps a label with a point from passing as a plain number
        plain = text.str.replace_all(".", "?", literal=True).str.replace(",", ".")
    values = plain.cast(float, strict=False)
    if not values.has_nulls():
        return values.to_numpy(writable=True)

    bare = _without_units(text)
    is_valid = bare.str.contains(_number_pattern(decimal))
    bare = bare.str.replace_all(_THOUSANDS_MARKS[decimal], "").str.replace(",", ".")
    percentages = (bare + "e-2").cast(float, strict=False)  # exact, which a division is not
    formatted = percentages.zip_with(text.str.ends_with("%"), bare.cast(float, strict=False))
    return np.where(is_valid.to_numpy(), formatted.to_numpy(), values.to_numpy())


def _without_units(text: pl.Series) -> pl.Series:
    """In ASCII digits, and with "(12)" and "12-" as "-12"."""
    return (
        text.str.replace(_UNIT, "")
        .str.replace_many(list("−–－０１２３４５６７８９．，"), list("---0123456789.,"))
        .str.replace(r"^\s*\((.*)\)\s*$|^\s*([\d.,]+)-$", "-${1}${2}")
        .str.replace(r"^\s*([-+]?)\s*", "${1}")
        .str.strip_chars()
    )


def _number_pattern(decimal: str) -> str:
    """A number whose thousands marks, if it has any, are all in their places."""
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{_THOUSANDS_MARKS[decimal]}\d{{3}})+"
    if decimal == ".":
        whole += r"|[1-9]\d?(?:,\d\d)+,\d{3}"  # lakhs, as in 12,34,567
    point = re.escape(decimal)
    return rf"^[-+]?(?:(?:{whole})(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?$"


def units(labels: list[str]) -> list[str]:
    """The currency or percent sign of each label, or ""."""
    return _series(labels).str.extract(f"({_UNIT})").fill_null("").to_list()


def hours(labels: list[str]) -> Array:
    """Of times or durations such as "18:30", "6:30 PM" and "18.30.00"."""
    return _hours(_series(labels))


def _hours(text: pl.Series) -> Array:
    text = text.str.replace(r"^(\d\d?)\.(\d\d)\.(\d\d)$", "${1}:${2}:${3}").str.to_lowercase()
    found = text.str.extract_groups(r"^(\d{1,3}):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?\s*([ap]m)?$")
    hour, minute, second, am_or_pm = found.struct.unnest()
    whole = hour.cast(float).to_numpy()
    is_pm = (am_or_pm == "pm").fill_null(False).to_numpy()
    whole = np.where(am_or_pm.is_null().to_numpy(), whole, whole % 12 + np.where(is_pm, 12, 0))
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
        text = text + " 00"
        date_format += " %M"
    date_format = date_format.replace(".%f", "%.f")  # as Python spells a fraction of a second
    moments = text.str.to_datetime(date_format, time_unit="us", strict=False)
    return moments.cast(pl.Int64).to_numpy() / _MICROSECONDS_A_DAY


def _days_by_order(text: pl.Series, order: str) -> Array:
    if order == DATE_ORDERS[0]:  # a time after a date of eight digits may do without colons
        compact = r"^(\d{4})(\d\d)(\d\d)[T :_](\d\d):?(\d\d):?(\d\d)?"
        text = text.str.replace(compact, "${1}-${2}-${3}T${4}:${5}:${6}")
        text = text.str.replace(r"(T\d\d:\d\d):(\D|$)", "${1}${2}")
    pieces = text.str.extract_groups(rf"^(.*?)(?:(?:T|,?\s+)({_CLOCK})({_ZONE})?)?$")
    date, clock, zone = pieces.struct.unnest()
    date = date.str.replace_all(r"[-./,\s년월일]+", "-").str.strip_chars_end("-")
    day = date.str.to_date(order, strict=False).cast(pl.Int32).cast(float).to_numpy()
    return day + (_hours(clock.fill_null("0:00")) - _hours_ahead_of_utc(zone)) / 24


def _hours_ahead_of_utc(zone: pl.Series) -> Array:
    sign, hour, minute = zone.str.extract_groups(r"([-+])(\d\d):?(\d\d)?").struct.unnest()
    size = hour.cast(float) + minute.cast(float).fill_null(0) / 60
    return ((sign + "1").cast(float) * size).fill_null(0).to_numpy()


def _digits_of_dates(text: pl.Series, order: str) -> pl.Series:
    """Undoes what storing them as numbers did. A cell with too many or too few digits is null."""
    text = text.str.replace(r"^(\d+)\.0$", "${1}")
    if order.startswith(("%d", "%m", "%y")):
        lost_a_zero = text.str.len_chars() == digits_in(order) - 1
        text = ("0" + text).zip_with(lost_a_zero, text)
    digits = text.str.extract(r"^(\d*)").str.len_chars()
    return text.set(digits != digits_in(order), None)


def days(labels: list[str], style: str) -> Array:
    """Days since 1970, with the time of day as a fraction, in UTC where a zone is given."""
    text = _series(labels)
    if is_digit_order(style):
        text = _digits_of_dates(text, style)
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
    return np.where(day < _YEAR_1000, np.nan, day)
