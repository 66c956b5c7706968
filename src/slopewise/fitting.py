"""`fit`: from data to rows, through a solver, to a model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from slopewise import progress
from slopewise.analysis.record import AppliedPenalty, FoldFit, Validation
from slopewise.data.parts import Parts
from slopewise.data.rows import blas_for
from slopewise.data.split import MAX_FOLDS, Split
from slopewise.data.threads import serial_blas
from slopewise.descent.run import descend
from slopewise.descent.settings import Descent
from slopewise.encode.blocks import naming_bad_cells
from slopewise.encode.matching import matched
from slopewise.encode.prepare import Dataset, open_dataset
from slopewise.encode.weights import among, observations, with_folds
from slopewise.errors import (
    DivergenceError,
    FitError,
    InputError,
    Notes,
    option,
    require_choice,
    require_count,
    require_number,
)
from slopewise.losses import Loss, as_loss
from slopewise.model.absorbed import set_apart
from slopewise.model.build import Solved, build
from slopewise.model.model import Model
from slopewise.model.validation import held, score, with_test_cost
from slopewise.penalties import ElasticNet
from slopewise.readers.table import Part
from slopewise.selection.automatic import choose_terms, with_calendar
from slopewise.selection.dependence import validated
from slopewise.selection.designs import design_of
from slopewise.selection.path import Path, cross_validate
from slopewise.solve.exact import Exact, joint_loss, pose, solve
from slopewise.solve.outcome import Outcome
from slopewise.solve.problem import Problem
from slopewise.solve.smoothing import smooth
from slopewise.spec.request import Request

FOLDS = 5
Names = str | Sequence[str] | None


def fit(
    data: Any,
    y: Any = None,
    *,
    formula: str | None = None,
    target: Names = None,
    features: Names = None,
    drop: Names = None,
    categorical: Names = None,
    terms: Names = None,
    reference: Mapping[str, Any] | None = None,
    loss: str | Loss = "auto",
    penalty: ElasticNet | None = None,
    solver: Exact | Descent = Exact(),  # noqa: B008
    weights: Any = None,
    counts: Any = None,
    offset: Any = None,
    cluster: Any = None,
    time: Any = None,
    absorb: Names = None,
    class_weight: str | Mapping[Any, float] | None = None,
    intercept: bool = True,
    missing: str = "auto",
    se: str | None = "auto",
    test: Any = None,
    folds: int = FOLDS,
    seed: int = 0,
    device: str | None = None,
) -> Model:
    """Fit a linear, logistic or softmax model to its optimum, with no scaling or tuning.

    Args:
        data: A path, a glob, `read(...)`, a frame, an array or a sparse matrix.
        y: The target's values. Leave it out to take the target from `data`.
        formula: The target and the terms, as in R: "log(wage) ~ education * sex + age^2".
        target: The target's column or columns; the last by default. "log(price)" fits a logarithm.
        features, drop: The input columns, or those to leave out.
        categorical: Number columns to treat as levels.
        terms: Derived columns: "bmi:smoker", "age^2", "log(area)", "month(date)", "curve(age)",
            "pool(shop)"; or "auto" to have curves, pools and pairs chosen for prediction.
        reference: The level of a text column, or the class, that the others are compared with.
        loss: "auto", "squared", "absolute", "huber", "poisson", "gamma", "logistic", "softmax",
            `Huber(delta)`, `Quantile(q)` or `Tweedie(power)`.
        penalty: `Ridge`, `Lasso` or `ElasticNet`.
        solver: `Exact(tol)`, or `Descent(...)` for textbook gradient descent.
        weights: Sampling or precision weights, as values or a column. Their scale does not matter.
        counts: How often each row was seen, or of how many trials a logistic target is a share.
        offset: Added to each row's score: values, a column, or its logarithm, "log(exposure)".
        cluster: One or two columns within which rows depend on each other. Splits keep them whole.
        time: A column of dates or numbers. Errors allow for serial correlation; splits go forward.
        absorb: Columns, or products such as "firm:year", whose levels each get an unlisted effect.
        class_weight: "balanced", or a weight for each class.
        intercept: Whether the model has one.
        missing: What to do about missing values: "auto", "drop", "fill" or "error".
        se: Standard errors: "auto", "classical", "robust" (HC1), "HC3", or None to skip them.
        test: Rows to score: a share to hold out, "cv" for out-of-fold scores, or another table.
        folds: The number of folds for `alpha="cv"` and `test="cv"`.
        seed: Fixes every split, sample and shuffle.
        device: "cpu" or "cuda"; by default, wherever the data is.

    Raises:
        InputError: The data or an option cannot be used.
        FitError: The tolerance was missed. `DivergenceError` if descent diverged.
    """
    chosen = as_loss(loss)
    _check_method(chosen, penalty, solver, se, folds, test)
    if se not in ("auto", None) and cluster is not None and not _splits(penalty, test):
        raise InputError(f"{option('se', se)} takes rows as independent. Leave out se or cluster.")
    penalty = penalty if penalty and penalty.alpha else None
    roles = {
        "weights": weights,
        "counts": counts,
        "offset": offset,
        "cluster": cluster,
        "time": time,
    }
    request = Request(
        y=y,
        formula=formula,
        target=target,
        features=features,
        drop=drop,
        categorical=categorical,
        terms=terms,
        reference=reference,
        loss=chosen,
        roles={keyword: value for keyword, value in roles.items() if value is not None},
        absorb=absorb,
        class_weight=class_weight,
        intercept=intercept,
        missing=missing,
        penalised=penalty is not None,
        test=test,
        seed=seed,
        device=device,
    )
    notes = Notes()
    with np.errstate(all="ignore"):
        dataset = open_dataset(data, request, notes)
        dataset = with_calendar(dataset) if request.automatic else dataset
        with naming_bad_cells(dataset.parts), _leading_with_doubts(notes):
            model, outcome = _Fit(dataset, penalty, solver, folds).tested(test, se, notes)
    notes.emit(2)
    with _leading_with_doubts(notes):
        _require_success(outcome, solver, model)
    return model


@dataclass(frozen=True)
class _Fit:
    dataset: Dataset
    penalty: ElasticNet | None
    solver: Exact | Descent
    folds: int

    def split(self, share: float | None = None) -> Split:
        by, seed = self.dataset.encoding.split_by, int(self.dataset.request.seed)
        return Split(by, seed, 1 if share else int(self.folds), share)

    def solved(
        self, parts: Parts[Part], notes: Notes, polish: bool = False, loss: Loss | None = None
    ) -> Solved:
        """On the rows that have weight in `parts`. `polish` is for the standard errors, and `loss`
        is that which automatic terms must keep to."""
        dataset, solver, split = self.dataset, self.solver, self.split()
        if automatic := dataset.request.automatic:
            dataset, free = (
                dataset._replace(loss=loss or dataset.loss),
                not (loss or dataset.request.loss),
            )
            with serial_blas:
                dataset = choose_terms(dataset, parts, split, free, notes)
        prepared = dataset.prepare(parts, found := Notes())
        notes.absorb(found)
        with blas_for(prepared.rows):
            design = design_of(prepared, split.seed, bool(self.penalty and self.penalty.l1_ratio))
            if isinstance(solver, Descent):
                solver.check(design)
            progress.tell(stage="Fitting", rows=design.count)
            problems, smoothed = pose(design, prepared.loss, self.penalty), []
            if design.smooths:
                smoothed = [smooth(problem) for problem in problems]
                smoothed = [validated(one, split) if split.by != "row" else one for one in smoothed]
                problems = [one.problem for one in smoothed]
            problems, applied, path = _penalised(problems, self.penalty, split, notes)
            if isinstance(solver, Descent):
                outcome = descend(solver, design, problems)
            else:
                starts: list[Any] = [one.theta for one in smoothed] or [None] * len(problems)
                each = zip(problems, starts, strict=True)
                outcome = Outcome.of(
                    [solve(p, solver.tol, polish and not automatic, s) for p, s in each]
                )
            if design.absorbed:
                prepared, outcome = set_apart(prepared, outcome)
        return Solved(prepared, outcome, applied, path, smoothed, automatic)

    def check(self) -> None:
        """Refuse what only the default solver, on the CPU, can fit."""
        request, selection, loss = self.dataset.request, self.dataset.selection, self.dataset.loss
        smoothing = request.automatic or selection.has_smooth_terms
        if not (smoothing or selection.absorbed):
            return
        what = "take curves or pools" if smoothing else "absorb columns"
        if request.automatic:
            what = 'take terms="auto"'
        if request.device == "cuda":
            raise InputError(f"A GPU cannot {what}. Pass {option('device', 'cpu')}.")
        obstacles = {
            "Descent": isinstance(self.solver, Descent),
            "An L1 penalty": smoothing and self.penalty and self.penalty.l1_ratio,
            f"The {loss.name} loss": not loss.smooth,
        }
        for name, is_present in obstacles.items():
            if is_present:
                raise InputError(f"{name} cannot {what}. Leave one of the two out.")

    def tested(self, test: Any, se: str | None, notes: Notes) -> tuple[Model, Outcome]:
        self.check()
        dataset, cv = self.dataset, _is_cv(test)
        parts = labelled = dataset.parts
        split = self.split(None if cv else float(test)) if cv or isinstance(test, Real) else None
        if split:
            labelled = with_folds(parts, split, dataset.encoding.targets[0], dataset.classes)
            sides = {k: _sides(labelled, split, k) for k in range(split.folds)}
            trained = {k: side for k, side in sides.items() if side is not None}
            if len(trained) < 1 + cv:
                raise InputError(
                    f"There are too few {split.by}s to hold any out. Change test, or leave it out."
                )
            parts = parts if cv else trained[0]
        solved = self.solved(parts, notes, polish=se is not None and not self.penalty)
        with blas_for(solved.prepared.rows):
            model = build(solved, se, notes)
            if test is None:
                return model, solved.outcome
            fits = (
                [self._fold_fit(*fold, solved.prepared.loss) for fold in trained.items()]
                if cv
                else []
            )
            validation = Validation(split, dataset.request.missing == "drop", fits)
            if split:
                metrics = score(labelled, validation, solved.scorer, strange := Notes())
            else:
                table, y = test if isinstance(test, tuple) and len(test) == 2 else (test, None)
                other = matched(table, model.encoding, strange := Notes(), labelled=True, y=y)
                metrics = solved.scorer.measure_parts(other, strange)
            if model.optimum and not cv:
                parts = held(labelled, validation, model.encoding, 0) if split else other
                loss = joint_loss([one.problem for one in solved.outcome.results])
                model = replace(
                    model, history=with_test_cost(model.history, solved.scorer, loss, parts)
                )
        notes.extend(f"Among the held-out rows: {note}" for note in strange)
        model = replace(model, test_metrics=metrics, validation=validation, notes=list(notes))
        return model, solved.outcome

    def _fold_fit(self, fold: int, parts: Parts[Part], loss: Loss) -> FoldFit:
        solver, quiet = self.solver, self
        if isinstance(solver, Descent):
            quiet = replace(self, solver=replace(solver, log_every=None, log_gradient=False))
        prepared, outcome, *_ = quiet.solved(parts, Notes(), loss=loss)
        _require_success(outcome, self.solver)
        return FoldFit(fold, replace(prepared.encoding, strict=False), outcome.theta)


def _sides(parts: Parts[Part], split: Split, fold: int) -> Parts[Part] | None:
    """The training side of a fold, unless either side is empty."""
    scored, trained = (parts.map(among(side(fold))) for side in (split.held, split.trained))
    return trained if observations(scored) and observations(trained) else None


@contextmanager
def _leading_with_doubts(notes: Notes) -> Iterator[None]:
    """A run may have diverged because it fitted the wrong model, so its error says that first."""
    try:
        yield
    except DivergenceError as error:
        error.args = (" ".join([*notes.doubts, str(error)]),)
        raise


def _require_success(outcome: Outcome, solver: Exact | Descent, model: Model | None = None) -> None:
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


def _is_cv(test: Any) -> bool:
    return isinstance(test, str) and test == "cv"


def _splits(penalty: ElasticNet | None, test: Any) -> bool:
    return _is_cv(test) or isinstance(test, Real) or bool(penalty and penalty.alpha == "cv")


def _penalised(
    problems: list[Problem], penalty: ElasticNet | None, split: Split, notes: Notes
) -> tuple[list[Problem], AppliedPenalty | None, Path | None]:
    """The problems with the penalty, whose alpha cross-validation chooses if it is asked to."""
    if penalty is None:
        return problems, None, None
    path = cross_validate(problems, penalty, split, notes) if penalty.alpha == "cv" else None
    alpha = path.best if path else float(penalty.alpha)
    applied = AppliedPenalty(
        penalty.name, alpha, float(penalty.l1_ratio), bool(penalty.standardize)
    )
    return [problem.with_penalty(penalty, alpha) for problem in problems], applied, path


def _check_method(
    loss: Loss | None, penalty: Any, solver: Any, se: Any, folds: Any, test: Any
) -> None:
    """The keywords that concern the data are checked by `Request`."""
    if not isinstance(solver, Exact | Descent):
        raise InputError(f"solver cannot be {solver!r}. Pass sw.Exact() or sw.Descent(...).")
    if not isinstance(penalty, ElasticNet | None):
        raise InputError(
            f"penalty cannot be {penalty!r}. Pass sw.Ridge, sw.Lasso or sw.ElasticNet."
        )
    if se is not None:
        require_choice("se", se, ["auto", "classical", "robust", "HC3"])
    if se == "classical" and loss and se not in loss.errors:
        raise InputError(f"The {loss.name} loss has only robust standard errors. Leave se out.")
    require_count("folds", folds, 2)
    require_number("folds", folds, 2, MAX_FOLDS, ends="[]")
    if folds != FOLDS and not (_is_cv(test) or (penalty and penalty.alpha == "cv")):
        raise InputError('folds applies only where test or a penalty\'s alpha is "cv".')
