"""`terms="auto"`: a curve or a pool for each column, a link, and the pairs that earn their place.

The choice is made on a sample, from a rough fit without pairs.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from slopewise import progress
from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.data.parts import Parts
from slopewise.data.split import Split
from slopewise.encode.blocks import to_rows
from slopewise.encode.calendar import Calendar
from slopewise.encode.encoding import Input
from slopewise.encode.learn import learn
from slopewise.encode.prepare import Dataset, Prepared
from slopewise.encode.splines import MIN_KNOTS, PRODUCT_KNOTS
from slopewise.encode.terms import Atom
from slopewise.encode.weights import thinned, with_folds
from slopewise.errors import Notes
from slopewise.losses import NAMED, Loss
from slopewise.readers.cells import TEXT
from slopewise.readers.table import Part
from slopewise.solve.exact import pose, solve
from slopewise.solve.smoothing import Smoothed, smooth
from slopewise.stats.dependence import held_out_costs
from slopewise.stats.designs import design_of
from slopewise.stats.folds import fold_problems
from slopewise.stats.gram_folds import FOLD_TOL
from slopewise.stats.pairs import Modes, best_pairs, single_gains

SAMPLE_ROWS = 30_000
#: The fit that only serves the choice takes this share of the usual care.
EFFORT = 0.5
#: Past this many columns, those that say least about the target on their own are left out.
MAX_COLUMNS = 250
#: Pairs are sought among this many columns, of so many levels, and get so many parameters in all.
MAX_PAIRED, MAX_PAIRED_LEVELS, MAX_PAIR_PARAMETERS = 40, 24, 700
#: A date's part needs this many days between the first and the last, to have come round again.
CYCLES = {"month": 540, "weekday": 20, "hour": 2}
#: A log link is tried where the target's deviation is at least this share of its mean.
MIN_VARIATION = 0.15
#: A curve with this correlation to a line is tried as one, and so are all if there are up to so
#: many. Lines must do better by this much deviance.
STRAIGHT, MAX_LINES, LINES_BY = 0.99, 200, 4.0
#: Up to this many rows, the few at the ends of the curves may decide.
FEW_ROWS = 1000
#: The deviance that a curve gains, on noise, by the choice of its smoothness.
PER_CURVE = 1.5
#: For classes, lines must leave at least this much log loss for each of their coefficients.
MIN_NATS = 4.0
#: Where later times are to be predicted, they may instead do worse by this much a row.
FLAT_FUTURE = 0.05


class _Rough(NamedTuple):
    prepared: Prepared
    fits: list[Smoothed]
    block: Block
    #: (outputs, rows)
    scores: Array
    #: The same, were each curve level beyond its second last row, as it would be without the last.
    levelled: Array

    @classmethod
    def of(cls, dataset: Dataset, parts: Parts[Part]) -> _Rough:
        prepared = dataset.prepare(parts, Notes())
        design = design_of(prepared, 0, lasso=False)
        fits = [
            smooth(problem, EFFORT) for problem in pose(design, prepared.loss, None, apart=True)
        ]
        theta = np.vstack([fit.problem.design.restore(fit.theta) for fit in fits])
        block = prepared.fitted_rows.collect()
        scores, few = block.scores(theta), block.observations <= FEW_ROWS and design.smooths
        return cls(prepared, fits, block, scores, _levelled(prepared, theta) if few else scores)

    def _own(self, target: int) -> slice:
        return slice(None) if self.prepared.loss.classifies else slice(target, target + 1)

    @property
    def error(self) -> float:
        """The squared error to be expected of new rows, by generalised cross-validation."""
        block, left = self.block, 1 - self.fits[0].total / self.block.observations
        means = self.prepared.loss.mean(np.vstack([self.scores, self.levelled]))
        within, whole = block.total((means - block.y) ** 2) / block.weight
        return float(within / max(left, 0.05) ** 2 + max(whole - within, 0))

    def held_out_error(self, split: Split) -> float:
        """`error` by folds, which shows how an exponential overshoots on few rows."""
        fit, squares, block = self.fits[0], 0.0, self.block
        for train, held in fold_problems(fit.problem, split):
            rows, theta = held.design.rows.collect(), solve(train, FOLD_TOL, start=fit.theta).theta
            squares += rows.total((train.loss.mean(rows.scores(theta)) - rows.y) ** 2).item()
        return squares / block.weight

    def criterion(self, split: Split | None = None) -> float:
        """Twice the negative log-likelihood to be expected of a new row: from the degrees of
        freedom, or where rows depend on each other, from folds."""
        total, count = 0.0, self.block.observations
        for k, fit in enumerate(self.fits):
            cost, share = float(fit.problem.costs(fit.theta)[0]), fit.total / count
            block, own = self.block, self._own(k)
            values = fit.problem.loss.value_and_gradient(self.levelled[own], block.y[own])[0]
            ends = max(block.total(values).item() / block.weight - cost, 0.0)
            if split and split.by != "row" and (held := next(held_out_costs(fit, split))):
                cost, share = held, 0.0
            if fit.problem.loss.classifies:
                total += 2 * (cost + ends) + 2 * share / max(1 - share, 0.05)
            else:
                floor = 1e-12 * fit.problem.null.item(0) + 1e-300
                total += np.log(max(cost, floor) / max(1 - share, 1e-9) ** 2 + ends)
        return total

    @property
    def nearly_separates(self) -> bool:
        """Whether so few rows are in doubt that unpenalised lines would be far too steep."""
        fit = self.fits[0]
        nats = self.block.observations * float(fit.problem.costs(fit.theta)[0])
        return fit.problem.loss.classifies and nats < MIN_NATS * fit.total

    @property
    def curves(self) -> int:
        """Those that have not been shrunk away, over all the targets."""
        curved = [term.curved for term in self.prepared.encoding.smooths]
        return sum(int(np.count_nonzero(fit.edf[curved] > 0.3)) for fit in self.fits)

    def straight(self) -> set[str]:
        """The columns whose curve is strong, and as good as a line."""
        encoding, found = self.prepared.encoding, set()
        for term, (places, _) in encoding.smooths.items():
            knots = encoding.by_name[term.atoms[0].column].knots
            for fit in self.fits if len(knots) > 2 and term.coding != "gap" else ():
                heights = np.append(0.0, fit.theta[-1, places])
                strong = heights.var() * fit.problem.typical_curvature > fit.dispersion
                if strong and abs(np.corrcoef(knots, heights)[0, 1]) > STRAIGHT:
                    found.add(term.atoms[0].column)
        return found

    def slopes(self) -> tuple[Array, Array]:
        """Each row's slope and curvature as in a log-likelihood, for each output."""
        block, found = self.block, []
        for k, fit in enumerate(self.fits):
            own, loss = self._own(k), fit.problem.loss
            slope = loss.value_and_gradient(self.scores[own], block.y[own])[1]
            curvature = loss.damped_curvature(self.scores[own], block.y[own], slope, 0.01)
            curvature = curvature * (1 - curvature) if loss.coupled else curvature
            scale = block.observations / block.weight / (fit.dispersion or 1.0)
            found.append(block.weigh(np.stack([slope, curvature])) * scale)
        slope, curvature = np.concatenate(found, axis=1)
        return slope, curvature


