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
from slopewise.spec.expressions import Expression
from slopewise.spec.roles import ROLES
from slopewise.terms.encoding import Encoding
from slopewise.terms.fixed_effects import FixedEffect
from slopewise.terms.learn import MAX_FEATURES
from slopewise.terms.levels import Levels


def check(model: Record) -> None:
    """Raises a ValueError that names the part at fault."""
    width, classes = _check_encoding(model.encoding), model.classes
    _check_loss(model)
    outputs = len(classes) if classes and model.loss_function().coupled else len(model.targets)
    shape = outputs, width + 1
    _require("parameters", _shaped(model.parameters, *shape), _shaped(model.spread, width))
    _require("means", model.means is None or _shaped(model.means, width))
    _require("smooths", len(model.smooths) == len(model.encoding.smooths) * len(model.targets))
    _require("optimum", not model.optimum or _shaped(model.optimum.parameters, *shape))
    _require("separating", *(0 <= column < width for column in model.separating))
    for column, repeats in model.redundant.items():
        _require("redundant", 0 <= column < width, *(LEVELS <= j < width for j in repeats))
    for one in model.encoding.absorbed:
        _check_absorbed(one, outputs)
    _check_history(model.history, shape)
    for metrics in (model.metrics, model.test_metrics):
        if metrics is not None:
            _check_metrics(metrics, model)
    if model.path:
        _check_path(model.path, outputs, width)
    if model.inference:
        _check_inference(model.inference, model, shape)
    if model.validation:
        _check_validation(model.validation, outputs)


def _require(part: str, *facts: object) -> None:
    if not all(facts):
        raise ValueError(f"{part} is not consistent")


def _shaped(array: Array, *shape: int) -> bool:
    return array.shape == shape and bool(np.isfinite(array).all())


def _check_loss(model: Record) -> None:
    parameters, targets, classes = model.loss_parameters, len(model.targets), model.classes or []
    _require("loss_parameters", is_restorable(model.loss, parameters, targets))
    loss = model.loss_function()
    text = any(target.reading == TEXT for target in model.encoding.targets)
    if not loss.classifies:
        _require("classes", model.classes is None, not text)
        return
    _require("classes", len(model.encoding.class_weights) in (0, len(classes)))
    _require("classes", targets == 1, len(set(classes)) == len(classes) >= 2)
    _require("classes", len(classes) == 2 or loss.coupled)
    _require("classes", len({isinstance(label, str) for label in classes}) == 1)
    _require("classes", text or not isinstance(classes[0], str))


def _check_metrics(metrics: Metrics, model: Record) -> None:
    if not model.classes:
        _require("metrics", {"rows", "mse", "rmse", "mae", "r2"} <= set(metrics))
        _require("metrics", list(metrics.get("targets", model.targets[:1])) == model.targets)
        return
    keys = {"rows", "accuracy", "log_loss", "auc", "precision", "recall", "confusion"}
    _require("metrics", keys <= set(metrics))
    names, count = {str(label) for label in model.classes}, len(model.classes)
    _require("metrics", set(metrics["precision"]) == set(metrics["recall"]) == names)
    _require("metrics", [len(row) for row in metrics["confusion"]] == [count] * count)


def _check_history(history: History, shape: tuple[int, int]) -> None:
    cost, steps = history.cost, history.steps
    _require("history", cost.ndim == steps.ndim == 1, cost.shape == history.seconds.shape)
    _require("history", len(cost), history.parameters.shape == (len(steps), *shape))
    _require("history", history.updates is None or history.updates.shape[1:] == shape)
    _require("history", history.test_cost is None or history.test_cost.shape == cost.shape)
    _require("history", steps.dtype.kind == "i" and ((steps >= 0) & (steps < len(cost))).all())


def _check_path(path: Path, outputs: int, width: int) -> None:
    _require("path", path.alphas.ndim == 1)
    _require("path", path.alphas.shape == path.cost.shape == path.cost_std_err.shape)
    _require("path", path.coef.shape == (len(path.alphas), outputs, len(path.features)))
    _require("path", *(0 <= column < width for column in path.features))


