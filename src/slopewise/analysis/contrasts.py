"""Wald tests that linear combinations of the coefficients are zero."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from slopewise.analysis.estimates import covariance_root, parameter_names, reported_parameters
from slopewise.analysis.record import Record
from slopewise.arrays import Array
from slopewise.errors import InputError, require_number, suggestion
from slopewise.inference.results import NORMAL, critical, p_value, ratio


class Contrast(NamedTuple):
    """One combination has a t or z `statistic`. Several have an F or χ², and arrays before it."""

    estimate: Any
    std_error: Any
    statistic: float
    p_value: float
    #: The number of combinations, and the denominator's degrees of freedom unless z or χ².
    df: int
    df_residual: float | None
    #: The ends of each combination's own confidence interval.
    conf_low: Any
    conf_high: Any


def contrast(model: Record, given: Any, level: float = 0.95) -> Contrast:
    """Test one mapping of terms to weights, or a list of them jointly."""
    require_number("level", level, 0, 1)
    inference, root = covariance_root(model, "A contrast")
    is_joint = isinstance(given, list | tuple)
    combinations = _combinations(model, given if is_joint else [given])

    # With the covariance CC', the estimate c'θ has the standard error ‖c'C‖.
    estimate = np.tensordot(combinations, model.parameters, axes=2)
    combined_root = np.tensordot(combinations, root, axes=2)
    dofs = inference.degrees_of(combinations)  # NaN where a combination is not estimable
    std_error = np.where(np.isnan(dofs), np.nan, np.linalg.norm(combined_root, axis=1))
    half_width = critical(level, dofs) * std_error
    low, high = estimate - half_width, estimate + half_width
    if not is_joint:
        test = _single_test(estimate, std_error, dof=dofs.item())
        return Contrast(estimate.item(), std_error.item(), *test, low.item(), high.item())

    count = len(combinations)
    if np.linalg.matrix_rank(combinations.reshape(count, -1)) < count:
        raise InputError("Some of the contrasts follow from the others. Leave those out.")
    wald = inference.wald(estimate, combined_root, dofs)
    if wald is None:
        test = _TestResult(statistic=np.nan, p_value=np.nan, df=count, df_residual=None)
    else:
        test = _TestResult(
            wald.statistic, inference.p_value(wald), count, wald.dof or inference.dof
        )
    return Contrast(estimate, std_error, *test, low, high)


class _TestResult(NamedTuple):
    """The fields of a `Contrast` that its test gives."""

    statistic: float
    p_value: float
    df: int
    df_residual: float | None


def _single_test(estimate: Array, std_error: Array, *, dof: float) -> _TestResult:
    statistic = ratio(estimate, std_error).item()
    is_t_test = dof < NORMAL / 2  # a z test's dof is NORMAL, but for rounding
    return _TestResult(statistic, p_value(statistic, dof).item(), 1, dof if is_t_test else None)


def _combinations(model: Record, mappings: Any) -> Array:
    """The weights as an array: (combinations, outputs, 1 + features)."""
    if len(mappings) == 0:
        raise InputError("A joint test needs at least one contrast.")
    combinations = np.array([_combination(model, mapping) for mapping in mappings])
    outputs_used = np.count_nonzero(combinations.any(axis=(0, 2)))
    if not model.classes and outputs_used > 1:
        raise InputError("Targets are fitted each on its own, so a contrast takes only one.")
    return combinations


def _combination(model: Record, mapping: Any) -> Array:
    """A weight for each parameter. A reference level may be named too: its coefficient is 0."""
    names = parameter_names(model)
    example = names[-1]
    is_mapping = isinstance(mapping, Mapping)
    if not is_mapping or not all(isinstance(weight, Real) for weight in mapping.values()):
        raise InputError(f'A contrast maps names to numbers, as in {{"{example}": 1}}.')

    outputs = model.outputs
    reported_names = names[reported_parameters(model)]
    reference_levels = [f"{column}={level}" for column, level in model.encoding.baselines.items()]
    weights = np.zeros(model.parameters.shape)
    for key, weight in mapping.items():
        output, name = _output_and_term(key, outputs, example)
        if name in reported_names:
            weights[output, names.index(name)] += weight
        elif name not in reference_levels:
            raise InputError(f'The model has no term "{name}". {suggestion(name, names)}')
    if not np.isfinite(weights).all() or not weights.any():
        raise InputError("A contrast needs a finite weight other than 0 on some coefficient.")
    return weights


def _output_and_term(key: Any, outputs: list[str], example_term: str) -> tuple[int, Any]:
    """The output's index and the term's name, from (output, term), or with one output a term."""
    if isinstance(key, tuple) and len(key) == 2:
        output, term = key
    else:
        output, term = None, key
    if output is None and len(outputs) == 1:
        return 0, term
    if output is None or str(output) not in outputs:
        raise InputError(
            f"The model has several outputs, or none called {output!r}. Name one with each "
            f'term, as in {{("{outputs[-1]}", "{example_term}"): 1}}.'
        )
    return outputs.index(str(output)), term
