"""Getting arrays onto the GPU, and off other libraries' tensors."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from slopewise.arrays import Array, on_gpu
from slopewise.errors import InputError, import_extra


def cupy() -> Any:
    """CuPy, once it is known to see a card."""
    module = import_extra("cupy", "gpu")
    if not module.is_available():
        raise InputError('No CUDA GPU was found. Use device="cpu".')
    return module


def is_on_card(data: Any) -> bool:
    """Whether it is a CuPy array or a CUDA tensor, or a dict of columns that holds one."""
    if isinstance(data, Mapping):
        return any(map(is_on_card, data.values()))
    return on_gpu(data) or (getattr(type(data), "is_cuda", False) and data.is_cuda)


def from_tensor(tensor: Any) -> Array:
    """A PyTorch tensor as a NumPy or CuPy array that shares its memory."""
    tensor = tensor.detach()
    if str(tensor.dtype) == "torch.bfloat16":  # neither library has this type
        tensor = tensor.float()
    if tensor.is_cuda:
        return cupy().from_dlpack(tensor)
    return np.from_dlpack(tensor.cpu())
