"""The penalties: alpha·(l1_ratio·|w|₁ + (1 − l1_ratio)/2·|w|²), never on the intercept."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, field
from typing import Literal

from slopewise.arrays import Array
from slopewise.errors import require_choice, require_number


@dataclass(frozen=True)
class ElasticNet:
    """A blend of the lasso and ridge penalties. `alpha="cv"` chooses by cross-validation.

    With `standardize`, each coefficient is penalised in standard deviations of its column.
    """

    alpha: float | Literal["cv"]
    l1_ratio: float = 0.5
    _: KW_ONLY
    standardize: bool = True

    def __post_init__(self) -> None:
        if isinstance(self.alpha, str):
            require_choice("alpha", self.alpha, ["cv"])
        else:
            require_number("alpha", self.alpha, 0, ends="[)")
        require_number("l1_ratio", self.l1_ratio, 0, 1, ends="[]")

    @property
    def name(self) -> str:
        return {0: "ridge", 1: "lasso"}.get(self.l1_ratio, "elastic net")  # type: ignore[call-overload]

    def strengths(self, alpha: float, scale: Array) -> tuple[Array, Array]:
        """The weights on |w| and on w²/2, for columns of the given scale."""
        return alpha * self.l1_ratio * scale, alpha * (1 - self.l1_ratio) * scale**2


@dataclass(frozen=True)
class Ridge(ElasticNet):
    """Shrinks every coefficient toward zero."""

    l1_ratio: float = field(default=0.0, init=False, repr=False)


@dataclass(frozen=True)
class Lasso(ElasticNet):
    """Sets the coefficients of the least useful columns to exactly zero."""

    l1_ratio: float = field(default=1.0, init=False, repr=False)
