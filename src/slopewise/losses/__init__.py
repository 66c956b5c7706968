"""The losses, and how users name them."""

from __future__ import annotations

from slopewise.errors import InputError, option, require_choice
from slopewise.losses.base import NAMED, Loss
from slopewise.losses.classes import Logistic, Softmax
from slopewise.losses.log_link import Gamma, Poisson, Tweedie
from slopewise.losses.residual import Absolute, Huber, Pinball, Quantile, Squared

__all__ = [
    "NAMED",
    "Absolute",
    "Huber",
    "Logistic",
    "Loss",
    "Pinball",
    "Quantile",
    "Softmax",
    "Squared",
    "Tweedie",
    "as_loss",
]
_CHOICES = ["auto", *sorted(NAMED)]


def as_loss(loss: str | Loss, **parameters: float | None) -> Loss | None:
    """The loss that the user named, or None for "auto". `parameters` go by each `Loss.option`."""
    if not isinstance(loss, Loss):
        require_choice("loss", loss, _CHOICES)
        given = [(name, value) for name, value in parameters.items() if value is not None]
        for name, value in given:
            owner = next(kind.name for kind in NAMED.values() if kind.option == name)
            if loss not in ("auto", owner):
                raise InputError(
                    f"{option(name, value)} needs {option('loss', owner)}. Choose one loss."
                )
            loss = owner
        if loss == "auto":
            return None
        if loss == "quantile" and not given:
            raise InputError(f"Say which quantile, as in {option('Quantile', 0.9)}.")
        loss = NAMED[loss](*(value for _, value in given))
    if isinstance(loss, Tweedie) and loss.power in (1, 2):
        return Poisson() if loss.power == 1 else Gamma()
    return loss
