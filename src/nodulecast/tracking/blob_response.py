"""A filter that responds to a small nodule, and not to a vessel or the chest wall."""

import numpy as np
from scipy import ndimage

from nodulecast.imaging.volume import Array

_RADII_MM = (3.0, 4.5, 6.0)
_DIRECTION_COUNT = 64


def compute_blob_response(image: Array, mask_array: Array, voxel_mm: float) -> Array:
    """Return, for each voxel x of `mask_array`, max over r of min over u of I(x) - (I(x + ru) + I(x - ru)) / 2.

    The unit vectors u cover a hemisphere, and r is in `_RADII_MM`. A tube or a plane is constant along some u, so its
    response is 0. The end of a tube gives half of its contrast, and a small isolated sphere all of it.
    """
    indices, directions = np.argwhere(mask_array).T[:, :, None], _list_directions()[:, None]
    responses = []
    for radius_mm in _RADII_MM:
        ahead, behind = (
            ndimage.map_coordinates(image, indices + step / voxel_mm * directions, order=1, mode="nearest")
            for step in (radius_mm, -radius_mm)
        )
        responses.append(image[mask_array] - (ahead + behind).max(axis=1) / 2)
    return np.asarray(np.max(responses, axis=0))


def _list_directions() -> Array:
    """Return a Fibonacci lattice on the upper hemisphere, with shape (3, `_DIRECTION_COUNT`)."""
    steps = np.arange(_DIRECTION_COUNT) + 0.5
    heights, azimuths = steps / _DIRECTION_COUNT, steps * np.pi * (3 - np.sqrt(5))
    radii = np.sqrt(1 - heights**2)
    return np.stack([heights, radii * np.cos(azimuths), radii * np.sin(azimuths)])
