import csv
import re
import shutil
import subprocess
import unicodedata
from dataclasses import replace
from pathlib import Path

import pytest
import SimpleITK as sitk

import nodulecast as nc
from nodulecast.models.growth.scenarios import Scenario
from nodulecast.reporting import findings_text
from nodulecast.reporting.bundle import MASKS_FILE
from nodulecast.reporting.dictation import format_dictation
from nodulecast.reporting.pdf_text import format_markup
from support import make_images, make_label_image, read_result


def build_study(name="Nodule", **options):
    ct, mask = make_images(**options)
    (entry,) = nc.PatientStudy().with_scan(ct, mask=mask).scans
    return nc.PatientStudy((replace(entry, segments=(replace(entry.segments[0], name=name),)),))


def read_rows(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def assessment(phantom_patient):
    study = nc.PatientStudy()
    for phantom in phantom_patient:
        study = study.with_scan(phantom.ct.to_image(), phantom.date, make_label_image(phantom).to_image())
    return nc.assess_study(study.with_annotations("Label 1", long_axis_mm=12.34, short_axis_mm=11.06))


@pytest.fixture(scope="module")
def report_directory(assessment, tmp_path_factory):
    return assessment.write_report(tmp_path_factory.mktemp("report")).parent


def test_every_file_shows_the_corrected_diameter_rounded_once(report_directory):
    result = read_result(report_directory)
    assert result["measurements"]["mean_diameter_mm"] == 11.7
    assert read_rows(report_directory / "nodules.csv")[0]["mean_diameter_mm"] == "11.7"
    assert "11.7 mm, previously" in (report_directory / "dictation.txt").read_text(encoding="utf-8")
    assert "11.7 mm (12.3 × 11.1" in (report_directory / "report.html").read_text(encoding="utf-8")


def test_the_results_top_level_is_the_deciding_nodule(report_directory):
    result = read_result(report_directory)
    assert len(result["nodules"]) == 4
    assert result.items() >= result["nodules"][0].items()
    assert (result["name"], result["category"]) == ("Label 1", "4B")


def test_the_pdf_has_a_summary_page_and_half_a_page_for_each_nodule(report_directory):
    assert len(re.findall(rb"/Type /Page\b", (report_directory / "report.pdf").read_bytes())) == 3


def test_the_masks_file_restores_the_nodules_under_their_ids(assessment, report_directory):
    path = report_directory / MASKS_FILE
    assert sitk.ReadImage(path).GetSize() == assessment.scan.image.GetSize()
    restored = nc.assess_study(nc.PatientStudy().with_scan(assessment.scan, mask=path))
    assert {nodule.id: nodule.nodule.volume_mm3 for nodule in restored.nodules} == pytest.approx(
        {nodule.id: nodule.nodule.volume_mm3 for nodule in assessment.nodules}
    )


@pytest.mark.parametrize("guideline", ["lung-rads", "fleischner", "bts", None])
def test_the_dictation_has_one_recommendation_and_no_forecast(assessment, guideline):
    text = format_dictation(nc.assess_study(assessment.study, guideline))
    findings, recommendation = text.split("Recommendation: ")
    assert re.search(r"Solid nodule, right [a-z ]+, image \d+, 11\.7 mm, previously \d\.\d mm", text)
    assert not re.search("CT (in|at) |discharge", findings.split("Impression")[0])
    assert ("no guideline was chosen" in recommendation) == (guideline is None)
    assert not re.search("forecast|malignancy", text.lower())


def test_a_notebook_shows_the_table_and_the_forecast(assessment):
    assert assessment._repr_html_().count("<tr>") == 5
    assert all(tag in assessment.nodules[0].forecast()._repr_html_() for tag in ("<svg", "<img"))


def test_a_users_text_stays_text(tmp_path):
    name = '=HYPERLINK("x")<script>alert(1)</script><img src="missing"> ü 结节'
    assessment = nc.assess_study(build_study(name))
    assert "<script" not in assessment.write_report(tmp_path).read_text(encoding="utf-8") + assessment._repr_html_()
    assert read_rows(tmp_path / "nodules.csv")[0]["name"] == f"'{name}"


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="pdftotext is not installed")
def test_the_pdf_keeps_a_name_in_any_script(tmp_path):
    words = ["Łódź", "Узел", "Όζος", "גוש", "عقيدة"]
    nc.assess_study(build_study(" 1 ".join(words) + " \U0010fffd")).write_report(tmp_path)
    text = subprocess.run(["pdftotext", tmp_path / "report.pdf", "-"], capture_output=True, check=True).stdout.decode()
    assert [word for word in [*words, "[U+10FFFD]"] if word not in unicodedata.normalize("NFKC", text)] == []


@pytest.mark.parametrize("word", ["结节", "結節", "しこり", "결절"])
def test_east_asian_text_gets_a_font(word):
    assert re.sub("</?font[^>]*>", "", format_markup(word)) == word != format_markup(word)


def test_arabic_vowel_marks_are_kept():
    assert "\N{ARABIC DAMMA}" in format_markup("ع\N{ARABIC DAMMA}قيدة")


def test_a_full_disk_leaves_the_old_report_whole(tmp_path, monkeypatch):
    nc.assess_study(build_study("old")).write_report(tmp_path)
    expected, write_bytes = {path: path.read_bytes() for path in tmp_path.iterdir()}, Path.write_bytes
    monkeypatch.setattr(
        Path, "write_bytes", lambda path, data: write_bytes(Path("/dev/full") if "csv" in path.name else path, data)
    )
    with pytest.raises(nc.InputError, match="cannot be written"):
        nc.assess_study(build_study("new")).write_report(tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == expected


def test_calcium_is_never_called_benign_unasked():
    assessment = nc.assess_study(build_study(hu=1200))
    assert (assessment.category, assessment.is_provisional) == ("4A", True)


def test_whether_growth_would_be_measurable_by_the_next_scan():
    (nodule,) = nc.assess_study(build_study()).nodules
    sentences = [
        findings_text.format_next_scan(nodule, nodule.forecast(), Scenario.custom(days)) for days in (60, 200, 400)
    ]
    verdicts = [sentence.split(": ")[-1] for sentence in sentences]
    assert verdicts == ["measurable by volume and diameter.", "measurable by volume.", "too little to measure."]


@pytest.mark.parametrize("annotations", [{"suspicious": True}, {"long_axis_mm": 16, "short_axis_mm": 15}])
def test_what_the_reader_sends_to_workup_opens_on_the_cancer_course(annotations):
    study = build_study(diameter=6.4)
    plain, flagged = (nc.assess_study(study.with_annotations(**fields)).nodules[0] for fields in ({}, annotations))
    assert (plain.workup_warning, plain.forecast().opening_scenario.name) == (None, "typical")
    assert "no reason to wait" in flagged.workup_warning and flagged.forecast().opening_scenario.name == "cancer"


def test_the_dictation_says_that_the_scans_edge_cuts_a_nodule():
    assert "may be larger than measured" in format_dictation(
        nc.assess_study(build_study(diameter=16, centre=(25, 0, 0)))
    )


def test_the_dictation_calls_a_lesion_over_30_mm_a_mass():
    assert format_dictation(nc.assess_study(build_study(diameter=33))).startswith("Solid mass, ")
