"""Batched augmentations of input cubes: synthetic subsolid nodules, neighbours and scan technique."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from nodulecast.imaging.hounsfield import SOLID_HU
from nodulecast.models.segmentation.network import CUBE_SIZE


@dataclass(frozen=True)
class CubeBatch:
    """Cubes as (batch, z, y, x), and per-cube values as (batch,).

    Attributes:
        mask: the target, interpolated to values from 0 to 1.
        loss_weight: 1 on scanned voxels, and 0 on padding.
        lung_hu: the median attenuation of the aerated lung.
        noise_hu: its standard deviation.
    """

    hu: Tensor
    mask: Tensor
    loss_weight: Tensor
    field_mm: Tensor
    slice_spacing_mm: Tensor
    lung_hu: Tensor
    noise_hu: Tensor


def expand_to_cubes(values: Tensor) -> Tensor:
    """Reshape (batch,) so that it broadcasts over cubes."""
    return values[:, None, None, None]


def draw_uniform(like: Tensor, low: float = 0.0, high: float = 1.0) -> Tensor:
    return torch.empty(like.shape, device=like.device).uniform_(low, high)


def blur_cubes(cubes: Tensor, field_mm: Tensor, in_plane_mm: Tensor | float, axial_mm: Tensor | float) -> Tensor:
    """Apply a Gaussian filter whose standard deviations, within and across slices, may differ between cubes."""
    cells = torch.arange(CUBE_SIZE, device=cubes.device)
    squared_distances = (cells[:, None] - cells) ** 2

    def build_kernel(sigma_mm: Tensor | float) -> Tensor:
        sigma_cells = (sigma_mm * CUBE_SIZE / field_mm).clamp(min=0.01)
        return (-squared_distances / (2 * sigma_cells[:, None, None] ** 2)).softmax(dim=-1)

    in_plane_kernel = build_kernel(in_plane_mm)
    cubes = torch.einsum("bzyx,bwx->bzyw", cubes, in_plane_kernel)
    cubes = torch.einsum("bzyx,bwy->bzwx", cubes, in_plane_kernel)
    return torch.einsum("bzyx,bwz->bwyx", cubes, build_kernel(axial_mm))


def draw_smooth_field(like: Tensor, knot_count: int) -> Tensor:
    """Draw one random field per cube, interpolated between `knot_count`³ standard normal values."""
    knots = torch.randn(len(like), 1, knot_count, knot_count, knot_count, device=like.device)
    return functional.interpolate(knots, size=CUBE_SIZE, mode="trilinear", align_corners=True)[:, 0]


def draw_noise(batch: CubeBatch) -> Tensor:
    """Draw noise of unit variance, with a random in-plane correlation length."""
    correlation_mm = draw_uniform(batch.field_mm, 0.25, 0.7)
    noise = blur_cubes(torch.randn_like(batch.hu), batch.field_mm, correlation_mm, 0.5 * batch.slice_spacing_mm)
    return noise / noise.std(dim=(1, 2, 3), keepdim=True)


def _dilate_mask(batch: CubeBatch) -> Tensor:
    """Return a soft mask that also covers the nodule's partial-volume rim."""
    in_plane_mm = (batch.field_mm / CUBE_SIZE).clamp(min=1.3)
    axial_mm = torch.maximum(in_plane_mm, 0.8 * batch.slice_spacing_mm)
    return (6 * blur_cubes(batch.mask, batch.field_mm, in_plane_mm, axial_mm)).clamp(max=1)


def fade_nodules(batch: CubeBatch, is_selected: Tensor) -> CubeBatch:
    """Turn solid nodules into ground-glass ones: scale their contrast to 15-55%, and restore the noise."""
    contrast = (
        expand_to_cubes(draw_uniform(batch.field_mm, 0.15, 0.55)) * (0.35 * draw_smooth_field(batch.hu, 10)).exp()
    )
    scale = 1 - expand_to_cubes(is_selected) * _dilate_mask(batch) * (1 - contrast.clamp(max=1))
    lung_hu = expand_to_cubes(batch.lung_hu)
    noise = expand_to_cubes(batch.noise_hu) * (1 - scale**2).sqrt() * draw_noise(batch)
    return replace(batch, hu=lung_hu + scale * (batch.hu - lung_hu) + noise)


