"""The selected nodule: its match, the tools for its mask, and the reader's corrections."""

from functools import partial
from typing import Any

import qt

from nodulecast.assessment.results import MeasuredObservation
from nodulecast.data.location import LOBES
from nodulecast.data.scales import DENSITIES
from nodulecast.gui.state import corrections
from nodulecast.gui.state.review_text import format_findings, format_match_status, format_row_caution, format_row_title
from nodulecast.gui.state.study_model import StudyModel
from nodulecast.gui.widgets.forms import block_signals, elide_button_text, set_label_text
from NoduleRiskLib.segment_editor import open_segment_editor

# Each of these widgets is named after its field of `NoduleAnnotations`.
_LENGTH_FIELDS = ("long_axis_mm", "short_axis_mm", "solid_mm")
_FLAG_FIELDS = ("spiculated", "benign", "proven_benign", "juxtapleural", "suspicious", "airway_or_cyst")
_LOBE_CHOICES = (None, *LOBES)


class NoduleBox:
    def __init__(self, model: StudyModel, ui: Any) -> None:
        self._model, self._ui = model, ui
        ui.density.addItems([density.capitalize() for density in DENSITIES])
        ui.lobe.addItems(["Lobe?", *(f"{lobe.capitalize()} lobe" for lobe in LOBES)])
        ui.density.connect("activated(int)", lambda index: self._set_annotation("density", DENSITIES[index]))
        ui.lobe.connect("activated(int)", lambda index: self._set_annotation("lobe", _LOBE_CHOICES[index]))
        for name in _LENGTH_FIELDS:
            getattr(ui, name).connect("valueChanged(double)", partial(self._set_annotation, name))
        for name in _FLAG_FIELDS:
            getattr(ui, name).connect("clicked(bool)", partial(self._set_annotation, name))
        ui.editedScan.connect("activated(int)", lambda index: model.review.select_edited_scan(is_compared=index == 1))
        ui.markAbsent.clicked.connect(lambda: model.review.mark_absent())
        ui.reset.clicked.connect(lambda: corrections.reset_annotations(model))
        ui.shrink.clicked.connect(lambda: model.editor.resize_nodule(-1))
        ui.grow.clicked.connect(lambda: model.editor.resize_nodule(1))
        ui.revert.clicked.connect(lambda: model.editor.revert_edits())
        ui.openEditor.clicked.connect(lambda: open_segment_editor(model))

    def update_widget(self) -> None:
        ui, model, review = self._ui, self._model, self._model.review
        row, measured = review.row, review.get_measured_observation(review.edited_scan_id)
        ui.noduleBox.visible = row is not None
        ui.noduleBox.text = elide_button_text(ui.noduleBox, format_row_title(row) if row else "", qt.Qt.ElideMiddle)
        set_label_text(ui.cautions, format_row_caution(row) if row else "", is_pending=model.is_stale)
        ui.matchRow.visible = ui.editedScan.visible = review.compared_scan_id is not None
        ui.matchStatus.text = format_match_status(model)
        ui.editedScan.currentIndex = int(review.edited_scan_id == review.compared_scan_id)
        ui.revert.enabled = model.editor.can_revert
        ui.suspicious.enabled = bool(model.scene_study and model.scene_study.guideline == "lung-rads")
        set_label_text(ui.findings, format_findings(review.assessment, measured), is_pending=model.is_stale)
        # While the model is stale the form stays enabled, so that a field keeps the keyboard focus.
        ui.readingForm.enabled = measured is not None or (model.is_stale and row is not None)
        self._show_reading(measured)

    def _show_reading(self, measured: MeasuredObservation | None) -> None:
        ui, nodule = self._ui, self._model.review.assessment
        reading, measurements = (measured.guideline_input, measured.measurements) if measured else (None, None)
        lengths_mm = (
            (measurements.long_axis_mm, measurements.short_axis_mm, measurements.solid_diameter_mm)
            if measurements
            else (0, 0, 0)
        )
        for name, length_mm in zip(_LENGTH_FIELDS, lengths_mm, strict=True):
            spin_box = getattr(ui, name)
            with block_signals(spin_box):
                if reading is not None:
                    spin_box.value = length_mm
                elif not spin_box.hasFocus():
                    spin_box.value = 0
                    spin_box.clear()
        for name in _FLAG_FIELDS:
            getattr(ui, name).checked = bool(reading and getattr(reading, name))
        ui.density.currentIndex = DENSITIES.index(reading.density) if reading else -1
        ui.solid_mm.enabled = reading is None or reading.density != "solid"
        ui.lobe.enabled = nodule is not None and measured is nodule.current
        ui.lobe.currentIndex = _LOBE_CHOICES.index(nodule.location.lobe if nodule else None)

    def _set_annotation(self, name: str, value: object) -> None:
        corrections.annotate_nodule(self._model, **{name: value})
