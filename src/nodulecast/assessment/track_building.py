"""From a study's masks, points and bare scans to its tracks."""

from __future__ import annotations

from dataclasses import asdict, replace
from typing import TYPE_CHECKING

from nodulecast.assessment.background_search import BackgroundSearch
from nodulecast.assessment.progress import Progress, ignore_progress
from nodulecast.assessment.scan_tracks import NOT_SELECTED, build_given_tracks, detect_tracks
from nodulecast.assessment.track_checks import fail_misplaced_observation
from nodulecast.assessment.track_linking import is_stated_pair, link_tracks, merge_tracks
from nodulecast.assessment.track_matching import match_tracks
from nodulecast.assessment.track_naming import restore_names
from nodulecast.assessment.validation import describe_scan, resolve_timeline
from nodulecast.data.annotations import NoduleAnnotations
from nodulecast.data.study import PatientStudy, StudyScan
from nodulecast.data.track import NoduleTrack
from nodulecast.errors import InputError

if TYPE_CHECKING:
    from nodulecast.models.devices import Device
    from nodulecast.models.registry import Weights


def build_tracks(
    study: PatientStudy,
    *,
    match: bool = True,
    weights: Weights = None,
    device: Device = None,
    progress: Progress = ignore_progress,
) -> PatientStudy:
    """Turn every mask, point and detection into a track, and follow each track across the scans.

    Existing tracks and their `Nodule` objects are kept. With `match=False`, no nodule is searched for on another scan.

    Raises:
        InputError: as `resolve_timeline`; a prior's only mask cannot be the current scan's only nodule; or an
            annotation names no nodule.
    """
    source = resolve_timeline(study)
    current = source.get_scan(source.current_scan.id)
    tracks = [*source.tracks, *build_given_tracks(current, weights=weights, device=device)]
    with BackgroundSearch(weights, device) as background:
        if current.detection == "auto":
            progress("Finding nodules", 0)
            if match:
                background.start_search(source)
            tracks += detect_tracks(current.scan, tracks, weights=weights, device=device, progress=progress)
            background.wait_for_registration()
        for entry in sorted(source.scans, key=lambda entry: abs(entry.days or 0))[1:]:
            other_tracks = build_given_tracks(entry, weights=weights, device=device)
            tracks = _add_given_tracks(tracks, current, other_tracks, entry)
        study = replace(source, tracks=tuple(tracks))
        if match:
            study = match_tracks(study, weights=weights, device=device, progress=progress)
        if detected := background.build_prior_tracks(study.tracks, progress):
            study = replace(study, tracks=(*study.tracks, *detected))
            study = match_tracks(study, weights=weights, device=device, progress=progress)
    study = replace(study, tracks=restore_names(study.tracks, source))
    entries = tuple(replace(entry, segments=(), points_lps=(), detection="off") for entry in study.scans)
    return replace(study, scans=entries, tracks=_attach_annotations(study), annotations={})


def _add_given_tracks(
    tracks: list[NoduleTrack], current: StudyScan, other_tracks: list[NoduleTrack], other: StudyScan
) -> list[NoduleTrack]:
    """Merge the tracks that were given on another scan into `tracks`, and append those that have no partner."""
    if not other_tracks:
        return tracks
    selected = [track for track in tracks if current.scan.id in track.observations and not _is_left_out(track)]
    other_tracks = [track for track in other_tracks if not _is_left_out(track)]
    links = link_tracks(selected, current.scan, other_tracks, other.scan)
    merged = [
        merge_tracks(track, links[track.id], is_other_older=(other.days or 0) < 0) if track.id in links else track
        for track in tracks
    ]
    if is_stated_pair(selected, current.scan, other_tracks):
        track = fail_misplaced_observation(merged[tracks.index(selected[0])], current.scan, other.scan)
        if (observation := track.observations[other.scan.id]).status == "failed":
            raise InputError(f"On {describe_scan(other.days)}: {observation.reason}")
    if current.selected_names is not None:
        return merged
    linked_ids = {partner.id for partner in links.values()}
    used_names = {track.name for track in tracks}
    for track in other_tracks:
        if track.id not in linked_ids:
            name = f"{track.name} of {describe_scan(other.days)}" if track.name in used_names else track.name
            merged.append(replace(track, name=name))
    return merged


def _is_left_out(track: NoduleTrack) -> bool:
    return any(observation.reason == NOT_SELECTED for observation in track.observations.values())


def find_only_track(study: PatientStudy, subject: str) -> NoduleTrack:
    """Return the current scan's one nodule, which `subject` (for the error message) is about."""
    tracks = [track for track in study.tracks if track.get_nodule(study.current_scan.id)]
    if len(tracks) != 1:
        names = ", ".join(f"'{track.name}'" for track in tracks) or "none"
        raise InputError(f"{subject} must be about one nodule, and the scan has {len(tracks)} ({names}); name one.")
    return tracks[0]


def _attach_annotations(study: PatientStudy) -> tuple[NoduleTrack, ...]:
    tracks = {track.id: track for track in study.tracks}
    scan_ids = {entry.days: entry.scan.id for entry in study.scans}
    if not any(track.get_nodule(study.current_scan.id) for track in study.tracks):
        return study.tracks  # the reason why there is no nodule says more than an annotation without one
    for (name, days), given in study.annotations.items():
        named = [find_only_track(study, "A nodule's facts")] if name is None else _find_named_tracks(study, name)
        for track in (tracks[track.id] for track in named):
            observation = track.observations.get(scan_ids.get(days, ""))
            if observation is None:
                raise InputError(f"Facts are given for '{track.name}' on {describe_scan(days)}, which is not known.")
            stated = {
                field: value for field, value in asdict(given).items() if value != getattr(NoduleAnnotations(), field)
            }
            observation = replace(observation, annotations=replace(observation.annotations, **stated))
            tracks[track.id] = track.with_observation(observation)
            if given.confirmed and days == 0:
                tracks[track.id] = tracks[track.id].as_accepted()
    return tuple(tracks.values())


def _find_named_tracks(study: PatientStudy, name: str) -> list[NoduleTrack]:
    tracks = [track for track in study.tracks if track.name.casefold() == name.strip().casefold()]
    if not tracks:
        names = ", ".join(f"'{track.name}'" for track in study.tracks)
        raise InputError(f"Facts are given for '{name}', but the nodules are {names}.")
    return tracks
