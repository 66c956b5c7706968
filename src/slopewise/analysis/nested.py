"""The test between two nested models: that the larger needs none of its further terms."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from slopewise.analysis.contrasts import contrast
from slopewise.analysis.estimates import INTERCEPT
from slopewise.analysis.record import Record
from slopewise.inference.covariance import CLASSICAL
from slopewise.inference.results import Inference, Test


class Nested(NamedTuple):
    """That the larger of two models needs none of its further terms. `kind` is "F" or "LR"."""

    smaller: str
    larger: str
    kind: str
    statistic: float
    df: int
    p_value: float
    df_residual: float | None


def same_rows(first: Record, second: Record) -> bool:
    """Whether two models were fitted on the same rows.

    A model keeps no rows, so this compares their number, and the means of the columns that both
    models have.
    """
    if first.rows != second.rows:
        return False
    if _weighting(first) != _weighting(second):
        return True  # the means are weighted, so they cannot be compared

    same_target = (
        first.targets == second.targets
        and first.classes == second.classes
        and first.encoding.offset == second.encoding.offset
    )
    both_have_mean = first.target_mean is not None and second.target_mean is not None
    if same_target and both_have_mean and not _same_means(first.target_mean, second.target_mean):
        return False

    for name, column in first.encoding.by_name.items():
        other = second.encoding.by_name.get(name)
        if other is None or bool(column.levels) != bool(other.levels):
            continue
        # The shares are sorted because the models may have different reference levels.
        means = [column.mean, *sorted(column.shares)]
        other_means = [other.mean, *sorted(other.shares)]
        if not _same_means(means, other_means):
            return False
    return True


def nested_test(models: dict[str, Record], *, smaller: str, larger: str) -> Nested | None:
    """None unless the larger model is the smaller with more unpenalised terms."""
    small, large = models[smaller], models[larger]
    inference = large.inference
    if small.inference is None or inference is None or not _is_nested(small, large):
        return None

    scale = inference.statistics[0].scale
    if inference.kind == CLASSICAL and scale:
        test = _deviance_test(small, large, inference, scale)
        if test is None:
            return None
        kind = "F" if inference.dof else "LR"
        p_value = inference.p_value(test)
        return Nested(smaller, larger, kind, test.statistic, test.size, p_value, inference.dof)

    further = _further_coefficients(small, large)
    if inference.covariance_root is None or not further:
        return None
    wald = contrast(large, further)
    if np.isnan(wald.p_value):
        return None
    statistic = wald.statistic
    if not wald.df_residual:
        statistic /= wald.df  # χ²(df) / df is F(df, ∞)
    return Nested(smaller, larger, "F", statistic, wald.df, wald.p_value, wald.df_residual)


def _deviance_test(small: Record, large: Record, inference: Inference, scale: float) -> Test | None:
    """The likelihood ratio χ² = (fall in deviance) / scale, or F = χ² / df if the scale is fitted.

    A model's cost is its mean loss, so its deviance is 2 · (total weight) · cost.
    """
    free_outputs = max(len(large.parameters) - 1, 1)  # softmax's classes have one constraint
    df = (_rank(large) - _rank(small)) * free_outputs
    if df < 1 or large.separating:
        return None
    total_weight = large.rows * (inference.mean_weight or 1)
    chi_squared = max(2 * total_weight * (small.cost - large.cost) / scale, 0.0)
    if inference.dof:
        return Test(chi_squared / df, df)
    return Test(chi_squared, df)


def _further_coefficients(small: Record, large: Record) -> list[dict[Any, int]]:
    """A contrast for each coefficient that only the larger model estimates."""
    features = large.features
    redundant = {features[index] for index in large.redundant}
    untested = set(_terms(small)) | redundant
    first_class, *other_classes = large.outputs
    contrasts: list[dict[Any, int]] = []
    for term in _terms(large):
        if term in untested:
            continue
        if other_classes:  # of softmax, only differences between classes are identified
            contrasts += [{(other, term): 1, (first_class, term): -1} for other in other_classes]
        else:
            contrasts.append({term: 1})
    return contrasts


def _is_nested(small: Record, large: Record) -> bool:
    if small.smooths or large.smooths:  # their penalties differ too
        return False
    if len(small.targets) > 1:
        return False
    if small.encoding.is_matrix:  # the names of a matrix's columns do not say what they hold
        return False
    return _all_but_terms(small) == _all_but_terms(large) and set(_terms(small)) < set(
        _terms(large)
    )


def _all_but_terms(model: Record) -> tuple[Any, ...]:
    """What nested models must have in common."""
    fixed_effects = {effect.grouping.name for effect in model.encoding.absorbed}
    return (
        model.targets,
        model.loss,
        model.loss_parameters,
        model.classes,
        model.encoding.offset,
        _weighting(model),
        fixed_effects,
    )


def _weighting(model: Record) -> tuple[str | None, float | None]:
    """The column of weights, and their mean."""
    if model.inference is None:
        return model.encoding.weights, None
    return model.encoding.weights, model.inference.mean_weight


def _terms(model: Record) -> list[str]:
    if model.has_intercept:
        return [INTERCEPT, *model.features]
    return model.features


def _rank(model: Record) -> int:
    return len(_terms(model)) - len(model.redundant)


def _same_means(first: Any, second: Any) -> bool:
    """But for rounding, as when the same rows are summed in another order."""
    return len(first) == len(second) and np.allclose(first, second, rtol=1e-7, atol=1e-12)
