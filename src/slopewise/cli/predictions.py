"""The table that `slopewise predict` writes, a part at a time."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import polars as pl

from slopewise.analysis.contributions import Explainer
from slopewise.analysis.intervals import IntervalScorer
from slopewise.analysis.scoring import note_surprises
from slopewise.arrays import Array
from slopewise.cli.tables import defused
from slopewise.data.parts import add
from slopewise.encode.load import KEPT
from slopewise.encode.matching import matched
from slopewise.errors import InputError, Notes, printable
from slopewise.files import replacing
from slopewise.model.display.facts import medians
from slopewise.model.model import Model
from slopewise.readers.source import Source
from slopewise.readers.table import Column, Part, Text, unique_names
from slopewise.terms.new_rows import Surprises

HOUR_NANOSECONDS = 3600 * 10**9
#: Endings that promise a format which is not written. Any but these and .parquet gets CSV.
OTHER_FORMATS = (".xlsx", ".xls", ".json", ".gz", ".tsv")

#: Names may repeat among these, until the table is put together.
NamedColumns = list[tuple[str, pl.Series]]


class Extras(NamedTuple):
    keep: tuple[str, ...]
    explain: bool
    proba: bool
    threshold: float | None
    interval: float | None
    kind: str | None
    offset: str | None
    weights: str | None


def write_predictions(model: Model, source: Source, output: str | None, extras: Extras) -> Notes:
    model.scorer.check_threshold(extras.threshold)
    if extras.proba and not model.classes:
        raise InputError(f"--proba needs a model of classes, not of the {model.loss} loss.")
    ending = Path(output or "").suffix.lower()
    if ending in OTHER_FORMATS:
        raise InputError(f"Cannot write {output}: predictions are written as .csv or .parquet.")
    notes = Notes()
    frames = _Predictions(model, extras).frames(source, notes)
    if not output:
        _write_csv(frames, sys.stdout.buffer)
        return notes
    with replacing(output) as stream:
        if ending == ".parquet":
            _write_parquet(frames, stream)
        else:
            _write_csv(frames, stream)
    return notes


class _Predictions:
    def __init__(self, model: Model, extras: Extras) -> None:
        self.model = model
        self.extras = extras
        self.target_names = [target.column for target in model.encoding.targets]
        self.probability_names = [f"p({label})" for label in model.classes or ()]
        self.intervals = None
        if extras.interval is not None:
            self.intervals = IntervalScorer(model, extras.interval, extras.kind or "prediction")
        self.weighed = bool(self.intervals and self.intervals.weighed)
        if (extras.kind and not self.intervals) or (extras.weights and not self.weighed):
            raise InputError("--kind needs --interval, and --weights that of a weighted fit.")
        self.explainer = None
        if extras.explain:
            self.explainer = Explainer(model)
        self.surprises: Surprises = {}

    def frames(self, source: Source, notes: Notes) -> Iterator[pl.DataFrame]:
        about_medians = medians(self.model)
        if about_medians:
            notes.append(about_medians)
        parts = matched(
            source,
            self.model.encoding,
            notes,
            weighed=self.weighed,
            offset=self.extras.offset,
            weights=self.extras.weights,
            keep=self.extras.keep,
        )
        yield from map(self._frame, parts)
        note_surprises(self.surprises, notes)

    def _frame(self, part: Part) -> pl.DataFrame:
        by_row, surprises = self.model.scorer.on_part(part, lambda scores: scores.T)
        scores = by_row.T
        columns = self._predicted(scores)
        if self.intervals:
            bounds, withheld = self.intervals.on_part(part, self.intervals.interval)
            surprises = surprises | {key: withheld[key] for key in withheld if key not in surprises}
            columns += self._bounds(bounds, outputs=len(scores))
        if self.explainer:
            columns += self._effects(part, self.explainer)
        self.surprises = add(self.surprises, surprises)
        return self._beside_kept(part, columns)

    def _predicted(self, scores: Array) -> NamedColumns:
        scorer = self.model.scorer
        if not self.model.classes:
            return _named(self.target_names, scorer.values(scores))
        chosen = scorer.loss.classify(scores, self.extras.threshold)
        columns = [(self.target_names[0], pl.Series(self.model.classes).gather(chosen))]
        if self.extras.proba:
            columns += _named(self.probability_names, scorer.probabilities(scores))
        return columns

    def _bounds(self, bounds: Array, outputs: int) -> NamedColumns:
        """A model of two classes has one output, which is for the second."""
        stems = self.probability_names[-outputs:] or self.target_names
        names = [f"{stem}_{end}" for stem in stems for end in ("lower", "upper")]
        return [(name, series.fill_nan(None)) for name, series in _named(names, bounds)]

    def _effects(self, part: Part, explainer: Explainer) -> NamedColumns:
        effects = np.concatenate(explainer.of_part(part)[0], axis=2)  # (columns, outputs, rows)
        columns = []
        for number, output in enumerate(self.model.outputs):
            prefix = f"{output}: " if len(self.model.outputs) > 1 else ""
            base = np.full(part.length, explainer.base[number])
            columns.append((f"{prefix}base", pl.Series(base)))
            for name, values in zip(explainer.names, effects[:, number], strict=True):
                columns.append((f"{prefix}effect({name})", pl.Series(values)))
        return columns

    def _beside_kept(self, part: Part, predicted: NamedColumns) -> pl.DataFrame:
        names = list(self.extras.keep)
        columns = [_series(part.columns[KEPT + name]) for name in names]
        for name, series in predicted:
            if name in self.extras.keep:  # beside the actual target, say which is which
                name += "_predicted"
            names.append(name)
            columns.append(series)
        names, _ = unique_names(names)
        return pl.DataFrame(dict(zip(names, columns, strict=True)))


def _named(names: list[str], values: Array) -> NamedColumns:
    """`values` holds a number for each row and name, in that order."""
    columns = values.reshape(-1, len(names)).T
    return list(zip(names, map(pl.Series, columns), strict=True))


def _series(column: Column) -> pl.Series:
    if isinstance(column, Text):
        return pl.Series([None, *column.labels], dtype=pl.String).gather(column.codes + 1)
    if column.dtype.kind == "m":
        return _clock_text(pl.Series(column))
    return pl.Series(column, nan_to_null=True)


def _clock_text(durations: pl.Series) -> pl.Series:
    """As "25:30:00", since CSV has no type for durations."""
    nanoseconds = durations.dt.total_nanoseconds()
    hours = nanoseconds.abs() // HOUR_NANOSECONDS
    rest = nanoseconds.abs() % HOUR_NANOSECONDS
    text = hours.cast(str) + rest.cast(pl.Time).dt.to_string(":%M:%S%.f")
    return ("-" + text).zip_with(nanoseconds < 0, text)


def _write_csv(frames: Iterator[pl.DataFrame], stream: IO[bytes]) -> None:
    for number, frame in enumerate(frames):
        text = defused(frame).write_csv(include_header=number == 0)
        if stream.isatty():
            text = printable(text)
        stream.write(text.encode())


def _write_parquet(frames: Iterator[pl.DataFrame], stream: IO[bytes]) -> None:
    """Polars writes a file from one query, so the parts wait on disk rather than in memory."""
    with tempfile.TemporaryDirectory(prefix="slopewise-") as folder:
        scans = []
        for number, frame in enumerate(frames):
            path = Path(folder, str(number))
            frame.write_ipc(path)
            scans.append(pl.scan_ipc(path))
        pl.concat(scans, how="vertical_relaxed").sink_parquet(stream)
