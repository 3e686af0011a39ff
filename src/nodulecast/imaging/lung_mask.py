"""A coarse lung mask with sides: the air in the body, closed over vessels, pleural nodules and the hila."""

from itertools import product
from weakref import WeakKeyDictionary

import numpy as np
from scipy import ndimage

from nodulecast.imaging.hounsfield import AIR_HU
from nodulecast.imaging.volume import Array, Volume, find_bounding_box

RIGHT_LUNG, LEFT_LUNG, UNDETERMINED_SIDE = 1, 2, 3

_SPACING_MM = 3.0
_MAX_LUNG_HU = -400.0
_MAX_ROOM_AIR_HU = -975.0
_MAX_GAS_HU = -930.0
_LUNG_BASE_PERCENTILE = 10
_MIN_CHEST_WIDTH_MM = 200.0
_MIN_COMPONENT_FRACTION = 0.05
_MIN_EXTERIOR_FRACTION = 0.1
_CLOSING_RADIUS_MM = 12.0
_EROSION_DEPTHS_MM = (3.5, 6.5, 9.5, 15.0, 21.0)
_MIN_LUNG_SEPARATION_MM = 70.0
_IN_PLANE_NEIGHBOURS = np.pad(ndimage.generate_binary_structure(2, 1)[None], ((1, 1), (0, 0), (0, 0)))

_lung_masks: WeakKeyDictionary[Volume, Volume] = WeakKeyDictionary()


def segment_lungs(volume: Volume) -> Volume:
    """Segment the lungs in a chest CT or any part of one. The result is cached for as long as `volume` lives.

    Args:
        volume: Hounsfield units, in any orientation and at any spacing.

    Returns:
        uint8 labels on a canonical grid of about 3 mm: `RIGHT_LUNG`, `LEFT_LUNG`, or `UNDETERMINED_SIDE` where
        the field of view is too small to show the side. The trachea is included. All are 0 if there is no lung.
    """
    if volume not in _lung_masks:
        _lung_masks[volume] = _compute_lung_labels(volume)
    return _lung_masks[volume]


def _compute_lung_labels(volume: Volume) -> Volume:
    coarse = _downsample_scan(volume.to_canonical())
    exterior_air = _find_exterior_air(coarse.array)
    air = (coarse.array < _MAX_LUNG_HU) & ~exterior_air
    field_of_view_mm = coarse.spacing[1:] * coarse.shape[1:]
    body_centre_x = None
    if field_of_view_mm.min() >= _MIN_CHEST_WIDTH_MM:
        body = ndimage.minimum_filter(coarse.array, (1, 3, 3)) > _MAX_LUNG_HU
        enclosed_air = _select_enclosed_components(air, body)
        shows_body_outline = body.any() and exterior_air.mean() > _MIN_EXTERIOR_FRACTION
        if enclosed_air.any() or shows_body_outline:
            air = _remove_abdominal_gas(coarse, enclosed_air)
            body_centre_x = float(np.average(np.arange(coarse.shape[2]), weights=body.sum(axis=(0, 1))))

    labels = np.zeros(coarse.shape, np.uint8)
    if (box := find_bounding_box(air)) is not None:
        midline_x = None if body_centre_x is None else body_centre_x - box[2].start
        lung_air = coarse.with_array(air).crop(box)
        labels[box] = _fill_axial_holes(_close_mask(lung_air) * _label_sides(lung_air, midline_x))
    return coarse.with_array(labels)


