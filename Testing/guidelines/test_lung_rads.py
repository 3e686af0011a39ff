import pytest

from nodulecast.data.nodule_measurement import NoduleMeasurement
from nodulecast.errors import InputError
from nodulecast.guidelines.lung_rads import classify_lung_rads
from support_guidelines import add_sphere_volumes, make_ground_glass, make_part_solid, make_solid

ABSENT = NoduleMeasurement.absent(-365)


def get_category(*history):
    return classify_lung_rads(history).category


@pytest.mark.parametrize(
    ("make_current", "priors", "limits_mm", "categories"),
    [
        (make_solid, [], (6, 8, 15), "2 3 4A 4B"),
        (make_solid, [ABSENT], (4, 6, 8), "2 3 4A 4B"),
        (make_solid, [make_solid(4, -365)], (8,), "4A 4B"),
        (make_ground_glass, [], (30,), "2 3"),
        (make_ground_glass, [ABSENT], (30,), "2 3"),
        (lambda total_mm: make_part_solid(total_mm, 2), [], (6,), "2 3"),
        (lambda total_mm: make_part_solid(total_mm, 2), [ABSENT], (6,), "3 4A"),
        (lambda solid_mm: make_part_solid(14, solid_mm), [], (6, 8), "3 4A 4B"),
        (lambda solid_mm: make_part_solid(14, solid_mm), [ABSENT], (4,), "4A 4B"),
        (lambda solid_mm: make_part_solid(14, solid_mm), [make_part_solid(14, 1, -365)], (4,), "4A 4B"),
    ],
)
def test_diameter_limits(make_current, priors, limits_mm, categories):
    for index, limit_mm in enumerate(limits_mm):
        actual = [get_category(*priors, make_current(size_mm)) for size_mm in (limit_mm - 0.06, limit_mm - 0.05)]
        assert actual == categories.split()[index : index + 2]


@pytest.mark.parametrize(("volume_mm3", "expected"), [(112, "2"), (113, "3"), (162, "3"), (268, "4A"), (1767, "4B")])
def test_volume_raises_the_category_above_that_of_the_diameter(volume_mm3, expected):
    assert get_category(make_solid(5.4, volume_mm3=volume_mm3)) == expected


FOLLOW_UP_CASES = {
    "ground glass turns solid": ([make_ground_glass(7), make_solid(7, 365)], "4B"),
    "larger ground glass turns solid": ([make_ground_glass(10), make_solid(10, 365)], "4B"),
    "part-solid turns solid": ([make_part_solid(12, 4), make_solid(12, 365)], "4B"),
    "turns solid and shrinks": ([make_ground_glass(14), make_ground_glass(14, 365), make_solid(11, 730)], "4B"),
    "4B falls under 15 mm": ([make_solid(15), make_solid(14.9, 90)], "4B"),
    "4B stays under 15 mm": ([make_solid(15), make_solid(14.9, 90), make_solid(14.9, 455)], "4B"),
    "solid part falls under 8 mm": ([make_part_solid(18, 8.2), make_part_solid(18, 7.9, 90)], "4B"),
    "solid part falls under 6 mm": ([make_part_solid(18, 8.2), make_part_solid(18, 5.9, 180)], "4B"),
    "one step from 4A, stable": ([make_solid(8), make_solid(7.9, 170)], "3"),
    "one step from 4A, smaller": ([make_solid(8.5), make_solid(5.9, 90)], "3"),
    "solid part grows yearly": ([make_part_solid(12, size, 365 * i) for i, size in enumerate((0, 2.5, 3.9))], "4B"),
    "solid part grows on": ([make_part_solid(12, 1), make_part_solid(12, 3, 365), make_part_solid(12, 4.4, 455)], "4B"),
    "new confirmed solid part": ([make_ground_glass(12), make_part_solid(12, 1.5, 365, confirmed=True)], "4A"),
    "large ground glass grows": ([make_ground_glass(30), make_ground_glass(45, 401)], "3"),
    "4X on a stable 7 mm": ([make_solid(7), make_solid(7, 365, suspicious=True)], "4X"),
    "4X on a stable 10 mm": ([make_solid(10), make_solid(10, 365), make_solid(10, 730, suspicious=True)], "4X"),
    "4X persists": ([make_solid(7, suspicious=True), make_solid(7, 365)], "4X"),
    "ground glass with a solid part": ([make_ground_glass(14, solid_mm=9)], "4B"),
    "confirmed ground glass": ([make_ground_glass(14, solid_mm=9, confirmed=True)], "2"),
    "growth at 400 days": ([make_solid(3), make_solid(4.6, 400)], "4A"),
    "growth at 401 days": ([make_solid(3), make_solid(4.6, 401)], "4A"),
    "1.5 mm is not growth": ([make_solid(4), make_solid(5.5, 365)], "2"),
    "enters the 6 mm row": ([make_solid(5.5), make_solid(6, 365)], "3"),
    "enters the 8 mm row": ([make_solid(7.5), make_solid(8, 365)], "4A"),
    "returns to a row": ([make_solid(6), make_solid(5.9, 180), make_solid(6, 545)], "2"),
    "3 at 3 months": ([make_solid(7), make_solid(7, 90)], "3"),
    "3 at 6 months": ([make_solid(7), make_solid(7, 90), make_solid(7, 180)], "2"),
    "4A at 1 month": ([make_solid(10), make_solid(10, 30)], "4A"),
    "4A at 3 and 6 months": ([make_solid(10), make_solid(10, 90), make_solid(10, 180)], "3"),
    "4A at 3 and 9 months": ([make_solid(10), make_solid(10, 90), make_solid(10, 270)], "2"),
    "slow growth": ([make_solid(5), make_solid(6, 365), make_solid(7, 730)], "4B"),
    "very slow growth": ([make_solid(4 + 0.4 * year, 365 * year) for year in range(5)], "4B"),
    "growth in one interval": ([make_solid(4), make_solid(4, 365), make_solid(5.6, 730)], "4A"),
    "new, then stable": ([ABSENT, make_solid(7), make_solid(7, 90)], "3"),
    "growing 4A, then stable": ([make_solid(4.5), make_solid(7, 365), make_solid(7, 455)], "3"),
    "growing 4B, then stable": ([make_solid(6), make_solid(9, 365), make_solid(9, 455)], "4B"),
    "proven benign": ([make_solid(16), make_solid(16, 90, proven_benign=True), make_solid(16, 455)], "2"),
    "grows after proven benign": ([make_solid(16, proven_benign=True), make_solid(19, 365)], "4B"),
    "slowly growing ground glass": ([make_ground_glass(32), make_ground_glass(34, 1095)], "2"),
    "small ground glass grows": ([make_ground_glass(15), make_ground_glass(20, 365)], "2"),
    "unconfirmed trace of solid": ([make_part_solid(9, 0), make_part_solid(9, 1.5, 365)], "2"),
    "benign calcification": ([make_solid(20), make_solid(20, 365, benign=True)], "1"),
    "juxtapleural": ([make_solid(9.9), make_solid(9.9, 30, juxtapleural=True)], "2"),
    "juxtapleural from 10 mm": ([make_solid(10, juxtapleural=True)], "4A"),
    "juxtapleural and growing": ([make_solid(6), make_solid(9, 365, juxtapleural=True)], "4B"),
    "suspicious under 6 mm": ([make_solid(5, suspicious=True)], "2"),
    "airway nodule": ([make_solid(7, airway_or_cyst=True)], "not assessed"),
}


