"""The objects that the options' values stand for."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from slopewise.descent.settings import Descent
from slopewise.errors import InputError, import_extra
from slopewise.penalties import ElasticNet, Lasso, Ridge
from slopewise.readers.source import Source, read
from slopewise.solve.exact import Exact


def as_number(name: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f'{name} needs a number, not "{text}".') from None


def as_pairs(name: str, texts: list[str] | None, from_right: bool = False) -> dict[str, str] | None:
    for text in texts or ():
        if "=" not in text:
            raise InputError(f'{name} takes NAME=VALUE, not "{text}".')
    return (
        dict(t.rsplit("=", 1) if from_right else t.split("=", 1) for t in texts) if texts else None
    )


def choose_class_weight(texts: list[str] | None) -> str | dict[str, float] | None:
    if list(texts or ()) == ["balanced"]:
        return "balanced"
    pairs = as_pairs("--class-weight", texts, from_right=True)
    return (
        {label: as_number("--class-weight", weight) for label, weight in pairs.items()}
        if pairs
        else None
    )


def choose_penalty(
    ridge: str | None,
    lasso: str | None,
    elastic_net: str | None,
    l1_ratio: float | None,
    standardize: bool,
) -> ElasticNet | None:
    given = {
        k: text
        for k, text in ((Ridge, ridge), (Lasso, lasso), (ElasticNet, elastic_net))
        if text is not None
    }
    if len(given) > 1:
        raise InputError("Choose one of --ridge, --lasso and --elastic-net.")
    if l1_ratio is not None and ElasticNet not in given:
        raise InputError("--l1-ratio belongs to --elastic-net.")
    if not given:
        if not standardize:
            raise InputError("--no-standardize only changes a penalty. Add one, or leave it out.")
        return None
    ((kind, text),) = given.items()
    alpha: Any = text if text == "cv" else as_number("The penalty", text)
    return kind(alpha, *([] if l1_ratio is None else [l1_ratio]), standardize=standardize)


def choose_solver(
    tol: float | None, descent: bool, init: str | None, **settings: Any
) -> Exact | Descent:
    given = {name: value for name, value in settings.items() if value is not None}
    if init is not None:
        *coef, intercept = (as_number("--init", text) for text in init.split(","))
        given["init"] = coef, intercept
    if not descent and not given:
        return Exact() if tol is None else Exact(tol)
    if tol is not None:
        raise InputError("--tol belongs to the exact solver; descent runs for its --epochs.")
    return Descent(**given)


def choose_test(text: str | None, reading: dict[str, Any]) -> Any:
    if text is None or text == "cv":
        return text
    try:
        return float(text)
    except ValueError:
        return read(text, **reading)


def check_outputs(outputs: list[str | None], *inputs: Source | str) -> None:
    """Refuse, before any work, an output that cannot be written or would replace an input."""
    files = (one.paths.values() if isinstance(one, Source) else [one] for one in inputs)
    used = [str(path) for paths in files for path in paths]
    for output in filter(None, outputs):
        path = os.path.realpath(os.path.expanduser(output))
        for other in map(os.path.expanduser, used):
            if path == os.path.realpath(other) or (
                os.path.isfile(path) and os.path.isfile(other) and os.path.samefile(path, other)
            ):
                raise InputError(
                    f"{output} is also an input or output of this command. Choose another name."
                )
        if os.path.isdir(path):
            raise InputError(f"Cannot write {output}: it is a folder.")
        if not os.path.exists(output) and not os.path.isdir(os.path.dirname(path)):
            raise InputError(f"Cannot write {output}: its folder does not exist.")
        used.append(output)


@contextmanager
def on_cluster(source: Source, scheduler: str | None, workers: int | None) -> Iterator[Source]:
    """The source, to be read by the workers of a Dask cluster if one is asked for."""
    if scheduler is None and workers is None:
        yield source
        return
    if scheduler is not None and workers is not None:
        raise InputError("Choose one of --scheduler and --workers.")
    distributed = import_extra("distributed", "dask")
    local = {
        "n_workers": workers,
        "host": "127.0.0.1",
        "dashboard_address": None,
        "silence_logs": 50,
    }
    try:
        client = (
            distributed.Client(scheduler, timeout=10) if scheduler else distributed.Client(**local)
        )
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from error
    with client:
        yield replace(source, on_cluster=True)