def _check_inference(inference: Inference, model: Record, shape: tuple[int, int]) -> None:
    _require("inference", inference.std_err.shape == shape, inference.vif.shape == (shape[1] - 1,))
    _require("inference", len(inference.statistics) == len(model.targets), inference.kind in KINDS)
    _require("inference", inference.dof is None or inference.dof > 0)
    _require("inference", inference.groups or inference.kind not in (CLUSTERED, SERIAL))
    for array in (inference.dofs, inference.noise):
        _require("inference", array is None or array.shape == shape)
    if (null := inference.null_space) is not None:
        _require("null_space", null.ndim == 2 and _shaped(null, len(null), shape[1]))
    for root in (inference.covariance_root, inference.leverage_root):
        _require(
            "covariance_root",
            root is None or (root.ndim == 3 and _shaped(root, *shape, root.shape[2])),
        )


def _check_absorbed(absorbed: FixedEffect, outputs: int) -> None:
    grouping, effects = absorbed.grouping, absorbed.effects
    _require(
        "absorbed", 0 < len(grouping.columns) == len(grouping.values) == len(absorbed.readings)
    )
    _require("absorbed", (grouping.cells is None) == (len(grouping.columns) == 1))
    for levels in [*grouping.values, grouping.cells]:
        if levels is not None:
            _check_levels(levels)
    if grouping.cells is not None:
        cells, possible = grouping.cells.numbers, math.prod(map(len, grouping.values))
        _require("absorbed", cells is not None and cells[0] >= 0 and cells[-1] < possible)
    _require("absorbed", effects is not None and _shaped(effects, outputs, len(grouping)))
    _require("absorbed", _shaped(absorbed.rows, len(grouping)))
    sets = absorbed.connected_set
    _require("absorbed", sets is None or _shaped(sets, len(grouping)))


def _check_levels(levels: Levels) -> None:
    numbers = levels.numbers
    _require("absorbed", (numbers is None) != (levels.labels is None))
    if numbers is not None:
        _require("absorbed", numbers.ndim == 1 and (numbers[1:] > numbers[:-1]).all())
    _require("absorbed", len(levels))


def _check_validation(validation: Validation, outputs: int) -> None:
    split = validation.split
    _require("validation", split or not validation.fits)
    if split:
        _require("validation", split.by in ("row", "cluster", "time"), split.seed >= 0)
        _require("validation", 1 <= split.folds <= MAX_FOLDS, 0 <= (split.share or 0) < 1)
    for _, encoding, parameters in validation.fits:
        for one in encoding.absorbed:
            _check_absorbed(one, outputs)
        _require("validation", _shaped(parameters, outputs, _check_encoding(encoding) + 1))


def _check_encoding(encoding: Encoding) -> int:
    """Returns the number of features."""
    _require("encoding", encoding.targets, len(encoding.by_name) == len(encoding.inputs))
    "".encode(encoding.format.encoding or "utf-8")  # raises a LookupError if there is none such
    _check_computed_columns(encoding)
    if encoding.width is not None:
        _require("encoding", not encoding.inputs, not encoding.terms, encoding.first in (0, 1))
        return encoding.width
    for column in encoding.inputs:
        is_text = column.reading == TEXT
        _require("inputs", len(column.levels) == len(column.shares), bool(column.levels) == is_text)
    _require("terms", *(term.check(encoding.by_name) for term in encoding.terms))
    _require("terms", encoding.feature_count <= MAX_FEATURES)
    _require("terms", len(encoding.elements) == sum(len(term.elements) for term in encoding.terms))
    for names, places in encoding.occupied_cells:
        _require("occupied_cells", places.ndim == 1, *(encoding.by_name[n].levels for n in names))
    return encoding.feature_count


def _check_computed_columns(encoding: Encoding) -> None:
    """Each expression must be one that a formula could have given, of earlier columns."""
    later = {column.name for column in encoding.derived}
    try:
        for column in encoding.derived:
            _require("derived", column.expression.columns, not later & set(column.readings))
            later.discard(column.name)
            _require("derived", column.read_as(column.readings) == column, column.reading)
            _check_learnt(column.argument)
        for keyword, ways in encoding.roles.items():
            _require("roles", keyword in ROLES, ways, *ways)
        if encoding.offset is not None:
            _require("roles", encoding.offset.columns)
            _check_learnt(encoding.offset)
    except InputError as error:
        raise ValueError(error) from None


def _check_learnt(expression: Expression) -> None:
    _require("an expression", is_computable(expression))
