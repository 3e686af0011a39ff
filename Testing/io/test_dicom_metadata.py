import datetime

import pytest

from nodulecast.io.dicom_metadata import read_scan_metadata
from support import make_lung_volume, write_series

CT, _ = make_lung_volume(spacing=(56, 8, 8))


def read_metadata(directory, **tags):
    return read_scan_metadata(write_series(CT, directory, **tags), 5.0)


def test_values_come_from_the_header(tmp_path):
    first = read_metadata(
        tmp_path, PatientBirthDate="19600401", PatientSex="F", ConvolutionKernel="B30f", SeriesNumber=3
    )
    second = read_metadata(
        tmp_path, PatientID="other", PatientSex="O", ConvolutionKernel="B70f", ContrastBolusAgent="Iodine"
    )
    assert (first.age, first.female, first.day, first.series_number) == (63, True, datetime.date(2024, 3, 31), 3)
    assert (second.age, second.female, second.series_number) == (None, None, None)
    assert first.is_another_patient(second)
    assert first.list_technique_changes(second) == (
        "kernel B70f against B30f today",
        "contrast given against not recorded today",
    )


@pytest.mark.parametrize("agent", ["", "N/A", "n.a.", "NONE", "No contrast", "-", "0", "nativ", "unknown"])
def test_a_placeholder_is_not_a_contrast_agent(tmp_path, agent):
    assert read_metadata(tmp_path, ContrastBolusAgent=agent).contrast == "not recorded"


@pytest.mark.filterwarnings("ignore:Invalid value for VR")
@pytest.mark.parametrize("birth_date", ["00000000", "00010101", "19000101", "19700101", "20240331", "20990101"])
def test_a_placeholder_birth_date_gives_no_age(tmp_path, birth_date):
    assert read_metadata(tmp_path, PatientBirthDate=birth_date, PatientAge="000Y").age is None


def test_an_enteric_agent_is_no_change_of_technique(tmp_path):
    assert read_metadata(tmp_path, ContrastBolusAgent="Barium").list_technique_changes(read_metadata(tmp_path)) == ()


def test_a_placeholder_study_date_is_no_date(tmp_path):
    assert read_metadata(tmp_path, StudyDate="19000101").day is None


@pytest.mark.parametrize(
    ("agent", "route", "expected"),
    [
        ("GASTROVIEW", "Oral", "enteric only"),
        ("GASTROVIEW", "", "enteric only"),
        ("ORAL, NO IV", "", "enteric only"),
        ("E-Z-CAT", "PO", "enteric only"),
        ("ORAL ONLY & OPTIRAY", "Oral & IV", "given"),
        ("ORAL/RECTAL & IV CONTRAST", "", "given"),
        ("150CCS_OMNI-350", "", "given"),
        ("95CC/3.0R/20SEC", "", "given"),
        ("W/O_IV_CONTRAST", "", "not recorded"),
    ],
)
def test_an_enteric_agent_is_not_reported_as_enhancement(tmp_path, agent, route, expected):
    assert read_metadata(tmp_path, ContrastBolusAgent=agent, ContrastBolusRoute=route).contrast == expected
