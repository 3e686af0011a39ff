"""The running task, the last message, and the buttons that answer it."""

import qt

from nodulecast.gui import installer
from nodulecast.gui.sample_data import load_phantom
from nodulecast.gui.state.study_model import StudyModel
from nodulecast.gui.widgets.forms import SHARED_FORMS, load_form, set_label_text

# A task that ends sooner shows no bar, which would move the buttons below it.
_PROGRESS_DELAY_MS = 800
_POLL_INTERVAL_MS = 250
_NO_SCAN = "Load a chest CT, or try the phantom patient."


class StatusBar:
    def __init__(self, model: StudyModel) -> None:
        self._model = model
        self.widget, self.ui = load_form(SHARED_FORMS / "StatusBar.ui")
        self.ui.cancel.clicked.connect(lambda: model.cancel_tasks())
        self.ui.retry.clicked.connect(lambda: model.retry_assessment())
        self.ui.install.clicked.connect(lambda: model.retry_assessment() if installer.offer_installation() else None)
        self.ui.addAnyway.clicked.connect(lambda: model.editor.add_refused_mask())
        self.ui.phantom.clicked.connect(lambda: load_phantom())
        self._timer = qt.QTimer(self.widget)
        self._timer.timeout.connect(self._update_progress)
        self.ui.progress.visible = False

    def update_widget(self, reminder: str) -> None:
        ui, model = self.ui, self._model
        has_no_scan = model.volume is None and not model.is_stale
        set_label_text(ui.message, model.error or (_NO_SCAN if has_no_scan else model.notice or reminder))
        needs_install = model.error.startswith(installer.NOT_INSTALLED)
        ui.install.visible = needs_install
        ui.retry.visible = model.can_retry and not needs_install
        ui.addAnyway.visible = model.editor.has_refused_mask
        ui.phantom.visible = has_no_scan
        if not model.tasks.running_tasks:
            self._update_progress()
        elif not self._timer.isActive():
            self._timer.start(_PROGRESS_DELAY_MS)

    def stop_polling(self) -> None:
        self._timer.stop()

    def _update_progress(self) -> None:
        tasks = self._model.tasks.running_tasks
        self.ui.progress.visible = bool(tasks)
        if not tasks:
            self._timer.stop()
            return
        self._timer.start(_POLL_INTERVAL_MS)
        self.ui.activity.text = tasks[0].description
        self.ui.bar.maximum = 100 if tasks[0].fraction else 0
        self.ui.bar.value = round(100 * (tasks[0].fraction or 0))
