"""The losses, and the families and links from which more can be made."""

from __future__ import annotations

from slopewise.losses.base import NAMED, Loss
from slopewise.losses.classes import Logistic, Softmax
from slopewise.losses.families import (
    BinomialFamily,
    Family,
    GammaFamily,
    PoissonFamily,
    PositiveFamily,
    TweedieFamily,
)
from slopewise.losses.glm import GLM
from slopewise.losses.links import Link, Log, Logit, PositiveLink, ProbabilityLink
from slopewise.losses.log_link import Gamma, Poisson, Tweedie
from slopewise.losses.naming import as_loss, is_restorable, loss_names, restored, saved_parameters
from slopewise.losses.residual import Absolute, Huber, Pinball, Quantile, Squared

__all__ = [
    "GLM",
    "NAMED",
    "Absolute",
    "BinomialFamily",
    "Family",
    "Gamma",
    "GammaFamily",
    "Huber",
    "Link",
    "Log",
    "Logistic",
    "Logit",
    "Loss",
    "Pinball",
    "Poisson",
    "PoissonFamily",
    "PositiveFamily",
    "PositiveLink",
    "ProbabilityLink",
    "Quantile",
    "Softmax",
    "Squared",
    "Tweedie",
    "TweedieFamily",
    "as_loss",
    "is_restorable",
    "loss_names",
    "restored",
    "saved_parameters",
]
