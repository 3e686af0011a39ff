"""The mask computations behind a click, which Nodule Risk and the Segment Editor effect share. They import torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from nodulecast.assessment.overlap import contains_point, get_tight_mask
from nodulecast.data.nodule import MAX_EXTENT_MM
from nodulecast.data.track import to_point
from nodulecast.errors import EmptySegmentError, InputError
from nodulecast.imaging.components import split_into_nodules
from nodulecast.imaging.volume import Array, Volume
from nodulecast.mrml.nodes import SegmentationNode
from nodulecast.mrml.scene_study import SceneStudy
from nodulecast.mrml.segment_reading import SegmentReference
from nodulecast.mrml.snapshot import ScanSnapshot

RESIZE_STEP = 1.12  # of the volume
_MAX_RESIZE_STEPS = 12
VESSEL_NOTICE = (
    "This looks like a vessel or other normal tissue, so nothing was added. If it is a nodule, add it anyway."
)


@dataclass(frozen=True)
class SegmentContext:
    """The Segment Editor's selected segment on its CT.

    Attributes:
        mask: None if the segment is empty, or if none is selected.
        other_masks: the scan's other segments that have the size of a nodule. An edit takes no voxel from them.
    """

    ct: Volume
    mask: Volume | None
    other_masks: list[Volume]

    @property
    def nodule_sized_masks(self) -> list[Volume]:
        """`other_masks`, and `mask` if it has the size of a nodule."""
        return [*self.other_masks, self.mask] if self.mask and _is_nodule_sized(self.mask) else self.other_masks

    def require_mask(self) -> Volume:
        if self.mask is None:
            raise EmptySegmentError
        if not _is_nodule_sized(self.mask) or len(split_into_nodules(self.mask)) > 1:
            raise InputError("The selected segment is not a single nodule; select one that is.")
        return self.mask


def build_segment_context(
    snapshot: ScanSnapshot, segmentation: SegmentationNode, selected: SegmentReference | None
) -> SegmentContext:
    """Build the context of `selected`. Suggestions count only while `segmentation` is the one that holds them."""
    masks = {
        segment.reference: segment.layer.extract_mask(segment.label_value)
        for segment in snapshot.segments
        if segment.layer and (segment.reference.segmentation is segmentation or not segment.is_suggestion)
    }
    mask = masks.pop(selected, None) if selected else None
    return SegmentContext(
        snapshot.volume.ct, mask, [other for other in masks.values() if other and _is_nodule_sized(other)]
    )


def limit_resize_steps(step_count: int) -> int:
    return max(-_MAX_RESIZE_STEPS, min(step_count, _MAX_RESIZE_STEPS))


def get_nodule_masks(scene_study: SceneStudy, scan_id: str) -> dict[str, Volume]:
    """Get the masks that a click must not take voxels from, by track ID: the scan's nodules that are not rejected."""
    return {
        track.id: get_tight_mask(nodule)
        for track in scene_study.tracks.values()
        if (nodule := track.get_nodule(scan_id)) and not scene_study.is_rejected(track.id)
    }


def segment_click(
    ct: Volume, point_lps: Array, excluded: Sequence[Volume], options: dict[str, Any]
) -> tuple[Volume, bool]:
    """Segment the opacity at a point. Return its mask, and whether the detector takes it for a nodule."""
    from nodulecast.models.detection.detector import is_nodule_at
    from nodulecast.models.segmentation.point_prompt import segment_at_point

    mask = segment_at_point(ct, point_lps, excluded=excluded, **options).mask
    return mask, is_nodule_at(ct, mask, **options)


def refine_click(
    ct: Volume, mask: Volume, point_lps: Array, excluded: Sequence[Volume], options: dict[str, Any]
) -> Volume:
    """Cut the part at the point from `mask` if the point is inside it, and else add that part."""
    from nodulecast.models.segmentation.point_prompt import refine_segmentation

    is_inside = contains_point(mask, to_point(point_lps))
    return refine_segmentation(ct, mask, point_lps, add=not is_inside, excluded=excluded, **options).mask


def _is_nodule_sized(mask: Volume) -> bool:
    return bool((mask.spacing * mask.shape).max() <= MAX_EXTENT_MM)
