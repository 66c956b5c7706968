"""The keywords of `fit` that concern the data."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Number
from typing import Any

import numpy as np

from slopewise.data.device import cupy
from slopewise.errors import InputError, require_choice, require_count, require_number
from slopewise.losses import Loss
from slopewise.spec.roles import ROLES


def as_list(names: Any) -> list[Any]:
    """A keyword that takes one name or several."""
    if names is None:
        return []
    if isinstance(names, Iterable) and not isinstance(names, str):
        return list(names)
    return [names]


@dataclass(frozen=True)
class Request:
    y: Any = None
    formula: str | None = None
    target: Any = None
    features: Any = None
    drop: Any = None
    categorical: Any = None
    terms: Any = None
    reference: Mapping[str, Any] | None = None
    loss: Loss | None = None
    #: The value of each keyword in `ROLES` that has one.
    roles: dict[str, Any] = field(default_factory=dict)
    absorb: Any = None
    class_weight: Any = None
    intercept: bool = True
    missing: str = "auto"
    penalised: bool = False
    test: Any = None
    seed: int = 0
    device: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.intercept, bool | np.bool):
            raise InputError(f"intercept must be True or False, not {self.intercept!r}.")
        require_choice("missing", self.missing, ["auto", "drop", "fill", "error"])
        require_count("seed", self.seed, 0)
        if isinstance(self.test, Number):
            require_number("test", self.test, 0, 1)
        if self.terms is not None:  # which may be an iterator, and is read more than once
            object.__setattr__(self, "terms", as_list(self.terms))
        if self.device is not None:
            require_choice("device", self.device, ["cpu", "cuda"])
        if self.device == "cuda":
            cupy()
        if self.formula is not None:
            for name in ("y", "target", "features", "terms"):
                if getattr(self, name) is not None:
                    raise InputError(
                        f"The formula names the target and the terms. Leave {name} out."
                    )

    @property
    def automatic(self) -> bool:
        return self.terms == ["auto"]

    @property
    def role_items(self) -> list[Any]:
        """The names or values that describe the rows."""
        return [item for key, value in self.roles.items() for item in ROLES[key].split(value)]

    @property
    def by_columns(self) -> bool:
        """Whether a bare array has to be taken apart."""
        if self.y is None or self.missing in ("drop", "fill"):
            return True
        naming = self.features, self.drop, self.categorical, self.terms, self.reference, self.absorb
        if any(value is not None for value in naming):
            return True
        return any(isinstance(item, str) for item in self.role_items)
