"""The rows of the nodule table."""

from dataclasses import dataclass
from typing import Literal

from nodulecast.assessment.results import NoduleAssessment, ResolvedNodule, StudyAssessment
from nodulecast.data.track import NoduleTrack
from nodulecast.mrml.scene_study import SceneStudy

RowState = Literal["assessed", "unassessed", "excluded", "resolved", "rejected", "updating"]


@dataclass(frozen=True)
class NoduleRow:
    """One track.

    Attributes:
        assessment: set in the state "assessed", as `resolved` is in the state "resolved".
        reason: why an unassessed or excluded segment has no result.
        is_candidate: the reader has not accepted its detection, or its match on the current scan.
        is_detection: a candidate that the reader has accepted on no scan, so not the match of a known nodule.
        review_scan_ids: the scans on which the reader has yet to look at it, the current scan first.
    """

    track_id: str
    name: str
    state: RowState
    assessment: NoduleAssessment | None = None
    resolved: ResolvedNodule | None = None
    reason: str = ""
    is_candidate: bool = False
    is_detection: bool = False
    review_scan_ids: tuple[str, ...] = ()


def build_rows(scene_study: SceneStudy, assessment: StudyAssessment) -> list[NoduleRow]:
    """List the nodules worst first, and then the unassessed, resolved and rejected tracks."""
    scan_id = scene_study.current_scan_id
    rows = [
        NoduleRow(
            nodule.id,
            nodule.name,
            "assessed",
            assessment=nodule,
            is_candidate=nodule.current.observation.is_provisional,
            is_detection=not _is_accepted(nodule.track),
            review_scan_ids=_list_review_scans(nodule.track, scene_study),
        )
        for nodule in assessment.nodules
    ]
    for segment in assessment.unassessed:
        record = scene_study.records.get((segment.track_id, scan_id))
        if record and record.inclusion == "excluded":
            rows.append(NoduleRow(segment.track_id, segment.name, "excluded", reason=segment.reason))
        else:
            row = NoduleRow(
                segment.track_id, segment.name, "unassessed", reason=segment.reason, review_scan_ids=(scan_id,)
            )
            rows.append(row)
    for resolved in assessment.resolved:
        track, review_scan_ids = resolved.track, (scan_id,) if resolved.is_provisional else ()
        rows.append(NoduleRow(track.id, track.name, "resolved", resolved=resolved, review_scan_ids=review_scan_ids))
    rejected = [track for track in scene_study.tracks.values() if scene_study.is_rejected(track.id)]
    return rows + [NoduleRow(track.id, track.name, "rejected") for track in rejected]


def list_unconfirmed_matches(scene_study: SceneStudy, rows: list[NoduleRow]) -> list[tuple[str, str]]:
    """List (track ID, scan ID) of the confident matches of accepted nodules. They are confirmed together."""
    matches = []
    for row in rows:
        observations = scene_study.tracks[row.track_id].observations.values()
        # A candidate that only the detector has seen, on whichever scan, needs a decision of its own.
        if row.assessment and not row.is_detection:
            matches += [
                (row.track_id, item.scan_id)
                for item in observations
                if item.status == "present" and item.is_provisional
            ]
    return matches


def _is_accepted(track: NoduleTrack) -> bool:
    return any(item.status == "present" and not item.is_provisional for item in track.observations.values())


def _list_review_scans(track: NoduleTrack, scene_study: SceneStudy) -> tuple[str, ...]:
    """A confident match needs no look of its own. A new nodule and an unsure match do."""
    current = track.observations[scene_study.current_scan_id]
    scan_ids = [current.scan_id] if current.is_provisional or not current.annotations.confirmed else []
    for entry in scene_study.list_other_scans():
        observation = track.observations.get(entry.scan.id)
        if observation and observation.status != "present" and observation.is_provisional:
            scan_ids.append(entry.scan.id)
    return tuple(scan_ids)
