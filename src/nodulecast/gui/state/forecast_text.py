"""The texts that label a forecast in the views, beside the slider and in exported nodes."""

import textwrap

from nodulecast.assessment.forecast_evaluation import ForecastEvaluation
from nodulecast.assessment.results import NoduleAssessment
from nodulecast.gui.state.review_text import format_row_caution
from nodulecast.gui.state.rows import NoduleRow
from nodulecast.gui.state.study_model import StudyModel
from nodulecast.models.forecast import Forecast
from nodulecast.models.growth.scenarios import Scenario
from nodulecast.reporting import formatting
from nodulecast.reporting.findings_text import format_forecast_evaluation, format_next_scan, list_comparison_lines

_BANNER_COLUMNS = 42  # fits a view of the four-up layout at 1366 pixels


def format_nodule_label(row: NoduleRow) -> str:
    if (nodule := row.assessment) is None:
        return row.name
    size = formatting.format_length(nodule.measurements.mean_diameter_mm)
    details = ", ".join(filter(None, [nodule.guideline_input.density, size, formatting.format_lobe(nodule.location)]))
    return f"{row.name}{' (candidate)' if row.is_candidate else ''}: {details}"


def format_warning(model: StudyModel) -> str:
    """Say why the selected nodule's forecast is no reason to wait, or why there is no forecast."""
    if (row := model.review.row) is None:
        return "This scan has no segmented nodule yet; find or add one in Nodule Risk." if model.assessment else ""
    workup_warning = row.assessment.workup_warning if row.assessment else None
    return " ".join(filter(None, [workup_warning, format_row_caution(row)]))


def format_comparisons(nodule: NoduleAssessment, evaluations: list[ForecastEvaluation]) -> str:
    return "\n".join([*list_comparison_lines(nodule), *map(format_forecast_evaluation, evaluations)])


def format_banner(forecast: Forecast, scenario: Scenario, days: float) -> str:
    lines = [
        f"FORECAST at {formatting.format_interval(days)}, not a scan",
        textwrap.fill(scenario.title, _BANNER_COLUMNS),
        formatting.format_scenario_doubling_time(forecast, scenario),
    ]
    if _is_picture_limit(forecast, scenario, days):
        lines.append("Last picture; the scenario continues")
    if forecast.warning and scenario.name != "cancer":
        lines.append("A forecast is no reason to wait")
    return "\n".join(lines)


def format_slider_reading(forecast: Forecast, scenario: Scenario, days: float) -> str:
    diameter = formatting.format_length(float(forecast.compute_diameters(scenario, days)))
    volume = formatting.format_volume(float(forecast.compute_volumes(scenario, days)))
    return f"{formatting.format_interval(days)}: {diameter}, {volume}"


def format_slider_remark(nodule: NoduleAssessment, forecast: Forecast, scenario: Scenario, days: float) -> str:
    sentences = [
        formatting.format_picture_limit(forecast, scenario) if _is_picture_limit(forecast, scenario, days) else None,
        formatting.format_growth_probabilities(forecast, days),
        format_next_scan(nodule, forecast, scenario),
    ]
    return " ".join(filter(None, sentences))


def format_export_title(nodule_name: str, forecast: Forecast, scenario: Scenario, days: float | None = None) -> str:
    interval = "" if days is None else f" at {formatting.format_interval(days)}"
    return f"{nodule_name}{interval}, {formatting.format_scenario_label(forecast, scenario)}"


def _is_picture_limit(forecast: Forecast, scenario: Scenario, days: float) -> bool:
    return days == forecast.get_last_day(scenario) and bool(formatting.format_picture_limit(forecast, scenario))
