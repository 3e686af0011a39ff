"""A segment of a mask file whose mask is built only on request."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from scipy import ndimage

from nodulecast.data.annotations import NoduleAnnotations
from nodulecast.data.scan import Segment
from nodulecast.imaging.volume import Box, Volume

EMPTY_MASK = Volume.from_axial_array(np.zeros((1, 1, 1), bool), (1, 1, 1))


@dataclass(frozen=True)
class StoredSegment:
    """The fields of a `Segment`, with a function in place of its mask.

    Attributes:
        voxel_count: the size of the array that `build_mask` returns; 0 for an empty segment.
    """

    name: str
    label: int
    voxel_count: int = 0
    build_mask: Callable[[], Volume] = field(default=lambda: EMPTY_MASK)
    series_uid: str | None = None
    tracking_uid: str | None = None
    annotations: NoduleAnnotations = field(default_factory=NoduleAnnotations)
    is_provisional: bool = False

    def with_mask(self, mask: Volume) -> "StoredSegment":
        return replace(self, voxel_count=mask.array.size, build_mask=lambda: mask)

    def to_segment(self, *, with_mask: bool = True) -> Segment:
        mask = self.build_mask() if with_mask else EMPTY_MASK
        return Segment(
            self.name, self.label, mask, self.series_uid, self.tracking_uid, self.annotations, self.is_provisional
        )


def index_labels(labels: Volume) -> dict[int, StoredSegment]:
    """Make a segment named "Label N" for each positive value of an integer volume."""
    segments = {}
    for label, box in enumerate(ndimage.find_objects(labels.array), start=1):
        if box:
            voxel_count = math.prod(axis.stop - axis.start for axis in box)
            segments[label] = StoredSegment(
                f"Label {label}", label, voxel_count, partial(_extract_label, labels, box, label)
            )
    return segments


def _extract_label(labels: Volume, box: Box, label: int) -> Volume:
    region = labels.crop(box)
    return region.with_array(region.array == label)
