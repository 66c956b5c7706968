"""From a solver's outcome to a `Model`, with its metrics and standard errors."""

from __future__ import annotations

from slopewise import progress
from slopewise.encode.prepare import Prepared
from slopewise.errors import Notes
from slopewise.model.model import Model
from slopewise.model.notes import explain
from slopewise.model.record import AppliedPenalty, History, Optimum
from slopewise.model.scoring import Scorer
from slopewise.solve.outcome import Outcome
from slopewise.stats.inference import Inference, infer
from slopewise.stats.path import Path


def build(
    prepared: Prepared,
    outcome: Outcome,
    penalty: AppliedPenalty | None,
    path: Path | None,
    se: str | None,
    notes: Notes,
) -> Model:
    design, optimum = outcome.results[0].problem.design, outcome.optimum
    explain(prepared, outcome, path, notes)

    progress.tell(stage="Scoring")
    scorer = Scorer(prepared.encoding, outcome.theta, prepared.loss, prepared.classes)
    metrics, test_metrics = scorer.measure(prepared.rows, outcome.scoring_point), None
    if prepared.held_out is not None:
        test_metrics = scorer.measure_parts(prepared.held_out, strange := Notes())
        notes.extend(f"Among the held-out rows: {note}" for note in strange)
    inference = _inference(prepared, outcome, penalty, se, notes) if se else None

    # A loss that is set for each target has a parameter for each; any other has at most one.
    posed = outcome.results if prepared.loss.per_target else outcome.results[:1]
    parameters = [float(one.problem.loss.parameter) for one in posed if prepared.loss.option]
    return Model(
        loss=prepared.loss.name,
        loss_parameters=parameters,
        penalty=penalty,
        has_intercept=design.intercept,
        classes=prepared.classes,
        parameters=outcome.theta,
        rows=design.count,
        cost=max(outcome.cost, 0.0),  # rounding can take a perfect Poisson fit below zero
        status=outcome.status,
        gap=outcome.gap,
        notes=list(notes),
        metrics=metrics,
        test_metrics=test_metrics,
        redundant=outcome.redundant,
        separating=outcome.separating,
        spread=design.sampled_spread,
        encoding=prepared.encoding,
        inference=inference,
        optimum=Optimum(optimum.cost, optimum.theta) if optimum else None,
        path=path,
        history=History(*outcome.steps),
    )


def _inference(
    prepared: Prepared, outcome: Outcome, penalty: AppliedPenalty | None, se: str, notes: Notes
) -> Inference | None:
    if penalty:
        why = "a penalty biases the coefficients, so the usual ones would mislead"
    elif outcome.optimum or outcome.status == "stopped":
        why = "they hold at the exact optimum, which the default solver finds"
    else:
        groups = {term.name: span for term, span in prepared.encoding.groups.items()}
        return infer(outcome.results, se, prepared.weighting, groups, notes)
    notes.append(f"No standard errors: {why}.")
    return None
