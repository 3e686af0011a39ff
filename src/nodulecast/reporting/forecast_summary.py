"""A forecast as a report or a notebook shows it: a chart, a filmstrip and their captions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nodulecast.reporting import formatting
from nodulecast.reporting.chart import GrowthChart
from nodulecast.reporting.forecast_images import list_drawable_days, render_frame_image
from nodulecast.reporting.slice_images import encode_png

if TYPE_CHECKING:
    from nodulecast.assessment.forecast_evaluation import ForecastEvaluation
    from nodulecast.models.forecast import Forecast

_FILMSTRIP_MONTHS = (0, 3, 6, 12, 24)


@dataclass(frozen=True)
class Figure:
    png: bytes
    caption: str


@dataclass(frozen=True)
class ForecastSummary:
    """`filmstrip` shows the opening scenario, which `scenario_label` names."""

    warning: str | None
    chart_svg: str
    chart_caption: str
    scenario_label: str
    filmstrip: tuple[Figure, ...]
    filmstrip_caption: str


def summarise_forecast(
    forecast: Forecast, next_scan_day: int | None = None, later: Sequence[ForecastEvaluation] = ()
) -> ForecastSummary:
    scenario = forecast.opening_scenario
    days = list_drawable_days(forecast, scenario, _FILMSTRIP_MONTHS)
    frames, diameters = forecast.render_scenario(scenario, days), forecast.compute_diameters(scenario, np.array(days))
    filmstrip = tuple(
        Figure(
            encode_png(render_frame_image(forecast.nodule, frame, day, 200)),
            f"{formatting.format_interval(day).capitalize()}: "
            f"{formatting.format_length(diameter_mm)}, {formatting.format_volume(frame.volume_mm3)}",
        )
        for day, frame, diameter_mm in zip(days, frames, diameters, strict=True)
    )
    captions = [
        "Green: the current outline. Orange: the forecast's.",
        formatting.format_picture_caption(forecast),
        formatting.format_picture_limit(forecast, scenario),
    ]
    probabilities = formatting.format_growth_probabilities(forecast, 365)
    return ForecastSummary(
        warning=forecast.warning,
        chart_svg=GrowthChart(forecast, scenario, next_scan_day, later).svg,
        chart_caption=f"{formatting.format_chart_caption(forecast)} {probabilities}",
        scenario_label=formatting.format_scenario_label(forecast, scenario),
        filmstrip=filmstrip,
        filmstrip_caption=" ".join(filter(None, captions)),
    )
