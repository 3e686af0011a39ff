"""Capturing what a study needs from the scene, so that a worker thread can build the study without calling VTK."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from nodulecast.errors import InputError
from nodulecast.imaging.volume import Volume
from nodulecast.mrml.nodes import (
    SegmentationNode,
    VolumeNode,
    get_reference_volume,
    holds_suggestions,
    list_scans,
    list_segmentations,
)
from nodulecast.mrml.record_types import ScanRecord
from nodulecast.mrml.records import read_records
from nodulecast.mrml.saved_nodules import SegFiles, find_seg_files
from nodulecast.mrml.segment_reading import (
    LabelLayer,
    SegmentReference,
    get_label_value,
    get_layer_stamp,
    get_tracking_uid,
    list_segments,
    read_layer,
)
from nodulecast.mrml.volumes import find_dicom_files, get_volume_stamp, read_ct, require_ct

Records = Mapping[VolumeNode, ScanRecord]


@dataclass(frozen=True, eq=False)
class VolumeSnapshot:
    """A CT. The same object is reused until its voxels or geometry change, so it can key a cache."""

    node: VolumeNode
    ct: Volume
    dicom_files: tuple[Path, ...]


@dataclass(frozen=True)
class SegmentSnapshot:
    """A segment. `layer` is None if it is empty, or if it cannot be read because of `error`.

    Attributes:
        seg_files: the DICOM SEG that it was loaded from.
        tracking_uid: from the tag that a report's .seg.nrrd has.
    """

    reference: SegmentReference
    name: str
    layer: LabelLayer | None
    label_value: int
    is_suggestion: bool
    seg_files: SegFiles | None
    tracking_uid: str | None
    error: str


@dataclass(frozen=True)
class ScanSnapshot:
    """A scan with its record and segments. `is_same_patient` is that of its `Comparison`."""

    volume: VolumeSnapshot
    record: ScanRecord
    segments: tuple[SegmentSnapshot, ...]
    is_same_patient: bool


class SceneCapturer:
    """Captures scans on the main thread, without changing the scene.

    Voxels are shared with the scene, not copied. A result is therefore valid only until the next edit of its nodes.
    """

    def __init__(self) -> None:
        self._volumes: dict[tuple[object, ...], VolumeSnapshot] = {}
        self._layers: dict[tuple[object, ...], LabelLayer | None] = {}

    def capture_scans(self, volume: VolumeNode, extra: SegmentationNode | None = None) -> list[ScanSnapshot]:
        """Capture `volume`, and then the scans that it is compared with.

        Args:
            extra: a segmentation to take as drawn on `volume`, whatever it refers to.

        Raises:
            InputError: one of the scans is not a CT, or the scene has a newer format.
        """
        require_ct(volume)
        records = read_records(volume.GetScene())
        comparisons = records.get(volume, ScanRecord()).comparisons
        is_same_patient = {volume: False} | {item.volume: item.is_same_patient for item in comparisons}
        old_layers, self._layers = self._layers, {}
        snapshots = []
        for node in is_same_patient:
            segmentations = [other for other in list_scan_segmentations(node, records) if other is not extra]
            if extra and node is volume:
                segmentations.append(extra)
            segments = tuple(
                segment for other in segmentations for segment in self._capture_segments(other, node, old_layers)
            )
            record = records.get(node, ScanRecord())
            snapshots.append(ScanSnapshot(self.capture_volume(node), record, segments, is_same_patient[node]))
        in_use = [snapshot.volume for snapshot in snapshots]
        self._volumes = {stamp: snapshot for stamp, snapshot in self._volumes.items() if snapshot in in_use}
        return snapshots

    def capture_volume(self, node: VolumeNode) -> VolumeSnapshot:
        require_ct(node)
        stamp = get_volume_stamp(node)
        if stamp not in self._volumes:
            self._volumes[stamp] = VolumeSnapshot(node, read_ct(node), find_dicom_files(node))
        return self._volumes[stamp]

    def _capture_segments(
        self,
        segmentation: SegmentationNode,
        volume: VolumeNode,
        old_layers: dict[tuple[object, ...], LabelLayer | None],
    ) -> list[SegmentSnapshot]:
        seg_files, is_suggestion = find_seg_files(segmentation), holds_suggestions(segmentation)
        snapshots = []
        for reference in list_segments(segmentation):
            stamp, error = get_layer_stamp(reference), ""
            try:
                if stamp not in self._layers:
                    self._layers[stamp] = old_layers[stamp] if stamp in old_layers else read_layer(reference, volume)
            except InputError as conversion_error:
                error = str(conversion_error)
            name, layer = reference.get_segment().GetName(), self._layers.get(stamp)
            label_value, tracking_uid = get_label_value(reference), get_tracking_uid(reference)
            snapshots.append(
                SegmentSnapshot(reference, name, layer, label_value, is_suggestion, seg_files, tracking_uid, error)
            )
        return snapshots


def find_segmentation_scan(segmentation: SegmentationNode, records: Records) -> VolumeNode | None:
    """Find the scan of a segmentation: its reference volume, else the one assigned to it, else the only scan."""
    if volume := get_reference_volume(segmentation):
        return volume
    owners = [volume for volume, record in records.items() if segmentation in record.segmentations]
    candidates = owners or list_scans(segmentation.GetScene())
    return candidates[0] if len(candidates) == 1 else None


def list_scan_segmentations(volume: VolumeNode, records: Records) -> list[SegmentationNode]:
    """List only the first copy of a DICOM SEG: Slicer loads it again with each SR that refers to it."""
    segmentations: dict[str, SegmentationNode] = {}
    for node in list_segmentations(volume.GetScene()):
        if find_segmentation_scan(node, records) is volume:
            segmentations.setdefault(node.GetAttribute("DICOM.instanceUIDs") or node.GetID(), node)
    return list(segmentations.values())
