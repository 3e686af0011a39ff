"""A rated cohort from one row for each reader and nodule, stored like the public LIDC data."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pandas as pd

from nodulecast.data.diameters import measure_calipers
from nodulecast.data.scales import CALCIFICATION_ABSENT, GRADED
from nodulecast.errors import InputError
from nodulecast.imaging.volume import Array, find_bounding_box
from nodulecast.training.checkpoints import log
from nodulecast.training.cohorts.external import AnnotatedScanWriter, write_cube
from nodulecast.training.cohorts.layout import CohortNodule
from nodulecast.training.cohorts.reader_masks import ReaderMasks, read_reader_masks
from nodulecast.training.cohorts.reading import ScanReader
from nodulecast.training.cohorts.skipped import SkippedRows


def write_rated_cohort(nodules: Sequence[CohortNodule], directory: Path, *, is_lidc: bool) -> str:
    """Write each nodule's slab and cube, and the tables. Return a summary.

    Args:
        is_lidc: the rows are LIDC's. Every nodule of their scans is outlined, so the scans are listed for detection
            too. The user cannot correct them, so a nodule that cannot be read is skipped instead of refused.
    """
    ratings = pd.DataFrame([record for nodule in nodules for record in _parse_ratings(nodule)])
    mean_textures = ratings.groupby("nodule_id").texture.mean()
    reader, scan_writer, skipped, records = ScanReader(), AnnotatedScanWriter(directory), SkippedRows(), []
    with (
        ZipFile(directory / "slabs.npz", "w", ZIP_DEFLATED) as slab_archive,
        ZipFile(directory / "slab_masks.npz", "w", ZIP_DEFLATED) as mask_archive,
    ):
        for number, nodule in enumerate(nodules, start=1):
            log.info("cohort: nodule %d of %d", number, len(nodules))
            try:
                masks = read_reader_masks(nodule.rows, reader, validate=not is_lidc)
            except InputError as error:
                if not is_lidc:
                    raise
                skipped.record_nodule(nodule.nodule_id, str(error))
                continue
            record = _write_slab(nodule, masks, slab_archive, mask_archive)
            records.append(record)
            write_cube(nodule.nodule_id, masks, directory)
            if is_lidc:
                scan_writer.add_nodule(nodule, masks, record["diameter_mm"], mean_textures[nodule.nodule_id])
    skipped.require_any_kept(len(records))

    table = pd.DataFrame(records)
    ratings = ratings[ratings.nodule_id.isin(table.nodule_id)]
    table.to_csv(directory / "nodules.csv", index=False)
    ratings.to_csv(directory / "ratings.csv", index=False)
    table[["nodule_id", "fold"]].to_csv(directory / "external" / "cubes.csv", index=False)
    if is_lidc:
        scan_writer.write_tables()
    return f"{len(table)} nodules with {len(ratings)} ratings{skipped.write_table(directory)}"


def _parse_ratings(nodule: CohortNodule) -> list[dict[str, Any]]:
    return [
        {
            "nodule_id": nodule.nodule_id,
            "reader_index": index,
            "calcification": row.get_rating("calcification", CALCIFICATION_ABSENT),
            **{task: row.get_rating(task, 5) for task in GRADED},
        }
        for index, row in enumerate(nodule.rows)
    ]


def _write_slab(
    nodule: CohortNodule, masks: ReaderMasks, slab_archive: ZipFile, mask_archive: ZipFile
) -> dict[str, Any]:
    """Store the slices that some reader outlined, and return the nodule's row of nodules.csv."""
    ct = masks.largest_nodule.ct
    readers, consensus = masks.resample_onto(ct)
    box = find_bounding_box(readers.max(axis=0))
    assert box is not None
    slices = box[0]
    _add_array(slab_archive, nodule.nodule_id, ct.array[slices].round().astype(np.int16))
    _add_array(mask_archive, nodule.nodule_id, consensus[slices])
    _add_array(mask_archive, f"{nodule.nodule_id}_readers", readers[:, slices])
    return {
        "nodule_id": nodule.nodule_id,
        "patient_id": nodule.patient_id,
        "fold": nodule.fold,
        "n_readers": len(readers),
        **dict(zip(("spacing_z", "spacing_y", "spacing_x"), ct.spacing, strict=True)),
        "slice_thickness": ct.spacing[0],
        "diameter_mm": measure_calipers(consensus[slices], ct.spacing)[1],
        "mask_volume_mm3": consensus.sum() * ct.voxel_mm3,
    }


def _add_array(archive: ZipFile, name: str, array: Array) -> None:
    with archive.open(f"{name}.npy", "w") as file:
        np.save(file, array)
