"""One self-contained HTML page about a fit."""

from __future__ import annotations

from typing import Any

from slopewise.files import PathLike
from slopewise.model.model import Model


def report(model: Model, data: Any, path: PathLike = "report.html", *, y: Any = None) -> None:
    """Write what was modelled, its notes, coefficients and metrics, and pictures on `data`.

    `data` and `y` are as for `Model.evaluate`. Of the table that `test` split, only the held-out
    rows are pictured. With None, the page has only the pictures that need no rows.
    """
    from slopewise.report.page import write  # Matplotlib takes half a second to import

    write(model, data, y, path)
