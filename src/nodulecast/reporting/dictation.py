"""The text for a radiology report: measurements and the guideline. Ratings and forecasts stay out."""

from nodulecast.assessment.results import NoduleAssessment, StudyAssessment
from nodulecast.guidelines.classification import MAX_NODULE_MM
from nodulecast.reporting import findings_text
from nodulecast.reporting.formatting import format_count, format_length, format_location, format_volume


def format_dictation(assessment: StudyAssessment) -> str:
    """One line for each nodule, worst first, and then the exam's category and its one recommendation."""
    lines = [_describe_nodule(nodule) for nodule in assessment.nodules]
    lines += findings_text.list_exam_lines(assessment)
    if assessment.category is not None:
        lines.append(f"Impression: {findings_text.format_exam_category(assessment)}.")
    lines.append(f"Recommendation: {assessment.recommendation}")
    if assessment.category is not None and len(assessment.nodules) > 1:
        lines[-1] += f" This covers all nodules; {assessment.nodules[0].name} decides."
    lines.append(findings_text.format_provisional_note(assessment.nodules))
    return "\n".join(filter(None, lines))


def _describe_nodule(nodule: NoduleAssessment) -> str:
    reading, measurements = nodule.guideline_input, nodule.measurements
    noun = "mass" if measurements.mean_diameter_mm > MAX_NODULE_MM else "nodule"
    parts = [f"{reading.density.capitalize()} {noun}", format_location(nodule.location)]
    parts.append(format_length(measurements.mean_diameter_mm))
    latest = nodule.comparisons[0] if nodule.comparisons else None
    if latest and latest.prior:
        prior_density = latest.prior.guideline_input.density
        previous = format_length(latest.prior.measurements.mean_diameter_mm)
        parts.append(f"previously {previous}" + ("" if prior_density == reading.density else f" and {prior_density}"))
    if reading.density == "part-solid":
        solid_mm = measurements.solid_diameter_mm
        parts.append(f"solid part {format_length(solid_mm)}" if solid_mm else "solid part too small to measure")
    features = {
        "possibly spiculated" if "spiculation" in nodule.provisional_items else "spiculated": reading.spiculated,
        "benign calcification or fat": reading.benign,
        "proven benign": reading.proven_benign,
    }
    parts += [feature for feature, is_present in features.items() if is_present]
    suggestions = [item for item in nodule.provisional_items if item in ("detection", "match")]
    label = f"{nodule.name}; provisional {findings_text.join_words(suggestions)}" if suggestions else nodule.name
    sentences = [f"{', '.join(parts)} ({label}).", f"Volume {format_volume(measurements.volume_mm3)}."]
    for comparison in nodule.comparisons:
        interval = format_count(comparison.days_ago, "day")
        if comparison.change is None:
            sentences.append(f"Not present {interval} earlier.")
        else:
            sentences.append(f"Over {interval}: {findings_text.format_change(comparison.change)}.")
    sentences += findings_text.list_uncompared_lines(nodule)
    sentences += [caution for caution in nodule.cautions if caution not in nodule.scores.cautions]
    sentences += findings_text.list_guideline_lines(nodule, is_dictation=True)
    return " ".join(sentences)
