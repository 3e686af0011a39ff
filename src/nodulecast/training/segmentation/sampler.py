"""Simulated clicks on the training nodules, drawn as whole batches on the training device."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product

import torch
from torch import Tensor

from nodulecast.imaging.hounsfield import AIR_HU
from nodulecast.imaging.volume import Array
from nodulecast.models.segmentation.network import CUBE_SIZE, INITIAL_FIELDS_MM, compute_field_mm, render_clicks
from nodulecast.models.tensors import to_tensor
from nodulecast.training.segmentation.augmentation import (
    CubeBatch,
    add_halos,
    add_neighbours,
    blur_cubes,
    draw_smooth_field,
    draw_uniform,
    expand_to_cubes,
    fade_nodules,
    vary_technique,
)
from nodulecast.training.segmentation.crops import HU_STEP, MASK_BIT

_CUBE_WEIGHT = 3.5  # only cubes show how a nodule ends above and below
_SUBSOLID_WEIGHT = 2.0
_REFERENCE_EXTENT_MM = 9.0  # Larger nodules are rarer and more varied, so they are drawn more often.
_EMPTY_CLICK_PROBABILITY = 0.08
_FADE_PROBABILITY, _HALO_PROBABILITY, _NEIGHBOUR_PROBABILITY = 0.12, 0.2, 0.3
_INITIAL_VIEW_PROBABILITY, _PARTIAL_VIEW_PROBABILITY = 0.2, 0.18
_MAX_SMALL_EXTENT_MM = 16.0
_MAX_TILTED_SPACING_MM = 1.3


class ClickSampler:
    """Draws augmented cubes from the result of `pack_crops`, with torch's global random generator."""

    def __init__(self, crops: Mapping[str, Array], device: torch.device) -> None:
        self._voxels = to_tensor(crops["voxels"], device, dtype=None)
        self._table = {name: to_tensor(crops[name], device, dtype=None) for name in crops if name != "voxels"}
        table = self._table
        voxel_counts = table["shape"].prod(dim=1)
        table["offset"] = voxel_counts.cumsum(dim=0) - voxel_counts
        extent_mm = crops["extent_mm"].max(axis=1)
        table["field_mm"] = to_tensor(compute_field_mm(extent_mm), device)
        table["is_small"] = to_tensor(extent_mm < _MAX_SMALL_EXTENT_MM, device, dtype=None)
        size_ratio = to_tensor(extent_mm / _REFERENCE_EXTENT_MM, device).clamp(1, 3)
        self._weights = (
            table["reader_count"].sqrt()
            * torch.where(table["is_cube"], _CUBE_WEIGHT, 1.0)
            * torch.where(table["is_subsolid"], _SUBSOLID_WEIGHT * size_ratio, size_ratio.sqrt())
        )
        axis = (torch.arange(CUBE_SIZE, device=device) - (CUBE_SIZE - 1) / 2) / CUBE_SIZE
        self._unit_grid = torch.stack(torch.meshgrid(axis, axis, axis, indexing="ij"), dim=-1)

    def draw_batch(self, batch_size: int) -> tuple[CubeBatch, Tensor]:
        """Return the cubes and their click heat maps. Some clicks are on background, with an empty target."""
        indices = torch.multinomial(self._weights, batch_size, replacement=True)
        rows = {name: column[indices] for name, column in self._table.items()}

        def draw_flags(probability: float) -> Tensor:
            return draw_uniform(indices) < probability

        is_empty = draw_flags(_EMPTY_CLICK_PROBABILITY) & rows["is_small"]
        is_synthesisable = rows["is_isolated"] & ~rows["is_subsolid"] & ~is_empty
        has_halo = draw_flags(_HALO_PROBABILITY) & is_synthesisable & rows["is_small"]
        is_faded = torch.where(has_halo, draw_flags(0.6), draw_flags(_FADE_PROBABILITY) & is_synthesisable)

        extent_mm = rows["extent_mm"]
        halo_growth_mm = draw_uniform(indices, 3, 20)[:, None] * draw_uniform(extent_mm, 0.55, 1.3)
        extent_mm = extent_mm + has_halo[:, None] * halo_growth_mm
        added_extent_mm = extent_mm.amax(dim=1) - rows["extent_mm"].amax(dim=1)
        field_mm, centre_mm, is_initial_view = _draw_views(
            rows["field_mm"] + 1.6 * added_extent_mm, extent_mm, is_empty
        )

        offsets_mm = self._draw_offsets_mm(rows, field_mm) + centre_mm[:, None, None, None]
        batch = fade_nodules(self._sample_cubes(rows, offsets_mm, field_mm), is_faded)
        halo_centre_mm = halo_growth_mm * draw_uniform(extent_mm, -0.25, 0.25)
        halo_offsets = (offsets_mm - halo_centre_mm[:, None, None, None]) / (extent_mm / 2)[:, None, None, None]
        batch = add_halos(batch, has_halo, halo_offsets.norm(dim=-1), extent_mm.mean(dim=1) / 2)
        batch = add_neighbours(batch, draw_flags(_NEIGHBOUR_PROBABILITY) & ~is_empty, rows["is_isolated"])

        click_maps = render_clicks(self._draw_click_cells(batch, is_empty, is_initial_view))
        batch = replace(batch, mask=batch.mask * expand_to_cubes(~is_empty))
        return vary_technique(batch), click_maps

    def _draw_offsets_mm(self, rows: Mapping[str, Tensor], field_mm: Tensor) -> Tensor:
        """Return each cell's (z, y, x) offset in the crop, after a random flip, rotation, scaling and deformation."""
        batch_size, device = len(field_mm), field_mm.device
        angle = draw_uniform(field_mm, 0, 2 * torch.pi)
        zero, cosine, sine = torch.zeros_like(angle), angle.cos(), angle.sin()
        rotation = torch.stack([zero + 1, zero, zero, zero, cosine, -sine, zero, sine, cosine], dim=1).view(-1, 3, 3)
        # Only thin-slice cubes can be tilted out of the axial plane without losing detail.
        is_tilted = rows["is_cube"] & (rows["spacing"][:, 0] < _MAX_TILTED_SPACING_MM) & (draw_uniform(angle) < 0.5)
        tilt = 0.25 * torch.randn(batch_size, 3, 3, device=device) * is_tilted[:, None, None]
        log_scales = 0.06 * torch.randn(batch_size, 3, device=device) + 0.08 * torch.randn_like(angle)[:, None]
        signed_scales = log_scales.exp() * (2 * (draw_uniform(log_scales) < 0.5) - 1)
        linear = rotation @ (torch.diag_embed(signed_scales) + 0.7 * (tilt - tilt.mT) * signed_scales[:, None])
        deformation = torch.stack([draw_smooth_field(angle, 5) for _ in range(2)], dim=-1)
        unit_grid = self._unit_grid + 0.015 * torch.nn.functional.pad(deformation, (1, 0))
        return torch.einsum("bij,bzyxj->bzyxi", linear * field_mm[:, None, None], unit_grid)

    def _sample_cubes(self, rows: Mapping[str, Tensor], offsets_mm: Tensor, field_mm: Tensor) -> CubeBatch:
        """Interpolate HU and mask trilinearly from the flat array. The edge of a crop repeats."""
        positions = offsets_mm / rows["spacing"][:, None, None, None] + rows["centre"][:, None, None, None]
        shape = rows["shape"]
        strides = (shape[:, 1] * shape[:, 2], shape[:, 2], torch.ones_like(shape[:, 2]))
        taps = []
        for axis, stride in enumerate(strides):
            last_index = expand_to_cubes(shape[:, axis] - 1)
            position = torch.minimum(positions[..., axis].clamp(min=0), last_index)
            lower = position.long()
            upper, fraction = torch.minimum(lower + 1, last_index), position - lower
            taps.append([(lower * expand_to_cubes(stride), 1 - fraction), (upper * expand_to_cubes(stride), fraction)])
        levels, mask = torch.zeros_like(positions[..., 0]), torch.zeros_like(positions[..., 0])
        for (z_index, z_weight), (y_index, y_weight), (x_index, x_weight) in product(*taps):
            codes = self._voxels[expand_to_cubes(rows["offset"]) + z_index + y_index + x_index]
            weight = z_weight * y_weight * x_weight
            levels += weight * (codes & (MASK_BIT - 1))
            mask += weight * (codes >= MASK_BIT)

        first_slice, last_slice = map(expand_to_cubes, rows["scanned_range"].unbind(dim=1))
        slices_outside = torch.maximum(first_slice - positions[..., 0], positions[..., 0] - last_slice)
        return CubeBatch(
            hu=AIR_HU + HU_STEP * levels,
            mask=mask,
            loss_weight=(1.5 - 2.5 * slices_outside).clamp(0, 1),
            field_mm=field_mm,
            slice_spacing_mm=rows["spacing"][:, 0],
            lung_hu=rows["lung_hu"],
            noise_hu=rows["noise_hu"],
        )

    def _draw_click_cells(self, batch: CubeBatch, is_empty: Tensor, is_initial_view: Tensor) -> Tensor:
        """Draw one (z, y, x) position per cube: anywhere in the target, near its centre, or on background."""
        smoothed_mask = blur_cubes(batch.mask, batch.field_mm, 2.0, 2.0)
        centrality = smoothed_mask / smoothed_mask.amax(dim=(1, 2, 3), keepdim=True).clamp(min=1e-6)
        is_central = (draw_uniform(is_empty) < 0.5) & ~is_initial_view
        weights = (batch.mask > 0.3) * torch.where(expand_to_cubes(is_central), centrality**5, 1.0)
        weights = torch.where(expand_to_cubes(is_empty), (centrality < 0.02) * batch.loss_weight, weights)
        # The first pass of inference, and any pass that follows an empty one, is centred on the click.
        proximity = torch.exp(-150 * self._unit_grid.square().sum(dim=-1)) + 1e-12
        weights = weights * torch.where(expand_to_cubes(is_initial_view | is_empty), proximity, 1.0)
        weights = weights.flatten(1) + 1e-20 * batch.mask.flatten(1)
        cell_indices = (weights / torch.empty_like(weights).exponential_()).argmax(dim=1)
        cells = self._unit_grid.view(-1, 3)[cell_indices] * CUBE_SIZE + (CUBE_SIZE - 1) / 2
        return cells + draw_uniform(cells, -0.5, 0.5)


