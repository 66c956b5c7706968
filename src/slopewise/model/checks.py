"""What the types of a model file do not show: that its parts fit each other."""

from __future__ import annotations

import math

import numpy as np

from slopewise.analysis.record import History, Record, Validation
from slopewise.arrays import Array
from slopewise.data.split import MAX_FOLDS
from slopewise.errors import InputError
from slopewise.inference.covariance import CLUSTERED, KINDS, SERIAL
from slopewise.inference.results import Inference
from slopewise.losses import is_restorable
from slopewise.metrics.results import Metrics
from slopewise.readers.cells import TEXT
from slopewise.selection.path import Path
from slopewise.solve.redundancy import LEVELS
from slopewise.spec.evaluation import is_computable
from slopewise.spec.roles import ROLES
from slopewise.terms.encoding import Encoding
from slopewise.terms.fixed_effects import FixedEffect
from slopewise.terms.learn import MAX_FEATURES
from slopewise.terms.levels import Levels

REGRESSION_METRICS = {"rows", "mse", "rmse", "mae", "r2"}
CLASS_METRICS = {"rows", "accuracy", "log_loss", "auc", "precision", "recall", "confusion"}


def check(model: Record) -> None:
    """Raises a ValueError that names the part at fault."""
    _check_encoding(model.encoding)
    _require(
        "loss_parameters", is_restorable(model.loss, model.loss_parameters, len(model.targets))
    )
    _check_classes(model)

    features = _feature_count(model.encoding)
    outputs = len(model.outputs)
    shape = (outputs, 1 + features)
    _check_parameters(model, shape)
    _check_feature_positions(model, features)
    for effect in model.encoding.absorbed:
        _check_fixed_effect(effect, outputs)
    _check_history(model.history, shape)
    _check_metrics(model.metrics, model)
    if model.test_metrics is not None:
        _check_metrics(model.test_metrics, model)
    if model.path:
        _check_path(model.path, outputs=outputs, features=features)
    if model.inference:
        _check_inference(model.inference, shape, targets=len(model.targets))
    if model.validation:
        _check_validation(model.validation, outputs)


def _require(part: str, condition: object) -> None:
    if not condition:
        raise ValueError(f"{part} is not consistent")


def _require_finite(part: str, array: Array | None, *, shape: tuple[int, ...]) -> None:
    _require(part, array is not None and array.shape == shape and np.isfinite(array).all())


def _feature_count(encoding: Encoding) -> int:
    if encoding.width is not None:  # a matrix, which has no terms
        return encoding.width
    return encoding.feature_count


def _check_classes(model: Record) -> None:
    loss = model.loss_function()
    target_is_text = any(target.reading == TEXT for target in model.encoding.targets)
    if not loss.classifies:
        _require("classes", model.classes is None)
        _require("classes", not target_is_text)
        return
    classes = model.classes or []
    _require("classes", len(model.targets) == 1)
    _require("classes", len(classes) >= 2)
    _require("classes", len(set(classes)) == len(classes))
    _require("classes", len(model.encoding.class_weights) in (0, len(classes)))
    if not loss.coupled:
        _require("classes", len(classes) == 2)
    if any(isinstance(label, str) for label in classes):
        _require("classes", all(isinstance(label, str) for label in classes))
        _require("classes", target_is_text)


def _check_parameters(model: Record, shape: tuple[int, int]) -> None:
    features = shape[1] - 1
    _require_finite("parameters", model.parameters, shape=shape)
    _require_finite("parameters", model.spread, shape=(features,))
    if model.means is not None:
        _require_finite("means", model.means, shape=(features,))
    _require("smooths", len(model.smooths) == len(model.encoding.smooths) * len(model.targets))
    if model.optimum:
        _require_finite("optimum", model.optimum.parameters, shape=shape)


def _check_feature_positions(model: Record, features: int) -> None:
    for position in model.separating:
        _require("separating", 0 <= position < features)
    for position, repeated in model.redundant.items():
        _require("redundant", 0 <= position < features)
        _require("redundant", all(LEVELS <= other < features for other in repeated))


def _check_metrics(metrics: Metrics, model: Record) -> None:
    if not model.classes:
        _require("metrics", REGRESSION_METRICS.issubset(metrics))
        if "targets" in metrics:
            _require("metrics", list(metrics["targets"]) == model.targets)
        else:
            _require("metrics", len(model.targets) == 1)
        return
    _require("metrics", CLASS_METRICS.issubset(metrics))
    names = {str(label) for label in model.classes}
    _require("metrics", set(metrics["precision"]) == names)
    _require("metrics", set(metrics["recall"]) == names)
    confusion = metrics["confusion"]
    _require("metrics", len(confusion) == len(model.classes))
    _require("metrics", all(len(row) == len(model.classes) for row in confusion))


def _check_history(history: History, shape: tuple[int, int]) -> None:
    cost, steps = history.cost, history.steps
    _require("history", cost.ndim == 1 and len(cost) > 0)
    _require("history", history.seconds.shape == cost.shape)
    _require("history", steps.ndim == 1 and steps.dtype.kind == "i")
    _require("history", ((steps >= 0) & (steps < len(cost))).all())
    _require("history", history.parameters.shape == (len(steps), *shape))
    if history.updates is not None:
        _require("history", history.updates.shape[1:] == shape)
    if history.test_cost is not None:
        _require("history", history.test_cost.shape == cost.shape)


def _check_path(path: Path, *, outputs: int, features: int) -> None:
    _require("path", path.alphas.ndim == 1)
    _require("path", path.alphas.shape == path.cost.shape == path.cost_std_err.shape)
    _require("path", path.coef.shape == (len(path.alphas), outputs, len(path.features)))
    _require("path", all(0 <= position < features for position in path.features))


