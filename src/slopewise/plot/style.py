"""One look for all pictures, in which users' names are only ever text."""

from __future__ import annotations

import colorsys
from collections.abc import Sequence
from functools import cache
from typing import Any

from matplotlib import dates, font_manager, rcParams
from matplotlib.axes import Axes
from matplotlib.colors import to_hex

from slopewise.errors import printable

#: Okabe and Ito's colours, which stay distinct under colour blindness, and then some of Paul Tol's.
COLOURS = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#56b4e9",
    "#d55e00",
    "#7a5195",
    "#8c6d31",
    "#332288",
    "#999933",
    "#882255",
    "#555555",
)
INK, FAINT, ACCENT = "#222222", "#999999", "#d55e00"
SIZE = (6.0, 4.0)
MAX_IN_LEGEND = 12

_EAST_ASIAN_FONTS = (
    "Noto Sans CJK KR",
    "Noto Sans CJK JP",
    "Noto Sans KR",
    "NanumGothic",
    "Malgun Gothic",
    "Apple SD Gothic Neo",
    "AppleGothic",
    "Microsoft YaHei",
    "Arial Unicode MS",
)


@cache
def _fallbacks() -> list[str]:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return [name for name in _EAST_ASIAN_FONTS if name in installed]


def plain() -> dict[str, Any]:
    """Text properties under which "$x_1$" is not a formula and Korean has a font."""
    return {
        "parse_math": False,
        "usetex": False,
        "fontfamily": [*rcParams["font.family"], *_fallbacks()],
    }


def short(name: object, most: int = 40) -> str:
    """The name on one line, with its middle left out if it has more than `most` characters."""
    text = printable(str(name)).replace("\n", " ")
    if len(text) <= most:
        return text
    return f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def colour(number: int) -> str:
    if number < len(COLOURS):
        return COLOURS[number]
    hue = number * 0.618 % 1  # the golden ratio spreads the hues
    return to_hex(colorsys.hsv_to_rgb(hue, 0.65, 0.8))


def canvas(ax: Axes | None, title: str, x: str, y: str) -> Axes:
    """The given axes or new ones, with a title and the labels `x` and `y`."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=SIZE, layout="constrained")[1]
    ax.set_title(short(title, 70), loc="left", fontsize=12, **plain())
    ax.set_xlabel(short(x, 60), **plain())
    ax.set_ylabel(short(y, 50), **plain())
    if ax.name != "3d":
        ax.spines[["top", "right"]].set_visible(False)
    ax.set_axisbelow(True)
    return ax


def legend(ax: Axes, entries: Sequence[tuple[Any, object]], **where: Any) -> None:
    """A legend of (artist, name) pairs, unless there are none or too many."""
    if not 0 < len(entries) <= MAX_IN_LEGEND:
        return
    box = ax.legend(
        [artist for artist, _ in entries],
        [""] * len(entries),  # set below, since Matplotlib drops names that start with "_"
        fontsize=9,
        edgecolor="#dddddd",
        framealpha=0.9,
        **where,
    )
    for text, (_, name) in zip(box.get_texts(), entries, strict=True):
        text.set(text=short(name), **plain())
    for handle in box.legend_handles:
        handle.set_alpha(1)  # type: ignore[union-attr]


def output_legend(ax: Axes, artists: Sequence[Any], names: Sequence[object]) -> None:
    """Names each output's artist, if there are several outputs."""
    if len(artists) > 1:
        legend(ax, list(zip(artists, names, strict=True)))


def dodge(output: int, outputs: int) -> float:
    """The offset that sets each output's marker beside the others', within half a row."""
    return 0.5 * (output - (outputs - 1) / 2) / outputs


def dots(ax: Axes, x: Any, y: Any, color: str, **more: Any) -> Any:
    """A scatter whose dots shrink and fade as they grow in number."""
    if len(x) < 60:
        size, alpha = 36, 0.9
    elif len(x) < 600:
        size, alpha = 16, 0.6
    else:
        size, alpha = 7, 0.35
    look: dict[str, Any] = {"s": size, "alpha": alpha, "linewidths": 0, "rasterized": len(x) > 600}
    return ax.scatter(x, y, color=color, **look | more)


def with_dates(axis: Any) -> None:
    """For an axis of days since 1970, which is also how Matplotlib counts them."""
    locator = dates.AutoDateLocator(maxticks=8)
    axis.set_major_locator(locator)
    axis.set_major_formatter(dates.ConciseDateFormatter(locator))
