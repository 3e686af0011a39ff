"""What the scan selector offers."""

from contextlib import suppress
from dataclasses import dataclass

import slicer

from nodulecast.errors import InputError
from nodulecast.mrml.nodes import SegmentationNode, VolumeNode, list_scans, list_segmentations
from nodulecast.mrml.record_types import ScanRecord
from nodulecast.mrml.records import read_records
from nodulecast.mrml.snapshot import find_segmentation_scan, list_scan_segmentations


@dataclass(frozen=True)
class ScanChoices:
    """The scene's scans and segmentations, as seen from the current scan.

    Attributes:
        compared: the scans that it is compared with; `addable` has the others.
        unassigned: the segmentations that belong to no known scan, and so are in no assessment.
        repeated: the further copies of a DICOM SEG on the current scan, which are in no assessment either.
    """

    record: ScanRecord
    scans: list[VolumeNode]
    compared: list[VolumeNode]
    addable: list[VolumeNode]
    unassigned: list[SegmentationNode]
    repeated: list[SegmentationNode]


def list_scan_choices(scene: slicer.vtkMRMLScene, volume: VolumeNode | None) -> ScanChoices:
    records = {}
    with suppress(InputError):  # the model reports a scene of a newer format
        records = read_records(scene)
    record, scans = records.get(volume, ScanRecord()), list_scans(scene)
    compared = [comparison.volume for comparison in record.comparisons]
    addable = [scan for scan in scans if scan is not volume and scan not in compared]
    unassigned = [
        node
        for node in list_segmentations(scene)
        if node.GetSegmentation().GetNumberOfSegments() and not find_segmentation_scan(node, records)
    ]
    assessed = list_scan_segmentations(volume, records) if volume in scans else []
    repeated = [
        node
        for node in list_segmentations(scene)
        if assessed and node not in assessed and find_segmentation_scan(node, records) is volume
    ]
    return ScanChoices(record, scans, compared, addable, unassigned, repeated)
