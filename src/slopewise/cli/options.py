"""The options that several commands share, and the values that options stand for."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Annotated, Any

import typer

from slopewise.errors import InputError, import_extra
from slopewise.losses import Huber, Loss, Quantile
from slopewise.penalties import ElasticNet, Lasso, Ridge
from slopewise.solvers.descent import Descent
from slopewise.solvers.exact import Exact
from slopewise.tables.source import Source


def opt(panel: str | None, help: str, *names: str, metavar: str | None = None, default: str | bool = False) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, metavar=metavar, show_default=default)


READING = "Reading the file"

Data = Annotated[str, typer.Argument(metavar="DATA", help="A file, a quoted glob, or - for standard input.")]
ModelFile = Annotated[str, typer.Argument(metavar="MODEL", help="A model that fit -o saved.")]
Json = Annotated[bool, opt(None, "Print JSON instead of tables.", "--json")]
Threshold = Annotated[float | None, opt(None, "Choose the second of two classes from this probability on.", metavar="P", default="0.5")]
Sep = Annotated[str | None, opt(READING, "The field separator; a space means runs of spaces.", metavar="CHAR")]
Decimal = Annotated[str | None, opt(READING, "The decimal mark: . or ,", metavar="CHAR")]
Encoding = Annotated[str | None, opt(READING, "Such as cp1252, cp949 or utf-16.", metavar="NAME", default="utf-8")]
Header = Annotated[bool | None, opt(READING, "Whether a row names the columns.", "--header/--no-header")]
Skip = Annotated[int | None, opt(READING, "Lines above the table.", metavar="N")]
Na = Annotated[list[str] | None, opt(READING, "One more mark for a missing value.", metavar="MARK")]
DateFormat = Annotated[str | None, opt(READING, "Such as %d/%m/%Y.", metavar="FORMAT")]
Sheet = Annotated[str | None, opt(READING, "A sheet's name, or its number from 1.", metavar="NAME")]


def as_number(option: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f'{option} needs a number, not "{text}".') from None


def as_pairs(option: str, texts: list[str] | None, from_right: bool = False) -> dict[str, str] | None:
    for text in texts or ():
        if "=" not in text:
            raise InputError(f'{option} takes NAME=VALUE, not "{text}".')
    return dict(t.rsplit("=", 1) if from_right else t.split("=", 1) for t in texts) if texts else None


def choose_class_weight(texts: list[str] | None) -> str | dict[str, float] | None:
    if texts == ["balanced"]:
        return "balanced"
    pairs = as_pairs("--class-weight", texts, from_right=True)
    return {label: as_number("--class-weight", weight) for label, weight in pairs.items()} if pairs else None


def choose_loss(loss: str, quantile: float | None, delta: float | None) -> str | Loss:
    if quantile is not None and delta is None and loss in ("auto", "quantile"):
        return Quantile(quantile)
    if delta is not None and quantile is None and loss in ("auto", "huber"):
        return Huber(delta)
    if quantile is not None or delta is not None:
        raise InputError("--quantile belongs to the quantile loss and --delta to the Huber loss. Choose one loss.")
    if loss == "quantile":
        raise InputError("Say which quantile, as in --quantile 0.9.")
    return loss


def choose_penalty(ridge: str | None, lasso: str | None, elastic_net: str | None, l1_ratio: float | None, standardize: bool) -> ElasticNet | None:
    given = {k: text for k, text in ((Ridge, ridge), (Lasso, lasso), (ElasticNet, elastic_net)) if text is not None}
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


def choose_solver(tol: float | None, descent: bool, init: str | None, **settings: Any) -> Exact | Descent:
    given = {name: value for name, value in settings.items() if value is not None}
    if init is not None:
        *coef, intercept = (as_number("--init", text) for text in init.split(","))
        given["init"] = coef, intercept
    if not descent and not given:
        return Exact() if tol is None else Exact(tol)
    if tol is not None:
        raise InputError("--tol belongs to the exact solver; descent runs for its --epochs.")
    return Descent(**given)


def check_outputs(outputs: list[str | None], source: Source, *inputs: str) -> None:
    """Refuse, before any work, an output that cannot be written or would replace an input."""
    taken = [*map(str, source.paths.values()), *inputs]
    for output in filter(None, outputs):
        path = os.path.realpath(os.path.expanduser(output))
        for other in map(os.path.expanduser, taken):
            if path == os.path.realpath(other) or (os.path.isfile(path) and os.path.isfile(other) and os.path.samefile(path, other)):
                raise InputError(f"{output} is also an input or output of this command. Choose another name.")
        if os.path.isdir(path):
            raise InputError(f"Cannot write {output}: it is a folder.")
        if not os.path.exists(output) and not os.path.isdir(os.path.dirname(path)):
            raise InputError(f"Cannot write {output}: its folder does not exist.")
        taken.append(output)


@contextmanager
def on_cluster(source: Source, scheduler: str | None, workers: int | None) -> Iterator[Source]:
    """The source, to be read by the workers of a Dask cluster if one is asked for."""
    if scheduler is None and workers is None:
        yield source
        return
    if scheduler is not None and workers is not None:
        raise InputError("Choose one of --scheduler and --workers.")
    distributed = import_extra("distributed", "dask")
    local = {"n_workers": workers, "host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    try:
        client = distributed.Client(scheduler, timeout=10) if scheduler else distributed.Client(**local)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from error
    with client:
        yield replace(source, on_cluster=True)
