"""A nodule with the CT around it: the input of every model, for training and prediction alike."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from os import PathLike

import numpy as np
import SimpleITK as sitk

from nodulecast.data.scan import Scan
from nodulecast.errors import InputError
from nodulecast.imaging.components import split_into_nodules
from nodulecast.imaging.hounsfield import AIR_HU, clean_hounsfield
from nodulecast.imaging.mask_resampling import resample_mask
from nodulecast.imaging.mask_validation import validate_mask
from nodulecast.imaging.volume import Array, Box, Volume, find_bounding_box

MAX_EXTENT_MM = 65.0
MIN_CONTEXT_MM = 26.0
MAX_CONTEXT_MM = 56.0
MAX_CONTEXT_VOXELS = 16_000_000
MIN_SPACING_MM = 0.1
_DOWNSAMPLED_SPACING_MM = 0.61
_MAX_OUTSIDE_FRACTION = 0.02


def compute_context_mm(radius_mm: float) -> float:
    """Compute how far from its centre a nodule of this radius can change the scan by growing."""
    return min(2.7 * radius_mm + 5, MAX_CONTEXT_MM)


@dataclass(frozen=True, eq=False)
class Nodule:
    """One nodule, and a private copy of the scan around it.

    Attributes:
        ct: Hounsfield units, in canonical orientation. It has the scan's own resolution, unless it would exceed
            `MAX_CONTEXT_VOXELS`; then it is averaged to voxels of at most 0.6 mm.
        mask_array: the nodule's voxels, on the grid of `ct`.
        volume_mm3: from the voxel count on the mask's original grid.
    """

    ct: Volume
    mask_array: Array
    volume_mm3: float

    @classmethod
    def from_images(cls, ct: sitk.Image, mask: sitk.Image) -> Nodule:
        """Build the nodule that the non-zero voxels of `mask` outline. The images may lie on different grids.

        Raises:
            InputError: `ct` is not a CT in Hounsfield units, or `mask` is not one nodule in its lungs.
        """
        from nodulecast.io import scans, segments

        scan = Scan("", scans.convert_ct_image(ct))
        if not isinstance(mask, sitk.Image):
            raise InputError(f"The mask is a {type(mask).__name__}; pass a SimpleITK image.")
        segment = segments.require_single_segment(segments.read_segments(mask, scan=scan))
        return cls.from_volumes(scan.volume, segment.mask)

    @classmethod
    def from_files(
        cls, ct_path: str | PathLike[str], mask_path: str | PathLike[str], segment: str | int | None = None
    ) -> Nodule:
        """Read a CT (DICOM, NRRD, MetaImage, NIfTI) and a mask (DICOM SEG, .seg.nrrd, label image).

        Args:
            segment: a name or a label value, needed only where the mask holds several segments.

        Raises:
            InputError: a file cannot be read, or as for `from_images`.
        """
        from nodulecast.io import scans, segments

        if isinstance(ct_path, sitk.Image):
            raise InputError("The CT is an image, not a path; for images use Nodule.from_images.")
        scan, selected_segments = scans.read_case(ct_path, mask_path, segment)
        return cls.from_volumes(scan.volume, segments.require_single_segment(selected_segments).mask)

    @classmethod
    def from_volumes(cls, ct: Volume, mask: Volume, *, validate: bool = True) -> Nodule:
        """Build the nodule that the non-zero voxels of `mask` outline.

        Args:
            validate: refuse a mask that is no denser than the lung around it, or lies outside the lungs.

        Raises:
            InputError: as for `from_images`.
        """
        parts = split_into_nodules(mask)
        if len(parts) > 1:
            raise InputError(f"The segment holds {len(parts)} separate nodules; give each a segment of its own.")
        return cls.from_part(ct, parts[0], validate=validate)

    @classmethod
    def from_part(cls, ct: Volume, part: Volume, *, validate: bool = True) -> Nodule:
        """Build the nodule for one result of `split_into_nodules`, as `from_volumes` does."""
        ct = ct.to_canonical()
        _require_size_limits(ct, part)
        _require_within_scan(ct, part)
        centre_lps, radius_mm = _find_bounding_sphere(ct, part)
        context = _copy_context(ct, centre_lps, radius_mm)

        box, cropped_mask = resample_mask(part, context)
        if not cropped_mask.any():
            raise InputError("The segment is smaller than one voxel of the CT; outline the whole nodule.")
        if cropped_mask.shape[1:] == context.shape[1:] and cropped_mask.all(axis=(1, 2)).any():
            raise InputError("The segment fills a whole slice of the scan; outline only the nodule.")
        if ct.array.dtype.kind == "f" and np.isnan(context.array.min()):
            if np.isnan(context.array[box][cropped_mask]).any():
                raise InputError("The CT has missing values (NaN) inside the nodule; use the original scan.")
            np.nan_to_num(context.array, copy=False, nan=AIR_HU)
        mask_array = np.zeros(context.shape, bool)
        mask_array[box] = cropped_mask
        if validate:
            validate_mask(context, mask_array, box)

        if context.is_sheared:
            centre_index = context.to_indices(centre_lps)
            mask_array = context.with_array(mask_array).remove_shear(centre_index, outside=0).array > 0
            context = context.remove_shear(centre_index)
        return cls(context, mask_array, part.measure_nonzero_mm3())

    @property
    def image(self) -> sitk.Image:
        return self.ct.to_image()

    @property
    def mask(self) -> sitk.Image:
        return self.ct.with_array(self.mask_array).to_image()

    @cached_property
    def box(self) -> Box:
        box = find_bounding_box(self.mask_array)
        assert box is not None
        return box

    @property
    def centre_index(self) -> Array:
        """The centre of the bounding box, as a (z, y, x) index."""
        return np.array([(axis.start + axis.stop - 1) / 2 for axis in self.box])

    @property
    def extent_mm(self) -> Array:
        return np.array([axis.stop - axis.start for axis in self.box]) * self.ct.spacing

    @cached_property
    def voxels(self) -> Array:
        """The (z, y, x) index of each voxel of the mask."""
        return np.argwhere(self.mask_array[self.box]) + [axis.start for axis in self.box]

    @cached_property
    def centre_lps(self) -> Array:
        """The centroid."""
        return self.ct.to_points(self.voxels.mean(axis=0))

    @cached_property
    def radius_mm(self) -> float:
        """From the centre of the bounding box to the farthest edge."""
        offsets = (self.voxels - self.centre_index) * self.ct.spacing
        return float(np.sqrt(np.einsum("ij,ij->i", offsets, offsets).max()) + 0.5)

    @property
    def touches_scan_edge(self) -> bool:
        return any(axis.start == 0 or axis.stop == size for axis, size in zip(self.box, self.ct.shape, strict=True))


def require_nodule(value: object) -> Nodule:
    if not isinstance(value, Nodule):
        raise InputError(f"A Nodule is needed, not a {type(value).__name__}; make one with Nodule.from_images.")
    return value


def _require_size_limits(ct: Volume, part: Volume) -> None:
    if ct.spacing.min() < MIN_SPACING_MM:
        raise InputError(f"The CT's voxels are only {ct.spacing.min():.2g} mm; check that its spacing is in mm.")
    # The outermost voxels of a nodule at the limit may each lie half outside it.
    extent_mm = part.spacing * part.shape
    if (np.round(extent_mm - part.spacing) > MAX_EXTENT_MM).any():
        raise InputError(
            f"The segment is {extent_mm.max():.0f} mm across; NoduleCast takes nodules up to {MAX_EXTENT_MM:.0f} mm."
        )


def _require_within_scan(ct: Volume, part: Volume) -> None:
    if ct.contains_points(part.get_corners()).all():
        return
    outside_fraction = 1 - ct.contains_points(part.to_points(np.argwhere(part.array))).mean()
    if outside_fraction > _MAX_OUTSIDE_FRACTION:
        predicate = "lies" if outside_fraction == 1 else f"lies {outside_fraction:.0%}"
        raise InputError(f"The segment {predicate} outside the scan; check that it was drawn on this CT.")


def _find_bounding_sphere(ct: Volume, part: Volume) -> tuple[Array, float]:
    """Find the LPS centre of the mask's bounding box on the axes of `ct`, and the distance to its farthest voxel."""
    # The first and the last voxel of each row include every vertex of the convex hull.
    slices, rows = np.nonzero(part.array.any(axis=2))
    used_rows = part.array[slices, rows]
    columns = np.concatenate([used_rows.argmax(axis=1), part.shape[2] - 1 - used_rows[:, ::-1].argmax(axis=1)])
    points = part.to_points(np.stack([np.tile(slices, 2), np.tile(rows, 2), columns], axis=1))
    indices = ct.to_indices(points)
    centre_lps = ct.to_points((indices.min(axis=0) + indices.max(axis=0)) / 2)
    return centre_lps, float(np.linalg.norm(points - centre_lps, axis=1).max())


def _copy_context(ct: Volume, centre_lps: Array, radius_mm: float) -> Volume:
    half_mm = max(compute_context_mm(radius_mm + 1), MIN_CONTEXT_MM) + ct.spacing
    context = ct.crop(ct.get_box_around(ct.to_indices(centre_lps), half_mm))
    if context.array.size > MAX_CONTEXT_VOXELS:
        context = context.average_blocks(np.maximum(_DOWNSAMPLED_SPACING_MM // ct.spacing, 1).astype(int))
    return context.with_array(clean_hounsfield(context.array, whole_scan=ct.array))
