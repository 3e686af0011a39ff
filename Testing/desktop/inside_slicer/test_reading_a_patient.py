import json
import shutil
from pathlib import Path
from unittest import SkipTest
from unittest.mock import patch

import numpy as np
import pydicom
import qt
import slicer
import support_desktop
from support_desktop import (
    click_button,
    click_in_view,
    get_editor,
    get_slice_node,
    list_column,
    list_visible_texts,
    open_module,
    press_key,
    select_item,
    wait_until_idle,
)

from nodulecast.gui import installer
from nodulecast.gui.sample_data import load_dicom
from nodulecast.gui.views.navigation import COMPARISON_VIEW
from nodulecast.imaging.phantom import make_phantom_patient
from nodulecast.mrml.nodes import list_segmentations
from NoduleRiskLib.nodule_table import FORECAST_COLUMN
from support import run_command
from support_scene import CENTRES_LPS, PRIOR_SHIFT_MM, add_current_scan, add_prior_scan

# A left lower lobe artery of LIDC-IDRI-0003, which is round in the axial plane.
VESSEL_LPS = (51.3, 48.0, -241.5)


def read_result(directory):
    return json.loads((directory / "result.json").read_text(encoding="utf-8"))


def find_real_case():
    if support_desktop.SCANS_DIRECTORY is None:
        raise SkipTest("NODULECAST_DATA does not name the public data")
    return support_desktop.SCANS_DIRECTORY / "LIDC-IDRI-0003_whole"


def open_database(directory):
    from DICOMLib import DICOMUtils

    slicer.util.getModuleWidget("DICOM")
    return DICOMUtils.TemporaryDICOMDatabase(str(directory / "database"))


def list_series_uids(*paths):
    return [pydicom.dcmread(path).SeriesInstanceUID for path in paths]


def is_on_screen(widget):
    return widget.visible and widget.visibleRegion().boundingRect().height() == widget.height


def test_four_nodules_with_a_prior_take_at_most_ten_actions(directory):
    import SampleData

    SampleData.SampleDataLogic().sourceForSampleName("ChestPhantom").customDownloader(None)
    masks = make_phantom_patient()[1].masks.values()
    centres = np.array([mask.to_points(np.argwhere(mask.array).mean(axis=0)) for mask in masks])
    panel, actions = open_module("NoduleRisk"), []
    ui, review = panel.ui, panel.model.review

    for button in (panel.scan_selector.ui.addComparison, ui.findNodules):
        click_button(button)
        actions.append(button.text)

    def is_true_candidate(row):
        return row.is_candidate and np.linalg.norm(centres - row.assessment.nodule.centre_lps, axis=1).min() < 4

    while indices := [index for index, row in enumerate(panel.model.rows) if is_true_candidate(row)]:
        if not is_true_candidate(review.row):
            ui.table.cellClicked(indices[0], 1)
            actions.append("click a row")
        press_key(panel, "A")
        actions.append("A")
    if any(row.is_candidate for row in panel.model.rows):
        press_key(panel, "Shift+X")
        actions.append("Shift+X")
    panel.save_report(directory)
    actions += ["Save report...", "choose the directory"]
    wait_until_idle()

    assert actions.count("A") == 4 and len(actions) <= 10, actions
    assert [len(nodule["earlier"]) for nodule in read_result(directory)["nodules"]] == [1] * 4
    assert ui.category.text == "Lung-RADS v2022: 4B"
    assert "previously" in qt.QApplication.clipboard().text()
    assert all(map(is_on_screen, (ui.category, ui.recommendation, ui.saveReport)))
    assert set(panel.lung_view.models) >= {"lungs", "nodules", "selection"}

    ui.table.cellClicked(2, FORECAST_COLUMN)
    wait_until_idle()
    follow_up = slicer.util.getModuleWidget("NoduleFollowUp").panel
    assert follow_up.forecast_model.timeline.nodule is panel.model.rows[2].assessment


