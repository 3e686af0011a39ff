"""Separation of a nodule from its background. Volumes are CPU tensors of attenuation above the lung's, in HU."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from nodulecast.imaging.volume import Array
from nodulecast.models.appearance.morphology import apply_opening, dilate_volume, reconstruct_by_dilation
from nodulecast.models.resampling import blur_gaussian
from nodulecast.models.tensors import to_array, to_tensor

# The soft mask is 0 at the lesion layer's border, HALO_LEVEL around the mask, and 1 deep inside it.
HALO_LEVEL = 0.3
_MAX_DISTANCE_STEP_MM = 1.25  # A thicker slice next to the mask holds part of the nodule by partial volume.
_RIM_MM = 1.3
_NOISE_FLOOR_HU = 25.0
_CORE_BLUR_MM = 1.0
_VESSEL_RADIUS_MM = 1.4
_VESSEL_REMOVAL = 0.75


def compute_halo_mm(diameter_mm: float) -> float:
    """Return how far beyond the mask spicules and halo count as part of the lesion."""
    return float(np.clip(2.6 + 0.17 * diameter_mm, 3.5, 6.0))


def compute_distance_steps(spacing: Array) -> Array:
    """Return the length in mm that one voxel adds to the distance from the mask, per axis."""
    return np.minimum(spacing, _MAX_DISTANCE_STEP_MM)


class LesionSeparation:
    """The lesion layer: the nodule with its rim, halo and spicules, without vessels or wall.

    Args:
        excess_hu: the scan minus the lung's attenuation, in a box that extends `halo_mm` beyond the mask.
        wall_mask: the chest wall in that box.
        noise_sd_hu: the standard deviation of the scan's noise.

    Attributes:
        lesion_hu: the part of `excess_hu` that belongs to the lesion. It is zero from `halo_mm` outward.
        soft_mask: a smooth map whose highest voxels are exactly the mask.
    """

    def __init__(
        self,
        excess_hu: Tensor,
        mask_array: Array,
        wall_mask: Tensor,
        spacing: Array,
        halo_mm: float,
        noise_sd_hu: float,
        *,
        is_solid: bool,
    ) -> None:
        self._spacing, self._mask = spacing, to_tensor(mask_array)
        steps_mm = compute_distance_steps(spacing)
        distance_mm = to_tensor(ndimage.distance_transform_edt(~mask_array, steps_mm))
        window = ((halo_mm - distance_mm) / (0.45 * halo_mm)).clamp(0, 1)
        rim = ((_RIM_MM + 0.8 - distance_mm) / 0.8).clamp(0, 1)
        rim = torch.maximum(self._mask, rim * (1 - dilate_volume(wall_mask).float()))

        denoised_hu = blur_gaussian(excess_hu, np.maximum((0.3, 0.45, 0.45) / spacing, 0.3)).clamp(min=0)
        step_count = int(np.ceil((halo_mm - _RIM_MM) / steps_mm.min()))
        halo_hu = _extract_halo(denoised_hu, rim, window, step_count) * ~wall_mask
        core_hu = self._remove_noise(excess_hu, noise_sd_hu) if is_solid else self._remove_vessels(denoised_hu)
        self.lesion_hu = torch.lerp(halo_hu * window, core_hu, rim)
        self.soft_mask = HALO_LEVEL * window + (1 - HALO_LEVEL) * self._soften_mask(self._mask)

    def make_bridge(self) -> tuple[Tensor, Tensor] | None:
        """Return what joins the mask's islands, as additions to (`lesion_hu`, `soft_mask`); None for one island."""
        bridge_array = connect_islands(self._mask.bool(), self._spacing)
        if bridge_array is None:
            return None
        joined_mask = torch.maximum(self._mask, bridge_array)
        typical_hu = self.lesion_hu[self._mask > 0].median()
        bridge_hu = typical_hu * blur_gaussian(joined_mask, (0.4, 0.6, 0.6)) * dilate_volume(bridge_array)
        joined_soft_mask = HALO_LEVEL * dilate_volume(bridge_array) + (1 - HALO_LEVEL) * self._soften_mask(joined_mask)
        return (bridge_hu - self.lesion_hu).clamp(min=0), (joined_soft_mask - self.soft_mask).clamp(min=0)

    def _soften_mask(self, mask: Tensor) -> Tensor:
        return (mask + blur_gaussian(mask, (0.6, 0.9, 0.9))) / 2

    def _remove_noise(self, excess_hu: Tensor, noise_sd_hu: float) -> Tensor:
        """Return a solid nodule without its noise, which scaling would magnify into mottle.

        Only detail up to the noise's amplitude is removed, so edges, calcium and air bronchograms remain. The core is
        averaged over a wider kernel than the rim, and without the rim.
        """
        core = -dilate_volume(-self._mask, (0, 1, 1))
        core_sum_hu, core_weight = blur_gaussian(torch.stack([excess_hu * core, core]), _CORE_BLUR_MM / self._spacing)
        smooth_hu = torch.lerp(
            blur_gaussian(excess_hu, (0.3, 0.7, 0.7)), core_sum_hu / core_weight.clamp(min=1e-3), core * core_weight
        )
        return (excess_hu - (excess_hu - smooth_hu).clamp(-1.5 * noise_sd_hu, 1.5 * noise_sd_hu)).clamp(min=0)

    def _remove_vessels(self, denoised_hu: Tensor) -> Tensor:
        """Return a subsolid nodule without its thin, bright structures. A solid core is thick enough to remain."""
        radii = np.round(_VESSEL_RADIUS_MM / self._spacing - 0.1).astype(int).tolist()
        ground_glass_hu = float(denoised_hu[self._mask > 0].median())
        upper_limit = dilate_volume(apply_opening(denoised_hu, radii)).clamp(min=ground_glass_hu)
        without_vessels = torch.minimum(denoised_hu, upper_limit)
        # Blurring removes what is left of the noise. The maximum keeps it from eroding the solid core.
        return torch.maximum(blur_gaussian(without_vessels, np.maximum(0.6 / self._spacing, 0.3)), without_vessels)


