"""Sparse arrays whose indices have been checked.

SciPy's products and the Numba loops trust their indices, so one that is out of range corrupts
memory. Every sparse array that is assembled from indices, or comes from the user, is made here.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from slopewise.arrays import Array
from slopewise.errors import InputError


def require_in_range(indices: Array, size: int) -> None:
    """Raise unless 0 ≤ index < size. Read as unsigned, a negative index is a huge one."""
    unsigned = indices.view(f"u{indices.dtype.itemsize}")
    if unsigned.size and unsigned.max() >= size:
        raise IndexError(f"an index lies outside the {size:,} rows or columns")


def csr_array(data: Array, indices: Array, row_starts: Array, shape: tuple[int, int]) -> Any:
    from scipy import sparse

    require_in_range(indices, shape[1])
    return sparse.csr_array((data, indices, row_starts), shape)


def indicator_matrix(codes: Array, weights: Array | None, size: int) -> Any:
    """(size, rows), with each row's weight at its code. Times X, it sums X's rows by code."""
    from scipy import sparse

    require_in_range(codes, size)
    rows = len(codes)
    if weights is None:
        weights = np.ones(rows)
    return sparse.csc_array((weights, codes, np.arange(rows + 1)), (size, rows))


def users_matrix(matrix: Any) -> Any:
    """A user's SciPy matrix in canonical CSR form. The original is left as it is."""
    from scipy import sparse

    try:
        matrix = _validated(matrix)
        if matrix.ndim == 1:
            matrix = matrix.reshape(-1, 1)
        converted = sparse.csr_array(matrix)
        if matrix.format not in ("csr", "csc", "coo"):
            require_in_range(converted.indices, converted.shape[1])
    except (ValueError, IndexError) as error:
        raise InputError(f"The sparse matrix is malformed: {error}. Build it again.") from error
    if not converted.has_canonical_format:
        converted = converted.copy()
        converted.sum_duplicates()
    return converted


def _validated(matrix: Any) -> Any:
    """The same arrays in a new object, whose constructor checks their lengths."""
    if matrix.format == "coo":  # this one checks the indices too
        return type(matrix)((matrix.data, matrix.coords), matrix.shape)
    if matrix.format not in ("csr", "csc", "bsr"):
        return matrix
    twin = type(matrix)((matrix.data, matrix.indices, matrix.indptr), matrix.shape)
    if (np.diff(twin.indptr) < 0).any():
        raise ValueError("its index pointers decrease")
    if matrix.format == "bsr":
        twin.check_format(full_check=True)
    elif matrix.format == "csc":
        require_in_range(twin.indices, twin.shape[0])
    else:
        require_in_range(twin.indices, twin.shape[-1])
    return twin
