"""A stand-in for CuPy on machines without a card.

Its arrays compute with NumPy but, like CuPy's, refuse to mix with NumPy's own or to turn into them
unasked. So it shows an array on the wrong device, and nothing about kernels or speed.
"""

import numpy as np


def _unwrap(value, strict=True):
    if isinstance(value, list | tuple):
        return type(value)(_unwrap(item, strict) for item in value)
    if isinstance(value, dict):
        return {key: _unwrap(item, strict) for key, item in value.items()}
    if strict and isinstance(value, np.ndarray):
        raise TypeError("A NumPy array was mixed with one on the device.")
    return value.held if isinstance(value, ndarray) else value


def _wrap(value):
    if isinstance(value, list | tuple):
        return type(value)(map(_wrap, value))
    return ndarray(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


class ndarray(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, held):
        self.held = held

    def get(self):
        return self.held.copy()

    def __array__(self, *_, **__):
        raise TypeError("An array on the device was turned into a NumPy array without `get`.")

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        if method != "__call__" and ufunc not in (np.add, np.multiply):
            return NotImplemented
        return _wrap(getattr(ufunc, method)(*_unwrap(inputs), **_unwrap(options)))

    def __array_function__(self, function, _, inputs, options):
        return _wrap(function(*_unwrap(inputs), **_unwrap(options)))

    def __getattr__(self, name):
        if name.startswith("__") or name == "held":
            raise AttributeError(name)
        found = getattr(self.held, name)
        if not callable(found):
            return _wrap(found)
        return lambda *inputs, **options: _wrap(found(*_unwrap(inputs), **_unwrap(options)))

    def __getitem__(self, key):
        return _wrap(self.held[_unwrap(key, strict=False)])

    def __setitem__(self, key, value):
        self.held[_unwrap(key, strict=False)] = _unwrap(value)

    def __iter__(self):
        return map(_wrap, self.held)

    def __len__(self):
        return len(self.held)

    def __bool__(self):
        return bool(self.held)

    def __float__(self):
        return float(self.held)

    def __int__(self):
        return int(self.held)


def asarray(values):
    return values if isinstance(values, ndarray) else ndarray(np.array(values))


def is_available():
    return True
