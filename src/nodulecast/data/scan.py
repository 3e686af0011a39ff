"""A CT scan with what its header says of the patient and the technique, and a named mask on it."""

import datetime
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import SimpleITK as sitk

from nodulecast.data.annotations import NoduleAnnotations
from nodulecast.imaging.volume import Volume

PROVISIONAL_SUFFIX = " (provisional)"  # ends the exported name of a segment that `is_provisional`


@dataclass(frozen=True)
class ScanMetadata:
    """The header's values. A value that the header lacks is None.

    The field names up to `contrast` are keys of saved scenes.
    """

    patient_id: str | None = None
    day: datetime.date | None = None
    age: int | None = None
    female: bool | None = None
    slice_thickness_mm: float | None = None
    kernel: str | None = None
    contrast: str | None = None
    series_uid: str | None = None
    series_number: int | None = None

    def list_technique_changes(self, other: "ScanMetadata") -> tuple[str, ...]:
        """Describe each setting that differs on `other`. Any of them can change a measured volume."""
        labels = {"slice_thickness_mm": "slice thickness (mm)", "kernel": "kernel", "contrast": "contrast"}
        values = {label: (getattr(other, name), getattr(self, name)) for name, label in labels.items()}
        if "given" not in values["contrast"]:  # an enteric agent does not change a nodule
            del values["contrast"]
        return tuple(
            f"{label} {old} against {new} today" for label, (old, new) in values.items() if old and new and old != new
        )

    def is_another_patient(self, other: "ScanMetadata") -> bool:
        return bool(self.patient_id and other.patient_id and self.patient_id != other.patient_id)


@dataclass(frozen=True, eq=False)
class Scan:
    """One CT series.

    Attributes:
        id: identifies the scan within a `PatientStudy`. The same series or voxels give the same ID.
        volume: Hounsfield units.
        dicom_files: the source files; empty for other formats.
        image_numbers: the DICOM image number of each slice along axis 0 of `volume`; empty where unknown.
    """

    id: str
    volume: Volume
    metadata: ScanMetadata = field(default_factory=ScanMetadata)
    dicom_files: tuple[Path, ...] = field(default=(), repr=False)
    image_numbers: tuple[int, ...] = field(default=(), repr=False)

    @property
    def date(self) -> datetime.date | None:
        return self.metadata.day

    @cached_property
    def image(self) -> sitk.Image:
        return self.volume.to_image()


@dataclass(frozen=True)
class Segment:
    """A named boolean mask.

    Attributes:
        label: its value in a label image, or its number in a DICOM SEG.
        series_uid: the DICOM series that it was drawn on, where the file says.
        tracking_uid: the ID of its `NoduleTrack`, where the file says.
        annotations: the reader's statements, restored from the DICOM SR that was saved with the SEG.
        is_provisional: it was exported as a detection that no reader had accepted.
    """

    name: str
    label: int
    mask: Volume
    series_uid: str | None = None
    tracking_uid: str | None = None
    annotations: NoduleAnnotations = field(default_factory=NoduleAnnotations)
    is_provisional: bool = False
