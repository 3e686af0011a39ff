"""Comparisons, guideline results and the exam's summary as sentences."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from nodulecast.assessment.results import NoduleAssessment, PriorComparison, ResolvedNodule, StudyAssessment
from nodulecast.guidelines.change import GROWTH_DIAMETER_GAIN_MM, GROWTH_VOLUME_RATIO, Change
from nodulecast.guidelines.registry import GUIDELINES
from nodulecast.models.growth.scenarios import Scenario
from nodulecast.reporting.formatting import (
    format_count,
    format_doubling_time,
    format_interval,
    format_length,
    format_location,
    format_volume,
    to_days,
)

if TYPE_CHECKING:
    from nodulecast.assessment.forecast_evaluation import ForecastEvaluation
    from nodulecast.models.forecast import Forecast


def join_words(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def format_change(change: Change) -> str:
    """The change of volume and mass, with the doubling time where the change exceeds measurement error."""
    text = f"volume {change.volume_ratio - 1:+z.0%}"
    if change.mass_ratio is not None:
        text += f", mass {change.mass_ratio - 1:+z.0%}"
    fastest, slowest = change.doubling_time_range
    if change.has_volume_grown:
        slowest_text = format_doubling_time(slowest)
        limits = f"{fastest:,.0f}{'' if slowest_text.endswith('days') else ' days'} to {slowest_text}"
        return f"{text}, volume doubling time {format_doubling_time(change.doubling_time_days)} ({limits})"
    if change.has_mass_grown:
        return f"{text}, which is growth by mass"
    if change.is_growth:
        has_diameter_grown = change.diameter_gain_mm > GROWTH_DIAMETER_GAIN_MM
        return f"{text}, but growth {'by diameter' if has_diameter_grown else 'of the solid part'}"
    if change.within_error:
        return f"{text}, within measurement error (a doubling time down to {fastest:,.0f} days is not ruled out)"
    return text


def format_comparison(comparison: PriorComparison) -> str:
    interval = format_count(comparison.days_ago, "day")
    provisional = " (match not confirmed)" if comparison.is_provisional else ""
    if comparison.prior is None or comparison.change is None:
        return f"Not present {interval} earlier{provisional}."
    measurements = comparison.prior.measurements
    size = f"{format_length(measurements.mean_diameter_mm)} and {format_volume(measurements.volume_mm3)}"
    sentences = [
        f"Over {interval} from {comparison.prior.guideline_input.density}, {size}{provisional}: "
        f"{format_change(comparison.change)}."
    ]
    if comparison.change.is_correction_one_sided:
        sentences.append("A length is corrected on one scan only, so growth is judged on the segmentations.")
    if comparison.technique_changes:
        sentences.append(f"The technique differed: {'; '.join(comparison.technique_changes)}.")
    return " ".join(sentences)


def list_uncompared_lines(nodule: NoduleAssessment) -> list[str]:
    if not (intervals := [format_count(days, "day") for days in nodule.uncompared_days_ago]):
        return []
    scans = "scan" if len(intervals) == 1 else "scans"
    return [f"Not compared with the {scans} {join_words(intervals)} earlier, so it may be new or have grown."]


def list_comparison_lines(nodule: NoduleAssessment) -> list[str]:
    return [*map(format_comparison, nodule.comparisons), *list_uncompared_lines(nodule)]


def format_forecast_evaluation(evaluation: ForecastEvaluation) -> str:
    low, high = evaluation.range_mm3
    outside = "above" if evaluation.volume_mm3 > high else "below"
    text = (
        f"After {format_count(evaluation.days, 'day')} it measured {format_volume(evaluation.volume_mm3)}, "
        f"{'inside' if evaluation.inside_range else outside} the forecast's 90% range "
        f"({low:,.0f} to {format_volume(high)})."
    )
    overlaps = ", ".join(f"{name} {dice:.2f}" for name, dice in evaluation.dice.items())
    return f"{text} Overlap with the forecast masks (Dice): {overlaps}." if overlaps else text


def list_guideline_lines(nodule: NoduleAssessment, *, is_dictation: bool = False) -> list[str]:
    """The nodule's category and rule, without an action: the exam has the one recommendation.

    A dictation does not say why there is no Brock probability.
    """
    alerts = [f"{nodule.growth_alert}."] if nodule.growth_alert else []
    if (result := nodule.guideline_result) is None:
        return alerts
    # Only Lung-RADS has categories that are not themselves advice.
    is_lung_rads = result.source == GUIDELINES["lung-rads"].title
    summary = f"{result.category} ({result.rule})" if is_lung_rads or not result.is_assessed else result.rule
    lines = [" ".join([f"{result.source}: {summary}.", *result.notes, *alerts])]
    if nodule.result_if_confirmed:
        lines.append(f"Confirming the suggestions would give: {nodule.result_if_confirmed.category}.")
    brock = nodule.brock
    if brock and brock.source not in result.rule and (brock.is_assessed or not is_dictation):
        lines.append(str(brock))
    return lines


def format_provisional_note(nodules: Sequence[NoduleAssessment]) -> str:
    """Name what no reader has confirmed in any of `nodules`; empty if all is confirmed."""
    items = list(dict.fromkeys(item for nodule in nodules for item in nodule.provisional_items))
    return f"Provisional: no reader has confirmed the suggested {join_words(items)}." if items else ""


def format_exam_category(assessment: StudyAssessment) -> str:
    if assessment.category is None or assessment.guideline is None:
        return "No exam category"
    provisional = " (provisional)" if assessment.is_provisional else ""
    return f"{GUIDELINES[assessment.guideline].title}: {assessment.category}{provisional}"


def format_resolved_nodule(resolved: ResolvedNodule) -> str:
    last_seen = resolved.last_seen
    description = (
        f"{resolved.track.name} of the scan {format_count(-last_seen.days, 'day')} earlier "
        f"({last_seen.guideline_input.density}, {format_location(resolved.location)}, "
        f"{format_length(last_seen.measurements.mean_diameter_mm)})"
    )
    outcome = "is no longer seen" if resolved.is_located else "could not be located on the current scan"
    return f"{description} {outcome}{' (provisional)' if resolved.is_provisional else ''}."


def list_exam_lines(assessment: StudyAssessment) -> list[str]:
    """Name every segment that was not assessed, and every prior nodule that is not on the current scan."""
    unassessed = [f"Not assessed: '{segment.name}'. {segment.reason}" for segment in assessment.unassessed]
    return [*unassessed, *map(format_resolved_nodule, assessment.resolved)]


def get_next_scan_day(nodule: NoduleAssessment) -> int | None:
    months = nodule.guideline_result.next_scan_months if nodule.guideline_result else None
    return to_days(months) if months else None


def format_next_scan(nodule: NoduleAssessment, forecast: Forecast, scenario: Scenario) -> str:
    """Say whether the scenario's growth would be measurable at the guideline's interval for this nodule."""
    if (day := get_next_scan_day(nodule)) is None:
        return ""
    ratio = float(forecast.compute_volumes(scenario, np.array(day))) / nodule.nodule.volume_mm3
    gain_mm = nodule.measurements.mean_diameter_mm * (ratio ** (1 / 3) - 1)
    is_measurable = {"volume": ratio >= GROWTH_VOLUME_RATIO, "diameter": gain_mm > GROWTH_DIAMETER_GAIN_MM}
    quantities = [quantity for quantity, value in is_measurable.items() if value]
    verdict = f"measurable by {join_words(quantities)}" if quantities else "too little to measure"
    return f"At {format_interval(day)} this scenario gives {ratio - 1:+z.0%} and {gain_mm:+.1f} mm: {verdict}."
