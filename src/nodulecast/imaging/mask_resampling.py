"""Moving a boolean mask to another grid without changing its volume."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from nodulecast.imaging.volume import Array, Box, Volume, find_bounding_box, select_top_voxels

_ALIGNMENT_TOLERANCE = 0.02  # voxels


def resample_mask(mask: Volume, grid: Volume) -> tuple[Box, Array]:
    """Resample `mask` onto `grid`, keeping its volume to the nearest voxel as far as it lies within `grid`.

    Returns:
        A box of `grid` that holds the mask, and the mask's boolean array in that box.
    """
    mask = mask.crop(find_bounding_box(mask.array) or (slice(0, 1),) * 3)
    corner_indices = grid.to_indices(mask.get_corners())
    start = np.round(corner_indices[0] + 0.5).astype(int)
    stop = start + mask.shape
    expected_indices = np.array(np.meshgrid(*zip(start, stop, strict=True), indexing="ij")).reshape(3, 8).T - 0.5
    if np.abs(corner_indices - expected_indices).max() < _ALIGNMENT_TOLERANCE:
        lower = np.clip(start, 0, grid.shape)
        upper = np.clip(stop, lower, grid.shape)
        source_box = tuple(map(slice, np.maximum(lower - start, 0), np.maximum(upper - start, 0)))
        return tuple(map(slice, lower.tolist(), upper.tolist())), mask.array[source_box].astype(bool, copy=False)

    lower, upper = corner_indices.min(axis=0), corner_indices.max(axis=0)
    box = grid.get_box_around((lower + upper) / 2, ((upper - lower) / 2 + 1) * grid.spacing)
    # A mask that is finer than the grid is averaged over each voxel, not sampled at its centre.
    voxel_ratios = np.abs(grid.axis_vectors @ np.linalg.inv(mask.axis_vectors)).max(axis=0)
    radii = np.maximum(np.round(voxel_ratios).astype(int), 1) // 2
    padded = np.pad(mask.array.astype(np.float32), [(radius, radius) for radius in radii])
    averaged = ndimage.uniform_filter(padded, 2 * radii + 1, mode="constant")
    soft_mask = Volume(averaged, mask.to_points(-radii), mask.axis_vectors).resample_onto(grid.crop(box), outside=0.0)
    voxel_count = round(mask.measure_nonzero_mm3() / grid.voxel_mm3)
    return box, select_top_voxels(soft_mask.array, voxel_count)


def pack_label_layers(masks: Sequence[Volume], grid: Volume) -> tuple[list[Array], list[int]]:
    """Draw mask `i` with the label `i + 1` on `grid`, in the first layer in which it overlaps no other mask.

    Returns:
        The layers, at least one, and the index of each mask's layer.
    """
    dtype = np.min_scalar_type(len(masks))
    layers, layer_indices = [np.zeros(grid.shape, dtype)], []
    for label, mask in enumerate(masks, start=1):
        box, mask_array = resample_mask(mask, grid)
        free_indices = [index for index, layer in enumerate(layers) if not layer[box][mask_array].any()]
        if not free_indices:
            layers.append(np.zeros(grid.shape, dtype))
        layer_indices.append(free_indices[0] if free_indices else len(layers) - 1)
        layers[layer_indices[-1]][box][mask_array] = label
    return layers, layer_indices
