"""One pass of the segmentation network: from a view of the CT to the mask at its prompt."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import special

from nodulecast.imaging.hounsfield import AIR_HU
from nodulecast.imaging.volume import Array, Volume
from nodulecast.models.resampling import compute_cell_centres, resample
from nodulecast.models.segmentation.masks import (
    CLICK_TOLERANCE_MM,
    compute_depth_mm,
    crop_to_mask,
    find_component_at,
    resample_masks,
)
from nodulecast.models.segmentation.network import CUBE_SIZE, SegmentationModel, compute_field_mm, render_clicks
from nodulecast.models.tensors import to_array, to_tensor

BACKGROUND_LOGIT = -10.0
_MIN_BOOSTED_LOGIT, _BOOSTED_LOGIT = -3.0, 3.0
_MIRROR_AXES = ((), (1, 2), (1, 3), (2, 3))  # of (batch, z, y, x)


@dataclass(frozen=True)
class View:
    """The input of one pass: the cube's centre and edge length, and the point that prompts the network."""

    centre_lps: Array
    field_mm: float
    prompt_lps: Array


@dataclass(frozen=True)
class Prediction:
    """The output of one pass, on the cells of its cube.

    Attributes:
        mask: the connected component of positive `logits` at the prompt; empty if there is none.
        expected_dice: the soft Dice of `mask` with the network's probabilities before any boost. It is low where the
            network is uncertain, or where it responds to more than `mask`.
    """

    logits: Volume
    mask: Volume
    expected_dice: float

    @property
    def volume_mm3(self) -> float:
        return self.mask.measure_nonzero_mm3()

    def is_near_point(self, point_lps: Array) -> bool:
        return find_component_at(self.mask, point_lps) is not None

    def fit_view(self, prompt_lps: Array) -> View:
        cells = np.argwhere(self.mask.array)
        low, high = cells.min(axis=0), cells.max(axis=0)
        extent_mm = ((high - low + 1) * self.mask.spacing).max()
        return View(self.mask.to_points((low + high) / 2), float(compute_field_mm(extent_mm)), prompt_lps)

    def find_interior_point(self) -> Array:
        """Return the centroid, moved to the nearest cell with at least half of the maximum depth if it is in none."""
        mask = crop_to_mask(self.mask)
        depth_mm = compute_depth_mm(mask.array, mask.spacing)
        centroid = np.argwhere(mask.array).mean(axis=0)
        deep_cells = np.argwhere(depth_mm >= depth_mm.max() / 2)
        distances = np.abs(deep_cells - centroid).max(axis=1)
        return mask.to_points(centroid if distances.min() <= 0.5 else deep_cells[distances.argmin()])


@dataclass(frozen=True)
class PassRunner:
    """Runs passes on one CT, which must be in canonical orientation.

    Attributes:
        boosts_click: whether to raise a weak response at the prompt; see `_boost_logits_at_prompt`.
        excluded: masks whose voxels are background.
    """

    model: SegmentationModel
    ct: Volume
    boosts_click: bool
    excluded: Sequence[Volume]

    @torch.inference_mode()
    def predict_views(self, views: Sequence[View], mirror_count: int) -> list[Prediction]:
        """Run `views` as one batch, and average the logits of `mirror_count` mirrored copies of each."""
        cubes, device = [self._sample_cube(view) for view in views], self.model.network.scale.weight.device
        hu = to_tensor(np.stack([cube.array for cube in cubes]), device)
        prompt_cells = [cube.to_indices(view.prompt_lps) for cube, view in zip(cubes, views, strict=True)]
        click_maps = render_clicks(to_tensor(np.array(prompt_cells), device))
        mirrors = _MIRROR_AXES[:mirror_count]
        fields_mm = to_tensor([view.field_mm for view in views] * mirror_count, device)
        outputs = self.model.network(
            torch.cat([hu.flip(axes) for axes in mirrors]),
            torch.cat([click_maps.flip(axes) for axes in mirrors]),
            fields_mm,
            torch.full_like(fields_mm, float(self.ct.spacing[0])),
        )
        copies = [output.flip(axes) for output, axes in zip(outputs.split(len(views)), mirrors, strict=True)]
        logits = to_array(torch.stack(copies).mean(dim=0)) + self.model.settings.logit_bias
        return [
            self._build_prediction(cube.with_array(array), view.prompt_lps)
            for cube, array, view in zip(cubes, logits, views, strict=True)
        ]

    def _sample_cube(self, view: View) -> Volume:
        ct, cell_mm = self.ct, view.field_mm / CUBE_SIZE
        region = ct.crop(ct.get_box_around(ct.to_indices(view.centre_lps), view.field_mm / 2 + cell_mm + ct.spacing))
        positions = [
            compute_cell_centres(centre, view.field_mm / spacing, CUBE_SIZE)
            for centre, spacing in zip(region.to_indices(view.centre_lps), ct.spacing, strict=True)
        ]
        hu = resample(np.fmax(region.array, np.float32(AIR_HU)), positions)
        return Volume(hu, region.to_points([axis[0] for axis in positions]), ct.directions * cell_mm)

    def _build_prediction(self, logits: Volume, prompt_lps: Array) -> Prediction:
        logits.array[resample_masks(self.excluded, logits)] = BACKGROUND_LOGIT
        probabilities = special.expit(logits.array)
        if self.boosts_click:
            logits = _boost_logits_at_prompt(logits, prompt_lps)
        component = find_component_at(logits.with_array(logits.array > 0), prompt_lps)
        if component is None:
            return Prediction(logits, logits.with_array(np.zeros(logits.shape, bool)), 0.0)
        expected_dice = 2 * probabilities[component].sum() / (probabilities.sum() + np.count_nonzero(component))
        return Prediction(logits, logits.with_array(component), float(expected_dice))


def _boost_logits_at_prompt(logits: Volume, prompt_lps: Array) -> Volume:
    """If the peak logit within `CLICK_TOLERANCE_MM` of the prompt is in (-3, 3), shift all logits so that it is 3."""
    box = logits.get_box_around(logits.to_indices(prompt_lps), CLICK_TOLERANCE_MM)
    peak = logits.array[box].max(initial=-np.inf)
    if _MIN_BOOSTED_LOGIT < peak < _BOOSTED_LOGIT:
        return logits.with_array(logits.array + _BOOSTED_LOGIT - peak)
    return logits
