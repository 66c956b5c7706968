"""Titled tables as text, HTML, Markdown and LaTeX. In each, users' names are only ever text."""

from __future__ import annotations

import html
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field

from slopewise.errors import printable

WRAP = 100
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&$~#!@]|(?<=\w):(?=//)|(?<=www)\.")
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": "$<$", ">": "$>$", "|": "$|$", '"': "''", "`": r"\`{}"}
    | {"²": "$^2$", "χ": r"$\chi$", "–": "--", "→": r"$\rightarrow$"}
)


def _one_line(text: str) -> str:
    return printable(text).replace("\n", " ")


@dataclass
class Section:
    title: str
    #: The first row is the head, and the first column holds names.
    table: list[list[str]] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls, title: str, columns: Sequence[tuple[str, Sequence[str]]], lines: Sequence[str] = ()
    ) -> Section:
        rows = zip(*([head, *cells] for head, cells in columns), strict=True)
        return cls(title, [list(row) for row in rows], list(lines))

    def body(self) -> list[str]:
        """The lines below the title."""
        from rich.cells import cell_len  # a Korean letter takes two cells

        table = [[_one_line(cell) for cell in row] for row in self.table]
        widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
        lines = []
        for row in table:
            pads = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
            cells = [row[0] + pads[0], *map(str.__add__, pads[1:], row[1:])]
            lines.append("  ".join(cells).rstrip())
        if lines:
            lines.insert(1, "─" * (sum(widths) + 2 * len(widths) - 2))
        for line in self.lines:
            lines += textwrap.wrap(
                printable(line), WRAP, subsequent_indent="  ", break_on_hyphens=False
            )
        return lines

    def markdown(self) -> str:
        def escaped(text: str) -> str:
            return _MARKDOWN.sub(r"\\\g<0>", _one_line(text))

        rows = [f"| {' | '.join(map(escaped, row))} |" for row in self.table]
        rows.insert(1, "|:--|" + "--:|" * (len(self.table[0]) - 1))
        return "\n\n".join(["\n".join(rows), *map(escaped, self.lines)]) + "\n"

    def latex(self, rules: Sequence[int] = ()) -> str:
        """A tabular that needs no package, with a further line above each of the rows `rules`."""

        def escaped(text: str) -> str:
            return re.sub(r"^-(?=\d)", "$-$", _one_line(text).translate(_LATEX))

        width, lines = len(self.table[0]), []
        for place, (name, *cells) in enumerate(self.table):
            lines += [r"\hline"] * (place in (0, 1, *rules))
            lines.append(" & ".join([f"{{{escaped(name)}}}", *map(escaped, cells)]) + r" \\")
        lines.append(r"\hline")
        lines += [
            rf"\multicolumn{{{width}}}{{l}}{{\footnotesize {escaped(one)}}} \\"
            for one in self.lines
        ]
        return "\n".join(
            [rf"\begin{{tabular}}{{l{'r' * (width - 1)}}}", *lines, r"\end{tabular}", ""]
        )

    def html(self) -> str:
        def row(cells: list[str], tag: str) -> str:
            name, *rest = (html.escape(printable(cell)) for cell in cells)
            figures = "".join(f'<{tag} style="text-align:right">{cell}</{tag}>' for cell in rest)
            return f'<tr><th style="text-align:left">{name}</th>{figures}</tr>'

        rows = "".join(row(cells, "td") for cells in self.table[1:])
        table = (
            self.table
            and f"<table><thead>{row(self.table[0], 'th')}</thead><tbody>{rows}</tbody></table>"
        )
        lines = "".join(f"<p>{html.escape(printable(line))}</p>" for line in self.lines)
        # The classes keep a notebook from typesetting a name such as $x_1$.
        return (
            '<section class="tex2jax_ignore '
            f'mathjax_ignore"><h3>{html.escape(printable(self.title))}</h3>'
            f'<div style="overflow-x:auto">{table or ""}</div>{lines}</section>'
        )


class Summary(str):
    """A string that shows itself without quotes at a prompt, and as tables in a notebook."""

    sections: list[Section]

    def __new__(cls, sections: list[Section]) -> Summary:
        text = "\n\n".join("\n".join([printable(one.title), *one.body()]) for one in sections)
        summary = super().__new__(cls, text)
        summary.sections = sections
        return summary

    def __getnewargs__(self) -> tuple[list[Section]]:  # type: ignore[override]
        return (self.sections,)

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return "".join(section.html() for section in self.sections)
