"""Saving the report of the assessment that is on screen."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from nodulecast.assessment.progress import Progress
from nodulecast.errors import DicomExportError
from nodulecast.imaging import phantom
from nodulecast.mrml.nodes import PHANTOM_TAG
from nodulecast.reporting.dictation import format_dictation

if TYPE_CHECKING:
    from nodulecast.gui.state.study_model import StudyModel


@dataclass(frozen=True)
class _Request:
    output_directory: Path
    identify: bool
    on_dictation: Callable[[str], None]


class ReportSaver:
    """Part of `StudyModel`."""

    def __init__(self, model: StudyModel) -> None:
        self._model = model
        self._request: _Request | None = None

    def save_report(
        self, output_directory: Path, on_dictation: Callable[[str], None], *, identify: bool = False
    ) -> None:
        """Write the report as soon as scoring, detection and matching have ended.

        Args:
            on_dictation: receives the dictation once the files are written, to put it on the clipboard.
            identify: put the PatientID and the dates into the report.
        """
        self._request = _Request(output_directory, identify, on_dictation)
        self.start_pending_report()

    def cancel_pending_report(self) -> None:
        self._request = None

    def start_pending_report(self) -> None:
        model, request = self._model, self._request
        if request is None or model.is_stale or any(map(model.tasks.is_running, ("detect", "match", "edit"))):
            return
        self._request, assessment, volume = None, model.assessment, model.volume
        if assessment is None or volume is None:
            model.show_notice("No report was saved, as the scan has no assessment.")
            return
        notes = [phantom.NOTE] if volume.GetAttribute(PHANTOM_TAG) else []
        if not assessment.nodules:
            no_dicom_reason = "No nodule was assessed."
        elif not assessment.scan.dicom_files:
            no_dicom_reason = "The CT was not loaded from the DICOM database."
        else:
            no_dicom_reason = "The CT is under a transform." if volume.GetParentTransformNode() else ""

        def write_report(_progress: Progress) -> Iterator[str]:
            reason, directory = no_dicom_reason, request.output_directory
            try:
                assessment.write_report(directory, dicom=not reason, identify=request.identify, notes=notes)
            except DicomExportError as error:
                reason = str(error)
                assessment.write_report(directory, identify=request.identify, notes=notes)
            yield f"It has no DICOM SEG or SR. {reason}" if reason else "It includes a DICOM SEG and SR."

        def on_saved(dicom_note: str) -> None:
            # The clipboard must not get one patient's dictation while another patient is on screen.
            if model.volume is volume:
                request.on_dictation(format_dictation(assessment))
                model.notice = f"Saved the report in {request.output_directory} and copied its dictation. {dicom_note}"

        model.notice = ""
        model.start_task("report", "Writing the report", write_report, on_saved, is_long=True)
