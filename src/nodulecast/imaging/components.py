"""Grouping the connected components of a mask into nodules."""

from itertools import combinations

import numpy as np
from scipy import ndimage
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree

from nodulecast.errors import EmptySegmentError, InputError
from nodulecast.imaging.volume import Volume, find_bounding_box

JOIN_GAP_MM = 6.0
SMALL_ISLAND_GAP_MM = 15.0
SMALL_ISLAND_FRACTION = 0.05
MAX_ISLANDS = 200
MAX_TOTAL_MM3 = 250_000.0
_ALL_NEIGHBOURS = np.ones((3, 3, 3), bool)


def split_into_nodules(mask: Volume) -> list[Volume]:
    """Split a mask into one cropped boolean mask for each nodule, in canonical orientation and largest first.

    Islands within `JOIN_GAP_MM` of each other are one nodule, as is a small island within `SMALL_ISLAND_GAP_MM`.

    Raises:
        InputError: the mask is empty, or exceeds `MAX_TOTAL_MM3` or `MAX_ISLANDS`.
    """
    box = find_bounding_box(mask.array)
    if box is None:
        raise EmptySegmentError
    mask = mask.crop(box).to_canonical()
    total_mm3 = mask.measure_nonzero_mm3()
    if total_mm3 > MAX_TOTAL_MM3:
        raise InputError(
            f"The segment holds {total_mm3 / 1000:,.0f} mL, far more than a nodule; outline the nodule alone."
        )
    labels, island_count = ndimage.label(mask.array, _ALL_NEIGHBOURS)
    if island_count == 1:
        return [mask.with_array(labels > 0)]
    if island_count > MAX_ISLANDS:
        raise InputError(
            f"The segment has {island_count} separate islands; keep only the nodules (at most {MAX_ISLANDS})."
        )

    indices_by_label = {
        label: np.transpose(indices) for label, indices in ndimage.value_indices(labels, ignore_value=0).items()
    }
    trees = {label: KDTree(mask.to_points(indices)) for label, indices in indices_by_label.items()}
    groups = DisjointSet(trees)
    for first, second in combinations(trees, 2):
        if not groups.connected(first, second) and _is_same_nodule(trees[first], trees[second]):
            groups.merge(first, second)

    parts = []
    for group in groups.subsets():
        indices = np.concatenate([indices_by_label[label] for label in group])
        region = mask.with_array(labels).crop(tuple(map(slice, indices.min(axis=0), indices.max(axis=0) + 1)))
        parts.append(region.with_array(np.isin(region.array, list(group))))
    return sorted(parts, key=lambda part: -np.count_nonzero(part.array))


def _is_same_nodule(first: KDTree, second: KDTree) -> bool:
    smaller, larger = sorted((first, second), key=lambda tree: tree.n)
    max_gap_mm = SMALL_ISLAND_GAP_MM if smaller.n < SMALL_ISLAND_FRACTION * larger.n else JOIN_GAP_MM
    distances, _ = larger.query(smaller.data, distance_upper_bound=max_gap_mm)
    return bool(np.isfinite(distances).any())
