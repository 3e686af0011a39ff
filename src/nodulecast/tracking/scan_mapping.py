"""One direction of a registered pair of scans: mapping points, and refining them on the surrounding vessels."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from nodulecast.imaging.volume import Array, Volume
from nodulecast.tracking.block_matching import BlockCorrelations
from nodulecast.tracking.correlation import compute_masked_correlation
from nodulecast.tracking.deformation import Deformation
from nodulecast.tracking.results import PointMatch, PositionEstimate
from nodulecast.tracking.sampling import (
    compute_voxel_points,
    downsample_ct,
    make_centred_grid,
    make_grid,
    resample_linear,
)
from nodulecast.tracking.scan_registration import Landmarks
from nodulecast.tracking.vessels import enhance_vessels, find_aerated_voxels

_NEIGHBOURHOOD_MM = 35.0
_MIN_VERIFIED_FRACTION = 0.3

_MIN_CORRELATION = 0.35
_MIN_PEAK_MARGIN = 0.15
_MAX_CORRECTION_MM = 3.5
_MAX_TOTAL_CORRECTION_MM = 4.0
_MAX_LUNG_DISTANCE_MM = 25.0
# (volume of lung in mm³, voxel size in mm). The second context is for noisy scans and sparse vessels.
_CONTEXTS = ((25_000.0, 1.5), (60_000.0, 2.0))
_CLOSE_LUNG_FRACTION = 1 / 3
_CLOSE_TOLERANCE_MM = 2.5
_MAX_AIR_HU = -600
_MIN_TISSUE_HU = -300
_MAX_AIR_DISTANCE_MM = 3.5
_SEARCH_MM = 10.0
_PEAK_WIDTH_MM = 5.0
_EXCLUSION_MARGIN_MM = 1.5
_MAX_HALF_WIDTH = 18


@dataclass(frozen=True, eq=False)
class ScanMapping:
    """Maps positions of `source` to `target`.

    Attributes:
        landmarks: `points` lie on `source`, and `other_points` on `target`.
        lung: the mask of the aerated lung of `source`, on a coarse grid.
        slice_mm: the larger slice spacing of the two scans.
    """

    source: Volume
    target: Volume
    landmarks: Landmarks
    lung: Volume
    slice_mm: float
    _matches: dict[tuple[float, ...], PointMatch] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def deformation(self) -> Deformation:
        return self.landmarks.fit_deformation()

    def estimate_position(self, point: Array, radius_mm: float = 0.0) -> PositionEstimate:
        """Map `point` by the registration alone. It is reliable if enough of the landmarks nearby are verified."""
        distances = np.linalg.norm(self.landmarks.points - point, axis=1)
        is_verified = self.landmarks.is_verified
        # The neighbourhood extends beyond the blocks that contain the nodule, which may have changed.
        is_near = distances <= radius_mm + _NEIGHBOURHOOD_MM
        is_reliable = np.count_nonzero(is_verified[is_near]) >= max(_MIN_VERIFIED_FRACTION * is_near.sum(), 2)
        return PositionEstimate(self.deformation.map_points(point), bool(is_reliable))

    def sample_blocks(self, grid: Volume, offset: Array | float = 0.0) -> tuple[Volume, Volume]:
        """Sample `source` and the warped `target` at equal resolution on `grid`, which is in the space of `source`.

        Args:
            offset: an LPS vector in mm that is added to the mapped points.
        """
        corners = self.deformation.map_points(grid.get_corners()) + offset
        target_grid = make_grid(corners.min(axis=0) - 3, corners.max(axis=0) + 3, float(grid.spacing[0]))
        target_block = downsample_ct(self.target, target_grid, self.slice_mm)
        target_block = Volume(target_block.array, target_block.origin - offset, target_block.axis_vectors)
        warped_block = resample_linear(target_block, grid, self.deformation.to_transform(grid))
        return downsample_ct(self.source, grid, self.slice_mm), warped_block

    def match_point(self, point: Array, radius_mm: float) -> PointMatch:
        """Refine the position of `point`, ignoring the voxels within `radius_mm` of it, which may have changed."""
        key = (*point.tolist(), radius_mm)
        if key not in self._matches:
            self._matches[key] = self._refine_position(point, radius_mm)
        return self._matches[key]

    def _refine_position(self, point: Array, radius_mm: float) -> PointMatch:
        estimate = self.estimate_position(point, radius_mm)
        excluded_mm = radius_mm + _EXCLUSION_MARGIN_MM if radius_mm > 0 else 0.0
        lung_distances = np.linalg.norm(self.lung.to_points(np.argwhere(self.lung.array)) - point, axis=1)
        lung_distances = np.sort(lung_distances[lung_distances >= excluded_mm])
        is_near_lung = lung_distances.size > 0 and lung_distances[0] <= radius_mm + _MAX_LUNG_DISTANCE_MM
        match = PointMatch(estimate.point_lps, is_confident=False)
        if not (estimate.is_reliable and is_near_lung and self.target.contains_points(estimate.point_lps)):
            return match
        for lung_mm3, voxel_mm in _CONTEXTS:
            # A context holds a fixed volume of lung, at the pleura and around a mass as anywhere else.
            counts = np.array([_CLOSE_LUNG_FRACTION, 1]) * lung_mm3 / self.lung.voxel_mm3
            radii_mm = lung_distances[np.minimum(counts.astype(int), lung_distances.size - 1)]
            close_mm, context_mm = np.maximum(radii_mm, excluded_mm + np.array([6, 10]))
            voxel_mm = max(context_mm / _MAX_HALF_WIDTH, voxel_mm)
            if confident_match := self._search_shifts(point, excluded_mm, close_mm, context_mm, voxel_mm):
                return confident_match
        return match

    def _search_shifts(
        self, point: Array, excluded_mm: float, close_mm: float, context_mm: float, voxel_mm: float
    ) -> PointMatch | None:
        """Correlate the vessels between `excluded_mm` and `context_mm` of `point` at shifts of up to `_SEARCH_MM`.

        Returns:
            The match, or None unless the best shift is small and its correlation is high and unique.
        """
        max_shift = int(np.ceil(_SEARCH_MM / voxel_mm))
        grid = make_centred_grid(point, int(context_mm / voxel_mm) + max_shift, voxel_mm)
        voxel_points = compute_voxel_points(grid)
        distances = np.linalg.norm(voxel_points - point, axis=-1)
        source_block, target_block = self.sample_blocks(grid)
        source_vessels, target_vessels = (
            _extract_vessels(block, distances >= excluded_mm) for block in (source_block, target_block)
        )
        context = _correlate_vessels(
            np.where(distances <= context_mm, source_vessels, np.nan), target_vessels, max_shift
        )
        [shift], [correlation] = context.find_peaks()
        shifts = np.moveaxis(np.indices(context.values.shape[1:]), 0, -1) - max_shift
        is_other_peak = np.linalg.norm(shifts - shift, axis=-1) * voxel_mm > max(_PEAK_WIDTH_MM, 1.5 * self.slice_mm)
        peak_margin = correlation - context.values[0][is_other_peak].max(initial=0)

        if (
            correlation < _MIN_CORRELATION
            or peak_margin < _MIN_PEAK_MARGIN
            or np.linalg.norm(shift) * voxel_mm > _MAX_CORRECTION_MM
        ):
            return None

        # Lung does not deform uniformly, so the nearest vessels refine the shift.
        close = _correlate_vessels(np.where(distances <= close_mm, source_vessels, np.nan), target_vessels, max_shift)
        [close_shift], [close_correlation] = close.find_peaks(shift[None], tolerance=_CLOSE_TOLERANCE_MM / voxel_mm)
        if close_correlation < _MIN_CORRELATION:
            close_shift = shift
        # Where the registration and the two contexts all disagree, the deformation is too steep to interpolate.
        if (np.linalg.norm(shift) + np.linalg.norm(close_shift - shift)) * voxel_mm > _MAX_TOTAL_CORRECTION_MM:
            return None
        shifted_point = point + close_shift @ grid.axis_vectors
        # In expiration, subpleural lung collapses more than the vessels show, which maps air into the chest wall.
        is_air = excluded_mm == 0 and source_block.array.flat[distances.argmin()] < _MAX_AIR_HU
        is_near_match = np.linalg.norm(voxel_points - shifted_point, axis=-1) <= _MAX_AIR_DISTANCE_MM
        is_in_wall = is_air and (target_block.array[is_near_match] > _MIN_TISSUE_HU).all()
        matched_point = self.deformation.map_points(shifted_point)
        if is_in_wall or not self.target.contains_points(matched_point):
            return None
        return PointMatch(matched_point, is_confident=True, correlation=float(correlation))


def _extract_vessels(block: Volume, is_included: Array) -> Array:
    mask = find_aerated_voxels(block) & is_included
    return np.where(mask, enhance_vessels(block, mask), np.nan)


def _correlate_vessels(template: Array, image: Array, max_shift: int) -> BlockCorrelations:
    """Correlate two arrays of one shape at shifts of up to `max_shift`, the width of the template's NaN border."""
    interior = (slice(max_shift, -max_shift),) * 3
    correlation, _ = compute_masked_correlation(template[interior], image, min_overlap=0.4, is_inside=True)
    return BlockCorrelations(correlation[None])
