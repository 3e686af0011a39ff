"""Building the DICOM SEG of a scan's nodules, on the grid of its source images."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import highdicom as hd
import numpy as np
import pydicom
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.valuerep import DA, TM

from nodulecast import __version__
from nodulecast.assessment.overlap import get_tight_mask
from nodulecast.assessment.results import NoduleAssessment
from nodulecast.data.scan import PROVISIONAL_SUFFIX
from nodulecast.errors import DicomExportError
from nodulecast.imaging.mask_resampling import pack_label_layers
from nodulecast.imaging.volume import Array, Volume
from nodulecast.io.dicom_annotations import MANUFACTURER
from nodulecast.io.dicom_files import read_dicom
from nodulecast.io.dicom_frames import GEOMETRY_KEYWORDS, DicomFrame, get_frame_count, list_frames
from nodulecast.io.dicom_stack import RESCALE_KEYWORDS, make_stack_grid, sort_into_stack

NODULE = Code("27925004", "SCT", "Nodule")
LUNG = Code("39607008", "SCT", "Lung")
_SERIES_NUMBER = 901
_MAX_LABEL_BYTES = 64
_MAX_OUTSIDE_FRACTION = 0.02
# De-identified scans often lack these, and a derived object must hold them, if only empty.
_TYPE_2_KEYWORDS = (
    "PatientID",
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
    "StudyID",
    "StudyDate",
    "StudyTime",
    "AccessionNumber",
    "ReferringPhysicianName",
)


def build_segmentation(
    nodules: Sequence[NoduleAssessment], dicom_files: Sequence[Path]
) -> tuple[hd.seg.Segmentation, list[pydicom.Dataset]]:
    """Build a binary SEG with one segment for each nodule, and return it with the headers that it refers to."""
    keywords = [*GEOMETRY_KEYWORDS, *RESCALE_KEYWORDS, "SOPInstanceUID"]
    frames = [frame for path in dicom_files for frame in list_frames(path, read_dicom(path, keywords))]
    if not frames:
        raise ValueError("it has no image position")
    stack = sort_into_stack(frames, dicom_files[0].parent)
    grid = make_stack_grid(stack)
    source_paths, pixel_array = _draw_frames(nodules, stack, grid)
    source_headers = [_read_source_header(path) for path in source_paths]

    # From the outlined slices alone, which may be one or lie far apart, highdicom would derive a wrong spacing.
    slice_spacing_mm = round(float(grid.axis_vectors[0] @ stack[0].normal), 6)
    pixel_measures = hd.PixelMeasuresSequence(stack[0].pixel_spacing.tolist(), slice_spacing_mm, slice_spacing_mm)
    orientation = hd.PlaneOrientationSequence("PATIENT", stack[0].orientation.ravel().tolist())
    for header in source_headers:
        if "FrameOfReferenceUID" in source_headers[0]:  # some de-identifiers give each slice a UID of its own
            header.FrameOfReferenceUID = source_headers[0].FrameOfReferenceUID
        header.SliceThickness = header.SpacingBetweenSlices = slice_spacing_mm
        if "PerFrameFunctionalGroupsSequence" in header:  # highdicom looks for these among the shared groups only
            shared_groups = header.get("SharedFunctionalGroupsSequence") or [pydicom.Dataset()]
            shared_groups[0].PixelMeasuresSequence = pixel_measures
            shared_groups[0].PlaneOrientationSequence = orientation
            header.SharedFunctionalGroupsSequence = shared_groups
    segmentation = hd.seg.Segmentation(
        source_headers,
        pixel_array,
        "BINARY",
        [_describe_segment(number, nodule) for number, nodule in enumerate(nodules, start=1)],
        manufacturer_model_name=MANUFACTURER,
        software_versions=__version__,
        device_serial_number="0",
        **make_series_arguments(_SERIES_NUMBER, "Lung nodules"),
    )
    segmentation.ContentCreatorName = ""
    return segmentation, source_headers


def format_label(nodule: NoduleAssessment) -> str:
    """Format a nodule's name as a DICOM LO value: at most 64 bytes, without backslashes or control characters."""
    suffix = PROVISIONAL_SUFFIX if "detection" in nodule.provisional_items else ""
    name = re.sub(r"[\s\x00-\x1f]+", " ", nodule.name.replace("\\", "/")).strip()
    truncated_name = name.encode(errors="replace")[: _MAX_LABEL_BYTES - len(suffix)].decode(errors="ignore")
    return (truncated_name or "Nodule") + suffix


