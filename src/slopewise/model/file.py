"""The model file: versioned JSON, checked in full when it is loaded."""

from __future__ import annotations

import os
from typing import Any, TypeVar

import msgspec
import numpy as np

from slopewise.analysis.record import Record
from slopewise.arrays import Array
from slopewise.errors import InputError
from slopewise.files import PathLike, replacing
from slopewise.model.checks import check
from slopewise.solve.redundancy import LEVELS

R = TypeVar("R", bound=Record)

FORMAT = "slopewise model"
VERSION = 2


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


def _is_plain(model: Record) -> bool:
    """Whether version 1 holds all that its predictions, intervals and p-values depend on."""
    encoding, inference, loss = model.encoding, model.inference, model.loss_function()
    atoms = [*(atom for term in encoding.terms for atom in term.atoms), *encoding.targets]
    if encoding.offset or encoding.counts or encoding.calendar or any(a.plus_one for a in atoms):  # type: ignore[attr-defined]
        return False
    if (
        model.status == "diverged"
        or model.smooths
        or encoding.absorbed
        or any(LEVELS in one for one in model.redundant.values())
        or encoding.targets[0].members
    ):
        return False
    if model.classes and model.classes != sorted(model.classes):
        return False
    text = encoding.targets[0].reading.kind == "text"
    if loss.format_version > 1 or (text and not isinstance((model.classes or [""])[0], str)):
        return False
    if inference is None:
        return True
    new = inference.dofs, inference.mean_weight, inference.null_space, inference.noise
    return all(one is None for one in new) and (loss.quadratic or inference.covariance_root is None)


def save(model: Record, path: PathLike) -> None:
    """Under the lowest version that holds the model, so that older releases can open it too."""
    version = 1 if _is_plain(model) else VERSION
    with replacing(path) as stream:
        stream.write(encode({"format": FORMAT, "version": version, "model": model}) + b"\n")


def read(path: PathLike, kind: type[R]) -> R:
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
        if file.version < 1:
            raise ValueError(f"there is no format {file.version}")
        model = msgspec.json.decode(file.model, type=kind, dec_hook=_array)
        check(model)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except InputError:
        raise
    except (msgspec.MsgspecError, LookupError, ValueError, OverflowError, RecursionError) as error:
        raise InputError(
            f"{path} is damaged, or is not a slopewise model file: {error}. Fit and save the "
            "model again."
        ) from error
    return model
