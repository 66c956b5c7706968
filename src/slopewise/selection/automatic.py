"""`terms="auto"`: a curve or a pool for each column, a link, and the pairs that earn their place.

The choice is made on a sample, from a rough fit without pairs.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from slopewise import progress
from slopewise.arrays import Array
from slopewise.data.parts import Parts
from slopewise.data.split import Split
from slopewise.encode.prepare import Dataset
from slopewise.encode.weights import thinned, with_folds
from slopewise.errors import Notes
from slopewise.losses import NAMED, Loss
from slopewise.readers.cells import TEXT
from slopewise.readers.table import Part
from slopewise.selection.pairs import Modes, best_pairs, single_gains
from slopewise.selection.rough_fit import FEW_ROWS, RoughFit
from slopewise.spec.derived import Derived
from slopewise.spec.expressions import Call, Expression, Name
from slopewise.spec.variables import Product
from slopewise.terms.inputs import Input
from slopewise.terms.knots import MIN_KNOTS
from slopewise.terms.splines import PRODUCT_KNOTS

SAMPLE_ROWS = 30_000
#: Past this many columns, those that say least about the target on their own are left out.
MAX_COLUMNS = 250
#: Pairs are sought among this many columns, of so many levels, and get so many parameters in all.
MAX_PAIRED, MAX_PAIRED_LEVELS, MAX_PAIR_PARAMETERS = 40, 24, 700
#: A date's part needs this many days between the first and the last, to have come round again.
CYCLES = {"month": 540, "weekday": 20, "hour": 2}
#: A log link is tried where the target's deviation is at least this share of its mean.
MIN_VARIATION = 0.15
#: Up to this many curves are all tried as lines. Lines must do better by this much deviance.
MAX_LINES, LINES_BY = 200, 4.0
#: The deviance that a curve gains, on noise, by the choice of its smoothness.
PER_CURVE = 1.5
#: Where later times are to be predicted, they may instead do worse by this much a row.
FLAT_FUTURE = 0.05


def _smooth_variable(column: Input) -> Expression:
    return Call("pool" if column.levels else "curve", [Name(column.column)])


def with_calendar(dataset: Dataset) -> Dataset:
    """With a column for each part of each date that comes round often enough."""
    added: dict[str, Derived] = {}
    for name in dataset.selection.main:
        if dataset.types[name].kind != "date":
            continue
        for part in _cycles(dataset.parts, name):
            call = Call(part, [Name(name)])
            if call.name not in dataset.types:
                added[call.name] = Derived(call.name, call, call).read_as(dataset.types)
    if not added:
        return dataset
    parts, selection = dataset.parts, dataset.selection
    for column in added.values():
        parts = parts.map(column.added_to)
    return dataset._replace(
        parts=parts,
        all_rows=parts,
        types=dataset.types | dict.fromkeys(added, TEXT),
        encoding=replace(dataset.encoding, derived=(*dataset.encoding.derived, *added.values())),
        selection=replace(
            selection, main=[*selection.main, *added], named={*selection.named, *added}
        ),
    )


def _cycles(parts: Parts[Part], name: str) -> list[str]:
    days = np.concatenate([part.array(name) for part in thinned(parts, SAMPLE_ROWS)])
    days = days[days == days]
    span = np.ptp(days) if len(days) else 0
    cycles = [part for part, needed in CYCLES.items() if span >= needed]
    has_times = (days % 1).any()
    return [part for part in cycles if part != "hour" or has_times]


def choose_terms(
    dataset: Dataset, parts: Parts[Part], split: Split, free_link: bool, notes: Notes
) -> Dataset:
    """The dataset with the terms, and if `free_link` the loss, chosen from the rows in `parts`."""
    progress.tell(stage="Choosing terms")
    found = Notes()
    encoding, parts = dataset.learn(parts, found)
    notes.absorb(found)
    inputs = [
        one for one in encoding.inputs if len(one.levels) > 1 or (one.range and np.ptp(one.range))
    ]
    sample = with_folds(thinned(parts, SAMPLE_ROWS), split, encoding.targets[0], dataset.classes)

    def with_terms(atoms: list[Product], loss: Loss) -> Dataset:
        selection = replace(dataset.selection, main=[], terms=atoms)
        return dataset._replace(selection=selection, loss=loss)

    outputs = len(dataset.classes or ()) if dataset.loss.coupled else 1
    most = max(min(MAX_COLUMNS, 3500 // (MIN_KNOTS * outputs)), 1)
    constant, offered = RoughFit.of(with_terms([], dataset.loss), sample), len(inputs)

    def additive(most: int, least: float) -> tuple[list[Product], RoughFit]:
        """With at most so many columns, each of which gains at least so much on its own."""
        chosen = list(range(offered))
        if most < offered or least > -np.inf:
            gains = single_gains(_modes(constant, inputs), *constant.slopes())
            chosen = sorted(j for j in np.argsort(-gains, stable=True)[:most] if gains[j] > least)
        terms: list[Product] = [(_smooth_variable(inputs[j]),) for j in chosen]
        return terms, RoughFit.of(with_terms(terms, dataset.loss), sample) if terms else constant

    if offered > most:
        notes.append(
            f'terms="auto" takes up to {most} columns here, so of {offered:,} it kept those that '
            "say most about the target on their own."
        )
    singles, rough = additive(most, -np.inf)
    if not singles:
        return with_terms([], dataset.loss)
    count, nothing = rough.block.observations, constant.criterion()
    numbers = {variable.columns[0] for (variable,) in singles if variable.is_call("curve")}

    def with_lines(columns: set[str]) -> tuple[list[Product], RoughFit]:
        terms = [
            (Name(*term[0].columns),) if term[0].columns[0] in columns else term for term in singles
        ]
        return terms, RoughFit.of(with_terms(terms, dataset.loss), sample)

    # A curve levels off at its ends, and pays for its freedom, so lines may predict better.
    few = len(numbers) * outputs < min(count / 1.5, MAX_LINES)
    straight = {frozenset(one) for one in (rough.straight(), numbers if few else ()) if one}
    rivals = [with_lines(set(columns)) for columns in sorted(straight, key=len)]
    # Smoothness that is chosen on noise gains about this much. Lines choose nothing.
    chances = offered * max(outputs - 1, 1) * len(rough.fits)
    gain = nothing - rough.criterion()
    gain = gain if dataset.classes else -np.expm1(-gain)  # in units of the constant's variance
    real = count * gain > chances / 2 + 5.5 * np.sqrt(chances)
    for _, one in rivals:
        left = count - one.fits[0].total
        real = real or left * (nothing - one.criterion()) > 8 + np.sqrt(chances)
    if not (real or (count > 50 * offered and _pairs(rough, split, outputs))):
        (singles, rough), rivals = additive(most, np.log(offered) + 2), []
    if not singles:
        notes.append("No column says anything clear about the target, so the model is a constant.")
        return with_terms([], dataset.loss)

    best, curved = rough, singles
    if rivals := [(terms, one) for terms, one in rivals if not one.nearly_separates]:
        # Folds within the range of the knots do not show that a curve levels off after the last.
        handicap = FLAT_FUTURE if split.by == "time" else -LINES_BY / count
        scores = [rough.criterion(split) + handicap]
        for _, one in rivals:  # degrees of freedom leave out that each smoothness was chosen too
            spared = max(rough.curves - one.curves, 0) * (split.by == "row")
            scores.append(one.criterion(split) - PER_CURVE * spared / count)
        singles, best = [(singles, rough), *rivals][int(np.argmin(scores))]
    if free_link and _may_take_logarithm(rough, parts):
        other = RoughFit.of(with_terms(curved, NAMED["poisson"]()), sample)
        better = other.error < best.error and (split.by == "row" or best is rough)
        if better and (
            count > FEW_ROWS or other.held_out_error(split) < best.held_out_error(split)
        ):
            singles, rough = curved, other
            notes.append(
                "Effects that multiply fit better than effects that add, so the model has a log "
                "link, by the Poisson loss. It predicts the mean."
            )
    # Where lines fit far better, what the curves leave is their own flat ends.
    exact = (
        best is not rough
        and rough.prepared.loss is dataset.loss
        and best.criterion() < rough.criterion() - 0.5
    )
    return with_terms(
        singles + _pairs(best if exact else rough, split, outputs), rough.prepared.loss
    )


def _may_take_logarithm(rough: RoughFit, parts: Parts[Part]) -> bool:
    encoding, y = rough.prepared.encoding, rough.block.y
    target = encoding.targets[0]
    if (
        not rough.prepared.loss.quadratic
        or len(y) > 1
        or target.log
        or encoding.offset
        or encoding.absorbed
    ):
        return False
    negative = parts.reduce(lambda part: int((part.array(target.column) < 0).any()))
    return not negative and bool(y.std() > MIN_VARIATION * y.mean() > 0)


def _modes(rough: RoughFit, inputs: list[Input]) -> list[Modes]:
    parts, weights = list(rough.prepared.parts), rough.block.weigh(np.ones(len(rough.block)))

    def values(one: Input) -> Array:
        return np.concatenate([one.values(part)[part.observations > 0] for part in parts])

    return [Modes.of(values(one), weights, len(one.levels), MAX_PAIRED_LEVELS) for one in inputs]


def _pairs(rough: RoughFit, split: Split, outputs: int) -> list[Product]:
    encoding, block = rough.prepared.encoding, rough.block
    edf = dict(zip(encoding.smooths, np.sum([fit.edf for fit in rough.fits], axis=0), strict=True))
    terms = [term for term in sorted(edf, key=lambda term: -edf[term]) if term.in_formula]
    inputs = [encoding.by_name[term.columns[0]] for term in terms]
    inputs = [one for one in inputs if len(one.levels) <= MAX_PAIRED_LEVELS][:MAX_PAIRED]
    knots = rough.knots
    sizes = np.array(
        [len(one.levels) or min(len(knots[one.column]), PRODUCT_KNOTS) for one in inputs]
    )
    room: Any = min(MAX_PAIR_PARAMETERS, 4000 / outputs - block.X.shape[1])
    if len(inputs) < 2 or room <= 0:
        return []
    progress.tell(stage="Choosing pairs")
    folds = block.columns["fold"]
    folds = folds if folds.ndim == 1 else folds.argmax(axis=0)
    chosen = best_pairs(
        _modes(rough, inputs), *rough.slopes(), folds, split, np.outer(sizes, sizes), room
    )
    order = list(encoding.by_name)
    return [
        tuple(
            map(
                _smooth_variable,
                sorted((inputs[a], inputs[b]), key=lambda one: order.index(one.column)),
            )
        )
        for a, b in chosen
    ]
