"""What each column, or pair of columns, adds to a score."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from slopewise.analysis.record import Record, SmoothTerm
from slopewise.analysis.scoring import note_unseen
from slopewise.arrays import Array, array_module, to_host
from slopewise.data.block import Block
from slopewise.data.parts import add
from slopewise.data.threads import serial_blas
from slopewise.encode.blocks import naming_bad_cells
from slopewise.encode.encoding import Encoding
from slopewise.encode.features import UnseenValues, feature_matrix, row_columns
from slopewise.encode.matching import matched
from slopewise.errors import InputError, Notes, NotFinite
from slopewise.readers.table import Part, unique_names
from slopewise.solve.design import Design
from slopewise.solve.smoothing import Smoothed

if TYPE_CHECKING:
    import polars as pl

MAX_COLUMNS = 5000


def _only(theta: Array, features: Any) -> Array:
    own = np.zeros_like(theta)
    own[:, 1:][:, features] = theta[:, 1:][:, features]
    return own


def smooth_terms(
    smoothed: list[Smoothed], encoding: Encoding, design: Design, theta: Array
) -> tuple[SmoothTerm, ...]:
    if not smoothed:
        return ()
    block, found = design.pilot, []
    theta = np.pad(theta, ((0, 0), (0, design.absorbed)))
    for k, (fit, target) in enumerate(zip(smoothed, encoding.targets, strict=True)):
        own = theta if design.classes else theta[k : k + 1]
        for (term, (places, matrices)), edf, spread in zip(
            encoding.smooths.items(), fit.edf, fit.spread, strict=True
        ):
            scores = block.matvec(_only(own, slice(places.start - 1, places.stop - 1)))
            scores -= (block.total(scores) / block.weight)[:, None]
            size = float(np.sqrt(block.total(scores**2).mean() / block.weight))
            pooled = matrices[0].ndim == 1 and term.coding != "gap"
            found.append(
                SmoothTerm(
                    term.name, target.name, float(edf), size, float(spread) if pooled else None
                )
            )
    return tuple(found)


class Explainer:
    """Each part is measured from its mean in training, and `base` is the sum of those means."""

    def __init__(self, model: Record) -> None:
        self.encoding = encoding = model.encoding
        groups: dict[frozenset[str], tuple[str, list[int]]] = {}
        for j, name in enumerate(model.features if encoding.is_matrix else ()):
            groups[frozenset([name])] = name, [j]
        for term, span in zip(encoding.terms, encoding.spans, strict=True):
            columns = dict.fromkeys(encoding.sources[atom.column] for atom in term.atoms)
            groups.setdefault(frozenset(columns), (":".join(columns), []))[1].extend(
                range(span.start, span.stop)
            )
        if len(groups) > MAX_COLUMNS:
            raise InputError(
                f"A model is explained by up to {MAX_COLUMNS:,} columns. See its table()."
            )
        theta, means = (
            model.parameters,
            np.zeros(len(model.spread)) if model.means is None else model.means,
        )
        directions = np.array([_only(theta, features) for _, features in groups.values()]).reshape(
            -1, theta.shape[1]
        )
        directions[:, 0] = -directions[:, 1:] @ means
        self.directions, self.base = encoding.widen(directions), theta[:, 0] + theta[:, 1:] @ means
        self.names = [name for name, _ in groups.values()] + [
            one.grouping.name for one in encoding.absorbed
        ]
        self.names += ["offset"] * bool(encoding.offset)

    def runs(self, part: Part, unseen: list[UnseenValues]) -> Iterator[tuple[Array, Block]]:
        """(names, outputs, rows) for each run of the part's rows. Adds to `unseen`."""
        encoding, outputs = self.encoding, len(self.base)
        X, strange = feature_matrix(encoding, part, predicting=True)
        unseen.append(strange | row_columns(encoding, part)[1])
        beside = [one.scores(one.grouping.codes(part)) for one in encoding.absorbed]
        beside += (
            [np.tile(to_host(part.row_columns["offset"]), (outputs, 1))] if encoding.offset else []
        )
        whole, start = Block.unlabelled(X).changed(weight=part.weights), 0
        for block in whole.split():
            own = to_host(block.ready().matvec(self.directions))
            own = own.reshape(len(own) // outputs, outputs, len(block))
            if not np.isfinite(own).all():
                raise NotFinite
            yield (
                np.concatenate(
                    [own, *(one[None, :, start : start + len(block)] for one in beside)]
                ),
                block,
            )
            start += len(block)

    def of_part(self, part: Part) -> tuple[list[Array], UnseenValues]:
        unseen: list[UnseenValues] = []
        return [values for values, _ in self.runs(part, unseen)], unseen[0]


def explain(model: Record, data: Any, offset: Any) -> pl.DataFrame:
    import polars as pl

    explainer, notes = Explainer(model), Notes()
    parts = matched(data, model.encoding, notes, offset=offset)
    with serial_blas, np.errstate(all="ignore"), naming_bad_cells(parts):
        runs, unseen = parts.reduce(explainer.of_part)
    note_unseen(unseen, notes)
    notes.emit(3)
    values = np.concatenate(runs, axis=2)
    columns = [np.repeat(model.outputs, values.shape[2])] * (len(model.outputs) > 1)
    names = ["output"] * len(columns) + ["base", *explainer.names]
    columns += [explainer.base.repeat(values.shape[2]), *(one.ravel() for one in values)]
    return pl.DataFrame(dict(zip(unique_names(names)[0], columns, strict=True)))


def importances(explainer: Explainer, parts: Any) -> dict[str, float]:
    """The standard deviation of each part of the score, over all outputs, the largest first."""

    def sums(part: Part) -> Any:
        found = None
        for values, block in explainer.runs(part, []):
            weights = to_host(block.weigh(array_module(block.y).ones(len(block))))
            found = add(found, (values @ weights, values**2 @ weights, weights.sum()))
        return found

    with serial_blas, np.errstate(all="ignore"), naming_bad_cells(parts):
        first, second, weight = parts.reduce(sums)
    if not weight:
        raise InputError("The data is empty.")
    sizes = np.sqrt(np.maximum(second / weight - (first / weight) ** 2, 0).mean(axis=1))
    return dict(
        sorted(zip(explainer.names, sizes.tolist(), strict=True), key=lambda pair: -pair[1])
    )


def importance(model: Record, data: Any, **beside: Any) -> pl.DataFrame:
    import polars as pl

    parts = matched(
        data, model.encoding, notes := Notes(), weighed=True, with_counts=True, **beside
    )
    found = importances(Explainer(model), parts)
    notes.emit(3)
    return pl.DataFrame({"term": list(found), "importance": list(found.values())})
