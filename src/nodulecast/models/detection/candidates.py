"""Running the detection networks on a CT: proposals, their classification, and non-maximum suppression."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.distance import cdist
from scipy.special import expit
from torch import Tensor
from torch.nn import functional

from nodulecast.imaging.volume import Array, Volume
from nodulecast.models.detection.networks import (
    CELL_MM,
    COARSE_SCALE,
    MIN_COARSE_RADIUS_MM,
    PROPOSAL_SHAPE_MULTIPLE,
    PROPOSAL_SPACING_MM,
    REFERENCE_RADIUS_MM,
    DetectionModel,
    build_input,
)
from nodulecast.models.detection.preprocessing import (
    build_search_region,
    compute_resampled_shape,
    crop_to_region,
    encode_volume,
    touches_region,
    with_resampled_array,
)
from nodulecast.models.detection.sampling import (
    VolumeStore,
    build_patch_grid,
    compute_patch_scales,
)
from nodulecast.models.tensors import to_array, to_tensor

_MIN_PROPOSAL_LOGIT = -1.2  # about 50 candidates in a chest; their count bounds the time of the classifier
_PROPOSAL_WEIGHT = 0.5
_MIN_SUPPRESSION_DISTANCE_MM = 4.0
# As the network sees it. The radius of a nodule that fills the receptive field is overestimated severalfold.
_MAX_RADIUS_MM = 11.0
_MIN_CONTEXT_MM = 28.0
_SLICES_PER_CHUNK = 112
_OVERLAP_SLICES = 16
_CANDIDATES_PER_BATCH = 4
_FLIP_AXES = ((), (2, 3), (2, 4), (3, 4))

type Proposals = tuple[Array, Array, Array]  # LPS points, radii in mm, and logits


@dataclass(frozen=True)
class Candidates:
    """Arrays with a row for each candidate."""

    points_lps: Array
    radii_mm: Array
    proposal_logits: Array
    classifier_logits: Array

    @property
    def confidences(self) -> Array:
        return expit(_PROPOSAL_WEIGHT * self.proposal_logits + (1 - _PROPOSAL_WEIGHT) * self.classifier_logits)

    def select_rows(self, indices: Array) -> "Candidates":
        return Candidates(*(values[indices] for values in vars(self).values()))


@torch.inference_mode()
def find_candidates(
    model: DetectionModel, volume: Volume, lungs: Volume, progress: Callable[[float], None] | None = None
) -> Candidates:
    """Find the candidates in and next to the non-empty labels `lungs` of the CT `volume`, most confident first.

    `progress` is called with the completed fraction.
    """
    region = build_search_region(lungs)
    encoded = encode_volume(crop_to_region(volume, region))
    points_lps, radii_mm, logits = _merge_proposals(
        _propose_candidates(model, encoded, 1, progress), _propose_candidates(model, encoded, COARSE_SCALE)
    )
    indices = np.flatnonzero(touches_region(region, points_lps, radii_mm) & volume.contains_points(points_lps))
    indices = indices[_suppress_duplicates(points_lps[indices], np.zeros(len(indices)), logits[indices])]
    classifier_logits = _classify_candidates(model, encoded, points_lps[indices], radii_mm[indices])
    candidates = Candidates(points_lps[indices], radii_mm[indices], logits[indices], classifier_logits)
    return candidates.select_rows(
        _suppress_duplicates(candidates.points_lps, candidates.radii_mm, candidates.confidences)
    )


@torch.inference_mode()
def compute_nodule_probability(model: DetectionModel, volume: Volume, mask: Volume) -> float:
    """Return the proposal network's highest probability near the centroid of the non-empty `mask` in the CT `volume`.

    Raises:
        InputError: if the centroid lies outside `volume`.
    """
    mask_points_lps = mask.to_points(np.argwhere(mask.array))
    point_lps = volume.require_point(mask_points_lps.mean(axis=0))
    radius_mm = np.ptp(mask_points_lps[:, :2], axis=0).max() / 2
    scales = (1, COARSE_SCALE) if radius_mm >= MIN_COARSE_RADIUS_MM else (1,)
    half_width_mm = max(2 * radius_mm, scales[-1] * _MIN_CONTEXT_MM) + volume.spacing.max()
    volume = volume.to_canonical()
    encoded = encode_volume(volume.crop(volume.get_box_around(volume.to_indices(point_lps), half_width_mm)))
    logits = []
    for scale in scales:
        _, cells = _run_proposal_network(model, encoded, scale)
        cell_box = cells.get_box_around(cells.to_indices(point_lps), max(radius_mm / 2, scale * CELL_MM))
        logits.append(cells.array[cell_box].max())
    return float(expit(max(logits)))


def find_peaks(logits: Tensor) -> Tensor:
    """Mark the cells of (batch, z, y, x) `logits` that are the maximum of their 3³ neighbourhood."""
    return logits == functional.max_pool3d(logits, 3, stride=1, padding=1)


def _run_proposal_network(
    model: DetectionModel, encoded: Volume, scale: float, progress: Callable[[float], None] | None = None
) -> tuple[Tensor, Volume]:
    """Return the (channel, z, y, x) outputs, and the logits as a volume. Memory is bounded by chunks in z."""
    shape = compute_resampled_shape(encoded, scale * PROPOSAL_SPACING_MM)
    codes = functional.interpolate(to_tensor(encoded.array)[None, None], shape, mode="trilinear")[0]
    chunks = []
    for start in range(0, shape[0], _SLICES_PER_CHUNK):
        overlap = min(start, _OVERLAP_SLICES)
        chunk = codes[:, start - overlap : start + _SLICES_PER_CHUNK + _OVERLAP_SLICES].to(model.device)
        padding = [width for size in chunk.shape[:0:-1] for width in (0, -size % PROPOSAL_SHAPE_MULTIPLE)]
        inputs = build_input(functional.pad(chunk, padding), functional.pad(torch.ones_like(chunk), padding))
        chunks.append(model.proposal(inputs)[0, :, overlap // 2 : (overlap + _SLICES_PER_CHUNK) // 2])
        if progress is not None:
            progress(min(start + _SLICES_PER_CHUNK, shape[0]) / shape[0])
    outputs = torch.cat(chunks, dim=1)
    voxels = with_resampled_array(encoded, to_array(codes[0]))
    return outputs, Volume(to_array(outputs[0]), voxels.to_points((0.5, 0.5, 0.5)), 2 * voxels.axis_vectors)


def _propose_candidates(
    model: DetectionModel, encoded: Volume, scale: float, progress: Callable[[float], None] | None = None
) -> Proposals:
    """Return the proposal network's peaks, on voxels enlarged by `scale`."""
    outputs, cells = _run_proposal_network(model, encoded, scale, progress)
    is_candidate = find_peaks(outputs[:1])[0] & (outputs[0] > _MIN_PROPOSAL_LOGIT)
    peaks = to_array(outputs[:, is_candidate].T).astype(float)
    cell_indices = to_array(is_candidate.nonzero().contiguous()) + peaks[:, 1:4]
    last_cell_indices = (np.subtract(compute_resampled_shape(encoded, scale * PROPOSAL_SPACING_MM), 1) - 0.5) / 2
    points_lps = cells.to_points(np.clip(cell_indices, -0.25, last_cell_indices))
    radii_mm = scale * np.minimum(REFERENCE_RADIUS_MM * np.exp(peaks[:, 4]), _MAX_RADIUS_MM)
    is_kept = (scale == 1) | (radii_mm >= MIN_COARSE_RADIUS_MM)
    return points_lps[is_kept], radii_mm[is_kept], peaks[is_kept, 0]


