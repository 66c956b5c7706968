"""The notes on what a solver found and decided."""

from __future__ import annotations

__lazy_modules__ = ["slopewise.descent.divergence", "slopewise.solve.smoothing"]

import numpy as np

from slopewise.descent.divergence import has_overshot
from slopewise.encode.prepare import Prepared
from slopewise.errors import Notes, counted, listing
from slopewise.selection.path import Path
from slopewise.solve.outcome import Outcome
from slopewise.solve.redundancy import LEVELS
from slopewise.solve.smoothing import Smoothed
from slopewise.terms.encoding import Encoding

MAX_LISTED = 10
#: A squared error below this share of the target's variance is rounding.
EXACT = 1e-24


def explain(prepared: Prepared, outcome: Outcome, path: Path | None, notes: Notes) -> None:
    problem = outcome.results[0].problem
    if _ended_worse(outcome):
        notes.warn(outcome.comparison)
    elif outcome.comparison:
        notes.append(outcome.comparison)
    if prepared.loss.needs_scale:
        notes.append(prepared.loss.scale_note([r.problem.loss.parameter for r in outcome.results]))
    if path is not None:
        tried = len(path.alphas)
        notes.append(f"Cross-validation chose alpha {path.best:.4g}, out of {tried} values.")
    if problem.wide and not (problem.penalty or problem.design.eliminated):
        notes.append(
            "With so many features, redundant ones are not looked for: the predictions are the "
            "optimum's, but other coefficients may give them too."
        )
    if outcome.redundant:
        _redundant(prepared.encoding, outcome.redundant, notes)
    is_descent = outcome.optimum is not None  # it has no ridge, and its comparison says separable
    if not is_descent and any(result.separation for result in outcome.results):
        _separated(prepared, outcome, notes)
    if (
        problem.loss.quadratic
        and not (problem.design.absorbed or problem.design.smooths)
        and outcome.cost < EXACT * problem.null.item(0)
    ):
        _exact(prepared.encoding, outcome, notes)


def _ended_worse(outcome: Outcome) -> bool:
    """Whether a descent that raises no error has overshot."""
    if outcome.optimum is None or outcome.status != "stopped":
        return False
    return has_overshot(outcome.steps.costs, outcome.optimum.null or 0.0)


def _redundant(encoding: Encoding, redundant: dict[int, list[int]], notes: Notes) -> None:
    names = [*encoding.features, "the levels", "intercept"]
    if absorbed := [names[column] for column, repeats in redundant.items() if repeats == [LEVELS]]:
        notes.warn(f"Absorbed, and stored as 0: {listing(absorbed)}. The levels explain all of it.")
    redundant = {column: repeats for column, repeats in redundant.items() if repeats != [LEVELS]}
    for column, repeats in list(redundant.items())[:MAX_LISTED]:
        why = f"it is a combination of {listing(names[j] for j in repeats)}"
        why = "it is constant" if repeats in ([], [-1]) else why
        notes.warn(f'"{names[column]}" is redundant and stored as 0: {why}.')
    if more := list(redundant)[MAX_LISTED:]:
        notes.warn(f"Also redundant and stored as 0: {listing(names[j] for j in more)}.")


def _separated(prepared: Prepared, outcome: Outcome, notes: Notes) -> None:
    separations = [result.separation for result in outcome.results if result.separation]
    first = separations[0]
    rows = counted(max(separation.rows for separation in separations), "row")
    what = "The classes are separable" if prepared.classes else "Zeros are singled out"
    remedy = "those coefficients alone, and they get no p-value"
    if not outcome.separating:
        remedy = "those effects alone, and the coefficients are as if those rows were absent"
    notes.append(
        f"{what} in {rows} by {_causes_of_separation(prepared.encoding, outcome)}, so there is no "
        f"finite optimum. A weak ridge (alpha {first.alpha:.2g}, standardised) holds {remedy}."
    )
    partial = not first.limit or first.limit.cost > 1e-6  # complete separation names everything
    for term, span in prepared.encoding.groups.items():
        levels = range(span.start, span.stop)
        if len(levels) > 1 and set(levels) <= set(outcome.separating) and partial:
            notes.append(
                f'Every level of "{term.name}" is named, so it may be the reference level that '
                "separates. Try another as the reference."
            )


def _causes_of_separation(encoding: Encoding, outcome: Outcome) -> str:
    """The features, and the absorbed columns, whose coefficients run off to infinity."""
    separating = np.concatenate([result.separating for result in outcome.results])
    absorbed = []
    start = len(encoding.features)
    for effect in encoding.absorbed:
        stop = start + len(effect.grouping)
        if ((separating >= start) & (separating < stop)).any():
            absorbed.append(effect.grouping.name)
        start = stop
    causes = []
    if outcome.separating:
        causes.append(listing(encoding.features[j] for j in outcome.separating))
    if absorbed:
        causes.append(f"the absorbed levels of {listing(absorbed)}")
    return " with ".join(causes)


def explain_smoothing(smoothed: list[Smoothed], notes: Notes) -> None:
    if not all(fit.converged for fit in smoothed):
        notes.warn(
            "The search for the smoothness of the curves and pools did not converge. The fit is "
            "the optimum under the last penalties tried. Drop any term that nearly repeats another."
        )
    if any(fit.is_estimated for fit in smoothed):
        notes.append(
            "The pools have too many crossed levels for exact REML. Their degrees of freedom are "
            "estimated by random probes, and each has a standard error of at most 0.3 times its "
            "square root."
        )


def _exact(encoding: Encoding, outcome: Outcome, notes: Notes) -> None:
    """A target that only some of the features add up to was most likely computed from them."""
    design = outcome.results[0].problem.design
    effects = np.abs(outcome.theta[:, 1:]).max(axis=0) * design.sampled.spread
    used = np.flatnonzero(effects > 1e-8 * effects.max(initial=0))
    if 0 < len(used) < design.width - len(outcome.redundant) < design.count / 2:
        names = encoding.features
        notes.append(
            f"The fit is exact: the target is a combination of {listing(names[j] for j in used)}. "
            "Drop any of these that will not be known when predicting."
        )