def _extract_halo(denoised_hu: Tensor, rim: Tensor, window: Tensor, step_count: int) -> Tensor:
    """Return the opacity that is connected to the nodule, less most of what continues beyond the window."""
    limit = (denoised_hu - _NOISE_FLOOR_HU).clamp(min=0)
    limits = torch.stack([limit, limit * (rim < 1)])
    seeds = limits * torch.stack([rim == 1, window == 0])
    attached_hu, continuing_hu = reconstruct_by_dilation(seeds, limits, step_count)
    return (attached_hu - _VESSEL_REMOVAL * continuing_hu).clamp(min=0)


def connect_islands(mask: Tensor, spacing: Array) -> Tensor | None:
    """Return a capsule from each island's centroid to the nearest larger island; None if there is one island."""
    labels, island_count = ndimage.label(to_array(mask), np.ones((3, 3, 3)))
    if island_count == 1:
        return None
    indices_by_label = ndimage.value_indices(labels, ignore_value=0)
    islands = sorted((np.transpose(indices) * spacing for indices in indices_by_label.values()), key=len, reverse=True)
    bridge = np.zeros(mask.shape, bool)
    for island_index, island in enumerate(islands[1:], start=1):
        larger_points = np.concatenate(islands[:island_index])
        start = island.mean(axis=0)
        end = larger_points[np.linalg.norm(larger_points - start, axis=1).argmin()]
        radius_mm = max(0.8 * np.cbrt(len(island) * spacing.prod() * 3 / (4 * np.pi)), 0.7 * spacing.max())
        low = np.maximum((np.minimum(start, end) - radius_mm) // spacing, 0).astype(int)
        high = np.minimum((np.maximum(start, end) + radius_mm) // spacing + 2, mask.shape).astype(int)
        offsets = (np.moveaxis(np.indices(high - low), 0, -1) + low) * spacing - start
        direction = end - start
        along = np.clip(offsets @ direction / max(direction @ direction, 1e-6), 0, 1)
        bridge[tuple(map(slice, low, high))] |= (
            np.linalg.norm(offsets - along[..., None] * direction, axis=-1) <= radius_mm
        )
    return to_tensor(bridge)
