"""From snapshots of the scene to a `PatientStudy`. The engine splits segments into nodules and validates priors."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from nodulecast.assessment.progress import Progress, ignore_progress
from nodulecast.assessment.scan_tracks import build_segment_tracks
from nodulecast.assessment.validation import resolve_timeline
from nodulecast.data.annotations import NoduleAnnotations, PatientFacts
from nodulecast.data.scan import PROVISIONAL_SUFFIX, Scan, Segment
from nodulecast.data.study import PatientStudy, StudyScan
from nodulecast.data.track import NoduleObservation, NoduleTrack, make_track_id
from nodulecast.imaging.volume import Volume
from nodulecast.io.lobes import parse_lobe_name
from nodulecast.mrml.dicom_sources import build_scan
from nodulecast.mrml.record_matching import match_records, update_record_geometry
from nodulecast.mrml.record_types import ObservationRecord
from nodulecast.mrml.saved_nodules import SavedNodule, read_saved_nodules
from nodulecast.mrml.scene_study import SceneStudy
from nodulecast.mrml.snapshot import ScanSnapshot, SegmentSnapshot

EXCLUDED_REASON = "The reader left it out of this report."


@dataclass(frozen=True)
class _Entry:
    """One observation with its record.

    Attributes:
        is_origin: it was segmented or detected. A track that has only matches left has lost its nodule.
    """

    name: str
    observation: NoduleObservation
    record: ObservationRecord
    is_origin: bool


class StudyBuilder:
    """Builds studies on one thread at a time. Unchanged scans and masks keep their `Scan` and `Nodule` objects."""

    def __init__(self) -> None:
        # `_cache` keeps only what the last study used, so that memory follows the scene.
        self._cache: dict[tuple[object, ...], object] = {}
        self._used: dict[tuple[object, ...], object] = {}

    def build_study(self, snapshots: Sequence[ScanSnapshot], progress: Progress = ignore_progress) -> SceneStudy:
        """Build the study whose current scan is `snapshots[0]`.

        Raises:
            InputError: as `resolve_timeline`.
        """
        self._used = {}
        scans = [self._build_study_scan(snapshot) for snapshot in snapshots]
        record = snapshots[0].record
        study = PatientStudy(tuple(scans), patient=PatientFacts(**record.patient), current_scan_id=scans[0].scan.id)
        study = resolve_timeline(study)
        entries = [
            entry
            for snapshot, scan in zip(snapshots, scans, strict=True)
            for entry in self._iterate_entries(snapshot, scan.scan, progress, is_current=scan is scans[0])
        ]
        self._cache = self._used

        origin_ids = {entry.record.track_id for entry in entries if entry.is_origin}
        tracks: dict[str, NoduleTrack] = {}
        records: dict[tuple[str, str], ObservationRecord] = {}
        for entry in entries:
            track_id, scan_id = entry.record.track_id, entry.observation.scan_id
            if track_id in origin_ids and (track_id, scan_id) not in records:
                track = tracks.get(track_id, NoduleTrack(track_id, "", {}))
                tracks[track_id] = replace(track, name=track.name or entry.name).with_observation(entry.observation)
                records[track_id, scan_id] = entry.record
        segment_counts = Counter(record.segment for record in records.values() if record.segment)
        scene_study = SceneStudy(
            study=study,
            guideline=record.guideline,
            tracks=tracks,
            volumes={scan.scan.id: snapshot.volume.node for snapshot, scan in zip(snapshots, scans, strict=True)},
            records=records,
            shared_segments=frozenset(segment for segment, count in segment_counts.items() if count > 1),
        )
        return replace(scene_study, study=replace(study, tracks=tuple(_select_tracks(scene_study))))

    def _build_study_scan(self, snapshot: ScanSnapshot) -> StudyScan:
        scan = self._get_cached((snapshot.volume,), lambda: build_scan(snapshot.volume, snapshot.record))
        lobes = {
            lobe: mask
            for segment in snapshot.segments
            if (lobe := parse_lobe_name(segment.name)) and (mask := self._get_mask(segment))
        }
        return StudyScan(scan, date=snapshot.record.date, is_same_patient=snapshot.is_same_patient, lobes=lobes)

    def _iterate_entries(
        self, snapshot: ScanSnapshot, scan: Scan, progress: Progress, *, is_current: bool
    ) -> Iterator[_Entry]:
        stored = snapshot.record.observations
        used_ids = {record.track_id for record in stored}
        records_by_segment = defaultdict(list)
        for stored_record in stored:
            records_by_segment[stored_record.segment].append(stored_record)
        for index, segment in enumerate(snapshot.segments):
            progress("Reading segments", index / len(snapshot.segments))
            tracks = [] if parse_lobe_name(segment.name) else self._get_segment_tracks(scan, segment)
            observations = [track.observations[scan.id] for track in tracks]
            segment_records = records_by_segment[segment.reference]
            records = match_records(observations, segment_records, is_suggestion=segment.is_suggestion)
            for track, observation, record in zip(tracks, observations, records, strict=True):
                is_origin = (
                    record is None
                    or not segment.is_suggestion
                    or record.source == "detection"
                    or (is_current and record.source == "reader")
                )
                if record is None:
                    track_id = track.id
                    while track_id in used_ids:
                        track_id = make_track_id(track_id)
                    used_ids.add(track_id)
                    record = ObservationRecord(track_id, source=observation.source, segment=segment.reference)
                    record = _restore_corrections(record, observation, self._get_saved_nodule(segment))
                record = update_record_geometry(record, observation)
                annotations = NoduleAnnotations(**record.corrections)
                observation = replace(
                    observation, source=record.source, annotations=annotations, confidence=record.confidence
                )
                yield _Entry(track.name, observation, record, is_origin)
        for record in stored:
            if record.segment is None:
                observation = NoduleObservation(
                    scan.id, record.status, source=record.source, point_lps=record.point_lps, reason=record.reason
                )
                is_origin = record.source == "detection"
                yield _Entry(record.name if is_origin else "", observation, record, is_origin)

    def _get_mask(self, segment: SegmentSnapshot) -> Volume | None:
        if (layer := segment.layer) is None:
            return None
        return self._get_cached((layer, segment.label_value), lambda: layer.extract_mask(segment.label_value))

    def _get_segment_tracks(self, scan: Scan, segment: SegmentSnapshot) -> list[NoduleTrack]:
        if segment.error:
            observation = NoduleObservation(scan.id, "failed", reason=segment.error)
            return [NoduleTrack(make_track_id(f"{scan.id} {segment.name}"), segment.name, {scan.id: observation})]
        if (mask := self._get_mask(segment)) is None:
            return []
        saved = self._get_saved_nodule(segment)
        tracking_uid = saved.tracking_uid if saved else segment.tracking_uid
        # By content: an edit of one segment marks its whole layer as modified, and accepting moves a segment.
        digest = self._get_cached((mask,), lambda: _compute_mask_digest(mask))
        name = segment.name.removesuffix(PROVISIONAL_SUFFIX) if tracking_uid else segment.name
        engine_segment = Segment(
            name, segment.label_value, mask, tracking_uid=tracking_uid, is_provisional=name != segment.name
        )
        return self._get_cached(
            (scan, segment.name, tracking_uid, digest), lambda: build_segment_tracks(scan, engine_segment)
        )

    def _get_saved_nodule(self, segment: SegmentSnapshot) -> SavedNodule | None:
        files = segment.seg_files
        return self._get_cached((files,), lambda: read_saved_nodules(files)).get(segment.name) if files else None

    def _get_cached[Value](self, key: tuple[object, ...], compute: Callable[[], Value]) -> Value:
        if key not in self._cache:
            self._cache[key] = compute()
        self._used[key] = self._cache[key]
        return cast("Value", self._cache[key])


def _restore_corrections(
    record: ObservationRecord, observation: NoduleObservation, saved: SavedNodule | None
) -> ObservationRecord:
    """Give a new record the saved corrections. For an edited mask, `update_record_geometry` then voids some."""
    nodule = observation.nodule
    if saved is None or nodule is None or saved.tracking_uid != record.track_id:
        return record
    is_unedited = math.isclose(saved.volume_mm3 or 0, nodule.volume_mm3, rel_tol=1e-3)
    volume_mm3 = nodule.volume_mm3 if is_unedited else None
    return replace(record, corrections=saved.corrections, point_lps=observation.point_lps, volume_mm3=volume_mm3)


def _compute_mask_digest(mask: Volume) -> bytes:
    geometry = np.concatenate([mask.shape, mask.origin, mask.axis_vectors.ravel()]).round(4) + 0.0
    return hashlib.blake2b(geometry.tobytes() + np.packbits(mask.array).tobytes()).digest()


def _select_tracks(scene_study: SceneStudy) -> Iterator[NoduleTrack]:
    """Drop the rejected tracks, and turn each excluded nodule into a failed observation, which the report names."""
    scan_id = scene_study.current_scan_id
    for track in scene_study.tracks.values():
        if scene_study.is_rejected(track.id):
            continue
        record = scene_study.records.get((track.id, scan_id))
        if record and record.inclusion == "excluded":
            yield track.with_observation(track.observations[scan_id].as_failed(EXCLUDED_REASON))
        else:
            yield track
