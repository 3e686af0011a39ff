import numpy as np
import qt
import slicer
import support_desktop
from PIL import Image
from support_desktop import (
    click_button,
    get_composite_node,
    list_forecast_nodes,
    open_module,
    process_events,
    select_item,
    wait_until_idle,
)

from nodulecast.mrml.nodes import list_segmentations
from nodulecast.mrml.segment_reading import find_segment
from nodulecast.mrml.segment_writing import set_segment_mask
from NoduleFollowUp import NoduleFollowUpLogic
from NoduleRisk import NoduleRiskLogic
from support import get_score_values
from support_scene import add_current_scan, make_scan


def test_starting_slicer_loads_no_engine_code(_directory):
    assert "NoduleRisk" in support_desktop.STARTUP_MODULES
    assert not {"torch", "nodulecast.imaging.volume"} & support_desktop.STARTUP_MODULES


def test_the_slider_shows_a_labelled_forecast_and_leaving_restores_the_scan(_directory):
    volume, segmentation = add_current_scan(slicer.mrmlScene)
    voxels, panel = slicer.util.arrayFromVolume(volume).copy(), open_module("NoduleFollowUp")
    banners, widths = panel.display.banners, []
    assert (get_composite_node().GetForegroundVolumeID(), banners.text) == (None, "")
    assert "no reason to wait" in panel.ui.warning.text
    for month in (3, 12):
        panel.ui.slider.value = month
        widths.append(np.diff(panel.display.overlay.forecast_surface.GetPolyData().GetBounds()[:2])[0])
    assert widths[1] > 1.3 * widths[0]
    assert get_composite_node().GetForegroundVolumeID() == panel.display.overlay.volume.GetID()
    assert "FORECAST at 12 months" in banners.text and " mm, " in panel.ui.reading.text
    panel.ui.slider.value = 24
    assert panel.ui.slider.value < 24 and "Last picture" in banners.text
    panel.ui.outlines.click()
    assert not panel.display.overlay.forecast_surface.GetDisplayNode().GetVisibility2D()
    panel.ui.outlines.click()

    slicer.util.selectModule("Data")
    assert (get_composite_node().GetForegroundVolumeID(), list_forecast_nodes(), banners.text) == (None, [], "")
    assert segmentation.GetDisplayNode().GetOpacity() == 1
    assert np.array_equal(slicer.util.arrayFromVolume(volume), voxels)


def test_a_scene_saved_from_the_forecast_reopens_with_visible_segments_and_the_same_slider(directory):
    add_current_scan(slicer.mrmlScene)
    open_module("NoduleFollowUp").ui.slider.value = 6
    assert slicer.util.saveScene(str(directory / "scene.mrb"))
    slicer.util.selectModule("Data")
    slicer.mrmlScene.Clear()
    slicer.util.loadScene(str(directory / "scene.mrb"))
    display = list_segmentations(slicer.mrmlScene)[0].GetDisplayNode()
    assert (display.GetVisibility(), display.GetOpacity(), display.GetVisibility2DFill()) == (1, 1, True)
    assert (list_forecast_nodes(), get_composite_node().GetForegroundVolumeID()) == ([], None)
    assert open_module("NoduleFollowUp").ui.slider.value == 6


def test_the_panel_keeps_its_width_while_the_slider_moves(_directory):
    add_current_scan(slicer.mrmlScene, "A")
    panel, widths = open_module("NoduleFollowUp"), set()
    for position in (0, 1, panel.ui.slider.maximum):
        panel.ui.slider.value = position
        wait_until_idle()
        widths.add(panel.widget.width)
    assert len(widths) == 1


