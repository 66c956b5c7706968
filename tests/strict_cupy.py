"""A stand-in for CuPy on machines without a card.

Its arrays compute with NumPy but, like CuPy's, refuse to mix with NumPy's own or to turn into them
unasked. They offer only the functions, methods and parameters that fixtures/cupy.json records of
the real CuPy. So it shows an array on the wrong device and a call that CuPy would refuse, and
nothing about kernels or speed.
"""

import json
from pathlib import Path

import numpy as np

REAL = json.loads((Path(__file__).parent / "fixtures/cupy.json").read_text())
UFUNC_OPTIONS = {"out", "dtype", "casting"}
REDUCTION_OPTIONS = {"out", "dtype", "axis", "keepdims"}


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
    if not isinstance(value, np.ndarray | np.generic):
        return value
    if value.dtype.kind not in "biufc":
        raise TypeError(f"The device holds no {value.dtype} values.")
    return ndarray(np.asarray(value))


def _require_accepted(name, parameters, positional, options):
    if parameters is None:
        return
    names = parameters.split()
    named = [word for word in names if not word.startswith("*")]
    takes_any_keyword = any(word.startswith("**") for word in names)
    takes_any_number = any(word.count("*") == 1 for word in names)
    if not takes_any_keyword and set(options) - set(named):
        raise TypeError(f"CuPy's {name} has no parameter among {set(options) - set(named)}.")
    if not takes_any_number and positional > len(named):
        raise TypeError(f"CuPy's {name} takes at most {len(named)} arguments.")


def _call(name, function, inputs, options):
    _require_accepted(name, REAL["functions"][name], len(inputs), options)
    return _wrap(function(*_unwrap(inputs), **_unwrap(options)))


class ndarray(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, held):
        self.held = held

    def get(self):
        return self.held.copy()

    def __array__(self, *_, **__):
        raise TypeError("An array on the device was turned into a NumPy array without `get`.")

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        if ufunc.__name__ not in REAL["ufuncs"]:
            return NotImplemented
        if method != "__call__" and ufunc not in (np.add, np.multiply):
            return NotImplemented
        if set(options) - (UFUNC_OPTIONS if method == "__call__" else REDUCTION_OPTIONS):
            raise TypeError(f"CuPy's {ufunc.__name__} does not take {set(options)}.")
        return _wrap(getattr(ufunc, method)(*_unwrap(inputs), **_unwrap(options)))

    def __array_function__(self, function, _, inputs, options):
        name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
        if name not in REAL["functions"]:
            return NotImplemented
        return _call(name, function, inputs, options)

    def __getattr__(self, name):
        if name not in REAL["members"]:
            raise AttributeError(name)
        found = getattr(self.held, name)
        if not callable(found):
            return _wrap(found)

        def method(*inputs, **options):
            _require_accepted(name, REAL["members"][name], 1 + len(inputs), options)
            return _wrap(found(*_unwrap(inputs), **_unwrap(options)))

        return method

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
    return values if isinstance(values, ndarray) else _wrap(np.array(values))


def is_available():
    return True


def __getattr__(name):
    """Every other function of the module, such as `ones`."""
    if name not in REAL["functions"]:
        raise AttributeError(name)
    return lambda *inputs, **options: _call(name, getattr(np, name), inputs, options)