def add_halos(batch: CubeBatch, is_selected: Tensor, normalised_radius: Tensor, radius_mm: Tensor) -> CubeBatch:
    """Surround nodules with irregular ground glass of 90 to 400 HU above the lung, and add it to the target.

    Args:
        normalised_radius: per cell, a value that is 1 on the halo's ellipsoid and 0 at its centre.
        radius_mm: the mean radius of each ellipsoid.
    """
    irregularity = 0.28 * draw_smooth_field(batch.hu, 7) + 0.12 * draw_smooth_field(batch.hu, 12)
    depth_mm = (1 - normalised_radius * irregularity.exp()) * expand_to_cubes(radius_mm)
    edge_width_mm = expand_to_cubes(draw_uniform(radius_mm, 0.25, 0.9))
    opacity_hu = expand_to_cubes(is_selected * draw_uniform(radius_mm, 90, 400))
    texture = (0.3 * draw_smooth_field(batch.hu, 14) + 0.35 * draw_smooth_field(batch.hu, 6)).exp()
    air_fraction = (batch.hu / expand_to_cubes(batch.lung_hu)).clamp(0, 1)
    hu = batch.hu + (opacity_hu * texture).clamp(max=750) * air_fraction * torch.sigmoid(depth_mm / edge_width_mm)

    soft_tissue = (batch.hu > SOLID_HU) * (1 - _dilate_mask(batch))
    is_wall = blur_cubes(soft_tissue, batch.field_mm, 2.0, 2.0) > 0.4
    halo_mask = expand_to_cubes(is_selected) * ~is_wall * (0.5 + depth_mm).clamp(0, 1)
    return replace(batch, hu=hu, mask=torch.maximum(batch.mask, halo_mask))


def add_neighbours(batch: CubeBatch, is_selected: Tensor, is_donor: Tensor) -> CubeBatch:
    """Paste the nodule of the previous cube beside each selected nodule, as background. Overlaps are skipped."""
    donor_hu = ((batch.hu - expand_to_cubes(batch.lung_hu)) * _dilate_mask(batch)).clamp(min=0)
    donors = torch.stack([donor_hu, batch.mask], dim=1).roll(1, dims=0)
    radius_cells = (batch.mask.sum(dim=(1, 2, 3)) * 3 / (4 * torch.pi)) ** (1 / 3)
    distance_cells = (radius_cells + radius_cells.roll(1)) * draw_uniform(radius_cells, 1.1, 1.8)
    direction = functional.normalize(torch.randn(len(donors), 3, device=donors.device), dim=1)
    translation = direction * distance_cells[:, None] * 2 / CUBE_SIZE
    identity = torch.eye(3, device=donors.device).expand(len(donors), 3, 3)
    transforms = torch.cat([identity, translation[..., None]], dim=2)
    grid = functional.affine_grid(transforms, list(donors.shape), align_corners=False)
    donor_hu, donor_mask = functional.grid_sample(donors, grid, align_corners=False).unbind(dim=1)

    overlap = (donor_mask * batch.mask).sum(dim=(1, 2, 3)) / batch.mask.sum(dim=(1, 2, 3)).clamp(min=1)
    is_pasted = is_selected & is_donor.roll(1) & (overlap < 0.01)
    air_fraction = (batch.hu / expand_to_cubes(batch.lung_hu)).clamp(0, 1)
    return replace(batch, hu=batch.hu + expand_to_cubes(is_pasted) * donor_hu * air_fraction)


def vary_technique(batch: CubeBatch) -> CubeBatch:
    """Simulate thicker slices, a softer or sharper kernel, more noise and an HU offset, with the same target."""
    field_mm, spacing_mm = batch.field_mm, batch.slice_spacing_mm
    is_thickened = (draw_uniform(field_mm) < 0.12) & (spacing_mm < 2)
    new_spacing_mm = torch.where(is_thickened, draw_uniform(field_mm, 2, 5), spacing_mm)
    # The variance of a slice profile (1/12) plus that of the interpolation between slices (1/6).
    axial_sigma_mm = ((new_spacing_mm**2 - spacing_mm**2) / 4).sqrt()
    hu = blur_cubes(batch.hu, field_mm, 0.0, axial_sigma_mm)
    sharpening = (draw_uniform(field_mm) < 0.4) * draw_uniform(field_mm, -1, 0.8)
    hu = hu + expand_to_cubes(sharpening) * (hu - blur_cubes(hu, field_mm, 0.7, 0.0))

    batch = replace(batch, slice_spacing_mm=new_spacing_mm)
    added_noise_hu = (draw_uniform(field_mm) < 0.4) * draw_uniform(field_mm, 0, 50)
    padding_noise_hu = expand_to_cubes(batch.noise_hu) * (1 - batch.loss_weight)
    noise = (expand_to_cubes(added_noise_hu) + padding_noise_hu) * draw_noise(batch)
    return replace(batch, hu=hu + noise + expand_to_cubes(15 * torch.randn_like(field_mm)))
