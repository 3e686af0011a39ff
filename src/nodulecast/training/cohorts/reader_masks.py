"""Several readers' masks of one nodule."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nodulecast.data.nodule import Nodule
from nodulecast.data.scan import Scan
from nodulecast.imaging.volume import Array, Volume
from nodulecast.io import read_segments, require_single_segment
from nodulecast.io.manifest import ManifestRow
from nodulecast.models.segmentation.masks import crop_to_mask
from nodulecast.training.cohorts.reading import ScanReader, attribute_errors_to


@dataclass(frozen=True)
class ReaderMasks:
    """One `Nodule` for each reader, all on `scan`."""

    scan: Scan
    nodules: Sequence[Nodule]

    @property
    def largest_nodule(self) -> Nodule:
        return max(self.nodules, key=lambda nodule: nodule.radius_mm)

    def resample_onto(self, grid: Volume) -> tuple[Array, Array]:
        """Return the masks as (reader, z, y, x), and their consensus: the voxels of at least half of the readers."""
        masks = (crop_to_mask(nodule.ct.with_array(nodule.mask_array)) for nodule in self.nodules)
        readers = np.stack([mask.resample_onto(grid, 0).array > 0.5 for mask in masks])
        return readers, 2 * readers.sum(axis=0) >= len(readers)


def read_reader_masks(rows: Sequence[ManifestRow], reader: ScanReader, *, validate: bool) -> ReaderMasks:
    """Read the masks of one nodule's rows.

    Args:
        validate: check each mask as `Nodule.from_volumes` does. Without it, all islands of a mask are one nodule.

    Raises:
        InputError: a mask is invalid, or the masks are on different scans or do not overlap.
    """
    scans, nodules = [], []
    for row in rows:
        with attribute_errors_to(row):
            scan = reader.read_row_scan(row)
            segments = read_segments(row.get_path("mask"), row.cells.get("segment") or None, scan=scan)
            mask = require_single_segment(segments).mask
            if validate:
                nodules.append(Nodule.from_volumes(scan.volume, mask))
            else:
                nodules.append(Nodule.from_part(scan.volume, crop_to_mask(mask).to_canonical(), validate=False))
            scans.append(scan)
    masks = ReaderMasks(scans[0], nodules)
    readers, consensus = masks.resample_onto(masks.largest_nodule.ct)
    for row, scan, mask_array in zip(rows, scans, readers, strict=True):
        if scan.id != masks.scan.id or not mask_array.any():
            raise row.make_error("this mask is on another scan or far from the nodule's others; give it its own name.")
    if not consensus.any():
        raise rows[0].make_error("no voxel of this nodule is in half of its masks; check that they are one nodule.")
    return masks