@pytest.mark.parametrize(("history", "expected"), FOLLOW_UP_CASES.values(), ids=FOLLOW_UP_CASES)
def test_histories_with_and_without_volumes(history, expected):
    assert get_category(*history) == expected
    assert get_category(*add_sphere_volumes(history)) == expected


def test_growing_ground_glass_is_not_called_stable():
    for sizes_mm in ((30, 45), (15, 20)):
        result = classify_lung_rads([make_ground_glass(sizes_mm[0]), make_ground_glass(sizes_mm[1], 401)])
        assert "growing" in result.rule
        assert "stable" not in str(result)


def test_fast_doubling_is_flagged_in_the_one_recommendation():
    result = classify_lung_rads([make_solid(6.2, volume_mm3=125), make_solid(7.4, 180, volume_mm3=205)])
    assert result.category == "2"
    assert result.action == (
        "Screening CT in 12 months. The volume doubles fast (doubling time 252 days): consider an earlier CT."
    )
    assert "doubles fast" in classify_lung_rads([make_solid(6.2), make_solid(7.4, 180)]).action
    assert result.severity > classify_lung_rads([make_solid(7.4), make_solid(7.4, 180)]).severity


def test_a_large_nodule_with_more_volume_gets_only_workup():
    result = classify_lung_rads([make_solid(24, volume_mm3=5000), make_solid(24, 365, volume_mm3=6900)])
    assert (result.category, result.action) == ("4B", "Diagnostic work-up: CT, PET/CT or tissue sampling.")
    assert not any(text in str(result) for text in ("discharge", "no growth", "stable"))


def test_the_rule_and_the_next_scan_are_named():
    results = [classify_lung_rads([NoduleMeasurement(0, "solid", size + 1, size - 1)]) for size in (5, 7, 9, 15)]
    assert [result.next_scan_months for result in results] == [12, 6, 3, None]
    assert results[2].rule == "solid, 8 to under 15 mm, at baseline"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: classify_lung_rads([]), "history is empty"),
        (lambda: classify_lung_rads(make_solid(7)), "history is a NoduleMeasurement"),
        (lambda: classify_lung_rads([7]), "history holds a int"),
        (lambda: classify_lung_rads([make_solid(7), make_solid(8)]), "two measurements on day 0"),
        (lambda: classify_lung_rads([make_solid(7)], {"age": 60}), "patient is a dict"),
        (lambda: make_solid(-7), "long_axis_mm"),
        (lambda: make_solid(7, volume_mm3=float("nan")), "volume_mm3"),
        (lambda: make_solid(7, benign="no"), "benign"),
        (lambda: make_part_solid(7, None), "solid_mm is missing"),
        (lambda: NoduleMeasurement(0, "hazy", 7, 7), "density"),
    ],
)
def test_invalid_input_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_benign_features_state_the_work_up_that_they_overrule():
    grown = classify_lung_rads([make_solid(8), make_solid(12, 365, benign=True)])
    assert (grown.category, grown.notes) == ("1", ("Without the benign calcification or fat, it would be 4B.",))
    assert classify_lung_rads([make_solid(20, benign=True), make_solid(20, 365, benign=True)]).notes == ()


@pytest.mark.parametrize(("volume_mm3", "mass_mg", "expected"), [(90, 63, "2"), (90, 85, "4B"), (60, 60, "4B")])
def test_a_suggested_class_turns_solid_only_with_more_mass_or_attenuation(volume_mm3, mass_mg, expected):
    prior = make_part_solid(5.7, 2.5, volume_mm3=110, mass_mg=70, measured_density="ground-glass")
    current = make_solid(5.3, 365, volume_mm3=volume_mm3, mass_mg=mass_mg)
    assert classify_lung_rads([prior, current]).category == expected
