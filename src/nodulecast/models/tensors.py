"""The only crossing between NumPy and torch.

Slicer on macOS has torch 2.2 beside NumPy 2, where `torch.from_numpy` and `Tensor.numpy` fail and DLPack works.
"""

import numpy as np
import torch
from numpy.typing import ArrayLike, DTypeLike

from nodulecast.imaging.volume import Array


def to_tensor(
    values: ArrayLike, device: torch.device | None = None, dtype: DTypeLike | None = np.float32
) -> torch.Tensor:
    """Convert to a tensor of `dtype`; None keeps the array's. On the CPU it may share the array's memory."""
    array = np.require(values, dtype, ["C", "W"])
    # NumPy calls an array contiguous whatever the strides of its axes of length 1, and torch aborts on negative ones.
    if any(stride < 0 for stride in array.strides):
        array = array.copy()
    return torch.from_dlpack(array).to(device)


def allocate_tensor(shape: tuple[int, ...], device: torch.device | None = None) -> torch.Tensor:
    """Return an uninitialised float32 tensor. NumPy requests huge pages, which makes the first write much faster."""
    if device is None or device.type == "cpu":
        return to_tensor(np.empty(shape, np.float32))
    return torch.empty(shape, device=device)


def to_array(tensor: torch.Tensor) -> Array:
    """Convert to a writable array. It may share a CPU tensor's memory."""
    return np.require(np.from_dlpack(tensor.detach().cpu()), requirements="W")
