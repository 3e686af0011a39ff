"""Both scans around a nodule on one grid, and what the other scan shows in the nodule's footprint."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from nodulecast.data.nodule import Nodule
from nodulecast.imaging.volume import Array, Volume
from nodulecast.tracking.blob_response import compute_blob_response
from nodulecast.tracking.sampling import make_centred_grid, resample_linear
from nodulecast.tracking.scan_mapping import ScanMapping
from nodulecast.tracking.vessels import find_aerated_voxels

_POSITION_ERROR_MM = 2.0
_SURROUNDING_MM = 8.0
_MAX_HALF_WIDTH = 28
_TYPICAL_LUNG_HU = -850.0
_MAX_PEAK_COUNT = 3
_MIN_OVERLAP = 0.5
_MIN_COVERED_OPACITY = 0.4
_MIN_OPACITY_HU = 80.0
_FADED_RATIO = 0.25
_ATTACHED_RATIO = 0.85
_MAX_HALO_MM = 4.0
_MAX_PLAIN_CORE_HU = 33.0
_FOOTPRINT_MARGIN_MM = 1.0
_MAX_PLAIN_RESPONSE_HU = 80.0
_MAX_NEARBY_RESPONSE_HU = 200.0
_MAX_PLAIN_MEAN_RATIO = 0.3
_MAX_PLAIN_PEAK_RATIO = 0.6
_CONNECTIVITY = np.ones((3, 3, 3))


@dataclass(frozen=True)
class Neighbourhood:
    """Arrays on a grid in the space of the nodule's scan, the source. The other scan is the target.

    Attributes:
        footprint: the nodule's mask.
        distance_mm: each voxel's distance from `footprint`.
        source_contrast: smoothed HU above the median of the surrounding lung; so is `target_contrast`.
        target_points: each voxel's LPS point on the target, with shape (z, y, x, 3).
    """

    footprint: Array
    distance_mm: Array
    source_contrast: Array
    target_contrast: Array
    target_points: Array
    voxel_mm: float

    @property
    def search_region(self) -> Array:
        return np.asarray(self.distance_mm <= _POSITION_ERROR_MM)

    def find_opacity_peaks(self) -> Array:
        """Return the target's strongest opacities as LPS points: a smaller nodule can lie anywhere in the footprint."""
        contrast = ndimage.gaussian_filter(self.target_contrast * self.search_region, 1)
        is_peak = (contrast == ndimage.maximum_filter(contrast, 5)) & (contrast > _MIN_OPACITY_HU / 2)
        strongest = np.argsort(-contrast[is_peak])[:_MAX_PEAK_COUNT]
        return np.asarray(self.target_points[is_peak][strongest])

    def warp_mask(self, mask: Volume) -> Array:
        """Resample a mask of the target onto the grid."""
        indices = np.moveaxis(mask.to_indices(self.target_points), -1, 0)
        values = ndimage.map_coordinates(mask.array.astype(np.uint8), indices, order=0, mode="grid-constant")
        return np.asarray(values > 0)

    def is_at_footprint(self, mask_array: Array, mask_mm3: float) -> bool:
        """Whether most of a warped mask lies in the footprint, or it covers most of it. A neighbour does neither."""
        points = self.target_points
        axis_vectors = np.array([points[1, 0, 0], points[0, 1, 0], points[0, 0, 1]]) - points[0, 0, 0]
        inside_mm3 = np.count_nonzero(mask_array & self.search_region) * abs(np.linalg.det(axis_vectors))
        return bool(max(inside_mm3 / mask_mm3, mask_array[self.footprint].mean()) >= _MIN_OVERLAP)

    def covers_opacity(self, mask_array: Array) -> bool:
        """Whether a warped mask covers enough of the footprint's voxels that are about as dense as the nodule."""
        is_opaque = self.footprint & (self.target_contrast > np.median(self.source_contrast[self.footprint]) / 2)
        return bool(np.count_nonzero(mask_array & is_opaque) >= _MIN_COVERED_OPACITY * np.count_nonzero(is_opaque))

    def is_isolated(self, mask_array: Array) -> bool:
        """Whether the target's opacity under a warped mask fades on every side, as a vessel does not."""
        values = self.target_contrast[mask_array]
        if values.max() < _MIN_OPACITY_HU:
            return False
        labels, _ = ndimage.label(self.target_contrast > _FADED_RATIO * values.max(), _CONNECTIVITY)
        is_connected = labels == labels[mask_array][values.argmax()]
        distance_mm = ndimage.distance_transform_edt(~mask_array) * self.voxel_mm
        return bool(distance_mm[is_connected].max() <= _MAX_HALO_MM)

    def is_attached(self, mask_array: Array) -> bool:
        """Whether the target's opacity under a warped mask continues beyond it at nearly full attenuation."""
        distance_mm = ndimage.distance_transform_edt(~mask_array) * self.voxel_mm
        is_shell = (distance_mm > _MAX_HALO_MM / 2) & (distance_mm <= _MAX_HALO_MM)
        shell_hu = self.target_contrast[is_shell].max(initial=0)
        return bool(shell_hu >= _ATTACHED_RATIO * self.target_contrast[mask_array].max())

    def measure_prominence(self, mask_array: Array) -> tuple[float, float]:
        """Return the highest `compute_blob_response` under a warped mask: in HU, and as a fraction of its peak."""
        response_hu = float(compute_blob_response(self.target_contrast, mask_array, self.voxel_mm).max())
        return response_hu, response_hu / max(float(self.target_contrast[mask_array].max()), 1)

    def is_plain_lung(self) -> bool:
        """Whether the target holds only lung and small passing vessels, where the nodule would have been visible."""
        source_values, target_values = self.source_contrast[self.footprint], self.target_contrast[self.footprint]
        depths = ndimage.distance_transform_edt(self.footprint)
        is_core = depths >= depths.max() / 2
        # Lung that is more lucent than its surroundings would hide a faint opacity from an absolute threshold.
        background_hu = min(np.percentile(self.target_contrast[self.search_region & ~is_core], 25), 0)
        return bool(
            source_values.mean() >= _MIN_OPACITY_HU
            and np.median(self.target_contrast[is_core]) - background_hu <= _MAX_PLAIN_CORE_HU
            and target_values.mean() <= _MAX_PLAIN_MEAN_RATIO * source_values.mean()
            and target_values.max() <= _MAX_PLAIN_PEAK_RATIO * source_values.max()
            and self.measure_prominence(self.distance_mm <= _FOOTPRINT_MARGIN_MM)[0] <= _MAX_PLAIN_RESPONSE_HU
            and not self._has_unexplained_blob_nearby()
        )

    def _has_unexplained_blob_nearby(self) -> bool:
        """Whether the target has a blob beside the footprint that the source lacks, as after a wrong position."""
        is_unexplained = ndimage.maximum_filter(self.source_contrast, 3) < self.target_contrast / 2
        is_nearby = is_unexplained & (self.distance_mm <= _MAX_HALO_MM)
        return bool(is_nearby.any() and self.measure_prominence(is_nearby)[0] > _MAX_NEARBY_RESPONSE_HU)


