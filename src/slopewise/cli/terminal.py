"""Results to standard output; progress, notes and errors to standard error."""

from __future__ import annotations

import sys
import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import click

from slopewise import progress
from slopewise.errors import DataWarning, printable
from slopewise.model.display.sections import Section

#: Work that ends sooner than this shows no progress bar.
PATIENCE = 0.7
#: What stands for our own signs where the output's encoding lacks them.
PLAIN = {"─": "-", "→": ">", "χ": "X", "–": "-", "²": "2"}


def complain(error: object, status: int) -> NoReturn:
    click.echo(click.style("Error: ", fg="red", bold=True) + printable(str(error)), err=True)
    sys.exit(status)


def say(notes: Iterable[str]) -> None:
    for note in notes:
        click.echo(click.style("Note: ", fg="yellow") + printable(note), err=True)


def show(sections: Iterable[Section]) -> None:
    blocks = ["\n".join([click.style(printable(s.title), bold=True), *s.body()]) for s in sections]
    text, encoding = "\n\n".join(blocks), sys.stdout.encoding or "utf-8"
    lacking = {
        ord(sign): plain for sign, plain in PLAIN.items() if not sign.encode(encoding, "ignore")
    }
    click.echo(text.translate(lacking))


def show_json(value: Any) -> None:
    import json

    from slopewise.model.file import encode

    print(json.dumps(json.loads(encode(value))))  # in ASCII, so no name can steer a terminal


@contextmanager
def collecting() -> Iterator[list[str]]:
    """Gathers the warnings about the data, to be said as notes."""
    notes: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DataWarning)
        yield notes
    notes += dict.fromkeys(str(one.message) for one in caught if one.category is DataWarning)


class _Bar:
    def __init__(self) -> None:
        self.news: dict[str, Any] = {"stage": "Reading"}
        self.passes = 0
        self.display: Any = None

    def hear(self, news: progress.News) -> None:
        self.passes += news.get("passed", False)
        if "stage" in news:
            self.news.pop("share", None)
        self.news |= news

    def start(self) -> None:
        from rich.console import Console
        from rich.live import Live

        console = Console(stderr=True)
        self.display = Live(
            console=console, transient=True, redirect_stdout=False, get_renderable=self.render
        )
        self.display.start()

    def render(self) -> Any:
        from rich.progress_bar import ProgressBar
        from rich.table import Table

        news = self.news
        facts = [f"{news['rows']:,} rows"] if "rows" in news else []
        facts += [f"pass {self.passes}"] * bool(self.passes)
        facts += [f"gap {news['gap']:.1e}"] if "gap" in news else []
        line = Table.grid(padding=(0, 1))
        bar = ProgressBar(1.0 if "share" in news else None, news.get("share", 0), 24)
        line.add_row(news["stage"], bar, ", ".join(facts))
        return line


@contextmanager
def progress_bar(wanted: bool = True) -> Iterator[None]:
    if not (wanted and sys.stderr.isatty()):
        yield
        return
    bar = _Bar()
    timer = threading.Timer(PATIENCE, bar.start)
    timer.start()
    try:
        with progress.listening(bar.hear):
            yield
    finally:
        timer.cancel()
        timer.join()
        if bar.display:
            bar.display.stop()
