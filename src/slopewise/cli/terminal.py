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

#: Work that ends within this many seconds shows no progress bar.
BAR_DELAY = 0.7
#: What stands for our own signs where the output's encoding lacks them.
PLAIN = {"─": "-", "→": ">", "χ": "X", "–": "-", "²": "2"}


def complain(error: object, status: int) -> NoReturn:
    click.echo(click.style("Error: ", fg="red", bold=True) + printable(str(error)), err=True)
    sys.exit(status)


def say(notes: Iterable[str]) -> None:
    for note in notes:
        click.echo(click.style("Note: ", fg="yellow") + printable(note), err=True)


def show(sections: Iterable[Section]) -> None:
    blocks = []
    for section in sections:
        title = click.style(printable(section.title), bold=True)
        blocks.append("\n".join([title, *section.body()]))
    text = "\n\n".join(blocks)
    for sign, plain in PLAIN.items():
        if not sign.encode(sys.stdout.encoding or "utf-8", errors="ignore"):
            text = text.replace(sign, plain)
    click.echo(text)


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
    messages = [str(warning.message) for warning in caught if warning.category is DataWarning]
    notes += dict.fromkeys(messages)  # each once


class _Bar:
    def __init__(self) -> None:
        self.news: dict[str, Any] = {"stage": "Reading"}
        self.passes = 0
        self.display: Any = None

    def hear(self, news: progress.News) -> None:
        if news.get("passed"):
            self.passes += 1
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
        facts = []
        if "rows" in news:
            facts.append(f"{news['rows']:,} rows")
        if self.passes:
            facts.append(f"pass {self.passes}")
        if "gap" in news:
            facts.append(f"gap {news['gap']:.1e}")
        bar = ProgressBar(total=None, width=24)  # which pulses until it has a total
        if "share" in news:
            bar.update(news["share"], total=1.0)
        line = Table.grid(padding=(0, 1))
        line.add_row(news["stage"], bar, ", ".join(facts))
        return line


@contextmanager
def progress_bar(*, wanted: bool = True) -> Iterator[None]:
    if not (wanted and sys.stderr.isatty()):
        yield
        return
    bar = _Bar()
    timer = threading.Timer(BAR_DELAY, bar.start)
    timer.start()
    try:
        with progress.listening(bar.hear):
            yield
    finally:
        timer.cancel()
        timer.join()
        if bar.display:
            bar.display.stop()
