"""The British Thoracic Society's 2015 pathway for solid and subsolid nodules, up to PET-CT."""

from collections.abc import Iterable
from dataclasses import replace

from nodulecast.data.annotations import PatientFacts
from nodulecast.data.nodule_measurement import NoduleMeasurement, round_length
from nodulecast.guidelines.brock import compute_probability_range, list_brock_substitutions, list_missing_facts
from nodulecast.guidelines.change import (
    FAST_DOUBLING_DAYS,
    GROWTH_DIAMETER_GAIN_MM,
    GROWTH_VOLUME_RATIO,
    Change,
    get_days_since_appearance,
    list_changes,
)
from nodulecast.guidelines.classification import (
    MAX_JUXTAPLEURAL_MM,
    MAX_NODULE_MM,
    MAX_YEAR_DAYS,
    MIN_GROWTH_DIAMETER_MM,
    MIN_GROWTH_VOLUME_MM3,
    MIN_YEAR_DAYS,
    THREE_MONTHS_DAYS,
    apply_rules,
    flag_fast_doubling,
    is_growth_assessable,
    is_typical_lymph_node,
)
from nodulecast.guidelines.result import GuidelineResult, GuidelineStep

SOURCE = "BTS 2015"
_MIN_AGE = 18
_EARLY_CT_MM = 6
_RISK_MODEL_MM, _RISK_MODEL_MM3 = 8, 300
_PET_PROBABILITY = 0.10
_SLOW_DOUBLING_DAYS = 600
_CLEAR_GROWTH_MM = 2
_TWO_YEARS_DAYS, _FOUR_YEARS_DAYS = 695, 1425

_NO_FOLLOW_UP = GuidelineStep(SOURCE, "no follow-up", None, 0)
_DISCHARGE = GuidelineStep(SOURCE, "discharge", None, 0)
_DISCHARGE_OR_CT = GuidelineStep(SOURCE, "consider discharge or further CT", 12, 2)
_TWO_YEARS = GuidelineStep(SOURCE, "CT at 2 years", 12, 1)
_SUBSOLID_SURVEILLANCE = GuidelineStep(SOURCE, "CT at 1, 2 and 4 years", 12, 3)
_ONE_YEAR = GuidelineStep(SOURCE, "CT at 1 year", 12, 3)
_YEARLY_OR_BIOPSY = GuidelineStep(SOURCE, "yearly CT or biopsy", 12, 4)
_THREE_MONTHS = GuidelineStep(SOURCE, "CT at 3 months", 3, 5)
_THREE_MONTHS_AND_YEAR = GuidelineStep(SOURCE, "CT at 3 months and 1 year", 3, 5)
_DISCUSS = GuidelineStep(SOURCE, "discuss CT, biopsy or treatment", None, 6, needs_workup=True)
_TREAT_OR_OBSERVE = GuidelineStep(SOURCE, "treatment, or CT within 6 months", 6, 7, needs_workup=True)
_PET = GuidelineStep(SOURCE, "PET-CT", None, 8, needs_workup=True)
_WORKUP = GuidelineStep(SOURCE, "work-up", None, 9, needs_workup=True)
_TREAT = GuidelineStep(SOURCE, "favour resection or non-surgical treatment", None, 9, needs_workup=True)
_WORKUP_OPTIONS = ": biopsy, further imaging or resection"


def classify_bts(history: Iterable[NoduleMeasurement], patient: PatientFacts | None = None) -> GuidelineResult:
    """Give the BTS 2015 recommendation on the last scan of `history`.

    Args:
        history: the nodule on each scan, oldest first; `NoduleMeasurement.absent` where a scan lacked it.
        patient: the Brock model's inputs. A missing risk factor counts as present, and the result's `notes` say so.

    Raises:
        InputError: `history` or `patient` is invalid.
    """
    return apply_rules(_classify_history, history, patient)


def _classify_history(history: list[NoduleMeasurement], patient: PatientFacts) -> GuidelineResult:
    current = history[-1]
    if patient.age is not None and patient.age < _MIN_AGE:
        action = "No recommendation is given: the guideline is for adults."
        return GuidelineResult.from_exclusion(SOURCE, "does not apply", f"under {_MIN_AGE}", action)
    if not current.is_present:
        return _DISCHARGE.build_result("resolved")
    if current.airway_or_cyst:
        action = "No recommendation is given: manage an airway nodule or cyst individually."
        return GuidelineResult.from_exclusion(SOURCE, "not assessed", "an airway nodule or cyst", action)
    if current.proven_benign:
        return _DISCHARGE.build_result("proven benign by work-up")
    if current.benign and not current.suspicious:
        return _NO_FOLLOW_UP.build_result("benign calcification or fat")
    if _is_below_size_floor(current):
        return _classify_small(history)
    if current.density == "solid":
        return _classify_solid(history, patient)
    return flag_fast_doubling(_classify_subsolid(history, patient), history)


