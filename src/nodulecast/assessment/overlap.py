"""Finding nodules of one scan that share voxels."""

from collections.abc import Iterable
from operator import attrgetter

import numpy as np

from nodulecast.data.nodule import Nodule
from nodulecast.data.track import NoduleTrack, Point
from nodulecast.imaging.volume import Volume

_SAME_NODULE_FRACTION = 0.5


def get_tight_mask(nodule: Nodule) -> Volume:
    return nodule.ct.with_array(nodule.mask_array).crop(nodule.box)


def contains_point(mask: Volume, point_lps: Point) -> bool:
    indices = np.clip(mask.to_indices(point_lps).round().astype(int), 0, np.subtract(mask.shape, 1))
    return bool(mask.contains_points(point_lps) and mask.array[tuple(indices)])


def is_same_nodule(first: Nodule, second: Nodule) -> bool:
    """Whether more than half of the smaller mask lies inside the larger one."""
    if np.linalg.norm(first.centre_lps - second.centre_lps) > first.radius_mm + second.radius_mm:
        return False
    smaller, larger = (get_tight_mask(nodule) for nodule in sorted((first, second), key=attrgetter("volume_mm3")))
    is_covered = larger.resample_onto(smaller, 0).array > 0.5
    return bool(is_covered[smaller.array].mean() > _SAME_NODULE_FRACTION)


def find_overlapping_track(nodule: Nodule, scan_id: str, tracks: Iterable[NoduleTrack]) -> NoduleTrack | None:
    """Return the first track whose observation on `scan_id` is the same nodule."""
    for track in tracks:
        other = track.get_nodule(scan_id)
        if other is not None and is_same_nodule(nodule, other):
            return track
    return None
