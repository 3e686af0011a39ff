"""A nodule's surroundings as a lesion layer over a fixed background, and their composition into an image."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from nodulecast.data.measurement import compute_sphere_diameter_mm
from nodulecast.data.nodule import MIN_CONTEXT_MM, Nodule, compute_context_mm
from nodulecast.data.scales import Density
from nodulecast.imaging.volume import Array, Box
from nodulecast.models.appearance.chest_wall import ChestWall
from nodulecast.models.appearance.forecast_roi import (
    ForecastRoi,
    compute_max_ratio,
    get_box_start,
    limit_resolution,
    measure_lung_hu,
    shift_box,
)
from nodulecast.models.appearance.lesion_separation import LesionSeparation, compute_distance_steps, compute_halo_mm
from nodulecast.models.appearance.morphology import dilate_volume
from nodulecast.models.appearance.noise_model import synthesize_noise, synthesize_rays
from nodulecast.models.resampling import blur_gaussian, compute_cell_centres, resample
from nodulecast.models.tensors import allocate_tensor, to_array, to_tensor

MIN_FRAME_HALF_SIZE_MM = 16.0
CUBE_SIZE = 16
COVARIATE_COUNT = 8
SOLID_CONTRAST_HU = 850.0
_MEAN_CONTRASTS, _CONTRAST_SCALE = (0.65, 0.9), 0.25  # of the median and the 95th percentile
_PEAK_COVARIATE_INDEX, _SUBSOLIDITY_COVARIATE_INDEX = 4, 5
TECHNIQUE_COVARIATE_INDICES = [1, 2, 6, 7]  # slice spacing, pixel spacing, noise and the lung's attenuation
_RAY_RADIUS_PER_DIAMETER = 0.75  # the radius at about three times the volume
_BONE_HU = 300.0
_SOFT_TISSUE_HU, _CALCIUM_HU = (50.0, 100.0), 180.0
_HETEROGENEITY_HU = 25.0
_PLEURAL_SURFACE_HU = -100.0
_SUBSOLIDITY: dict[Density, float] = {"solid": 0.0, "part-solid": 0.6, "ground-glass": 1.0}


class StaticLayers(NamedTuple):
    """The layers that do not move, each of shape (..., z, y, x).

    Attributes:
        scan_hu: the current scan.
        background_hu: the scan without the lesion, relative to the lung's attenuation.
        lesion_hu: the current lesion layer, relative to the lung's attenuation.
        noise_hu: synthetic noise that matches the scan's.
        rays: standard normal noise that is constant along each ray from the point that the lesion is scaled about.
            It is zero for a subsolid nodule, through which it would show as a starburst.
        mutable: 0 in the chest wall, in bone and on the grid's border, else 1.
        mask: the current mask, as 0 or 1.
    """

    scan_hu: Tensor
    background_hu: Tensor
    lesion_hu: Tensor
    noise_hu: Tensor
    rays: Tensor
    mutable: Tensor
    mask: Tensor


@dataclass(frozen=True, eq=False)
class LesionLayers:
    """All that the layered model needs of one nodule. Indices refer to the grid of its `ForecastRoi`.

    Attributes:
        static: the `StaticLayers`, stacked, on the whole grid.
        moving: the lesion layer and its soft mask in `lesion_box`. For a mask of several islands, two more channels
            hold the bridges between the islands.
        cube: WarpNet's input, which is `lesion_box` at `CUBE_SIZE`³: lesion, mask and wall fractions.
        covariates: the nodule's size, contrast and density class, and the scan's spacing and noise.
        anchor_index: the point that the lesion layer is scaled about.
        levels_hu: the attenuation of the lung, and the highest attenuation of new tissue.
    """

    static: Tensor
    moving: Tensor
    cube: Tensor
    covariates: Tensor
    lesion_box: Box
    anchor_index: Array
    levels_hu: Tensor

    def to(self, device: torch.device) -> Self:
        """Return the layers with every tensor on `device`."""
        return replace(
            self,
            static=self.static.to(device),
            moving=self.moving.to(device),
            cube=self.cube.to(device),
            covariates=self.covariates.to(device),
            levels_hu=self.levels_hu.to(device),
        )

    def crop(self, box: Box) -> Self:
        """Return the layers on the part of the grid within `box`."""
        start = get_box_start(box)
        return replace(
            self,
            static=self.static[(slice(None), *box)],
            lesion_box=shift_box(self.lesion_box, -start),
            anchor_index=self.anchor_index - start,
        )

    def compute_source_indices(self, axis: int, output_indices: Array, growths: Array) -> Array:
        """Return the indices in `lesion_box` that uniform scaling maps to `output_indices`, as (growth, index)."""
        anchor = self.anchor_index[axis]
        scales = np.exp(growths / 3)[:, None]
        return anchor + (output_indices - anchor) / scales - self.lesion_box[axis].start


def create_layered_roi(nodule: Nodule) -> ForecastRoi:
    """Return the region that holds the lesion layer at its largest volume ratio."""
    max_scale = compute_max_ratio(nodule) ** (1 / 3)
    halo_mm = compute_halo_mm(compute_sphere_diameter_mm(nodule.volume_mm3))
    context_mm = max(compute_context_mm(nodule.radius_mm), MIN_CONTEXT_MM)
    # A nodule on the pleura grows to one side, by up to its whole extent.
    half_size_mm = nodule.extent_mm / 2 * (1.7 * max_scale - 0.7) + halo_mm * max_scale + nodule.ct.spacing
    half_size_mm = np.minimum(np.maximum(half_size_mm, MIN_FRAME_HALF_SIZE_MM), context_mm)
    nodule = limit_resolution(nodule, half_size_mm)
    min_half_size_mm = np.minimum(nodule.extent_mm / 2 * max_scale + 2 * nodule.ct.spacing + 1, half_size_mm)
    return ForecastRoi(nodule, half_size_mm, min_half_size_mm)


def split_into_layers(roi: ForecastRoi, density: Density) -> LesionLayers:
    """Split the scan in `roi` into a lesion layer and a background, as CPU tensors."""
    spacing = roi.ct.spacing
    diameter_mm = compute_sphere_diameter_mm(roi.voxel_count * roi.ct.voxel_mm3)
    halo_mm = compute_halo_mm(diameter_mm)
    box = _expand_box(roi.mask_box, np.ceil(halo_mm / compute_distance_steps(spacing)).astype(int), roi.ct.shape)
    hu, mask_array = roi.ct.array[box], roi.mask_array[box]
    lung_hu = measure_lung_hu(hu[~mask_array][::3])

    static = allocate_tensor((len(StaticLayers._fields), *roi.ct.shape))
    layers = StaticLayers(*static)
    layers.scan_hu.copy_(to_tensor(roi.ct.array))
    layers.mask.copy_(to_tensor(roi.mask_array, dtype=None))
    wall_mask = to_tensor(ChestWall(roi.ct, roi.mask_array).mask_array, dtype=None)
    layers.mutable.copy_(~_find_fixed_voxels(roi, wall_mask))

    central_slices = slice(max(len(hu) // 2 - 3, 0), len(hu) // 2 + 4)
    noise_region = ~to_array(dilate_volume(layers.mask[box][central_slices], (0, 2, 2)) > 0)
    layers.noise_hu.copy_(to_tensor(synthesize_noise(hu[central_slices], noise_region, roi.ct.shape)))
    noise_sd_hu = float(layers.noise_hu[box].std())
    torch.sub(layers.scan_hu, lung_hu, out=layers.background_hu)
    separation = LesionSeparation(
        layers.background_hu[box],
        mask_array,
        wall_mask[box],
        spacing,
        halo_mm,
        noise_sd_hu,
        is_solid=density == "solid",
    )
    layers.lesion_hu.zero_()[box] = separation.lesion_hu
    layers.background_hu[box] -= separation.lesion_hu
    anchor_index = _find_anchor(layers.mask[box], wall_mask[box], spacing) + get_box_start(box)
    ray_radius_mm = _RAY_RADIUS_PER_DIAMETER * diameter_mm + 2
    layers.rays[:] = synthesize_rays(roi.ct.shape, anchor_index, spacing, ray_radius_mm) if density == "solid" else 0

    contrast = np.percentile(to_array(separation.lesion_hu)[mask_array], (50, 95)).clip(max=1200) / SOLID_CONTRAST_HU
    covariates = [
        np.log(diameter_mm / 7) / 0.5,
        *np.log(spacing[:2] / (1.4, 0.7)).clip((-1.1, -0.4), (0.8, 0.4)) / (0.5, 0.2),
        *(contrast - _MEAN_CONTRASTS) / _CONTRAST_SCALE,
        2 * _SUBSOLIDITY[density],
        np.log(noise_sd_hu / 45 + 0.1) / 0.5,
        (lung_hu + 830) / 80,
    ]
    cube_positions = [compute_cell_centres((size - 1) / 2, size - 1, CUBE_SIZE) for size in hu.shape]
    cube_channels = [compute_opacity(separation.lesion_hu), layers.mask[box], 1 - layers.mutable[box]]
    return LesionLayers(
        static=static,
        moving=torch.stack([separation.lesion_hu, separation.soft_mask, *(separation.make_bridge() or ())]),
        cube=to_tensor(resample(to_array(torch.stack(cube_channels)), cube_positions)),
        covariates=to_tensor(np.clip(covariates, -3, 3)),
        lesion_box=box,
        anchor_index=anchor_index,
        levels_hu=to_tensor([lung_hu, _measure_tissue_hu(separation.lesion_hu + lung_hu, layers.mask[box])]),
    )


def compute_opacity(lesion_hu: Tensor) -> Tensor:
    """Return the fraction of the lung's air that the lesion replaces: 0 for lung, 1 for a solid nodule."""
    return (lesion_hu / SOLID_CONTRAST_HU).clamp_(0, 1)