def test_the_3d_view_shows_the_forecast(_directory):
    add_current_scan(slicer.mrmlScene, "A")
    open_module("NoduleRisk")
    open_module("NoduleFollowUp").ui.slider.value = 6
    wait_until_idle()
    view = slicer.app.layoutManager().threeDWidget(0).threeDView()
    view.forceRender()
    image = view.grab().toImage()
    colour = image.pixelColor(image.width() // 2, image.height() // 2)
    assert colour.green() > colour.blue()  # the background is blue


def test_a_typed_doubling_time_and_the_play_button(_directory):
    add_current_scan(slicer.mrmlScene)
    panel = open_module("NoduleFollowUp")
    select_item(panel.ui.scenario, panel.ui.scenario.count - 1)
    panel.ui.doublingTime.value = 365
    wait_until_idle()
    panel.ui.slider.value = 12
    assert f"{2 * panel.model.review.assessment.nodule.volume_mm3:,.0f} mm³" in panel.ui.reading.text
    panel.ui.play.click()
    process_events(2)
    assert panel.ui.slider.value > 12


def test_no_stale_result_after_a_switch_or_an_edit(_directory):
    volume, segmentation = add_current_scan(slicer.mrmlScene)
    panel = open_module("NoduleFollowUp")
    select_item(panel.ui.nodule, 1)
    expected = NoduleRiskLogic().score(volume, segmentation, "B")
    assert get_score_values(panel.score_bars.scores) == get_score_values(expected)
    panel.ui.slider.value = 6
    set_segment_mask(find_segment(segmentation, "B"), make_scan(b_mm=7)[1]["B"])
    assert (list_forecast_nodes(), panel.display.banners.text) == ([], "")
    wait_until_idle()
    assert panel.forecast_model.timeline.forecast.nodule.mask_array.sum() == make_scan(b_mm=7)[1]["B"].array.sum()


def test_closing_the_scene_mid_run_and_reloading_the_module(_directory):
    panel = open_module("NoduleFollowUp")
    add_current_scan(slicer.mrmlScene)
    process_events(0.2)
    slicer.mrmlScene.Clear()
    wait_until_idle()
    assert (panel.score_bars.scores, list_forecast_nodes()) == (None, [])
    add_current_scan(slicer.mrmlScene)
    wait_until_idle()
    node_count = len(list_forecast_nodes())
    slicer.util.reloadScriptedModule("NoduleFollowUp")
    wait_until_idle()
    assert len(list_forecast_nodes()) == node_count > 0


def test_exports_carry_the_nodules_name_and_are_never_offered_as_input(directory):
    add_current_scan(slicer.mrmlScene, "A")
    panel = open_module("NoduleFollowUp")
    panel.ui.slider.value, panel.ui.exportBox.collapsed = 6, False
    for button in (panel.ui.exportSequence, panel.ui.exportSegment, panel.ui.exportTransform):
        click_button(button)
    panel.exports.save_animation(directory / "forecast.gif")
    wait_until_idle()
    assert (panel.ui.nodule.count, panel.scan_selector.ui.volume.count) == (1, 1)
    slicer.util.selectModule("Data")
    nodes = {node.GetClassName(): node for node in list_forecast_nodes()}
    for class_name in ("vtkMRMLSegmentationNode", "vtkMRMLGridTransformNode"):
        assert nodes[class_name].GetName().startswith("FORECAST A at 6 months")
    assert nodes["vtkMRMLSequenceNode"].GetNumberOfDataNodes() == Image.open(directory / "forecast.gif").n_frames > 10


def test_the_chart_follows_a_dark_theme(_directory):
    add_current_scan(slicer.mrmlScene, "A")
    panel, style_name = open_module("NoduleFollowUp"), slicer.app.style().objectName
    lightness = []
    for name in ("Dark Slicer", "Light Slicer"):
        slicer.app.setStyle(name)
        slicer.app.setPalette(slicer.app.style().standardPalette())
        wait_until_idle()
        image = panel.chart.grab().toImage()
        lightness.append(image.pixelColor(image.width() // 2, image.height() - 2).lightness())
    slicer.app.setStyle(style_name)
    assert lightness[0] < 80 < 200 < lightness[1]
    assert panel.widget.palette.color(qt.QPalette.Window).lightness() > 128


def test_the_consoles_documented_calls(directory):
    volume, segmentation = add_current_scan(slicer.mrmlScene)
    assert 1 <= NoduleRiskLogic().score(volume, segmentation, "A")["malignancy"].value <= 5
    volume_mm3 = NoduleRiskLogic().measure(volume, segmentation, "A").volume_mm3
    assert [nodule.name for nodule in NoduleRiskLogic().assess(volume).nodules] == ["A", "B"]
    preview = NoduleFollowUpLogic().forecast(volume, segmentation, "A")
    preview.show(365)
    preview.show(365, doubling_time_days=400)
    assert slicer.mrmlScene.GetNodeByID(get_composite_node().GetForegroundVolumeID()).GetName().startswith("FORECAST")
    preview.hide()
    assert (list_forecast_nodes(), preview.outlook.volume_mm3) == ([], volume_mm3)
    nodes = [preview.exportSequence(), preview.exportSegment(90, quantile=0.9), preview.exportTransform(90)]
    preview.saveAnimation(directory / "forecast.gif", doubling_time_days=400)
    assert set(nodes) <= set(list_forecast_nodes()) and (directory / "forecast.gif").is_file()
