"""The second derivative of each row's loss, which weighs that row in a Hessian."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.losses import Loss


@dataclass(frozen=True, eq=False)
class Curvature:
    """That at `theta`, or without a `theta` one `constant` for all rows.

    It holds no rows, so it can be sent to wherever they are.
    """

    loss: Loss
    theta: Array | None
    damping: float = 0.0
    constant: float = 0.0

    def __call__(self, block: Block, keep: bool = True) -> Any:
        """The values for a block. Without `keep`, it leaves the block's cached scores alone."""
        if self.theta is None:
            return self.constant
        scores, _, slope = block.evaluate(self.loss, self.theta, keep)
        if self.damping:
            return self.loss.damped_curvature(scores, block.y, slope, self.damping)
        return self.loss.curvature(scores, block.y, slope)

    def times(self, values: Any, change: Array) -> Array:
        """The change of the slopes for a `change` of the scores, given this block's `values`."""
        if self.theta is None:
            return values * change
        return self.loss.hessian_product(values, change)
