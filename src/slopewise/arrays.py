"""Array types, and the few calls that differ between NumPy and CuPy.

Everything else is written for NumPy, whose functions dispatch to CuPy arrays by themselves.
"""

from __future__ import annotations

import math
import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

EPSILON = sys.float_info.epsilon
#: Added to a number that may be 0, so that it can divide or have a logarithm.
TINY = 1e-300
#: log(x) is taken as log(2x) − LOG_2 where x is often near 1. Libraries take logarithms there by a
#: branch that doubles their time.
LOG_2 = math.log(2)
_ONES = np.ones(1024)


def on_gpu(array: object) -> bool:
    return "cupy" in sys.modules and isinstance(array, sys.modules["cupy"].ndarray)


def array_module(array: object) -> Any:
    """NumPy or CuPy, whichever makes new arrays on the device that holds `array`.

    NumPy's `like=` would do the same, but it passes on keywords that CuPy does not take.
    """
    return sys.modules["cupy"] if on_gpu(array) else np


def to_device_of(array: Array, other: Array) -> Array:
    """`array`, on the device that holds `other`."""
    return array if type(other) is np.ndarray else sys.modules["cupy"].asarray(array)


def row_sums(values: Array) -> Array:
    """The sum along the last axis, in the forms that are not fifty times slower on a GPU."""
    if type(values) is np.ndarray:
        length = values.shape[-1]  # on a short row, a reduction takes longer to set up than to run
        return np.dot(values, _ONES[:length]) if length <= len(_ONES) else np.add.reduce(values, -1)
    if values.ndim == 1 or len(values) == 1:
        return values.sum().reshape(values.shape[:-1])
    return values @ np.ones_like(values[0], float)


def to_host(value: Any) -> Any:
    """A NumPy copy of a CuPy array, or of each in a tuple or list. Anything else as it is."""
    if "cupy" not in sys.modules:
        return value
    if type(value) in (tuple, list):
        return type(value)(map(to_host, value))
    return value.get()[()] if on_gpu(value) else value


def quantile(values: Array, weights: Array | None, q: float) -> float:
    """The smallest value with a share `q` of the weight at or below it."""
    q *= 1 - 1e-12  # so that rounding in the weights cannot step past an exact share
    if weights is None:
        place = max(int(np.ceil(q * len(values))) - 1, 0)
        return float(np.partition(values, place)[place])
    return float(np.quantile(values, q, weights=weights, method="inverted_cdf"))
