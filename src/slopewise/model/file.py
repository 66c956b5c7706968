"""The model file: versioned JSON, checked in full when it is loaded."""

from __future__ import annotations

import os
from typing import Any

import msgspec
import numpy as np

from slopewise.arrays import Array
from slopewise.errors import InputError
from slopewise.files import PathLike, replacing
from slopewise.model.model import Model
from slopewise.tables.cells import TEXT
from slopewise.tables.encoding import Encoding
from slopewise.tables.learn import MOST_FEATURES

FORMAT = "slopewise model"
VERSION = 1


class _File(msgspec.Struct):
    format: str
    version: int
    model: msgspec.Raw = msgspec.Raw(b"null")


def encode(value: Any) -> bytes:
    """JSON in which each number reads back exactly, and NaN is null."""
    return msgspec.json.encode(value, enc_hook=lambda array: array.tolist())


def _array(kind: type, values: Any) -> Array:
    array = np.array(values)
    if not isinstance(values, list) or array.dtype.kind not in "ifO":
        raise ValueError("Expected an array of numbers")
    return array if array.dtype.kind == "i" else array.astype(float)


def save(model: Model, path: PathLike) -> None:
    with replacing(path) as stream:
        stream.write(encode({"format": FORMAT, "version": VERSION, "model": model}) + b"\n")


def load(path: PathLike) -> Model:
    """Open a model that `Model.save` wrote. The file is data, and nothing in it is ever run."""
    try:
        with open(os.path.expanduser(path), "rb") as stream:
            start = stream.read(1024).removeprefix(b"\xef\xbb\xbf")
            if not start.lstrip().startswith(b"{"):
                raise InputError(f"{path} is not a slopewise model file.")
            file = msgspec.json.decode(start + stream.read(), type=_File)
        if file.format != FORMAT:
            raise InputError(f"{path} is not a slopewise model file.")
        if file.version > VERSION:
            raise InputError(
                f"{path} has model format {file.version}, and this slopewise reads up to "
                f"{VERSION}. Upgrade slopewise."
            )
        model = msgspec.json.decode(file.model, type=Model, dec_hook=_array)
        _check(model, file.version)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except InputError:
        raise
    except (msgspec.MsgspecError, ValueError, OverflowError, RecursionError) as error:
        raise InputError(
            f"{path} is damaged, or is not a slopewise model file: {error}. Fit and save the "
            "model again."
        ) from error
    return model


def _require(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(f"{what} is not consistent")


def _shaped(array: Array, *shape: int) -> bool:
    return array.shape == shape and bool(np.isfinite(array).all())


def _check(model: Model, version: int) -> None:
    """What the types alone do not show: that the parts fit each other."""
    _require(version == VERSION, "the version")
    width, targets, classes = _check_encoding(model.encoding), len(model.targets), model.classes
    outputs = len(classes) if classes and model.loss == "softmax" else targets
    shape = outputs, width + 1
    _require(_shaped(model.parameters, *shape) and _shaped(model.spread, width), "parameters")
    knobs = model.loss_parameters
    _require(len(knobs) == {"quantile": 1, "huber": targets}.get(model.loss, 0), "loss_parameters")
    _require(
        all(0 < knob < (1 if model.loss == "quantile" else np.inf) for knob in knobs),
        "loss_parameters",
    )

    text = any(target.reading == TEXT for target in model.encoding.targets)
    if model.loss in ("logistic", "softmax"):
        count = len(classes or ())
        _require(targets == 1 and len(set(classes or ())) == count >= 2, "classes")
        _require(count == 2 or model.loss == "softmax", "classes")
        _require(all(isinstance(label, str) == text for label in classes or ()), "classes")
    else:
        _require(classes is None and not text, "classes")
    for metrics in (model.metrics, model.test_metrics):
        if metrics is not None and classes:
            names = {str(label) for label in classes}
            _require(
                {"rows", "accuracy", "log_loss", "auc", "precision", "recall", "confusion"}
                <= set(metrics),
                "metrics",
            )
            _require(set(metrics["precision"]) == set(metrics["recall"]) == names, "metrics")
            _require(
                [len(row) for row in metrics["confusion"]] == [len(classes)] * len(classes),
                "metrics",
            )
        elif metrics is not None:
            _require({"rows", "mse", "rmse", "mae", "r2"} <= set(metrics), "metrics")
            _require(list(metrics.get("targets", model.targets[:1])) == model.targets, "metrics")

    _require(
        all(0 <= column < width for column in (*model.redundant, *model.separating)),
        "redundant or separating",
    )
    _require(
        all(-1 <= j < width for repeats in model.redundant.values() for j in repeats), "redundant"
    )
    history = model.history
    _require(
        history.cost.ndim == history.steps.ndim == 1
        and history.cost.shape == history.seconds.shape,
        "history",
    )
    _require(len(history) and history.parameters.shape == (len(history.steps), *shape), "history")
    _require(
        history.steps.dtype.kind == "i"
        and ((history.steps >= 0) & (history.steps < len(history))).all(),
        "history",
    )
    _require(not model.optimum or _shaped(model.optimum.parameters, *shape), "optimum")
    if path := model.path:
        _require(
            path.alphas.ndim == 1
            and path.alphas.shape == path.cost.shape == path.cost_std_err.shape,
            "path",
        )
        _require(path.coef.shape == (len(path.alphas), outputs, len(path.features)), "path")
        _require(all(0 <= column < width for column in path.features), "path")
    if inference := model.inference:
        _require(inference.std_err.shape == shape and inference.vif.shape == (width,), "inference")
        _require(
            len(inference.statistics) == targets and (inference.dof is None or inference.dof > 0),
            "inference",
        )
        if (root := inference.covariance_root) is not None:
            _require(root.ndim == 3 and _shaped(root, *shape, root.shape[2]), "covariance_root")
            _require(all(one.residual_sd is not None for one in inference.statistics), "inference")


def _check_encoding(encoding: Encoding) -> int:
    """Returns the number of features."""
    _require(encoding.targets and len(encoding.by_name) == len(encoding.inputs), "encoding")
    if encoding.width is not None:
        _require(
            not encoding.inputs and not encoding.terms and encoding.first in (0, 1), "encoding"
        )
        return encoding.width
    for one in encoding.inputs:
        _require(
            len(one.levels) == len(one.shares) and bool(one.levels) == (one.reading == TEXT),
            "inputs",
        )
    for term in encoding.terms:
        _require(
            term.atoms and all(atom.column in encoding.by_name for atom in term.atoms), "terms"
        )
        _require(all(1 <= atom.power <= 99 for atom in term.atoms), "terms")
        _require(term.coding != "gap" or not encoding.texts(term), "terms")
    width = sum(map(encoding.size, encoding.terms))
    _require(width <= MOST_FEATURES, "terms")
    return width