def make_series_arguments(series_number: int, description: str) -> dict[str, Any]:
    """Make the keyword arguments with which highdicom puts an object into a new series."""
    return {
        "series_instance_uid": hd.UID(),
        "series_number": series_number,
        "sop_instance_uid": hd.UID(),
        "instance_number": 1,
        "manufacturer": MANUFACTURER,
        "series_description": f"{description} (research use)",
    }


def _draw_frames(
    nodules: Sequence[NoduleAssessment], stack: Sequence[DicomFrame], grid: Volume
) -> tuple[list[Path], Array]:
    """Draw the masks on the frames of each file that holds a nodule.

    Returns:
        Those files, and the labels of their frames as (frame, row, column). Where nodules overlap, the array is
        boolean, with a fourth axis for the nodule.
    """
    for nodule in nodules:
        is_inside = grid.contains_points(nodule.nodule.ct.to_points(nodule.nodule.voxels))
        if 1 - is_inside.mean() > _MAX_OUTSIDE_FRACTION:
            raise DicomExportError("A nodule does not lie on the scan's DICOM slices; remove the scan's transform.")
    layers, layer_indices = pack_label_layers([get_tight_mask(nodule.nodule) for nodule in nodules], grid)
    used_indices = [index for index in range(len(stack)) if any(layer[index].any() for layer in layers)]
    slice_indices = {(frame.path, frame.index): index for index, frame in enumerate(stack)}
    frame_counts = {stack[index].path: get_frame_count(stack[index].header) for index in used_indices}
    keys = [(path, index) for path, frame_count in frame_counts.items() for index in range(frame_count)]

    labels = np.zeros((len(layers), len(keys), *grid.shape[1:]), layers[0].dtype)
    for frame_index, key in enumerate(keys):
        if key in slice_indices:
            labels[:, frame_index] = [layer[slice_indices[key]] for layer in layers]
    if len(layers) == 1:
        return list(frame_counts), labels[0]
    masks = [labels[layer_index] == label for label, layer_index in enumerate(layer_indices, start=1)]
    return list(frame_counts), np.stack(masks, axis=-1)


def _read_source_header(path: Path) -> pydicom.Dataset:
    header = read_dicom(path)
    for keyword in _TYPE_2_KEYWORDS:
        header.setdefault(keyword, "")
    if header.PatientSex not in ("F", "M", "O"):
        header.PatientSex = ""
    for keyword, parse in (("PatientBirthDate", DA), ("StudyDate", DA), ("StudyTime", TM)):
        try:
            parse(header.get(keyword))
        except ValueError:  # a placeholder such as 00000000
            setattr(header, keyword, "")
    header.decode()
    return header


def _describe_segment(number: int, nodule: NoduleAssessment) -> hd.seg.SegmentDescription:
    is_automatic = "detection" in nodule.provisional_items
    algorithm = (
        hd.AlgorithmIdentificationSequence(MANUFACTURER, codes.DCM.ArtificialIntelligence, __version__)
        if is_automatic
        else hd.AlgorithmIdentificationSequence("Outline accepted by reader", codes.DCM.ManualProcessing, __version__)
    )
    return hd.seg.SegmentDescription(
        segment_number=number,
        segment_label=format_label(nodule),
        segmented_property_category=codes.SCT.MorphologicallyAbnormalStructure,
        segmented_property_type=NODULE,
        algorithm_type="AUTOMATIC" if is_automatic else "SEMIAUTOMATIC",
        algorithm_identification=algorithm,
        tracking_uid=nodule.id,
        tracking_id=format_label(nodule),
        anatomic_regions=[LUNG],
    )
