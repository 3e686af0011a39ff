"""What a saved report says of its segments beyond their masks. Slicer's DICOM importers drop these values."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import slicer

from nodulecast.data.annotations import NoduleAnnotations
from nodulecast.io.dicom_files import read_dicom
from nodulecast.io.dicom_seg import list_dicom_segments
from nodulecast.mrml.nodes import SegmentationNode
from nodulecast.mrml.volumes import find_dicom_files


@dataclass(frozen=True)
class SegFiles:
    """A DICOM SEG, and the SR files that the DICOM database has for its study."""

    seg_path: Path
    sr_paths: tuple[Path, ...] = ()


@dataclass(frozen=True)
class SavedNodule:
    """A segment of a DICOM SEG.

    Attributes:
        corrections: the fields of `NoduleAnnotations` that the reader had set.
        volume_mm3: of the mask that `corrections` describe; None without any.
    """

    tracking_uid: str
    corrections: dict[str, Any] = field(default_factory=dict)
    volume_mm3: float | None = None


def find_seg_files(segmentation: SegmentationNode) -> SegFiles | None:
    """Find the files of a segmentation that was loaded from the DICOM database. Call it on the main thread."""
    if not (files := find_dicom_files(segmentation, max_count=1)):
        return None
    database = slicer.dicomDatabase
    study_uid = database.studyForSeries(database.seriesForFile(str(files[0])))
    sr_uids = [uid for uid in database.seriesForStudy(study_uid) if database.fieldForSeries("Modality", uid) == "SR"]
    sr_paths = (Path(name) for uid in sr_uids for name in database.filesForSeries(uid))
    return SegFiles(files[0], tuple(filter(Path.is_file, sr_paths)))


def read_saved_nodules(files: SegFiles) -> dict[str, SavedNodule]:
    """Read the segments that have a tracking UID, by label, with the corrections from the SEG's own SR."""
    header = read_dicom(files.seg_path, ["SegmentSequence", "SOPInstanceUID"])
    items = [item for item in header.get("SegmentSequence", []) if item.get("TrackingUID")]
    nodules = {str(item.get("SegmentLabel")): SavedNodule(str(item.TrackingUID)) for item in items}
    annotations = _read_annotations(files, header.SOPInstanceUID) if nodules else {}
    defaults = asdict(NoduleAnnotations())
    for segment in list_dicom_segments(files.seg_path, None) if annotations else ():
        if segment.tracking_uid in annotations:
            values, mask = asdict(annotations[segment.tracking_uid]), segment.build_mask()
            corrections = {name: value for name, value in values.items() if value != defaults[name]}
            volume_mm3 = float(mask.array.sum() * mask.spacing.prod())
            nodules[segment.name] = SavedNodule(segment.tracking_uid, corrections, volume_mm3)
    return nodules


def _read_annotations(files: SegFiles, seg_uid: str) -> dict[str, NoduleAnnotations]:
    """The database may have copied the SEG away from its SR, and may hold the SRs of other reports too."""
    from nodulecast.io.dicom_annotations import MANUFACTURER, read_annotations, read_annotations_beside

    for path in files.sr_paths:
        header = read_dicom(path, ["Manufacturer", "CurrentRequestedProcedureEvidenceSequence"])
        if header.get("Manufacturer") == MANUFACTURER and any(item.value == seg_uid for item in header.iterall()):
            return read_annotations(path)
    return read_annotations_beside(files.seg_path)
