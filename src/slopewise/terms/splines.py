"""`curve(x)`: a penalised linear spline, of straight pieces between knots.

Its parameters are its heights at the knots, so a row has two features that are not zero.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from slopewise.arrays import Array
from slopewise.errors import InputError
from slopewise.spec.expressions import Call
from slopewise.terms.base import Entry, Inputs, Spell, Term, Training
from slopewise.terms.factors import only_column
from slopewise.terms.inputs import Cells

#: In a product, a curve has at most this many knots.
PRODUCT_KNOTS = 7
#: No curve that a file holds may have more.
MOST_KNOTS = 1000


@dataclass(frozen=True)
class Spline(Term):
    function = "curve"

    column: str
    knots: tuple[float, ...]
    #: Whether the first knot has a parameter. If not, its height is 0, and the intercept serves.
    full: bool = False

    @classmethod
    def learn(cls, call: Call, training: Training) -> Spline:
        column = only_column(call)
        if training.inputs[column].levels:
            raise InputError(f'The term "{call.name}" needs numbers, but "{column}" holds text.')
        return cls(column, training.knots[column])

    def in_product(self) -> Spline:
        count = min(len(self.knots), PRODUCT_KNOTS)
        places = np.linspace(0, len(self.knots) - 1, count).round().astype(int)
        return Spline(self.column, tuple(self.knots[place] for place in places), full=True)

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def width(self) -> int:
        return len(self.knots) if self.full else len(self.knots) - 1

    def spelled(self, spell: Spell) -> str:
        return f"curve({spell(self.column)})"

    def feature_names(self, inputs: Inputs) -> list[str]:
        return [f"{self.name}[{knot:.6g}]" for knot in self.knots[-self.width :]]

    def entries(self, cells: Cells) -> list[Entry]:
        count = len(self.knots)
        position = np.interp(cells[self.column], self.knots, np.arange(count, dtype=float))
        np.fmax(position, 0, out=position)  # a row that is left out may hold NaN
        below = np.minimum(position.astype(np.int32), count - 2)
        position -= below
        if not self.full:
            below -= 1  # so that the first knot has the place NO_FEATURE
        return [Entry(below, 1 - position), Entry(below + 1, position)]

    @property
    def is_curve(self) -> bool:
        return True

    @property
    def is_smooth(self) -> bool:
        return True

    def penalties(self) -> list[Array]:
        """On the steps between heights, which shrinks the curve to nothing; and on the changes of
        slope, which shrinks it to a line.

        A change of slope is taken over the shorter of its two pieces, so that an outlier's long
        piece is free to level off.
        """
        steps = np.diff(np.eye(len(self.knots)), axis=0)[:, -self.width :]
        widths = np.diff(self.knots)
        slopes = steps / widths[:, None]
        bends = np.diff(slopes, axis=0) * np.minimum(widths[1:], widths[:-1])[:, None]
        return [differences.T @ differences for differences in (steps, bends) if len(differences)]

    def check(self, inputs: Inputs) -> bool:
        ascending = bool((np.diff(self.knots) > 0).all())
        return super().check(inputs) and ascending and 2 <= len(self.knots) <= MOST_KNOTS
