"""The solid part of a nodule, without the vessels that pass through it."""

import numpy as np
from scipy import ndimage

from nodulecast.data.nodule import Nodule, require_nodule
from nodulecast.imaging.hounsfield import SOLID_HU
from nodulecast.imaging.volume import Array, Volume, find_bounding_box

# Fractions of the mask: from the first the nodule is solid throughout, and vessels fill at most the second.
_SOLID_NODULE_FRACTION = 0.6
_MAX_VESSEL_FRACTION = 0.25
_SMOOTHING_MM = 0.5
_SHELL_MM = (1.5, 4.0)  # the distances from the mask at which a vessel's radius is measured
_VESSEL_RADII_MM = (0.9, 2.6)  # thinner vessels exceed SOLID_HU only inside ground glass; thicker structures are wall
_RADIUS_MARGIN_MM = 0.3
_MAX_FOCUS_MM = 4.0
_FULL_CONNECTIVITY = np.ones((3, 3, 3), bool)


def find_solid_part(nodule: Nodule) -> Volume:
    """Segment the largest connected region of the nodule above -300 HU that is not a vessel.

    Returns:
        A boolean mask on the nodule's bounding box; empty for pure ground glass.

    Raises:
        InputError: `nodule` is not a `Nodule`.
    """
    region = require_nodule(nodule).ct.crop(nodule.box)
    mask_array = nodule.mask_array[nodule.box]
    solid = mask_array & (region.array > SOLID_HU)
    solid_count, mask_count = np.count_nonzero(solid), np.count_nonzero(mask_array)
    if 0 < solid_count < _SOLID_NODULE_FRACTION * mask_count:
        box = nodule.ct.get_box_around(nodule.centre_index, nodule.extent_mm / 2 + _SHELL_MM[1])
        padded_mask = nodule.mask_array[box]
        tight_box = find_bounding_box(padded_mask)
        # Noise would leave holes in a solid part, and would connect single voxels of ground glass to a false one.
        sigma = _SMOOTHING_MM / region.spacing
        dense = ndimage.gaussian_filter(nodule.ct.array[box], sigma, output=np.float32) > SOLID_HU
        without_vessels = _remove_vessels(dense, padded_mask, region.spacing)[tight_box]
        # Next to a thick vessel the opening can remove a true solid part as well.
        is_plausible = solid_count - np.count_nonzero(without_vessels) <= _MAX_VESSEL_FRACTION * mask_count
        solid = without_vessels if is_plausible else solid & dense[tight_box]
    labels, count = ndimage.label(solid)
    return region.with_array(labels == np.bincount(labels[solid]).argmax() if count > 1 else solid)


def _remove_vessels(dense: Array, mask_array: Array, spacing_mm: Array) -> Array:
    """Return the voxels of `mask_array` that are `dense`, without those of vessels.

    Each connected structure is opened with a ball that is just wider than its thickest vessel outside the mask.
    """
    labels, count = ndimage.label(dense, _FULL_CONNECTIVITY)
    if count == 0:
        return dense
    depths_mm = ndimage.distance_transform_edt(dense, spacing_mm)

    distances_mm = ndimage.distance_transform_edt(~mask_array, spacing_mm)
    shell = dense & (distances_mm > _SHELL_MM[0]) & (distances_mm <= max(_SHELL_MM[1], spacing_mm.max()))
    shell_labels, shell_count = ndimage.label(shell, _FULL_CONNECTIVITY)
    shell_radii_mm = np.zeros(shell_count + 1)
    np.maximum.at(shell_radii_mm, shell_labels[shell], depths_mm[shell])
    shell_radii_mm[shell_radii_mm > _VESSEL_RADII_MM[1]] = 0
    radii_mm = np.full(count + 1, _VESSEL_RADII_MM[0])
    np.maximum.at(radii_mm, labels[shell], shell_radii_mm[shell_labels[shell]])

    ball_radii_mm = radii_mm[labels] + _RADIUS_MARGIN_MM
    core = mask_array & (depths_mm > ball_radii_mm)
    solid = np.zeros_like(dense)
    if core.any():
        solid = dense & (ndimage.distance_transform_edt(~core, spacing_mm) <= ball_radii_mm + spacing_mm.min())
    # A focus that is too small for the opening is kept if it is short in every direction.
    extents = np.array([[axis.stop - axis.start - 1 for axis in bounds] for bounds in ndimage.find_objects(labels)])
    is_focus = np.concatenate([[False], (extents * spacing_mm).max(axis=1) <= _MAX_FOCUS_MM])
    solid |= is_focus[labels]
    return np.asarray(solid & mask_array)
