"""Loops that neither NumPy nor SciPy has, compiled by Numba. Importing it takes half a second."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numba

from slopewise.arrays import Array


def compiled(loop: Callable[..., None], **options: Any) -> Callable[..., None]:
    try:
        return numba.njit(cache=True, nogil=True, **options)(loop)
    except RuntimeError:  # there is no folder that it may write to
        return numba.njit(nogil=True, **options)(loop)


@compiled
def add_half_gram(data: Array, indices: Array, starts: Array, weights: Array, half: Array) -> None:
    """Adds to `half` what, with its transpose, is X'WX of a CSR matrix."""
    for row in range(len(weights)):
        values, places = data[starts[row] : starts[row + 1]], indices[starts[row] : starts[row + 1]]
        for first in range(len(values)):
            scaled, line = weights[row] * values[first], half[places[first]]
            if scaled:
                line[places[first]] += 0.5 * scaled * values[first]
                for second in range(first + 1, len(values)):
                    line[numba.uint64(places[second])] += scaled * values[numba.uint64(second)]
