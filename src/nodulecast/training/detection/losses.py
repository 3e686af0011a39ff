"""The targets and the loss of the proposal network."""

import torch
from torch import Tensor
from torch.nn import functional

from nodulecast.models.detection.networks import CELL_MM, COARSE_SCALE, REFERENCE_RADIUS_MM
from nodulecast.training.detection.augmentation import compute_mean_scales
from nodulecast.training.detection.training_set import Anchors, TrainingSet

_MARKS_PER_CROP = 12
_MIN_CENTRE_RADIUS_MM = 2.3
_MIN_COARSE_TARGET_RADIUS_MM = 2.7  # as the network sees it
_IGNORED_MARGIN_MM = 2.0
_BACKGROUND_WEIGHT = 0.5


def compute_target_probabilities(reader_counts: Tensor) -> Tensor:
    """Return 0 for background, and from 0.7 for one reader's nodule to 1 for four readers'."""
    return (0.6 + 0.11 * reader_counts).clamp(max=1) * (reader_counts > 0)


def compute_proposal_loss(
    outputs: Tensor,
    cell_offsets_mm: Tensor,
    transforms: Tensor,
    is_scanned: Tensor,
    anchors: Anchors,
    training_set: TrainingSet,
) -> Tensor:
    """Sum cross-entropy and regression losses at nodule centres and a focal loss on the background, per crop.

    Each nodule has a total weight of 1, whatever its size. Its periphery and the ignored marks have no loss, nor have
    small nodules in a coarse crop, nor the background of slabs, whose other nodules are not marked.
    """
    outputs, is_scanned = outputs.flatten(2), is_scanned.flatten(1)
    mark_offsets_mm, radii_mm, reader_counts = _select_nearby_marks(anchors, training_set)
    vectors_mm = mark_offsets_mm[..., None] - cell_offsets_mm.flatten(2)[:, None]  # (batch, mark, 3, cell)
    # From here on, distances and radii are those that the network sees.
    scales = compute_mean_scales(transforms)[:, None]
    distances_mm, radii_mm = vectors_mm.square().sum(dim=2).sqrt() / scales[..., None], radii_mm / scales
    is_resolved = (scales < (1 + COARSE_SCALE) / 2) | (radii_mm >= _MIN_COARSE_TARGET_RADIUS_MM)

    is_centre = distances_mm < (radii_mm[..., None] / 2).clamp(min=_MIN_CENTRE_RADIUS_MM)
    is_centre &= ((reader_counts > 0) & is_resolved)[..., None] & is_scanned[:, None]
    mark_weights = is_centre / is_centre.sum(dim=2, keepdim=True).clamp(min=1)
    weights, mark_indices = mark_weights.max(dim=1)
    targets = compute_target_probabilities(reader_counts).gather(1, mark_indices)
    centre_losses = functional.binary_cross_entropy_with_logits(outputs[:, 0], targets, reduction="none")

    target_vectors_mm = vectors_mm.take_along_dim(mark_indices[:, None, None], dim=1)[:, 0]
    target_offsets = torch.linalg.inv_ex(transforms).inverse @ target_vectors_mm / CELL_MM
    target_log_radii = (radii_mm.gather(1, mark_indices) / REFERENCE_RADIUS_MM).log()
    offset_losses = functional.smooth_l1_loss(outputs[:, 1:4], target_offsets, reduction="none", beta=0.3).mean(dim=1)
    radius_losses = functional.smooth_l1_loss(outputs[:, 4], target_log_radii, reduction="none", beta=0.3)

    is_background = (distances_mm > radii_mm[..., None] + _IGNORED_MARGIN_MM).all(dim=1) & is_scanned
    is_background &= ~training_set.is_slab[anchors.record_indices, None]
    focal_losses = outputs[:, 0].sigmoid().square() * functional.softplus(outputs[:, 0])
    nodule_losses = weights * (centre_losses + 0.5 * offset_losses + 0.5 * radius_losses)
    return (nodule_losses + _BACKGROUND_WEIGHT * focal_losses * is_background).sum() / len(anchors)


def _select_nearby_marks(anchors: Anchors, training_set: TrainingSet) -> tuple[Tensor, Tensor, Tensor]:
    """Return the offsets from each anchor, radii and reader counts of the nearest marks, nodules first.

    The anchor is added as a mark if it is a nodule, because a pasted nodule is not in its record's marks.
    """
    marks = training_set.marks[anchors.record_indices]
    marks[..., :3] -= anchors.positions_mm[:, None]
    anchor_marks = torch.zeros_like(marks[:, :1])
    anchor_marks[:, 0, 0] = 1e4 * (anchors.reader_counts == 0)
    anchor_marks[:, 0, 3], anchor_marks[:, 0, 4] = anchors.radii_mm, anchors.reader_counts
    marks = torch.cat([anchor_marks, marks], dim=1)
    ranks = marks[..., :3].norm(dim=2) - 50 * (marks[..., 4] > 0)
    indices = ranks.topk(min(_MARKS_PER_CROP, marks.shape[1]), largest=False).indices
    marks = marks.take_along_dim(indices[..., None], dim=1)
    return marks[..., :3], marks[..., 3], marks[..., 4]
