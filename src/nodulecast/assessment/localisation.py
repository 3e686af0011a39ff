"""A nodule's side, lobe, series and image number."""

import numpy as np

from nodulecast.data.annotations import NoduleAnnotations
from nodulecast.data.location import Lobe, NoduleLocation, Side
from nodulecast.data.nodule import Nodule
from nodulecast.data.scan import Scan
from nodulecast.data.study import StudyScan
from nodulecast.imaging.lung_mask import segment_lungs
from nodulecast.imaging.lung_position import find_side, suggest_lobe

# Lobe segmentations often leave a nodule out, so the voxels around it count too.
_LOBE_MARGIN_MM = 3.0


def locate_nodule(entry: StudyScan, nodule: Nodule, annotations: NoduleAnnotations) -> NoduleLocation:
    """The lobe is the reader's, else that of the lobe segments, else a suggestion from the position."""
    scan = entry.scan
    numbers = scan.metadata.series_number, _find_image_number(scan, nodule)
    if lobe := annotations.lobe or _find_segmented_lobe(entry, nodule):
        side: Side = "right" if lobe.startswith("right") else "left"
        return NoduleLocation(side, lobe, False, *numbers)
    lungs = segment_lungs(scan.volume)
    lobe = suggest_lobe(lungs, nodule.centre_lps)
    if lobe and annotations.upper_lobe not in (None, is_upper_lobe(lobe)):
        lobe = None
    return NoduleLocation(find_side(lungs, nodule.centre_lps), lobe, bool(lobe) and not annotations.confirmed, *numbers)


def is_upper_lobe(lobe: Lobe) -> bool:
    return lobe.endswith("upper")


def _find_segmented_lobe(entry: StudyScan, nodule: Nodule) -> Lobe | None:
    volumes_mm3 = {}
    for lobe, mask in entry.lobes.items():
        box = mask.get_box_around(mask.to_indices(nodule.centre_lps), nodule.radius_mm + _LOBE_MARGIN_MM)
        if count := np.count_nonzero(mask.array[box]):
            volumes_mm3[lobe] = count * mask.voxel_mm3
    return max(volumes_mm3, key=volumes_mm3.__getitem__, default=None)


def _find_image_number(scan: Scan, nodule: Nodule) -> int:
    """Of the slice on which the nodule is widest."""
    index = nodule.voxels.mean(axis=0)
    index[0] = nodule.box[0].start + nodule.mask_array[nodule.box].sum(axis=(1, 2)).argmax()
    volume = scan.volume if scan.image_numbers else scan.volume.to_canonical()
    slice_index = int(np.clip(round(volume.to_indices(nodule.ct.to_points(index))[0]), 0, volume.shape[0] - 1))
    return scan.image_numbers[slice_index] if scan.image_numbers else volume.shape[0] - slice_index
