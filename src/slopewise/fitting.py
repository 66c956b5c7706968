"""`fit`: from data to rows, through a solver, to a model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from slopewise import progress
from slopewise.data.rows import blas_for
from slopewise.descent.run import descend
from slopewise.descent.settings import Descent
from slopewise.encode.blocks import naming_bad_cells
from slopewise.encode.prepare import prepare
from slopewise.encode.request import Request
from slopewise.errors import FitError, InputError, Notes, require_choice, require_count
from slopewise.losses import Loss, as_loss
from slopewise.model.build import build
from slopewise.model.model import Model
from slopewise.model.record import AppliedPenalty
from slopewise.penalties import ElasticNet
from slopewise.solve.design import Design
from slopewise.solve.exact import Exact, pose, solve
from slopewise.solve.outcome import Outcome
from slopewise.solve.problem import Problem
from slopewise.stats.path import Path, cross_validate

FOLDS = 5
Names = str | Sequence[str] | None


def fit(
    data: Any,
    y: Any = None,
    *,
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
    offset: Any = None,
    class_weight: str | Mapping[Any, float] | None = None,
    intercept: bool = True,
    missing: str = "auto",
    se: str | None = "auto",
    test: float | None = None,
    folds: int = FOLDS,
    seed: int = 0,
    device: str | None = None,
) -> Model:
    """Fit a linear, logistic or softmax model to its optimum, with no scaling or tuning.

    Args:
        data: A path, a glob, `read(...)`, a frame, an array or a sparse matrix.
        y: The target's values. Leave it out to take the target from `data`.
        target: The target's column or columns; the last by default. "log(price)" fits a logarithm.
        features, drop: The input columns, or those to leave out.
        categorical: Number columns to treat as levels.
        terms: Derived columns: "bmi:smoker", "age^2", "log(area)".
        reference: The level of a text column that the others are compared with.
        loss: "auto", "squared", "absolute", "huber", "poisson", "gamma", "logistic", "softmax",
            `Huber(delta)`, `Quantile(q)` or `Tweedie(power)`.
        penalty: `Ridge`, `Lasso` or `ElasticNet`.
        solver: `Exact(tol)`, or `Descent(...)` for textbook gradient descent.
        weights: A weight for each row, or the column that holds them. Weight 3 is three such rows.
        offset: Added to each row's score: values, a column, or its logarithm, "log(exposure)".
        class_weight: "balanced", or a weight for each class.
        intercept: Whether the model has one.
        missing: What to do about missing values: "auto", "drop", "fill" or "error".
        se: Standard errors: "auto", "classical", "robust", or None to skip them.
        test: The share of rows to hold out for scoring.
        folds: The number of folds for `alpha="cv"`.
        seed: Fixes every split, sample and shuffle.
        device: "cpu" or "cuda"; by default, wherever the data is.

    Raises:
        InputError: The data or an option cannot be used.
        FitError: The tolerance was missed. `DivergenceError` if descent diverged.
    """
    chosen = as_loss(loss)
    _check_method(chosen, penalty, solver, se, folds)
    penalty = penalty if penalty and penalty.alpha else None
    request = Request(
        y=y, target=target, features=features, drop=drop, categorical=categorical, terms=terms,
        reference=reference, loss=chosen, weights=weights, offset=offset, class_weight=class_weight,
        intercept=intercept, missing=missing, penalised=penalty is not None, test=test, seed=seed,
        device=device,
    )  # fmt: skip

    notes = Notes()
    with np.errstate(all="ignore"):
        prepared = prepare(data, request, notes)
        with naming_bad_cells(prepared.parts), blas_for(prepared.rows):
            design = Design.of(
                prepared.fitted_rows, prepared.loss, bool(intercept), int(seed), prepared.coupled
            )
            if isinstance(solver, Descent):
                solver.check(design)
            progress.tell(stage="Fitting", rows=design.count)
            problems = pose(design, prepared.loss, penalty)
            problems, applied, path = _penalised(problems, penalty, folds, notes)
            if isinstance(solver, Descent):
                outcome = descend(solver, design, problems)
            else:
                polish = se is not None and not penalty  # for the standard errors
                outcome = Outcome.of([solve(problem, solver.tol, polish) for problem in problems])
            model = build(prepared, outcome, applied, path, se, notes)
    notes.emit(2)
    if model.status == "stopped" and isinstance(solver, Exact):
        raise FitError(
            f"The fit's gap could not be shown to be below {model.gap:.2g}, and the tolerance is "
            f"{solver.tol:g}. "
            "Rounding may allow no better on this data: add a penalty, drop near-copies of "
            "columns, or raise tol.",
            model,
        )
    return model


def _penalised(
    problems: list[Problem], penalty: ElasticNet | None, folds: int, notes: Notes
) -> tuple[list[Problem], AppliedPenalty | None, Path | None]:
    """The problems with the penalty, whose alpha cross-validation chooses if it is asked to."""
    if penalty is None:
        return problems, None, None
    path = cross_validate(problems, penalty, folds, notes) if penalty.alpha == "cv" else None
    alpha = path.best if path else float(penalty.alpha)
    applied = AppliedPenalty(
        penalty.name, alpha, float(penalty.l1_ratio), bool(penalty.standardize)
    )
    return [problem.with_penalty(penalty, alpha) for problem in problems], applied, path


def _check_method(loss: Loss | None, penalty: Any, solver: Any, se: Any, folds: Any) -> None:
    """The keywords that concern the data are checked by `Request`."""
    if not isinstance(solver, Exact | Descent):
        raise InputError(f"solver cannot be {solver!r}. Pass sw.Exact() or sw.Descent(...).")
    if not isinstance(penalty, ElasticNet | None):
        raise InputError(
            f"penalty cannot be {penalty!r}. Pass sw.Ridge, sw.Lasso or sw.ElasticNet."
        )
    if se is not None:
        require_choice("se", se, ["auto", "classical", "robust"])
    if se == "classical" and loss and se not in loss.errors:
        raise InputError(f"The {loss.name} loss has only robust standard errors. Leave se out.")
    require_count("folds", folds, 2)
    if folds != FOLDS and not (penalty and penalty.alpha == "cv"):
        raise InputError('folds applies only to a penalty whose alpha is "cv".')
