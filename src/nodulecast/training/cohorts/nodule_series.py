"""Following one nodule of a follow-up manifest across its scans, by the rules of `nodulecast analyze`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from nodulecast.assessment.scan_tracks import NOT_SELECTED, build_given_tracks
from nodulecast.assessment.track_building import build_tracks
from nodulecast.assessment.track_checks import check_tracks
from nodulecast.assessment.validation import resolve_timeline
from nodulecast.data.nodule import Nodule
from nodulecast.data.study import PatientStudy, StudyScan
from nodulecast.data.track import NoduleObservation, NoduleTrack, make_track_id
from nodulecast.io.manifest import ManifestRow
from nodulecast.training.checkpoints import log
from nodulecast.training.cohorts.layout import CohortNodule
from nodulecast.training.cohorts.reading import ScanReader, attribute_errors_to

_SCAN_COLUMNS = ("patient", "date", "scan", "samepatient")


@dataclass(frozen=True)
class TimePoint:
    """A nodule on one scan.

    Attributes:
        day: from the nodule's first time point.
        mask_source: "mask" if the manifest gave it; "point" or "match" if the model segmented it.
    """

    row: ManifestRow
    day: int
    nodule: Nodule
    mask_source: str


def select_rows(nodule: CohortNodule) -> list[ManifestRow]:
    """Return one row for each scan that `nodule` is followed on, from the oldest.

    These are its own rows and the patient's rows that name no nodule. A nodule with only one such scan is followed on
    all of the patient's scans. A row that is not its own has no mask or point.

    Raises:
        InputError: the nodule has no mask or point, only one scan, or two rows of one date.
    """
    own_rows = sorted(nodule.rows, key=lambda row: row.get_date("date"))
    for first, second in pairwise(own_rows):
        if first.get_date("date") == second.get_date("date"):
            raise second.make_error(f"this nodule has the same date as on line {first.line}; keep one scan a day.")
    if all(_get_mask_source(row) == "match" for row in own_rows):
        raise own_rows[0].make_error("this nodule has no mask or point on any scan; give one of them.")
    unnamed_rows = [row for row in nodule.patient_rows if not row.cells.get("nodule")]
    for row in unnamed_rows:
        if _get_mask_source(row) != "match":
            raise row.make_error("the nodule is empty, but the row has a mask or point; fill it in.")
    for other_rows in (unnamed_rows, nodule.patient_rows):
        rows_by_date = {row.get_date("date"): _remove_nodule_cells(row) for row in other_rows}
        rows_by_date |= {row.get_date("date"): row for row in own_rows}
        if len(rows_by_date) > 1:
            return [rows_by_date[date] for date in sorted(rows_by_date)]
    raise own_rows[0].make_error("this nodule is on one scan only; add its follow-up, or remove it.")


def follow_nodule(rows: Sequence[ManifestRow], reader: ScanReader) -> tuple[list[TimePoint], list[str]]:
    """Build the nodule on the scan of each of `rows`, matching and segmenting it where a row has no mask or point.

    Returns:
        The time points, and a reason for each scan on which the nodule was not found.

    Raises:
        InputError: a given mask or point is invalid, or the scans cannot be one patient's series.
    """
    entries = [_read_entry(row, reader) for row in rows]
    if _is_repeated_case(rows):
        log.warning("cohort: line %d has the same scan and mask at every date; it counts as unchanged", rows[0].line)
        nodule = _observe_given_nodule(rows[0], entries[0]).nodule
        assert nodule is not None
        return _build_time_points([(row, nodule) for row in rows]), []
    given = [(row, entry) for row, entry in zip(rows, entries, strict=True) if _get_mask_source(row) != "match"]
    anchor_row, anchor_entry = given[-1]
    bare_entries = tuple(
        StudyScan(entry.scan, date=entry.date, is_same_patient=entry.is_same_patient) for entry in entries
    )
    with attribute_errors_to(anchor_row):
        study = resolve_timeline(PatientStudy(bare_entries, current_scan_id=anchor_entry.scan.id))
    observations = {entry.scan.id: _observe_given_nodule(row, entry) for row, entry in given}
    study = replace(study, tracks=(NoduleTrack(make_track_id(), "nodule", observations),))
    [track] = check_tracks(build_tracks(study)).tracks

    found, skip_reasons = [], []
    for row, entry in zip(rows, entries, strict=True):
        observation = track.observations[entry.scan.id]
        if observation.status == "failed":
            raise row.make_error(observation.reason)
        if observation.nodule is None:
            reason = "The nodule is absent." if observation.status == "absent" else observation.reason
            skip_reasons.append(f"Scan of line {row.line}: {reason}")
        else:
            found.append((row, observation.nodule))
    return _build_time_points(found), skip_reasons


def _is_repeated_case(rows: Sequence[ManifestRow]) -> bool:
    """Whether every row names the same scan, mask and segment, which states that the nodule has not changed."""
    cases = {tuple(row.cells.get(column, "") for column in ("scan", "mask", "segment")) for row in rows}
    return len(cases) == 1 and _get_mask_source(rows[0]) == "mask"


def _build_time_points(found: Sequence[tuple[ManifestRow, Nodule]]) -> list[TimePoint]:
    first_date = found[0][0].get_date("date")
    return [
        TimePoint(row, (row.get_date("date") - first_date).days, nodule, _get_mask_source(row)) for row, nodule in found
    ]


def _get_mask_source(row: ManifestRow) -> str:
    if row.cells.get("mask"):
        return "mask"
    return "match" if row.get_point() is None else "point"


def _remove_nodule_cells(row: ManifestRow) -> ManifestRow:
    return replace(row, cells={column: text for column, text in row.cells.items() if column in _SCAN_COLUMNS})


def _read_entry(row: ManifestRow, reader: ScanReader) -> StudyScan:
    """Read a row's scan with its mask, or else its point."""
    with attribute_errors_to(row):
        date = row.get_date("date")
        mask = row.get_path("mask") if row.cells.get("mask") else None
        point = None if mask else row.get_point()
        study = PatientStudy().with_scan(
            reader.read_row_scan(row, date),
            date,
            mask,
            None if point is None else [point],
            segment=(row.cells.get("segment") or None) if mask else None,
            is_same_patient=row.get_flag("samepatient"),
        )
    return study.scans[0]


def _observe_given_nodule(row: ManifestRow, entry: StudyScan) -> NoduleObservation:
    observations = [track.observations[entry.scan.id] for track in build_given_tracks(entry)]
    observations = [observation for observation in observations if observation.reason != NOT_SELECTED]
    if len(observations) != 1:
        raise row.make_error(f"the mask holds {len(observations)} nodules; name one in a segment column.")
    if observations[0].nodule is None:
        raise row.make_error(observations[0].reason)
    return observations[0]
