"""Deciding which of another scan's given masks is which nodule of the current scan."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nodulecast.assessment.scan_pairs import find_mismatch_mm, get_scan_pair
from nodulecast.assessment.track_naming import LABEL_NAME
from nodulecast.data.scan import Scan
from nodulecast.data.track import NoduleTrack

# Beyond the two radii. It only limits the candidates; `find_mismatch_mm` decides.
_SEARCH_MARGIN_MM = 15.0


def link_tracks(
    tracks: Sequence[NoduleTrack], scan: Scan, other_tracks: Sequence[NoduleTrack], other_scan: Scan
) -> dict[str, NoduleTrack]:
    """Pair `tracks` on `scan` with `other_tracks` on `other_scan`: by ID, then by position, then by name.

    Label values are no evidence of identity, so only a name that someone chose counts. Where the scans do not register,
    positions are compared as they are. A pair whose position registration cannot verify is provisional.

    Returns:
        The partner of each paired track, by that track's ID.
    """
    if is_stated_pair(tracks, scan, other_tracks):
        return {tracks[0].id: other_tracks[0]}
    remaining = {other.id: other for other in other_tracks}
    links = {track.id: remaining.pop(track.id) for track in tracks if track.id in remaining}
    unlinked = [track for track in tracks if track.id not in links]
    for _, track_id, other_id in sorted(_list_candidates(unlinked, scan, list(remaining.values()), other_scan)):
        if track_id not in links and other_id in remaining:
            links[track_id] = remaining.pop(other_id)
    for track in unlinked:
        for other in list(remaining.values()):
            if track.id not in links and other.name == track.name and _is_name_evidence(track, scan, other, other_scan):
                links[track.id] = remaining.pop(other.id)
    for track in unlinked:
        if track.id in links and not _is_position_known(track, scan, other_scan):
            observation = replace(links[track.id].observations[other_scan.id], source="match")
            links[track.id] = links[track.id].with_observation(observation)
    return links


def is_stated_pair(tracks: Sequence[NoduleTrack], scan: Scan, other_tracks: Sequence[NoduleTrack]) -> bool:
    """Whether the user gave one nodule on each scan, which states that they are the same."""
    return len(tracks) == len(other_tracks) == 1 and not tracks[0].observations[scan.id].is_provisional


def merge_tracks(track: NoduleTrack, other: NoduleTrack, *, is_other_older: bool) -> NoduleTrack:
    """Add the observations of `other` that `track` lacks. A nodule keeps the ID that it got on the older scan."""
    observations = {**other.observations, **track.observations}
    return replace(track, id=other.id if is_other_older else track.id, observations=observations)


def _list_candidates(
    tracks: Sequence[NoduleTrack], scan: Scan, other_tracks: Sequence[NoduleTrack], other_scan: Scan
) -> list[tuple[float, str, str]]:
    """List (distance in mm, track ID, other track's ID) for the masks that registration lays on each other."""
    pair, is_reverse = get_scan_pair(scan, other_scan)
    other_nodules = {other.id: nodule for other in other_tracks if (nodule := other.get_nodule(other_scan.id))}
    candidates = []
    for track in tracks if other_nodules else ():
        if (nodule := track.get_nodule(scan.id)) is None:
            continue
        match = pair.match_point(nodule.centre_lps, radius_mm=nodule.radius_mm, reverse=is_reverse)
        position = match.point_lps if pair.is_registered else nodule.centre_lps
        for other_id, other_nodule in other_nodules.items():
            distance_mm = float(np.linalg.norm(other_nodule.centre_lps - position))
            is_near = distance_mm < nodule.radius_mm + other_nodule.radius_mm + _SEARCH_MARGIN_MM
            if is_near and find_mismatch_mm(scan, nodule, other_scan, other_nodule) is None:
                candidates.append((distance_mm, track.id, other_id))
    return candidates


def _is_name_evidence(track: NoduleTrack, scan: Scan, other: NoduleTrack, other_scan: Scan) -> bool:
    nodule, other_nodule = track.get_nodule(scan.id), other.get_nodule(other_scan.id)
    if nodule is None or other_nodule is None:
        return True  # only a refusal's reason is passed on
    return not LABEL_NAME.fullmatch(track.name) and find_mismatch_mm(scan, nodule, other_scan, other_nodule) is None


def _is_position_known(track: NoduleTrack, scan: Scan, other_scan: Scan) -> bool:
    if (nodule := track.get_nodule(scan.id)) is None:
        return False
    pair, is_reverse = get_scan_pair(scan, other_scan)
    match = pair.match_point(nodule.centre_lps, radius_mm=nodule.radius_mm, reverse=is_reverse)
    return match.is_confident or pair.estimate_position(nodule.centre_lps, reverse=is_reverse).is_reliable