def _merge_proposals(fine: Proposals, coarse: Proposals) -> Proposals:
    """Concatenate both scales. A large fine proposal near the centre of a coarse one gets the coarse radius."""
    (fine_lps, fine_radii_mm, fine_logits), (coarse_lps, coarse_radii_mm, _) = fine, coarse
    is_central = cdist(fine_lps, coarse_lps) < coarse_radii_mm / 2
    matched_radii_mm = (is_central * coarse_radii_mm).max(axis=1, initial=0)
    is_replaced = (fine_radii_mm >= MIN_COARSE_RADIUS_MM) & (matched_radii_mm > 0)
    fine = fine_lps, np.where(is_replaced, matched_radii_mm, fine_radii_mm), fine_logits
    points_lps, radii_mm, logits = map(np.concatenate, zip(fine, coarse, strict=True))
    return points_lps, radii_mm, logits


def _classify_candidates(model: DetectionModel, encoded: Volume, points_lps: Array, radii_mm: Array) -> Array:
    """Return each candidate's logit, averaged over `_FLIP_AXES`."""
    store, grid = VolumeStore([encoded.array], [encoded.spacing], model.device), build_patch_grid(model.device)
    logits = np.empty(len(points_lps))
    for start in range(0, len(points_lps), _CANDIDATES_PER_BATCH):
        batch = slice(start, start + _CANDIDATES_PER_BATCH)
        centres_mm = to_tensor(encoded.to_indices(points_lps[batch]) * encoded.spacing, model.device)
        scales = compute_patch_scales(to_tensor(radii_mm[batch], model.device))
        positions_mm = centres_mm[:, :, None] + scales[:, None, None] * grid.flatten(1)
        codes, is_scanned = store.sample_points(torch.zeros_like(scales, dtype=torch.long), positions_mm)
        patches = build_input(codes.unflatten(1, grid.shape[1:]), is_scanned.unflatten(1, grid.shape[1:]))
        flipped_logits = model.classifier(torch.cat([patches.flip(axes) for axes in _FLIP_AXES]))
        logits[batch] = to_array(flipped_logits.view(len(_FLIP_AXES), -1).mean(dim=0))
    return logits


def _suppress_duplicates(points_lps: Array, radii_mm: Array, scores: Array) -> Array:
    """Return, by falling score, the indices of candidates that are not within the radius of a better one."""
    is_suppressed = np.zeros(len(scores), bool)
    kept_indices = []
    for index in np.argsort(-scores):
        if not is_suppressed[index]:
            kept_indices.append(index)
            distances_mm = np.linalg.norm(points_lps - points_lps[index], axis=1)
            is_suppressed |= distances_mm < max(radii_mm[index], _MIN_SUPPRESSION_DISTANCE_MM)
    return np.array(kept_indices, int)