def sample_neighbourhood(mapping: ScanMapping, nodule: Nodule, matched_point: Array) -> Neighbourhood:
    """Sample both scans of `mapping` around `nodule`, whose centroid corresponds to `matched_point`."""
    half_width_mm = nodule.radius_mm + _SURROUNDING_MM
    voxel_mm = max(half_width_mm / _MAX_HALF_WIDTH, 1.0)
    grid = make_centred_grid(nodule.centre_lps, int(np.ceil(half_width_mm / voxel_mm)), voxel_mm)
    coverage = np.nan_to_num(resample_linear(nodule.ct.with_array(nodule.mask_array), grid).array)
    footprint = coverage >= coverage.max() / 2
    distance_mm = ndimage.distance_transform_edt(~footprint) * voxel_mm
    offset = matched_point - mapping.deformation.map_points(nodule.centre_lps)
    source_contrast, target_contrast = (
        _compute_contrast(block, distance_mm > _POSITION_ERROR_MM) for block in mapping.sample_blocks(grid, offset)
    )
    target_points = mapping.deformation.map_grid(grid) + offset
    return Neighbourhood(footprint, distance_mm, source_contrast, target_contrast, target_points, voxel_mm)


def _compute_contrast(block: Volume, is_surrounding: Array) -> Array:
    """Smooth `block` and subtract the median of the surrounding lung; 0 outside the scan."""
    lung_values = block.array[is_surrounding & find_aerated_voxels(block)]
    lung_hu = np.median(lung_values) if lung_values.size else _TYPICAL_LUNG_HU
    return np.asarray(ndimage.gaussian_filter(np.nan_to_num(block.array - lung_hu), 0.8 / block.spacing[0]))
