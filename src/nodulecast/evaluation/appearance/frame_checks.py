"""Properties that a frame of a real nodule must have, whatever the nodule's true future is."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy import ndimage

from nodulecast.data.nodule import Nodule
from nodulecast.evaluation.appearance.realism import paste_frame
from nodulecast.imaging.volume import Array
from nodulecast.models.appearance.forecast_roi import measure_lung_hu
from nodulecast.models.appearance.frames import Frame
from nodulecast.models.appearance.noise_model import measure_noise
from nodulecast.models.appearance.renderer import Renderer
from nodulecast.models.appearance.warping import compute_jacobian_determinant
from nodulecast.models.tensors import to_tensor

_DAILY_RATIO = 2 ** (1 / 100)
_CHECKS = {
    "day_0": ("Day 0 against the scan, largest difference (HU)", ".0f"),
    "image_volume": ("Volume thresholded from the image, divided by the requested volume", ".2f"),
    "jacobian": ("Smallest Jacobian of the displacement inside the mask", ".3f"),
    "bone": ("Largest change in bone (HU)", ".0f"),
    "wall": ("Largest change 4 mm or more inside the chest wall (HU)", ".0f"),
    "border": ("Largest change at the frame's border, where the scan continues (HU)", ".0f"),
    "sharpness": ("Edge gradient, divided by the scan's", ".2f"),
    "noise": ("Noise in the nodule, divided by the scan's", ".2f"),
    "anisotropy": ("Growth along z, divided by growth in plane", ".2f"),
    "daily_change": ("Change in one day at a doubling time of 100 days, largest (HU)", ".0f"),
}


def make_frame_check_table(renderers: Iterable[tuple[Nodule, Renderer]]) -> pd.DataFrame:
    """Summarise `check_frame` at ratio 2 and at both ends of each nodule's `ratio_range`."""
    rows = pd.DataFrame(
        check_frame(nodule, renderer, ratio)
        for nodule, renderer in renderers
        for ratio in (*renderer.ratio_range, min(2, renderer.ratio_range[1]))
    )
    statistics = {"Minimum": rows.min(), "Median": rows.median(), "Maximum": rows.max()}
    return pd.DataFrame(
        {"Check": title} | {name: f"{values[key]:{style}}" for name, values in statistics.items()}
        for key, (title, style) in _CHECKS.items()
    )


def check_frame(nodule: Nodule, renderer: Renderer, ratio: float) -> dict[str, float]:
    """Return the value of each key of `_CHECKS` for the frame at the volume ratio `ratio`."""
    frames = renderer.render_ratios([1, ratio, ratio / _DAILY_RATIO if ratio > 1 else ratio * _DAILY_RATIO])
    (day_0_ct, _), (ct, mask_array), (previous_ct, _) = (paste_frame(nodule, frame) for frame in frames)
    scan_hu, hu = nodule.ct.array, ct.array
    change_hu = np.abs(hu - scan_hu)
    is_tissue = (scan_hu > -250) & ~nodule.mask_array
    extent_growth = np.argwhere(mask_array).std(axis=0) / nodule.voxels.std(axis=0).clip(0.29)
    lesion_noise = measure_noise(hu, _find_core(mask_array))
    scan_noise = measure_noise(scan_hu, _find_core(nodule.mask_array))
    return {
        "day_0": float(np.abs(day_0_ct.array - scan_hu).max()),
        "image_volume": measure_image_volume_ratio(nodule, hu, mask_array) / ratio,
        "jacobian": compute_min_jacobian(frames[1]),
        "bone": change_hu[ndimage.binary_opening(is_tissue & (scan_hu > 500))].max(initial=0),
        "wall": change_hu[ndimage.distance_transform_edt(is_tissue, ct.spacing) >= 4].max(initial=0),
        "border": change_hu[_find_frame_border(nodule, frames[1])].max(initial=0),
        "sharpness": _measure_edge_gradient(hu, mask_array) / _measure_edge_gradient(scan_hu, nodule.mask_array),
        "noise": lesion_noise / scan_noise if lesion_noise and scan_noise else np.nan,
        "anisotropy": extent_growth[0] / extent_growth[1:].mean(),
        "daily_change": float(np.abs(hu - previous_ct.array).max()),
    }


def measure_image_volume_ratio(nodule: Nodule, forecast_hu: Array, forecast_mask: Array) -> float:
    """Return the forecast's volume divided by the scan's, each by a threshold halfway between lung and nodule.

    Each image has its own threshold, or ground glass that becomes denser would count as larger. `forecast_mask` only
    selects the voxels that give the nodule's attenuation.
    """
    scan_hu, lung_hu = nodule.ct.array, measure_lung_hu(nodule.ct.array)

    def count_nodule_voxels(hu: Array, mask_array: Array) -> int:
        """Count the voxels above the threshold, less those that the scan has outside its mask."""
        threshold_hu = (lung_hu + min(float(np.percentile(hu[mask_array], 75)), 50)) / 2
        return int(np.count_nonzero(hu > threshold_hu) - np.count_nonzero(scan_hu[~nodule.mask_array] > threshold_hu))

    return count_nodule_voxels(forecast_hu, forecast_mask) / count_nodule_voxels(scan_hu, nodule.mask_array)


def compute_min_jacobian(frame: Frame) -> float:
    """Return the smallest Jacobian determinant of the frame's displacement inside its mask."""
    vectors = frame.make_displacement()
    shifts = np.moveaxis(vectors.array @ np.linalg.inv(vectors.axis_vectors), -1, 0)
    determinants = compute_jacobian_determinant(to_tensor(shifts)[None])[0]
    return float(determinants[to_tensor(frame.mask_array, dtype=None)].min())


def _find_frame_border(nodule: Nodule, frame: Frame) -> Array:
    """Return the outermost voxels of `frame` on the grid of `nodule`, except where that grid ends too."""
    start = np.round(nodule.ct.to_indices(frame.ct.origin)).astype(int)
    is_in_frame = np.zeros(nodule.ct.shape, bool)
    is_in_frame[tuple(map(slice, np.maximum(start, 0), start + frame.ct.shape))] = True
    return is_in_frame & ~ndimage.binary_erosion(is_in_frame, border_value=1)


def _find_core(mask_array: Array) -> Array:
    """Return the mask without its rim, or nothing if too few voxels remain to measure noise."""
    core = ndimage.binary_erosion(mask_array, iterations=2)
    return core & (core.sum() >= 50)


def _measure_edge_gradient(hu: Array, mask_array: Array) -> float:
    """Return the 75th percentile of the in-plane gradient along the part of the outline that faces lung."""
    edge = ndimage.binary_dilation(mask_array) ^ ndimage.binary_erosion(mask_array)
    facing_lung = edge & (ndimage.minimum_filter(hu, (1, 5, 5)) < -600)
    gradient = np.hypot(*np.gradient(hu, axis=(1, 2)))
    return float(np.percentile(gradient[facing_lung if facing_lung.any() else edge], 75))