def _levelled(prepared: Prepared, theta: Array) -> Array:
    encoding, ends = prepared.encoding, {}
    for name in (one.column for one in encoding.inputs if one.knots):
        each = (p.array(name).repeat(p.observations.clip(0, 2).astype(int)) for p in prepared.parts)
        values = np.concatenate(list(each))
        values = np.sort(values[values == values])
        ends[name] = values[[1, -2] if len(values) > 3 else [0, -1]]

    def clipped(part: Part) -> Part:
        inside = {name: np.clip(part.array(name), *pair) for name, pair in ends.items()}
        return part.changed(columns=part.columns | inside)

    rows = to_rows(prepared.parts.map(clipped), encoding, prepared.classes, prepared.loss)
    return rows.collect().scores(theta)


def _atom(one: Input) -> Atom:
    return Atom(one.column, smooth="pool" if one.levels else "curve")


def with_calendar(dataset: Dataset) -> Dataset:
    """With a column for each part of each date that comes round often enough."""
    added = []
    for name in (name for name in dataset.selection.main if dataset.types[name].kind == "date"):
        days = np.concatenate([part.array(name) for part in thinned(dataset.parts, SAMPLE_ROWS)])
        span = np.ptp(days := days[days == days]) if (days == days).any() else 0
        parts = [part for part, cycle in CYCLES.items() if span >= cycle]
        added += [
            Calendar(part, name, dataset.types[name])
            for part in parts
            if part != "hour" or (days % 1).any()
        ]
    added = [one for one in added if one.name not in dataset.types]
    if not added:
        return dataset
    names, selection = [one.name for one in added], dataset.selection

    def with_parts(part: Part) -> Part:
        return part.changed(columns=part.columns | {one.name: one.levels(part) for one in added})

    return dataset._replace(
        parts=dataset.parts.map(with_parts),
        types=dataset.types | dict.fromkeys(names, TEXT),
        encoding=replace(dataset.encoding, calendar=(*dataset.encoding.calendar, *added)),
        selection=selection._replace(main=selection.main + names, named=selection.named | {*names}),
    )


