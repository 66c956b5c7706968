"""The table that `slopewise predict` writes, a part at a time."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import polars as pl

from slopewise.analysis.contributions import Explainer
from slopewise.analysis.intervals import IntervalScorer
from slopewise.analysis.scoring import note_surprises
from slopewise.cli.tables import defused
from slopewise.data.parts import add
from slopewise.encode.load import KEPT
from slopewise.encode.matching import matched
from slopewise.errors import InputError, Notes, printable
from slopewise.files import replacing
from slopewise.model.display.facts import medians
from slopewise.model.model import Model
from slopewise.readers.source import Source
from slopewise.readers.table import Column, Text, unique_names
from slopewise.terms.new_rows import Surprises

HOUR_NANOSECONDS = 3600 * 10**9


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
    if output and Path(output).suffix.lower() in (".xlsx", ".xls", ".json", ".gz", ".tsv"):
        raise InputError(f"Cannot write {output}: predictions are written as .csv or .parquet.")
    notes = Notes()
    frames = _frames(model, source, extras, notes)
    with replacing(output) if output else nullcontext(sys.stdout.buffer) as stream:
        if output and Path(output).suffix.lower() == ".parquet":
            _write_parquet(frames, stream)
        else:
            for number, frame in enumerate(frames):
                text = defused(frame).write_csv(include_header=not number)
                stream.write((printable(text) if stream.isatty() else text).encode())
    return notes


def _frames(model: Model, source: Source, extras: Extras, notes: Notes) -> Iterator[pl.DataFrame]:
    scorer, goals = model.scorer, [target.column for target in model.encoding.targets]
    level, kind = extras.interval, extras.kind or "prediction"
    ends = None if level is None else IntervalScorer(model, level, kind)
    weighed = bool(ends and ends.weighed)
    if (extras.kind and not ends) or (extras.weights and not weighed):
        raise InputError("--kind needs --interval, and --weights that of a weighted fit.")
    beside: Any = {"offset": extras.offset, "weights": extras.weights, "keep": extras.keep}
    notes.extend(filter(None, [medians(model)]))
    explainer = Explainer(model) if extras.explain else None
    unseen: Surprises = {}
    for part in matched(source, model.encoding, notes, weighed=weighed, **beside):
        scores, unmatched = scorer.on_part(part, lambda scores: scores.T)
        scores, unseen = scores.T, add(unseen, unmatched)
        columns = [(name, _series(part.columns[KEPT + name])) for name in extras.keep]
        if model.classes:
            chosen = scorer.loss.classify(scores, extras.threshold)
            columns.append((goals[0], pl.Series(model.classes).gather(chosen)))
        else:
            columns += zip(
                goals, map(pl.Series, scorer.values(scores).reshape(-1, len(goals)).T), strict=True
            )
        if extras.proba:
            names = [f"p({label})" for label in model.classes or ()]
            columns += zip(names, map(pl.Series, scorer.probabilities(scores).T), strict=True)
        if ends:
            banded = [f"p({label})" for label in model.classes or ()][-len(scores) :] or goals
            names = [f"{name}_{end}" for name in banded for end in ("lower", "upper")]
            values, withheld = ends.on_part(part, ends.interval)
            unseen = add(
                unseen, {key: one for key, one in withheld.items() if key not in unmatched}
            )
            columns += zip(names, map(_series, values.reshape(-1, len(names)).T), strict=True)
        if explainer:
            parts = np.concatenate(explainer.of_part(part)[0], axis=2)
            for k, output in enumerate(model.outputs):
                own = f"{output}: " * (len(model.outputs) > 1)
                columns.append((f"{own}base", pl.Series(np.full(part.length, explainer.base[k]))))
                columns += zip(
                    (f"{own}effect({name})" for name in explainer.names),
                    map(pl.Series, parts[:, k]),
                    strict=True,
                )
        names = [name for name, _ in columns]
        # Beside the actual target, say which is which.
        for place in range(len(extras.keep), len(names)):
            names[place] += "_predicted" * (names[place] in extras.keep)
        yield pl.DataFrame(
            dict(zip(unique_names(names)[0], (values for _, values in columns), strict=True))
        )
    note_surprises(unseen, notes)


def _series(column: Column) -> pl.Series:
    if isinstance(column, Text):
        return pl.Series([None, *column.labels], dtype=pl.String).gather(column.codes + 1)
    if column.dtype.kind == "m":
        return _clock_text(pl.Series(column))
    return pl.Series(column, nan_to_null=True)


def _clock_text(durations: pl.Series) -> pl.Series:
    """As "25:30:00", since CSV has no type for durations."""
    nanoseconds = durations.dt.total_nanoseconds()
    hours, rest = nanoseconds.abs() // HOUR_NANOSECONDS, nanoseconds.abs() % HOUR_NANOSECONDS
    text = hours.cast(str) + rest.cast(pl.Time).dt.to_string(":%M:%S%.f")
    return ("-" + text).zip_with(nanoseconds < 0, text)


def _write_parquet(frames: Iterator[pl.DataFrame], stream: IO[bytes]) -> None:
    """Polars writes a file from one query, so the parts wait on disk rather than in memory."""
    with tempfile.TemporaryDirectory(prefix="slopewise-") as folder:
        scans = []
        for number, frame in enumerate(frames):
            frame.write_ipc(path := Path(folder, str(number)))
            scans.append(pl.scan_ipc(path))
        pl.concat(scans, how="vertical_relaxed").sink_parquet(stream)
