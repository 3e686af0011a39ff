"""Generated chest phantoms, for trying NoduleCast without patient data."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy import ndimage

from nodulecast.imaging.volume import Array, Box, Volume

NOTE = "This is a generated phantom, not a patient. Its results only show how NoduleCast works."

_SHAPE = (64, 288, 384)
_SPACING_MM = np.array([1.25, 0.8, 0.8])
_FIRST_VOXEL_MM = -(np.array(_SHAPE) - 1) / 2 * _SPACING_MM
_ANATOMY_SEED = 0
_TRUNK_START_MM = np.array([0.0, 22.0, 0.0])  # in the mediastinum, between the heart and the spine
_TRUNK_SLOPES = ((0.4, -0.2), (-0.4, -0.2), (0.4, 0.25), (-0.4, 0.25))  # dz/dx and dy/dx
_TRUNK_RADIUS_MM, _TRUNK_LENGTH_MM, _MIN_BRANCHING_RADIUS_MM = 4.5, 50.0, 0.5
_TAPER = 0.6
_LOBULE_OFFSETS = ((0, 0.26, 0.24), (0.1, -0.32, 0.08), (-0.1, 0.05, -0.32))  # as fractions of the diameter
_LOBULE_RADIUS = 0.32


@dataclass(frozen=True)
class Lesion:
    """`centre_mm` is (z, y, x). `core_mm` is the diameter of a solid core."""

    centre_mm: tuple[float, float, float]
    diameter_mm: float
    hu: float = 30
    core_mm: float = 0


@dataclass(frozen=True)
class PhantomScan:
    """A phantom CT, and the boolean mask of each nodule by name."""

    ct: Volume
    masks: dict[str, Volume]
    date: datetime.date


_LESIONS = (
    Lesion((0, 22, -78), 10),
    Lesion((-18, 48, 72), 13, hu=-520, core_mm=4.5),
    Lesion((12, -6, 90), 5),
    Lesion((18, -40, -70), 10, hu=-560),
)
_PRIOR_DIAMETER_MM = 7.0
_PRIOR_TABLE_SHIFT_MM = np.array([4.0, -9.0, 135.0])


def make_chest_phantom(diameter_mm: float = 10.0) -> tuple[Volume, Volume]:
    """Make a CT with one lobulated solid nodule, and that nodule's mask."""
    ct, (mask,) = draw_chest([replace(_LESIONS[0], diameter_mm=diameter_mm)], noise_seed=0)
    return ct, mask


def make_phantom_patient() -> tuple[PhantomScan, PhantomScan]:
    """Make a prior and a current scan, a year apart: one growing solid nodule and three stable nodules."""
    prior_lesions = (replace(_LESIONS[0], diameter_mm=_PRIOR_DIAMETER_MM), *_LESIONS[1:])
    scans = []
    for lesions, shift_mm, year in ((prior_lesions, _PRIOR_TABLE_SHIFT_MM, 2024), (_LESIONS, np.zeros(3), 2025)):
        ct, masks = draw_chest(lesions, noise_seed=year)
        ct = Volume(ct.array, ct.origin + shift_mm, ct.axis_vectors)
        named_masks = {f"Nodule {number}": ct.with_array(mask.array) for number, mask in enumerate(masks, start=1)}
        scans.append(PhantomScan(ct, named_masks, datetime.date(year, 3, 14)))
    return scans[0], scans[1]