def choose_terms(
    dataset: Dataset, parts: Parts[Part], split: Split, free_link: bool, notes: Notes
) -> Dataset:
    """The dataset with the terms, and if `free_link` the loss, chosen from the rows in `parts`."""
    progress.tell(stage="Choosing terms")
    encoding, parts = learn(
        parts, dataset.encoding, dataset.types, dataset.selection, dataset.request, found := Notes()
    )
    notes.absorb(found)
    inputs = [
        one for one in encoding.inputs if len(one.levels) > 1 or (one.range and np.ptp(one.range))
    ]
    sample = with_folds(thinned(parts, SAMPLE_ROWS), split, encoding.targets[0], dataset.classes)

    def with_terms(atoms: list[tuple[Atom, ...]], loss: Loss) -> Dataset:
        selection = dataset.selection._replace(main=[], terms=atoms)
        return dataset._replace(selection=selection, loss=loss)

    outputs = len(dataset.classes or ()) if dataset.loss.coupled else 1
    most = max(min(MAX_COLUMNS, 3500 // (MIN_KNOTS * outputs)), 1)
    constant, offered = _Rough.of(with_terms([], dataset.loss), sample), len(inputs)

    def additive(most: int, least: float) -> tuple[list[tuple[Atom, ...]], _Rough]:
        """With at most so many columns, each of which gains at least so much on its own."""
        chosen = list(range(offered))
        if most < offered or least > -np.inf:
            gains = single_gains(_modes(constant, inputs), *constant.slopes())
            chosen = sorted(j for j in np.argsort(-gains, stable=True)[:most] if gains[j] > least)
        terms: list[tuple[Atom, ...]] = [(_atom(inputs[j]),) for j in chosen]
        return terms, _Rough.of(with_terms(terms, dataset.loss), sample) if terms else constant

    if offered > most:
        notes.append(
            f'terms="auto" takes up to {most} columns here, so of {offered:,} it kept those that '
            "say most about the target on their own."
        )
    singles, rough = additive(most, -np.inf)
    if not singles:
        return with_terms([], dataset.loss)
    count, nothing = rough.block.observations, constant.criterion()
    numbers = {atom.column for (atom,) in singles if atom.smooth == "curve"}

    def with_lines(columns: set[str]) -> tuple[list[tuple[Atom, ...]], _Rough]:
        terms = [(Atom(term[0].column),) if term[0].column in columns else term for term in singles]
        return terms, _Rough.of(with_terms(terms, dataset.loss), sample)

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
        other = _Rough.of(with_terms(curved, NAMED["poisson"]()), sample)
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


def _may_take_logarithm(rough: _Rough, parts: Parts[Part]) -> bool:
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


def _modes(rough: _Rough, inputs: list[Input]) -> list[Modes]:
    parts, weights = list(rough.prepared.parts), rough.block.weigh(np.ones(len(rough.block)))

    def values(one: Input) -> Array:
        return np.concatenate([one.values(part)[part.observations > 0] for part in parts])

    return [Modes.of(values(one), weights, len(one.levels), MAX_PAIRED_LEVELS) for one in inputs]


def _pairs(rough: _Rough, split: Split, outputs: int) -> list[tuple[Atom, ...]]:
    encoding, block = rough.prepared.encoding, rough.block
    edf = dict(zip(encoding.smooths, np.sum([fit.edf for fit in rough.fits], axis=0), strict=True))
    terms = [term for term in sorted(edf, key=lambda term: -edf[term]) if term.coding != "gap"]
    inputs = [encoding.by_name[term.atoms[0].column] for term in terms]
    inputs = [one for one in inputs if len(one.levels) <= MAX_PAIRED_LEVELS][:MAX_PAIRED]
    sizes = np.array([len(one.levels) or min(len(one.knots), PRODUCT_KNOTS) for one in inputs])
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
        tuple(map(_atom, sorted((inputs[a], inputs[b]), key=lambda one: order.index(one.column))))
        for a, b in chosen
    ]
