"""The long searches: detecting nodules on the current scan, and matching them on the others."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from nodulecast.assessment.overlap import contains_point, get_tight_mask
from nodulecast.assessment.progress import Progress
from nodulecast.assessment.scan_tracks import detect_tracks, make_unused_name
from nodulecast.assessment.track_building import build_tracks
from nodulecast.data.scan import Scan
from nodulecast.data.track import NoduleTrack
from nodulecast.gui.state.messages import format_error_message
from nodulecast.mrml.records import read_record
from nodulecast.mrml.scene_study import SceneStudy
from nodulecast.mrml.track_store import TrackStore

if TYPE_CHECKING:
    from nodulecast.gui.state.study_model import StudyModel

MATCHING_FAILED = "The nodules could not be matched."
_DETECTED = "Accept (A) or reject (X) each candidate. The detector can miss nodules."
_NOTHING_DETECTED = "The detector suggests no further nodule. That is not a negative exam: read the scan."


class NoduleSearch:
    """Part of `StudyModel`. Its results are stored as suggestions, outside the user's segmentations."""

    def __init__(self, model: StudyModel) -> None:
        self._model = model
        # The (track ID, scan ID) pairs that were searched for without a result, so that none is searched for forever.
        self._searched_pairs: set[tuple[str, str]] = set()
        self._is_search_pending = self._is_prior_search_pending = False

    @property
    def is_finding_nodules(self) -> bool:
        return self._is_search_pending or self._model.tasks.is_running("detect")

    def find_nodules(self) -> None:
        """Search the current scan; and once its nodules are matched, the latest prior for those that have resolved."""
        model = self._model
        if model.scene_study is not None and not self.is_finding_nodules:
            self._is_search_pending = True
            model.finish_command()

    def continue_searches(self, scene_study: SceneStudy) -> None:
        """Start what a new assessment calls for: matching, the detection on the current scan, or that on the prior.

        One runs at a time, because each must know the other's nodules so as not to add them again.
        """
        tasks = self._model.tasks
        if not tasks.is_running("detect"):
            self._start_matching(scene_study)
        if any(map(tasks.is_running, ("match", "detect"))):
            return
        priors = [entry.scan for entry in scene_study.list_other_scans() if (entry.days or 0) < 0]
        if self._is_search_pending:
            self._is_search_pending = False
            self._start_detection(scene_study, scene_study.study.current_scan, "Finding nodules", self._on_searched)
        elif self._is_prior_search_pending and priors:
            self._is_prior_search_pending = False
            self._start_detection(
                scene_study, priors[0], "Searching the prior for resolved nodules", self._on_prior_searched
            )

    def cancel_pending_search(self) -> None:
        self._is_search_pending = False

    def restart_matching(self) -> None:
        """Cancel the running search. The next assessment searches for every missing observation."""
        self._model.tasks.cancel_tasks("match")
        self._searched_pairs.clear()

    def _on_searched(self, count: int) -> None:
        self._model.notice = _DETECTED if count else _NOTHING_DETECTED
        self._is_prior_search_pending = True
        if count:
            self._model.review.select_first_on_update()

    def _on_prior_searched(self, count: int) -> None:
        if count:
            self._model.notice = _DETECTED

    def _start_detection(
        self, scene_study: SceneStudy, scan: Scan, description: str, on_finished: Callable[[int], None]
    ) -> None:
        """Store each detection that is not a known or a rejected nodule. `on_finished` receives their number."""
        known, options = list(scene_study.tracks.values()), self._model.engine_options
        # A detection that cannot be assessed has no mask to overlap, so its position identifies it.
        known_points = {observation.point_lps for track in known for observation in track.observations.values()}

        def detect_nodules(progress: Progress) -> Iterator[NoduleTrack | int]:
            detected = detect_tracks(
                scan, known, progress=lambda _, fraction: progress(description, fraction), **options
            )
            tracks = [track for track in detected if track.observations[scan.id].point_lps not in known_points]
            yield from tracks
            yield len(tracks)

        def on_result(result: NoduleTrack | int) -> None:
            if isinstance(result, NoduleTrack):
                self._store_detection(scene_study, scan, result)
            else:
                self._model.tasks.cancel_tasks("detect")  # the next assessment must not find it still running
                on_finished(result)
                self._model.invalidate_assessment()

        self._model.start_task("detect", description, detect_nodules, on_result, is_long=True)

    def _start_matching(self, scene_study: SceneStudy) -> None:
        """Search each scan, once, for the tracks that have no observation on it."""
        model, study, options = self._model, scene_study.study, self._model.engine_options
        pairs = {(track.id, entry.scan.id) for track in study.tracks for entry in study.scans}
        missing_pairs = pairs - set(scene_study.records)
        self._searched_pairs &= missing_pairs
        if missing_pairs <= self._searched_pairs or model.tasks.is_running("match"):
            return
        self._searched_pairs |= missing_pairs

        def match_nodules(progress: Progress) -> Iterator[NoduleTrack]:
            tracks = build_tracks(study, progress=progress, **options).tracks
            yield from (track for track in tracks if track not in study.tracks)

        def on_end(error: Exception | None) -> None:
            if error:
                model.notice = f"{MATCHING_FAILED} {format_error_message(error)}"
            model.invalidate_assessment()  # nodules may have been added in the meantime

        on_result = partial(self._store_track, scene_study)
        model.tasks.start_task(
            "match", "Matching nodules between scans", match_nodules, on_result, on_end, is_long=True
        )

    def _store_detection(self, scene_study: SceneStudy, scan: Scan, track: NoduleTrack) -> None:
        """The reader may have segmented nodules during the search. One of them can be this one, or have its name."""
        volume, nodule = scene_study.volumes[scan.id], track.get_nodule(scan.id)
        used_names = [known.name for known in scene_study.tracks.values()]
        for record in read_record(volume).observations if volume.GetScene() else ():
            segment = record.segment.get_segment() if record.segment else None
            if (record.track_id, scan.id) in scene_study.records or (record.segment and segment is None):
                continue
            point = record.point_lps if record.source == "reader" else None
            if nodule and point and contains_point(get_tight_mask(nodule), point):
                return
            used_names.append(segment.GetName() if segment else record.name)
        self._store_track(scene_study, replace(track, name=make_unused_name(used_names)))

    def _store_track(self, scene_study: SceneStudy, track: NoduleTrack) -> None:
        if all(volume.GetScene() for volume in scene_study.volumes.values()):
            with TrackStore(scene_study) as store:
                store.store_track(track)
            self._model.invalidate_assessment(is_debounced=True)