def draw_chest(lesions: Sequence[Lesion], noise_seed: int) -> tuple[Volume, list[Volume]]:
    """Draw the phantom's anatomy with `lesions` in it. Returns the CT and each lesion's boolean mask."""
    grids = np.ogrid[tuple(map(slice, _SHAPE))]
    z, y, x = (grid * step + start for grid, step, start in zip(grids, _SPACING_MM, _FIRST_VOXEL_MM, strict=True))
    body_radius = np.hypot(x / 148, y / 108)
    is_mediastinum = (np.abs(x) <= 14 + y**2 / 500) | (np.hypot(x - 14, y + 26) <= 42) | (np.hypot(x, y - 66) <= 24)
    is_lung = (np.hypot(x / 124, y / 84) < 1) & ~is_mediastinum
    is_spine = np.hypot(x, y - 68) < 18
    is_rib = (np.abs(np.hypot(x / 130, y / 90) - 1) < 0.03) & (np.sin((z + 0.45 * y) / 3.8) > 0.45)
    hu = np.empty(_SHAPE, np.float32)
    hu[:] = np.select([is_lung, is_spine, body_radius < 0.94, body_radius < 1], [-860, 280, 40, -100], -1000)
    hu[is_rib] = 600
    hu += is_lung * _draw_vessels() * (20 - hu)

    masks = []
    for lesion in lesions:
        box = _find_box(np.array(lesion.centre_mm), lesion.diameter_mm)
        offsets = np.moveaxis(_compute_positions_mm(box) - lesion.centre_mm, -1, 0)
        mask = np.zeros(_SHAPE, bool)
        mask[box] = _draw_ball(offsets, (0, 0, 0), lesion.diameter_mm / 2)
        for lobule in _LOBULE_OFFSETS:
            centre_mm = np.multiply(lobule, lesion.diameter_mm)
            mask[box] |= _draw_ball(offsets, centre_mm, _LOBULE_RADIUS * lesion.diameter_mm)
        hu[box][mask[box]] = lesion.hu
        hu[box][_draw_ball(offsets, (0, 0, 0), lesion.core_mm / 2)] = 30
        masks.append(mask)
    noise = 45 * np.random.default_rng(noise_seed).standard_normal(_SHAPE, np.float32)
    hu = ndimage.gaussian_filter(hu + noise, (0.5, 0.75, 0.75))
    ct = Volume.from_axial_array(hu.round().astype(np.int16), _SPACING_MM, _FIRST_VOXEL_MM[::-1])
    return ct, [ct.with_array(mask) for mask in masks]


def _find_box(centre_mm: Array, half_size_mm: Array | float) -> Box:
    grid = Volume.from_axial_array(np.broadcast_to(False, _SHAPE), _SPACING_MM, _FIRST_VOXEL_MM[::-1])
    return grid.get_box_around(grid.to_indices(centre_mm[::-1]), half_size_mm)


def _compute_positions_mm(box: Box) -> Array:
    """Return the (z, y, x) position of each voxel of `box`, with shape (z, y, x, 3)."""
    return np.asarray(np.moveaxis(np.mgrid[box], 0, -1) * _SPACING_MM + _FIRST_VOXEL_MM)


def _draw_ball(offsets_mm: Array, centre_mm: Sequence[float] | Array, radius_mm: float) -> Array:
    z, y, x = (np.float32(axis - centre) ** 2 for axis, centre in zip(offsets_mm, centre_mm, strict=True))
    return np.asarray(x < radius_mm**2 - z - y)


@cache
def _draw_vessels() -> Array:
    """Draw two trees that start in the mediastinum and taper. Returns the fraction of each voxel that they fill."""
    random = np.random.default_rng(_ANATOMY_SEED)
    fractions = np.zeros(_SHAPE, np.float32)
    branches = [
        (_TRUNK_START_MM, np.array([*slopes, side]), _TRUNK_RADIUS_MM, _TRUNK_LENGTH_MM)
        for side in (-1, 1)
        for slopes in _TRUNK_SLOPES
    ]
    while branches:
        start_mm, heading, radius_mm, length_mm = branches.pop()
        heading = heading / np.linalg.norm(heading)
        _draw_vessel_segment(fractions, start_mm, heading, radius_mm, length_mm)
        if radius_mm > _MIN_BRANCHING_RADIUS_MM:
            normal = np.cross(heading, random.normal(0, (3, 1, 1)))
            for deflection in (0.35, -0.35):
                child_heading = heading + deflection * normal / np.linalg.norm(normal)
                child_length_mm = random.uniform(10, 16) + 3 * radius_mm
                branches.append((start_mm + length_mm * heading, child_heading, _TAPER * radius_mm, child_length_mm))
    return fractions


def _draw_vessel_segment(fractions: Array, start_mm: Array, heading: Array, radius_mm: float, length_mm: float) -> None:
    """Add a tube to `fractions`. Its radius falls from `radius_mm` to `_TAPER` times that."""
    half_axis_mm = heading * length_mm / 2
    box = _find_box(start_mm + half_axis_mm, np.abs(half_axis_mm) + radius_mm + 1)
    offsets_mm = _compute_positions_mm(box) - start_mm
    axial_mm = np.clip(offsets_mm @ heading, 0, length_mm)
    distances_mm = np.linalg.norm(offsets_mm - axial_mm[..., None] * heading, axis=-1)
    radii_mm = radius_mm * (1 - (1 - _TAPER) * axial_mm / length_mm)
    fractions[box] = np.maximum(fractions[box], np.clip(0.5 + radii_mm - distances_mm, 0, 1))
