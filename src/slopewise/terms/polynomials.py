"""`poly(x, degree)`: polynomials that are orthonormal on the training rows, as R's are."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from slopewise.arrays import Array
from slopewise.errors import InputError
from slopewise.spec.expressions import Call, Constant, Expression, constant_number
from slopewise.spec.variables import MAX_POWER
from slopewise.terms.base import Entry, Inputs, Spell, Term, Training
from slopewise.terms.inputs import Cells
from slopewise.terms.numbers import Computed
from slopewise.terms.scaling import sums_over, with_scales

#: If the next polynomial is this much shorter than x·p, it is rounding: x has too few values.
VANISHED = 1e-10


@dataclass(frozen=True)
class Polynomial(Term):
    """By the three-term recurrence (Stieltjes), from p₀ = 1/b₀:

    bₖ₊₁·pₖ₊₁ = (x − aₖ)·pₖ − bₖ·pₖ₋₁,   aₖ = Σ x·pₖ²,   and bₖ₊₁ such that Σ pₖ₊₁² = 1.
    """

    function = "poly"

    written: Expression
    variable: Term
    degree: int
    #: The aₖ and the bₖ. Both are empty for `raw = TRUE`, whose features are the powers of x.
    centres: tuple[float, ...] = ()
    norms: tuple[float, ...] = ()

    @classmethod
    def learn(cls, call: Call, training: Training) -> Polynomial:
        argument, degree, raw = _arguments(call)
        if any(training.inputs[name].levels for name in argument.columns):
            raise InputError(f'The term "{call.name}" needs numbers, but its column holds text.')
        term = cls(call, Computed.of(argument, training), degree)
        if raw:
            return term
        x = with_scales(argument, training.all_rows, training.types)
        sums = partial(sums_over, training.all_rows, x)
        (count,) = sums(lambda x: [np.ones_like(x)])
        term = replace(term, norms=(math.sqrt(count),))
        for _ in range(degree):
            (centre,) = sums(term._moment)
            term = replace(term, centres=(*term.centres, float(centre)))
            square, before = sums(term._next_squares)
            if not square > VANISHED**2 * before:
                raise InputError(f'"{call.name}" needs more distinct values than its degree.')
            term = replace(term, norms=(*term.norms, math.sqrt(square)))
        return term

    def _polynomials(self, x: Array) -> list[Array]:
        """p₋₁ = 0, p₀, and so on as far as the norms are known."""
        found = [np.zeros_like(x), np.full_like(x, 1 / self.norms[0])]
        for k, norm in enumerate(self.norms[1:]):
            found.append(((x - self.centres[k]) * found[-1] - self.norms[k] * found[-2]) / norm)
        return found

    def _moment(self, x: Array) -> list[Array]:
        return [x * self._polynomials(x)[-1] ** 2]

    def _next_squares(self, x: Array) -> list[Array]:
        *_, previous, last = self._polynomials(x)
        raised = (x - self.centres[-1]) * last
        return [(raised - self.norms[-1] * previous) ** 2, raised**2]

    @property
    def columns(self) -> tuple[str, ...]:
        return self.variable.columns

    @property
    def width(self) -> int:
        return self.degree

    def spelled(self, spell: Spell) -> str:
        return self.written.spelled(spell)

    def entries(self, cells: Cells) -> list[Entry]:
        x = np.asarray(self.variable.entries(cells)[0].value, float)
        if self.norms:
            features = self._polynomials(x)[2:]
        else:
            features = [x**power for power in range(1, self.degree + 1)]
        return [Entry(place, values) for place, values in enumerate(features)]

    @property
    def has_pole(self) -> bool:
        return self.variable.has_pole

    def check(self, inputs: Inputs) -> bool:
        lengths = len(self.centres), len(self.norms)
        shaped = lengths in ((0, 0), (self.degree, self.degree + 1)) and all(self.norms)
        return shaped and 1 <= self.degree <= MAX_POWER and self.variable.check(inputs)


def _arguments(call: Call) -> tuple[Expression, int, bool]:
    options = dict(call.keywords)
    raw = options.pop("raw", Constant(False))
    degrees = [*call.arguments[1:], *([options.pop("degree")] if "degree" in options else [])]
    degree = constant_number(degrees[0]) if degrees else 1
    is_flag = isinstance(raw, Constant) and isinstance(raw.value, bool)
    if options or degrees[1:] or not (call.arguments and is_flag and degree):
        raise InputError(
            f'Cannot read "{call.name}". Write poly(x, 2) or poly(x, 2, raw = TRUE), of one column.'
        )
    if degree not in range(1, MAX_POWER + 1):
        raise InputError(f'The degree of "{call.name}" must be from 1 to {MAX_POWER}.')
    return call.arguments[0], int(degree), raw.text in ("TRUE", "T")
