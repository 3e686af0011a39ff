"""The application's one `StudyModel`, connected to Qt's event loop."""

from collections.abc import Iterator
from functools import cache

import qt
import slicer

from nodulecast.gui import installer
from nodulecast.gui.state.library_loader import load_torch
from nodulecast.gui.state.study_model import StudyModel
from nodulecast.gui.state.task_queue import TaskQueue

_DEVICE_SETTING = "NoduleCast/device"


@cache
def get_model() -> StudyModel:
    """Get the model that both modules and the Segment Editor effect share."""
    tasks, timer = TaskQueue(), qt.QTimer(slicer.app)

    def process_events() -> None:
        tasks.process_events()
        if tasks.is_idle:
            timer.stop()

    timer.timeout.connect(process_events)
    tasks.on_task_added = lambda: timer.start(0)
    slicer.app.connect("aboutToQuit()", lambda: tasks.cancel_tasks())
    model = StudyModel(slicer.mrmlScene, tasks, load_engine)
    model.device = slicer.util.settingsValue(_DEVICE_SETTING, "") or None
    if not installer.list_missing_packages():
        model.start_task("load", "Loading the models", lambda _: _load_models(model.device), lambda _: None)
    return model


def load_engine() -> None:
    """Import torch, on any thread. Raise `InputError` if it or another package is missing, or cannot be loaded."""
    installer.require_packages()
    load_torch()


def save_device(device: str | None) -> None:
    """Set the torch device. It belongs to the computer, so it is an application setting and not part of the scene."""
    qt.QSettings().setValue(_DEVICE_SETTING, device or "")
    get_model().set_device(device)


def _load_models(device: str | None) -> Iterator[object]:
    """Load the shipped models while the reader is still looking at the scan."""
    load_engine()
    from nodulecast.models.appearance.renderers import load_appearance_network
    from nodulecast.models.devices import select_device
    from nodulecast.models.rating.model import load_risk_model
    from nodulecast.models.registry import WeightFile
    from nodulecast.models.segmentation.network import load_segmentation_model

    yield load_risk_model(WeightFile.find("risk", None), select_device(device))
    yield load_appearance_network(WeightFile.find("appearance", None), select_device(device))
    yield load_segmentation_model(WeightFile.find("outline", None), select_device(device))
