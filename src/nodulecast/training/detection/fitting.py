"""Fitting of the proposal network and then of the classifier, each with hard-negative mining."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from nodulecast.models.detection.candidates import find_peaks
from nodulecast.models.detection.networks import CELL_MM, PROPOSAL_SPACING_MM, REFERENCE_RADIUS_MM, DetectionModel
from nodulecast.models.detection.sampling import build_patch_grid, build_regular_grid, compute_patch_scales
from nodulecast.training.checkpoints import fit_network
from nodulecast.training.detection.augmentation import (
    PastedNodules,
    compute_mean_scales,
    draw_crop_scales,
    draw_pasted_nodules,
    draw_transforms,
    draw_uniform,
    render_samples,
)
from nodulecast.training.detection.losses import compute_proposal_loss, compute_target_probabilities
from nodulecast.training.detection.training_set import Anchors, TrainingSet

_CROP_SIZE = 40
_MAX_CROP_SHIFT_MM = 14.0
_MINING_CROP_SIZE = 64
_PEAKS_PER_MINING_CROP = 5


@dataclass(frozen=True)
class Schedule:
    """The amount of training. Step counts are per epoch; each batch size is a multiple of `batch_multiple`."""

    epochs: int = 20
    proposal_steps: int = 110
    classifier_steps: int = 130
    mining_steps: int = 5
    batch_multiple: int = 1


def fit_detection_model(training_set: TrainingSet, schedule: Schedule, checkpoint_directory: Path) -> DetectionModel:
    """Fit both networks, resuming from the checkpoints in `checkpoint_directory`."""
    torch.manual_seed(0)
    model = DetectionModel().to(training_set.device)
    fit_network(
        model.proposal,
        lambda: _iterate_proposal_losses(model.proposal, training_set, schedule),
        epochs=schedule.epochs,
        steps_per_epoch=schedule.proposal_steps,
        learning_rate=4e-3,
        weight_decay=0.05,
        checkpoint=checkpoint_directory / "proposal.safetensors",
    )
    torch.manual_seed(0)
    negatives = _mine_negatives(model.proposal, training_set, 6 * schedule.mining_steps, schedule.batch_multiple)
    fit_network(
        model.classifier,
        lambda: _iterate_classifier_losses(model.classifier, training_set, negatives, schedule),
        epochs=schedule.epochs,
        steps_per_epoch=schedule.classifier_steps,
        learning_rate=3e-3,
        weight_decay=0.1,
        checkpoint=checkpoint_directory / "classifier.safetensors",
    )
    return model


def _iterate_proposal_losses(network: nn.Module, training_set: TrainingSet, schedule: Schedule) -> Iterator[Tensor]:
    multiple = schedule.batch_multiple
    negatives = _mine_negatives(network, training_set, schedule.mining_steps, multiple)
    pools = [(training_set.context_nodules, 5), (training_set.slab_nodules, 1), (negatives, 5)]
    pools.append((training_set.background, 1))
    network.train()
    for _ in range(schedule.proposal_steps):
        pasted_anchors, pasted = draw_pasted_nodules(training_set, 4 * multiple)
        anchors = Anchors.concatenate_rows(
            [pasted_anchors, *(pool.draw_rows(count * multiple) for pool, count in pools)]
        )
        outputs, cell_offsets_mm, transforms, is_scanned = _run_on_crops(
            network, training_set, anchors, _CROP_SIZE, pasted
        )
        yield compute_proposal_loss(outputs, cell_offsets_mm, transforms, is_scanned, anchors, training_set)


def _iterate_classifier_losses(
    network: nn.Module, training_set: TrainingSet, negatives: Anchors, schedule: Schedule
) -> Iterator[Tensor]:
    multiple = schedule.batch_multiple
    network.eval()
    with torch.no_grad():
        batches = [negatives.draw_rows(32 * multiple) for _ in range(4 * schedule.mining_steps)]
        logits = torch.cat([_run_on_patches(network, training_set, batch) for batch in batches])
    hard_negatives = replace(Anchors.concatenate_rows(batches), weights=logits.sigmoid())
    pools = [(training_set.context_nodules, 7), (training_set.slab_nodules, 2), (negatives, 8), (hard_negatives, 6)]
    pools += [(training_set.vessel_background, 2), (training_set.background, 1)]
    network.train()
    for _ in range(schedule.classifier_steps):
        pasted_anchors, pasted = draw_pasted_nodules(training_set, 6 * multiple)
        anchors = Anchors.concatenate_rows(
            [pasted_anchors, *(pool.draw_rows(count * multiple) for pool, count in pools)]
        )
        logits = _run_on_patches(network, training_set, anchors, pasted)
        yield functional.binary_cross_entropy_with_logits(logits, compute_target_probabilities(anchors.reader_counts))


@torch.no_grad()
def _mine_negatives(network: nn.Module, training_set: TrainingSet, step_count: int, batch_multiple: int) -> Anchors:
    """Collect the highest unmarked peaks of random crops, weighted by their probability."""
    network.eval()
    parts = []
    for _ in range(step_count):
        anchors = training_set.background.draw_rows(8 * batch_multiple)
        outputs, cell_offsets_mm, transforms, is_scanned = _run_on_crops(
            network, training_set, anchors, _MINING_CROP_SIZE
        )
        probabilities = outputs[:, 0].sigmoid() * (find_peaks(outputs[:, 0]) & is_scanned)
        weights, cell_indices = probabilities.flatten(1).topk(_PEAKS_PER_MINING_CROP)
        peaks = outputs.flatten(2).take_along_dim(cell_indices[:, None], dim=2)
        offsets_mm = cell_offsets_mm.flatten(2).take_along_dim(cell_indices[:, None], dim=2)
        offsets_mm += transforms @ peaks[:, 1:4] * CELL_MM
        positions_mm = anchors.positions_mm[:, None] + offsets_mm.mT
        weights *= ~training_set.is_marked(anchors.record_indices, positions_mm)
        parts.append(
            Anchors(
                record_indices=anchors.record_indices.repeat_interleave(_PEAKS_PER_MINING_CROP),
                positions_mm=positions_mm.flatten(0, 1),
                radii_mm=REFERENCE_RADIUS_MM * (compute_mean_scales(transforms)[:, None] * peaks[:, 4].exp()).flatten(),
                reader_counts=torch.zeros_like(weights).flatten(),
                weights=weights.flatten(),
            )
        )
    return Anchors.concatenate_rows(parts)


def _run_on_crops(
    network: nn.Module, training_set: TrainingSet, anchors: Anchors, size: int, pasted: PastedNodules | None = None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Run the proposal network on an augmented crop of `size`³ voxels near each anchor.

    Returns:
        The outputs; each cell's offset from its anchor, as (batch, 3, z, y, x) in mm; the matrices from crop
        axes to record axes; and which cells were scanned.
    """
    device, scales = training_set.device, draw_crop_scales(anchors)
    transforms = scales[:, None, None] * draw_transforms(len(anchors), device)
    shifts_mm = scales[:, None] * draw_uniform(-_MAX_CROP_SHIFT_MM, _MAX_CROP_SHIFT_MM, len(anchors), 3, device=device)
    voxel_offsets_mm = _transform_grid(build_regular_grid(size, PROPOSAL_SPACING_MM, device), transforms, shifts_mm)
    cell_offsets_mm = _transform_grid(build_regular_grid(size // 2, CELL_MM, device), transforms, shifts_mm)
    inputs = render_samples(training_set, anchors, voxel_offsets_mm, pasted)
    is_scanned = functional.avg_pool3d(inputs[:, 1], 2) > 0
    return _run_network(network, inputs), cell_offsets_mm, transforms, is_scanned


def _run_on_patches(
    network: nn.Module, training_set: TrainingSet, anchors: Anchors, pasted: PastedNodules | None = None
) -> Tensor:
    """Run the classifier on augmented patches, with centre and radius errors like those of a proposal."""
    radii_mm = anchors.radii_mm * (0.2 * torch.randn_like(anchors.radii_mm)).exp()
    transforms = draw_transforms(len(anchors), training_set.device) * compute_patch_scales(radii_mm)[:, None, None]
    shifts_mm = torch.randn_like(anchors.positions_mm) * (0.4 + 0.08 * anchors.radii_mm[:, None])
    offsets_mm = _transform_grid(build_patch_grid(training_set.device), transforms, shifts_mm)
    return _run_network(network, render_samples(training_set, anchors, offsets_mm, pasted))


def _transform_grid(grid_mm: Tensor, transforms: Tensor, shifts_mm: Tensor) -> Tensor:
    return (transforms @ grid_mm.flatten(1) + shifts_mm[:, :, None]).unflatten(2, grid_mm.shape[1:])


def _run_network(network: nn.Module, inputs: Tensor) -> Tensor:
    with torch.autocast(inputs.device.type, torch.bfloat16, enabled=inputs.is_cuda):
        return network(inputs).float()
