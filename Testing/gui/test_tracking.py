import datetime
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from nodulecast.gui.state import corrections
from nodulecast.gui.state.review_text import format_match_status
from nodulecast.gui.state.scan_choices import list_scan_choices
from nodulecast.models.detection import detector
from nodulecast.mrml.nodes import holds_suggestions, list_segmentations
from nodulecast.mrml.segment_reading import find_segment
from nodulecast.mrml.segment_writing import remove_segment
from support_scene import (
    CENTRES_LPS,
    PRIOR_SHIFT_MM,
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


def count_user_segments(scene):
    nodes = [node for node in list_segmentations(scene) if not holds_suggestions(node)]
    return sum(node.GetSegmentation().GetNumberOfSegments() for node in nodes)


def set_detections(monkeypatch, ct, masks):
    """Replace the detector with one that finds `masks` on `ct`, and nothing on another scan."""
    detections = [
        SimpleNamespace(region=mask, confidence=0.9, point_lps=mask.to_points(np.argwhere(mask.array).mean(axis=0)))
        for mask in masks.values()
    ]
    monkeypatch.setattr(
        "nodulecast.models.detection.detector.find_nodules",
        lambda volume, **_options: detections if np.allclose(volume.origin, ct.origin) else [],
    )


def load_report_masks(model, directory):
    """Save the report, and load its masks into a new scene with the same scan."""
    model.assessment.write_report(directory)
    model.scene.Clear()
    storage = model.scene.AddNewNodeByClass("vtkMRMLSegmentationStorageNode")
    storage.SetFileName(str(directory / "report-masks.seg.nrrd"))
    assert storage.ReadData(add_current_scan(model.scene, "")[1])
    wait_until_idle(model)


def start_with_prior(scene, **options):
    add_current_scan(scene)
    model, prior = start_model(scene), add_prior_scan(scene, **options)
    model.add_comparison(prior)
    return wait_until_idle(model), prior


def test_a_prior_is_matched_at_once_confirmed_together_and_saved(scene, tmp_path):
    model, _ = start_with_prior(scene)
    assert [row.assessment.tracking_status for row in model.rows] == ["matched", "matched"]
    assert all("match" in row.assessment.provisional_items for row in model.rows)
    assert (model.assessment.category, count_user_segments(scene)) == ("4B", 2)
    assert get_row(model, "B").assessment.category == "3"  # an unconfirmed match does not lower it
    model.review.confirm_matches()
    assert (get_row(model, "B").assessment.category, model.review.unconfirmed_matches) == ("2", [])
    rows = model.rows
    reopened = start_model(save_and_load(scene, tmp_path / "scene.mrb"))
    for before, after in zip(rows, reopened.rows, strict=True):
        assert (after.track_id, after.assessment.category) == (before.track_id, before.assessment.category)
        assert after.assessment.comparisons[0].change == before.assessment.comparisons[0].change


def test_a_prior_can_be_corrected_and_removed(scene):
    model, prior = start_with_prior(scene)
    current_mm = model.review.assessment.measurements.long_axis_mm
    model.review.select_edited_scan(is_compared=True)
    corrections.annotate_nodule(model, long_axis_mm=9.5)
    nodule = get_row(model, "A").assessment
    assert (nodule.comparisons[0].prior.measurements.long_axis_mm, nodule.measurements.long_axis_mm) == (
        9.5,
        current_mm,
    )
    model.remove_comparison(prior)
    assert get_row(model, "A").assessment.tracking_status == "baseline"


def test_a_new_nodule_needs_a_look_at_the_prior(scene):
    model, _ = start_with_prior(scene, b_mm=0)
    select_row(model, "B")
    assert (model.review.assessment.tracking_status, len(model.review.row.review_scan_ids)) == ("new", 2)
    assert "no nodule was found" in format_match_status(model)
    model.review.confirm_matches()
    model.review.accept_nodule(includes_comparison=False)
    assert get_row(model, "B").assessment.provisional_items == ("match",)
    select_row(model, "B")
    model.review.accept_nodule(includes_comparison=True)
    assert (get_row(model, "B").assessment.provisional_items, get_row(model, "B").review_scan_ids) == ((), ())


def test_an_unsure_match_is_settled_by_a_click_or_as_absent(scene):
    model, prior = start_with_prior(scene, seed=4)
    assert [row.assessment.tracking_status for row in model.rows] == ["unsure", "unsure"]
    assert "no confident match" in format_match_status(model)
    model.editor.add_nodule_at(prior, CENTRES_LPS["A"] + PRIOR_SHIFT_MM)
    (comparison,) = get_row(model, "A").assessment.comparisons
    assert comparison.change.volume_ratio == pytest.approx((10 / 7) ** 3, rel=0.3) and not comparison.is_provisional
    select_row(model, "B")
    model.review.mark_absent()
    assert (get_row(model, "B").assessment.tracking_status, count_user_segments(scene)) == ("new", 2)


def test_last_years_nodules_keep_their_ids_on_a_later_scan(scene):
    prior = add_prior_scan(scene)
    add_segmentation(scene, make_scan(7, 6, is_prior=True)[1], prior)
    model = start_model(scene)
    old_ids = {row.name: row.track_id for row in model.rows}
    add_current_scan(scene, "", b_mm=0)
    wait_until_idle(model).add_comparison(prior)
    assert {row.name: row.track_id for row in wait_until_idle(model).rows} == old_ids
    assert [(row.state, row.is_candidate) for row in model.rows] == [("assessed", True), ("resolved", False)]
    assert count_user_segments(scene) == 2
    select_row(model, "A")
    model.review.accept_nodule(includes_comparison=True)
    assert (get_row(model, "A").track_id, count_user_segments(scene)) == (old_ids["A"], 3)


def test_segments_on_both_scans_are_joined_by_position_and_not_by_name(scene):
    add_current_scan(scene)
    model, prior = start_model(scene), add_prior_scan(scene)
    masks = make_scan(7, 6, is_prior=True)[1]
    add_segmentation(scene, {"A": masks["B"], "B": masks["A"]}, prior)
    model.add_comparison(prior)
    ratios = {row.name: row.assessment.comparisons[0].change.volume_ratio for row in wait_until_idle(model).rows}
    expected_ratio = make_scan()[1]["A"].array.sum() / masks["A"].array.sum()
    assert (ratios, model.review.row.name) == ({"A": pytest.approx(expected_ratio), "B": 1}, "A")
    model.review.mark_absent()
    assert [row.state for row in wait_until_idle(model).rows] == ["assessed", "assessed", "unassessed"]
    assert (model.rows[0].assessment.tracking_status, count_user_segments(scene)) == ("new", 4)


def test_a_detection_on_the_prior_is_followed_but_not_confirmed_with_the_matches(scene, monkeypatch):
    add_current_scan(scene, "", b_mm=0)
    model, prior = start_model(scene), add_prior_scan(scene)
    set_detections(monkeypatch, *make_scan(7, 6, is_prior=True))
    model.add_comparison(prior)
    wait_until_idle(model).search.find_nodules()
    assert [(row.state, row.is_candidate) for row in wait_until_idle(model).rows] == [
        ("assessed", True),
        ("resolved", False),
    ]
    assert (model.review.unconfirmed_matches, count_user_segments(scene)) == ([], 0)


def test_deleting_a_segment_removes_its_matches_from_the_study(scene):
    model, _ = start_with_prior(scene)
    remove_segment(find_segment(list_segmentations(scene)[0], "B"))
    assert [row.name for row in wait_until_idle(model).rows] == ["A"]


def test_a_later_scan_is_compared_with_the_forecast(scene):
    model, _ = start_with_prior(scene, a_mm=13, date=datetime.date(2025, 9, 1))
    nodule = get_row(model, "A").assessment
    (evaluation,) = nodule.evaluate_forecast()
    assert (nodule.tracking_status, evaluation.days, evaluation.inside_range) == ("baseline", 184, False)


def test_rejecting_the_remaining_candidates_keeps_the_match_of_a_priors_nodule(scene):
    current, prior = add_current_scan(scene, "")[0], add_prior_scan(scene)
    add_segmentation(scene, make_scan(7, 6, is_prior=True)[1], prior)
    model = start_model(scene)
    model.select_volume(current)
    model.add_comparison(prior)
    assert [row.is_candidate for row in wait_until_idle(model).rows] == [True, True]
    model.review.reject_remaining_candidates()
    assert [row.state for row in wait_until_idle(model).rows] == ["assessed", "assessed"]


def test_matches_stay_hidden_in_a_reopened_scene(scene, tmp_path):
    start_with_prior(scene)
    (matches,) = filter(holds_suggestions, list_segmentations(save_and_load(scene, tmp_path / "scene.mrb")))
    assert not matches.GetDisplayNode().GetVisibility()


def test_a_reports_masks_restore_its_track_ids(scene, tmp_path):
    volume, _ = add_current_scan(scene, "")
    model = start_model(scene)
    for point_lps in CENTRES_LPS.values():
        model.editor.add_nodule_at(volume, point_lps)
        wait_until_idle(model)
    expected_ids = {row.name: row.track_id for row in model.rows}
    load_report_masks(model, tmp_path)
    assert {row.name: row.track_id for row in model.rows} == expected_ids and len(expected_ids) == 2


def test_a_seg_that_is_loaded_twice_is_assessed_once(scene):
    volume, first = add_current_scan(scene)
    second = add_segmentation(scene, make_scan()[1], volume)
    for segmentation in (first, second):
        segmentation.SetAttribute("DICOM.instanceUIDs", "1.2.3")
    assert [(row.name, row.state) for row in start_model(scene).rows] == [("A", "assessed"), ("B", "assessed")]
    assert list_scan_choices(scene, volume).repeated == [second]


@pytest.mark.parametrize("is_detection_first", [False, True])
def test_detection_and_matching_that_overlap_in_time_give_each_nodule_once(scene, monkeypatch, is_detection_first):
    add_current_scan(scene, "")
    model, prior = start_model(scene), add_prior_scan(scene)
    add_segmentation(scene, make_scan(7, 6, is_prior=True)[1], prior)
    set_detections(monkeypatch, *make_scan())
    wait_until_idle(model)
    if is_detection_first:
        model.search.find_nodules()
    model.add_comparison(prior)
    if not is_detection_first:
        while not model.tasks.is_running("match"):
            model.tasks.process_events()
        model.search.find_nodules()
    assert [row.state for row in wait_until_idle(model).rows] == ["assessed", "assessed"]
    assert [row.assessment.tracking_status for row in model.rows] == ["matched", "matched"]


def test_a_nodule_that_is_clicked_during_detection_is_not_suggested_again(scene, monkeypatch):
    volume, _ = add_current_scan(scene, "")
    model, is_released = start_model(scene), threading.Event()
    set_detections(monkeypatch, *make_scan())
    find_nodules = detector.find_nodules
    monkeypatch.setattr(detector, "find_nodules", lambda ct, **_options: is_released.wait(60) and find_nodules(ct))
    model.search.find_nodules()
    model.editor.add_nodule_at(volume, CENTRES_LPS["B"])
    while model.tasks.is_running("edit"):
        model.tasks.process_events()
    is_released.set()
    rows = [(row.name, row.state, row.is_candidate) for row in wait_until_idle(model).rows]
    assert rows == [("Nodule 2", "assessed", True), ("Nodule 1", "assessed", False)]


def test_an_unconfirmed_detection_of_a_saved_report_is_still_a_candidate(scene, monkeypatch, tmp_path):
    add_current_scan(scene, "B")
    model = start_model(scene)
    set_detections(monkeypatch, *make_scan())
    model.search.find_nodules()
    load_report_masks(wait_until_idle(model), tmp_path)
    assert [(row.name, row.is_candidate) for row in model.rows] == [("Nodule 1", True), ("B", False)]
