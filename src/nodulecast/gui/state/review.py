"""The selected nodule, and the reader's decisions about it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from nodulecast.assessment.results import MeasuredObservation, NoduleAssessment
from nodulecast.data.track import NoduleObservation, NoduleTrack
from nodulecast.gui.state.rows import NoduleRow, list_unconfirmed_matches
from nodulecast.mrml.segment_reading import SegmentReference
from nodulecast.mrml.track_store import TrackStore

if TYPE_CHECKING:
    from nodulecast.gui.state.study_model import StudyModel


class Review:
    """Part of `StudyModel`. A command that arrives while the model is stale acts on the rows that were shown last.

    Attributes:
        compared_scan_id: the scan that is shown beside the current one.
        edited_scan_id: the scan whose observation is corrected: the current or the compared one.
    """

    def __init__(self, model: StudyModel) -> None:
        self._model = model
        self.track_id: str | None = None
        self.compared_scan_id: str | None = None
        self.edited_scan_id: str | None = None
        self._selects_first = False
        self._decided_ids: set[str] = set()

    @property
    def row(self) -> NoduleRow | None:
        return next((row for row in self._model.rows if row.track_id == self.track_id), None)

    @property
    def assessment(self) -> NoduleAssessment | None:
        return self.row.assessment if self.row else None

    @property
    def track(self) -> NoduleTrack | None:
        scene_study = self._model.scene_study
        return scene_study.tracks.get(self.track_id or "") if scene_study else None

    @property
    def unconfirmed_matches(self) -> list[tuple[str, str]]:
        scene_study = self._model.scene_study
        return list_unconfirmed_matches(scene_study, self._model.last_rows) if scene_study else []

    def get_measured_observation(self, scan_id: str | None) -> MeasuredObservation | None:
        """Get the selected nodule's values on a scan."""
        if (assessment := self.assessment) is None:
            return None
        priors = [comparison.prior for comparison in assessment.comparisons if comparison.prior]
        observations = [assessment.current, *priors, *assessment.later]
        return next((measured for measured in observations if measured.observation.scan_id == scan_id), None)

    def find_segment_scan_id(self, segment: SegmentReference) -> str | None:
        """Find the scan on which `segment` holds the selected nodule."""
        records = self._model.scene_study.records if self._model.scene_study else {}
        keys = (key for key, record in records.items() if record.segment == segment)
        return next((scan_id for track_id, scan_id in keys if track_id == self.track_id), None)

    def select_track(self, track_id: str | None) -> None:
        self._selects_first = False
        self._set_track(track_id)
        self._model.notify_listeners()

    def select_segment(self, segment: SegmentReference) -> None:
        """Select a segment's largest nodule, now or as soon as the segment is assessed."""
        scene_study = self._model.scene_study
        track_ids = scene_study.list_segment_tracks(segment) if scene_study else []
        if self.track_id not in track_ids:
            self._selects_first = False
            self._set_track(next(iter(track_ids), None))
            self._store_selected_segment(segment, 0)
            self._model.notify_listeners()

    def select_compared_scan(self, scan_id: str) -> None:
        if self.edited_scan_id == self.compared_scan_id:
            self.edited_scan_id = scan_id
        self.compared_scan_id = scan_id
        self._model.notify_listeners()

    def select_edited_scan(self, *, is_compared: bool) -> None:
        if scene_study := self._model.scene_study:
            self.edited_scan_id = self.compared_scan_id if is_compared else scene_study.current_scan_id
            self._model.notify_listeners()

    def step_selection(self, row_count: int) -> None:
        track_ids = [row.track_id for row in self._model.last_rows]
        if self.track_id in track_ids:
            self.select_track(track_ids[(track_ids.index(self.track_id) + row_count) % len(track_ids)])

    def select_first_on_update(self) -> None:
        """Select the first candidate of the next assessment; without one, the nodule that decides management."""
        self._selects_first = True

    def restore_selection(self) -> None:
        """Follow the selection into a new assessment: by track ID, else by the segment that the scene names."""
        model, parameters = self._model, self._model.parameters
        scene_study, track_ids = model.scene_study, [row.track_id for row in model.last_rows]
        self._decided_ids.clear()
        if scene_study is None:
            return
        candidates = [row.track_id for row in model.last_rows if row.is_candidate]
        if self._selects_first and track_ids:
            self._set_track(candidates[0] if candidates else track_ids[0])
        elif self.track_id not in track_ids:
            segment = SegmentReference(parameters.get_node("segmentation"), parameters.get_text("segmentId"))
            in_segment = scene_study.list_segment_tracks(segment)[int(parameters.get_text("part") or 0) :]
            self._set_track(next((track_id for track_id in [*in_segment, *track_ids] if track_id in track_ids), None))
        else:
            self._set_track(self.track_id)
        self._selects_first = False

    def accept_nodule(self, *, includes_comparison: bool) -> None:
        """Confirm what is shown of the selected row, and go to the next one that needs review.

        That is the detection, the density, the spiculation and the lobe; and, if `includes_comparison`, its match or
        its absence on the compared scan.
        """
        scene_study, track, row = self._model.scene_study, self.track, self._get_last_row()
        if scene_study is None or track is None or row is None:
            return
        scan_id = scene_study.current_scan_id
        with TrackStore(scene_study) as store:
            store.set_inclusion(track.id, "included")
            for reviewed_id in (scan_id, self.compared_scan_id) if includes_comparison else (scan_id,):
                observation = track.observations.get(reviewed_id or "")
                if observation and observation.status in ("present", "absent"):
                    store.accept_observation(track.id, observation.scan_id)
            if (nodule := row.assessment) and (record := store.get_record(track.id, scan_id)):
                # Stored as the reader's own values, so that other weights cannot change what was confirmed.
                reading = nodule.guideline_input
                shown = {"density": reading.density, "spiculated": reading.spiculated, "lobe": nodule.location.lobe}
                store.update_observation(
                    track.id, scan_id, corrections={**shown, **record.corrections, "confirmed": True}
                )
        other_scan_ids = [other for other in row.review_scan_ids if other not in (scan_id, self.compared_scan_id)]
        if includes_comparison and other_scan_ids:
            self.select_compared_scan(other_scan_ids[0])
            self._model.finish_command()
        else:
            self._advance_selection({track.id})

    def reject_nodules(self, track_ids: list[str]) -> None:
        """State that these tracks are not nodules. Their segments stay in the scene, and Accept restores them."""
        if self._model.scene_study and track_ids:
            with TrackStore(self._model.scene_study) as store:
                for track_id in track_ids:
                    store.set_inclusion(track_id, "rejected")
            self._advance_selection(set(track_ids))

    def reject_remaining_candidates(self) -> None:
        """Reject every detection that the reader has not accepted. The match of a prior's nodule is not one."""
        rows = [row for row in self._model.last_rows if row.is_detection and row.track_id not in self._decided_ids]
        self.reject_nodules([row.track_id for row in rows])

    def set_included(self, track_id: str, is_included: bool) -> None:
        """An excluded nodule is named in the report as not assessed, which withholds the exam's category."""
        if self._model.scene_study:
            with TrackStore(self._model.scene_study) as store:
                store.set_inclusion(track_id, "included" if is_included else "excluded")
            self._model.finish_command()

    def confirm_matches(self) -> None:
        if self._model.scene_study:
            with TrackStore(self._model.scene_study) as store:
                for track_id, scan_id in self.unconfirmed_matches:
                    store.accept_observation(track_id, scan_id)
            self._model.finish_command()

    def mark_absent(self) -> None:
        """State that the nodule is not on the compared scan; for a prior's nodule, not on the current scan."""
        scene_study, track = self._model.scene_study, self.track
        if scene_study is None or track is None or self.compared_scan_id is None:
            return
        current = track.observations.get(scene_study.current_scan_id)
        is_from_other_scan = current is None or current.source == "match" or current.status == "absent"
        scan_id = scene_study.current_scan_id if is_from_other_scan else self.compared_scan_id
        point = track.observations[scan_id].point_lps if scan_id in track.observations else None
        with TrackStore(scene_study) as store:
            store.add_observation(track.id, track.name, NoduleObservation(scan_id, "absent", point_lps=point))
        self._model.finish_command()

    def _get_last_row(self) -> NoduleRow | None:
        return next((row for row in self._model.last_rows if row.track_id == self.track_id), None)

    def _advance_selection(self, decided_ids: set[str]) -> None:
        """Select the next row that needs review; after the last one, the nodule that decides management."""
        self._decided_ids |= decided_ids
        rows, row = self._model.last_rows, self._get_last_row()
        start = rows.index(row) if row else 0
        undecided = [row for row in rows[start:] + rows[:start] if row.track_id not in self._decided_ids]
        if next_row := next((row for row in undecided if row.review_scan_ids), None):
            self._set_track(next_row.track_id)
        else:
            self.select_first_on_update()
        self._model.finish_command()

    def _set_track(self, track_id: str | None) -> None:
        is_changed, self.track_id = track_id != self.track_id, track_id
        scene_study, row = self._model.scene_study, self._get_last_row()
        if scene_study is None:
            return
        other_ids = [entry.scan.id for entry in scene_study.list_other_scans()]
        if is_changed or self.compared_scan_id not in other_ids:
            review_ids = [scan_id for scan_id in row.review_scan_ids if scan_id in other_ids] if row else []
            self.compared_scan_id = next(iter(review_ids or other_ids), None)
        if is_changed or self.edited_scan_id not in (scene_study.current_scan_id, self.compared_scan_id or ""):
            self.edited_scan_id = scene_study.current_scan_id
        record = scene_study.records.get((track_id or "", scene_study.current_scan_id))
        if record and record.segment:
            self._store_selected_segment(
                record.segment, scene_study.list_segment_tracks(record.segment).index(record.track_id)
            )

    def _store_selected_segment(self, segment: SegmentReference, part_index: int) -> None:
        self._model.parameters.set_node("segmentation", segment.segmentation)
        self._model.parameters.set_text("segmentId", segment.segment_id)
        self._model.parameters.set_text("part", part_index)