def _draw_views(fitted_field_mm: Tensor, extent_mm: Tensor, is_empty: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Draw views like those of inference: an initial one, one fitted to a part of the nodule, or one fitted to it all.

    Returns:
        The field of view, its (z, y, x) offset from the nodule's centre, and whether it is an initial view.
    """
    view_choice = draw_uniform(fitted_field_mm)
    is_initial = torch.where(is_empty, view_choice < 0.5, view_choice < _INITIAL_VIEW_PROBABILITY)
    is_partial = view_choice > 1 - _PARTIAL_VIEW_PROBABILITY
    # A view that fits closely reveals the target's size and centre. Inference would then confirm its own last mask.
    field_mm = fitted_field_mm * draw_uniform(fitted_field_mm, -0.4, 0.45).exp()
    field_mm = torch.where(is_partial, field_mm * draw_uniform(field_mm, 0.55, 0.9), field_mm).clamp(17, 100)
    initial_indices = torch.randint_like(field_mm, len(INITIAL_FIELDS_MM), dtype=torch.long)
    field_mm = torch.where(is_initial, field_mm.new_tensor(INITIAL_FIELDS_MM)[initial_indices], field_mm)

    jitter_mm = 0.06 * field_mm[:, None] * torch.randn_like(extent_mm)
    off_centre_mm = extent_mm * draw_uniform(extent_mm, -0.35, 0.35)
    centre_mm = torch.where((is_initial | is_partial)[:, None], off_centre_mm, jitter_mm)
    angle = draw_uniform(field_mm, 0, 2 * torch.pi)
    direction = torch.stack([torch.zeros_like(angle), angle.cos(), angle.sin()], dim=1)
    background_mm = direction * (extent_mm.amax(dim=1) / 2 + draw_uniform(angle, 5, 11))[:, None]
    return field_mm, torch.where(is_empty[:, None], background_mm, centre_mm), is_initial
