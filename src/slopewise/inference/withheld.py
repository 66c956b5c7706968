"""Which coefficients get no standard error, and the notes that say why."""

from __future__ import annotations

import numpy as np

from slopewise.arrays import Array
from slopewise.errors import Notes, listing
from slopewise.inference.covariance import CLUSTERED, SERIAL
from slopewise.solve.loop import Result
from slopewise.terms.encoding import Encoding


def finite_parameters(result: Result) -> Array:
    """Marks, as (outputs, parameters not eliminated), those that do not separate."""
    design = result.problem.design
    if result.separation is None:
        return np.ones((design.classes or 1, len(design.others)), bool)
    is_finite = result.separation.identified[:, design.others]
    if design.baseline:  # each class is stated against the first
        return is_finite & is_finite[0]
    return is_finite


def aliasing_vectors(result: Result, encoding: Encoding, null_space: Array) -> Array:
    """The null vectors, but for those by which a cell of `a:b` merely becomes its baseline."""
    if not len(null_space):
        return null_space
    design = result.problem.design
    is_level = np.zeros(design.width, bool)
    may_be_baseline = np.zeros(design.width, bool)
    for term, features in encoding.groups.items():
        is_level[features] = True
        may_be_baseline[features] = term.keeps_a_baseline
    is_number = ~is_level[design.others[1:] - 1]
    involves_numbers = null_space[:, 1:][:, is_number].any(axis=1)
    return null_space[involves_numbers | ~may_be_baseline[list(result.redundant)]]


def identified_parameters(result: Result, aliasing: Array, is_finite: Array) -> Array:
    """Marks those of `is_finite` that the data determine.

    A redundant column leaves all that it repeats unknown, unless it is a constant.
    """
    design = result.problem.design
    is_known = ~aliasing.any(axis=0)
    has_several_features = np.count_nonzero(aliasing[:, 1:], axis=1) > 1
    intercept_is_aliased = design.eliminated or aliasing[has_several_features, 0].any()
    is_known[0] = design.intercept and not intercept_is_aliased
    is_known[redundant_places(result)] = False
    is_identified = is_known & is_finite
    if design.baseline:
        is_identified[0] = False
    return is_identified


def redundant_places(result: Result) -> Array:
    """Of the redundant features, among the parameters that are not eliminated."""
    parameters = np.array(list(result.redundant), int) + 1
    return result.problem.design.others.searchsorted(parameters)


def note_eliminated(result: Result, encoding: Encoding, notes: Notes) -> None:
    names = []
    for term, features in encoding.groups.items():
        if features in result.problem.design.eliminated and not term.is_smooth:
            names.append(term.name)
    if names:
        notes.append(
            f"The levels of {listing(names)} are so many that they get no errors of their own."
        )


def note_aliased(result: Result, encoding: Encoding, aliasing: Array, notes: Notes) -> None:
    if not len(aliasing):
        return
    is_aliased = aliasing.any(axis=0)
    is_aliased[0] = False
    is_aliased[redundant_places(result)] = False
    if is_aliased.any():
        notes.append(
            f"No p-value for {_named(result, encoding, is_aliased)}: the data cannot tell their "
            "effects from those of the redundant columns."
        )


def note_small_samples(
    result: Result, encoding: Encoding, has_small_sample: Array, kind: str, notes: Notes
) -> None:
    if not has_small_sample.any():
        return
    units = {CLUSTERED: "clusters", SERIAL: "times"}.get(kind, "rows")
    if not result.problem.loss.smooth:
        units += " on the quantile's thin side"
    notes.append(
        f"No p-value for {_named(result, encoding, has_small_sample.any(axis=0))}: too few "
        f"{units} carry them, or their baseline, to measure an error."
    )


def _named(result: Result, encoding: Encoding, marked: Array) -> str:
    """The marked ones among the parameters that are not eliminated."""
    names = ["(intercept)", *encoding.features]
    return listing(names[parameter] for parameter in result.problem.design.others[marked])
