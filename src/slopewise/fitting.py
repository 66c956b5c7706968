"""`fit`: from data to rows, through a solver, to a model."""

from __future__ import annotations

__lazy_modules__ = ["slopewise.selection.seasons"]

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Real
from typing import Any

import numpy as np

from slopewise.data.split import MAX_FOLDS
from slopewise.descent.settings import Descent
from slopewise.encode.blocks import naming_bad_cells
from slopewise.encode.prepare import Dataset, open_dataset
from slopewise.errors import (
    DivergenceError,
    InputError,
    Notes,
    option,
    require_choice,
    require_count,
    require_number,
)
from slopewise.losses import Loss, as_loss
from slopewise.model.model import Model
from slopewise.model.training import Trainer, is_cv, require_success
from slopewise.penalties import ElasticNet
from slopewise.selection.seasons import with_calendar
from slopewise.solve.exact import Exact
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
        formula: The target and the terms, as in R: "log(wage) ~ education * sex + poly(age, 2)".
        target: The target's column or columns; the last by default. "log(price)" fits a logarithm.
        features, drop: The input columns, or those to leave out.
        categorical: Number columns to treat as levels.
        terms: Derived columns: "bmi:smoker", "age^2", "I(a / b)", "month(date)", "curve(age)",
            "pool(shop)"; or "auto" to have curves, pools and pairs chosen for prediction.
        reference: The level of a text column, or the class, that the others are compared with.
        loss: "auto", "squared", "absolute", "huber", "poisson", "gamma", "logistic", "softmax",
            `Huber(delta)`, `Quantile(q)` or `Tweedie(power)`.
        penalty: `Ridge`, `Lasso` or `ElasticNet`.
        solver: `Exact(tol)`, or `Descent(...)` for textbook gradient descent.
        weights: Sampling or precision weights, as values or a column. Their scale does not matter.
        counts: How often each row was seen, or of how many trials a logistic target is a share.
        offset: Added to each row's score: values, a column, or an expression: "log(exposure)".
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
    holds_rows_out = _cross_validates(penalty, test) or isinstance(test, Real)
    if se not in ("auto", None) and cluster is not None and not holds_rows_out:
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
        _check_terms(dataset, penalty, solver)
        if request.automatic:
            dataset = with_calendar(dataset)
        with naming_bad_cells(dataset.parts), _leading_with_doubts(notes):
            model, outcome = Trainer(dataset, penalty, solver, folds).train(test, se, notes)
    notes.emit(2)
    with _leading_with_doubts(notes):
        require_success(outcome, solver, model)
    return model


def _check_terms(dataset: Dataset, penalty: ElasticNet | None, solver: Exact | Descent) -> None:
    """Refuse what only the default solver, on the CPU, can fit."""
    request, selection, loss = dataset.request, dataset.selection, dataset.loss
    smoothing = request.automatic or selection.has_smooth_terms
    if not (smoothing or selection.absorbed):
        return
    what = "take curves or pools" if smoothing else "absorb columns"
    if request.automatic:
        what = 'take terms="auto"'
    if request.device == "cuda":
        raise InputError(f"A GPU cannot {what}. Pass {option('device', 'cpu')}.")
    obstacles = {
        "Descent": isinstance(solver, Descent),
        "An L1 penalty": smoothing and penalty and penalty.l1_ratio,
        f"The {loss.name} loss": not loss.smooth,
    }
    for name, is_present in obstacles.items():
        if is_present:
            raise InputError(f"{name} cannot {what}. Leave one of the two out.")


@contextmanager
def _leading_with_doubts(notes: Notes) -> Iterator[None]:
    """A run may have diverged because it fitted the wrong model, so its error says that first."""
    try:
        yield
    except DivergenceError as error:
        error.args = (" ".join([*notes.doubts, str(error)]),)
        raise


def _cross_validates(penalty: ElasticNet | None, test: Any) -> bool:
    return is_cv(test) or bool(penalty and penalty.alpha == "cv")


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
    if folds != FOLDS and not _cross_validates(penalty, test):
        raise InputError('folds applies only where test or a penalty\'s alpha is "cv".')
