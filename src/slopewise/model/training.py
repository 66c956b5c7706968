"""From a dataset to a model: the fit itself, and the fits and scores of held-out rows."""

from __future__ import annotations

__lazy_modules__ = [
    "slopewise.descent.run",
    "slopewise.encode.matching",
    "slopewise.model.validation",
    "slopewise.selection.automatic",
    "slopewise.selection.dependence",
    "slopewise.solve.smoothing",
]

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

from slopewise import progress
from slopewise.analysis.record import AppliedPenalty, FoldFit, Validation
from slopewise.data.parts import Parts
from slopewise.data.rows import blas_for
from slopewise.data.split import Split
from slopewise.data.threads import serial_blas
from slopewise.descent.run import descend
from slopewise.descent.settings import Descent
from slopewise.encode.matching import matched
from slopewise.encode.prepare import Dataset, Prepared
from slopewise.encode.weights import among, observations, with_folds
from slopewise.errors import FitError, InputError, Notes
from slopewise.losses import Loss
from slopewise.model.absorbed import set_apart
from slopewise.model.build import Solved, build
from slopewise.model.model import Model
from slopewise.model.validation import held, score, with_test_cost
from slopewise.penalties import ElasticNet
from slopewise.readers.table import Part
from slopewise.selection.automatic import choose_terms
from slopewise.selection.dependence import validated
from slopewise.selection.designs import design_of
from slopewise.selection.path import Path, cross_validate
from slopewise.solve.exact import Exact, joint_loss, pose, solve
from slopewise.solve.outcome import Outcome
from slopewise.solve.problem import Problem
from slopewise.solve.smoothing import Smoothed, smooth


def is_cv(test: Any) -> bool:
    return isinstance(test, str) and test == "cv"


class _Folds(NamedTuple):
    split: Split
    #: The parts with each row's fold.
    labelled: Parts[Part]
    #: For each fold that has rows on both sides, the parts with weight on those that train.
    training: dict[int, Parts[Part]]


