"""What a scan's DICOM header says of the patient and the technique."""

import datetime
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pydicom

from nodulecast.data.scan import ScanMetadata
from nodulecast.imaging.volume import Volume
from nodulecast.io.dicom_files import get_frame_value, read_dicom
from nodulecast.io.dicom_frames import GEOMETRY_KEYWORDS, DicomFrame, list_frames

DATE_KEYWORDS = ["StudyDate", "SeriesDate", "AcquisitionDate"]
_MAX_AGE = 110
_LAST_PLACEHOLDER_YEAR = 1901  # de-identification writes 0001-01-01, 1800-01-01, 1900-01-01 or 1901-01-01
_EPOCH = datetime.date(1970, 1, 1)
_NO_CONTRAST = re.compile(
    r"|0+|n|na|no|nil|null|none|nein|non|off|false|unknown|not(applicable|given|used|available)|nativ|native|plain"
    r"|(no|non|without|wo)(iv)?contrast(agent|enhanced)?|unenhanced|nonenhanced|without|ohne(km)?|keine?s?"
    r"|anonymi[sz]ed|anonymous|removed"
)
_ENTERIC = re.compile(
    r"oral|rectal|enter(al|ic)|\bp\.?o\b|gastro(view|grafin|graffin|lux)|barium|readi.?cat|volumen|water|breeza"
)
_INTRAVENOUS = re.compile(r"\bi\.?v\b|ven(ous|ös|oes)|omni|opti|isovue|visip|ultrav|iomer|imeron|iopam|iohex|xenet")
_NEGATED_INTRAVENOUS = re.compile(r"\b(no|non|without|w/?o)\W+i\.?v\b")


def read_scan_metadata(dicom_files: Sequence[Path], slice_spacing_mm: float) -> ScanMetadata:
    """Read the header of the first file.

    Args:
        dicom_files: the files of one series; empty for a scan in another format.
        slice_spacing_mm: taken as the slice thickness where no header gives one.

    Raises:
        InputError: the file cannot be read.
    """
    if not dicom_files:
        return ScanMetadata(slice_thickness_mm=round(slice_spacing_mm, 2))
    header = read_dicom(dicom_files[0])
    scan_date = get_scan_date(header)
    thickness = get_frame_value(header, 0, "PixelMeasuresSequence", "SliceThickness")
    kernel = get_frame_value(header, 0, "CTReconstructionSequence", "ConvolutionKernel")
    series_number = header.get("SeriesNumber")
    return ScanMetadata(
        patient_id=str(header.get("PatientID") or "").strip() or None,
        day=scan_date,
        age=_get_age(header, scan_date),
        female={"F": True, "M": False}.get(str(header.get("PatientSex", "")).strip().upper()),
        slice_thickness_mm=round(thickness if isinstance(thickness, float) and thickness > 0 else slice_spacing_mm, 2),
        kernel=str(kernel or "") or None,
        contrast=_describe_contrast(header),
        series_uid=str(header.get("SeriesInstanceUID") or "") or None,
        series_number=int(series_number) if isinstance(series_number, int) else None,
    )


def read_image_numbers(dicom_files: Sequence[Path], volume: Volume) -> tuple[int, ...]:
    """Read the image number of each slice along axis 0 of `volume`; empty if a slice has no numbered file."""
    frames = [frame for path in dicom_files for frame in list_frames(path, read_dicom(path, GEOMETRY_KEYWORDS))]
    return get_image_numbers(frames, volume)


def get_image_numbers(frames: Sequence[DicomFrame], volume: Volume) -> tuple[int, ...]:
    """Match `frames` to the slices of `volume` by position, as `read_image_numbers` does."""
    slice_indices = volume.to_indices(np.reshape([frame.position for frame in frames], (-1, 3)))[:, 0]
    numbers = {round(index): frame.image_number for index, frame in zip(slice_indices.tolist(), frames, strict=True)}
    known_numbers = [int(number) for index in range(volume.shape[0]) if (number := numbers.get(index)) is not None]
    return tuple(known_numbers) if len(set(known_numbers)) == volume.shape[0] else ()


def get_scan_date(header: pydicom.Dataset) -> datetime.date | None:
    """Get the StudyDate, or else the series' or the acquisition's date. A placeholder is None."""
    return next(filter(None, (parse_dicom_date(header.get(keyword)) for keyword in DATE_KEYWORDS)), None)


def parse_dicom_date(value: object) -> datetime.date | None:
    """Parse a DA value; None for one that is empty, invalid or a placeholder."""
    with suppress(ValueError):
        date = datetime.datetime.strptime(re.sub(r"[.-]", "", str(value).strip()), "%Y%m%d").date()
        if date.year > _LAST_PLACEHOLDER_YEAR and date != _EPOCH:
            return date
    return None


def _get_age(header: pydicom.Dataset, scan_date: datetime.date | None) -> int | None:
    ages = []
    if match := re.fullmatch(r"(\d+)Y?", str(header.get("PatientAge")).strip()):
        ages.append(int(match[1]))
    birth_date = parse_dicom_date(header.get("PatientBirthDate"))
    if scan_date and birth_date:
        is_before_birthday = (scan_date.month, scan_date.day) < (birth_date.month, birth_date.day)
        ages.append(scan_date.year - birth_date.year - is_before_birthday)
    return next((age for age in ages if 0 < age <= _MAX_AGE), None)


def _describe_contrast(header: pydicom.Dataset) -> str:
    """Return "given", "enteric only" or "not recorded". Oral and rectal agents do not enhance a nodule."""
    agent = str(header.get("ContrastBolusAgent") or "")
    coded_agents = header.get("ContrastBolusAgentSequence") or []
    if not coded_agents and _NO_CONTRAST.fullmatch(re.sub(r"[\W_]", "", agent).casefold()):
        return "not recorded"
    route_keyword = "ContrastBolusAdministrationRouteSequence"
    coded_routes = [route for item in (header, *coded_agents) for route in item.get(route_keyword) or []]
    values = [
        agent,
        header.get("ContrastBolusRoute"),
        *(item.get("CodeMeaning") for item in [*coded_agents, *coded_routes]),
    ]
    text = _NEGATED_INTRAVENOUS.sub("", " ".join(map(str, filter(None, values))).replace("_", " ").casefold())
    return "enteric only" if _ENTERIC.search(text) and not _INTRAVENOUS.search(text) else "given"
