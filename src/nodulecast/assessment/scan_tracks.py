"""The nodules of one scan, from its segments, its points or the detector. Each becomes a track with one observation."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count
from typing import TYPE_CHECKING

from nodulecast.assessment.overlap import contains_point, find_overlapping_track, get_tight_mask
from nodulecast.assessment.progress import Progress, ignore_progress
from nodulecast.data.nodule import Nodule
from nodulecast.data.scan import Scan, Segment
from nodulecast.data.study import StudyScan
from nodulecast.data.track import NoduleObservation, NoduleTrack, ObservationSource, Point, make_track_id, to_point
from nodulecast.errors import InputError
from nodulecast.imaging.components import split_into_nodules
from nodulecast.imaging.volume import Volume

if TYPE_CHECKING:
    from nodulecast.models.detection.detector import Detection
    from nodulecast.models.devices import Device
    from nodulecast.models.registry import Weights

NOT_SELECTED = "It was not selected for this report."


def build_given_tracks(entry: StudyScan, *, weights: Weights = None, device: Device = None) -> list[NoduleTrack]:
    """Build the tracks of a scan's segments and points. One that cannot be assessed gets a failed observation."""
    scan, tracks = entry.scan, []
    for segment in entry.segments:
        if entry.selected_names is None or segment.name in entry.selected_names:
            tracks += build_segment_tracks(scan, segment)
        else:
            tracks.append(_make_track(segment.name, NoduleObservation(scan.id, "failed", reason=NOT_SELECTED)))
    for point in entry.points_lps:
        observation = _observe_point(scan, point, tracks, weights, device)
        tracks.append(_make_track(make_unused_name(track.name for track in tracks), observation))
    return tracks


def build_segment_tracks(scan: Scan, segment: Segment) -> list[NoduleTrack]:
    """Build one track for each nodule of a segment, largest first. Islands that lie apart are separate nodules."""
    try:
        parts = split_into_nodules(segment.mask)
    except InputError as error:
        return [_make_track(segment.name, NoduleObservation(scan.id, "failed", reason=str(error)))]
    source: ObservationSource = "detection" if segment.is_provisional else "reader"
    if len(parts) > 1:
        return [
            _make_track(f"{segment.name}, part {number} of {len(parts)}", observe_mask(scan, part, source))
            for number, part in enumerate(parts, start=1)
        ]
    track = _make_track(segment.name, replace(observe_mask(scan, parts[0], source), annotations=segment.annotations))
    return [replace(track, id=segment.tracking_uid or track.id)]


def detect_tracks(
    scan: Scan,
    existing_tracks: Sequence[NoduleTrack] = (),
    *,
    weights: Weights = None,
    device: Device = None,
    progress: Progress = ignore_progress,
) -> list[NoduleTrack]:
    """Build a provisional track, with an unused name, for each detection that is not in `existing_tracks`."""
    from nodulecast.models.detection.detector import find_nodules

    detections = find_nodules(scan.volume, weights=weights, device=device, progress=progress)
    return build_detected_tracks(scan, detections, existing_tracks)


def build_detected_tracks(
    scan: Scan, detections: Iterable[Detection], existing_tracks: Sequence[NoduleTrack]
) -> list[NoduleTrack]:
    """Segment `detections`, as `detect_tracks` does. One whose centre is in an existing mask is not segmented."""
    tracks = list(existing_tracks)
    existing_masks = [get_tight_mask(nodule) for track in tracks if (nodule := track.get_nodule(scan.id))]
    for detection in detections:
        if any(contains_point(mask, detection.point_lps) for mask in existing_masks):
            continue
        observation = replace(observe_mask(scan, detection.region, "detection"), confidence=detection.confidence)
        if observation.nodule is None or not find_overlapping_track(observation.nodule, scan.id, tracks):
            tracks.append(_make_track(make_unused_name(track.name for track in tracks), observation))
    return tracks[len(existing_tracks) :]


def observe_mask(scan: Scan, mask: Volume, source: ObservationSource = "reader") -> NoduleObservation:
    """Make the observation of one nodule's boolean mask: present, or failed with the reason."""
    try:
        return NoduleObservation.from_nodule(scan.id, Nodule.from_volumes(scan.volume, mask), source)
    except InputError as error:
        centre = to_point(mask.get_corners().mean(axis=0))
        return NoduleObservation(scan.id, "failed", source=source, point_lps=centre, reason=str(error))


def make_unused_name(used_names: Iterable[str]) -> str:
    """Return the first of "Nodule 1", "Nodule 2" and so on that is not in `used_names`."""
    used = set(used_names)
    return next(name for number in count(1) if (name := f"Nodule {number}") not in used)


def _observe_point(
    scan: Scan, point: Point, tracks: Sequence[NoduleTrack], weights: Weights, device: Device
) -> NoduleObservation:
    from nodulecast.models.detection.detector import is_nodule_at
    from nodulecast.models.segmentation.point_prompt import segment_at_point

    observation = NoduleObservation(scan.id, "failed", point_lps=point)
    nodules = {track.name: nodule for track in tracks if (nodule := track.get_nodule(scan.id))}
    masks = {name: get_tight_mask(nodule) for name, nodule in nodules.items()}
    for name, mask in masks.items():
        if contains_point(mask, point):
            return observation.as_failed(f"Its point lies in the same nodule as '{name}'; give one of them.")
    try:
        mask = segment_at_point(scan.volume, point, excluded=masks.values(), weights=weights, device=device).mask
    except InputError as error:
        return observation.as_failed(str(error))
    if not is_nodule_at(scan.volume, mask, weights=weights, device=device):
        return observation.as_failed(
            "The opacity at this point looks like a vessel or other normal tissue; if it is a nodule, give its mask."
        )
    return observe_mask(scan, mask)


def _make_track(name: str, observation: NoduleObservation) -> NoduleTrack:
    """The ID depends only on the input, so that the same study gives the same IDs."""
    seed = f"{observation.scan_id} {name} {observation.point_lps}"
    return NoduleTrack(make_track_id(seed), name, {observation.scan_id: observation})
