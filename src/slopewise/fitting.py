"""`fit`: from data to rows, through a solver, to a model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from slopewise import progress
from slopewise.errors import (
    FitError,
    InputError,
    Notes,
    require_choice,
    require_count,
    require_number,
)
from slopewise.losses import Huber, Loss, Quantile, Softmax, as_loss
from slopewise.model.build import Outcome, build
from slopewise.model.model import Model, Penalty
from slopewise.penalties import ElasticNet
from slopewise.rows.device import cupy
from slopewise.rows.rows import blas_for
from slopewise.selection import cross_validate
from slopewise.solvers import exact
from slopewise.solvers.descent import Descent, descend
from slopewise.solvers.design import Design
from slopewise.solvers.exact import Exact
from slopewise.tables.blocks import naming_bad_cells
from slopewise.tables.prepare import Prepared, prepare
from slopewise.tables.request import Request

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
    class_weight: str | Mapping[Any, float] | None = None,
    intercept: bool = True,
    missing: str = "auto",
    se: str | None = "auto",
    test: float | None = None,
    folds: int = 5,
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
        loss: "auto", "squared", "absolute", "huber", "poisson", "logistic", "softmax",
            `Huber(delta)` or `Quantile(q)`.
        penalty: `Ridge`, `Lasso` or `ElasticNet`.
        solver: `Exact(tol)`, or `Descent(...)` for textbook gradient descent.
        weights: A weight for each row, or the column that holds them. Weight 3 is three such rows.
        class_weight: "balanced", or a weight for each class.
        intercept: Whether the model has one.
        missing: What to do about gaps: "auto", "drop", "fill" or "error".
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
    exact.check_combination(chosen, penalty)
    if se == "classical" and isinstance(chosen, Huber | Quantile):
        raise InputError(f"The {chosen.name} loss has only robust standard errors. Leave se out.")
    _check_options(solver, intercept, missing, se, test, folds, seed, device)
    if folds != 5 and not (penalty and penalty.alpha == "cv"):
        raise InputError('folds applies only to a penalty whose alpha is "cv".')
    penalty = penalty if penalty and penalty.alpha else None
    request = Request(
        y, target, features, drop, categorical, terms, reference, chosen, weights, class_weight,
        bool(intercept), missing, penalty is not None, test, int(seed), device,
    )  # fmt: skip
    notes = Notes()
    with np.errstate(all="ignore"):
        prepared = prepare(data, request, notes)
        with naming_bad_cells(prepared.parts), blas_for(prepared.rows):
            outcome = _solve(prepared, request, penalty, solver, folds, polish=se is not None)
            model = build(prepared, outcome, se, notes)
    notes.emit(2)
    if model.status == "stopped" and isinstance(solver, Exact):
        raise FitError(
            f"The fit ended at a gap of {model.gap:.2g}, above the tolerance of {solver.tol:g}. "
            "Rounding "
            "may allow no better on this data: add a penalty, drop near-copies of columns, or "
            "raise tol.",
            model,
        )
    return model


def _solve(
    data: Prepared,
    request: Request,
    penalty: ElasticNet | None,
    solver: Exact | Descent,
    folds: int,
    polish: bool,
) -> Outcome:
    rows = data.rows if data.weighting.by_class is None else data.rows.map(data.weighting.apply)
    classes = len(data.classes or ()) if isinstance(data.loss, Softmax) else 0
    design = Design.of(rows, request.intercept, request.seed, classes)
    if isinstance(solver, Descent):
        solver.check(design)
    progress.tell(stage="Fitting", rows=design.count)
    problems = exact.pose(design, data.loss, penalty)

    path = applied = None
    if penalty:
        path = cross_validate(problems, penalty, folds) if penalty.alpha == "cv" else None
        applied = Penalty(
            penalty.name,
            path.best if path else float(penalty.alpha),
            float(penalty.l1_ratio),
            bool(penalty.standardize),
        )
        problems = [exact.penalise(problem, penalty, applied.alpha) for problem in problems]

    tol = solver.tol if isinstance(solver, Exact) else Exact().tol
    polish = isinstance(solver, Descent) or (polish and not penalty)
    solutions = [
        exact.solve(problem, tol, polish, infimum=isinstance(solver, Descent))
        for problem in problems
    ]
    descended = descend(solver, design, solutions) if isinstance(solver, Descent) else None
    return Outcome(solutions, tol, applied, path, descended)


def _check_options(
    solver: Any,
    intercept: Any,
    missing: str,
    se: str | None,
    test: float | None,
    folds: int,
    seed: int,
    device: str | None,
) -> None:
    if not isinstance(solver, Exact | Descent):
        raise InputError(f"solver cannot be {solver!r}. Pass sw.Exact() or sw.Descent(...).")
    if not isinstance(intercept, bool | np.bool):
        raise InputError(f"intercept must be True or False, not {intercept!r}.")
    require_choice("missing", missing, ["auto", "drop", "fill", "error"])
    require_count("folds", folds, 2)
    require_count("seed", seed, 0)
    if se is not None:
        require_choice("se", se, ["auto", "classical", "robust"])
    if test is not None:
        require_number("test", test, 0, 1)
    if device is not None:
        require_choice("device", device, ["cpu", "cuda"])
    if device == "cuda":
        cupy()