def test_a_missed_nodule_takes_one_click_and_the_keys_step_through_the_table(_directory):
    add_current_scan(slicer.mrmlScene, "B")
    panel = open_module("NoduleRisk")
    press_key(panel, "N")
    click_in_view(CENTRES_LPS["A"])
    if panel.status_bar.ui.addAnyway.visible:  # the classifier has not been trained on generated spheres
        click_button(panel.status_bar.ui.addAnyway)
    assert (list_column(panel.ui.table, 0), panel.ui.addNodule.checked) == (["1", "B"], False)
    press_key(panel, "W")
    assert (panel.ui.table.currentRow(), panel.ui.noduleBox.text[:8]) == (1, "B: solid")
    assert abs(get_slice_node("Yellow").GetSliceToRAS().GetElement(0, 3) + CENTRES_LPS["B"][0]) < 2
    panel.ui.table.item(1, 0).setCheckState(qt.Qt.Unchecked)
    wait_until_idle()
    assert panel.ui.category.text == "No exam category" and "'B'" in panel.ui.recommendation.text
    press_key(panel, "X")
    assert (list_column(panel.ui.table, 1)[1], panel.ui.category.text[:19]) == ("not a nodule", "Lung-RADS v2022: 4A")
    slicer.util.selectModule("Data")
    assert not panel.shortcuts["X"].enabled


def test_fields_and_calipers_show_one_value(_directory):
    add_current_scan(slicer.mrmlScene, "A")
    panel = open_module("NoduleRisk")
    ui = panel.ui
    ui.long_axis_mm.value = 22
    wait_until_idle()
    line = panel.calipers.current.lines[0]
    assert "4B" in ui.category.text and abs(line.GetLineLengthWorld() - 22) < 0.01
    assert "22.0 mm" in [line.GetNthControlPointLabel(index).strip() for index in range(2)]
    line.SetNthControlPointPosition(0, np.add(line.GetNthControlPointPosition(1), (12, 0, 0)))
    line.InvokeEvent(line.PointEndInteractionEvent)
    wait_until_idle()
    assert ui.long_axis_mm.value == 12 and "(12.0 ×" in ui.findings.text
    select_item(ui.density, 1)
    assert panel.calipers.current.solid_part.GetPolyData().GetNumberOfPoints() > 0
    select_item(ui.guideline, 2)
    assert ui.category.text.startswith("BTS")


def test_an_undated_prior_is_dated_shown_beside_the_scan_and_edited(_directory):
    add_current_scan(slicer.mrmlScene, "A")
    prior, panel = add_prior_scan(slicer.mrmlScene, date=None), open_module("NoduleRisk")
    selector, layout = panel.scan_selector.ui, slicer.app.layoutManager().layout
    click_button(selector.addComparison)
    selector.otherDate.text = "2025-03-01"
    click_button(selector.confirmDates)
    assert "both dated" in selector.dateMessage.text
    selector.otherDate.text = "2024-03-01"
    click_button(selector.confirmDates)
    if "matched" not in panel.ui.matchStatus.text:  # the classifier has not been trained on generated spheres
        press_key(panel, "N")
        click_in_view(CENTRES_LPS["A"] + PRIOR_SHIFT_MM, COMPARISON_VIEW)
        panel.model.editor.add_refused_mask()
        wait_until_idle()
    assert "4B" in panel.ui.category.text and "doubling time" in panel.ui.findings.text
    current, other = get_slice_node("Red"), get_slice_node(COMPARISON_VIEW)
    assert np.allclose(current.GetFieldOfView()[:2], other.GetFieldOfView()[:2], rtol=0.01)
    current.SetSliceOffset(7.5)
    assert abs(other.GetSliceOffset() - 1207.5) < 3

    select_item(panel.ui.editedScan, 1)
    click_button(panel.ui.openEditor)
    assert get_editor().sourceVolumeNode() is prior and slicer.app.layoutManager().layout == layout
    assert [node.GetDisplayNode().GetVisibility() for node in list_segmentations(slicer.mrmlScene)] == [0, 1]
    slicer.util.selectModule("Data")
    assert [node.GetDisplayNode().GetVisibility() for node in list_segmentations(slicer.mrmlScene)] == [1, 0]


def test_nothing_of_the_last_patient_stays_after_closing_the_scene(directory):
    panel = open_module("NoduleRisk")
    ui, empty_texts = panel.ui, list_visible_texts(panel.widget)
    add_current_scan(slicer.mrmlScene)
    wait_until_idle()
    ui.age.value, ui.identify.checked = 71, True
    select_item(ui.female, 2)
    panel.save_report(directory)
    wait_until_idle()
    slicer.mrmlScene.Clear()
    wait_until_idle()
    assert (list_visible_texts(panel.widget), ui.table.rowCount) == (empty_texts, 0)
    assert (ui.age.value, ui.female.currentIndex, ui.identify.checked, ui.long_axis_mm.text) == (
        0,
        0,
        False,
        "Long  mm",
    )


