"""Deformable registration of two whole scans: one translation, then block matching from coarse to fine."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nodulecast.imaging.volume import Array, Volume
from nodulecast.tracking.block_matching import BlockCorrelations, correlate_blocks
from nodulecast.tracking.correlation import compute_masked_correlation
from nodulecast.tracking.deformation import Deformation
from nodulecast.tracking.lung_images import LungImages
from nodulecast.tracking.sampling import resample_linear

_MIN_BLOCK_SPACING_MM = 10.0
_MIN_WHOLE_LUNG_MM3 = 1e6
_OUTLINE_ERROR_MM = 12.0
_MIN_LANDMARK_CORRELATION = 0.4
_MAX_LANDMARK_ERROR_MM = 3.0
_MIN_VERIFIED_FRACTION = 0.25
_MIN_VERIFIED_COUNT = 6
_MAX_VESSEL_ROUNDS = 4
_MIN_ROUND_GAIN = 0.04
_SUFFICIENT_FRACTION = 0.85


@dataclass(frozen=True)
class _BlockSearch:
    """The settings of one round of block matching. `half_width` and `max_shift` are in voxels."""

    half_width: int
    max_shift: int
    block_count: int


_OUTLINE_SEARCHES = (_BlockSearch(6, 9, 150), _BlockSearch(5, 6, 250))
_WIDE_VESSEL_SEARCH = _BlockSearch(7, 7, 300)
_VESSEL_SEARCH = _BlockSearch(6, 5, 400)
_FINAL_VESSEL_SEARCH = _BlockSearch(4, 4, 1300)


@dataclass(frozen=True)
class Landmarks:
    """The result of registration.

    Attributes:
        points: the centres of the matched blocks on the first scan, with shape (n, 3), in LPS mm.
        other_points: their counterparts on the second scan.
        error_mm: the estimated standard deviation of each counterpart.
        is_verified: whether a block's best match is strong and lies where the other blocks predict it.
    """

    points: Array
    other_points: Array
    error_mm: Array
    is_verified: Array

    @property
    def verified_fraction(self) -> float:
        return float(self.is_verified.mean())

    def swap_scans(self) -> "Landmarks":
        return Landmarks(self.other_points, self.points, self.error_mm, self.is_verified)

    def fit_deformation(self) -> Deformation:
        return Deformation(self.points, self.other_points, self.error_mm)


def register_scans(first: LungImages, second: LungImages) -> Landmarks | None:
    """Find corresponding points throughout the lung that both scans cover. No table position is assumed.

    Returns:
        None if no initial alignment leads to enough verified landmarks, as for two different patients.
    """
    if first.lung_mm3 > second.lung_mm3:
        landmarks = register_scans(second, first)
        return None if landmarks is None else landmarks.swap_scans()
    for deformation in _propose_alignments(first, second):
        landmarks = _match_vessels(first, second, deformation)
        if landmarks is None:
            continue
        if landmarks.verified_fraction >= _MIN_VERIFIED_FRACTION and landmarks.is_verified.sum() >= _MIN_VERIFIED_COUNT:
            return landmarks
    return None


def _propose_alignments(first: LungImages, second: LungImages) -> Iterator[Deformation]:
    """Yield initial alignments, the most likely first.

    The outline of the lungs aligns two chests at any depth of breath. A crop, a slab or a small overlap has too
    little outline, and is located by its vessels.
    """
    methods = (_align_outlines, _align_vessels)
    for align in methods if first.lung_mm3 >= _MIN_WHOLE_LUNG_MM3 else reversed(methods):
        yield align(first, second)


def _align_vessels(first: LungImages, second: LungImages) -> Deformation:
    return _find_translation(first.vessels, second.vessels, min_overlap=0.1)


def _align_outlines(first: LungImages, second: LungImages) -> Deformation:
    deformation = _find_translation(_decimate_volume(first.outline), _decimate_volume(second.outline), min_overlap=0.5)
    for search in _OUTLINE_SEARCHES:
        landmarks = _match_blocks(first.outline, second.outline, first.lung, deformation, search)
        if landmarks is not None:
            # A block can slide along the pleura, so the fit is stiff.
            deformation = Deformation(landmarks.points, landmarks.other_points, _OUTLINE_ERROR_MM)
    return deformation


def _decimate_volume(volume: Volume) -> Volume:
    return Volume(volume.array[::2, ::2, ::2], volume.origin, volume.axis_vectors * 2)


def _find_translation(template: Volume, image: Volume, min_overlap: float) -> Deformation:
    correlation, overlap = compute_masked_correlation(template.array, image.array, min_overlap)
    # The chance correlation of n voxels falls with the square root of n.
    peak = np.unravel_index((correlation * np.sqrt(overlap)).argmax(), correlation.shape)
    matched_origin = image.to_points(np.subtract(peak, template.shape) + 1)
    return Deformation(template.origin[None], matched_origin[None], error_mm=1.0)


def _match_vessels(first: LungImages, second: LungImages, deformation: Deformation) -> Landmarks | None:
    """Repeat block matching while the verified region grows. Each round undoes more of the strain in each block."""
    landmarks = _match_blocks(first.vessels, second.vessels, first.lung, deformation, _WIDE_VESSEL_SEARCH)
    previous_fraction = 0.0
    for round_index in range(_MAX_VESSEL_ROUNDS):
        if landmarks is None:
            return None
        has_converged = round_index > 0 and landmarks.verified_fraction < previous_fraction + _MIN_ROUND_GAIN
        if has_converged or landmarks.verified_fraction > _SUFFICIENT_FRACTION:
            break
        previous_fraction, deformation = landmarks.verified_fraction, landmarks.fit_deformation()
        landmarks = _match_blocks(first.vessels, second.vessels, first.lung, deformation, _VESSEL_SEARCH)
    if landmarks is None or landmarks.verified_fraction < _MIN_VERIFIED_FRACTION:
        return None
    return _match_blocks(first.vessels, second.vessels, first.lung, landmarks.fit_deformation(), _FINAL_VESSEL_SEARCH)


def _match_blocks(
    fixed: Volume, moving: Volume, lung: Volume, deformation: Deformation, search: _BlockSearch
) -> Landmarks | None:
    """Warp `moving` by `deformation`, and match blocks throughout `lung`; None if the scans barely overlap."""
    warped = resample_linear(moving, fixed, deformation.to_transform(fixed)).array
    centres = np.round(fixed.to_indices(_select_block_centres(lung, search.block_count))).astype(int)
    centres = np.minimum(centres, np.array(fixed.shape) - 1)
    centres = centres[~np.isnan(warped[*centres.T] + fixed.array[*centres.T])]
    if len(centres) < _MIN_VERIFIED_COUNT:
        return None
    correlations = correlate_blocks(
        _centre_values(fixed.array), _centre_values(warped), centres, search.half_width, search.max_shift
    )
    voxel_mm = float(fixed.spacing[0])
    shifts, values, residuals = _choose_consistent_peaks(correlations, centres * voxel_mm, voxel_mm)
    free_shifts, _ = correlations.find_peaks()
    is_verified = (
        (values >= _MIN_LANDMARK_CORRELATION)
        & (np.abs(free_shifts - shifts).max(axis=1) < 1)
        & (np.linalg.norm(residuals, axis=1) * voxel_mm < _MAX_LANDMARK_ERROR_MM)
    )
    error_mm = 0.25 * voxel_mm / np.maximum(values, 0.1) ** 2
    other_points = deformation.map_points(fixed.to_points(centres + shifts))
    return Landmarks(fixed.to_points(centres), other_points, error_mm, is_verified)


def _centre_values(array: Array) -> Array:
    """Subtract the mean, and set the voxels outside the scan to 0."""
    return np.asarray(np.nan_to_num(array - np.nanmean(array)))


def _select_block_centres(lung: Volume, count: int) -> Array:
    """Return up to about `count` LPS points on a regular lattice within `lung`."""
    spacing = max((np.count_nonzero(lung.array) / count) ** (1 / 3), _MIN_BLOCK_SPACING_MM / lung.spacing[0])
    axes = [np.arange((size - 1) % spacing / 2, size - 0.5, spacing).round().astype(int) for size in lung.shape]
    indices = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 3)
    return lung.to_points(indices[lung.array[*indices.T]])


def _choose_consistent_peaks(
    correlations: BlockCorrelations, positions_mm: Array, voxel_mm: float
) -> tuple[Array, Array, Array]:
    """Alternate between choosing each block's peak and smoothing the shifts, with a tolerance that shrinks.

    Each block is drawn towards the shift that the other blocks predict for it, so a wrong peak cannot confirm itself.

    Returns:
        Each block's shift in voxels, its correlation, and the shift's difference from that prediction.
    """
    residuals = np.zeros(positions_mm.shape)
    shifts, values = correlations.find_peaks(np.zeros(positions_mm.shape), tolerance=6)
    for tolerance in (4, 2, 1):
        error_mm = voxel_mm * (tolerance / 4 + np.linalg.norm(residuals, axis=1) / 2) / np.maximum(values, 0.1)
        smooth_field = Deformation(positions_mm, positions_mm + shifts * voxel_mm, error_mm)
        expected_shifts = shifts - smooth_field.leave_one_out_errors / voxel_mm
        shifts, values = correlations.find_peaks(expected_shifts, tolerance)
        residuals = shifts - expected_shifts
    return shifts, values, residuals
