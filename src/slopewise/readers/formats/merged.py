"""Cells of a sheet that are merged over several rows, whose value only the first row holds.

The reader of workbooks does not report them, so those of an xlsx file are taken from its XML.
"""

from __future__ import annotations

import io
import re
import zipfile
from xml.etree import ElementTree

import numpy as np

from slopewise.arrays import Array

#: The first and last row of each merged range, counted from 0, by its first column.
type Merges = dict[int, list[tuple[int, int]]]

_RANGE = re.compile(rb"""mergeCell\s+ref=["']([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})["']""")


def find_merges(content: bytes, sheet: str) -> Merges | None:
    """None if the workbook is not laid out as an xlsx file, so that they cannot be told."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            xml = archive.read(_sheet_path(archive, sheet))
    except (zipfile.BadZipFile, ElementTree.ParseError, LookupError, ValueError):
        return None
    merges: Merges = {}
    for letters, first, last in _RANGE.findall(xml):
        if int(first) < int(last):
            merges.setdefault(_column_number(letters), []).append((int(first) - 1, int(last) - 1))
    return merges


def _sheet_path(archive: zipfile.ZipFile, name: str) -> str:
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    sheets = {sheet.get("name"): sheet for sheet in book.iterfind("{*}sheets/{*}sheet")}
    (link_id,) = (value for key, value in sheets[name].items() if key.endswith("}id"))
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    return "xl/" + targets[link_id].removeprefix("/").removeprefix("xl/")


def _column_number(letters: bytes) -> int:
    """Column A is 0, and AA is 26."""
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number - 1


def source_rows(ranges: list[tuple[int, int]], rows: Array) -> Array:
    """For each of `rows`, the first row of the range that covers it, or else the row itself."""
    if not ranges:
        return rows
    firsts, lasts = np.array(sorted(ranges)).T
    nearest = np.searchsorted(firsts, rows, side="right") - 1
    is_covered = (nearest >= 0) & (rows <= lasts[nearest])
    return np.where(is_covered, firsts[nearest], rows)


def looks_merged(is_filled: Array) -> bool:
    """Whether a column starts with a value and is at least half empty, as merged labels are."""
    return bool(is_filled[:1].any()) and 2 * int(is_filled.sum()) <= len(is_filled)
