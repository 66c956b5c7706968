"""From a solver's outcome to a `Model`, with its metrics and standard errors."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from slopewise import progress
from slopewise.analysis.record import AppliedPenalty, History
from slopewise.analysis.scoring import Scorer
from slopewise.encode.prepare import Prepared
from slopewise.errors import Notes
from slopewise.inference.results import Inference
from slopewise.inference.standard_errors import infer
from slopewise.losses import saved_parameters
from slopewise.model.hints import suggest, suggest_product
from slopewise.model.model import Model
from slopewise.model.notes import explain
from slopewise.model.smooth_terms import smooth_terms
from slopewise.selection.path import Path
from slopewise.solve.outcome import Outcome
from slopewise.solve.smoothing import Smoothed


class Solved(NamedTuple):
    prepared: Prepared
    outcome: Outcome
    penalty: AppliedPenalty | None
    path: Path | None
    #: For each problem, if there are curves or pools; and whether the data chose the terms.
    smoothed: list[Smoothed]
    automatic: bool

    @property
    def scorer(self) -> Scorer:
        prepared = self.prepared
        return Scorer(prepared.encoding, self.outcome.theta, prepared.loss, prepared.classes)


def build(solved: Solved, se: str | None, notes: Notes) -> Model:
    prepared, outcome, penalty, path, *_ = solved
    design = outcome.results[0].problem.design
    width = design.width - design.absorbed
    explain(prepared, outcome, path, notes)
    if se and not (design.smooths or outcome.optimum):
        suggest(prepared, outcome.results[0], notes)
    if se and not (design.smooths or penalty):
        suggest_product(prepared, outcome.results[0], notes)
    progress.tell(stage="Scoring")
    metrics = solved.scorer.measure(prepared.rows, outcome.scoring_point)
    inference = _inference(solved, se, notes) if se else None

    sampled = design.sampled
    return Model(
        loss=prepared.loss.name,
        loss_parameters=saved_parameters([result.problem.loss for result in outcome.results]),
        penalty=penalty,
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
        spread=sampled.spread[:width],
        encoding=prepared.encoding,
        inference=inference,
        optimum=outcome.optimum,
        path=path,
        means=(sampled.moments[0] + (0.0 if design.x_shift is None else design.x_shift))[:width],
        smooths=smooth_terms(solved.smoothed, prepared.encoding, design, outcome.theta),
        history=History(*outcome.steps),
        target_mean=np.concatenate([one.problem.design.target_mean for one in outcome.results]),
    )


def _inference(solved: Solved, se: str, notes: Notes) -> Inference | None:
    prepared, outcome, penalty, *_ = solved
    if outcome.optimum and se == "auto":  # nobody has asked a descent for standard errors
        return None
    if solved.automatic:
        why = "the terms were chosen on these same rows, so p-values would mislead"
    elif penalty:
        why = "a penalty biases the coefficients, so the usual ones would mislead"
    elif outcome.optimum or outcome.status == "stopped":
        why = "they hold at the exact optimum, which the default solver finds"
    else:
        return infer(outcome.results, solved.smoothed, se, prepared, notes)
    notes.append(f"No standard errors: {why}.")
    return None
