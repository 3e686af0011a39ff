"""Adding a nodule with one click, and editing the selected nodule's mask."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import slicer

from nodulecast.assessment.overlap import contains_point, get_tight_mask
from nodulecast.assessment.progress import Progress
from nodulecast.assessment.scan_tracks import make_unused_name, observe_mask
from nodulecast.data.track import NoduleObservation, make_track_id, to_point
from nodulecast.errors import InputError
from nodulecast.gui.state import mask_jobs
from nodulecast.imaging.volume import Array, Volume
from nodulecast.models.segmentation.resizing import resize_mask
from nodulecast.mrml.nodes import VolumeNode, list_segment_names
from nodulecast.mrml.scene_study import SceneStudy
from nodulecast.mrml.segment_reading import SegmentReference, get_layer_stamp
from nodulecast.mrml.segment_writing import copy_labelmap, replace_segment_part, set_labelmap, set_segment_mask
from nodulecast.mrml.track_store import TrackStore

if TYPE_CHECKING:
    from nodulecast.gui.state.study_model import StudyModel

# A click on the current scan this near to where a prior's nodule is expected is that nodule.
_EXPECTED_POSITION_MM = 25.0


@dataclass
class _MaskEdit:
    """Consecutive edits of one nodule's mask.

    Attributes:
        stamp: of the segment after the last of them; another value means that something else has edited it.
        resize_base: the mask that `resize_steps` counts from, so that Grow undoes Shrink exactly.
    """

    track_id: str
    scan_id: str
    segment: SegmentReference
    mask: Volume
    resize_base: Volume
    stamp: tuple[object, ...]
    resize_steps: int = 0
    original: slicer.vtkOrientedImageData | None = None

    @property
    def is_current(self) -> bool:
        return self.segment.exists and get_layer_stamp(self.segment) == self.stamp


class NoduleEditor:
    """Part of `StudyModel`."""

    def __init__(self, model: StudyModel) -> None:
        self._model = model
        self._edit: _MaskEdit | None = None
        self._add_refused_click: Callable[[], None] | None = None

    @property
    def has_refused_mask(self) -> bool:
        """Whether the last click was refused as a vessel."""
        return self._add_refused_click is not None and self._model.notice == mask_jobs.VESSEL_NOTICE

    @property
    def can_revert(self) -> bool:
        edit = self._edit
        return bool(edit and edit.original and edit.track_id == self._model.review.track_id and edit.is_current)

    def add_nodule_at(self, volume: VolumeNode, point_lps: Array) -> None:
        """Segment a new nodule on the current scan, or the selected nodule on a scan where it was not found."""
        model, scene_study = self._model, self._model.scene_study
        scan_id = scene_study.get_scan_id(volume) if scene_study else None
        if scene_study is None or scan_id is None:
            model.show_notice("That view does not show one of this patient's scans; click in one that does.")
            return
        track_id = self._find_target_track(scene_study, scan_id, point_lps)
        if track_id is None and scan_id != scene_study.current_scan_id:
            model.show_notice("Select a nodule first, and then click it on the other scan.")
            return
        masks = {key: mask for key, mask in mask_jobs.get_nodule_masks(scene_study, scan_id).items() if key != track_id}
        if clicked_id := next((key for key, mask in masks.items() if contains_point(mask, to_point(point_lps))), None):
            self._on_known_nodule_clicked(scene_study, clicked_id, track_id)
            return
        scan, options = scene_study.study.get_scan(scan_id).scan, model.engine_options

        def segment_nodule(_progress: Progress) -> Iterator[tuple[NoduleObservation, bool]]:
            mask, is_nodule = mask_jobs.segment_click(scan.volume, point_lps, list(masks.values()), options)
            observation = observe_mask(scan, mask)
            if observation.nodule is None:
                raise InputError(observation.reason)
            yield observation, is_nodule

        def on_result(result: tuple[NoduleObservation, bool]) -> None:
            observation, is_nodule = result
            if is_nodule:
                self._store_click(track_id, observation)
            else:
                self._add_refused_click = partial(self._store_click, track_id, observation)
                model.notice = mask_jobs.VESSEL_NOTICE

        model.notice = ""
        model.start_task("edit", "Segmenting", segment_nodule, on_result)

    def add_refused_mask(self) -> None:
        """Add the mask that was refused as a vessel."""
        if self._add_refused_click and self.has_refused_mask:
            self._add_refused_click()

    def refine_nodule_at(self, volume: VolumeNode, point_lps: Array) -> None:
        """Cut from the selected nodule at a point inside it, or add to it at a point beside it."""
        scene_study, options = self._model.scene_study, self._model.engine_options
        if edit := self._begin_edit(scene_study.get_scan_id(volume) if scene_study else None):
            mask = edit.mask
            self._start_edit(edit, lambda ct, excluded: mask_jobs.refine_click(ct, mask, point_lps, excluded, options))

    def resize_nodule(self, step_count: int) -> None:
        """Grow the selected nodule on the edited scan by `step_count` steps of 12%; shrink it if that is negative."""
        if edit := self._begin_edit(self._model.review.edited_scan_id):
            edit.resize_steps = mask_jobs.limit_resize_steps(edit.resize_steps + step_count)
            base, ratio = edit.resize_base, mask_jobs.RESIZE_STEP**edit.resize_steps
            self._start_edit(edit, lambda ct, excluded: resize_mask(ct, base, ratio, excluded=excluded), is_resize=True)

    def revert_edits(self) -> None:
        """Restore the mask as it was before the consecutive edits."""
        if self._edit and self.can_revert:
            edit, self._edit = self._edit, None
            set_labelmap(edit.segment, edit.original)
            self._model.invalidate_assessment()

    def _find_target_track(self, scene_study: SceneStudy, scan_id: str, point_lps: Array) -> str | None:
        """Find the track that a click belongs to; None for a new nodule."""
        track = self._model.review.track
        if track is None or scan_id != scene_study.current_scan_id:
            return track.id if track else None
        observation = track.observations.get(scan_id)
        if observation is None or observation.status not in ("absent", "unconfirmed"):
            return None
        distance_mm = np.linalg.norm(point_lps - (observation.point_lps or point_lps))
        return track.id if distance_mm <= _EXPECTED_POSITION_MM else None

    def _on_known_nodule_clicked(self, scene_study: SceneStudy, clicked_id: str, target_id: str | None) -> None:
        """Join the two tracks if they have no scan in common; else select the nodule that was clicked."""
        clicked = scene_study.tracks[clicked_id]
        target = scene_study.tracks.get(target_id or "")
        if target and not any(
            target.get_nodule(scan_id) and clicked.get_nodule(scan_id) for scan_id in scene_study.volumes
        ):
            older, newer = (target, clicked) if clicked.get_nodule(scene_study.current_scan_id) else (clicked, target)
            with TrackStore(scene_study) as store:
                store.merge_tracks(newer.id, older.id)
            self._model.review.select_track(older.id)
            self._model.invalidate_assessment()
        else:
            self._model.notice = f"That point is in '{clicked.name}', which is now selected."
            self._model.review.select_track(clicked_id)

    def _store_click(self, track_id: str | None, observation: NoduleObservation) -> None:
        model, self._add_refused_click = self._model, None
        if (scene_study := model.scene_study) is None:
            return
        track = scene_study.tracks.get(track_id or "")
        name = track.name if track else make_unused_name(list_segment_names(model.scene))
        track_id = track.id if track else make_track_id()
        with TrackStore(scene_study) as store:
            store.add_observation(track_id, name, observation)
        model.finish_command()
        model.review.select_track(track_id)

    def _begin_edit(self, scan_id: str | None) -> _MaskEdit | None:
        model, track, edit = self._model, self._model.review.track, self._edit
        if edit and track and (edit.track_id, edit.scan_id) == (track.id, scan_id) and edit.is_current:
            return edit
        if model.is_stale or model.scene_study is None:
            return None
        nodule = track.get_nodule(scan_id or "") if track else None
        record = model.scene_study.records.get((track.id, scan_id or "")) if track else None
        if nodule is None or scan_id is None or record is None or record.segment is None:
            model.show_notice("The selected row has no usable mask on that scan; correct it in the Segment Editor.")
            return None
        mask = get_tight_mask(nodule)
        self._edit = _MaskEdit(record.track_id, scan_id, record.segment, mask, mask, get_layer_stamp(record.segment))
        return self._edit

    def _start_edit(
        self, edit: _MaskEdit, compute_mask: Callable[[Volume, list[Volume]], Volume], *, is_resize: bool = False
    ) -> None:
        model, scene_study = self._model, self._model.scene_study
        assert scene_study is not None
        ct, masks = (
            scene_study.study.get_scan(edit.scan_id).scan.volume,
            mask_jobs.get_nodule_masks(scene_study, edit.scan_id),
        )
        excluded = [mask for track_id, mask in masks.items() if track_id != edit.track_id]

        def edit_mask(_progress: Progress) -> Iterator[Volume]:
            yield compute_mask(ct, excluded)

        def write_mask(mask: Volume) -> None:
            if not edit.is_current:
                return
            try:
                edit.original = edit.original or copy_labelmap(edit.segment)
            except InputError as error:
                model.notice = str(error)
                return
            if edit.segment in scene_study.shared_segments:
                replace_segment_part(edit.segment, edit.mask, mask)
            else:
                set_segment_mask(edit.segment, mask)
            # The stored position follows the mask, so that a large cut cannot separate it from its track.
            centre = to_point(mask.to_points(np.argwhere(mask.array).mean(axis=0)))
            with TrackStore(scene_study) as store:
                store.update_observation(edit.track_id, edit.scan_id, point_lps=centre)
            edit.mask, edit.stamp = mask, get_layer_stamp(edit.segment)
            if not is_resize:
                edit.resize_base, edit.resize_steps = mask, 0
            model.invalidate_assessment()

        model.notice = ""
        model.start_task("edit", "Editing the mask", edit_mask, write_mask)
