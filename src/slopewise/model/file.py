"""The model file: versioned JSON, checked in full when it is loaded."""

from __future__ import annotations

import os
from typing import Any

import msgspec
import numpy as np

from slopewise.analysis.record import Record
from slopewise.arrays import Array
from slopewise.errors import InputError
from slopewise.files import PathLike, replacing
from slopewise.model.checks import check
from slopewise.model.migrations import migrated
from slopewise.spec.expressions import Expression
from slopewise.spec.parser import parse
from slopewise.terms.base import Term
from slopewise.terms.encoding import Encoding

FORMAT = "slopewise model"
VERSION = 3
#: What a file that has been tampered with or cut short can raise as it is decoded and checked.
_DAMAGE = (msgspec.MsgspecError, LookupError, TypeError, ValueError, OverflowError, RecursionError)


class _File(msgspec.Struct):
    format: str
    version: int
    model: msgspec.Raw = msgspec.Raw(b"null")


def encode(value: Any) -> bytes:
    """JSON in which each number reads back exactly, and NaN is null."""
    return msgspec.json.encode(value, enc_hook=_to_json)


def _to_json(value: Any) -> Any:
    return value.text if isinstance(value, Expression) else value.tolist()


def _from_json(kind: type, value: Any) -> Any:
    """For the types that msgspec does not know."""
    if kind is Expression:
        try:
            return parse(value)
        except InputError as error:
            raise ValueError(error) from None
    if kind is Term:
        return _term(dict(value))
    return _array(value)


def _term(fields: dict[str, Any]) -> Term:
    name = fields.pop("kind")
    if name not in Term.kinds:
        raise ValueError(f'no kind of term is called "{name}", so import the module that has it')
    return msgspec.convert(fields, Term.kinds[name], dec_hook=_from_json)


def _array(values: Any) -> Array:
    array = np.array(values)
    if not isinstance(values, list) or array.dtype.kind not in "ifO":
        raise ValueError("Expected an array of numbers")
    return array if array.dtype.kind == "i" else array.astype(float)


def _fields(record: Any) -> dict[str, Any]:
    return {name: getattr(record, name) for name in record.__dataclass_fields__}


def _saved_encoding(encoding: Encoding) -> dict[str, Any]:
    """With the name of each term's kind."""
    return _fields(encoding) | {"terms": [term.saved() for term in encoding.terms]}


def save(model: Record, path: PathLike) -> None:
    saved = _fields(model) | {"encoding": _saved_encoding(model.encoding)}
    if model.validation:
        fits = [(fold, _saved_encoding(e), theta) for fold, e, theta in model.validation.fits]
        saved["validation"] = _fields(model.validation) | {"fits": fits}
    with replacing(path) as stream:
        stream.write(encode({"format": FORMAT, "version": VERSION, "model": saved}) + b"\n")


def read[R: Record](path: PathLike, kind: type[R]) -> R:
    try:
        file = _open(path)
        text = file.model
        if file.version < VERSION:
            text = msgspec.Raw(encode(migrated(msgspec.json.decode(text))))
        model = msgspec.json.decode(text, type=kind, dec_hook=_from_json)
        check(model)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(
            f"{path} is damaged, or is not a slopewise model file: {error}. Fit and save the "
            "model again."
        ) from error
    return model


def _open(path: PathLike) -> _File:
    with open(os.path.expanduser(path), "rb") as stream:
        start = stream.read(1024).removeprefix(b"\xef\xbb\xbf")
        if not start.lstrip().startswith(b"{"):
            raise InputError(f"{path} is not a slopewise model file.")
        file = msgspec.json.decode(start + stream.read(), type=_File)
    if file.format != FORMAT:
        raise InputError(f"{path} is not a slopewise model file.")
    if file.version > VERSION:
        raise InputError(
            f"{path} has model format {file.version}, and this slopewise reads up to {VERSION}. "
            "Upgrade slopewise."
        )
    if file.version < 1:
        raise ValueError(f"there is no format {file.version}")
    return file