def _downsample_scan(volume: Volume) -> Volume:
    """Average up to 8 voxels in each cell of about `_SPACING_MM`, without a copy of the scan."""
    steps = np.clip(np.round(_SPACING_MM / volume.spacing), 1, volume.shape).astype(int)
    shape = np.array(volume.shape) // steps
    offsets = list(product(*({step // 4, 3 * step // 4} for step in steps.tolist())))
    total = np.zeros(shape, np.float32)
    for offset in offsets:
        samples = volume.array[tuple(map(slice, offset, shape * steps, steps))]
        total += np.fmax(samples, np.float32(AIR_HU))  # also replaces NaN
    return Volume(
        total / len(offsets), volume.to_points(np.mean(offsets, axis=0)), volume.axis_vectors * steps[:, None]
    )


def _find_exterior_air(hu: Array) -> Array:
    """Find the padding, and the axial air components that reach it or the image border and are mostly room air.

    The attenuation test keeps lung that the border of a crop cuts.
    """
    border = np.ones(hu.shape, bool)
    border[:, 1:-1, 1:-1] = False
    padding_labels, _ = ndimage.label(hu <= AIR_HU, _IN_PLANE_NEIGHBOURS)
    padding = np.isin(padding_labels, padding_labels[border]) & (padding_labels > 0)
    border |= ndimage.maximum_filter(padding, (1, 3, 3))

    labels, count = ndimage.label((hu < _MAX_LUNG_HU) & ~padding, _IN_PLANE_NEIGHBOURS)
    areas = np.bincount(labels.ravel(), minlength=count + 1)
    room_air_areas = np.bincount(labels[hu < _MAX_ROOM_AIR_HU], minlength=count + 1)
    is_exterior = (np.bincount(labels[border], minlength=count + 1) > 0) & (2 * room_air_areas > areas)
    is_exterior[0] = False
    return padding | is_exterior[labels]


def _select_enclosed_components(air: Array, body: Array) -> Array:
    """Keep the large air components that have `body` in front and behind, which the table's foam has not."""
    has_body_in_front = np.logical_or.accumulate(body, axis=1)
    has_body_behind = np.logical_or.accumulate(body[:, ::-1], axis=1)[:, ::-1]
    labels, count = ndimage.label(air)
    enclosed_sizes = np.bincount(labels[air & has_body_in_front & has_body_behind], minlength=count + 1)
    sizes = np.bincount(labels.ravel(), minlength=count + 1)
    enclosed_sizes[4 * enclosed_sizes < sizes] = 0
    return (enclosed_sizes > _MIN_COMPONENT_FRACTION * enclosed_sizes.max())[labels]


def _remove_abdominal_gas(ct: Volume, air: Array) -> Array:
    """Remove the stomach and the bowel, which partial volume in the diaphragm can connect to a lung.

    An erosion separates them. A component is gas if it is as lucent as `_MAX_GAS_HU`, and its centroid lies below the
    base of the largest one. Each voxel of `air` then belongs to the nearest component.
    """
    labels, count = ndimage.label(ndimage.binary_erosion(air))
    if count < 2:
        return air
    is_core = labels > 0
    core_labels, slice_indices = labels[is_core], np.nonzero(is_core)[0]
    sizes = np.maximum(np.bincount(core_labels), 1)
    base_index = np.percentile(slice_indices[core_labels == sizes.argmax()], _LUNG_BASE_PERCENTILE)
    is_lucent = np.bincount(core_labels, ct.array[is_core] < _MAX_GAS_HU) > sizes / 2
    is_gas = is_lucent & (np.bincount(core_labels, slice_indices) / sizes < base_index)
    if not is_gas.any():
        return air
    nearest = ndimage.distance_transform_edt(~is_core, ct.spacing, False, return_indices=True)
    return air & ~is_gas[labels[tuple(nearest)]]


def _close_mask(mask: Volume) -> Array:
    """Close `mask` with a ball of `_CLOSING_RADIUS_MM`."""
    margins = np.ceil(_CLOSING_RADIUS_MM / mask.spacing).astype(int) + 1
    padded = np.pad(mask.array, margins[:, None])
    dilated = ndimage.distance_transform_edt(~padded, mask.spacing) <= _CLOSING_RADIUS_MM
    closed = ndimage.distance_transform_edt(dilated, mask.spacing) > _CLOSING_RADIUS_MM
    return closed[tuple(map(slice, margins, -margins))]


def _fill_axial_holes(labels: Array) -> Array:
    """Fill masses in place. Each lung is filled alone, because the two together can enclose the mediastinum."""
    for label in np.flatnonzero(np.bincount(labels.ravel())[1:]) + 1:
        components, _ = ndimage.label(np.pad(labels != label, 1, constant_values=True), _IN_PLANE_NEIGHBOURS)
        labels[(components != components[:, :1, :1])[1:-1, 1:-1, 1:-1]] = label
    return labels


def _label_sides(air: Volume, midline_x: float | None) -> Array:
    """Erode `air` until it is two components side by side, and give every voxel the side of the nearer one.

    With one lung only, the side is that of its centroid from `midline_x`, the index of the body's centre.
    """
    depth_mm = ndimage.distance_transform_edt(np.pad(air.array, ((0, 0), (1, 1), (1, 1))), air.spacing)[:, 1:-1, 1:-1]
    x_indices = np.broadcast_to(np.arange(air.shape[2]), air.shape)
    for erosion_mm in _EROSION_DEPTHS_MM:
        labels, count = ndimage.label(depth_mm > erosion_mm)
        if count < 2:
            continue
        is_core = labels > 0
        sizes = np.bincount(labels[is_core])
        centres_x = np.bincount(labels[is_core], x_indices[is_core]) / np.maximum(sizes, 1)
        right, left = sorted(np.argsort(sizes)[-2:], key=centres_x.__getitem__)
        separation_mm = (centres_x[left] - centres_x[right]) * air.spacing[2]
        if separation_mm >= _MIN_LUNG_SEPARATION_MM and min(sizes[right], sizes[left]) > 0.1 * sizes.max():
            seeds = (RIGHT_LUNG * (labels == right) + LEFT_LUNG * (labels == left)).astype(np.uint8)
            nearest = ndimage.distance_transform_edt(seeds == 0, air.spacing, False, return_indices=True)
            return seeds[tuple(nearest)]
    if midline_x is None:
        return np.full(air.shape, UNDETERMINED_SIDE, np.uint8)
    offset_mm = (x_indices[air.array].mean() - midline_x) * air.spacing[2]
    if abs(offset_mm) > _MIN_LUNG_SEPARATION_MM / 2:
        return np.full(air.shape, LEFT_LUNG if offset_mm > 0 else RIGHT_LUNG, np.uint8)
    return np.where(x_indices > midline_x, LEFT_LUNG, RIGHT_LUNG).astype(np.uint8)
