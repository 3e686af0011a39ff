import subprocess
import sys

import numpy as np
import slicer

from nodulecast.errors import InputError
from nodulecast.gui.state import corrections, study_model
from nodulecast.gui.state.scan_choices import list_scan_choices
from nodulecast.gui.state.study_model import StudyModel
from nodulecast.gui.state.table_cells import format_row_cells
from nodulecast.gui.state.task_queue import TaskQueue
from nodulecast.imaging.volume import Volume
from nodulecast.mrml.segment_reading import find_segment
from nodulecast.mrml.segment_writing import NODULE_COLOUR, add_segment, remove_segment, set_segment_mask
from support_scene import (
    add_current_scan,
    add_prior_scan,
    add_segmentation,
    get_row,
    make_scan,
    save_and_load,
    select_row,
    start_model,
    wait_until_idle,
)

MASS = Volume.from_axial_array(np.ones((24, 24, 24), bool), (3, 3, 3), (-35, -35, -35))


def test_rows_are_worst_first_and_the_worst_is_selected(scene):
    add_current_scan(scene, "BA")
    model = start_model(scene)
    assert [(row.name, row.assessment.category) for row in model.rows] == [("A", "4A"), ("B", "3")]
    assert (model.review.row.name, model.assessment.category) == ("A", "4A")


def test_an_edit_withdraws_every_value_at_once_and_scores_only_that_nodule_again(scene):
    _, segmentation = add_current_scan(scene)
    model = start_model(scene)
    old_a, old_b = get_row(model, "A"), get_row(model, "B")
    set_segment_mask(find_segment(segmentation, "A"), make_scan(9)[1]["A"])
    assert (model.assessment, model.review.assessment, [row.state for row in model.rows]) == (
        None,
        None,
        ["updating"] * 2,
    )
    assert get_row(model, "A").assessment.measurements.volume_mm3 < old_a.assessment.measurements.volume_mm3
    assert get_row(model, "B").assessment.scores is old_b.assessment.scores


def test_a_track_keeps_its_id_through_edits_renaming_and_saving(scene, tmp_path):
    _, segmentation = add_current_scan(scene)
    model = start_model(scene)
    track_id, segment = get_row(model, "A").track_id, find_segment(segmentation, "A")
    corrections.annotate_nodule(model, long_axis_mm=20.0, confirmed=True, juxtapleural=True)
    set_segment_mask(segment, make_scan(9)[1]["A"])
    segment.get_segment().SetName("Renamed")
    select_row(model, "B")
    reopened = start_model(save_and_load(scene, tmp_path / "scene.mrb"))
    row = get_row(reopened, "Renamed")
    annotations = row.assessment.current.observation.annotations
    assert (row.track_id, reopened.review.row.name) == (track_id, "B")
    assert (annotations.long_axis_mm, annotations.confirmed, annotations.juxtapleural) == (None, False, True)


def test_an_edit_voids_the_confirmed_density_of_the_old_mask(scene):
    _, segmentation = add_current_scan(scene, "A")
    model = start_model(scene)
    corrections.annotate_nodule(model, density="ground-glass", spiculated=True, confirmed=True)
    assert get_row(model, "A").assessment.category == "2"
    set_segment_mask(find_segment(segmentation, "A"), make_scan(9)[1]["A"])
    nodule = get_row(model, "A").assessment
    assert (nodule.category, nodule.guideline_input.density, nodule.guideline_input.spiculated) == ("4A", "solid", True)


def test_a_segment_redrawn_around_another_nodule_inherits_nothing(scene):
    _, segmentation = add_current_scan(scene, "A")
    model = start_model(scene)
    old_id = get_row(model, "A").track_id
    corrections.annotate_nodule(model, benign=True)
    set_segment_mask(find_segment(segmentation, "A"), make_scan()[1]["B"])
    row = get_row(model, "A")
    assert row.track_id != old_id and not row.assessment.guideline_input.benign


def test_excluded_and_failed_segments_withhold_the_category_until_they_are_rejected(scene):
    _, segmentation = add_current_scan(scene)
    add_segment(segmentation, MASS, "Mass", NODULE_COLOUR)
    model = start_model(scene)
    model.review.set_included(get_row(model, "B").track_id, False)
    assert [row.state for row in wait_until_idle(model).rows] == ["assessed", "excluded", "unassessed"]
    assert model.assessment.category is None and "'B', 'Mass'" in model.assessment.recommendation
    model.review.reject_nodules([row.track_id for row in model.rows[1:]])
    assert (wait_until_idle(model).assessment.category, model.assessment.unassessed) == ("4A", ())
    assert segmentation.GetSegmentation().GetNumberOfSegments() == 3
    select_row(model, "B")
    model.review.accept_nodule(includes_comparison=False)
    assert get_row(model, "B").state == "assessed"


def test_a_rejection_ends_when_the_segment_is_redrawn(scene):
    _, segmentation = add_current_scan(scene, "B")
    segment = add_segment(segmentation, MASS, "A", NODULE_COLOUR)
    model = start_model(scene)
    model.review.reject_nodules([get_row(model, "A").track_id])
    set_segment_mask(segment, make_scan()[1]["A"])
    assert get_row(model, "A").state == "assessed"


