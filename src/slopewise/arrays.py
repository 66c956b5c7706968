"""Array types, and the few calls that differ between NumPy and CuPy.

Everything else is written for NumPy, whose functions dispatch to CuPy arrays by themselves.
"""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]

EPSILON = sys.float_info.epsilon
FLOAT_BYTES = 8
#: Added to a number that may be 0, so that it can divide or have a logarithm.
TINY = 1e-300
#: log(x) is taken as log(2x) − LOG_2 where x is often near 1. Libraries take logarithms there by a
#: branch that doubles their time.
LOG_2 = math.log(2)
#: A row up to this long is summed as a product with ones, since a reduction would take longer to
#: set up than to run.
_ONES = np.ones(1024)
#: A quantile's share is lowered by this part of itself, so that rounding in the weights cannot
#: step past a value that has exactly that share.
SHARE_ROUNDING = 1e-12


def on_gpu(array: object) -> bool:
    return "cupy" in sys.modules and isinstance(array, sys.modules["cupy"].ndarray)


def array_module(array: object) -> Any:
    """NumPy or CuPy, whichever makes new arrays on the device that holds `array`.

    NumPy's `like=` would do the same, but it passes on keywords that CuPy does not take.
    """
    if on_gpu(array):
        return sys.modules["cupy"]
    return np


def to_device_of(array: Array, other: Array) -> Array:
    """`array`, on the device that holds `other`."""
    if type(other) is np.ndarray:
        return array
    return sys.modules["cupy"].asarray(array)


def row_sums(values: Array) -> Array:
    """The sum along the last axis, in the forms that are not fifty times slower on a GPU."""
    if type(values) is np.ndarray:
        length = values.shape[-1]
        if length <= len(_ONES):
            return np.dot(values, _ONES[:length])
        return np.add.reduce(values, -1)
    if values.ndim == 1 or len(values) == 1:
        return values.sum().reshape(values.shape[:-1])
    return values @ np.ones_like(values[0], float)


def to_host(value: Any) -> Any:
    """A NumPy copy of a CuPy array, or of each in a tuple or list. Anything else as it is."""
    if "cupy" not in sys.modules:
        return value
    if type(value) in (tuple, list):
        return type(value)(map(to_host, value))
    if on_gpu(value):
        return value.get()[()]  # the empty index turns an array without axes into a number
    return value


def quantile(values: Array, weights: Array | None, q: float) -> float:
    """The smallest value with a share `q` of the weight at or below it."""
    q *= 1 - SHARE_ROUNDING
    if weights is None:
        place = max(math.ceil(q * len(values)) - 1, 0)
        return float(np.partition(values, place)[place])
    return float(np.quantile(values, q, weights=weights, method="inverted_cdf"))
