"""The panel of Nodule Risk: the review of a patient's nodules, the exam's category and the report."""

from collections.abc import Callable
from pathlib import Path

import qt
import slicer

from nodulecast.gui.state.review_text import format_candidate_reminder
from nodulecast.gui.widgets.forms import format_tooltip, set_label_text
from nodulecast.gui.widgets.panel import Panel
from nodulecast.guidelines.registry import GUIDELINES
from nodulecast.reporting.bundle import REPORT_FILES
from nodulecast.reporting.findings_text import format_exam_category, format_provisional_note
from NoduleRiskLib.calipers import Calipers
from NoduleRiskLib.click_tool import ClickTool
from NoduleRiskLib.lung_view import LungView
from NoduleRiskLib.nodule_box import NoduleBox
from NoduleRiskLib.nodule_table import NoduleTable
from NoduleRiskLib.patient_box import PatientBox

_GUIDELINE_NAMES = (*GUIDELINES, None)


class RiskPanel(Panel):
    def __init__(self, form_path: str) -> None:
        super().__init__(form_path, has_comparison=True)
        ui, model = self.ui, self.model
        self.table = NoduleTable(model, ui.table, self.views.centre_again)
        self.nodule_box, self.patient_box = NoduleBox(model, ui), PatientBox(model, ui)
        self.click_tool = ClickTool(model, self.views.comparison, ui.addNodule, ui.refine)
        self.calipers, self.lung_view = Calipers(model, self.views.comparison), LungView(model)
        ui.guideline.addItems([*(guideline.title for guideline in GUIDELINES.values()), "No guideline"])
        ui.guideline.connect(
            "activated(int)", lambda index: model.update_scan_record(guideline=_GUIDELINE_NAMES[index])
        )
        ui.findNodules.clicked.connect(lambda: model.search.find_nodules())
        ui.accept.clicked.connect(lambda: self._accept_nodule())
        ui.reject.clicked.connect(lambda: model.review.reject_nodules(self.table.list_selected_track_ids()))
        ui.confirmMatches.clicked.connect(lambda: model.review.confirm_matches())
        ui.saveReport.clicked.connect(lambda: self._ask_for_directory())
        key_actions: dict[str, Callable[[], None]] = {
            "A": ui.accept.click,
            "X": ui.reject.click,
            "Shift+X": lambda: model.review.reject_remaining_candidates(),
            "N": ui.addNodule.click,
            "Q": lambda: model.review.step_selection(-1),
            "W": lambda: model.review.step_selection(1),
            "Esc": self.click_tool.stop_clicking,
        }
        self.shortcuts = {key: self._add_shortcut(key, action) for key, action in key_actions.items()}

    def activate(self) -> None:
        super().activate()
        for shortcut in self.shortcuts.values():
            shortcut.enabled = True

    def deactivate(self) -> None:
        super().deactivate()
        for shortcut in self.shortcuts.values():
            shortcut.enabled = False

    def list_update_steps(self) -> list[Callable[[], None]]:
        return [*super().list_update_steps(), self.calipers.update_views, self.lung_view.update_views]

    def format_reminder(self) -> str:
        return format_candidate_reminder(self.model.last_rows) or super().format_reminder()

    def update_widgets(self) -> None:
        super().update_widgets()
        ui, model, assessment = self.ui, self.model, self.model.assessment
        has_study = model.scene_study is not None
        ui.findNodules.enabled = has_study and not model.search.is_finding_nodules
        ui.addNodule.enabled = ui.guideline.enabled = ui.saveReport.enabled = has_study
        ui.accept.enabled = ui.reject.enabled = bool(model.rows)
        ui.guideline.currentIndex = _GUIDELINE_NAMES.index(self.scan_selector.record.guideline)
        match_count = len(model.review.unconfirmed_matches)
        ui.confirmMatches.visible = match_count > 0
        ui.confirmMatches.text = "Confirm 1 match" if match_count == 1 else f"Confirm {match_count} matches"
        if assessment and model.rows:
            set_label_text(ui.category, format_exam_category(assessment))
            set_label_text(ui.recommendation, assessment.recommendation)
            ui.category.toolTip = format_tooltip(format_provisional_note(assessment.nodules))
        else:
            set_label_text(ui.category, "Updating..." if model.rows else "")
            set_label_text(ui.recommendation, "", is_pending=bool(model.rows))
            ui.category.toolTip = ""
        for part in (self.table, self.nodule_box, self.patient_box):
            part.update_widget()

    def clear_views(self) -> None:
        self.click_tool.stop_clicking()
        self.calipers.clear_views()
        self.lung_view.clear_views()
        super().clear_views()

    def save_report(self, output_directory: Path) -> None:
        copy_dictation = qt.QApplication.clipboard().setText
        self.model.report_saver.save_report(output_directory, copy_dictation, identify=self.ui.identify.checked)

    def _accept_nodule(self) -> None:
        self.model.review.accept_nodule(includes_comparison=self.views.comparison.is_visible)

    def _ask_for_directory(self) -> None:
        if name := qt.QFileDialog.getExistingDirectory(self.widget, "Directory for the report"):
            has_report = any((Path(name) / file_name).exists() for file_name in REPORT_FILES)
            if not has_report or slicer.util.confirmOkCancelDisplay("This directory holds a report. Replace it?"):
                self.save_report(Path(name))

    def _add_shortcut(self, key: str, action: Callable[[], None]) -> qt.QShortcut:
        shortcut = qt.QShortcut(self.widget)
        shortcut.setKey(qt.QKeySequence(key))
        shortcut.enabled = shortcut.autoRepeat = False
        shortcut.connect("activated()", action)
        return shortcut
