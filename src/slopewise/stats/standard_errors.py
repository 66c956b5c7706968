"""Which errors a fit gets, and which of its coefficients get none."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.encode.prepare import Prepared
from slopewise.errors import Notes, listing
from slopewise.solve.loop import Result
from slopewise.solve.problem import MAX_FACTORED
from slopewise.stats import covariance
from slopewise.stats.covariance import CLASSICAL, CLUSTERED, HC1, HC3, SERIAL, Covariance
from slopewise.stats.inference import MAX_KEPT, Inference, Test
from slopewise.stats.statistics import inflation, statistics_of

#: A variance of their own needs this many rows that lack a value.
MIN_MARKED = 30


def kind_of(se: str, prepared: Prepared) -> str:
    encoding, loss = prepared.encoding, prepared.loss
    if se != "auto":
        return HC3 if se == HC1 and not loss.smooth else se
    if encoding.clusters or encoding.time:
        return CLUSTERED if encoding.clusters else SERIAL
    # A row whose value is missing has a larger error than the others.
    unequal = prepared.weighted or (loss.dispersed and encoding.markers)
    return CLASSICAL if loss.errors[0] == CLASSICAL and not unequal else HC3


def infer(results: list[Result], se: str, prepared: Prepared, notes: Notes) -> Inference | None:
    """Inference for an unpenalised, exact fit, or None with a note that says why not."""
    problem, kind = results[0].problem, kind_of(se, prepared)
    design, loss = problem.design, problem.loss
    if not problem.factorable:
        notes.append(f"No standard errors: they take at most {MAX_FACTORED:,} coefficients.")
        return None
    rank = len(results[0].basis.axes.columns)
    dof = float(
        design.observations - rank * (max(design.classes - 1, 1) if kind != CLASSICAL else 1)
    )
    if dof <= 0 or not rank:
        notes.append("No standard errors: the fit has as many coefficients as rows, or none.")
        return None
    # Weights have no scale, so with them even a count's variance is estimated.
    estimated = loss.dispersed or (prepared.weighted and CLASSICAL in loss.errors)
    levels, vif = prepared.encoding.groups.values(), inflation(results[0])
    alike = CLASSICAL not in loss.errors
    found, statistics, leverage_roots, finite = list[Covariance](), [], [], []
    for result in results:
        expected = covariance.expected_hessian(result)
        observed = expected if kind == CLASSICAL else covariance.observed_hessian(result, expected)
        if observed is None:
            notes.append("No standard errors: the quantile sits on a value that many rows share.")
            return None
        root = covariance.inverse_root(result, expected) / np.sqrt(design.weight)
        measured = estimated or loss.deviance
        pearsons: Any = (
            covariance.pearson(result) * design.observations / dof if measured else [None]
        )
        for target, pearson in enumerate(pearsons):
            scale = float(pearson * design.weight / design.observations) if estimated else 1.0
            found.append(
                Covariance(root * np.sqrt(scale), dof if estimated else None)
                if kind == CLASSICAL
                else covariance.sandwich_covariance(result, observed, target, kind, dof, levels)
            )
            statistics.append(
                statistics_of(result, expected, target, pearson, scale, prepared.weighted, notes)
            )
            leverage_roots.append(root * np.sqrt(expected.curvature.constant if alike else 1.0))
            finite.append(np.ones(root.shape[:2], bool))
            finite[-1] &= result.separation.identified if result.separation else True

    first, null_space = found[0], _null_space(results[0])
    roots = np.vstack([one.root for one in found])
    dofs = None if first.dofs is None else np.vstack([np.asarray(one.dofs) for one in found])
    identified = _identified(results[0], null_space) & np.vstack(finite)
    carried = identified if dofs is None else identified & np.isfinite(dofs)
    _note_withheld(results[0], prepared, null_space, identified & ~carried, kind, notes)
    kept = design.width * (design.classes or 1) <= MAX_KEPT
    inference = Inference(
        kind, np.where(carried, np.sqrt(np.einsum("kjr,kjr->kj", roots, roots)), np.nan),
        first.dof, vif, statistics, roots if kept else None, dofs,
        null_space if kept and len(null_space) else None,
        np.vstack(leverage_roots) if kept and kind != CLASSICAL and not design.classes else None,
        _noise(results, prepared.encoding.markers, dof) if loss.quadratic else None,
        design.weight / design.observations if prepared.weighted else None, first.groups, first.lag,
    )  # fmt: skip
    restored = np.vstack([one.problem.design.restore(one.theta) for one in results])
    redundant, separates = list(results[0].redundant), ~np.vstack(finite)

    def wald(output: int, features: Array) -> Test | None:
        """Of those features that have errors, unless columns outside them can stand in."""
        own = slice(None) if design.classes else slice(output, output + 1)
        outside = null_space[np.isin(redundant, features, invert=True)]
        if separates[own, features + 1].any() or outside[:, features + 1].any():
            return None
        places = np.setdiff1d(features, redundant) + 1
        places = places[np.isfinite(inference.degrees[own, places]).all(axis=0)]
        theta, root, degrees = (one[own, places] for one in (restored, roots, inference.degrees))
        if design.classes:  # softmax knows only differences
            theta, root, degrees = theta[1:] - theta[0], root[1:] - root[0], degrees[1:]
        return inference.wald(theta.ravel(), root.reshape(-1, root.shape[2]), degrees.ravel())

    for output, one in enumerate(statistics):
        tests = {name: wald(output, own) for name, own in prepared.encoding.families.items()}
        joint = {name: test for name, test in tests.items() if test}
        statistics[output] = replace(
            one, overall=wald(output, np.arange(design.width)), joint=joint
        )
    return inference


def _null_space(result: Result) -> Array:
    design = result.problem.design
    shifted = np.reshape(result.basis.null_space, (-1, design.width + 1))
    vectors = design.restore(shifted, direction=True)
    if design.x_shift is not None:  # what is left of the shifts is rounding
        vectors[:, 0] *= np.abs(vectors[:, 0]) > 1e-9 * np.abs(shifted[:, 1:]) @ np.abs(
            design.x_shift
        )
    return vectors


def _identified(result: Result, null_space: Array) -> Array:
    """A constant column is taken for the intercept, but others leave all that they repeat
    unknown."""
    identified: Any = ~null_space.any(axis=0)
    mixed = np.count_nonzero(null_space[:, 1:], axis=1) > 1
    identified[0] = result.problem.design.intercept and not null_space[mixed, 0].any()
    return identified


def _note_withheld(
    result: Result, prepared: Prepared, null_space: Array, thin: Array, kind: str, notes: Notes
) -> None:
    aliased = np.setdiff1d(np.flatnonzero(null_space[:, 1:].any(axis=0)), list(result.redundant))
    if not (len(aliased) or thin.any()):
        return
    names = ["(intercept)", *prepared.encoding.features]
    if len(aliased):
        notes.append(
            f"No p-value for {listing(names[j + 1] for j in aliased)}: the data cannot tell "
            "their effects from those of the redundant columns."
        )
    if thin.any():
        what = {CLUSTERED: "clusters", SERIAL: "times"}.get(kind, "rows")
        side = "" if prepared.loss.smooth else " on the quantile's thin side"
        notes.append(
            f"No p-value for {listing(names[j] for j in np.flatnonzero(thin.any(axis=0)))}: too "
            f"few {what}{side} carry them, or their baseline, to measure an error."
        )


def _noise(results: list[Result], markers: list[int], dof: float) -> Array | None:
    """The regression of the squared errors, times their weights, on the marks of missing values."""
    if not markers:
        return None
    design, each = results[0].problem.design, []
    for result in results:
        theta, chosen = result.theta, np.array(markers)

        def sums(block: Block, theta: Array = theta, chosen: Array = chosen) -> tuple[Array, Array]:
            squares = (block.scores(theta) - block.y) ** 2 * block.unit
            marks = block.changed(block.X.columns(chosen), weight=block.columns.get("count"))
            return marks.gram(), marks.rmatvec(squares)

        gram, cross = result.problem.design.rows.reduce(sums)
        each.append(np.linalg.lstsq(gram, cross.T)[0].T * design.observations / dof)
    noise = np.zeros((sum(map(len, each)), design.width + 1))
    noise[:, np.append(0, chosen + 1)] = np.vstack(each)
    noise = design.restore(noise, direction=True)
    noise[:, chosen[gram.diagonal()[1:] < MIN_MARKED] + 1] = np.nan
    return noise