def get_peak_opacity(covariates: Tensor) -> Tensor:
    """Return the 95th percentile of the lesion's opacity, from `LesionLayers.covariates`."""
    return (covariates[..., _PEAK_COVARIATE_INDEX] * _CONTRAST_SCALE + _MEAN_CONTRASTS[1]).clamp(max=1)


def get_subsolid_flag(covariates: Tensor) -> Tensor:
    """Return 0 for a solid nodule and else 1, from `LesionLayers.covariates`."""
    return covariates[..., _SUBSOLIDITY_COVARIATE_INDEX].sign()


def _measure_tissue_hu(hu: Tensor, mask: Tensor) -> float:
    """Return the attenuation of a nodule's soft tissue, or the peak of one that is calcified throughout.

    A focus of calcium in soft tissue therefore keeps its size as the nodule grows.
    """
    nodule_hu = to_array(hu[mask > 0])
    typical_hu = np.percentile(nodule_hu, 80)
    return float(
        nodule_hu.max() if typical_hu > _CALCIUM_HU else np.clip(typical_hu + _HETEROGENEITY_HU, *_SOFT_TISSUE_HU)
    )


def _find_fixed_voxels(roi: ForecastRoi, wall_mask: Tensor) -> Tensor:
    """Return bone, the region's border and the wall, less the pleura's partial-volume voxels."""
    is_bone = to_tensor((roi.ct.array > _BONE_HU) & ~roi.mask_array, dtype=None)
    is_surface = dilate_volume(~wall_mask) & to_tensor(roi.ct.array < _PLEURAL_SURFACE_HU, dtype=None)
    is_border = ~to_tensor(roi.mask_array, dtype=None)
    is_border[1:-1, 1:-1, 1:-1] = False
    return is_bone | is_border | (wall_mask & ~is_surface)


