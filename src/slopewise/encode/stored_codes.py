"""The labelled codes and the dates that a Stata, SPSS or SAS file stores as numbers.

Whether such a column is levels, dates or plain numbers is decided once, when a model is fitted.
New files follow the model, whichever of the codes they happen to hold.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from itertools import compress

import numpy as np

from slopewise.data.parts import Parts
from slopewise.errors import Notes, listing, option
from slopewise.readers.cells import as_text
from slopewise.readers.declared import TimeScale, ValueLabels, with_code
from slopewise.readers.marks import TEXT_MISSING
from slopewise.readers.table import Column, Part, Table, Text
from slopewise.terms.encoding import Encoding
from slopewise.terms.levels import exact_number, in_order, without_point_zero


def _value_labels(table: Table, column: str) -> list[ValueLabels]:
    """Those of each file that has any for the column."""
    found = (declared.get(column) for declared in table.declared.values())
    return [labels for labels in found if isinstance(labels, ValueLabels)]


def is_fully_labelled(table: Table, column: str) -> bool:
    complete = [labels for labels in _value_labels(table, column) if labels.complete]
    return 0 < len(complete) == len(table.declared) and column not in table.numeric


def note_partly_labelled(table: Table, numbers: Collection[str], notes: Notes) -> None:
    """`numbers` are the inputs that are read as numbers."""
    labelled = [name for name in numbers if _value_labels(table, name)]
    names = [name for name in labelled if not is_fully_labelled(table, name)]
    names = [name for name in names if name not in table.numeric]
    if names:
        notes.append(
            f"Read {listing(names)} as numbers, since some of the values have no label. For "
            f"levels, pass {option('categorical', names[0])}."
        )


def levels_of_codes(table: Table, text_columns: Collection[str]) -> dict[str, dict[str, str]]:
    """What a model saves as `Format.value_labels`."""
    saved: dict[str, dict[str, str]] = {}
    for name in text_columns:
        for labels in _value_labels(table, name):
            levels = {}
            if is_fully_labelled(table, name):
                levels = labels.level_names()
            saved[name] = levels | saved.get(name, {})
    return saved


def decoded(
    parts: Parts[Part],
    table: Table,
    where: Mapping[str, str],
    verbatim: Collection[str],
    model: Encoding | None,
    notes: Notes,
) -> Parts[Part]:
    """The parts with dates for counts of time, and labels for the codes of `verbatim` columns."""
    saved = model.format.value_labels if model else {}
    if not any(table.declared.values()) and not saved:
        return parts
    # Both are by the origin of a part, and then by column.
    scales: dict[str, dict[str, TimeScale]] = {origin: {} for origin in table.declared}
    levels: dict[str, dict[str, dict[str, str]]] = {origin: {} for origin in table.declared}
    for origin, declarations in table.declared.items():
        for name, column in where.items():
            declared = declarations.get(column)
            if isinstance(declared, TimeScale):
                if column not in table.numeric and not _was_number(name, model):
                    scales[origin][name] = declared
            elif declared and name in verbatim:
                complete = is_fully_labelled(table, column)
                levels[origin][name] = _level_names(name, declared, model, complete=complete)

    # For parts without value labels of their own: the level of each cell that is read as a code.
    saved_levels = {}
    for name, by_code in saved.items():
        if by_code and name in where:
            labelled = {origin for origin, in_file in levels.items() if name in in_file}
            saved_levels[name] = _codes_in_use(parts, name, by_code, labelled, notes)

    def decode(part: Part) -> Part:
        columns = dict(part.columns)
        for name, scale in scales.get(part.origin, {}).items():
            fact = f'column "{name}" is {{}}, which is too large for a date or a duration.'
            advice = f"Correct it, or pass {option('numeric', name)}."
            part.refuse(scale.out_of_range(part.array(name)), f"{fact} {advice}", name)
            columns[name] = scale.convert(part.array(name))
        in_file = levels.get(part.origin, {})
        for name, by_code in in_file.items():
            if by_code:
                columns[name] = _labelled(columns[name], by_code)
        for name, by_code in saved_levels.items():
            if by_code and name not in in_file:
                columns[name] = _with_saved_labels(columns[name], by_code)
        return part.changed(columns=columns)

    return parts.map(decode)


def _trained_levels(name: str, model: Encoding | None) -> Collection[str]:
    if model is None:
        return ()
    if name in model.by_name:
        return model.by_name[name].levels
    for grouping in (absorbed.grouping for absorbed in model.absorbed):
        if name in grouping.columns:
            return grouping.values[grouping.columns.index(name)].names
    return ()


def _was_number(name: str, model: Encoding | None) -> bool:
    """Whether the model took the column as numbers, or as levels that spell numbers."""
    if model is None or name not in model.types:
        return False
    if model.types[name].kind != "text":
        return model.types[name].kind == "number"
    return any(not isinstance(exact_number(level), str) for level in _trained_levels(name, model))


def _level_names(
    name: str, declared: ValueLabels, model: Encoding | None, *, complete: bool
) -> dict[str, str]:
    """The level of each code, or nothing if the codes themselves are the levels."""
    if model is None:
        return declared.level_names() if complete else {}
    saved = model.format.value_labels.get(name)
    if saved is None:
        return _labels_if_known(declared, set(_trained_levels(name, model)), complete=complete)
    if not saved:
        return {}
    # The file's own label has the last word, since another file may number the levels otherwise.
    known = set(saved.values())
    names = dict(saved)
    for code, label in declared.labels.items():
        names[code] = label
        if with_code(label, code) in known:
            names[code] = with_code(label, code)
    return names


def _labels_if_known(declared: ValueLabels, levels: set[str], *, complete: bool) -> dict[str, str]:
    """Training had no value labels, so its `levels` must show whether it knows labels or codes."""
    known_labels = sum(label in levels for label in declared.labels.values())
    known_codes = sum(code in levels for code in declared.labels)
    if known_labels > known_codes or (known_labels == known_codes and complete):
        return declared.labels
    return {}


def _labelled(column: Column, by_code: dict[str, str]) -> Text:
    """Categories in the order of their codes. A code without a label is its own."""
    text = as_text(column)
    unlabelled = in_order(set(text.labels) - by_code.keys())
    names = list(dict.fromkeys([*by_code.values(), *unlabelled]))
    return _respelt(text, by_code, names)._replace(declared=True, categories=names)


def _codes_in_use(
    parts: Parts[Part], name: str, by_code: dict[str, str], labelled: set[str], notes: Notes
) -> dict[str, str]:
    """Those of a model's codes that stand for their labels in a table without value labels.

    Such a table may hold the labels or the codes. A cell such as "1" may be one level's code and
    another's label, and then the rest of the column decides. `labelled` are the origins to skip.
    """
    labels = set(map(without_point_zero, by_code.values()))
    two_ways = {
        code for code in labels & by_code.keys() if without_point_zero(by_code[code]) != code
    }
    if not two_ways:
        return by_code

    def on_part(part: Part) -> tuple[set[str], bool]:
        """The distinct cells, and whether the source declares them to be text."""
        if part.origin in labelled:
            return set(), True
        text = as_text(part.columns[name])
        used = compress(text.labels, text.counts().tolist())
        is_text = bool(text.categories) and set(map(type, text.categories or ())) == {str}
        return set(map(without_point_zero, used)) - TEXT_MISSING, is_text

    found = parts.gather(on_part)
    cells = set().union(*(distinct for distinct, _ in found))
    has_codes = bool(cells & (by_code.keys() - labels))
    has_labels = bool(cells & (labels - by_code.keys()))
    if has_codes and not has_labels:
        return by_code
    are_labels = not has_codes and (has_labels or all(is_text for _, is_text in found))
    if cells & two_ways and not are_labels:
        cell = min(cells & two_ways)
        notes.warn(
            f'Column "{name}" may hold value labels or their codes: {cell} was read as the label '
            f'"{cell}", but it is also the code of "{by_code[cell]}". Pass a file that has the '
            "value labels, or the labels as a categorical column of strings."
        )
    return {code: label for code, label in by_code.items() if code not in two_ways}


def _with_saved_labels(column: Column, by_code: dict[str, str]) -> Text:
    """Categories, so that a code can stand for a label such as "NA". A cell "NA" is missing."""
    text = as_text(column)
    codes = {cell: without_point_zero(cell) for cell in text.labels}
    by_cell = {cell: by_code[code] for cell, code in codes.items() if code in by_code}
    if not by_cell:
        return text
    if not text.categories:
        is_missing = text.spread([cell.strip() in TEXT_MISSING for cell in text.labels], True)
        text = text._replace(codes=np.where(is_missing, -1, text.codes))
    names = list(dict.fromkeys(by_cell.get(cell, cell) for cell in text.labels))
    return _respelt(text, by_cell, names)._replace(categories=names)


def _respelt(text: Text, spellings: dict[str, str], names: list[str]) -> Text:
    places = {name: place for place, name in enumerate(names)}
    codes = [places[spellings.get(label, label)] for label in text.labels]
    return Text(text.spread(np.array(codes, np.intp), -1), names)
