"""What the two modules' entry files share. Slicer imports this module as it starts, so it imports no engine code."""

from __future__ import annotations

from functools import cache
from threading import Thread
from typing import TYPE_CHECKING

import qt
import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleWidget

from nodulecast.gui.state.library_loader import load_study_model
from nodulecast.mrml.scene_observers import add_scene_observers

if TYPE_CHECKING:
    from nodulecast.gui.widgets.panel import Panel

_POLL_TIMEOUT_S = 0.005


def initialize_module(module: ScriptedLoadableModule, title: str, help_text: str) -> None:
    module.parent.title = title
    module.parent.categories = ["NoduleCast"]
    module.parent.contributors = ["The NoduleCast maintainers"]
    module.parent.helpText = f"{help_text}<p>This is research software, not a medical device.</p>"
    module.parent.acknowledgementText = (
        "After Hussein et al. 2017 and Li et al. 2020. Trained on LIDC-IDRI (Armato et al., CC BY 3.0), outlined and "
        "rated by its radiologists, and on measurements from the National Lung Screening Trial (CC BY 4.0)."
    )
    _observe_scene_once()


@cache
def _observe_scene_once() -> None:
    add_scene_observers(slicer.mrmlScene)


class PanelWidget(ScriptedLoadableModuleWidget):
    """Forwards Slicer's calls to the panel, which is built once a worker thread has imported its libraries."""

    _panel: Panel | None = None

    @property
    def hasPanel(self) -> bool:
        return self._panel is not None

    @property
    def panel(self) -> Panel:
        """Waits for the import, if that is still running."""
        if self._panel is None:
            self._importer.join()
            self._importTimer.stop()
            self._panel = self.createPanel()
            self._placeholder.hide()
            self.layout.addWidget(self._panel.widget)
            if self.parent.isEntered:
                self.enter()
        return self._panel

    def createPanel(self) -> Panel:
        raise NotImplementedError

    def setup(self) -> None:
        super().setup()
        self._placeholder = qt.QLabel("Loading NoduleCast...")
        self._placeholder.alignment = qt.Qt.AlignCenter
        self.layout.addWidget(self._placeholder)
        self._importer = Thread(target=load_study_model, name="NoduleCast import")
        self._importer.start()
        self._importTimer = qt.QTimer(self._placeholder)
        self._importTimer.timeout.connect(self._pollImport)
        self._importTimer.start(0)

    def enter(self) -> None:
        if self._panel:
            self._panel.deactivate()
            self._panel.activate()

    def exit(self) -> None:
        if self._panel:
            self._panel.deactivate()

    def cleanup(self) -> None:
        self._importTimer.stop()
        self.exit()

    def _pollImport(self) -> None:
        # Slicer holds the interpreter lock while Qt is idle, so the import runs only while this method waits.
        self._importer.join(_POLL_TIMEOUT_S)
        if not self._importer.is_alive():
            self.panel.widget.show()
