"""Slices through a nodule, in a lung window: the key images, and the parts that forecast images share with them."""

from collections.abc import Sequence
from io import BytesIO

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from nodulecast.assessment.results import MeasuredObservation
from nodulecast.data.measurement import compute_caliper_lines
from nodulecast.data.nodule import Nodule
from nodulecast.imaging.hounsfield import AIR_HU, apply_lung_window
from nodulecast.imaging.volume import Array, Volume
from nodulecast.reporting.formatting import format_length

Colour = tuple[int, int, int]
CALIPER_COLOUR = (50, 190, 255)
# The array axes of a canonical volume: the plane's normal, the image's rows, and its columns.
_PLANE_AXES = {"axial": [0, 1, 2], "coronal": [1, 0, 2], "sagittal": [2, 0, 1]}


def build_plane_grid(nodule: Nodule, centre_lps: Array, width_mm: float, size: int, plane: str = "axial") -> Volume:
    """Build a grid of `size`² pixels on one slice, oriented as a radiologist views it."""
    axis_vectors = nodule.ct.directions[_PLANE_AXES[plane]] * width_mm / size
    if plane != "axial":
        axis_vectors[1] *= -1
    origin = centre_lps - (size - 1) / 2 * (axis_vectors[1] + axis_vectors[2])
    return Volume(np.empty((1, size, size), bool), origin, axis_vectors)


def render_slice(layers: Sequence[Volume], grid: Volume, outlines: list[tuple[Volume, Colour]]) -> Image.Image:
    """Render CT volumes on `grid`, each over the previous one, with a line around each mask."""
    hu = np.full(grid.shape, AIR_HU, np.float32)
    for layer in layers:
        _draw_layer(hu, layer, grid, outside=np.nan if layer is not layers[0] else AIR_HU)
    pixels = np.repeat(apply_lung_window(hu[0])[..., None], 3, axis=-1)
    for mask, colour in outlines:
        coverage = np.zeros(grid.shape, np.float32)
        _draw_layer(coverage, mask, grid, outside=0)
        is_inside = coverage[0] > 0.5
        pixels[ndimage.binary_dilation(is_inside) & ~is_inside] = colour
    return Image.fromarray(pixels)


def _draw_layer(pixels: Array, layer: Volume, grid: Volume, outside: float) -> None:
    """Interpolate `layer` into `pixels`, an array on `grid`, within the layer's bounds. NaN is transparent."""
    corners = grid.to_indices(layer.get_corners())[:, 1:]
    centre, half_size = (corners.min(axis=0) + corners.max(axis=0)) / 2, np.ptp(corners, axis=0) / 2
    box = grid.get_box_around([0, *centre], [0, *half_size] * grid.spacing)
    if pixels[box].size:
        values = layer.resample_onto(grid.crop(box), outside).array
        np.copyto(pixels[box], values, where=~np.isnan(values))


def draw_label(image: Image.Image, text: str, xy: tuple[float, float], size: int, colour: Colour, anchor: str) -> None:
    """Draw `text` on a dark box, which keeps it legible over the chest wall."""
    if text:
        draw, font = ImageDraw.Draw(image, "RGBA"), ImageFont.load_default(size)
        left, top, right, bottom = draw.textbbox(xy, text, font, anchor)
        draw.rectangle((left - 2, top - 2, right + 2, bottom + 2), (0, 0, 0, 190))
        draw.text(xy, text, colour, font, anchor)


def render_key_image(measured: MeasuredObservation, width_mm: float, title: str, size: int = 256) -> Image.Image:
    """Render the slice of the diameters, with calipers of the reported lengths."""
    nodule, measurements = measured.nodule, measured.measurements
    lines = compute_caliper_lines(nodule)
    grid = build_plane_grid(nodule, lines[0].mean(axis=0), width_mm, size, measurements.plane)
    image = render_slice([nodule.ct], grid, [])
    for ends, length_mm in zip(lines, (measurements.long_axis_mm, measurements.short_axis_mm), strict=True):
        middle = ends.mean(axis=0)
        scale = length_mm / max(float(np.linalg.norm(ends[1] - ends[0])), 1e-6)
        indices = grid.to_indices(middle + (ends - middle) * scale)
        ImageDraw.Draw(image).line([(column, row) for _, row, column in indices.tolist()], CALIPER_COLOUR, 2)
    caption = f"{measurements.long_axis_mm:.1f} x {format_length(measurements.short_axis_mm)}"
    if measurements.plane != "axial":
        caption += f", {measurements.plane}"
    draw_label(image, title, (5, 3), size // 11, (255, 255, 255), "la")
    draw_label(image, caption, (5, size - 4), size // 11, CALIPER_COLOUR, "ld")
    return image


def encode_png(image: Image.Image) -> bytes:
    buffer = BytesIO()
    image.save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()
