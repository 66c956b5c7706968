"""The table that `slopewise predict` writes, a part at a time."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import IO, NamedTuple

import polars as pl

from slopewise.data.parts import add
from slopewise.encode.encoding import UnseenValues
from slopewise.encode.load import KEPT
from slopewise.encode.matching import matched
from slopewise.errors import InputError, Notes, printable
from slopewise.files import replacing
from slopewise.model.model import Model
from slopewise.model.scoring import note_unseen
from slopewise.readers.source import Source
from slopewise.readers.table import Column, Text, unique_names
from slopewise.stats.metrics.classification import decide

#: Text that a spreadsheet would run. A plain signed number is not.
_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NUMBER = r"^[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?$"


class Extras(NamedTuple):
    keep: tuple[str, ...]
    proba: bool
    threshold: float | None
    interval: float | None
    offset: str | None


def write_predictions(model: Model, source: Source, output: str | None, extras: Extras) -> Notes:
    model.scorer.check_threshold(extras.threshold)
    if extras.proba and not model.classes:
        raise InputError(f"--proba needs a model of classes, not of the {model.loss} loss.")
    if output and Path(output).suffix.lower() in (".xlsx", ".xls", ".json", ".gz", ".tsv"):
        raise InputError(f"Cannot write {output}: predictions are written as .csv or .parquet.")
    notes = Notes()
    frames = _frames(model, source, extras, notes)
    with replacing(output) if output else nullcontext(sys.stdout.buffer) as stream:
        if output and Path(output).suffix.lower() == ".parquet":
            _write_parquet(frames, stream)
        else:
            for number, frame in enumerate(frames):
                text = _defused(frame).write_csv(include_header=not number)
                stream.write((printable(text) if stream.isatty() else text).encode())
    return notes


def _frames(model: Model, source: Source, extras: Extras, notes: Notes) -> Iterator[pl.DataFrame]:
    scorer, goals = model.scorer, [target.column for target in model.encoding.targets]
    ends = None if extras.interval is None else model.interval_scorer(extras.interval)
    unseen: UnseenValues = {}
    for part in matched(source, model.encoding, notes, offset=extras.offset, keep=extras.keep):
        scores, unmatched = scorer.on_part(part, lambda scores: scores.T)
        scores, unseen = scores.T, add(unseen, unmatched)
        columns = [(name, _series(part.columns[KEPT + name])) for name in extras.keep]
        if model.classes:
            columns.append(
                (goals[0], pl.Series(model.classes).gather(decide(scores, extras.threshold)))
            )
        else:
            columns += zip(
                goals, map(pl.Series, scorer.values(scores).reshape(-1, len(goals)).T), strict=True
            )
        if extras.proba:
            names = [f"p({label})" for label in model.classes or ()]
            columns += zip(names, map(pl.Series, scorer.probabilities(scores).T), strict=True)
        if ends:
            names = [f"{goal}_{end}" for goal in goals for end in ("lower", "upper")]
            values = ends.on_part(part, ends.interval)[0].reshape(-1, len(names))
            columns += zip(names, map(pl.Series, values.T), strict=True)
        names = [name for name, _ in columns]
        # Beside the actual target, say which is which.
        for place in range(len(extras.keep), len(names)):
            names[place] += "_predicted" * (names[place] in extras.keep)
        yield pl.DataFrame(
            dict(zip(unique_names(names)[0], (values for _, values in columns), strict=True))
        )
    note_unseen(unseen, notes)


def _series(column: Column) -> pl.Series:
    if isinstance(column, Text):
        return pl.Series([None, *column.labels], dtype=pl.String).gather(column.codes + 1)
    return pl.Series(column, nan_to_null=True)


def _defused(frame: pl.DataFrame) -> pl.DataFrame:
    """With an apostrophe before any text that a spreadsheet would take for a formula."""

    def defuse(text: pl.Series) -> pl.Series:
        risky = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
        return ("'" + text).zip_with(risky.fill_null(False), text)

    columns = [defuse(column) if column.dtype == pl.String else column for column in frame]
    return pl.DataFrame(dict(zip(defuse(pl.Series(frame.columns)), columns, strict=True)))


def _write_parquet(frames: Iterator[pl.DataFrame], stream: IO[bytes]) -> None:
    """Polars writes a file from one query, so the parts wait on disk rather than in memory."""
    with tempfile.TemporaryDirectory(prefix="slopewise-") as folder:
        scans = []
        for number, frame in enumerate(frames):
            frame.write_ipc(path := Path(folder, str(number)))
            scans.append(pl.scan_ipc(path))
        pl.concat(scans, how="vertical_relaxed").sink_parquet(stream)
