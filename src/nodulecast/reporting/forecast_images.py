"""Axial images of a forecast. Every image of the future has the word "forecast" in its pixels."""

from __future__ import annotations

from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image

from nodulecast.data.nodule import Nodule, compute_context_mm
from nodulecast.imaging.volume import Volume
from nodulecast.io.files import write_files_atomically
from nodulecast.models.appearance.frames import Frame
from nodulecast.models.growth.scenarios import Scenario
from nodulecast.reporting.formatting import MONTH_COUNT, format_interval, format_scenario_doubling_time, to_days
from nodulecast.reporting.slice_images import build_plane_grid, draw_label, render_slice

if TYPE_CHECKING:
    from nodulecast.models.forecast import Forecast

TODAY_COLOUR = (80, 220, 120)
FORECAST_COLOUR = (255, 170, 0)


def list_drawable_days(
    forecast: Forecast, scenario: Scenario, months: Sequence[int] = range(MONTH_COUNT + 1)
) -> list[int]:
    """List these months as far as the scenario can be drawn, and then its last drawable day."""
    last_day = forecast.get_last_day(scenario)
    return sorted({min(to_days(month), last_day) for month in months})


def render_frame_image(nodule: Nodule, frame: Frame, days: float, size: int = 256, caption: str = "") -> Image.Image:
    outlines = [(nodule.ct.with_array(nodule.mask_array).crop(nodule.box), TODAY_COLOUR)]
    if days:
        outlines.append((frame.ct.with_array(frame.mask_array), FORECAST_COLOUR))
    image = render_slice([nodule.ct, frame.ct], _build_axial_grid(nodule, size), outlines)
    title, colour = (f"FORECAST, {format_interval(days)}", FORECAST_COLOUR) if days else ("Current scan", TODAY_COLOUR)
    draw_label(image, title, (5, 3), max(size // 13, 11), colour, "la")
    draw_label(image, caption, (5, size - 4), max(size // 26, 8), colour, "ld")
    return image


def encode_animation(forecast: Forecast, scenario: Scenario) -> bytes:
    """Encode a GIF with one image a month."""
    source = "Learned from simulated follow-up" if forecast.is_simulated else "Learned from follow-up scans"
    caption = f"{scenario.title}\n{format_scenario_doubling_time(forecast, scenario).capitalize()}\nForecast. {source}"
    days = list_drawable_days(forecast, scenario)
    first, *others = (
        render_frame_image(forecast.nodule, frame, day, 448, caption)
        for day, frame in zip(days, forecast.render_scenario(scenario, days), strict=True)
    )
    buffer = BytesIO()
    first.save(buffer, "GIF", save_all=True, append_images=others, duration=250, loop=0)
    return buffer.getvalue()


def write_animation(forecast: Forecast, scenario: Scenario, path: Path) -> None:
    write_files_atomically({path: encode_animation(forecast, scenario)})


def _build_axial_grid(nodule: Nodule, size: int) -> Volume:
    """On the slice where the nodule is widest, with room for it to grow."""
    centre_index = nodule.centre_index
    centre_index[0] = nodule.mask_array.sum(axis=(1, 2)).argmax()
    return build_plane_grid(nodule, nodule.ct.to_points(centre_index), 2 * compute_context_mm(nodule.radius_mm), size)
