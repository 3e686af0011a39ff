"""Single values and forecast captions as text, for the panels and every report format."""

from __future__ import annotations

from string import ascii_uppercase
from typing import TYPE_CHECKING

from nodulecast.data.location import NoduleLocation
from nodulecast.data.measurement import Measurements
from nodulecast.data.scales import Density
from nodulecast.models.growth.scenarios import COVERED_DAYS, HORIZON_DAYS, Scenario, compute_cancer_doubling_range

if TYPE_CHECKING:
    from nodulecast.models.forecast import Forecast
    from nodulecast.models.rating.scores import Scores

MONTH_COUNT = 24
RESEARCH_USE = "Research software, not a medical device."
_LONGEST_STATED_DAYS = 3650


def to_days(month: float) -> int:
    return round(month * HORIZON_DAYS / MONTH_COUNT)


def to_months(days: float) -> float:
    return days * MONTH_COUNT / HORIZON_DAYS


def format_count(count: float, unit: str) -> str:
    return f"{count:,.0f} {unit}" if count == 1 else f"{count:,.0f} {unit}s"


def format_report_label(index: int) -> str:
    """A, B, C and so on, then A2. Letters label a report's nodules in order, because their names often hold numbers."""
    cycle, letter_index = divmod(index, len(ascii_uppercase))
    return ascii_uppercase[letter_index] + (str(cycle + 1) if cycle else "")


def format_interval(days: float) -> str:
    """In months where `days` is a whole number of them."""
    if days == 0:
        return "today"
    month = round(to_months(days))
    return format_count(month, "month") if to_days(month) == days else format_count(days, "day")


def format_volume(volume_mm3: float) -> str:
    return f"{volume_mm3:,.0f} mm³"


def format_length(length_mm: float) -> str:
    return f"{length_mm:.1f} mm"


def format_probability(probability: float) -> str:
    if probability < 0.01:
        return "under 1%"
    return "over 99%" if probability > 0.99 else f"{probability:.0%}"


def format_doubling_time(days: float) -> str:
    return "over 10 years" if abs(days) > _LONGEST_STATED_DAYS else format_count(abs(days), "day")


def format_lobe(location: NoduleLocation) -> str:
    """The lobe, else the lung, else nothing."""
    if location.lobe:
        return f"{location.lobe} lobe"
    return f"{location.side} lung" if location.side else ""


def format_image_reference(location: NoduleLocation) -> str:
    series = "" if location.series_number is None else f"series {location.series_number} "
    return f"{series}image {location.image_number}"


def format_location(location: NoduleLocation) -> str:
    return ", ".join(filter(None, [format_lobe(location), format_image_reference(location)]))


def list_measurement_rows(measurements: Measurements, density: Density | None = None) -> list[tuple[str, str]]:
    """List (name, value). `density` is the assessed class, where the nodule has been assessed."""
    plane = "" if measurements.plane == "axial" else f", {measurements.plane}"
    axes = f"{measurements.long_axis_mm:.1f} × {measurements.short_axis_mm:.1f}{plane}"
    rows = [
        ("Diameter", f"{format_length(measurements.mean_diameter_mm)} ({axes})"),
        ("Volume", format_volume(measurements.volume_mm3)),
        ("Mass", f"{measurements.mass_mg:,.0f} mg"),
        ("Attenuation", ", ".join(filter(None, [f"{measurements.mean_hu:.0f} HU", density]))),
    ]
    if density != "solid":
        rows.insert(1, ("Solid part", format_length(measurements.solid_diameter_mm)))
    return rows


def list_score_rows(scores: Scores) -> list[tuple[str, str, str, str]]:
    """List (name, value, 90% interval, the scale's term)."""
    rows = [
        (task.capitalize(), f"{rating.value:.1f}", f"{rating.low:.1f}–{rating.high:.1f}", rating.words)
        for task, rating in scores.ratings.items()
    ]
    calcification = scores.calcification
    return [*rows, ("Calcification", format_probability(calcification.probability), "", calcification.words)]


def format_scenario_doubling_time(forecast: Forecast, scenario: Scenario) -> str:
    days = forecast.compute_doubling_time_days(scenario)
    is_shrinking = -_LONGEST_STATED_DAYS <= days < 0
    return f"{'halving' if is_shrinking else 'doubling'} time {format_doubling_time(days)}"


def format_scenario_label(forecast: Forecast, scenario: Scenario) -> str:
    if scenario.name == "measured":  # its title already says "doubling time"
        return f"{scenario.title}: {format_doubling_time(forecast.compute_doubling_time_days(scenario))}"
    return f"{scenario.title}: {format_scenario_doubling_time(forecast, scenario)}"


def format_picture_limit(forecast: Forecast, scenario: Scenario) -> str | None:
    last_day = forecast.get_last_day(scenario)
    if last_day == HORIZON_DAYS:
        return None
    return f"The model cannot draw this scenario past day {last_day}; the nodule would go on changing."


def format_growth_probabilities(forecast: Forecast, days: float) -> str:
    """What screening nodules like this one did by `days`, or why that is unknown."""
    if forecast.no_probability_reason:
        return forecast.no_probability_reason
    outlook = forecast.outlook
    first, second = (format_probability(outlook.progression_probability(to_days(month))) for month in (12, 24))
    progression = f"Progression (1 mm³ a day, or 200 mm³ and 50%): {first} by 12 months and {second} by 24."
    if days == 0:
        return progression
    interval = format_interval(days) + (" (extrapolated)" if outlook.is_extrapolated(days) else "")
    return (
        f"Of screening nodules like this, at {interval} "
        f"{format_probability(outlook.volume_growth_probability(days))} measure 25% more volume and "
        f"{format_probability(outlook.diameter_growth_probability(days))} measure 1.5 mm more. {progression}"
    )


def format_chart_caption(forecast: Forecast) -> str:
    fastest, slowest = compute_cancer_doubling_range(forecast.density)
    cancers = f"Red: most {forecast.density} cancers (doubling in {fastest:.0f} to {slowest:,.0f} days)."
    if not forecast.has_probabilities:
        return cancers
    return (
        "Blue: what 90% of screening nodules of this size that were left in place would measure; "
        f"extrapolated before {to_months(COVERED_DAYS[0]):.0f} months. {cancers}"
    )


def format_picture_caption(forecast: Forecast) -> str:
    source = "simulated follow-up of real nodules" if forecast.is_simulated else "this site's follow-up scans"
    return f"Pictures illustrate the scenario. They were learned from {source}."
