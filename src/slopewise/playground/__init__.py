"""A page on which to play with gradient descent."""

from __future__ import annotations

import html
from typing import Any

from slopewise.files import PathLike, replacing


class Playground:
    """The page, as `html`. A notebook shows it inline."""

    def __init__(self, page: str) -> None:
        self.html = page

    def save(self, path: PathLike) -> None:
        with replacing(path) as stream:
            stream.write(self.html.encode(errors="replace"))

    def _repr_html_(self) -> str:
        return (
            f'<iframe srcdoc="{html.escape(self.html)}" sandbox="allow-scripts" title="Gradient '
            'descent" style="width:100%;height:860px;border:0"></iframe>'
        )


def explore(
    data: Any,
    y: Any = None,
    path: PathLike | None = None,
    *,
    target: str | None = None,
    features: Any = None,
    loss: str = "auto",
) -> Playground:
    """The playground, for a line over one number column, or two classes over one or two.

    `data`, `y`, `target` and `features` are as for `fit`, and `loss` is "auto", "squared" or
    "logistic". With a `path`, it is also saved there as one page that works offline.
    """
    from slopewise.playground.page import page_for
    from slopewise.playground.sample import sample_of

    playground = Playground(page_for(sample_of(data, y, target, features, loss)))
    if path is not None:
        playground.save(path)
    return playground
