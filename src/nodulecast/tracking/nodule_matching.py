"""Deciding whether a nodule is present, absent or undetermined at its position on another scan."""

from typing import Literal

import numpy as np

from nodulecast.data.nodule import Nodule
from nodulecast.errors import NothingFoundError
from nodulecast.imaging.volume import Array
from nodulecast.models.detection.detector import is_nodule_at
from nodulecast.models.devices import Device
from nodulecast.models.registry import Weights
from nodulecast.models.segmentation.point_prompt import segment_at_point
from nodulecast.tracking.neighbourhood import Neighbourhood, sample_neighbourhood
from nodulecast.tracking.results import NoduleMatch
from nodulecast.tracking.scan_mapping import ScanMapping

_MIN_MASS_MM3 = 4_000.0  # a sphere of 20 mm
_MUCH_SMALLER_RATIO = 0.35
_SMALLER_RATIO = 0.7
_MAX_VESSEL_MM3 = 270.0  # a sphere of 8 mm
_MIN_SCANNED_FRACTION = 0.9
# (blob response in HU, its fraction of the peak contrast). The end of a vessel has a fraction of about 0.5.
_DISTINCT_PROMINENCE = (120.0, 0.65)
_PLAUSIBLE_PROMINENCE = (250.0, 0.4)


def match_nodule(mapping: ScanMapping, nodule: Nodule, weights: Weights, device: Device) -> NoduleMatch:
    """Search `mapping.target` for `nodule`, which is on `mapping.source`."""
    match = mapping.match_point(nodule.centre_lps, nodule.radius_mm)
    is_reliable = mapping.estimate_position(nodule.centre_lps, nodule.radius_mm).is_reliable
    if not mapping.target.contains_points(match.point_lps):
        return NoduleMatch("unsure", None, reason="The other scan does not cover this position.")
    # A mass that changes distorts the vessels around it, but is larger than the registration's error.
    is_located = match.is_confident or (is_reliable and nodule.volume_mm3 >= _MIN_MASS_MM3)
    neighbourhood = sample_neighbourhood(mapping, nodule, match.point_lps)
    footprint_points = neighbourhood.target_points[neighbourhood.footprint]
    if mapping.target.contains_points(footprint_points).mean() < _MIN_SCANNED_FRACTION:
        return NoduleMatch("unsure", match.point_lps, reason="The other scan covers only part of this nodule.")

    for seed in [match.point_lps, *neighbourhood.find_opacity_peaks()]:
        if not mapping.target.contains_points(seed):
            continue
        try:
            mask = segment_at_point(mapping.target, seed, by_reader=False, weights=weights, device=device).mask
        except NothingFoundError:
            continue
        is_covered, mask_mm3 = neighbourhood.warp_mask(mask), mask.measure_nonzero_mm3()
        if not (neighbourhood.is_at_footprint(is_covered, mask_mm3) and neighbourhood.covers_opacity(is_covered)):
            continue
        evidence = _grade_mask(neighbourhood, is_covered, mask_mm3, nodule.volume_mm3, is_located)
        if evidence == "distinct" or (
            evidence == "plausible" and is_nodule_at(mapping.target, mask, weights=weights, device=device)
        ):
            return NoduleMatch("found", match.point_lps, mask)
    if not match.is_confident:
        return NoduleMatch("unsure", match.point_lps, reason="The surrounding vessels could not be matched.")
    if not neighbourhood.is_plain_lung():
        reason = "The position holds a vessel or an opacity that could not be segmented as a nodule."
        return NoduleMatch("unsure", match.point_lps, reason=reason)
    return NoduleMatch("absent", match.point_lps)


def _grade_mask(
    neighbourhood: Neighbourhood, mask_array: Array, mask_mm3: float, nodule_mm3: float, is_located: bool
) -> Literal["distinct", "plausible", "rejected"]:
    """Grade a warped mask at the footprint. A distinct one cannot be a vessel; a plausible one needs the detector.

    A footprint often holds a vessel's cross-section, so the smaller a mask is, the more it must stand out. Unless
    `is_located`, the mask is the only evidence of the position, and must be isolated and of similar size.
    """
    is_small, is_isolated = mask_mm3 < _MAX_VESSEL_MM3, neighbourhood.is_isolated(mask_array)
    is_much_smaller = is_small and mask_mm3 < _MUCH_SMALLER_RATIO * nodule_mm3
    if not is_located:
        return "plausible" if is_isolated and not is_much_smaller else "rejected"
    if is_isolated:
        return "distinct"
    if not is_small:
        return "plausible"
    prominence = np.array(neighbourhood.measure_prominence(mask_array))
    if (prominence >= _DISTINCT_PROMINENCE).all():
        return "distinct"
    is_vessel_like = is_much_smaller or (
        mask_mm3 < _SMALLER_RATIO * nodule_mm3 and neighbourhood.is_attached(mask_array)
    )
    return "rejected" if is_vessel_like and not (prominence >= _PLAUSIBLE_PROMINENCE).all() else "plausible"
