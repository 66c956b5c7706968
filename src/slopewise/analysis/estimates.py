"""The coefficients as a table, their covariance, and tests of their combinations."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from slopewise.analysis.record import Record
from slopewise.arrays import Array
from slopewise.errors import InputError, require_number, suggestion
from slopewise.inference.results import MAX_KEPT, NORMAL, Inference, critical, p_value, ratio

if TYPE_CHECKING:
    import polars as pl

INTERCEPT = "(intercept)"


class Contrast(NamedTuple):
    """One combination has a t or z `statistic`. Several have an F or χ², and arrays before it."""

    estimate: Any
    std_error: Any
    statistic: float
    p_value: float
    #: The number of combinations, and the denominator's degrees of freedom unless z or χ².
    df: int
    df_residual: float | None


def covariance_root(model: Record, what: str) -> tuple[Inference, Array]:
    if model.inference is None:
        why = next((note for note in model.notes if note.startswith("No standard errors")), None)
        raise InputError(
            f"{what} needs standard errors. {why or 'Fit the model again without se.'}"
        )
    if model.inference.covariance_root is None:
        raise InputError(
            f"{what} needs the covariance, which is kept for up to {MAX_KEPT:,} coefficients, and "
            "which version 1 model files hold only for least squares. Fit the model again."
        )
    return model.inference, model.inference.covariance_root


def ratio_name(model: Record) -> str:
    """What exp(coefficient) is called, if it means anything."""
    logged = all(target.log for target in model.encoding.targets)
    return model.loss_function().ratio or "ratio" * logged


def score_name(model: Record) -> str:
    link = model.loss_function().link
    if link.name != "identity":
        return f"the {link.score_name}"
    return "the logarithm" if ratio_name(model) else "the target"


def frame(
    outputs: list[str], terms: Sequence[str], estimate: Array, std_error: Array, dof: Array,
    level: float,
) -> pl.DataFrame:  # fmt: skip
    """From (outputs, terms) arrays. What is unknown is null."""
    import polars as pl

    require_number("level", level, 0, 1)
    statistic, reach = ratio(estimate, std_error), critical(level, dof) * std_error
    figures = {
        "estimate": estimate, "std_error": std_error, "statistic": statistic,
        "p_value": p_value(statistic, dof), "conf_low": estimate - reach,
        "conf_high": estimate + reach,
    }  # fmt: skip
    names = {"output": np.repeat(outputs, len(terms)).tolist()} if len(outputs) > 1 else {}
    names["term"] = list(terms) * len(outputs)
    columns = names | {name: values.ravel() for name, values in figures.items()}
    return pl.DataFrame(columns, schema_overrides={"term": pl.String}, nan_to_null=True)


def table(model: Record, exponentiate: bool, level: float) -> pl.DataFrame:
    import polars as pl

    if exponentiate and not (ratio_name(model) or model.classes):
        raise InputError(
            f"Under the {model.loss} loss, coefficients are differences and not the logarithms of "
            "ratios. Leave exponentiate out."
        )
    shown, inference = slice(not model.shows_intercept, None), model.inference
    unknown = np.full_like(model.parameters, np.nan)
    errors, dofs = (inference.std_err, inference.degrees) if inference else (unknown, unknown)
    theta, errors, dofs = (one[:, shown] for one in (model.parameters, errors, dofs))
    found = frame(model.outputs, [INTERCEPT, *model.features][shown], theta, errors, dofs, level)
    if model.smooths:
        plain = pl.Series(np.tile(~model.penalised[shown], len(theta)))
        found = found.with_columns(pl.when(plain).then(pl.col("statistic", "p_value")))
    ends = pl.col("estimate", "conf_low", "conf_high")
    return found.with_columns(ends.exp()) if exponentiate else found


def covariance(model: Record) -> Array:
    inference, root = covariance_root(model, "The covariance")
    root = np.where(np.isnan(inference.std_err)[..., None], np.nan, root)
    root = root[:, int(not model.shows_intercept) :]
    each = root @ root.transpose(0, 2, 1)
    return each[0] if len(each) == 1 else each


def contrast(model: Record, given: Any) -> Contrast:
    inference, root = covariance_root(model, "A contrast")
    several = isinstance(given, list | tuple)
    combinations = np.array([_combination(model, one) for one in (given if several else [given])])
    if not len(combinations):
        raise InputError("A joint test needs at least one contrast.")
    if not model.classes and np.count_nonzero(combinations.any(axis=(0, 2))) > 1:
        raise InputError("Targets are fitted each on its own, so a contrast takes only one.")
    estimate = np.tensordot(combinations, model.parameters, 2)
    roots, dofs = np.tensordot(combinations, root, 2), inference.degrees_of(combinations)
    error = np.where(np.isnan(dofs), np.nan, np.linalg.norm(roots, axis=1))
    if not several:
        statistic, dof = ratio(estimate, error).item(), dofs.item()
        p = p_value(statistic, dof).item()
        return Contrast(
            estimate.item(), error.item(), statistic, p, 1, dof if dof < NORMAL / 2 else None
        )
    if np.linalg.matrix_rank(combinations.reshape(len(combinations), -1)) < len(combinations):
        raise InputError("Some of the contrasts follow from the others. Leave those out.")
    test = inference.wald(estimate, roots, dofs)
    if test is None:
        return Contrast(estimate, error, np.nan, np.nan, len(estimate), None)
    p = inference.p_value(test)
    return Contrast(estimate, error, test.statistic, p, test.size, test.dof or inference.dof)


def _combination(model: Record, given: Any) -> Array:
    """A reference level may be named too: its coefficient is 0."""
    names, outputs = [INTERCEPT, *model.features], model.outputs
    baselines = [f"{column}={level}" for column, level in model.encoding.baselines.items()]
    weights, example = np.zeros(model.parameters.shape), names[-1]
    if not isinstance(given, Mapping) or not all(isinstance(w, Real) for w in given.values()):
        raise InputError(f'A contrast maps names to numbers, as in {{"{example}": 1}}.')
    for key, weight in given.items():
        output, name = key if isinstance(key, tuple) and len(key) == 2 else (None, key)
        if (output is not None or len(outputs) > 1) and str(output) not in outputs:
            raise InputError(
                f"The model has several outputs, or none called {output!r}. Name one with each "
                f'term, as in {{("{outputs[-1]}", "{example}"): 1}}.'
            )
        if name in names[not model.shows_intercept :]:
            weights[0 if output is None else outputs.index(str(output)), names.index(name)] += (
                weight
            )
        elif name not in baselines:
            raise InputError(f'The model has no term "{name}". {suggestion(name, names)}')
    if not (np.isfinite(weights).all() and weights.any()):
        raise InputError("A contrast needs a finite weight other than 0 on some coefficient.")
    return weights
