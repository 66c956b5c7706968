"""Loops that neither NumPy nor SciPy has, compiled by Numba. Importing it takes half a second."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numba

from slopewise.arrays import Array


def compiled(loop: Callable[..., None], **options: Any) -> Callable[..., None]:
    """`loop` by Numba, free of the interpreter lock, and cached on disk where it can be."""
    try:
        return numba.njit(cache=True, nogil=True, **options)(loop)
    except RuntimeError:  # there is no folder that it may write to
        return numba.njit(nogil=True, **options)(loop)


@compiled
def add_half_gram(data: Array, indices: Array, starts: Array, weights: Array, half: Array) -> None:
    """Adds to `half` what, with its transpose, is X'WX of a CSR matrix."""
    for row in range(len(weights)):
        entries = slice(starts[row], starts[row + 1])
        values = data[entries]
        columns = indices[entries]
        for first in range(len(values)):
            scaled = weights[row] * values[first]
            if scaled == 0:
                continue
            half_row = half[columns[first]]
            half_row[columns[first]] += 0.5 * scaled * values[first]
            for second in range(first + 1, len(values)):
                # An unsigned index spares Numba the test for one that counts from the end.
                half_row[numba.uint64(columns[second])] += scaled * values[numba.uint64(second)]
