"""One visit's exported masks as the next visit's prior."""

import pytest

import nodulecast as nc
from nodulecast.data.scan import Segment
from nodulecast.data.study import StudyScan
from nodulecast.reporting.bundle import MASKS_FILE
from support import read_result, run_command, write_series

# The phantom's third nodule is not outlined at the first visit.
NAMES = {"Nodule 1": "Dominant", "Nodule 2": "Nodule 1", "Nodule 4": "Nodule 3"}


@pytest.fixture(scope="module")
def visit_directory(tmp_path_factory, phantom_patient):
    visit_directory = tmp_path_factory.mktemp("visits")
    for name, phantom in zip(("prior", "current"), phantom_patient, strict=True):
        write_series(phantom.ct, visit_directory / name, StudyDate=f"{phantom.date:%Y%m%d}")
    return visit_directory


@pytest.fixture(scope="module")
def first_visit(visit_directory, phantom_patient):
    masks = phantom_patient[0].masks
    segments = tuple(Segment(name, label, masks[key]) for label, (key, name) in enumerate(NAMES.items(), start=1))
    study = nc.PatientStudy((StudyScan(nc.read_scan(visit_directory / "prior"), segments=segments),))
    study = study.with_annotations("Dominant", long_axis_mm=8.4, short_axis_mm=7.2, density="part-solid", solid_mm=6)
    assessment = nc.assess_study(study.with_annotations("Nodule 3", confirmed=True))
    assessment.write_report(visit_directory / "first", dicom=True)
    return {nodule.name: nodule for nodule in assessment.nodules}


def analyze_next_visit(visit_directory, mask_path, output_directory):
    arguments = [visit_directory / "current", "--earlier", "auto", visit_directory / "prior", mask_path]
    assert run_command("analyze", *arguments, "--out", output_directory) == 0
    return {nodule["name"]: nodule for nodule in read_result(output_directory)["nodules"]}


@pytest.mark.parametrize("file_name", ["segmentation.dcm", MASKS_FILE])
def test_names_and_tracking_uids_are_restored(visit_directory, first_visit, tmp_path, file_name):
    nodules = analyze_next_visit(visit_directory, visit_directory / "first" / file_name, tmp_path)
    assert nodules.keys() == {*first_visit, "Nodule 2"}
    for name, expected in first_visit.items():
        assert nodules[name]["id"] == expected.id
        assert nodules[name]["earlier"][0]["centre_lps"] == pytest.approx(expected.nodule.centre_lps, abs=0.01)
    (prior,) = nodules["Dominant"]["earlier"]
    is_corrected = (prior["density"], prior["measurements"]["mean_diameter_mm"]) == ("part-solid", 7.8)
    assert is_corrected == (file_name == "segmentation.dcm")


def test_a_confirmed_density_is_restored_as_stated(visit_directory, first_visit):
    (entry,) = (
        nc.PatientStudy()
        .with_scan(visit_directory / "prior", mask=visit_directory / "first" / "segmentation.dcm")
        .scans
    )
    densities = {segment.name: segment.annotations.density for segment in entry.segments}
    expected = first_visit["Nodule 3"].guideline_input.density
    assert densities == {"Dominant": "part-solid", "Nodule 1": None, "Nodule 3": expected}


def test_an_unaccepted_detection_stays_provisional(visit_directory, tmp_path):
    assert run_command("analyze", visit_directory / "prior", "--dicom", "--out", tmp_path / "first") == 0
    expected = {nodule["name"]: nodule["id"] for nodule in read_result(tmp_path / "first")["nodules"]}
    nodules = analyze_next_visit(visit_directory, tmp_path / "first" / "segmentation.dcm", tmp_path / "next")
    assert {name: nodule["id"] for name, nodule in nodules.items()} == expected
    assert all(nodule["earlier"][0]["provisional"] for nodule in nodules.values())
