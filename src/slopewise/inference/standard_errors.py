"""Which errors a fit gets, and which of its coefficients get none."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.encode.prepare import Prepared
from slopewise.errors import Notes, listing
from slopewise.inference import covariance
from slopewise.inference.covariance import CLASSICAL, CLUSTERED, HC1, HC3, SERIAL, Covariance
from slopewise.inference.rank import Freedom, rank_outside_clusters
from slopewise.inference.results import MAX_KEPT, Inference, Statistics, Test
from slopewise.inference.statistics import statistics_of
from slopewise.solve.design import Design
from slopewise.solve.hessian import Schur
from slopewise.solve.loop import Result
from slopewise.solve.problem import MAX_FACTORED
from slopewise.solve.smoothing import Smoothed
from slopewise.terms.encoding import Encoding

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


def infer(
    results: list[Result], smoothed: list[Smoothed], se: str, prepared: Prepared, notes: Notes
) -> Inference | None:
    """Inference for an unpenalised, exact fit, or None with a note that says why not."""
    problem, kind = results[0].problem, kind_of(se, prepared)
    design, loss = problem.design, problem.loss
    if any(one.hessian is None and not one.cost for one in results):
        notes.append("No standard errors: a target does not vary, so there is nothing to test.")
        return None
    if not (problem.factorable or isinstance(results[0].hessian, Schur)):
        notes.append(f"No standard errors: they take at most {MAX_FACTORED:,} coefficients.")
        return None
    freedom = Freedom.of(
        results[0],
        max((one.total for one in smoothed), default=0) / max(design.classes - 1, 1) or None,
    )
    scores = max(design.classes - 1, 1) if kind != CLASSICAL else 1
    dof = float(design.observations - freedom.rank * scores)
    if dof <= 0 or not freedom.rank:
        notes.append("No standard errors: the fit has as many coefficients as rows, or none.")
        return None
    if (
        kind != CLASSICAL
        and isinstance(last := results[0].hessian, Schur)
        and not last.complement_root.size
    ):
        notes.append("No standard errors: the absorbed levels leave no coefficient to test.")
        return None
    pairs = zip_longest(results, smoothed)
    each = [one for pair in pairs for one in _estimates(*pair, prepared, kind, freedom, dof, notes)]
    if len(each) < len(prepared.encoding.targets):
        notes.append("No standard errors: the quantile sits on a value that many rows share.")
        return None

    # Arrays go from the parameters that have errors to all but the absorbed ones.
    others, width = design.others, design.width - design.absorbed

    def spread(values: Array) -> Array:
        wide = np.full((len(values), width + 1), np.nan)
        wide[:, others] = values
        return wide

    first, null_space = each[0].covariance, freedom.null_space
    roots = np.vstack([one.covariance.root for one in each])
    finite = np.vstack([one.finite for one in each])
    dofs = (
        None if first.dofs is None else np.vstack([np.asarray(one.covariance.dofs) for one in each])
    )
    aliasing = null_space[_not_by_coding(results[0], prepared.encoding, null_space)]
    identified = _identified(design, aliasing) & finite
    identified[:, np.isin(others - 1, list(results[0].redundant))] = False
    identified[: design.baseline] = False
    carried = identified if dofs is None else identified & np.isfinite(dofs)
    _note_withheld(results[0], prepared, aliasing, identified & ~carried, kind, notes)
    kept = len(others) > width and width * (design.classes or 1) <= MAX_KEPT
    leverages = kept and kind != CLASSICAL and not (design.classes or design.absorbed)
    markers = prepared.encoding.markers if loss.quadratic and kept and not design.absorbed else []
    statistics = [one.statistics for one in each]
    inference = Inference(
        kind, spread(np.where(carried, np.sqrt(np.einsum("kjr,kjr->kj", roots, roots)), np.nan)),
        first.dof, spread(np.append(0, freedom.vif)[None])[0, 1:], statistics,
        roots if kept else None, None if dofs is None else spread(dofs),
        null_space if kept and len(null_space) else None,
        np.vstack([one.leverage_root for one in each]) if leverages else None,
        _noise(results, markers, dof),
        design.weight / design.observations if prepared.weighted else None, first.groups, first.lag,
    )  # fmt: skip
    theta = np.vstack([one.problem.design.restore(one.theta)[:, others] for one in results])
    redundant = np.searchsorted(others, np.array(list(results[0].redundant), int) + 1)
    degrees = inference.degrees[:, others]

    def wald(output: int, features: Array) -> Test | None:
        """Of those features that have errors, unless columns outside them can stand in."""
        own = slice(None) if design.classes else slice(output, output + 1)
        chosen = np.zeros(width + 1, bool)
        chosen[features + 1] = True
        chosen = chosen[others]
        if not finite[own, chosen].all() or null_space[~chosen[redundant]][:, chosen].any():
            return None
        chosen[redundant] = False
        chosen &= np.isfinite(degrees[own]).all(axis=0)
        values, root, dofs = (one[own, chosen] for one in (theta, roots, degrees))
        if design.classes:  # softmax knows only differences
            values, root, dofs = values[1:] - values[0], root[1:] - root[0], dofs[1:]
        return inference.wald(
            values.ravel(), root.reshape(values.size, root.shape[2]), dofs.ravel()
        )

    def smooth_tests(output: int) -> Iterator[tuple[str, Test | None]]:
        own = slice(None) if design.classes else slice(output, output + 1)
        for (term, (places, _)), edf in zip(
            prepared.encoding.smooths.items(), smoothed[output].edf, strict=True
        ):
            chosen = (others >= places.start) & (others < places.stop)
            yield (
                term.name,
                _smooth_test(theta[own, chosen], roots[own, chosen], edf, first.dof or dof),
            )

    for output, one in enumerate(statistics):
        tests = {name: wald(output, own) for name, own in prepared.encoding.families.items()}
        tests |= dict(smooth_tests(output)) if smoothed and not first.groups else {}
        overall = wald(output, np.arange(width)) if len(others) > width and not smoothed else None
        statistics[output] = replace(
            one, overall=overall, joint={n: t for n, t in tests.items() if t}
        )
    return inference


def _smooth_test(theta: Array, root: Array, edf: float, dof: float) -> Test | None:
    """That a curve or a pool is zero. Under the covariance that counts the penalty, θ'V⁻¹θ has the
    mean `edf` if it is. But the rows chose the penalty too, which one more degree allows for."""
    if not theta.size:
        return None
    if len(theta) > 1:  # softmax knows only differences
        theta, root = theta[1:] - theta[0], root[1:] - root[0]
    whitened = np.linalg.lstsq(root.reshape(theta.size, -1), theta.ravel())[0]
    size = math.ceil(edf + 0.5)
    return Test(float(whitened @ whitened) / size, size, dof)


class _Estimate(NamedTuple):
    covariance: Covariance
    statistics: Statistics
    leverage_root: Array
    #: Marks the parameters that do not separate.
    finite: Array


def _estimates(
    result: Result,
    smoothed: Smoothed | None,
    prepared: Prepared,
    kind: str,
    freedom: Freedom,
    dof: float,
    notes: Notes,
) -> Iterator[_Estimate]:
    """For each of the result's targets. There are none if a quantile sits on a tie."""
    design, loss, weighted = result.problem.design, result.problem.loss, prepared.weighted
    expected = covariance.expected_hessian(result)
    observed = expected if kind == CLASSICAL else covariance.observed_hessian(result, expected)
    if observed is None:
        return
    root = covariance.inverse_root(result, expected) / np.sqrt(design.weight)
    finite = np.ones(root.shape[:2], bool)
    finite &= result.separation.identified[:, design.others] if result.separation else True
    finite &= finite[0] | (not design.baseline)
    left = dof
    if kind == CLUSTERED and isinstance(observed, Schur) and design.absorbed:
        left = design.observations - rank_outside_clusters(observed, freedom.rank)
    # Weights have no scale, so with them even a count's variance is estimated.
    estimated = loss.dispersed or (weighted and CLASSICAL in loss.errors)
    pearsons: Any = [None]
    if estimated or loss.deviance:
        pearsons = covariance.pearson(result) * design.observations / dof
    for target, pearson in enumerate(pearsons):
        scale = float(pearson * design.weight / design.observations) if estimated else 1.0
        found = Covariance(root * np.sqrt(scale), dof if estimated else None)
        if kind != CLASSICAL:
            levels = prepared.encoding.groups.values()
            found = covariance.sandwich_covariance(
                result, observed, target, kind, left, levels, scale
            )
        if smoothed:
            found = covariance.with_smooth_dofs(found, result, observed, smoothed.edf, scale)
        statistics = statistics_of(
            result, expected, freedom.rank, target, pearson, scale, weighted, notes
        )
        alike = 1.0 if CLASSICAL in loss.errors else expected.curvature.constant
        yield _Estimate(found, statistics, root * np.sqrt(alike), finite)


