"""Batched trilinear sampling from encoded volumes of different shapes, on any device."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import torch
from torch import Tensor

from nodulecast.imaging.volume import Array
from nodulecast.models.tensors import to_tensor

_PATCH_SIZE = 32
_PATCH_CENTRE_SPACING_MM = 0.8
_PATCH_HALF_WIDTH_MM = 28.0
_MAX_UNSCALED_RADIUS_MM = 10.0
_MAX_PATCH_SCALE = 4.0


class VolumeStore:
    """uint8 volumes in one flat tensor. Positions are (z, y, x) in mm from the centre of voxel (0, 0, 0)."""

    def __init__(self, arrays: Sequence[Array], spacings_mm: Sequence[Array], device: torch.device) -> None:
        shapes = np.array([array.shape for array in arrays])
        sizes = shapes.prod(axis=1)
        strides = np.stack([shapes[:, 1] * shapes[:, 2], shapes[:, 2], np.ones_like(sizes)], axis=1)
        corner_offsets = (strides * (shapes > 1)) @ np.array(list(product((0, 1), repeat=3))).T
        self._voxels = to_tensor(np.concatenate([array.ravel() for array in arrays]), device, np.uint8)
        self._corner_starts = to_tensor((sizes.cumsum() - sizes)[:, None] + corner_offsets, device, np.int64)
        self._strides = to_tensor(strides, device, np.int64)
        self._last_indices = to_tensor(shapes - 1, device)
        self._spacings_mm = to_tensor(np.array(spacings_mm), device)

    def sample_points(self, volume_indices: Tensor, positions_mm: Tensor) -> tuple[Tensor, Tensor]:
        """Interpolate volume `volume_indices[i]` at `positions_mm[i]`, which is (batch, 3, point).

        Returns:
            The values, and whether each position is inside its volume; both are (batch, point).
        """
        indices = positions_mm / self._spacings_mm[volume_indices, :, None]
        last_indices = self._last_indices[volume_indices, :, None]
        clamped = indices.clamp(min=0).minimum(last_indices)
        is_inside = (indices - clamped).abs().amax(dim=1) <= 0.5
        lower = clamped.minimum((last_indices - 1).clamp(min=0)).long()
        fractions = clamped - lower
        flat_indices = (lower * self._strides[volume_indices, :, None]).sum(dim=1, keepdim=True)
        values = self._voxels[flat_indices + self._corner_starts[volume_indices, :, None]].float()
        for axis in range(3):
            lower_values, upper_values = values.chunk(2, dim=1)
            values = lower_values.lerp(upper_values, fractions[:, axis, None])
        return values[:, 0], is_inside


def build_regular_grid(size: int, spacing_mm: float, device: torch.device) -> Tensor:
    """Return the offsets of a cube of `size`³ voxels from its centre, as (3, z, y, x) in mm."""
    return _expand_axis((torch.arange(size, device=device) - (size - 1) / 2) * spacing_mm)


def build_patch_grid(device: torch.device) -> Tensor:
    """Return the offsets of the classifier's patch, as (3, z, y, x) in mm.

    The spacing grows from 0.8 mm at the centre to 3.6 mm at the faces, so that one small patch holds both the
    margin of a 4 mm nodule and the course of the vessels around it.
    """
    last_step = (_PATCH_SIZE - 1) / 2
    steps = torch.arange(_PATCH_SIZE, device=device) - last_step
    cubic_mm = _PATCH_HALF_WIDTH_MM - _PATCH_CENTRE_SPACING_MM * last_step
    return _expand_axis(_PATCH_CENTRE_SPACING_MM * steps + cubic_mm * (steps / last_step) ** 3)


def compute_patch_scales(radii_mm: Tensor) -> Tensor:
    """Return the factor on the patch grid that keeps a large candidate inside the patch."""
    return (radii_mm / _MAX_UNSCALED_RADIUS_MM).clamp(1, _MAX_PATCH_SCALE)


def _expand_axis(offsets_mm: Tensor) -> Tensor:
    return torch.stack(torch.meshgrid(offsets_mm, offsets_mm, offsets_mm, indexing="ij"))
