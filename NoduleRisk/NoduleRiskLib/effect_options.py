"""The Lung nodule effect: a click segments, a Ctrl+click adds or cuts, and the options show the scores."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from nodulecast.assessment.progress import Progress
from nodulecast.assessment.scan_tracks import make_unused_name
from nodulecast.errors import InputError
from nodulecast.gui import installer
from nodulecast.gui.session import get_model, load_engine
from nodulecast.gui.state import mask_jobs
from nodulecast.gui.state.mask_jobs import SegmentContext
from nodulecast.gui.state.messages import format_error_message
from nodulecast.gui.state.review_text import format_measurements, format_row_caution
from nodulecast.gui.widgets.forms import load_form, set_label_text
from nodulecast.gui.widgets.score_bars import ScoreBars
from nodulecast.imaging.volume import Array, Volume
from nodulecast.models.segmentation.resizing import resize_mask
from nodulecast.mrml.geometry import RAS_FROM_LPS
from nodulecast.mrml.nodes import list_segment_names
from nodulecast.mrml.segment_reading import SegmentReference, get_layer_stamp
from nodulecast.mrml.segment_writing import make_labelmap
from nodulecast.mrml.snapshot import SceneCapturer


class EffectOptions:
    """Masks are written through the editor, so that its undo and masking settings apply."""

    def __init__(self, effect: Any) -> None:
        self._effect, self._model, self._capturer = effect, get_model(), SceneCapturer()
        self._add_refused_click: Callable[[], None] | None = None
        # The mask that consecutive resizes start from, their step count, and the segment's stamp after the last one.
        self._resize_base: Volume | None = None
        self._resize_steps = 0
        self._resize_stamp: tuple[object, ...] = ()
        self.widget, self.ui = load_form(Path(__file__).parents[1] / "Resources" / "UI" / "LungNoduleEffect.ui")
        self.score_bars = ScoreBars()
        ui = self.ui
        ui.scoreSlot.addWidget(self.score_bars)
        ui.shrink.clicked.connect(lambda: self._resize_segment(-1))
        ui.grow.clicked.connect(lambda: self._resize_segment(1))
        ui.addAnyway.clicked.connect(lambda: self._add_refused_click and self._add_refused_click())
        ui.openRisk.clicked.connect(lambda: slicer.util.selectModule("NoduleRisk"))
        ui.openFollowUp.clicked.connect(lambda: slicer.util.selectModule("NoduleFollowUp"))

    def activate(self) -> None:
        self._show_message("")
        self._model.add_listener(self._update_widget)
        self.follow_editor()

    def deactivate(self) -> None:
        self._model.tasks.cancel_tasks("effect")
        self._model.remove_listener(self._update_widget)
        self._capturer, self._resize_base, self._resize_stamp = SceneCapturer(), None, ()
        self._show_message("")
        self.ui.summary.text = ""
        self.score_bars.setScores(None)

    def follow_editor(self) -> None:
        """Select the editor's segment in the modules, and its source volume unless that is a compared scan."""
        volume, segment = self._effect.parameterSetNode().GetSourceVolumeNode(), self._get_segment()
        if volume and not self._model.is_in_study(volume):
            self._model.select_volume(volume)
        if segment:
            self._model.review.select_segment(segment)
        self._update_widget()

    def handle_click(self, point_ras: Array, shown_volume_id: str | None, *, is_refinement: bool) -> None:
        volume = self._effect.parameterSetNode().GetSourceVolumeNode()
        if volume is None or volume.GetID() != shown_volume_id:
            self._show_message("That view does not show the source volume; click in one that does.")
            return
        point, options = np.asarray(point_ras) * RAS_FROM_LPS, self._model.engine_options

        def refine_mask(context: SegmentContext) -> Callable[[], None]:
            mask = mask_jobs.refine_click(context.ct, context.require_mask(), point, context.other_masks, options)
            return partial(self._write_mask, mask)

        def segment_nodule(context: SegmentContext) -> Callable[[], None]:
            mask, is_nodule = mask_jobs.segment_click(context.ct, point, context.nodule_sized_masks, options)
            add_mask = partial(self._add_mask, mask, is_segment_empty=context.mask is None)
            return add_mask if is_nodule else partial(self._show_message, mask_jobs.VESSEL_NOTICE, add_mask)

        self._start_job(refine_mask if is_refinement else segment_nodule)

    def _resize_segment(self, step_count: int) -> None:
        segment = self._get_segment()
        if segment is None:
            return
        if (segment, get_layer_stamp(segment)) != self._resize_stamp:
            self._resize_base, self._resize_steps = None, 0
            self._resize_stamp = segment, get_layer_stamp(segment)
        self._resize_steps = mask_jobs.limit_resize_steps(self._resize_steps + step_count)
        stored_base, ratio = self._resize_base, mask_jobs.RESIZE_STEP**self._resize_steps

        def write_resized(base: Volume, mask: Volume) -> None:
            self._write_mask(mask)
            self._resize_base, self._resize_stamp = base, (segment, get_layer_stamp(segment))

        def resize_segment(context: SegmentContext) -> Callable[[], None]:
            base = stored_base or context.require_mask()
            return partial(write_resized, base, resize_mask(context.ct, base, ratio, excluded=context.other_masks))

        self._start_job(resize_segment)

    def _start_job(self, compute: Callable[[SegmentContext], Callable[[], None]]) -> None:
        """`compute` runs in the background, and returns what is left to do on the main thread."""
        editor, segment = self._effect.parameterSetNode(), self._get_segment()
        segmentation, stamp = editor.GetSegmentationNode(), segment and get_layer_stamp(segment)
        try:
            installer.ensure_packages()
            snapshot = self._capturer.capture_scans(editor.GetSourceVolumeNode(), segmentation)[0]
        except InputError as error:
            self._show_message(str(error))
            return

        def run_job(_progress: Progress) -> Iterator[Callable[[], None]]:
            load_engine()
            yield compute(mask_jobs.build_segment_context(snapshot, segmentation, segment))

        def finish_job(write_result: Callable[[], None]) -> None:
            self._show_message("")
            is_same_segment = editor.GetSegmentationNode() is segmentation and self._get_segment() == segment
            if is_same_segment and (segment and get_layer_stamp(segment)) == stamp:
                write_result()

        def on_end(error: Exception | None) -> None:
            if error:
                self._show_message(format_error_message(error))

        self._show_message("Segmenting...")
        self._model.tasks.cancel_tasks("effect")
        self._model.tasks.start_task("effect", "Segmenting", run_job, finish_job, on_end)

    def _add_mask(self, mask: Volume, *, is_segment_empty: bool) -> None:
        """Write `mask` to the selected segment if that is empty, and else to a new one."""
        editor = self._effect.parameterSetNode()
        self._show_message("")
        self._effect.saveStateForUndo()
        if not (is_segment_empty and self._get_segment()):
            name = make_unused_name(list_segment_names(slicer.mrmlScene))
            editor.SetSelectedSegmentID(editor.GetSegmentationNode().GetSegmentation().AddEmptySegment("", name))
        self._write_mask(mask, is_undo_saved=True)

    def _write_mask(self, mask: Volume, *, is_undo_saved: bool = False) -> None:
        if not is_undo_saved:
            self._effect.saveStateForUndo()
        labelmap = make_labelmap(self._effect.parameterSetNode().GetSegmentationNode(), mask)
        on_grid = slicer.vtkOrientedImageData()
        resample = slicer.vtkOrientedImageDataResample.ResampleOrientedImageToReferenceOrientedImage
        resample(labelmap, self._effect.referenceGeometryImage(), on_grid)
        self._effect.modifySelectedSegmentByLabelmap(
            on_grid, slicer.qSlicerSegmentEditorAbstractEffect.ModificationModeSet
        )
        self.follow_editor()

    def _get_segment(self) -> SegmentReference | None:
        editor = self._effect.parameterSetNode()
        segmentation, segment_id = editor.GetSegmentationNode(), editor.GetSelectedSegmentID()
        segment = SegmentReference(segmentation, segment_id) if segmentation and segment_id else None
        return segment if segment and segment.exists else None

    def _show_message(self, text: str, add_refused_click: Callable[[], None] | None = None) -> None:
        self._add_refused_click, self.ui.addAnyway.visible = add_refused_click, add_refused_click is not None
        set_label_text(self.ui.message, text)

    def _update_widget(self) -> None:
        model, segment = self._model, self._get_segment() if self._effect.parameterSetNode() else None
        scan_id = model.review.find_segment_scan_id(segment) if segment else None
        row, measured = model.review.row, model.review.get_measured_observation(scan_id)
        sentences = [model.error, format_measurements(measured) if measured else ""]
        set_label_text(
            self.ui.summary, " ".join([*sentences, format_row_caution(row) if row and scan_id else ""]).strip()
        )
        self.score_bars.setScores(measured.scores if measured else None)
        self.ui.shrink.enabled = self.ui.grow.enabled = segment is not None
