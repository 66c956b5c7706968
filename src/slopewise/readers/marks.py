"""The spellings of missing values and figures that the layout and the cells both go by."""

from __future__ import annotations

import re
from collections.abc import Collection

#: Missing in any column.
TEXT_MISSING = frozenset(
    ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "NaT", "\\N", "?"]
)
#: Missing among numbers or dates. Among words, some of these are levels: a porch may be "None".
MISSING = TEXT_MISSING | {
    *["None", "none", "na", "Na", "n.a.", "N.A.", "NAN", "Null", "missing", "Missing"],
    *["-", "--", "–", "—", ".", "..", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NULL!"],
}

_SUM_WORDS = (
    "(grand |sub[- ]?)?totals?|(gesamt|zwischen)?summe|(ins)?gesamt|(sub)?totale|sous-total"
    "|(sub)?totaal|summa|suma|razem|celkem|toplam|итого|всего|[합총소]계|[合小総總][計计]|总计"
    "|total (général|general|geral)|totale complessivo|gesamtergebnis|eindtotaal|общий итог|총합계"
)
#: A cell that labels a row of sums or averages. Python and Polars read the pattern alike.
TOTAL_LABEL = rf"(?i)^\s*({_SUM_WORDS}|sums?|average|mean|all)\b\W*(\(.*\))?\s*$"

#: The note about lines that give no row.
PASSED_OVER = "Passed over empty, comment or header lines within the table."

CURRENCY = r"R\$|US\$|[$€£¥₩₹₽₺₪฿]|USD|EUR|GBP|CHF|JPY|KRW|INR|kr\.?|zł|Kč|원|円"

_FIGURE = re.compile(
    rf"""(?ix) [-+−(\s]* (?:{CURRENCY})? [-+−(\s]*
    (?: [.,]?\d [\d\s.,'’:/+TZ-]* (?:e[-+]?\d+)? | inf(?:inity)? )
    \s* (?:{CURRENCY}|%|[ap]m|UTC)? \)?
    | true | false
    | (?:\d\d?[\s-])? (?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*
      [\s-] [\d\s,:]{{2,}}"""
)


def is_figure(cell: str) -> bool:
    """Whether a cell looks like a number, date, time or truth value, in any spelling."""
    return len(cell) < 64 and bool(_FIGURE.fullmatch(cell))


def is_unit(cell: str) -> bool:
    """Whether a cell is a currency or percent sign, or a word in brackets such as "(kg)"."""
    return bool(re.fullmatch(rf"{CURRENCY}|%|\(.+\)|\[.+\]", cell)) and not is_figure(cell)


def is_sum_word(cell: str) -> bool:
    """Whether it can hardly mean anything but a total, as "Average" and "All" can."""
    return bool(re.fullmatch(_SUM_WORDS, cell.strip(), re.IGNORECASE))


def is_total_label(cell: str) -> bool:
    return bool(re.match(TOTAL_LABEL, cell))


def is_word(cell: str, na: Collection[str] = ()) -> bool:
    """Whether a cell is neither a figure nor a mark for a missing value."""
    return cell not in MISSING and cell not in na and not is_figure(cell)


def is_digit_order(order: str) -> bool:
    """Whether a date format makes digits alone, as "%Y%m%d" does."""
    return bool(re.fullmatch(r"(%[YymdjHMS])+", order))


def digits_in(order: str) -> int:
    """Each code of two characters makes two digits, but %Y makes four and %j three."""
    return len(order) + 2 * order.count("%Y") + order.count("%j")
