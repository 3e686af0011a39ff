"""The growth chart: volume on a logarithmic axis against time, as SVG."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from nodulecast.models.growth.scenarios import COVERED_DAYS, HORIZON_DAYS, Scenario, compute_cancer_doubling_range
from nodulecast.reporting.formatting import format_scenario_label, to_days
from nodulecast.reporting.templates import render_template

if TYPE_CHECKING:
    from nodulecast.assessment.forecast_evaluation import ForecastEvaluation
    from nodulecast.imaging.volume import Array
    from nodulecast.models.forecast import Forecast

WIDTH, HEIGHT = 460, 210
LEFT, RIGHT, TOP, BOTTOM = 56, 448, 10, 178
LIGHT_PALETTE = {
    "background": "#ffffff", "text": "#222222", "axis": "#666666", "grid": "#dddddd", "extrapolated": "#f2f2f2",
    "typical": "#1f6fb5", "cancer": "#c62828", "measured": "#b26a00", "other": "#7b3fa0",
}  # fmt: skip
DARK_PALETTE = {
    "background": "#1e1e1e", "text": "#e6e6e6", "axis": "#aaaaaa", "grid": "#444444", "extrapolated": "#2b2b2b",
    "typical": "#64b5f6", "cancer": "#ff6e6e", "measured": "#ffc14d", "other": "#ce93d8",
}  # fmt: skip
_DAYS = np.array([0, 1, *np.linspace(0, HORIZON_DAYS, 25)[1:]])
_MAX_VOLUME_RATIO = 40
_LEGEND_ROW_HEIGHT = 15


class GrowthChart:
    """Charts the cancer course, `scenario`, and where they apply the measured course and the typical range.

    Attributes:
        svg: the chart, with a legend below the plot.
        size: its width and height.
    """

    def __init__(
        self,
        forecast: Forecast,
        scenario: Scenario,
        next_scan_day: int | None = None,
        later: Sequence[ForecastEvaluation] = (),
        dark: bool = False,
    ) -> None:
        palette = DARK_PALETTE if dark else LIGHT_PALETTE
        outlook, current_mm3 = forecast.outlook, forecast.nodule.volume_mm3
        names = ("typical", "cancer", "measured") if forecast.has_probabilities else ("cancer", "measured")
        scenarios = {name: charted for name, charted in forecast.charted_scenarios.items() if name in names}
        scenarios[scenario.name] = scenario
        lines = {name: forecast.compute_volumes(charted, _DAYS) for name, charted in scenarios.items()}
        doubling_range = compute_cancer_doubling_range(forecast.density)
        bands = {"cancer": [current_mm3 * 2 ** (_DAYS / days) for days in reversed(doubling_range)]}
        if forecast.has_probabilities:
            bands["typical"] = [outlook.compute_volumes(_DAYS, quantile, measured=True) for quantile in (0.05, 0.95)]
        history = [(past.day, past.volume_mm3) for past in outlook.history if past.day >= -2 * HORIZON_DAYS]
        future = [(scan.days, scan.volume_mm3) for scan in later if scan.days <= HORIZON_DAYS]
        measured_mm3 = [volume_mm3 for _, volume_mm3 in history + future]
        spanned = np.concatenate([*bands.get("typical", []), *lines.values(), measured_mm3])
        self._first_day = history[0][0]
        self._log_range = np.log([spanned.min() / 1.15, min(spanned.max(), _MAX_VOLUME_RATIO * current_mm3) * 1.3])
        self._selected_volumes = lines[scenario.name]
        self.size = (WIDTH, HEIGHT + _LEGEND_ROW_HEIGHT * len(lines) + 3)
        self.svg = render_template(
            "chart.svg",
            palette=palette,
            size=self.size,
            legend_top=HEIGHT,
            plot=(LEFT, RIGHT, TOP, BOTTOM),
            month_ticks=self._list_month_ticks(),
            volume_ticks=self._list_volume_ticks(),
            extrapolated=(self._to_x(0), self._to_x(COVERED_DAYS[0])) if forecast.has_probabilities else None,
            bands=[(palette[name], self._format_band(*limits)) for name, limits in bands.items()],
            lines=[
                {
                    "colour": palette.get(name, palette["other"]),
                    "points": self._format_points(volumes),
                    "is_selected": name == scenario.name,
                    "label": format_scenario_label(forecast, scenarios[name]),
                }
                for name, volumes in lines.items()
            ],
            measured=[self._to_point(*measurement) for measurement in history],
            later=[self._to_point(*measurement) for measurement in future],
            next_scan=next_scan_day and self._to_x(next_scan_day),
        )

    def locate_cursor(self, day: float) -> list[tuple[float, float]]:
        """Return three (x, y) for that day: the top of the plot, the selected scenario's point, and the bottom."""
        height = float(np.interp(day, _DAYS, self._to_y(self._selected_volumes)))
        return [(self._to_x(day), y) for y in (TOP, max(height, TOP), BOTTOM)]

    def _to_x(self, day: float) -> float:
        return LEFT + (day - self._first_day) / (HORIZON_DAYS - self._first_day) * (RIGHT - LEFT)

    def _to_y(self, volume_mm3: Array | float) -> Array:
        fraction: Array = (np.log(volume_mm3) - self._log_range[0]) / np.ptp(self._log_range)
        return BOTTOM - fraction * (BOTTOM - TOP)

    def _to_point(self, day: float, volume_mm3: float) -> tuple[float, float]:
        return self._to_x(day), max(float(self._to_y(volume_mm3)), TOP)

    def _format_points(self, volumes: Array, *, is_band_edge: bool = False) -> str:
        # Qt's SVG renderer cannot clip, so a line ends where it leaves the plot and a band runs along its top.
        heights = self._to_y(volumes)
        starts = np.flatnonzero((heights[:-1] < TOP) != (heights[1:] < TOP))
        fractions = (TOP - heights[starts]) / np.diff(heights)[starts]
        days = np.insert(_DAYS, starts + 1, _DAYS[starts] + fractions * np.diff(_DAYS)[starts])
        heights = np.insert(heights, starts + 1, TOP)
        return " ".join(
            f"{self._to_x(day):.1f},{max(y, TOP):.1f}"
            for day, y in zip(days, heights, strict=True)
            if is_band_edge or y >= TOP
        )

    def _format_band(self, low: Array, high: Array) -> str:
        lower_edge, upper_edge = (self._format_points(edge, is_band_edge=True).split() for edge in (low, high))
        return " ".join([*lower_edge, *reversed(upper_edge)])

    def _list_month_ticks(self) -> list[tuple[float, int]]:
        months = range(-48, 25, 3 if self._first_day == 0 else 6)
        return [(self._to_x(to_days(month)), month) for month in months if to_days(month) >= self._first_day]

    def _list_volume_ticks(self) -> list[tuple[float, str]]:
        lowest, highest = np.exp(self._log_range)
        mantissas = (1, 2, 5) if highest / lowest < 100 else (1, 3)
        volumes = [mantissa * 10**exponent for exponent in range(8) for mantissa in mantissas]
        return [(float(self._to_y(volume)), f"{volume:,.0f}") for volume in volumes if lowest <= volume <= highest]
