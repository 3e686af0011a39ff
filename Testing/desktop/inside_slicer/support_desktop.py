"""Driving the modules through their widgets."""

import time

import numpy as np
import qt
import slicer

from nodulecast.gui.session import get_model
from nodulecast.mrml.geometry import RAS_FROM_LPS
from nodulecast.mrml.nodes import is_forecast

# Set by runner.py.
SCANS_DIRECTORY, STARTUP_MODULES = None, set()
# A 1366x768 screen, less a title bar and a task bar.
WINDOW_SIZE = (1366, 700)


def process_events(duration_s):
    loop = qt.QEventLoop()
    qt.QTimer.singleShot(round(duration_s * 1000), loop.quit)
    loop.exec_()


def is_panel_updating():
    name = slicer.util.selectedModule()
    return name.startswith("Nodule") and slicer.util.getModuleWidget(name).panel.update_timer.isActive()


def wait_until_idle():
    deadline, idle_count = time.monotonic() + 600, 0
    while idle_count < 3:
        assert time.monotonic() < deadline, "the tasks did not end"
        process_events(0.03)
        idle_count = idle_count + 1 if get_model().tasks.is_idle and not is_panel_updating() else 0


def open_module(name):
    slicer.util.selectModule(name)
    deadline = time.monotonic() + 120
    while not slicer.util.getModuleWidget(name).hasPanel:
        assert time.monotonic() < deadline, "the panel was not built"
        process_events(0.03)
    wait_until_idle()
    return slicer.util.getModuleWidget(name).panel


def click_button(button):
    assert button.enabled and button.visible, button.text
    button.click()
    wait_until_idle()


def press_key(panel, key):
    assert panel.shortcuts[key].enabled
    panel.shortcuts[key].activated()
    wait_until_idle()


def select_item(combo, index):
    combo.currentIndex = index
    combo.activated(index)
    wait_until_idle()


def list_column(table, column):
    return [table.item(row, column).text() for row in range(table.rowCount)]


def get_composite_node():
    return slicer.app.layoutManager().sliceWidget("Red").mrmlSliceCompositeNode()


def get_slice_node(view_name):
    return slicer.app.layoutManager().sliceWidget(view_name).mrmlSliceNode()


def list_forecast_nodes():
    return [node for node in slicer.util.getNodesByClass("vtkMRMLNode") if is_forecast(node)]


def list_visible_texts(widget):
    children = [child for child in slicer.util.findChildren(widget) if getattr(child, "visible", False)]
    return [text for child in children if isinstance(text := getattr(child, "text", None), str) and text]


def click_in_view(point_lps, view_name="Red", modifiers=()):
    widget, point_ras = slicer.app.layoutManager().sliceWidget(view_name), np.multiply(point_lps, RAS_FROM_LPS)
    widget.mrmlSliceNode().JumpSliceByCentering(*point_ras)
    xy_to_ras = slicer.util.arrayFromVTKMatrix(widget.mrmlSliceNode().GetXYToRAS())
    position = tuple(np.linalg.solve(xy_to_ras, [*point_ras, 1]).round().astype(int)[:2])
    slicer.util.clickAndDrag(widget, start=position, end=position, steps=1, modifiers=list(modifiers))
    wait_until_idle()


def get_editor():
    return slicer.util.getModuleWidget("SegmentEditor").editor
