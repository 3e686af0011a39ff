"""Selecting the current scan, and adding the scans to compare it with."""

from functools import partial

import qt

from nodulecast.errors import InputError
from nodulecast.gui.state.review_text import format_scan_label
from nodulecast.gui.state.scan_choices import list_scan_choices
from nodulecast.gui.state.study_model import StudyModel
from nodulecast.gui.widgets.forms import SHARED_FORMS, elide_button_text, format_tooltip, load_form, set_combo_items
from nodulecast.io.dates import parse_date
from nodulecast.mrml.comparisons import read_node_metadata, read_scan_date
from nodulecast.mrml.nodes import SegmentationNode, VolumeNode
from nodulecast.mrml.record_types import ScanRecord


class ScanSelector:
    """Dates are asked for, in a row below, only when the engine refuses the headers' own."""

    def __init__(self, model: StudyModel) -> None:
        self._model = model
        self._choices = list_scan_choices(model.scene, None)
        self._pending: tuple[VolumeNode, VolumeNode] | None = None
        self.widget, self.ui = load_form(SHARED_FORMS / "ScanSelector.ui")
        ui = self.ui
        ui.volume.connect("activated(int)", lambda index: model.select_volume(self._choices.scans[index]))
        ui.comparisons.connect("activated(int)", self._on_comparison_selected)
        ui.addComparison.clicked.connect(lambda: self._on_add_clicked())
        ui.removeComparison.clicked.connect(lambda: self._on_remove_clicked())
        ui.confirmDates.clicked.connect(lambda: self._on_dates_confirmed())
        ui.cancelDates.clicked.connect(lambda: self._close_date_row())
        ui.assign.clicked.connect(lambda: self._on_assign_clicked())
        self._menu = qt.QMenu(self.widget)

    @property
    def record(self) -> ScanRecord:
        """The current scan's, as of the last `update_widget`."""
        return self._choices.record

    @property
    def repeated_segmentations(self) -> list[SegmentationNode]:
        return self._choices.repeated

    def update_widget(self) -> None:
        ui, model = self.ui, self._model
        self._choices = choices = list_scan_choices(model.scene, model.volume)
        labels = {scan: format_scan_label(scan) for scan in {*choices.scans, *choices.compared}}
        index = choices.scans.index(model.volume) if model.volume in choices.scans else -1
        set_combo_items(ui.volume, [labels[scan] for scan in choices.scans], index)

        shown = model.scene_study.volumes.get(model.review.compared_scan_id or "") if model.scene_study else None
        index = choices.compared.index(shown) if shown in choices.compared else 0
        set_combo_items(ui.comparisons, [labels[scan] for scan in choices.compared], index)
        ui.comparisons.visible = ui.removeComparison.visible = bool(choices.compared)
        ui.addComparison.enabled = bool(choices.addable) and model.volume is not None
        if len(choices.addable) == 1 and not choices.compared:
            text = f"Compare with {labels[choices.addable[0]]}"
            ui.addComparison.text = elide_button_text(ui.addComparison, text, qt.Qt.ElideRight)
        else:
            ui.addComparison.text = "Add..." if choices.addable or choices.compared else "Load a prior to compare"

        if self._pending and (self._pending[0] is not model.volume or self._pending[1] not in choices.addable):
            self._close_date_row()
        ui.dateRow.visible = self._pending is not None
        ui.unassignedRow.visible = bool(choices.unassigned) and model.volume is not None
        if choices.unassigned:
            ui.unassigned.text = f"'{choices.unassigned[0].GetName()}' names no scan, so it is not assessed."
        ui.volume.toolTip = format_tooltip(ui.volume.currentText)

    def add_comparison(self, other: VolumeNode) -> None:
        ui, volume = self.ui, self._model.volume
        try:
            self._model.add_comparison(other)
        except InputError as error:
            self._pending = volume, other
            is_another_patient = read_node_metadata(volume).is_another_patient(read_node_metadata(other))
            ui.dateMessage.text = "The two scans have different PatientIDs." if is_another_patient else str(error)
            ui.otherDate.text, ui.currentDate.text = (str(read_scan_date(node) or "") for node in (other, volume))
            ui.samePatient.visible, ui.samePatient.checked = is_another_patient, False
            ui.dateRow.visible = True
            ui.otherDate.setFocus()

    def _on_add_clicked(self) -> None:
        if len(self._choices.addable) == 1:
            self.add_comparison(self._choices.addable[0])
            return
        self._menu.clear()
        for scan in self._choices.addable:
            action = self._menu.addAction(format_scan_label(scan).replace("&", "&&"))
            action.connect("triggered()", partial(self.add_comparison, scan))
        self._menu.popup(self.ui.addComparison.mapToGlobal(self.ui.addComparison.rect.bottomLeft()))

    def _on_dates_confirmed(self) -> None:
        ui = self.ui
        if self._pending is None:
            return
        if not ui.samePatient.isHidden() and not ui.samePatient.checked:
            ui.dateMessage.text = (
                "The two scans have different PatientIDs; tick Same patient if they are of one person."
            )
            return
        try:
            dates = {"date": parse_date(ui.currentDate.text), "other_date": parse_date(ui.otherDate.text)}
            self._model.add_comparison(self._pending[1], is_same_patient=ui.samePatient.checked, **dates)
        except InputError as error:
            ui.dateMessage.text = str(error)
        else:
            self._close_date_row()

    def _close_date_row(self) -> None:
        self._pending = None
        self.ui.otherDate.text = self.ui.currentDate.text = self.ui.dateMessage.text = ""
        self.ui.dateRow.visible = False

    def _on_comparison_selected(self, index: int) -> None:
        scene_study = self._model.scene_study
        if scene_study and (scan_id := scene_study.get_scan_id(self._choices.compared[index])):
            self._model.review.select_compared_scan(scan_id)

    def _on_remove_clicked(self) -> None:
        self._model.remove_comparison(self._choices.compared[self.ui.comparisons.currentIndex])

    def _on_assign_clicked(self) -> None:
        segmentations = (*self._choices.record.segmentations, self._choices.unassigned[0])
        self._model.update_scan_record(segmentations=segmentations)
