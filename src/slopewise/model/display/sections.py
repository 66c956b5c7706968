"""Titled tables as text, HTML, Markdown and LaTeX. In each, users' names are only ever text."""

from __future__ import annotations

import html
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field

from slopewise.errors import printable

#: A table's column: its heading, and its cells.
type TableColumn = tuple[str, Sequence[str]]

#: Prose is wrapped at the width that a table of coefficients takes in a terminal.
LINE_WIDTH = 100
COLUMN_GAP = "  "

#: Markdown's own signs, and the ":" of "://" and the "." of "www.", which would make links.
_MARKDOWN_SIGNS = re.compile(r"[\\`*_\[\]<>|&$~#!@]|(?<=\w):(?=//)|(?<=www)\.")
_LATEX_ESCAPES = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": "$<$", ">": "$>$", "|": "$|$", '"': "''", "`": r"\`{}"}
    | {"²": "$^2$", "χ": r"$\chi$", "–": "--", "→": r"$\rightarrow$"}
)
#: These keep a notebook from typesetting a name such as $x_1$.
_NO_MATHJAX_CLASSES = "tex2jax_ignore mathjax_ignore"


@dataclass
class Section:
    title: str
    #: The first row is the head, and the first column holds names.
    table: list[list[str]] = field(default_factory=list)
    #: Prose, which follows the table.
    lines: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, title: str, columns: Sequence[TableColumn], lines: Sequence[str] = ()) -> Section:
        headed_columns = [[heading, *cells] for heading, cells in columns]
        rows = [list(row) for row in zip(*headed_columns, strict=True)]
        return cls(title, rows, list(lines))

    def body(self) -> list[str]:
        """The lines of plain text below the title."""
        lines = _aligned(self.table)
        for line in self.lines:
            lines += textwrap.wrap(
                printable(line), LINE_WIDTH, subsequent_indent="  ", break_on_hyphens=False
            )
        return lines

    def markdown(self) -> str:
        rows = []
        for row in self.table:
            cells = " | ".join(_escape_markdown(cell) for cell in row)
            rows.append(f"| {cells} |")
        number_columns = len(self.table[0]) - 1
        rows.insert(1, "|:--|" + "--:|" * number_columns)
        paragraphs = [_escape_markdown(line) for line in self.lines]
        return "\n\n".join(["\n".join(rows), *paragraphs]) + "\n"

    def latex(self, rules: Sequence[int] = ()) -> str:
        """A tabular that needs no package, with a further line above each of the rows `rules`."""
        column_count = len(self.table[0])
        alignment = "l" + "r" * (column_count - 1)
        lines = [rf"\begin{{tabular}}{{{alignment}}}"]
        for index, row in enumerate(self.table):
            if index in (0, 1) or index in rules:
                lines.append(r"\hline")
            name, *numbers = [_escape_latex(cell) for cell in row]
            # Without braces, a name that starts with [ or * would be read as part of the last \\.
            lines.append(" & ".join([f"{{{name}}}", *numbers]) + r" \\")
        lines.append(r"\hline")
        for line in self.lines:
            footnote = rf"\footnotesize {_escape_latex(line)}"
            lines.append(rf"\multicolumn{{{column_count}}}{{l}}{{{footnote}}} \\")
        lines.append(r"\end{tabular}")
        return "\n".join(lines) + "\n"

    def html(self) -> str:
        table = ""
        if self.table:
            head = _html_row(self.table[0], tag="th")
            rows = "".join(_html_row(row, tag="td") for row in self.table[1:])
            table = f"<table><thead>{head}</thead><tbody>{rows}</tbody></table>"
        paragraphs = "".join(f"<p>{_escape_html(line)}</p>" for line in self.lines)
        return (
            f'<section class="{_NO_MATHJAX_CLASSES}"><h3>{_escape_html(self.title)}</h3>'
            f'<div style="overflow-x:auto">{table}</div>{paragraphs}</section>'
        )


class Summary(str):
    """A string that shows itself without quotes at a prompt, and as tables in a notebook."""

    sections: list[Section]

    def __new__(cls, sections: list[Section]) -> Summary:
        texts = ["\n".join([printable(section.title), *section.body()]) for section in sections]
        summary = super().__new__(cls, "\n\n".join(texts))
        summary.sections = sections
        return summary

    def __getnewargs__(self) -> tuple[list[Section]]:  # type: ignore[override]
        return (self.sections,)

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return "".join(section.html() for section in self.sections)


def without_empty(columns: Sequence[TableColumn]) -> list[TableColumn]:
    """The columns that have something in a cell."""
    return [(heading, cells) for heading, cells in columns if any(cells)]


def _aligned(table: list[list[str]]) -> list[str]:
    """Lines of text, with names to the left, numbers to the right and a rule under the head."""
    from rich.cells import cell_len  # the width in a terminal, where a Korean letter takes two

    if not table:
        return []
    rows = [[_single_line(cell) for cell in row] for row in table]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for name, *numbers in rows:
        cells = [name + " " * (widths[0] - cell_len(name))]
        for number, width in zip(numbers, widths[1:], strict=True):
            cells.append(" " * (width - cell_len(number)) + number)
        lines.append(COLUMN_GAP.join(cells).rstrip())
    table_width = sum(widths) + len(COLUMN_GAP) * (len(widths) - 1)
    lines.insert(1, "─" * table_width)
    return lines


def _html_row(row: list[str], *, tag: str) -> str:
    name, *numbers = [_escape_html(cell) for cell in row]
    cells = "".join(f'<{tag} style="text-align:right">{number}</{tag}>' for number in numbers)
    return f'<tr><th style="text-align:left">{name}</th>{cells}</tr>'


def _single_line(text: str) -> str:
    return printable(text).replace("\n", " ")


def _escape_html(text: str) -> str:
    return html.escape(printable(text))


def _escape_markdown(text: str) -> str:
    """With a backslash before each sign that Markdown would act on."""
    return _MARKDOWN_SIGNS.sub(r"\\\g<0>", _single_line(text))


def _escape_latex(text: str) -> str:
    escaped = _single_line(text).translate(_LATEX_ESCAPES)
    return re.sub(r"^-(?=\d)", "$-$", escaped)  # a minus sign, in place of a hyphen
