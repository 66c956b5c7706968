"""Getting arrays onto the GPU, and off other libraries' tensors."""

from __future__ import annotations

from typing import Any

import numpy as np

from slopewise.arrays import Array
from slopewise.errors import InputError, import_extra


def cupy() -> Any:
    """CuPy, once it is known to see a card."""
    module = import_extra("cupy", "gpu")
    if not module.is_available():
        raise InputError('No CUDA GPU was found. Use device="cpu".')
    return module


def from_tensor(tensor: Any) -> Array:
    """A PyTorch tensor as a NumPy or CuPy array that shares its memory."""
    tensor = tensor.detach()
    if str(tensor.dtype) == "torch.bfloat16":  # neither library has this type
        tensor = tensor.float()
    return cupy().from_dlpack(tensor) if tensor.is_cuda else np.from_dlpack(tensor.cpu())
