"""From the solvers' results to a `Model`, with a note for each decision."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from slopewise import progress
from slopewise.arrays import Array
from slopewise.errors import Notes, listing
from slopewise.inference.results import Inference, infer
from slopewise.losses import Huber, Quantile
from slopewise.model.model import History, Model, Optimum, Penalty
from slopewise.model.scoring import Scorer
from slopewise.rows.rows import GLANCE_ROWS
from slopewise.selection import Path
from slopewise.solvers.descent import Descended
from slopewise.solvers.design import Design
from slopewise.solvers.history import merged
from slopewise.solvers.problem import Solution
from slopewise.solvers.separation import WEAK_RIDGE
from slopewise.tables.prepare import Prepared

MOST_LISTED = 10


@dataclass
class Outcome:
    solutions: list[Solution]
    tol: float
    penalty: Penalty | None
    path: Path | None
    descended: Descended | None


def build(data: Prepared, outcome: Outcome, se: str | None, notes: Notes) -> Model:
    solutions, descended = outcome.solutions, outcome.descended
    design = solutions[0].problem.design
    steps = descended.steps if descended else merged(solutions)
    exact = _parameters(solutions)
    exact_cost = sum(one.cost for one in solutions) / len(solutions)
    if descended:
        theta, cost, gap = steps.thetas[-1], float(steps.costs[-1]), descended.gap
        redundant, separating = {}, []
        notes.append(descended.note)
    else:
        theta, cost, gap = exact, exact_cost, max(one.gap for one in solutions)
        redundant = solutions[0].problem.redundant
        separating = sorted({column for one in solutions for column in one.separating})
    _explain(data, outcome, redundant, separating, notes)
    if design.classes and descended and not (outcome.penalty and outcome.penalty.l1_ratio):
        theta = theta - theta.mean(axis=0) if np.abs(theta.mean(axis=0)).max() > 1e-12 else theta
    status = "stopped" if not gap <= outcome.tol else "separated" if separating else "converged"

    progress.tell(stage="Scoring")
    scorer = Scorer(data.encoding, theta, data.loss, data.classes)
    # Where it is the very point that the solver ended on, the blocks still hold their scores.
    same = (
        not descended and len(solutions) == 1 and design.x_shift is None and design.y_shift is None
    )
    last = solutions[0].theta if solutions[0].scored is None else solutions[0].scored
    metrics = scorer.measure(data.rows, last if same else theta)
    test_metrics = None
    if data.held_out is not None:
        test_metrics = scorer.measure_parts(data.held_out, strange := Notes())
        notes.extend(f"Among the held-out rows: {note}" for note in strange)
    inference = _inference(data, outcome, se, status, notes) if se else None

    losses = [one.problem.loss for one in solutions]
    knobs = [loss.knob for loss in losses if isinstance(loss, Huber)]
    knobs += [data.loss.knob] if type(data.loss) is Quantile else []
    return Model(
        loss=data.loss.name,  # type: ignore[arg-type]
        loss_parameters=[float(knob) for knob in knobs],
        penalty=outcome.penalty,
        has_intercept=design.intercept,
        classes=data.classes,
        parameters=theta.copy(),
        rows=design.count,
        cost=max(cost, 0.0),  # rounding can take a perfect Poisson fit below zero
        status=status,  # type: ignore[arg-type]
        gap=gap,
        notes=list(notes),
        metrics=metrics,
        test_metrics=test_metrics,
        redundant=redundant,
        separating=separating,
        spread=_spread(design),
        encoding=data.encoding,
        inference=inference,
        optimum=Optimum(exact_cost, exact) if descended else None,
        path=outcome.path,
        history=History(steps.costs, steps.seconds, steps.numbers, steps.thetas),
    )


def _parameters(solutions: list[Solution]) -> Array:
    theta = np.concatenate([one.problem.design.restore(one.theta) for one in solutions])
    problem = solutions[0].problem
    if problem.design.classes:  # a shift common to all classes changes no probability
        free = slice(None) if problem.l1 is None else slice(1)
        theta[:, free] -= theta[:, free].mean(axis=0)
    return theta + 0.0  # no negative zeros


def _spread(design: Design) -> Array:
    if design.known.gram is None and design.known.moments is None:
        design = (
            design.over(design.rows.glance())
            if design.count == design.rows.stored
            else design.sample(GLANCE_ROWS)
        )
    return design.spread


def _explain(
    data: Prepared,
    outcome: Outcome,
    redundant: dict[int, list[int]],
    separating: list[int],
    notes: Notes,
) -> None:
    problem = outcome.solutions[0].problem
    if not data.weighting.repeats:
        notes.append(
            "Some weights are fractions, so all count as sampling weights, not as repeats."
        )
    if data.loss == Huber():
        chosen = ", ".join(f"{one.problem.loss.knob:.4g}" for one in outcome.solutions)
        notes.append(
            f"Huber's threshold is {chosen}: 1.345 robust standard deviations of the residuals."
        )
    if outcome.path is not None:
        notes.append(
            f"Cross-validation chose alpha {outcome.path.best:.4g}, out of "
            f"{len(outcome.path.alphas)} values."
        )
    if problem.wide and outcome.penalty is None:
        notes.append(
            "With so many features, redundant ones are not looked for: the predictions are the "
            "optimum's, but other coefficients may give them too."
        )
    if not redundant and not separating:
        return
    names = [*data.encoding.features, "intercept"]
    for column, repeats in list(redundant.items())[:MOST_LISTED]:
        why = f"it is a combination of {listing(names[j] for j in repeats)}"
        why = "it is constant" if repeats in ([], [-1]) else why
        notes.warn(f'"{names[column]}" is redundant and stored as 0: {why}.')
    if more := list(redundant)[MOST_LISTED:]:
        notes.warn(f"Also redundant and stored as 0: {listing(names[j] for j in more)}.")
    if separating:
        what = "The classes are separable" if data.classes else "Some zero counts are singled out"
        notes.append(
            f"{what} by {listing(names[j] for j in separating)}, so there is no finite optimum. "
            f"A weak ridge (alpha {WEAK_RIDGE / problem.design.weight:.2g}, standardised) holds "
            "those coefficients alone, and they get no p-value. The model is fit to predict with."
        )
    partial = (outcome.solutions[0].infimum or 0) > 1e-6  # complete separation names everything
    for term, span in data.encoding.groups.items():
        levels = range(span.start, span.stop)
        if len(levels) > 1 and set(levels) <= set(separating) and partial:
            notes.append(
                f'Every level of "{term.name}" is named, so it may be the reference level that '
                "separates. Try another as the reference."
            )


def _inference(
    data: Prepared, outcome: Outcome, se: str, status: str, notes: Notes
) -> Inference | None:
    if outcome.penalty:
        notes.append(
            "No standard errors: a penalty biases the coefficients, so the usual ones would "
            "mislead."
        )
    elif outcome.descended or status == "stopped":
        notes.append(
            "No standard errors: they hold at the exact optimum, which the default solver finds."
        )
    else:
        groups = {term.name: span for term, span in data.encoding.groups.items()}
        return infer(outcome.solutions, se, data.weighting, groups, notes)
    return None
