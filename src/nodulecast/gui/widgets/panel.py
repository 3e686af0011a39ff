"""What the two modules' panels have in common."""

from collections.abc import Callable

import qt
import slicer

from nodulecast.gui.session import get_model
from nodulecast.gui.views.study_views import StudyViews
from nodulecast.gui.widgets.forms import MinimumSizeFilter, load_form
from nodulecast.gui.widgets.scan_selector import ScanSelector
from nodulecast.gui.widgets.score_bars import ScoreBars
from nodulecast.gui.widgets.settings_box import SettingsBox
from nodulecast.gui.widgets.status_bar import StatusBar

# Most assessments end sooner than this, and the panel then changes once instead of going blank in between.
_STALE_DELAY_MS = 150
# In a lower window the Data Probe would leave the panel too little height.
_MIN_HEIGHT_WITH_DATA_PROBE = 900


class Panel:
    """Fills a form's slots with the shared widgets, and displays the `StudyModel` while its module is open."""

    def __init__(self, form_path: str, *, has_comparison: bool) -> None:
        self.model = get_model()
        self.widget, self.ui = load_form(form_path)
        self.views = StudyViews(self.model, has_comparison=has_comparison)
        self.scan_selector, self.status_bar = ScanSelector(self.model), StatusBar(self.model)
        self.score_bars, self.settings = ScoreBars(), SettingsBox(self.model)
        self.ui.scanSlot.addWidget(self.scan_selector.widget)
        self.ui.statusSlot.addWidget(self.status_bar.widget)
        self.ui.scoreSlot.addWidget(self.score_bars)
        self.ui.settingsSlot.addWidget(self.settings.widget)
        self._size_filter = MinimumSizeFilter(self.widget)
        self.update_timer = qt.QTimer(self.widget)
        self.update_timer.setSingleShot(True)
        self.update_timer.timeout.connect(self._run_next_step)
        self._collapsed_probe: qt.QWidget | None = None
        self._pending_steps: list[Callable[[], None]] = []

    def activate(self) -> None:
        self._collapse_data_probe()
        self.model.add_listener(self._on_model_changed)
        self._run_next_step()

    def deactivate(self) -> None:
        self.model.remove_listener(self._on_model_changed)
        if not self.model.can_retry:
            self.model.notice = ""  # it answers a command of this module
        self.update_timer.stop()
        self.status_bar.stop_polling()
        self.clear_views()
        if self._collapsed_probe:
            self._collapsed_probe.collapsed, self._collapsed_probe = False, None

    def list_update_steps(self) -> list[Callable[[], None]]:
        """List the parts of one update. Each has its own iteration of the event loop, so that input is not delayed."""
        return [self.update_widgets, *self.views.list_update_steps()]

    def format_reminder(self) -> str:
        """Give the status text for when there is no error or notice."""
        repeated = self.scan_selector.repeated_segmentations
        return f"'{repeated[0].GetName()}' is loaded twice; only the first copy is assessed." if repeated else ""

    def update_widgets(self) -> None:
        self.scan_selector.update_widget()
        self.status_bar.update_widget(self.format_reminder())
        self.settings.update_widget()
        nodule = self.model.review.assessment
        self.score_bars.setScores(nodule.scores if nodule else None)

    def clear_views(self) -> None:
        self.views.clear_views()

    def _collapse_data_probe(self) -> None:
        window = slicer.util.mainWindow()
        if window and window.height < _MIN_HEIGHT_WITH_DATA_PROBE:
            probe = window.findChild(qt.QWidget, "DataProbeCollapsibleWidget")
            if probe and not probe.collapsed:
                probe.collapsed, self._collapsed_probe = True, probe

    def _run_next_step(self) -> None:
        step = self._pending_steps.pop(0)
        if self._pending_steps:
            self.update_timer.start(0)
        step()

    def _on_model_changed(self) -> None:
        self._pending_steps = self.list_update_steps()
        if slicer.mrmlScene.IsClosing() or slicer.mrmlScene.IsImporting():
            self.clear_views()
            self.update_timer.start(0)
        elif not self.model.is_stale:
            self.update_timer.start(0)
        elif not self.update_timer.isActive():
            self.update_timer.start(_STALE_DELAY_MS)
