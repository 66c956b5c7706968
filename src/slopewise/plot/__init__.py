"""Pictures of a model. Each takes an optional Matplotlib axes, and returns the one it drew on.

Those that need rows take them as `Model.evaluate` does, and draw a sample of large data.
"""

from slopewise.plot.classes import calibration, confusion, regions, roc
from slopewise.plot.contributions import importance, pair
from slopewise.plot.costs import cost
from slopewise.plot.diagnostics import diagnostics
from slopewise.plot.effects import effect
from slopewise.plot.estimates import coefficients, path
from slopewise.plot.film import animate
from slopewise.plot.regression import fit, residuals
from slopewise.plot.runs import history

__all__ = [
    "animate",
    "calibration",
    "coefficients",
    "confusion",
    "cost",
    "diagnostics",
    "effect",
    "fit",
    "history",
    "importance",
    "pair",
    "path",
    "regions",
    "residuals",
    "roc",
]
