"""Synthetic noise: one field that matches a scan's, and one of rays from which TextureNet draws a margin's detail."""

from functools import cache

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from nodulecast.imaging.volume import Array
from nodulecast.models.tensors import to_tensor

_TILE_SHAPE = (16, 64, 64)
_CORRELATION_SIGMAS = (0.3, 0.5, 0.65, 0.8, 1.0, 1.3)  # in pixels
_RAY_TILE_SIZE = 64
_RAY_CELL_MM, _RAY_SIGMA_CELLS = 0.3, 2.0


def measure_noise(hu: Array, region: Array, lag: int = 1) -> float:
    """Return the median absolute in-plane second difference in `region`, which is insensitive to edges.

    Args:
        lag: the distance between the differenced pixels.
    """
    differences = []
    for planes, plane_region in ((hu, region), (hu.swapaxes(1, 2), region.swapaxes(1, 2))):
        middle = slice(lag, -lag)
        curvature = planes[..., 2 * lag :] - 2 * planes[..., middle] + planes[..., : -2 * lag]
        differences.append(np.abs(curvature[plane_region[..., middle]]))
    values = np.concatenate(differences)
    return float(np.median(values)) if values.size else 0.0


def synthesize_noise(hu: Array, region: Array, shape: tuple[int, ...]) -> Array:
    """Return a deterministic noise field of `shape` with the amplitude and correlation of `hu` in `region`."""
    fine_noise, coarse_noise = measure_noise(hu, region), measure_noise(hu, region, lag=2)
    tiles = [_make_tile(sigma) for sigma in _CORRELATION_SIGMAS]
    errors = [abs(tile_fine / tile_coarse * coarse_noise - fine_noise) for _, tile_fine, tile_coarse in tiles]
    tile, tile_fine, _ = tiles[int(np.argmin(errors))]
    repeat_counts = [-(-size // period) for size, period in zip(shape, _TILE_SHAPE, strict=True)]
    return np.tile(tile * (fine_noise / tile_fine), repeat_counts)[tuple(map(slice, shape))]


def synthesize_rays(shape: tuple[int, ...], centre_index: Array, spacing: Array, radius_mm: float) -> Tensor:
    """Return deterministic standard normal noise that depends only on the direction from `centre_index`.

    Scaling about that point leaves it unchanged, so all frames share it. At `radius_mm`, a ray is about 1.5 mm wide.
    """
    indices = np.indices(shape, sparse=True)
    offsets_mm = [to_tensor((indices[axis] - centre_index[axis]) * spacing[axis]) for axis in range(3)]
    z, y, x = offsets_mm
    cells_per_mm = (z**2 + (y**2 + x**2 + 1e-6)).rsqrt_().mul_(radius_mm / _RAY_CELL_MM)
    flat_indices = torch.zeros(shape, dtype=torch.int32)
    for axis_offsets_mm in offsets_mm:
        cells = (axis_offsets_mm * cells_per_mm).floor_().int().bitwise_and_(_RAY_TILE_SIZE - 1)
        flat_indices = cells.add_(flat_indices, alpha=_RAY_TILE_SIZE)
    return to_tensor(_make_ray_tile()).index_select(0, flat_indices.flatten()).view(shape)


@cache
def _make_ray_tile() -> Array:
    """Return a flattened cube of smooth, periodic noise."""
    white_noise = np.random.default_rng(1).standard_normal((_RAY_TILE_SIZE,) * 3, np.float32)
    tile = ndimage.gaussian_filter(white_noise, _RAY_SIGMA_CELLS, mode="wrap")
    return np.ravel(tile / tile.std())


@cache
def _make_tile(sigma: float) -> tuple[Array, float, float]:
    """Return periodic noise, and its `measure_noise` at lags 1 and 2."""
    white_noise = np.random.default_rng(0).standard_normal(_TILE_SHAPE, np.float32)
    tile = ndimage.gaussian_filter(white_noise, (0, sigma, sigma), mode="wrap")
    region = np.ones(_TILE_SHAPE, bool)
    return tile, measure_noise(tile, region), measure_noise(tile, region, lag=2)
