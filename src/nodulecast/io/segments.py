"""Reading masks: label images, Slicer's .seg.nrrd and DICOM SEG."""

import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from nodulecast.data.scan import Scan, Segment
from nodulecast.errors import EmptySegmentError, InputError
from nodulecast.imaging.volume import Volume
from nodulecast.io.files import MAX_VOXELS, is_dicom_file, make_memory_error, require_readable_path
from nodulecast.io.image_files import read_image
from nodulecast.io.label_images import split_label_image
from nodulecast.io.nifti import is_nifti_file, read_nifti
from nodulecast.io.seg_nrrd import is_seg_nrrd, list_seg_nrrd_segments
from nodulecast.io.stored_segments import StoredSegment

type MaskSource = str | PathLike[str] | sitk.Image
_MAX_LISTED_NAMES = 20


def read_segments(source: MaskSource, selection: str | int | None = None, *, scan: Scan | None = None) -> list[Segment]:
    """Read the segments of a mask, without empty and background segments.

    Args:
        source: a DICOM SEG, a .seg.nrrd, or a label image as a file or a SimpleITK image.
        selection: the name or label value of the segments to read; None for all.
        scan: the CT that the mask was drawn on. It gives the slice step of a SEG, and the geometry of a label image
            that has the CT's size but no geometry of its own.

    Raises:
        InputError: the mask cannot be read, is empty, has no such segment, or was drawn on another series.
    """
    return build_segments(select_segments(list_segments(source, scan), selection))


def read_referenced_series_uid(source: MaskSource) -> str | None:
    """Read the UID of the series that a DICOM SEG was drawn on; None for any other mask."""
    if isinstance(source, sitk.Image) or not is_dicom_file(path := _require_mask_file(source)):
        return None
    from nodulecast.io.dicom_seg import read_series_reference

    return read_series_reference(path)


def list_segments(source: MaskSource, scan: Scan | None) -> list[StoredSegment]:
    """List the segments of a mask, empty ones included, without building their masks."""
    if isinstance(source, sitk.Image):
        segments = _list_image_segments(source, scan)
    else:
        path = _require_mask_file(source)
        try:
            segments = _list_file_segments(path, scan)
        except MemoryError as error:
            raise make_memory_error(path) from error
    return [segment for segment in segments if segment.name.strip().casefold() != "background"]


def select_segments(segments: Sequence[StoredSegment], selection: str | int | None) -> list[StoredSegment]:
    """Select the non-empty segments that match `selection`: by exact name, else by name in any case, else by label."""
    non_empty_segments = [segment for segment in segments if segment.voxel_count]
    if not non_empty_segments:
        raise EmptySegmentError("The mask is empty; outline the nodule first.")
    if selection is None:
        return non_empty_segments
    text = str(selection)
    label_text = re.sub(r"[.,]0+$", "", text.strip())  # pandas writes a column of labels with blanks as 1.0
    for matches in (
        [segment for segment in segments if segment.name == text],
        [segment for segment in segments if segment.name.casefold().split() == text.casefold().split()],
        [segment for segment in segments if str(segment.label) == label_text],
    ):
        if non_empty_matches := [segment for segment in matches if segment.voxel_count]:
            return non_empty_matches
        if matches:
            raise EmptySegmentError(f"'{matches[0].name}': The segment is empty; outline the nodule first.")
    raise InputError(f"The mask has no segment '{text}'; it holds {_format_names(non_empty_segments)}.")


def build_segments(segments: Sequence[StoredSegment]) -> list[Segment]:
    """Build each segment's mask, and raise `InputError` if together they would exceed the size limit of a scan."""
    if sum(segment.voxel_count for segment in segments) > MAX_VOXELS:
        raise InputError(
            f"The mask's {len(segments)} segments are each spread over much of the image, as nodules are not; "
            "select one segment."
        )
    return [segment.to_segment() for segment in segments]


def require_single_segment(segments: Sequence[Segment]) -> Segment:
    if len(segments) > 1:
        raise InputError(f"The mask holds {len(segments)} segments ({_format_names(segments)}); choose one.")
    return segments[0]


def _require_mask_file(source: str | PathLike[str]) -> Path:
    path = require_readable_path(source, "mask")
    if path.is_dir():
        raise InputError(f"The mask '{path}' is a directory; name one DICOM SEG, .seg.nrrd or label image in it.")
    return path


def _list_file_segments(path: Path, scan: Scan | None) -> list[StoredSegment]:
    if is_nifti_file(path):
        return split_label_image(_restore_geometry(read_nifti(path, "mask"), scan))
    if not is_dicom_file(path):
        return _list_image_segments(read_image(path, "mask"), scan)
    from nodulecast.io.dicom_seg import list_dicom_segments

    return list_dicom_segments(path, scan)


def _list_image_segments(image: sitk.Image, scan: Scan | None) -> list[StoredSegment]:
    if is_seg_nrrd(image):
        return list_seg_nrrd_segments(image)
    return split_label_image(_restore_geometry(Volume.from_image(image, "mask"), scan))


def _restore_geometry(mask: Volume, scan: Scan | None) -> Volume:
    """Put a mask on the CT's grid if it has the CT's size, but only part or none of the CT's geometry."""
    if scan is None or sorted(mask.shape) != sorted(scan.volume.shape):
        return mask
    ct = scan.volume
    has_default_origin = not mask.origin.any() or np.allclose(mask.origin, ct.origin, atol=0.01)
    has_default_axes = np.allclose(np.abs(mask.directions), np.eye(3)[::-1])
    has_default_spacing = np.allclose(mask.spacing, 1) or np.allclose(
        sorted(mask.spacing), sorted(ct.spacing), rtol=1e-3
    )
    is_on_ct_grid = np.allclose(mask.to_canonical().get_corners(), ct.to_canonical().get_corners(), atol=0.5)
    if is_on_ct_grid or not (has_default_origin and has_default_axes and has_default_spacing):
        return mask
    # An array that was made from DICOM files may hold their slices in either order.
    if mask.shape != ct.shape or scan.dicom_files:
        raise InputError(
            "The mask has the size of the CT but no geometry of its own, so the order of its "
            "slices is unknown; save it with the CT's origin, spacing and direction (CopyInformation in SimpleITK)."
        )
    return ct.with_array(mask.array)


def _format_names(segments: Sequence[Segment | StoredSegment]) -> str:
    names = ", ".join(f"'{segment.name}'" for segment in segments[:_MAX_LISTED_NAMES])
    return f"{names}, ..." if len(segments) > _MAX_LISTED_NAMES else names