def _not_by_coding(result: Result, encoding: Encoding, null_space: Array) -> Array:
    """Marks the null vectors, but for those by which a cell of `a:b` becomes its baseline."""
    if not len(null_space):
        return np.zeros(0, bool)
    design = result.problem.design
    full, coded = np.zeros((2, design.width + 1), bool)
    for term, span in encoding.groups.items():
        coded[1:][span], full[1:][span] = True, term.keeps_a_baseline
    return ~full[np.array(list(result.redundant)) + 1] | null_space[:, ~coded[design.others]][
        :, 1:
    ].any(axis=1)


def _identified(design: Design, null_space: Array) -> Array:
    """A redundant column leaves all that it repeats unknown, unless it is a constant."""
    identified: Any = ~null_space.any(axis=0)
    mixed = np.count_nonzero(null_space[:, 1:], axis=1) > 1
    identified[0] = design.intercept and not (design.eliminated or null_space[mixed, 0].any())
    return identified


def _note_withheld(
    result: Result, prepared: Prepared, null_space: Array, thin: Array, kind: str, notes: Notes
) -> None:
    design, encoding = result.problem.design, prepared.encoding
    if many := [
        term.name
        for term, span in encoding.groups.items()
        if span in design.eliminated and not term.is_smooth
    ]:
        notes.append(
            f"The levels of {listing(many)} are so many that they get no errors of their own."
        )
    features = design.others - 1
    aliased = [j for j in features[1:][null_space[:, 1:].any(axis=0)] if j not in result.redundant]
    if not (aliased or thin.any()):
        return
    names = [*encoding.features, "(intercept)"]
    if aliased:
        notes.append(
            f"No p-value for {listing(names[j] for j in aliased)}: the data cannot tell their "
            "effects from those of the redundant columns."
        )
    if thin.any():
        what = {CLUSTERED: "clusters", SERIAL: "times"}.get(kind, "rows")
        side = "" if prepared.loss.smooth else " on the quantile's thin side"
        notes.append(
            f"No p-value for {listing(names[j] for j in features[thin.any(axis=0)])}: too few "
            f"{what}{side} carry them, or their baseline, to measure an error."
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
