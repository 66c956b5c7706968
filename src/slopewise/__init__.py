"""Exact, fast linear, logistic and softmax fits, and gradient descent you can watch."""

from __future__ import annotations

__lazy_modules__ = ["slopewise.cost", "slopewise.model.display.compare", "slopewise.playground"]

import importlib
from typing import TYPE_CHECKING, Any

from slopewise.cost import Cost
from slopewise.descent.settings import Descent
from slopewise.errors import DataWarning, DivergenceError, FitError, InputError
from slopewise.fitting import fit
from slopewise.losses import Huber, Quantile, Tweedie
from slopewise.model.display.compare import compare
from slopewise.model.model import Model, load
from slopewise.penalties import ElasticNet, Lasso, Ridge
from slopewise.playground import explore
from slopewise.readers.source import read
from slopewise.report import report
from slopewise.solve.exact import Exact

if TYPE_CHECKING:
    from slopewise import plot

__version__ = "0.1.0"

__all__ = [
    "Cost",
    "DataWarning",
    "Descent",
    "DivergenceError",
    "ElasticNet",
    "Exact",
    "FitError",
    "Huber",
    "InputError",
    "Lasso",
    "Model",
    "Quantile",
    "Ridge",
    "Tweedie",
    "compare",
    "explore",
    "fit",
    "load",
    "plot",
    "read",
    "report",
]


def __getattr__(name: str) -> Any:
    """Matplotlib is imported only by those who use it."""
    if name == "plot":
        return importlib.import_module("slopewise.plot")
    raise AttributeError(f"module 'slopewise' has no attribute {name!r}")
