"""Storing each `ScanRecord` as JSON in a hidden node, so that the user's own nodes stay unchanged.

The JSON names other nodes by a reference role of the hidden node, because node IDs change when scenes are merged.
"""

import datetime
import json
from dataclasses import asdict, replace
from functools import cache, partial
from typing import Any

import slicer

from nodulecast.errors import InputError
from nodulecast.mrml.migration import decode_metadata, migrate_version_1
from nodulecast.mrml.nodes import VolumeNode
from nodulecast.mrml.record_nodes import KIND_ATTRIBUTE, RecordNode, get_reference, list_record_nodes
from nodulecast.mrml.record_types import Comparison, ObservationRecord, ScanRecord
from nodulecast.mrml.segment_reading import SegmentReference

FORMAT_VERSION = 2


def read_records(scene: slicer.vtkMRMLScene) -> dict[VolumeNode, ScanRecord]:
    """Read every scan's record. Version 1 records are converted in memory, and the scene does not change.

    Raises:
        InputError: a record has a newer format.
    """
    records, version_1_nodes = {}, []
    for node in list_record_nodes(scene):
        data = json.loads(node.GetParameter("data"))
        if data["version"] > FORMAT_VERSION:
            raise InputError("This scene was saved by a newer NoduleCast; update the extension.")
        if data["version"] == 1:
            version_1_nodes.append(node)
        elif volume := get_reference(node, "subject"):
            records[volume] = _decode_record(node, data)
    return migrate_version_1(version_1_nodes) | records


def read_record(volume: VolumeNode) -> ScanRecord:
    """Read the record of `volume`; the defaults if it has none."""
    node = _find_record_node(volume)
    if node and (data := json.loads(node.GetParameter("data")))["version"] == FORMAT_VERSION:
        return _decode_record(node, data)
    return read_records(volume.GetScene()).get(volume, ScanRecord())


def update_record(volume: VolumeNode, **changes: Any) -> None:
    """Set fields of the record of `volume`. The first write converts all of the scene's version 1 records."""
    scene = volume.GetScene()
    old_nodes = [node for node in list_record_nodes(scene) if json.loads(node.GetParameter("data"))["version"] == 1]
    pending = read_records(scene) if old_nodes else {}
    pending[volume] = replace(read_record(volume), **changes)
    for node in old_nodes:
        scene.RemoveNode(node)
    for subject, record in pending.items():
        _write_record(subject, record)


def _find_record_node(volume: VolumeNode) -> RecordNode | None:
    nodes = list_record_nodes(volume.GetScene(), "scan")
    return next((node for node in nodes if get_reference(node, "subject") is volume), None)


def _write_record(volume: VolumeNode, record: ScanRecord) -> None:
    scene, node = volume.GetScene(), _find_record_node(volume)
    is_new = node is None
    if node is None:
        node = slicer.vtkMRMLScriptedModuleNode()
        node.SetName("NoduleCast scan")
        node.SetAttribute(KIND_ATTRIBUTE, "scan")
        node.SetNodeReferenceID("subject", volume.GetID())
    roles: dict[slicer.vtkMRMLNode, str] = {}
    data = _encode_record(record, roles)
    with slicer.util.NodeModify(node):
        for referenced_node, role in roles.items():
            node.SetNodeReferenceID(role, referenced_node.GetID())
        node.SetParameter("data", json.dumps(data, default=datetime.date.isoformat))
    if is_new:
        scene.AddNode(node)


def _encode_record(record: ScanRecord, roles: dict[slicer.vtkMRMLNode, str]) -> dict[str, Any]:
    """Encode `record`, and fill `roles` with the reference role of each node that it names."""

    def assign_role(node: slicer.vtkMRMLNode) -> str:
        return roles.setdefault(node, f"node{len(roles)}")

    def encode_observation(observation: ObservationRecord) -> dict[str, Any]:
        segment = observation.segment
        return vars(observation) | {"segment": segment and [assign_role(segment.segmentation), segment.segment_id]}

    return {
        "version": FORMAT_VERSION,
        "facts": record.metadata and asdict(record.metadata),
        "image_numbers": record.image_numbers,
        "date": record.date,
        "guideline": record.guideline,
        "patient": record.patient,
        "comparisons": [
            {"other": assign_role(comparison.volume), "is_same_patient": comparison.is_same_patient}
            for comparison in record.comparisons
        ],
        "segmentations": [assign_role(node) for node in record.segmentations],
        "observations": [encode_observation(observation) for observation in record.observations],
    }


def _decode_record(node: RecordNode, data: dict[str, Any]) -> ScanRecord:
    """Decode a record, without the entries whose node was deleted."""
    get_node, observations = cache(partial(get_reference, node)), []
    for fields in data["observations"]:
        segment = None
        if fields["segment"]:
            role, segment_id = fields["segment"]
            if not (segmentation := get_node(role)):
                continue
            segment = SegmentReference(segmentation, segment_id)
        point = fields["point_lps"] and tuple(fields["point_lps"])
        observations.append(ObservationRecord(**fields | {"segment": segment, "point_lps": point}))
    return ScanRecord(
        metadata=data["facts"] and decode_metadata(data["facts"]),
        image_numbers=tuple(data["image_numbers"]),
        date=data["date"] and datetime.date.fromisoformat(data["date"]),
        guideline=data["guideline"],
        patient=data["patient"],
        comparisons=tuple(
            Comparison(volume, fields["is_same_patient"])
            for fields in data["comparisons"]
            if (volume := get_reference(node, fields["other"]))
        ),
        segmentations=tuple(filter(None, (get_reference(node, role) for role in data["segmentations"]))),
        observations=tuple(observations),
    )
