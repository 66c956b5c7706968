"""From a solver's outcome to a `Model`, with its metrics and standard errors."""

from __future__ import annotations

__lazy_modules__ = ["slopewise.solve.smoothing"]

from typing import NamedTuple

import numpy as np

from slopewise import progress
from slopewise.analysis.estimates import NO_STANDARD_ERRORS
from slopewise.analysis.record import AppliedPenalty, History
from slopewise.analysis.scoring import Scorer
from slopewise.encode.prepare import Prepared
from slopewise.errors import Notes
from slopewise.inference.results import Inference
from slopewise.inference.standard_errors import infer
from slopewise.losses import saved_parameters
from slopewise.model.hints import suggest, suggest_product
from slopewise.model.model import Model
from slopewise.model.notes import explain, explain_smoothing
from slopewise.model.smooth_terms import smooth_terms
from slopewise.selection.path import Path
from slopewise.solve.outcome import Outcome
from slopewise.solve.smoothing import Smoothed


class Solved(NamedTuple):
    """All that a fit has found, before it is scored."""

    prepared: Prepared
    outcome: Outcome
    penalty: AppliedPenalty | None
    path: Path | None
    #: For each problem, if there are curves or pools.
    smoothed: list[Smoothed]
    #: Whether the data chose the terms.
    automatic: bool

    @property
    def scorer(self) -> Scorer:
        prepared = self.prepared
        return Scorer(prepared.encoding, self.outcome.theta, prepared.loss, prepared.classes)


def build(solved: Solved, se: str | None, notes: Notes) -> Model:
    prepared, outcome = solved.prepared, solved.outcome
    problems = [result.problem for result in outcome.results]
    design = problems[0].design

    explain(prepared, outcome, solved.path, notes)
    explain_smoothing(solved.smoothed, notes)
    if se and not design.smooths:  # se=None asks for speed, so it skips the hints too
        if not outcome.optimum:
            suggest(prepared, outcome.results[0], notes)
        if not solved.penalty:
            suggest_product(prepared, outcome.results[0], notes)

    progress.tell(stage="Scoring")
    metrics = solved.scorer.measure(prepared.rows, outcome.scoring_point)
    inference = _inference(solved, se, notes)

    # The design ends with the indicators of any fixed effects, which are not features of the model.
    feature_count = design.width - design.absorbed
    means = design.sampled.moments[0]
    if design.x_shift is not None:
        means = means + design.x_shift

    return Model(
        loss=prepared.loss.name,
        loss_parameters=saved_parameters([problem.loss for problem in problems]),
        penalty=solved.penalty,
        has_intercept=design.intercept,
        classes=prepared.classes,
        parameters=outcome.theta,
        rows=design.observations,
        cost=max(outcome.cost, 0.0),  # rounding can take a perfect Poisson fit below zero
        status=outcome.status,
        gap=outcome.gap,
        notes=list(notes),
        metrics=metrics,
        test_metrics=None,
        redundant=outcome.redundant,
        separating=outcome.separating,
        spread=design.sampled.spread[:feature_count],
        encoding=prepared.encoding,
        inference=inference,
        optimum=outcome.optimum,
        path=solved.path,
        means=means[:feature_count],
        smooths=smooth_terms(solved.smoothed, prepared.encoding, design, outcome.theta),
        history=History(*outcome.steps),
        target_mean=np.concatenate([problem.design.target_mean for problem in problems]),
    )


def _inference(solved: Solved, se: str | None, notes: Notes) -> Inference | None:
    """The standard errors, if they are wanted and valid. If they are not valid, a note says why."""
    outcome = solved.outcome
    is_descent = outcome.optimum is not None
    if not se:
        return None
    if is_descent and se == "auto":  # nobody has asked a descent for standard errors
        return None
    if solved.automatic:
        reason = "the terms were chosen on these same rows, so p-values would mislead"
    elif solved.penalty:
        reason = "a penalty biases the coefficients, so the usual ones would mislead"
    elif is_descent or outcome.status == "stopped":
        reason = "they hold at the exact optimum, which the default solver finds"
    else:
        return infer(outcome.results, solved.smoothed, se, solved.prepared, notes)
    notes.append(f"{NO_STANDARD_ERRORS}: {reason}.")
    return None
