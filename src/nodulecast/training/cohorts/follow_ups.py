"""A follow-up cohort: each nodule on each scan, and every earlier scan paired with every later one."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from nodulecast.data.measurement import measure
from nodulecast.errors import InputError
from nodulecast.imaging.hounsfield import AIR_HU
from nodulecast.imaging.volume import select_top_voxels
from nodulecast.models.rating.scoring import score
from nodulecast.tracking.registration import align_nodules, resample_with_transform
from nodulecast.training.appearance.paired_cohort import write_pair
from nodulecast.training.appearance.pairs import Pair
from nodulecast.training.checkpoints import log
from nodulecast.training.cohorts.layout import CohortNodule
from nodulecast.training.cohorts.nodule_series import TimePoint, follow_nodule, select_rows
from nodulecast.training.cohorts.reading import ScanReader
from nodulecast.training.cohorts.skipped import SkippedRows
from nodulecast.training.rated_cohort import get_split


def write_follow_up_cohort(nodules: Sequence[CohortNodule], directory: Path) -> str:
    """Write volumes.csv and the aligned pairs. Return a summary."""
    rows_by_nodule = [select_rows(nodule) for nodule in nodules]  # before any scan is read, to fail early
    reader, skipped, records, pair_count = ScanReader(), SkippedRows(), [], 0
    for number, (nodule, rows) in enumerate(zip(nodules, rows_by_nodule, strict=True), start=1):
        log.info("cohort: nodule %d of %d", number, len(nodules))
        time_points, skip_reasons = follow_nodule(rows, reader)
        for reason in skip_reasons:
            skipped.record_nodule(nodule.nodule_id, reason)
        if len(time_points) < 2:
            continue
        density = score(time_points[0].nodule).density
        records += [
            {
                "nodule_id": nodule.nodule_id,
                "patient_id": nodule.patient_id,
                "fold": get_split(np.array(nodule.fold)),
                "day": time_point.day,
                "texture": density,
                "volume_mm3": time_point.nodule.volume_mm3,
                "mean_hu_plus_offset": measure(time_point.nodule).mean_hu - AIR_HU,
                "mask_source": time_point.mask_source,
            }
            for time_point in time_points
        ]
        for earlier, later in combinations(time_points, 2):
            path = directory / "pairs" / f"{nodule.nodule_id}_{earlier.day}_{later.day}.npz"
            write_pair(_build_pair(nodule, earlier, later), path)
            pair_count += 1
    skipped.require_any_kept(pair_count)
    table = pd.DataFrame(records)
    table.to_csv(directory / "volumes.csv", index=False)
    return f"{pair_count} pairs of {table.nodule_id.nunique()} nodules{skipped.write_table(directory)}"


def _build_pair(nodule: CohortNodule, earlier: TimePoint, later: TimePoint) -> Pair:
    """Resample the later scan and mask onto the earlier grid. The mask keeps its volume."""
    try:
        transform = align_nodules(earlier.nodule, later.nodule)
    except InputError as error:
        raise later.row.make_error(str(error)) from error
    grid, later_ct, later_volume_mm3 = earlier.nodule.ct, later.nodule.ct, later.nodule.volume_mm3
    hu = resample_with_transform(grid, later_ct, transform, outside=np.nan)
    soft_mask = resample_with_transform(grid, later_ct.with_array(later.nodule.mask_array), transform, outside=0)
    mask_array = select_top_voxels(soft_mask, round(later_volume_mm3 / grid.voxel_mm3))
    is_scanned = ~np.isnan(hu)
    layers = tuple(map(grid.with_array, (np.where(is_scanned, hu, grid.array), mask_array, is_scanned)))
    return Pair(earlier.nodule, layers, later.day - earlier.day, later_volume_mm3, nodule.nodule_id, nodule.fold)