def _check_inference(inference: Inference, shape: tuple[int, int], *, targets: int) -> None:
    width = shape[1]
    _require("inference", inference.kind in KINDS)
    _require("inference", inference.std_err.shape == shape)
    _require("inference", inference.vif.shape == (width - 1,))
    _require("inference", len(inference.statistics) == targets)
    if inference.dof is not None:
        _require("inference", inference.dof > 0)
    if inference.kind in (CLUSTERED, SERIAL):
        _require("inference", inference.groups)
    for array in (inference.dofs, inference.noise):
        if array is not None:
            _require("inference", array.shape == shape)

    null_space = inference.null_space
    if null_space is not None:
        _require("null_space", null_space.ndim == 2)
        _require_finite("null_space", null_space, shape=(len(null_space), width))
    for root in (inference.covariance_root, inference.leverage_root):
        if root is not None:
            _require("covariance_root", root.ndim == 3)
            _require_finite("covariance_root", root, shape=(*shape, root.shape[2]))


def _check_fixed_effect(effect: FixedEffect, outputs: int) -> None:
    grouping = effect.grouping
    column_count = len(grouping.columns)
    _require("absorbed", column_count > 0)
    _require("absorbed", len(grouping.values) == column_count)
    _require("absorbed", len(effect.readings) == column_count)
    for levels in grouping.values:
        _check_levels(levels)

    # A product of columns lists the combinations of their levels that occur, by number.
    if grouping.cells is None:
        _require("absorbed", column_count == 1)
    else:
        _require("absorbed", column_count > 1)
        _check_levels(grouping.cells)
        cells = grouping.cells.numbers
        combinations = math.prod(len(levels) for levels in grouping.values)
        _require("absorbed", cells is not None and cells[0] >= 0 and cells[-1] < combinations)

    level_count = len(grouping)
    _require_finite("absorbed", effect.effects, shape=(outputs, level_count))
    _require_finite("absorbed", effect.rows, shape=(level_count,))
    if effect.connected_set is not None:
        _require_finite("absorbed", effect.connected_set, shape=(level_count,))


def _check_levels(levels: Levels) -> None:
    """They are either labels, or numbers in increasing order."""
    numbers = levels.numbers
    if numbers is None:
        _require("absorbed", levels.labels is not None)
    else:
        _require("absorbed", levels.labels is None)
        _require("absorbed", numbers.ndim == 1)
        _require("absorbed", (numbers[1:] > numbers[:-1]).all())
    _require("absorbed", len(levels) > 0)


def _check_validation(validation: Validation, outputs: int) -> None:
    split = validation.split
    if split is None:
        _require("validation", not validation.fits)
        return
    _require("validation", split.by in ("row", "cluster", "time"))
    _require("validation", split.seed >= 0)
    _require("validation", 1 <= split.folds <= MAX_FOLDS)
    if split.share is not None:
        _require("validation", 0 <= split.share < 1)
    for fit in validation.fits:
        for effect in fit.encoding.absorbed:
            _check_fixed_effect(effect, outputs)
        _check_encoding(fit.encoding)
        shape = (outputs, 1 + _feature_count(fit.encoding))
        _require_finite("validation", fit.parameters, shape=shape)


def _check_encoding(encoding: Encoding) -> None:
    _require("encoding", encoding.targets)
    _require("encoding", len(encoding.by_name) == len(encoding.inputs))  # no name occurs twice
    "".encode(encoding.format.encoding or "utf-8")  # raises a LookupError if there is none such
    try:
        _check_derived_columns(encoding)
        _check_roles(encoding)
    except InputError as error:  # the fault is the file's, and not that of the user's formula
        raise ValueError(error) from None
    if encoding.width is None:
        _check_terms(encoding)
    else:  # a matrix, whose columns are numbered from `first`
        _require("encoding", not encoding.inputs)
        _require("encoding", not encoding.terms)
        _require("encoding", encoding.first in (0, 1))


def _check_terms(encoding: Encoding) -> None:
    for column in encoding.inputs:
        _require("inputs", len(column.levels) == len(column.shares))
        _require("inputs", bool(column.levels) == (column.reading == TEXT))
    for term in encoding.terms:
        _require("terms", term.check(encoding.by_name))
    _require("terms", encoding.feature_count <= MAX_FEATURES)
    _require("terms", len(encoding.elements) == sum(len(term.elements) for term in encoding.terms))
    for names, cells in encoding.occupied_cells:
        _require("occupied_cells", cells.ndim == 1)
        _require("occupied_cells", all(encoding.by_name[name].levels for name in names))


def _check_derived_columns(encoding: Encoding) -> None:
    """Each expression must be one that a formula could have given, of earlier columns."""
    not_yet_computed = {column.name for column in encoding.derived}
    for column in encoding.derived:
        _require("derived", column.expression.columns)
        _require("derived", not_yet_computed.isdisjoint(column.readings))
        _require("derived", column.read_as(column.readings) == column)
        _require("derived", column.reading)
        _require("an expression", is_computable(column.argument))
        not_yet_computed.discard(column.name)


def _check_roles(encoding: Encoding) -> None:
    for keyword, column_groups in encoding.roles.items():
        _require("roles", keyword in ROLES)
        _require("roles", column_groups)
        _require("roles", all(column_groups))
    if encoding.offset is not None:
        _require("roles", encoding.offset.columns)
        _require("an expression", is_computable(encoding.offset))
