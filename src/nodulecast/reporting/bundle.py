"""All of a report's files, written together."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from nodulecast.assessment.overlap import get_tight_mask
from nodulecast.assessment.results import StudyAssessment
from nodulecast.data.scan import PROVISIONAL_SUFFIX, Segment
from nodulecast.errors import InputError
from nodulecast.io.files import write_files_atomically

if TYPE_CHECKING:
    from nodulecast.reporting.report_model import Report

MASKS_FILE = "report-masks.seg.nrrd"
_DICOM_FILES = ("segmentation.dcm", "measurements.dcm")
REPORT_FILES = ("report.html", "report.pdf", "result.json", "nodules.csv", "dictation.txt", MASKS_FILE, *_DICOM_FILES)
# Files that only some reports have. One that is left beside a new report would pass as part of it.
_OPTIONAL_FILE_PATTERNS = (*_DICOM_FILES, "forecast.gif", "forecast-[0-9]*.gif", "outline-[0-9]*.nrrd")


@dataclass(frozen=True)
class ReportOptions:
    """The arguments of `StudyAssessment.write_report`, and what the command line adds to them.

    Attributes:
        extra_files: contents by file name, written with the report. An outline never replaces a different one.
        input_paths: files that the report was made from. They may lie in its directory, and are never replaced.
    """

    dicom: bool = False
    identify: bool = False
    animation: bool = False
    notes: tuple[str, ...] = ()
    extra_files: Mapping[str, bytes] = field(default_factory=dict)
    input_paths: tuple[Path, ...] = ()


def write_report(assessment: StudyAssessment, output_directory: str | PathLike[str], options: ReportOptions) -> Path:
    """Write all of the files or none, and return the path of report.html."""
    from nodulecast.reporting.report_model import build_report

    if not isinstance(output_directory, str | PathLike):
        raise InputError(f"output_directory is a {type(output_directory).__name__}; give a path.")
    directory = Path(output_directory)
    contents = {**_encode_optional_files(assessment, options), **options.extra_files}
    _require_no_conflict(directory, contents, options)
    report = build_report(assessment, options.notes, identify=options.identify)
    contents |= {name: encode(report) for name, encode in _get_writers().items()}
    write_files_atomically({directory / name: content for name, content in contents.items()})
    return directory / REPORT_FILES[0]


def _get_writers() -> dict[str, Callable[[Report], bytes]]:
    """The writer of each file that every report has. Their libraries are imported only now."""
    from nodulecast.reporting.csv_writer import encode_csv, list_nodule_rows
    from nodulecast.reporting.html_writer import encode_html
    from nodulecast.reporting.json_writer import encode_json
    from nodulecast.reporting.pdf_writer import encode_pdf

    return {
        "report.html": encode_html,
        "report.pdf": encode_pdf,
        "result.json": encode_json,
        "nodules.csv": lambda report: encode_csv(list_nodule_rows(report.assessment)),
        "dictation.txt": lambda report: f"{report.dictation}\n".encode(errors="replace"),
        MASKS_FILE: lambda report: _encode_masks(report.assessment),
    }


def _encode_masks(assessment: StudyAssessment) -> bytes:
    from nodulecast.io.seg_nrrd import encode_seg_nrrd

    segments = []
    for label, nodule in enumerate(assessment.nodules, start=1):
        name = nodule.name + PROVISIONAL_SUFFIX if "detection" in nodule.provisional_items else nodule.name
        segments.append(Segment(name, label, get_tight_mask(nodule.nodule), tracking_uid=nodule.id))
    return encode_seg_nrrd(assessment.scan, segments)


def _encode_optional_files(assessment: StudyAssessment, options: ReportOptions) -> dict[str, bytes]:
    contents: dict[str, bytes] = {}
    if options.dicom and assessment.nodules:
        from nodulecast.reporting.dicom_export import encode_dicom_objects

        contents |= zip(_DICOM_FILES, encode_dicom_objects(assessment), strict=True)
    if options.animation:
        from nodulecast.reporting.forecast_images import encode_animation

        for number, nodule in enumerate(assessment.nodules, start=1):
            forecast = nodule.forecast()
            name = "forecast.gif" if len(assessment.nodules) == 1 else f"forecast-{number}.gif"
            contents[name] = encode_animation(forecast, forecast.opening_scenario)
    return contents


def _require_no_conflict(directory: Path, contents: Mapping[str, bytes], options: ReportOptions) -> None:
    """Nothing is deleted, because such a file may be the only copy of someone's segmentation."""
    inputs = {path.resolve() for path in options.input_paths}
    for name in (*REPORT_FILES, *contents):
        if (directory / name).resolve() in inputs:
            raise InputError(f"'{name}' is an input and part of the report in '{directory}'; choose another directory.")
    for pattern in _OPTIONAL_FILE_PATTERNS:
        for path in directory.glob(pattern):
            content = contents.get(path.name)
            is_replaceable = content is not None and (path.suffix != ".nrrd" or path.read_bytes() == content)
            if not is_replaceable and path.resolve() not in inputs:
                raise InputError(
                    f"'{directory}' holds {path.name} of another report; move it, or choose another directory."
                )