def _is_below_size_floor(measurement: NoduleMeasurement) -> bool:
    """For a solid nodule under 6 mm the volume decides, where it is known."""
    if measurement.density == "solid":
        return measurement.max_diameter_mm < _EARLY_CT_MM and not is_growth_assessable(measurement)
    return measurement.max_diameter_mm < MIN_GROWTH_DIAMETER_MM


def _classify_small(history: list[NoduleMeasurement]) -> GuidelineResult:
    rule = f"under the size floor of {MIN_GROWTH_DIAMETER_MM} mm or {MIN_GROWTH_VOLUME_MM3} mm³"
    days_since_appearance = get_days_since_appearance(history)
    if days_since_appearance is None or days_since_appearance >= MIN_YEAR_DAYS:
        return _NO_FOLLOW_UP.build_result(rule)
    if days_since_appearance < THREE_MONTHS_DAYS:
        return _THREE_MONTHS_AND_YEAR.build_result(f"new, so followed although {rule}")
    return _ONE_YEAR.build_result(f"new, so followed although {rule}", " from the first scan that showed it")


def _classify_solid(history: list[NoduleMeasurement], patient: PatientFacts) -> GuidelineResult:
    current, changes = history[-1], list_changes(history)
    if current.max_diameter_mm > MAX_NODULE_MM:
        return _WORKUP.build_result(f"a solid mass, over {MAX_NODULE_MM} mm", _WORKUP_OPTIONS)
    if any(change.has_new_solid_part for change in changes):
        return _TREAT.build_result("a subsolid nodule that has turned solid")
    if any(_is_clear_growth(change) for change in changes):
        return _WORKUP.build_result("solid, clear growth in diameter", _WORKUP_OPTIONS)
    growth = [change for change in changes if change.volume_ratio >= GROWTH_VOLUME_RATIO]
    doubling_days = round(min(change.doubling_time_days for change in growth)) if growth else None
    if doubling_days is not None and doubling_days < FAST_DOUBLING_DAYS:
        return _WORKUP.build_result(f"solid, doubling time {doubling_days} days, under 400", _WORKUP_OPTIONS)
    if is_typical_lymph_node(current) and current.max_diameter_mm < MAX_JUXTAPLEURAL_MM and not growth:
        return _NO_FOLLOW_UP.build_result("a typical perifissural or subpleural nodule under 10 mm")

    followed_days = changes[-1].days if changes else 0
    if followed_days < MIN_YEAR_DAYS:
        is_new = get_days_since_appearance(history) is not None
        return _classify_solid_in_first_year(current, patient, followed_days, is_new=is_new)
    if doubling_days is not None:
        return _classify_slow_growth(current, patient, doubling_days)
    rule = f"solid, under 25% more volume in {followed_days:.0f} days"
    if changes[-1].is_volumetric or followed_days >= _TWO_YEARS_DAYS:
        return _DISCHARGE.build_result(rule)
    return _TWO_YEARS.build_result(f"{rule}, by diameter only", " from the first scan, and discharge if it is stable")


def _is_clear_growth(change: Change) -> bool:
    """The guideline uses diameters only where volumetry is missing or has been overruled."""
    do_diameters_decide = not change.is_volumetric or change.are_both_diameters_corrected
    return do_diameters_decide and change.diameter_gain_mm >= _CLEAR_GROWTH_MM and change.days <= MAX_YEAR_DAYS


def _needs_risk_model(measurement: NoduleMeasurement) -> bool:
    return measurement.max_diameter_mm >= _RISK_MODEL_MM or measurement.sizing_volume_mm3 >= _RISK_MODEL_MM3


def _classify_solid_in_first_year(
    current: NoduleMeasurement, patient: PatientFacts, followed_days: float, *, is_new: bool
) -> GuidelineResult:
    needs_early_ct = current.max_diameter_mm >= _EARLY_CT_MM or current.sizing_volume_mm3 >= MIN_GROWTH_VOLUME_MM3
    if _needs_risk_model(current):
        rule = "solid, from 8 mm or 300 mm³"
    else:
        rule = "solid, from 6 mm or 80 mm³, under 8 mm" if needs_early_ct else "solid, 5 to under 6 mm"
    if is_new:
        rule += ", new"
    if followed_days >= THREE_MONTHS_DAYS:
        surveillance = _ONE_YEAR.build_result(f"{rule}, not doubling within 400 days", " from the first scan")
        surveillance = replace(surveillance, next_scan_months=round((365 - followed_days) / 30.4))
    else:
        surveillance = (_THREE_MONTHS_AND_YEAR if needs_early_ct or is_new else _ONE_YEAR).build_result(rule)
    if not _needs_risk_model(current):
        return surveillance
    if is_new:
        note = "The Brock model does not cover a new nodule; this is NoduleCast's reading of the guideline."
        return _WORKUP.build_result(rule, _WORKUP_OPTIONS, [note])
    return _select_by_risk(current, patient, surveillance, _PET)


