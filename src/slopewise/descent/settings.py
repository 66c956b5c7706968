"""`Descent`: the settings of a training loop."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from slopewise.arrays import Array
from slopewise.data.cluster import Cluster
from slopewise.errors import InputError, require_choice, require_count, require_number
from slopewise.solve.design import Design


@dataclass(frozen=True)
class Descent:
    """Gradient descent. Given `lr`, it follows PyTorch step for step on the columns as they are.

    Without `lr` it standardises internally and derives a safe step from the curvature.
    `batch_size=None` uses all rows in each step. `init` is (coefficients, intercept).
    """

    lr: float | None = None
    epochs: int = 1000
    batch_size: int | None = None
    shuffle: bool = True
    optimizer: str = "sgd"
    momentum: float = 0
    init: tuple[Any, Any] = (0, 0)
    log_every: int | None = None
    log_gradient: bool = False

    def __post_init__(self) -> None:
        if self.lr is not None:
            require_number("lr", self.lr, 0)
        require_count("epochs", self.epochs, 0)
        for name in ("batch_size", "log_every"):
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name), 1)
        if self.log_gradient and not self.log_every:
            raise InputError("log_gradient adds to the lines of log_every. Set that too.")
        require_choice("optimizer", self.optimizer, ["sgd", "adam"])
        require_number("momentum", self.momentum, 0, 1, ends="[)")
        if self.momentum and self.optimizer == "adam":
            raise InputError('Adam has its own momentum. Set momentum only with optimizer "sgd".')

    def check(self, design: Design) -> None:
        """Refuse what cannot run on this data, before any time is spent on it."""
        parameters(self.init, design)
        if self.batch_size and isinstance(design.rows.parts, Cluster):
            iter(design.rows.parts)  # a cluster refuses to be read in order, and says why


def parameters(init: Any, design: Design) -> Array:
    """`theta` from the user's (coefficients, intercept)."""
    theta = np.zeros((len(design.mean), design.width + 1))
    try:
        theta[:, 1:], theta[:, 0] = init
    except (TypeError, ValueError):
        theta[:] = np.nan
    if not np.isfinite(theta).all():
        raise InputError(
            "Coefficients and intercept must be two finite numbers, or arrays of shapes "
            f"{theta[:, 1:].shape} and {theta[:, 0].shape}."
        )
    if theta[:, 0].any() and not design.intercept:
        raise InputError("An intercept is given, but the model has none. Pass 0 for it.")
    return theta
