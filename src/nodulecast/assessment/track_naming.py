"""The names of tracks: numbered for a detection or a point, and restored for a nodule of an exported visit."""

import re
from collections.abc import Iterable
from dataclasses import replace

from nodulecast.assessment.scan_tracks import make_unused_name
from nodulecast.data.study import PatientStudy
from nodulecast.data.track import NoduleTrack

LABEL_NAME = re.compile(r"(Label |Segment_)\d+.*")
_NUMBERED_NAME = re.compile(r"Nodule \d+")


def restore_names(tracks: Iterable[NoduleTrack], source: PatientStudy) -> tuple[NoduleTrack, ...]:
    """Give each track the name that a mask on another scan stores with its tracking UID.

    A name that the user chose on the current scan is kept. Other detections and points get the free numbers.

    Args:
        source: the study that `tracks` were built from, with a resolved timeline.
    """
    tracks, current = tuple(tracks), source.get_scan(source.current_scan.id)
    stored_names = {
        segment.tracking_uid: segment.name
        for entry in source.scans
        if entry is not current
        for segment in entry.segments
        if segment.tracking_uid
    }
    if not stored_names:
        return tracks
    given_names = {segment.name for segment in current.segments} | {track.name for track in source.tracks}
    names = {
        track.id: track.name for track in tracks if track.name in given_names and not LABEL_NAME.fullmatch(track.name)
    }
    for track in tracks:
        if track.id in stored_names and stored_names[track.id] not in names.values():
            names.setdefault(track.id, stored_names[track.id])
    for track in tracks:
        if track.id not in names:
            is_numbered = _NUMBERED_NAME.fullmatch(track.name)
            names[track.id] = make_unused_name(names.values()) if is_numbered else track.name
    return tuple(replace(track, name=names[track.id]) for track in tracks)
