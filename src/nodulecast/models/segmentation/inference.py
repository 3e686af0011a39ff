"""The search for a nodule's mask: each pass fits the network's field of view to the mask of the previous pass."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage, special

from nodulecast.imaging.volume import Array, Volume, select_top_voxels
from nodulecast.models.segmentation.masks import crop_to_points, find_component_at, resample_masks
from nodulecast.models.segmentation.network import SegmentationModel, compute_field_mm
from nodulecast.models.segmentation.passes import BACKGROUND_LOGIT, PassRunner, Prediction, View

_SMALL_NODULE_MM = 6.0
_CONVERGED_LOG_RATIO = 0.03
_MIN_RESTART_DISTANCE_MM = 1.0
_MIN_NEIGHBOUR_FRACTION = 0.1  # A smaller remainder is a spicule or a rim of the same nodule.


def predict_mask(
    model: SegmentationModel, ct: Volume, point_lps: Array, *, boosts_click: bool, excluded: Sequence[Volume]
) -> Volume | None:
    """Predict the mask of the nodule at `point_lps` on a crop of the CT's grid, or None if there is no nodule.

    Args:
        boosts_click: whether to raise a weak response at the prompt.
        excluded: masks whose voxels are background.
    """
    logits = _search_nodule(PassRunner(model, ct.to_canonical(), boosts_click, excluded), point_lps).logits
    grid = crop_to_points(ct, logits.get_corners())
    voxel_logits, is_free = _resample_logits(logits, grid), ~resample_masks(excluded, grid)
    mask_array = find_component_at(grid.with_array((voxel_logits > 0) & is_free), point_lps)
    if mask_array is None:
        return None
    cell_mask = find_component_at(logits.with_array(logits.array > 0), point_lps)
    if model.settings.preserves_volume and cell_mask is not None:
        # A cell on the boundary counts in part.
        cell_count = special.expit(2 * logits.array[ndimage.binary_dilation(cell_mask)]).sum()
        voxel_count = max(round(cell_count * logits.voxel_mm3 / grid.voxel_mm3), 1)
        priority = (voxel_logits - voxel_logits.min() + 1) * (ndimage.binary_dilation(mask_array) & is_free)
        mask_array = select_top_voxels(priority, voxel_count)
    return grid.with_array(mask_array)


def _search_nodule(runner: PassRunner, click_lps: Array) -> Prediction:
    clicked = _run_click_passes(runner, click_lps)
    if not clicked.volume_mm3 or not runner.model.settings.centred_passes:
        return clicked
    converged = _converge_prediction(runner, clicked, click_lps)
    if not converged.is_near_point(click_lps):
        # The passes have moved to a more conspicuous nodule beside the click. Repeat them without that one.
        runner = replace(runner, excluded=[*runner.excluded, converged.mask])
        remainder = _run_click_passes(runner, click_lps)
        if remainder.volume_mm3 < _MIN_NEIGHBOUR_FRACTION * converged.volume_mm3:
            return clicked
        converged = _converge_prediction(runner, remainder, click_lps)
        if not converged.is_near_point(click_lps):
            return remainder
    final = _run_centred_pass(runner, converged, runner.model.settings.centred_passes[-1])
    return final if final.is_near_point(click_lps) else converged


def _converge_prediction(runner: PassRunner, clicked: Prediction, click_lps: Array) -> Prediction:
    """Run the centred passes, then restart from their mask's interior: a click on the rim can give only one lobe."""
    centred = _run_centred_passes(runner, clicked)
    interior_lps = centred.find_interior_point()
    if not centred.is_near_point(click_lps) or np.linalg.norm(interior_lps - click_lps) < _MIN_RESTART_DISTANCE_MM:
        return centred
    restarted = _run_click_passes(runner, interior_lps)
    return _run_centred_passes(runner, restarted) if restarted.volume_mm3 else centred


def _run_click_passes(runner: PassRunner, prompt_lps: Array) -> Prediction:
    """Start from each initial field of view, and return the prediction with the highest expected Dice."""
    settings = runner.model.settings
    views = [View(prompt_lps, field_mm, prompt_lps) for field_mm in settings.initial_fields_mm]
    # A nodule of a few millimetres can be too small for an initial field of view.
    small_view = View(prompt_lps, float(compute_field_mm(_SMALL_NODULE_MM)), prompt_lps)
    for mirror_count in settings.click_passes:
        predictions = runner.predict_views(views, mirror_count)
        views = [prediction.fit_view(prompt_lps) for prediction in predictions if prediction.volume_mm3] or [small_view]
    return max(predictions, key=lambda prediction: prediction.expected_dice)


def _run_centred_passes(runner: PassRunner, prediction: Prediction) -> Prediction:
    """Run all centred passes but the last. They do not see the click, so different clicks converge to one mask."""
    for mirror_count in runner.model.settings.centred_passes[:-1]:
        previous, prediction = prediction, _run_centred_pass(runner, prediction, mirror_count)
        if abs(np.log(prediction.volume_mm3 / previous.volume_mm3)) < _CONVERGED_LOG_RATIO:
            break
    return prediction


def _run_centred_pass(runner: PassRunner, previous: Prediction, mirror_count: int) -> Prediction:
    (prediction,) = runner.predict_views([previous.fit_view(previous.find_interior_point())], mirror_count)
    return prediction if prediction.volume_mm3 else previous


def _resample_logits(logits: Volume, grid: Volume) -> Array:
    """Interpolate at the voxels of `grid`, after smoothing along the axes on which a voxel spans several cells."""
    cells_per_voxel = grid.to_canonical().spacing / logits.spacing
    smoothed = ndimage.gaussian_filter(logits.array, 0.3 * np.maximum(cells_per_voxel - 1, 0))
    return logits.with_array(smoothed).resample_onto(grid, BACKGROUND_LOGIT).array
