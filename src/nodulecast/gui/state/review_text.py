"""What the panels say about a scan and about the selected nodule."""

from nodulecast.assessment.results import MeasuredObservation, NoduleAssessment
from nodulecast.assessment.validation import describe_scan
from nodulecast.gui.state.rows import NoduleRow
from nodulecast.gui.state.study_model import StudyModel
from nodulecast.mrml.comparisons import read_scan_date
from nodulecast.mrml.nodes import VolumeNode
from nodulecast.reporting.findings_text import format_resolved_nodule, list_comparison_lines, list_guideline_lines
from nodulecast.reporting.formatting import format_lobe, list_measurement_rows


def format_scan_label(volume: VolumeNode) -> str:
    date = read_scan_date(volume)
    return f"{date}, {volume.GetName()}" if date else str(volume.GetName())


def format_candidate_reminder(rows: list[NoduleRow]) -> str:
    count = sum(row.is_detection for row in rows)
    if count < 2:
        return "1 candidate is left to accept or reject." if count else ""
    return f"{count} candidates are left to accept or reject; Shift+X rejects them all."


def format_match_status(model: StudyModel) -> str:
    """Say what is known of the selected nodule on the compared scan, and what the reader can do about it."""
    scene_study, track, scan_id = model.scene_study, model.review.track, model.review.compared_scan_id
    row = model.review.row
    if scene_study is None or track is None or scan_id is None or row is None or row.state in ("updating", "rejected"):
        return ""
    current = track.observations.get(scene_study.current_scan_id)
    if current is None or current.status in ("absent", "unconfirmed"):
        scan_id = scene_study.current_scan_id
    observation = track.observations.get(scan_id)
    subject = f"On {describe_scan(scene_study.study.get_scan(scan_id).days)}"
    if observation is None:
        return f"{subject}: {'searching' if model.tasks.is_running('match') else 'not searched'}."
    if observation.status == "unconfirmed":
        return f"{subject}: no confident match. Find it there and use Add nodule, or press Not there."
    if observation.status == "absent":
        suggestion = "no nodule was found at this location. Look, and accept if you agree."
        return f"{subject}: {suggestion if observation.is_provisional else 'absent, as you confirmed.'}"
    if observation.status == "failed":
        return f"{subject}: {observation.reason}"
    is_unconfirmed = observation.is_provisional or bool(current and current.source == "match")
    return f"{subject}: {'matched, not yet confirmed' if is_unconfirmed else 'matched'}."


def format_row_title(row: NoduleRow) -> str:
    """Name the nodule with what Accept confirms of it."""
    if (nodule := row.assessment) is None:
        return row.name
    spiculation = "spiculated" if nodule.guideline_input.spiculated else "not spiculated"
    details = [nodule.guideline_input.density, spiculation, format_lobe(nodule.location)]
    return f"{row.name}: {', '.join(filter(None, details))}"


def format_row_caution(row: NoduleRow) -> str:
    """Say why a row has no result, or why its result may be unreliable."""
    if row.assessment:
        return " ".join(row.assessment.cautions)
    if row.resolved:
        return format_resolved_nodule(row.resolved)
    if row.state == "unassessed":
        return f"Not assessed. {row.reason} If it is not a nodule, reject it."
    if row.state == "excluded":
        return "Left out: the report names it as not assessed. If it is not a nodule, reject it instead."
    return (
        "Rejected as not a nodule, so it is not in the report. Accept restores it." if row.state == "rejected" else ""
    )


def format_measurements(measured: MeasuredObservation) -> str:
    rows = list_measurement_rows(measured.measurements, measured.guideline_input.density)
    return " ".join(f"{name} {value}." for name, value in rows)


def format_findings(nodule: NoduleAssessment | None, measured: MeasuredObservation | None) -> str:
    """Give the measurements on one scan, the changes since the priors, and the guideline's rule."""
    if nodule is None:
        return ""
    measurements = [format_measurements(measured)] if measured else []
    return "\n".join([*measurements, *list_comparison_lines(nodule), *list_guideline_lines(nodule)])
