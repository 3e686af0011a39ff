"""Reading the arguments of `PatientStudy.with_scan` into a `StudyScan`."""

import datetime
import reprlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import SimpleITK as sitk
from numpy.typing import ArrayLike

from nodulecast.data.scan import PROVISIONAL_SUFFIX, Scan, Segment
from nodulecast.data.study import ImageSource, StudyScan
from nodulecast.data.track import Point
from nodulecast.errors import InputError, require_number
from nodulecast.imaging.hounsfield import require_hounsfield
from nodulecast.imaging.volume import parse_point
from nodulecast.io.dates import parse_date
from nodulecast.io.files import require_readable_path
from nodulecast.io.lobes import build_named_lobes, parse_lobe_name, read_lobes
from nodulecast.io.scans import convert_ct_image, make_scan, read_scan
from nodulecast.io.segments import build_segments, list_segments, read_referenced_series_uid, select_segments
from nodulecast.io.stored_segments import StoredSegment


def read_study_scan(
    path_or_image: ImageSource | Scan,
    date: datetime.date | str | None = None,
    mask: ImageSource | None = None,
    points_lps: Iterable[ArrayLike] | None = None,
    days_ago: float | None = None,
    segment: str | int | None = None,
    lobes: ImageSource | None = None,
) -> StudyScan:
    """Read a scan with its masks. `PatientStudy.with_scan` describes the arguments.

    A segment of `mask` that is named as a lobe becomes a lobe. A segment that `segment` does not select is listed with
    an empty mask. `date` also selects among the series of a DICOM directory.

    Raises:
        InputError: a file cannot be read, the CT is not in Hounsfield units, or an argument has the wrong type.
    """
    scan_date = _parse_date_argument(date)
    days = None if days_ago is None else 0.0 - require_number("days_ago", days_ago)
    points = _parse_points(points_lps)
    if segment is not None and mask is None:
        raise InputError(f"segment is {segment!r}, but there is no mask; give the mask that holds it.")
    scan = _read_ct(path_or_image, mask, scan_date)
    require_hounsfield(scan.volume.array)

    entry = StudyScan(scan, days, scan_date, points_lps=points)
    if mask is not None:
        entry = _add_mask(entry, mask, segment)
    if lobes is not None:
        entry = replace(entry, lobes=read_lobes(lobes, scan))
    return replace(entry, detection="off" if entry.segments or points else "auto")


def _parse_date_argument(date: object) -> datetime.date | None:
    if isinstance(date, str):
        return parse_date(date)
    if isinstance(date, datetime.datetime):
        return date.date()
    if date is None or isinstance(date, datetime.date):
        return date
    raise InputError(f"date is {reprlib.repr(date)}; give a datetime.date or text such as '2024-03-31'.")


def _parse_points(points_lps: Iterable[ArrayLike] | None) -> tuple[Point, ...]:
    if points_lps is None:
        return ()
    if isinstance(points_lps, Iterable):
        try:
            return tuple(tuple(parse_point(point).tolist()) for point in points_lps)
        except InputError:
            pass
    raise InputError(f"points_lps is {reprlib.repr(points_lps)}; give a list of points, each three numbers in mm.")


def _read_ct(source: ImageSource | Scan, mask: ImageSource | None, date: datetime.date | None) -> Scan:
    if isinstance(source, Scan):
        return source
    if isinstance(source, sitk.Image):
        # The copy shares the voxels until the caller edits the original, which then gets new ones.
        return make_scan(convert_ct_image(sitk.Image(source)))
    path = require_readable_path(source, "CT")
    return read_scan(path, None if mask is None else read_referenced_series_uid(mask), date=date)


def _add_mask(entry: StudyScan, mask: ImageSource, selection: str | int | None) -> StudyScan:
    stored_segments = list_segments(mask, entry.scan)
    non_empty_segments = select_segments(stored_segments, None)
    lobes = build_named_lobes(non_empty_segments)
    selected_ids = {id(segment) for segment in select_segments(stored_segments, selection)}
    candidates = [
        segment
        for segment in non_empty_segments
        if not parse_lobe_name(segment.name) or (selection is not None and id(segment) in selected_ids)
    ]
    is_selected = [id(segment) in selected_ids for segment in candidates]
    candidates = _restore_annotations(_make_names_unique([*map(_restore_provisional_state, candidates)]), mask)

    selected_segments = build_segments([segment for segment, flag in zip(candidates, is_selected, strict=True) if flag])
    segments_by_name: dict[str, Segment] = {segment.name: segment.to_segment(with_mask=False) for segment in candidates}
    segments_by_name |= {segment.name: segment for segment in selected_segments}
    selected_names = None if selection is None else tuple(segment.name for segment in selected_segments)
    return replace(entry, segments=tuple(segments_by_name.values()), selected_names=selected_names, lobes=lobes)


def _restore_provisional_state(segment: StoredSegment) -> StoredSegment:
    if segment.tracking_uid and segment.name.endswith(PROVISIONAL_SUFFIX):
        return replace(segment, name=segment.name.removesuffix(PROVISIONAL_SUFFIX), is_provisional=True)
    return segment


def _make_names_unique(segments: Sequence[StoredSegment]) -> list[StoredSegment]:
    """Rename the second "Nodule" to "Nodule (2)", because a study selects and annotates segments by name."""
    used_names = {segment.name for segment in segments}
    occurrences: Counter[str] = Counter()
    renamed_segments = []
    for segment in segments:
        occurrences[segment.name] += 1
        name = segment.name
        if occurrences[segment.name] > 1:
            while (name := f"{segment.name} ({occurrences[segment.name]})") in used_names:
                occurrences[segment.name] += 1
        renamed_segments.append(replace(segment, name=name))
    return renamed_segments


def _restore_annotations(segments: list[StoredSegment], mask: ImageSource) -> list[StoredSegment]:
    if isinstance(mask, sitk.Image) or not any(segment.series_uid and segment.tracking_uid for segment in segments):
        return segments
    from nodulecast.io.dicom_annotations import read_annotations_beside

    annotations = read_annotations_beside(require_readable_path(mask, "mask"))
    return [
        replace(segment, annotations=annotations.get(segment.tracking_uid or "", segment.annotations))
        for segment in segments
    ]