def _classify_slow_growth(current: NoduleMeasurement, patient: PatientFacts, doubling_days: int) -> GuidelineResult:
    rule = f"solid, doubling time {doubling_days:,} days"
    lowest_probability, highest_probability = compute_probability_range(current, patient)
    if _needs_risk_model(current) and lowest_probability >= _PET_PROBABILITY:
        return _WORKUP.build_result(f"{rule}, with a Brock risk of 10% or more", _WORKUP_OPTIONS)
    if patient.excluded or current.suspicious:
        return _WORKUP.build_result(f"{rule}, with known cancer or suspicious features", _WORKUP_OPTIONS)
    notes = []
    if _needs_risk_model(current) and highest_probability >= _PET_PROBABILITY:
        notes.append(
            f"The Brock risk is {lowest_probability:.1%} to {highest_probability:.1%}, and from 10% it calls for "
            f"work-up; state {', '.join(list_missing_facts(current, patient))}."
        )
    if doubling_days <= _SLOW_DOUBLING_DAYS:
        return _YEARLY_OR_BIOPSY.build_result(f"{rule}, from 400 to 600", ", by the patient's preference", notes)
    return _DISCHARGE_OR_CT.build_result(f"{rule}, over 600", ", by the patient's preference and fitness", notes)


def _classify_subsolid(history: list[NoduleMeasurement], patient: PatientFacts) -> GuidelineResult:
    current, changes = history[-1], list_changes(history)
    rule = f"{current.density}, from 5 mm"
    has_solid_part_grown = current.density == "part-solid" and any(
        change.has_new_solid_part or change.solid_gain_mm > GROWTH_DIAMETER_GAIN_MM for change in changes
    )
    if has_solid_part_grown:
        return _TREAT.build_result(f"{rule}, with a new or growing solid part")
    if any(_get_max_diameter_gain_mm(change) >= _CLEAR_GROWTH_MM for change in changes):
        return _TREAT_OR_OBSERVE.build_result(f"{rule}, grown by 2 mm or more")
    if any(change.has_mass_grown for change in changes):
        note = "The guideline suggests mass as a measure of growth, without a threshold; 30% is from Scholten 2015."
        return _TREAT_OR_OBSERVE.build_result(f"{rule}, 30% or more gain in mass", notes=[note])
    followed_days = changes[-1].days if changes else 0
    if followed_days < THREE_MONTHS_DAYS:
        return _THREE_MONTHS.build_result(rule, ", with thin sections")
    rule += f", under 2 mm of growth in {followed_days:.0f} days"
    if followed_days >= _FOUR_YEARS_DAYS:
        surveillance = _DISCHARGE.build_result(rule)
    else:
        due_day = 365 if followed_days < MIN_YEAR_DAYS else 730 if followed_days < _TWO_YEARS_DAYS else 1461
        surveillance = _SUBSOLID_SURVEILLANCE.build_result(rule, " from the first scan")
        surveillance = replace(surveillance, next_scan_months=round((due_day - followed_days) / 30.4))
    return _select_by_risk(current, patient, surveillance, _DISCUSS)


def _get_max_diameter_gain_mm(change: Change) -> float:
    if change.is_correction_one_sided:
        return change.size_gain_mm
    return max(round_length(change.current.max_diameter_mm - change.prior.max_diameter_mm), change.size_gain_mm)


def _select_by_risk(
    current: NoduleMeasurement, patient: PatientFacts, surveillance: GuidelineResult, escalation: GuidelineStep
) -> GuidelineResult:
    """Return `surveillance` if the Brock risk is under 10% whatever the missing facts are, and else `escalation`."""
    lowest, highest = compute_probability_range(current, patient)
    risk = f"{lowest:.1%}" if lowest == highest else f"{lowest:.1%} to {highest:.1%}"
    rule = f"{surveillance.rule}, Brock risk {risk}"
    notes = list_brock_substitutions(patient)
    if lowest >= _PET_PROBABILITY:
        return escalation.build_result(rule, notes=notes)
    if patient.excluded or current.suspicious:
        reason = "known cancer or immunosuppression" if patient.excluded else "further suspicious features"
        note = f"The Brock model does not account for {reason}, so a risk over 10% is assumed."
        return escalation.build_result(surveillance.rule, notes=[note])
    if highest < _PET_PROBABILITY:
        return replace(surveillance, rule=rule, notes=tuple(notes))
    note = f"The highest risk is assumed, as these are not stated: {', '.join(list_missing_facts(current, patient))}."
    alternative = f"; {surveillance.category} instead if the missing facts give a Brock risk under 10%"
    return escalation.build_result(rule, alternative, [*notes, note])
