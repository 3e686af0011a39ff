"""The content of a report, as text and images. Every writer lays out this one model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from nodulecast.assessment.results import NoduleAssessment, StudyAssessment
from nodulecast.data.scan import ScanMetadata
from nodulecast.reporting import findings_text, formatting
from nodulecast.reporting.coronal_map import render_coronal_map
from nodulecast.reporting.dictation import format_dictation
from nodulecast.reporting.forecast_summary import Figure, ForecastSummary, summarise_forecast
from nodulecast.reporting.forecast_values import collect_growth_values
from nodulecast.reporting.nodule_table import PROVISIONAL_MARK, format_nodule_row
from nodulecast.reporting.slice_images import encode_png, render_key_image

FIRST_PAGE_ROW_COUNT = 20
_FIRST_PAGE_KEY_IMAGE_COUNT = 4
_MIN_KEY_IMAGE_WIDTH_MM = 40.0


@dataclass(frozen=True)
class NoduleSection:
    """One nodule's half page.

    Attributes:
        key_images: the latest prior on which the nodule is present, if any, and the current scan.
        growth_values: the forecast's numbers, for result.json.
    """

    title: str
    warnings: tuple[str, ...]
    measurement_rows: list[tuple[str, str]]
    score_rows: list[tuple[str, str, str, str]]
    score_explanation: str
    finding_lines: tuple[str, ...]
    key_images: tuple[Figure, ...]
    forecast: ForecastSummary
    growth_values: dict[str, Any]


@dataclass(frozen=True)
class Report:
    """Nodules are worst first, and are lettered in that order in `table_rows`, on the map and in `sections`."""

    assessment: StudyAssessment
    notes: tuple[str, ...]
    category: str
    exam_rows: list[tuple[str, str]]
    exam_lines: tuple[str, ...]
    table_rows: list[list[str]]
    table_note: str
    coronal_map_png: bytes
    sections: tuple[NoduleSection, ...]
    dictation: str
    footer: str

    @property
    def first_page_key_images(self) -> list[Figure]:
        """Pairs come first, so that a prior and its current image share a row."""
        groups = [section.key_images for section in self.sections[:_FIRST_PAGE_KEY_IMAGE_COUNT]]
        return [figure for group in sorted(groups, key=len, reverse=True) for figure in group]

    @property
    def first_page_column_count(self) -> int:
        """A few key images are shown at twice the size."""
        return 2 if len(self.first_page_key_images) <= _FIRST_PAGE_KEY_IMAGE_COUNT else 4


def build_report(assessment: StudyAssessment, notes: Sequence[str], *, identify: bool) -> Report:
    """With `identify`, the report holds the PatientID and the scans' dates."""
    labelled = [(formatting.format_report_label(index), nodule) for index, nodule in enumerate(assessment.nodules)]
    provisional_note = findings_text.format_provisional_note(assessment.nodules)
    identity = [_format_identity(assessment)] if identify else []
    return Report(
        assessment=assessment,
        notes=(*identity, *notes, formatting.RESEARCH_USE),
        category=findings_text.format_exam_category(assessment),
        exam_rows=[
            ("Technique", _format_technique(assessment.scan.metadata)),
            ("Priors", _format_priors(assessment, identify=identify)),
        ],
        exam_lines=tuple(findings_text.list_exam_lines(assessment)),
        table_rows=[[label, *format_nodule_row(nodule).values()] for label, nodule in labelled],
        table_note=provisional_note and f"{provisional_note} Such values are marked with {PROVISIONAL_MARK}.",
        coronal_map_png=encode_png(render_coronal_map(assessment)),
        sections=tuple(_build_section(label, nodule) for label, nodule in labelled),
        dictation=format_dictation(assessment),
        footer=" ".join(["Lung nodule report.", *identity, formatting.RESEARCH_USE]),
    )


def _format_identity(assessment: StudyAssessment) -> str:
    entry = assessment.study.get_scan(assessment.scan.id)
    patient_id, date = entry.scan.metadata.patient_id, entry.date or entry.scan.date
    return f"Patient ID {patient_id or 'not known'}; date of the scan {date or 'not known'}."


def _format_technique(metadata: ScanMetadata) -> str:
    parts = [
        "CT",
        metadata.series_number is not None and f"series {metadata.series_number}",
        metadata.slice_thickness_mm and f"{metadata.slice_thickness_mm:g} mm slices",
        metadata.kernel and f"kernel {metadata.kernel}",
        metadata.contrast and f"contrast {metadata.contrast}",
    ]
    return ", ".join(part for part in parts if isinstance(part, str) and part)


def _format_priors(assessment: StudyAssessment, *, identify: bool) -> str:
    descriptions = []
    for entry in assessment.priors:
        date = entry.date or entry.scan.date
        interval = f"{formatting.format_count(-(entry.days or 0), 'day')} earlier"
        details = [str(date)] if identify and date else []
        details += assessment.scan.metadata.list_technique_changes(entry.scan.metadata)
        descriptions.append(f"{interval} ({'; '.join(details)})" if details else interval)
    return "; ".join(descriptions) or "none compared"


def _build_section(label: str, nodule: NoduleAssessment) -> NoduleSection:
    forecast, evaluations = nodule.forecast(), nodule.evaluate_forecast()
    finding_lines = [
        *findings_text.list_comparison_lines(nodule),
        *map(findings_text.format_forecast_evaluation, evaluations),
        *findings_text.list_guideline_lines(nodule),
        findings_text.format_provisional_note([nodule]),
    ]
    density = nodule.guideline_input.density
    return NoduleSection(
        title=f"{label}. {nodule.name}: {density}, {formatting.format_location(nodule.location)}",
        warnings=tuple(filter(None, [nodule.workup_warning, *nodule.cautions])),
        measurement_rows=formatting.list_measurement_rows(nodule.measurements, density),
        score_rows=formatting.list_score_rows(nodule.scores),
        score_explanation=nodule.scores.why,
        finding_lines=tuple(filter(None, finding_lines)),
        key_images=_render_key_images(label, nodule),
        forecast=summarise_forecast(forecast, findings_text.get_next_scan_day(nodule), evaluations),
        growth_values=collect_growth_values(forecast, evaluations),
    )


def _render_key_images(label: str, nodule: NoduleAssessment) -> tuple[Figure, ...]:
    priors = [comparison.prior for comparison in nodule.comparisons if comparison.prior]
    observations = [*priors[:1], nodule.current]
    largest_mm = max(observation.measurements.long_axis_mm for observation in observations)
    width_mm = max(1.6 * largest_mm + 10, _MIN_KEY_IMAGE_WIDTH_MM)
    figures = []
    for observation in observations:
        title = f"{label}: {'prior' if observation.days else 'current'}"
        caption = f"{title}, {formatting.format_length(observation.measurements.mean_diameter_mm)}"
        figures.append(Figure(encode_png(render_key_image(observation, width_mm, title)), caption))
    return tuple(figures)
