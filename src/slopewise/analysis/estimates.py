"""The coefficients as a table, and their covariance."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from slopewise.analysis.record import Record
from slopewise.arrays import Array
from slopewise.errors import InputError, require_number
from slopewise.inference.results import MAX_KEPT, NORMAL, Inference, critical, p_value, ratio
from slopewise.inference.tukey import Tukey

if TYPE_CHECKING:
    import polars as pl

INTERCEPT = "(intercept)"
#: How a note begins that says why a model has no standard errors.
NO_STANDARD_ERRORS = "No standard errors"


def parameter_names(model: Record) -> list[str]:
    """A name for each column of `model.parameters`."""
    return [INTERCEPT, *model.features]


def reported_parameters(model: Record) -> slice:
    """The columns of `model.parameters` that tables report: all, or all but the intercept."""
    if model.shows_intercept:
        return slice(0, None)
    return slice(1, None)


def covariance_root(model: Record, what: str) -> tuple[Inference, Array]:
    """The model's inference, and a matrix C for each output such that CC' is its covariance.

    `what` names whatever needs them, for the refusal if the model has none.
    """
    if model.inference is None:
        raise InputError(f"{what} needs standard errors. {_why_no_errors(model)}")
    if model.inference.covariance_root is None:
        raise InputError(
            f"{what} needs the covariance, which is kept for up to {MAX_KEPT:,} coefficients, and "
            "which version 1 model files hold only for least squares. Fit the model again."
        )
    return model.inference, model.inference.covariance_root


def _why_no_errors(model: Record) -> str:
    """The note to quote in a refusal.

    Model files keep this reason nowhere but among the notes, so it is looked up by its opening
    words. Only the wording of the refusal depends on what is found.
    """
    for note in model.notes:
        if note.startswith(NO_STANDARD_ERRORS):
            return note
    return "Fit the model again without se."


def ratio_name(model: Record) -> str:
    """What exp(coefficient) is called, or "" if it means nothing."""
    name = model.loss_function().ratio
    if name:
        return name
    if all(target.log for target in model.encoding.targets):
        return "ratio"
    return ""


def score_name(model: Record) -> str:
    """What the linear predictor is called."""
    link = model.loss_function().link
    if link.name != "identity":
        return f"the {link.score_name}"
    if ratio_name(model):
        return "the logarithm"
    return "the target"


def frame(
    outputs: list[str],
    terms: Sequence[str],
    estimate: Array,
    std_error: Array,
    dof: Array,
    level: float,
    compared_levels: Array | None = None,
) -> pl.DataFrame:
    """A row for each cell of (outputs, terms) arrays, with its test. What is unknown is null.

    A term that is one of the pairs among over two `compared_levels` gets Tukey's adjustment.
    """
    import polars as pl

    require_number("level", level, 0, 1)
    statistic = ratio(estimate, std_error)
    p_values, multiples = p_value(statistic, dof), critical(level, dof)
    if compared_levels is not None:
        for count in np.unique(compared_levels[compared_levels > 2]).tolist():
            adjusted = (compared_levels == count) & np.isfinite(statistic)
            tukey = Tukey(count)
            p_values[adjusted] = tukey.p_value(statistic[adjusted], dof[adjusted])
            multiples[adjusted] = tukey.critical(level, dof[adjusted])
    half_width = multiples * std_error
    columns: dict[str, Any] = {}
    if len(outputs) > 1:
        columns["output"] = np.repeat(outputs, len(terms)).tolist()
    columns["term"] = list(terms) * len(outputs)
    columns["estimate"] = estimate.ravel()
    columns["std_error"] = std_error.ravel()
    columns["statistic"] = statistic.ravel()
    columns["p_value"] = p_values.ravel()
    columns["conf_low"] = (estimate - half_width).ravel()
    columns["conf_high"] = (estimate + half_width).ravel()
    has_t_value = np.isfinite(std_error) & (dof < NORMAL / 2)
    columns["df"] = np.where(has_t_value, dof, np.nan).ravel()
    return pl.DataFrame(columns, schema_overrides={"term": pl.String}, nan_to_null=True)


def exponentiated(table: pl.DataFrame) -> pl.DataFrame:
    """The standard error and the test stay those of the logarithm."""
    import polars as pl

    return table.with_columns(pl.col("estimate", "conf_low", "conf_high").exp())


def table(model: Record, *, exponentiate: bool, level: float) -> pl.DataFrame:
    import polars as pl

    if exponentiate and not (ratio_name(model) or model.classes):
        raise InputError(
            f"Under the {model.loss} loss, coefficients are differences and not the logarithms of "
            "ratios. Leave exponentiate out."
        )
    reported = reported_parameters(model)
    estimate = model.parameters[:, reported]
    if model.inference:
        std_error = model.inference.std_err[:, reported]
        dof = model.inference.degrees[:, reported]
    else:
        std_error = dof = np.full_like(estimate, np.nan)
    terms = parameter_names(model)[reported]
    result = frame(model.outputs, terms, estimate, std_error, dof, level)

    if model.smooths:  # a curve or a pool is tested only as a whole
        is_tested = pl.Series(np.tile(~model.penalised[reported], len(estimate)))
        result = result.with_columns(pl.when(is_tested).then(pl.col("statistic", "p_value")))
    return exponentiated(result) if exponentiate else result


def covariance(model: Record) -> Array:
    """CC' for each output, with NaN for the coefficients that have no standard error."""
    inference, roots = covariance_root(model, "The covariance")
    has_no_error = np.isnan(inference.std_err)
    roots = np.where(has_no_error[..., None], np.nan, roots)
    roots = roots[:, reported_parameters(model)]
    covariances = roots @ roots.transpose(0, 2, 1)
    if len(covariances) == 1:
        return covariances[0]
    return covariances


#: The fields of `Statistics` that users get.
STATISTICS = (
    *("r2", "adjusted_r2", "within_r2", "leave_one_out_r2", "residual_sd"),
    *("log_likelihood", "aic", "bic", "deviance", "dispersion"),
)


def statistics(model: Record) -> dict[str, Any]:
    """Those that apply. They are computed with the standard errors, so without them none does."""
    if model.inference is None:
        return {}
    found = {}
    for name in STATISTICS:
        values = [getattr(of_target, name) for of_target in model.inference.statistics]
        if any(value is not None for value in values):
            found[name] = values[0] if len(values) == 1 else np.array(values, float)
    return found
