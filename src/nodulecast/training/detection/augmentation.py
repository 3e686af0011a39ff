"""Rendering of augmented training samples, as batched tensor operations on the training device."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from nodulecast.models.detection.networks import COARSE_SCALE, MIN_COARSE_RADIUS_MM, build_input
from nodulecast.models.detection.preprocessing import HU_PER_CODE, MAX_CODE, to_code
from nodulecast.training.detection.preparation import SOLID_OPACITY
from nodulecast.training.detection.training_set import SUBSOLID_TEXTURE, Anchors, TrainingSet

_GROUND_GLASS_PROBABILITY = 0.35
_THICK_SLICE_PROBABILITY = 0.2
_COARSE_MASS_PROBABILITY, _COARSE_BACKGROUND_PROBABILITY = 0.6, 0.15
# Slabs are all nodules and all truncated, so background is truncated more often than the nodules of cubes.
_NODULE_TRUNCATION_PROBABILITY, _BACKGROUND_TRUNCATION_PROBABILITY = 0.05, 0.18


@dataclass(frozen=True)
class PastedNodules:
    """Slab nodules that are composited at the first `len(sources)` anchors of a batch."""

    sources: Anchors
    scales: Tensor
    contrasts: Tensor


def draw_uniform(low: float, high: float, *shape: int, device: torch.device) -> Tensor:
    return torch.empty(shape, device=device).uniform_(low, high)


def draw_transforms(count: int, device: torch.device) -> Tensor:
    """Draw (count, 3, 3) matrices: flips, an axial rotation, scaling, and for some an exchange of z with y."""
    angles = draw_uniform(0, 2 * math.pi, count, device=device)
    cosines, sines, zeros = angles.cos(), angles.sin(), torch.zeros_like(angles)
    entries = [zeros + 1, zeros, zeros, zeros, cosines, -sines, zeros, sines, cosines]
    rotations = torch.stack(entries, dim=1).view(count, 3, 3)
    rotations = torch.where(torch.rand(count, 1, 1, device=device) < 0.15, rotations.roll(1, dims=2), rotations)
    signs = torch.where(torch.rand(count, 1, 3, device=device) < 0.5, -1.0, 1.0)
    log_scales = draw_uniform(-0.17, 0.17, count, 1, 1, device=device)
    log_scales = log_scales + draw_uniform(-0.08, 0.08, count, 1, 3, device=device)
    return rotations * signs * log_scales.exp()


def draw_crop_scales(anchors: Anchors) -> Tensor:
    """Draw 1 or `COARSE_SCALE` for each anchor. A small nodule always gets 1."""
    probabilities = _COARSE_BACKGROUND_PROBABILITY * (anchors.reader_counts == 0)
    probabilities = torch.where(anchors.radii_mm >= MIN_COARSE_RADIUS_MM, _COARSE_MASS_PROBABILITY, probabilities)
    return torch.where(torch.rand_like(probabilities) < probabilities, COARSE_SCALE, 1.0)


def compute_mean_scales(transforms: Tensor) -> Tensor:
    """Return the factor by which each of the (batch, 3, 3) `transforms` enlarges a length, on average."""
    return transforms.norm(dim=1).mean(dim=1)


def draw_pasted_nodules(training_set: TrainingSet, count: int) -> tuple[Anchors, PastedNodules]:
    """Draw slab nodules and the positions in real lung to paste them at. Some are enlarged and made ground-glass."""
    device, sources = training_set.device, training_set.slab_nodules.draw_rows(count)
    is_ground_glass = torch.rand(count, device=device) < _GROUND_GLASS_PROBABILITY
    is_faded = is_ground_glass & (training_set.marks[sources.record_indices, 0, 5] >= SUBSOLID_TEXTURE)
    ground_glass_scales = (draw_uniform(3, 16, count, device=device) / sources.radii_mm).clamp(0.7, 2.2)
    scales = torch.where(is_ground_glass, ground_glass_scales, draw_uniform(0.85, 1.2, count, device=device))
    contrasts = torch.where(is_faded, draw_uniform(0.18, 0.55, count, device=device), 1.0)
    targets = training_set.aerated_background.draw_rows(count)
    anchors = Anchors(
        targets.record_indices, targets.positions_mm, sources.radii_mm * scales, sources.reader_counts, targets.weights
    )
    return anchors, PastedNodules(sources, scales, contrasts)


def render_samples(
    training_set: TrainingSet, anchors: Anchors, offsets_mm: Tensor, pasted: PastedNodules | None = None
) -> Tensor:
    """Return the network input at `offsets_mm`, which is (batch, 3, z, y, x), from each anchor."""
    flat_offsets_mm = offsets_mm.flatten(2)
    if torch.rand(()) < _THICK_SLICE_PROBABILITY:
        shifts_mm = torch.zeros_like(flat_offsets_mm[:, :, :1])
        shifts_mm[:, 0].uniform_(0.4, 1.5)
        lower_codes, is_scanned = _sample_codes(training_set, anchors, flat_offsets_mm - shifts_mm, pasted)
        codes = (lower_codes + _sample_codes(training_set, anchors, flat_offsets_mm + shifts_mm, pasted)[0]) / 2
    else:
        codes, is_scanned = _sample_codes(training_set, anchors, flat_offsets_mm, pasted)
    is_scanned &= _draw_truncation(anchors, flat_offsets_mm)
    shape = offsets_mm.shape[2:]
    return build_input(_vary_technique(codes.unflatten(1, shape)), is_scanned.unflatten(1, shape))


def _sample_codes(
    training_set: TrainingSet, anchors: Anchors, offsets_mm: Tensor, pasted: PastedNodules | None
) -> tuple[Tensor, Tensor]:
    codes, is_scanned = training_set.codes.sample_points(
        anchors.record_indices, anchors.positions_mm[:, :, None] + offsets_mm
    )
    if pasted is not None:
        count, sources = len(pasted.sources), pasted.sources
        positions_mm = sources.positions_mm[:, :, None] + offsets_mm[:count] / pasted.scales[:, None, None]
        opacities, is_in_slab = training_set.opacities.sample_points(sources.record_indices, positions_mm)
        opacities = opacities * is_in_slab * pasted.contrasts[:, None] / SOLID_OPACITY
        codes[:count] += opacities * (to_code(40) - codes[:count]).clamp(min=0)
    return codes, is_scanned


def _draw_truncation(anchors: Anchors, offsets_mm: Tensor) -> Tensor:
    """Cut some samples to a slab or a small crop around the anchor. Returns which points remain."""
    count, device = len(anchors), offsets_mm.device
    probabilities = torch.where(
        anchors.reader_counts > 0, _NODULE_TRUNCATION_PROBABILITY, _BACKGROUND_TRUNCATION_PROBABILITY
    )
    limits_mm = draw_uniform(14, 34, count, 3, 2, device=device).maximum(anchors.radii_mm[:, None, None])
    limits_mm[:, 0] = 0.5 + anchors.radii_mm[:, None] * draw_uniform(-0.5, 0.9, count, 2, device=device).exp()
    is_unlimited = torch.rand(count, 3, 2, device=device) < 0.1
    is_unlimited |= (torch.rand(count, device=device) > probabilities)[:, None, None]
    limits_mm = limits_mm.masked_fill(is_unlimited, math.inf)
    return ((offsets_mm > -limits_mm[..., :1]) & (offsets_mm < limits_mm[..., 1:])).all(dim=1)


def _vary_technique(codes: Tensor) -> Tensor:
    """Vary the kernel's sharpness, the noise and the calibration of (batch, z, y, x) `codes`."""

    def draw_parameter(low: float, high: float, probability: float) -> Tensor:
        values = draw_uniform(low, high, len(codes), 1, 1, 1, device=codes.device)
        return values * (torch.rand_like(values) < probability)

    smoothed = functional.avg_pool2d(codes, 3, stride=1, padding=1, count_include_pad=False)
    codes = codes + draw_parameter(-0.5, 1.0, 0.5) * (codes - smoothed)
    codes = codes + draw_parameter(0, 50 / HU_PER_CODE, 0.35) * torch.randn_like(codes)
    codes = codes * (1 + draw_parameter(-0.08, 0.08, 0.7)) + draw_parameter(-40, 40, 0.7) / HU_PER_CODE
    return codes.clamp(0, MAX_CODE)
