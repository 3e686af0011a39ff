"""Every write to a study's records and suggestions."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any, Self

import slicer

from nodulecast.assessment.overlap import get_tight_mask
from nodulecast.data.track import NoduleObservation, NoduleTrack, make_track_id
from nodulecast.imaging.volume import Volume
from nodulecast.mrml.nodes import get_reference_volume, holds_suggestions
from nodulecast.mrml.record_types import Inclusion, ObservationRecord
from nodulecast.mrml.records import read_record, update_record
from nodulecast.mrml.scene_study import SceneStudy
from nodulecast.mrml.segment_reading import SegmentReference, read_mask
from nodulecast.mrml.segment_writing import (
    NODULE_COLOUR,
    SUGGESTION_COLOUR,
    add_segment,
    ensure_nodule_segmentation,
    ensure_suggestion_segmentation,
    remove_segment,
)


def store_study(scene_study: SceneStudy) -> None:
    """Store the track IDs, mask positions and header values. The scene must not have changed since its capture."""
    for scan_id, volume in scene_study.volumes.items():
        scan, stored = scene_study.study.get_scan(scan_id).scan, read_record(volume)
        resolved = {key[0]: record for key, record in scene_study.records.items() if key[1] == scan_id}
        # A record without a mask is kept, so that undoing a deletion in the Segment Editor restores its track.
        observations = {record.track_id: record for record in stored.observations} | resolved
        segmentations = [record.segment.segmentation for record in resolved.values() if record.segment]
        unreferenced = [node for node in segmentations if not get_reference_volume(node)]
        changes: dict[str, Any] = {
            "metadata": scan.metadata,
            "image_numbers": scan.image_numbers,
            "segmentations": tuple(dict.fromkeys((*stored.segmentations, *unreferenced))),
            "observations": tuple(observations.values()),
        }
        if replace(stored, **changes) != stored:
            update_record(volume, **changes)


class TrackStore:
    """A context in which the main thread changes the tracks of `scene_study`. It writes the records on exit."""

    def __init__(self, scene_study: SceneStudy) -> None:
        self._scene_study = scene_study
        self._observations: dict[str, dict[str, ObservationRecord]] = {}
        self._original_records: dict[str, tuple[ObservationRecord, ...]] = {}
        self._modified_nodes = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._modified_nodes.close()
        for scan_id, observations in self._observations.items():
            volume, records = self._scene_study.volumes[scan_id], tuple(observations.values())
            if volume.GetScene() and records != self._original_records[scan_id]:
                update_record(volume, observations=records)

    def store_track(self, track: NoduleTrack) -> None:
        """Store what the detector or the matcher added to `track`, and the merging of two tracks into it."""
        for scan_id, observation in track.observations.items():
            old_id = self._find_track_id(observation)
            if old_id is not None and old_id != track.id:
                self.merge_tracks(old_id, track.id)
            elif old_id is None and self._is_unstored(track.id, scan_id):
                self.add_observation(track.id, track.name, observation)

    def add_observation(self, track_id: str, name: str, observation: NoduleObservation) -> None:
        """Store an observation in place of the track's present one on that scan.

        Only a mask that the reader made on the current scan goes into the user's segmentation.
        """
        scan_id, segment = observation.scan_id, None
        self._detach_observation(track_id, scan_id)
        if nodule := observation.nodule:
            segment = self._add_segment(
                scan_id, get_tight_mask(nodule), name, is_accepted=not observation.is_provisional
            )
        record = ObservationRecord(
            track_id,
            status=observation.status,
            source=observation.source,
            segment=segment,
            point_lps=observation.point_lps,
            volume_mm3=nodule.volume_mm3 if nodule else None,
            confidence=observation.confidence,
            reason=observation.reason,
            name=name,
        )
        self._get_observations(scan_id)[track_id] = record

    def accept_observation(self, track_id: str, scan_id: str) -> None:
        """Make a detection or a match the reader's own. On the current scan, its mask moves to the user's nodules."""
        record = self.get_record(track_id, scan_id)
        if record is None or record.source == "reader":
            return
        segment = record.segment
        if segment and segment.exists and holds_suggestions(segment.segmentation):
            if scan_id == self._scene_study.current_scan_id and segment not in self._scene_study.shared_segments:
                mask = read_mask(segment, self._scene_study.volumes[scan_id])
                accepted = self._add_segment(scan_id, mask, segment.get_segment().GetName(), is_accepted=True)
                remove_segment(segment)
                segment = accepted
            else:
                self._modified_nodes.enter_context(slicer.util.NodeModify(segment.segmentation))
                segment.get_segment().SetColor([level / 255 for level in NODULE_COLOUR])
        self.update_observation(track_id, scan_id, source="reader", segment=segment)

    def set_inclusion(self, track_id: str, inclusion: Inclusion) -> None:
        """A rejection applies to every scan of the track, and an exclusion to the current scan's report."""
        for scan_id in self._scene_study.volumes:
            is_current = scan_id == self._scene_study.current_scan_id
            record = self.get_record(track_id, scan_id)
            if record and (is_current or "rejected" in (inclusion, record.inclusion)):
                value = "included" if inclusion == "excluded" and not is_current else inclusion
                self.update_observation(track_id, scan_id, inclusion=value)

    def merge_tracks(self, old_id: str, new_id: str) -> None:
        """Give the observations of one track to another. Where both have one, a mask of the reader's is kept."""
        for scan_id in self._scene_study.volumes:
            if old_record := self.get_record(old_id, scan_id):
                new_record = self.get_record(new_id, scan_id)
                is_old_kept = new_record is None or (old_record.segment and old_record.source == "reader")
                self._detach_observation(new_id if is_old_kept else old_id, scan_id)
                self.update_observation(old_id, scan_id, track_id=new_id)

    def get_record(self, track_id: str, scan_id: str) -> ObservationRecord | None:
        return self._get_observations(scan_id).get(track_id)

    def update_observation(self, track_id: str, scan_id: str, /, **changes: Any) -> None:
        """Set fields of an `ObservationRecord`."""
        observations = self._get_observations(scan_id)
        if track_id in observations:
            record = replace(observations[track_id], **changes)
            if record.track_id != track_id:
                del observations[track_id]
            observations[record.track_id] = record

    def _get_observations(self, scan_id: str) -> dict[str, ObservationRecord]:
        if scan_id not in self._observations:
            volume = self._scene_study.volumes[scan_id]
            self._original_records[scan_id] = records = read_record(volume).observations if volume.GetScene() else ()
            self._observations[scan_id] = {record.track_id: record for record in records}
        return self._observations[scan_id]

    def _add_segment(self, scan_id: str, mask: Volume, name: str, *, is_accepted: bool) -> SegmentReference:
        volume = self._scene_study.volumes[scan_id]
        is_users = is_accepted and scan_id == self._scene_study.current_scan_id
        segmentation = ensure_nodule_segmentation(volume) if is_users else ensure_suggestion_segmentation(volume)
        return add_segment(segmentation, mask, name, NODULE_COLOUR if is_accepted else SUGGESTION_COLOUR)

    def _is_unstored(self, track_id: str, scan_id: str) -> bool:
        """Whether the track has no observation on that scan, not even one that the reader added during the search."""
        record = self.get_record(track_id, scan_id)
        return record is None or bool(record.segment and not record.segment.exists)

    def _find_track_id(self, observation: NoduleObservation) -> str | None:
        """Find the track of the scene that already has this observation's mask."""
        tracks = self._scene_study.tracks.values() if observation.nodule else ()
        return next((track.id for track in tracks if track.get_nodule(observation.scan_id) is observation.nodule), None)

    def _detach_observation(self, track_id: str, scan_id: str) -> None:
        """Remove a suggestion. A segment of the user's stays in the scene, as a track of its own."""
        record = self.get_record(track_id, scan_id)
        if record is None:
            return
        segment = record.segment if record.segment and record.segment.exists else None
        if segment and not holds_suggestions(segment.segmentation):
            new_id, current_id = make_track_id(), self._scene_study.current_scan_id
            self.update_observation(track_id, scan_id, track_id=new_id)
            # Without an observation on the current scan, the matcher would join the two tracks again.
            self._get_observations(current_id).setdefault(new_id, ObservationRecord(new_id, "unconfirmed"))
            return
        if segment:
            remove_segment(segment)
        del self._get_observations(scan_id)[track_id]
