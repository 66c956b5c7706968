"""The objects that the options' values stand for."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from slopewise.descent.settings import Descent
from slopewise.errors import InputError, import_extra
from slopewise.penalties import ElasticNet, Lasso, Ridge
from slopewise.readers.source import Source, read
from slopewise.solve.exact import Exact

#: How long a Dask scheduler may take to answer.
CONNECT_SECONDS = 10


def as_number(name: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f'{name} needs a number, not "{text}".') from None


def as_pairs(
    name: str, texts: Sequence[str] | None, *, from_right: bool = False
) -> dict[str, str] | None:
    """Of texts like "KEY=VALUE", cut at their first "=", or `from_right` at their last."""
    if not texts:
        return None
    pairs = {}
    for text in texts:
        if "=" not in text:
            raise InputError(f'{name} takes NAME=VALUE, not "{text}".')
        if from_right:
            key, _, value = text.rpartition("=")
        else:
            key, _, value = text.partition("=")
        pairs[key] = value
    return pairs


def choose_class_weight(texts: Sequence[str] | None) -> str | dict[str, float] | None:
    if texts and list(texts) == ["balanced"]:
        return "balanced"
    pairs = as_pairs("--class-weight", texts, from_right=True)
    if pairs is None:
        return None
    return {label: as_number("--class-weight", weight) for label, weight in pairs.items()}


def choose_penalty(
    *,
    ridge: str | None,
    lasso: str | None,
    elastic_net: str | None,
    l1_ratio: float | None,
    standardize: bool,
) -> ElasticNet | None:
    texts = {Ridge: ridge, Lasso: lasso, ElasticNet: elastic_net}
    given = {kind: text for kind, text in texts.items() if text is not None}
    if len(given) > 1:
        raise InputError("Choose one of --ridge, --lasso and --elastic-net.")
    if l1_ratio is not None and ElasticNet not in given:
        raise InputError("--l1-ratio belongs to --elastic-net.")
    if not given:
        if not standardize:
            raise InputError("--no-standardize only changes a penalty. Add one, or leave it out.")
        return None
    ((kind, text),) = given.items()
    alpha: Any = text
    if text != "cv":
        alpha = as_number("The penalty", text)
    if l1_ratio is not None:
        return ElasticNet(alpha, l1_ratio, standardize=standardize)
    return kind(alpha, standardize=standardize)


def choose_solver(
    tol: float | None, *, descent: bool, init: str | None, **settings: Any
) -> Exact | Descent:
    """`settings` are those of descent, and any one of them chooses it."""
    given = {name: value for name, value in settings.items() if value is not None}
    if init is not None:
        *coef, intercept = (as_number("--init", text) for text in init.split(","))
        given["init"] = coef, intercept
    if descent or given:
        if tol is not None:
            raise InputError("--tol belongs to the exact solver; descent runs for its --epochs.")
        return Descent(**given)
    if tol is None:
        return Exact()
    return Exact(tol)


def choose_test(text: str | None, reading: dict[str, Any]) -> Any:
    """A share of the rows, "cv", or else a file to read with the options in `reading`."""
    if text is None or text == "cv":
        return text
    try:
        return float(text)
    except ValueError:
        return read(text, **reading)


def check_outputs(outputs: list[str | None], *inputs: Source | str) -> None:
    """Refuse, before any work, an output that cannot be written or would replace an input."""
    used = []
    for source in inputs:
        if isinstance(source, Source):
            used += [str(path) for path in source.paths.values()]
        else:
            used.append(source)
    for output in filter(None, outputs):
        path = _real_path(output)
        if any(_is_same_file(path, _real_path(other)) for other in used):
            raise InputError(
                f"{output} is also an input or output of this command. Choose another name."
            )
        if os.path.isdir(path):
            raise InputError(f"Cannot write {output}: it is a folder.")
        if not os.path.exists(output) and not os.path.isdir(os.path.dirname(path)):
            raise InputError(f"Cannot write {output}: its folder does not exist.")
        used.append(output)


def _real_path(name: str) -> str:
    return os.path.realpath(os.path.expanduser(name))


def _is_same_file(path: str, other: str) -> bool:
    """Two real paths may still be hard links to one file."""
    if path == other:
        return True
    return os.path.isfile(path) and os.path.isfile(other) and os.path.samefile(path, other)


@contextmanager
def on_cluster(source: Source, scheduler: str | None, workers: int | None) -> Iterator[Source]:
    """The source, to be read by the workers of a Dask cluster if one is asked for."""
    if scheduler is None and workers is None:
        yield source
        return
    if scheduler is not None and workers is not None:
        raise InputError("Choose one of --scheduler and --workers.")
    import logging

    distributed = import_extra("distributed", "dask")
    try:
        if scheduler:
            client = distributed.Client(scheduler, timeout=CONNECT_SECONDS)
        else:
            client = distributed.Client(
                n_workers=workers,
                host="127.0.0.1",
                dashboard_address=None,
                silence_logs=logging.CRITICAL,
            )
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from error
    with client:
        yield replace(source, on_cluster=True)
