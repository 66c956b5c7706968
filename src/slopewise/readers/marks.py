"""The spellings of missing values and figures that the layout and the cells both go by."""

from __future__ import annotations

import re

#: Missing in any column.
TEXT_MISSING = frozenset(
    ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "NaT", "\\N", "?"]
)
#: Missing among numbers or dates. Among words, some of these are levels: a porch may be "None".
MISSING = TEXT_MISSING | {
    *["None", "none", "na", "Na", "n.a.", "N.A.", "NAN", "Null", "missing", "Missing"],
    *["-", "--", "–", "—", ".", "..", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NULL!"],
}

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