@dataclass(frozen=True)
class Trainer:
    dataset: Dataset
    penalty: ElasticNet | None
    solver: Exact | Descent
    folds: int

    def train(self, test: Any, se: str | None, notes: Notes) -> tuple[Model, Outcome]:
        """`test` and `se` are as for `fit`."""
        folds, parts = None, self.dataset.parts
        if is_cv(test):
            folds = self._divided(self._split(), least=2)
        elif isinstance(test, Real):
            folds = self._divided(self._split(share=float(test)), least=1)
            parts = folds.training[0]
        solved = self._solved(parts, notes, polish=se is not None and not self.penalty)
        with blas_for(solved.prepared.rows):
            model = build(solved, se, notes)
            if test is None:
                return model, solved.outcome
            model = self._tested(model, solved, test, folds, notes)
        return model, solved.outcome

    def _split(self, share: float | None = None) -> Split:
        by, seed = self.dataset.encoding.split_by, int(self.dataset.request.seed)
        return Split(by, seed, 1 if share else int(self.folds), share)

    def _divided(self, split: Split, least: int) -> _Folds:
        dataset = self.dataset
        labelled = with_folds(dataset.parts, split, dataset.encoding.targets[0], dataset.classes)
        training = {}
        for fold in range(split.folds):
            scored = labelled.map(among(split.held(fold)))
            trained = labelled.map(among(split.trained(fold)))
            if observations(scored) and observations(trained):
                training[fold] = trained
        if len(training) < least:
            raise InputError(
                f"There are too few {split.by}s to hold any out. Change test, or leave it out."
            )
        return _Folds(split, labelled, training)

    def _solved(
        self, parts: Parts[Part], notes: Notes, polish: bool = False, loss: Loss | None = None
    ) -> Solved:
        """On the rows that have weight in `parts`. `polish` asks for the digits that standard
        errors need, and `loss` is that which automatic terms must keep to."""
        dataset, automatic = self.dataset, self.dataset.request.automatic
        if automatic:
            free_link = not (loss or dataset.request.loss)
            dataset = dataset._replace(loss=loss or dataset.loss)
            with serial_blas:
                dataset = choose_terms(dataset, parts, self._split(), free_link, notes)
        found = Notes()  # choosing the terms may have made the same notes already
        prepared = dataset.prepare(parts, found)
        notes.absorb(found)
        with blas_for(prepared.rows):
            return self._optimised(prepared, notes, polish and not automatic)

    def _optimised(self, prepared: Prepared, notes: Notes, polish: bool) -> Solved:
        solver, split = self.solver, self._split()
        design = design_of(prepared, split.seed, lasso=bool(self.penalty and self.penalty.l1_ratio))
        if isinstance(solver, Descent):
            solver.check(design)
        progress.tell(stage="Fitting", rows=design.count)
        problems = pose(design, prepared.loss, self.penalty)
        starts: list[Any] = [None] * len(problems)
        smoothed = []
        if design.smooths:
            smoothed = [_smoothed(problem, split) for problem in problems]
            problems = [fit.problem for fit in smoothed]
            starts = [fit.theta for fit in smoothed]
        problems, applied, path = _penalised(problems, self.penalty, split, notes)
        if isinstance(solver, Descent):
            outcome = descend(solver, design, problems)
        else:
            each = zip(problems, starts, strict=True)
            outcome = Outcome.of(
                [solve(problem, solver.tol, polish=polish, start=start) for problem, start in each]
            )
        if design.absorbed:
            prepared, outcome = set_apart(prepared, outcome)
        return Solved(prepared, outcome, applied, path, smoothed, self.dataset.request.automatic)

    def _tested(
        self, model: Model, solved: Solved, test: Any, folds: _Folds | None, notes: Notes
    ) -> Model:
        """With the scores of the folds' held-out rows, or without folds those of another table."""
        fits = []
        if folds and is_cv(test):
            loss = solved.prepared.loss
            fits = [self._fold_fit(fold, parts, loss) for fold, parts in folds.training.items()]
        complete = self.dataset.request.missing == "drop"
        validation = Validation(folds.split if folds else None, complete, fits)
        surprises = Notes()
        if folds:
            metrics = score(folds.labelled, validation, solved.scorer, surprises)
            scored = held(folds.labelled, validation, model.encoding, 0)
        else:
            table, y = test if isinstance(test, tuple) and len(test) == 2 else (test, None)
            scored = matched(table, model.encoding, surprises, labelled=True, y=y)
            metrics = solved.scorer.measure_parts(scored, surprises)
        history = model.history
        if isinstance(self.solver, Descent) and not fits:
            loss = joint_loss([result.problem for result in solved.outcome.results])
            history = with_test_cost(history, solved.scorer, loss, scored)
        notes.extend(f"Among the held-out rows: {note}" for note in surprises)
        return replace(
            model, history=history, test_metrics=metrics, validation=validation, notes=list(notes)
        )

    def _fold_fit(self, fold: int, parts: Parts[Part], loss: Loss) -> FoldFit:
        trainer = self
        if isinstance(self.solver, Descent):
            trainer = replace(self, solver=replace(self.solver, log_every=None, log_gradient=False))
        solved = trainer._solved(parts, Notes(), loss=loss)
        require_success(solved.outcome, self.solver)
        return FoldFit(fold, replace(solved.prepared.encoding, strict=False), solved.outcome.theta)


def _smoothed(problem: Problem, split: Split) -> Smoothed:
    """By REML, which takes rows as independent. If they are not, whole folds correct it."""
    fit = smooth(problem)
    return fit if split.by == "row" else validated(fit, split)


def _penalised(
    problems: list[Problem], penalty: ElasticNet | None, split: Split, notes: Notes
) -> tuple[list[Problem], AppliedPenalty | None, Path | None]:
    """The problems with the penalty, whose alpha cross-validation chooses if it is asked to."""
    if penalty is None:
        return problems, None, None
    path = cross_validate(problems, penalty, split, notes) if penalty.alpha == "cv" else None
    alpha = path.best if path else float(penalty.alpha)
    l1_ratio, standardize = float(penalty.l1_ratio), bool(penalty.standardize)
    applied = AppliedPenalty(penalty.name, alpha, l1_ratio, standardize)
    return [problem.with_penalty(penalty, alpha) for problem in problems], applied, path


def require_success(outcome: Outcome, solver: Exact | Descent, model: Model | None = None) -> None:
    if outcome.divergence:
        outcome.divergence.model = model
        raise outcome.divergence
    if outcome.status == "stopped" and isinstance(solver, Exact):
        raise FitError(
            f"The fit's gap could not be shown to be below {outcome.gap:.2g}, and the tolerance is "
            f"{solver.tol:g}. Rounding may allow no better on this data: add a penalty, drop "
            "near-copies of columns, or raise tol.",
            model,
        )