def _find_anchor(mask: Tensor, wall_mask: Tensor, spacing: Array) -> Array:
    """Return the mask's centroid, moved towards the centroid of its contact with the wall."""
    centroid = _compute_centroid(mask)
    if not wall_mask.any():
        return centroid
    contact = blur_gaussian(mask, np.maximum(1 / spacing, 0.5)) * wall_mask
    contact_mm3, volume_mm3 = float(contact.sum()) * spacing.prod(), float(mask.sum()) * spacing.prod()
    if contact_mm3 == 0:
        return centroid
    contact_weight = min(contact_mm3 / (0.15 * volume_mm3 ** (2 / 3)), 1)
    return centroid + 0.65 * contact_weight * (_compute_centroid(contact) - centroid)


def _compute_centroid(weights: Tensor) -> Array:
    profiles = [to_array(weights.sum(dim=other_axes)) for other_axes in ((1, 2), (0, 2), (0, 1))]
    return np.array([np.average(np.arange(len(profile)), weights=profile) for profile in profiles])


def _expand_box(box: Box, margins: Array, shape: tuple[int, ...]) -> Box:
    return tuple(
        slice(max(axis.start - margin, 0), min(axis.stop + margin, size))
        for axis, margin, size in zip(box, margins.tolist(), shape, strict=True)
    )
