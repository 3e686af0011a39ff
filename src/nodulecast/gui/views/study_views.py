"""Keeping the views on the selected nodule, with each scan's segments in that scan's views only."""

from collections.abc import Callable
from itertools import product

import numpy as np
import slicer

from nodulecast.data.track import NoduleTrack
from nodulecast.gui.state.study_model import StudyModel
from nodulecast.gui.views import navigation
from nodulecast.gui.views.comparison_view import ComparisonView
from nodulecast.imaging.volume import Array
from nodulecast.mrml.display_overrides import DisplayOverrides
from nodulecast.mrml.geometry import RAS_FROM_LPS
from nodulecast.mrml.nodes import SegmentationNode, VolumeNode, holds_suggestions, list_scans, list_segmentations
from nodulecast.mrml.records import read_records
from nodulecast.mrml.scene_study import SceneStudy
from nodulecast.mrml.segment_reading import list_segments
from nodulecast.mrml.segment_writing import add_hidden_display_node
from nodulecast.mrml.snapshot import find_segmentation_scan, list_scan_segmentations


class StudyViews:
    """Every change to a display property of the user's nodes ends with `clear_views`."""

    def __init__(self, model: StudyModel, *, has_comparison: bool) -> None:
        self.comparison = ComparisonView()
        self._model, self._has_comparison = model, has_comparison
        self._overrides = DisplayOverrides()
        self._shown_scans: tuple[VolumeNode | None, ...] = ()
        self._centred_track_id: str | None = None
        self._link: tuple[object, ...] | None = None

    def list_update_steps(self) -> list[Callable[[], None]]:
        return [self._show_current_scan, self._show_compared_scan, self._route_segmentations, self._follow_selection]

    def centre_again(self) -> None:
        """Return the views to the selected nodule, and restore the comparison layout."""
        self._centred_track_id = self._link = None
        if not self.comparison.is_visible:
            self.comparison.close_view()
        self._model.notify_listeners()

    def clear_views(self) -> None:
        self.comparison.close_view()
        self._overrides.restore_properties()
        self._shown_scans = ()
        self._centred_track_id = self._link = None

    def _show_current_scan(self) -> None:
        model = self._model
        # Loading a scan puts it into the views, where the current scan's results would be misread as its own.
        scans = (model.volume, *list_scans(model.scene))
        if scans != self._shown_scans:
            self.clear_views()
            self._shown_scans = scans
            if model.volume is not None:
                navigation.show_scan(model.volume)
                for view, name in product(navigation.list_3d_views(), ("BoxVisible", "AxisLabelsVisible")):
                    self._overrides.set_property(view.mrmlViewNode(), name, 0)

    def _show_compared_scan(self) -> None:
        scene_study, scan_id = self._model.scene_study, self._model.review.compared_scan_id
        if self._model.is_stale or not self._has_comparison:
            return
        if scene_study is None or scan_id is None:
            self.comparison.close_view()
        elif scene_study.volumes[scan_id] is not self.comparison.volume:
            is_prior = (scene_study.study.get_scan(scan_id).days or 0) < 0
            self.comparison.show_scan(scene_study.volumes[scan_id], "Prior" if is_prior else "Later")
            self._centred_track_id = self._link = None

    def _follow_selection(self) -> None:
        scene_study, track = self._model.scene_study, self._model.review.track
        if self._model.is_stale or scene_study is None:
            return
        if track and track.id != self._centred_track_id:
            self._centre_views(scene_study, track)
        self._link_views(scene_study, track)

    def _centre_views(self, scene_study: SceneStudy, track: NoduleTrack) -> None:
        self.comparison.unlink_views()
        self._link = None
        point = _find_position(track, scene_study.current_scan_id)
        if point is not None:
            nodule = track.get_nodule(scene_study.current_scan_id)
            navigation.centre_slice_views(point, nodule.radius_mm if nodule else 0)
            self._centred_track_id = track.id

    def _link_views(self, scene_study: SceneStudy, track: NoduleTrack | None) -> None:
        scan_id, widget = self._model.review.compared_scan_id, self.comparison.widget
        if track is None or scan_id is None or widget is None:
            return
        point, other_point = (_find_position(track, key) for key in (scene_study.current_scan_id, scan_id))
        observation = track.observations.get(scan_id)
        link = (track.id, scan_id, observation and observation.status, str(other_point), point is None)
        if link == self._link:
            return
        self._link = link
        self.comparison.unlink_views()
        if other_point is not None and point is not None:
            self.comparison.link_views(other_point - point)
            if observation and observation.status == "unconfirmed":
                self.comparison.unlink_views()  # the position is an estimate, from which the reader has to scroll
        elif other_point is not None:
            widget.mrmlSliceNode().JumpSliceByCentering(*(other_point * RAS_FROM_LPS))

    def _route_segmentations(self) -> None:
        """A segment means nothing at its coordinates on another scan. A fill would hide the nodule's attenuation."""
        if self._model.is_stale or (scene_study := self._model.scene_study) is None:
            return
        records, widget = read_records(slicer.mrmlScene), self.comparison.widget
        with_nodules = {record.segment.segmentation for record in scene_study.records.values() if record.segment}
        volumes = filter(None, (self._model.volume, self.comparison.volume))
        shown = [node for volume in volumes for node in list_scan_segmentations(volume, records)]
        for segmentation in list_segmentations(slicer.mrmlScene):
            volume, display = find_segmentation_scan(segmentation, records), segmentation.GetDisplayNode()
            is_current = volume is self._model.volume
            is_shown = segmentation in shown
            if volume is None or (display is None and not (is_shown and holds_suggestions(segmentation))):
                continue
            display = display or add_hidden_display_node(slicer.mrmlScene)
            with slicer.util.NodeModify(display):
                if widget and is_shown:
                    view_ids = navigation.list_current_view_ids() if is_current else [widget.mrmlSliceNode().GetID()]
                    self._overrides.set_property(display, "ViewNodeIDs", view_ids)
                if not is_shown:
                    self._overrides.set_property(display, "Visibility", False)
                elif segmentation in with_nodules:
                    self._overrides.set_property(display, "Visibility", True)
                    self._overrides.set_property(display, "Visibility2DFill", False)
            if segmentation.GetDisplayNode() is None:
                # After `ViewNodeIDs` is set, so that the other views build no pipelines for it.
                segmentation.SetAndObserveDisplayNodeID(display.GetID())
            if is_shown and holds_suggestions(segmentation):
                self._hide_unused_suggestions(scene_study, segmentation)

    def _hide_unused_suggestions(self, scene_study: SceneStudy, segmentation: SegmentationNode) -> None:
        used = {
            record.segment
            for (track_id, _), record in scene_study.records.items()
            if track_id == self._model.review.track_id or not scene_study.is_rejected(track_id)
        }
        display = segmentation.GetDisplayNode()
        with slicer.util.NodeModify(display):
            for segment in list_segments(segmentation):
                if display.GetSegmentVisibility(segment.segment_id) != (segment in used):
                    display.SetSegmentVisibility(segment.segment_id, segment in used)


def _find_position(track: NoduleTrack, scan_id: str) -> Array | None:
    """Find the LPS point at which a scan shows the nodule, or would show it."""
    if nodule := track.get_nodule(scan_id):
        return navigation.compute_view_centre(nodule)
    observation = track.observations.get(scan_id)
    return np.array(observation.point_lps) if observation and observation.point_lps else None