def test_lobe_segments_give_the_lobe_and_are_not_rows(scene):
    volume, _ = add_current_scan(scene, "A")
    add_segmentation(scene, {"lung_middle_lobe_right": MASS}, volume)
    (row,) = start_model(scene).rows
    assert (row.assessment.location.lobe, row.assessment.location.is_lobe_suggested) == ("right middle", False)
    assert format_row_cells(row)[1][0].startswith("RML ")


def test_a_segmentation_that_names_no_scan_is_assessed_only_once_its_scan_is_known(scene):
    volume, _ = add_current_scan(scene, "")
    first = add_segmentation(scene, {"A": make_scan()[1]["A"]})
    model = start_model(scene)
    add_prior_scan(scene)
    second = add_segmentation(scene, {"B": make_scan()[1]["B"]})
    assert [row.name for row in wait_until_idle(model).rows] == ["A"]
    assert list_scan_choices(scene, volume).unassigned == [second]
    model.update_scan_record(segmentations=(first, second))
    assert [row.name for row in wait_until_idle(model).rows] == ["A", "B"]


def test_corrections_give_one_value_and_contradictions_are_refused(scene):
    add_current_scan(scene, "A")
    model = start_model(scene)
    lines = np.array([[[0, 0, 0], [0, 14.04, 0]], [[0, 0, 0], [18.06, 0, 0]]])
    corrections.set_calipers(model, model.scene_study.current_scan_id, lines)
    row = get_row(model, "A")
    assert (row.assessment.measurements.long_axis_mm, row.assessment.measurements.short_axis_mm) == (18.1, 14.0)
    assert (format_row_cells(row)[3][0], row.assessment.category) == ("16.1", "4B")
    corrections.annotate_nodule(model, solid_mm=30.0)
    assert "long axis" in wait_until_idle(model).notice and model.assessment.category == "4B"
    corrections.reset_annotations(model)
    assert wait_until_idle(model).assessment.category == "4A"


def test_each_guideline_gives_its_own_result(scene):
    add_current_scan(scene, "A")
    model = start_model(scene)
    for guideline, source in (("bts", "BTS"), ("fleischner", "Fleischner")):
        model.update_scan_record(guideline=guideline)
        assert get_row(model, "A").assessment.guideline_result.source.startswith(source)


def test_closing_the_scene_leaves_nothing_of_the_patient(scene, tmp_path):
    _, segmentation = add_current_scan(scene)
    model, dictations = start_model(scene), []
    model.set_patient_fact("age", 71)
    model.report_saver.save_report(tmp_path, dictations.append)
    assert "copied its dictation" in wait_until_idle(model).notice and len(dictations) == 1
    remove_segment(find_segment(segmentation, "B"))
    model.report_saver.save_report(tmp_path / "second", dictations.append)
    scene.Clear()
    for _ in range(2):
        state = model.volume, model.scene_study, model.assessment, model.rows, model.notice, model.review.track_id
        assert state == (None, None, None, [], "", None)
        wait_until_idle(model)
    add_current_scan(scene)
    assert wait_until_idle(model).assessment.patient.age is None
    assert len(dictations) == 1 and not (tmp_path / "second").exists()


def test_a_cancelled_assessment_can_be_retried(scene):
    model = start_model(scene)
    add_current_scan(scene)
    model.cancel_tasks()
    assert (wait_until_idle(model).assessment, model.can_retry) == (None, True)
    model.retry_assessment()
    assert (len(wait_until_idle(model).rows), model.can_retry) == (2, False)


def test_an_image_that_is_not_ct_is_explained(scene):
    volume, _ = add_current_scan(scene, "A")
    model = start_model(scene)
    slicer.util.updateVolumeFromArray(volume, np.abs(slicer.util.arrayFromVolume(volume)))
    assert "not CT" in wait_until_idle(model).error + "".join(row.reason for row in model.rows)


def test_an_unexpected_error_keeps_its_own_cause(scene, monkeypatch):
    def raise_disk_error(*_arguments, **_options):
        raise OSError("disk quota exceeded")

    monkeypatch.setattr(study_model, "assess_study", raise_disk_error)
    add_current_scan(scene)
    error = start_model(scene).error
    assert "disk quota exceeded" in error and "PyTorch" not in error


def test_without_torch_the_measurements_are_given_with_the_cause(scene):
    def load_engine():
        raise InputError("Not installed.")

    add_current_scan(scene, "A")
    model = StudyModel(scene, TaskQueue(), load_engine)
    model.add_listener(lambda: None)
    cause, measurements = wait_until_idle(model).error.splitlines()
    assert (cause, model.assessment) == ("Not installed.", None)
    assert f"Volume {1.5 * make_scan()[1]['A'].array.sum():,.0f} mm³" in measurements


def test_the_models_state_imports_neither_torch_nor_qt():
    modules = (
        "nodulecast.gui.state.forecast_model, nodulecast.gui.state.forecast_exporter, nodulecast.gui.state.corrections"
    )
    code = f"import sys, {modules}; sys.exit(sorted({{'torch', 'qt'}} & set(sys.modules)) or 0)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_device_setting_reaches_the_engine(scene):
    model = start_model(scene)
    model.set_device("no-such-device")
    add_current_scan(scene)
    assert "no-such-device" in wait_until_idle(model).error
