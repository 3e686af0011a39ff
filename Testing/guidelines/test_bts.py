import pytest

from nodulecast.data.annotations import PatientFacts
from nodulecast.data.nodule_measurement import NoduleMeasurement
from nodulecast.guidelines.bts import classify_bts
from support_guidelines import make_ground_glass, make_part_solid, make_solid, make_sphere

PATIENT = PatientFacts(age=60, female=False, family_history=False, emphysema=False, nodule_count=1, excluded=False)
TREATMENT = "favour resection or non-surgical treatment"


def make_doubling_history(doubling_days, volume_mm3=150):
    return [make_sphere(volume_mm3), make_sphere(volume_mm3 * 2 ** (365 / doubling_days), 365)]


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        ([make_solid(4.9)], "no follow-up"),
        ([make_sphere(79)], "no follow-up"),
        ([make_sphere(80)], "CT at 3 months and 1 year"),
        ([make_solid(5)], "CT at 1 year"),
        ([make_solid(6)], "CT at 3 months and 1 year"),
        ([NoduleMeasurement(0, "solid", 6, 3)], "CT at 3 months and 1 year"),
        ([make_solid(12)], "CT at 3 months and 1 year"),
        ([make_solid(15, spiculated=True, upper_lobe=True)], "PET-CT"),
        ([make_solid(9, suspicious=True)], "PET-CT"),
        ([make_solid(35)], "work-up"),
        ([make_solid(20, benign=True)], "no follow-up"),
        ([make_solid(9, juxtapleural=True)], "no follow-up"),
        ([make_solid(3), make_solid(3.3, 90)], "no follow-up"),
        ([make_sphere(14), make_sphere(19, 90)], "no follow-up"),
        ([NoduleMeasurement.absent(-365), make_solid(4)], "CT at 3 months and 1 year"),
        ([NoduleMeasurement.absent(-365), make_solid(9)], "work-up"),
        ([make_sphere(150), make_sphere(187, 90)], "CT at 1 year"),
        ([make_sphere(150), make_sphere(188, 90)], "work-up"),
        (make_doubling_history(399), "work-up"),
        (make_doubling_history(400), "yearly CT or biopsy"),
        (make_doubling_history(600), "yearly CT or biopsy"),
        (make_doubling_history(601), "consider discharge or further CT"),
        ([make_sphere(150), make_sphere(187, 365)], "discharge"),
        ([make_solid(7), make_solid(7, 365)], "CT at 2 years"),
        ([make_solid(7), make_solid(7, 730)], "discharge"),
        ([make_solid(24, volume_mm3=5000), make_solid(24, 365, volume_mm3=6900)], "work-up"),
        ([make_ground_glass(4.9)], "no follow-up"),
        ([make_ground_glass(5)], "CT at 3 months"),
        ([make_ground_glass(8), make_ground_glass(8, 90)], "CT at 1, 2 and 4 years"),
        ([make_ground_glass(8), make_ground_glass(8, 1461)], "discharge"),
        ([make_part_solid(22, 5), make_part_solid(22, 5, 90)], "discuss CT, biopsy or treatment"),
        ([make_ground_glass(8), make_ground_glass(10, 365)], "treatment, or CT within 6 months"),
        (
            [make_ground_glass(8, mass_mg=80), make_ground_glass(8, 365, mass_mg=199)],
            "treatment, or CT within 6 months",
        ),
        ([make_ground_glass(12), make_part_solid(12, 2, 365)], TREATMENT),
        ([make_part_solid(12, 3), make_part_solid(12, 5, 365)], TREATMENT),
        ([make_ground_glass(7), make_solid(7, 365)], TREATMENT),
    ],
)
def test_pathway(history, expected):
    assert classify_bts(history, PATIENT).category == expected


def test_the_size_floor_is_named():
    assert "under the size floor" in classify_bts([make_solid(3), make_solid(3.3, 90)]).rule


def test_missing_facts_give_the_cautious_branch_and_its_alternative():
    result = classify_bts([make_solid(9)])
    assert result.category == "PET-CT"
    assert "CT at 3 months and 1 year instead" in result.action
    assert "not stated: age, sex" in str(result)


@pytest.mark.parametrize("facts", [{"nodule_count": 60}, {"age": 25}, {"excluded": True}])
def test_facts_outside_the_brock_model_do_not_avert_pet_ct(facts):
    result = classify_bts([make_solid(9 if "excluded" in facts else 22)], PatientFacts(**vars(PATIENT) | facts))
    assert result.category == "PET-CT"
    assert "Brock model" in result.notes[0]


def test_the_next_scan_counts_from_the_first():
    assert classify_bts([make_sphere(150), make_sphere(150, 90)]).next_scan_months == 9


def test_slow_growth_names_the_missing_facts_that_could_call_for_work_up():
    history = [make_sphere(1000), make_sphere(1300, 365)]
    assert "calls for work-up; state age, sex" in classify_bts(history).notes[0]
    assert classify_bts([make_sphere(100), make_sphere(130, 365)]).notes == ()