def test_missing_packages_are_offered_for_installation(_directory):
    with patch.object(slicer.packaging, "pip_check", return_value=False):
        installer.list_missing_packages.cache_clear()
        add_current_scan(slicer.mrmlScene)
        status = open_module("NoduleRisk").status_bar.ui
        click_button(status.install)
        assert status.message.text.startswith(installer.NOT_INSTALLED) and "mm³" in status.message.text
    click_button(status.install)
    assert not status.message.visible


def test_a_released_scene_opens_on_its_selection(_directory):
    slicer.util.loadScene(str(Path(__file__).parents[2] / "released" / "scene.mrb"))
    ui = open_module("NoduleRisk").ui
    assert list_column(ui.table, 0) == ["Growing", "Unconfirmed", "Unticked"]
    assert (ui.age.value, ui.noduleBox.text[:12], ui.confirmMatches.text) == (71, "Unconfirmed:", "Confirm 1 match")


def test_real_dicom_gives_the_command_lines_numbers(directory):
    case = find_real_case()
    seg_paths = [case / "SEG" / f"nodule{name}.dcm" for name in ("1_00", "2_01", "3_05", "4_09")]
    series_uids = list_series_uids(next((case / "CT").iterdir()), *seg_paths)
    with open_database(directory):
        load_dicom(case, series_uids)
        open_module("NoduleRisk").save_report(directory / "gui")
        wait_until_idle()
    assert len(pydicom.dcmread(directory / "gui" / "segmentation.dcm").SegmentSequence) == 4
    shown = {nodule["name"]: nodule for nodule in read_result(directory / "gui")["nodules"]}
    for index, path in enumerate(seg_paths[:2]):
        assert run_command("analyze", case / "CT", path, "--out", directory / f"cli{index}") == 0
        (expected,) = read_result(directory / f"cli{index}")["nodules"]
        nodule = shown[expected["name"]]
        assert nodule["location"] == expected["location"]
        for key in ("volume_mm3", "long_axis_mm", "short_axis_mm", "solid_diameter_mm", "mean_hu"):
            assert abs(nodule["measurements"][key] - expected["measurements"][key]) < 0.02
        assert abs(nodule["scores"]["malignancy"]["value"] - expected["scores"]["malignancy"]["value"]) < 0.01


def test_a_saved_seg_and_sr_restore_the_nodule_with_its_corrections(directory):
    case = find_real_case()
    series_uids = list_series_uids(next((case / "CT").iterdir()), case / "SEG" / "nodule2_01.dcm")
    with open_database(directory):
        load_dicom(case, series_uids)
        panel = open_module("NoduleRisk")
        panel.ui.long_axis_mm.value = 40
        wait_until_idle()
        click_button(panel.ui.suspicious)
        panel.save_report(directory / "report")
        wait_until_idle()
        expected_id = panel.model.review.track_id
        slicer.mrmlScene.Clear()
        # As after a retrieval from a PACS, each series has a directory of its own.
        paths = [directory / "retrieved" / name / f"{name}.dcm" for name in ("segmentation", "measurements")]
        for path in paths:
            path.parent.mkdir(parents=True)
            shutil.move(directory / "report" / path.name, path)
        load_dicom(case, series_uids[:1])
        load_dicom(directory / "retrieved", list_series_uids(*paths))
        wait_until_idle()
        assert [(row.track_id, row.state) for row in panel.model.rows] == [(expected_id, "assessed")]
        assert (panel.ui.long_axis_mm.value, panel.ui.category.text[:19]) == (40, "Lung-RADS v2022: 4X")


def test_a_click_on_a_real_vessel_is_refused_until_the_reader_insists(directory):
    case = find_real_case()
    with open_database(directory):
        load_dicom(case, list_series_uids(next((case / "CT").iterdir())))
        panel = open_module("NoduleRisk")
        press_key(panel, "N")
        click_in_view(VESSEL_LPS)
        assert not panel.model.rows and "vessel" in panel.status_bar.ui.message.text
        click_button(panel.status_bar.ui.addAnyway)
        assert [row.state for row in panel.model.rows] == ["assessed"]
