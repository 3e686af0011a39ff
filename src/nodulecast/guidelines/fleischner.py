"""The Fleischner Society's 2017 recommendations for incidental nodules."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from nodulecast.data.annotations import PatientFacts
from nodulecast.data.nodule_measurement import NoduleMeasurement
from nodulecast.guidelines.change import Change, get_days_since_appearance, list_changes
from nodulecast.guidelines.classification import (
    MAX_NODULE_MM,
    SIX_MONTHS_DAYS,
    THREE_MONTHS_DAYS,
    apply_rules,
    flag_fast_doubling,
    is_typical_lymph_node,
)
from nodulecast.guidelines.result import GuidelineResult, GuidelineStep

SOURCE = "Fleischner 2017"
_MIN_AGE = 35
_SMALL_MM, _LARGE_MM = 6, 8
_SMALL_MM3, _LARGE_MM3 = 100, 250
_GROWTH_MM = 2
_SOLID_END_DAYS = 530  # the scan at 18-24 months
_SUBSOLID_END_DAYS = 1770  # the scan at 5 years
_EXTENSION_NOTE = "The guideline's table has no row for a {} nodule; this is NoduleCast's reading of it."

_NO_ROUTINE = GuidelineStep(SOURCE, "no routine follow-up", None, 0)
_NO_FURTHER = GuidelineStep(SOURCE, "no further follow-up", None, 0)
_OPTIONAL = GuidelineStep(SOURCE, "optional CT at 12 months", 12, 1)
_TWO_YEARS = GuidelineStep(SOURCE, "CT in 2 years", 24, 2)
_ONE_YEAR = GuidelineStep(SOURCE, "CT in 12 months", 12, 3)
_SIX_MONTHS = GuidelineStep(SOURCE, "CT at 6-12 months", 6, 4)
_THREE_TO_SIX_MONTHS = GuidelineStep(SOURCE, "CT at 3-6 months", 3, 5)
_THREE_MONTHS = GuidelineStep(SOURCE, "CT at 3 months", 3, 6)
_CT_OR_SAMPLING = GuidelineStep(SOURCE, "consider CT at 3 months, PET/CT or tissue sampling", 3, 7, needs_workup=True)
_WORKUP = GuidelineStep(SOURCE, "work-up: PET/CT, biopsy or resection", None, 8, needs_workup=True)


def classify_fleischner(
    history: Iterable[NoduleMeasurement], patient: PatientFacts | None = None, *, subsolid_count: int | None = None
) -> GuidelineResult:
    """Give the Fleischner 2017 recommendation on the last scan of `history`.

    Args:
        history: the nodule on each scan, oldest first; `NoduleMeasurement.absent` where a scan lacked it.
        patient: what is assumed for a missing fact is listed in the result's `notes`.
        subsolid_count: the patient's number of subsolid nodules; by default `patient.nodule_count`.

    Raises:
        InputError: `history` or `patient` is invalid.
    """
    return apply_rules(partial(_classify_history, subsolid_count=subsolid_count), history, patient)


def _classify_history(
    history: list[NoduleMeasurement], patient: PatientFacts, subsolid_count: int | None
) -> GuidelineResult:
    current = history[-1]
    if patient.excluded or (patient.age is not None and patient.age < _MIN_AGE):
        reason = "known cancer or immunosuppression" if patient.excluded else f"under {_MIN_AGE}"
        action = "No recommendation is given: manage the nodule individually, or by BTS 2015."
        return GuidelineResult.from_exclusion(SOURCE, "does not apply", reason, action)
    if not current.is_present:
        return _NO_FURTHER.build_result("resolved")
    if current.airway_or_cyst:
        action = "No recommendation is given: manage an airway nodule or cyst individually."
        return GuidelineResult.from_exclusion(SOURCE, "not assessed", "an airway nodule or cyst", action)
    if current.proven_benign:
        return _NO_FURTHER.build_result("proven benign by work-up")
    if current.benign and not current.suspicious:
        return _NO_ROUTINE.build_result("benign calcification or fat")

    stable_days = _get_stable_days(history)
    similar_count = patient.nodule_count if current.density == "solid" else subsolid_count or patient.nodule_count
    result = _classify_stable(current, stable_days, is_single=(similar_count or 1) == 1)
    result = result or _classify_first_scan(current, patient, subsolid_count)
    end_days = _SOLID_END_DAYS if current.density == "solid" else _SUBSOLID_END_DAYS
    has_ever_grown = any(map(_has_grown, list_changes(history)))
    if stable_days < end_days or has_ever_grown or _has_persistent_solid_part(history):
        candidates = filter(None, (_classify_change(history, stable_days), result))
        result = max(candidates, key=lambda candidate: candidate.severity)
    eligibility = {f"age {_MIN_AGE} or over": patient.age, "no known cancer or immunosuppression": patient.excluded}
    if assumptions := [text for text, value in eligibility.items() if value is None]:
        result = replace(result, notes=(*result.notes, f"Assumed: {'; '.join(assumptions)}."))
    return flag_fast_doubling(result, history)


def _round_to_mm(length_mm: float) -> int:
    return math.floor(length_mm + 0.5)


def _is_small(measurement: NoduleMeasurement) -> bool:
    return _round_to_mm(measurement.mean_diameter_mm) < _SMALL_MM and measurement.sizing_volume_mm3 < _SMALL_MM3


def _is_large(measurement: NoduleMeasurement) -> bool:
    return _round_to_mm(measurement.mean_diameter_mm) > _LARGE_MM or measurement.sizing_volume_mm3 > _LARGE_MM3


def _describe_size(measurement: NoduleMeasurement) -> str:
    diameter_mm = _round_to_mm(measurement.mean_diameter_mm)
    if _is_small(measurement):
        return "under 6 mm"
    if measurement.density != "solid":
        return "6 mm or more" if diameter_mm >= _SMALL_MM else "100 mm³ or more"
    if _is_large(measurement):
        return "over 8 mm" if diameter_mm > _LARGE_MM else "over 250 mm³"
    return "6-8 mm" if diameter_mm >= _SMALL_MM else "100-250 mm³"


def _get_solid_part_mm(measurement: NoduleMeasurement) -> int:
    """Return the longest diameter of a part-solid nodule's solid part, as Bankier et al. 2017 measure it."""
    if measurement.density != "part-solid":
        return 0
    return _round_to_mm(max(measurement.solid_long_axis_mm or 0, measurement.solid_diameter_mm))


def _classify_first_scan(
    current: NoduleMeasurement, patient: PatientFacts, subsolid_count: int | None
) -> GuidelineResult:
    if is_typical_lymph_node(current):
        return _NO_ROUTINE.build_result("a typical perifissural lymph node")
    if current.density != "ground-glass" and _round_to_mm(current.mean_diameter_mm) > MAX_NODULE_MM:
        return _WORKUP.build_result(f"a {current.density} mass, over {MAX_NODULE_MM} mm")
    if current.density == "solid":
        return _classify_solid(current, patient)
    return _classify_subsolid(current, patient, subsolid_count)


def _classify_solid(current: NoduleMeasurement, patient: PatientFacts) -> GuidelineResult:
    is_multiple = (patient.nodule_count or 1) > 1
    rule = f"{'multiple' if is_multiple else 'single'} solid, {_describe_size(current)}"
    if _is_large(current):
        note = "Of several nodules the most suspicious guides management; NoduleCast applies the single-nodule row."
        return _CT_OR_SAMPLING.build_result(rule, notes=[note] if is_multiple else [])
    if current.juxtapleural and _is_small(current):
        return _SIX_MONTHS.build_result("juxtapleural, with features that a typical lymph node lacks")

    is_high_risk = patient.high_risk is not False or current.suspicious or current.spiculated
    rule += ", high risk" if is_high_risk else ", low risk"
    notes = []
    if patient.high_risk is None:
        notes.append("High risk is assumed, as the patient's risk is not stated.")
    elif is_high_risk and not patient.high_risk:
        notes.append("The nodule's suspicious morphology counts as high risk.")
    if _is_small(current):
        continuation = "; no routine follow-up if the risk is low" if patient.high_risk is None else ""
        return (_OPTIONAL if is_high_risk else _NO_ROUTINE).build_result(rule, continuation, notes)
    if patient.nodule_count is None:
        notes.append("A single nodule is assumed.")
    continuation = ", then CT at 18-24 months" if is_high_risk else ", then consider CT at 18-24 months"
    return (_THREE_TO_SIX_MONTHS if is_multiple else _SIX_MONTHS).build_result(rule, continuation, notes)


def _classify_subsolid(
    current: NoduleMeasurement, patient: PatientFacts, subsolid_count: int | None
) -> GuidelineResult:
    solid_mm = _get_solid_part_mm(current)
    if solid_mm > _LARGE_MM:
        return _WORKUP.build_result("part-solid, solid part over 8 mm at its longest")
    if current.density == "part-solid" and current.suspicious and not _is_small(current):
        return _WORKUP.build_result("part-solid, with suspicious morphology")

    is_multiple = (subsolid_count or patient.nodule_count or 1) > 1
    notes = []
    if subsolid_count is None and is_multiple:
        notes.append("The other nodules are assumed to be subsolid too.")
    elif subsolid_count is None and patient.nodule_count is None:
        notes.append("A single nodule is assumed.")
    rule = f"{'multiple subsolid' if is_multiple else f'single {current.density}'}, {_describe_size(current)}"
    if _is_small(current):
        if is_multiple:
            return _THREE_TO_SIX_MONTHS.build_result(rule, "; if stable, consider CT at 2 and 4 years", notes)
        return _NO_ROUTINE.build_result(rule, notes=notes)
    if solid_mm >= _SMALL_MM:
        continuation = "; a solid part of 6 mm or more that persists is highly suspicious"
    elif current.density == "part-solid":
        continuation = "; if unchanged, CT yearly for 5 years"
    else:
        continuation = "; if it persists, CT every 2 years until 5 years"
    step = _THREE_TO_SIX_MONTHS if is_multiple or current.density == "part-solid" else _SIX_MONTHS
    return step.build_result(rule, continuation, notes)


def _has_solid_part_grown(change: Change) -> bool:
    return change.has_new_solid_part or (change.current.density == "part-solid" and change.solid_gain_mm >= _GROWTH_MM)


def _has_grown(change: Change) -> bool:
    return change.size_gain_mm >= _GROWTH_MM or _has_solid_part_grown(change)


def _has_persistent_solid_part(history: list[NoduleMeasurement]) -> bool:
    is_persistent = any(change.days >= THREE_MONTHS_DAYS for change in list_changes(history))
    return is_persistent and _get_solid_part_mm(history[-1]) >= _SMALL_MM


def _get_stable_days(history: list[NoduleMeasurement]) -> float:
    """Return the interval over which the nodule shows neither 2 mm of growth nor growth beyond measurement error."""
    stable_days = 0.0
    for change in list_changes(history):
        if _has_grown(change) or change.is_growth:
            break
        stable_days = change.days
    return stable_days


def _classify_stable(current: NoduleMeasurement, stable_days: float, *, is_single: bool) -> GuidelineResult | None:
    """Continue the schedule of a stable nodule. Return None where the row of a first scan still applies."""
    is_mass = current.density != "ground-glass" and _round_to_mm(current.mean_diameter_mm) > MAX_NODULE_MM
    if stable_days < THREE_MONTHS_DAYS or is_mass or current.suspicious or is_typical_lymph_node(current):
        return None
    rule = f"{current.density}, {_describe_size(current)}, stable for {stable_days / 30.4:.0f} months"
    if current.density == "solid":
        if stable_days >= _SOLID_END_DAYS:
            return _NO_FURTHER.build_result(rule)
        if _is_small(current):
            return _NO_FURTHER.build_result(rule) if stable_days >= 2 * SIX_MONTHS_DAYS else None
        if stable_days < SIX_MONTHS_DAYS and (_is_large(current) or is_single):
            return _SIX_MONTHS.build_result(rule, ", then at 18-24 months from the first scan")
        return _ONE_YEAR.build_result(rule, ", to complete 18-24 months of follow-up")
    if stable_days >= _SUBSOLID_END_DAYS:
        return _NO_FURTHER.build_result(rule)
    if _is_small(current):
        if is_single:
            return _NO_ROUTINE.build_result(rule)
        return _TWO_YEARS.build_result(rule, " may be considered, until 4 years from the first scan")
    step = _ONE_YEAR if current.density == "part-solid" else _TWO_YEARS
    return step.build_result(rule, ", repeated until 5 years from the first scan")


def _classify_change(history: list[NoduleMeasurement], stable_days: float) -> GuidelineResult | None:
    """Classify a nodule that has grown, is new or has a persistent solid part. Return None for any other."""
    current, changes = history[-1], list_changes(history)
    rule = f"{current.density}, {_describe_size(current)}"
    if any(_has_solid_part_grown(change) for change in changes):
        return _WORKUP.build_result(f"{rule}, with a new or growing solid part")
    if _has_persistent_solid_part(history):
        return _WORKUP.build_result(f"{rule}, with a persistent solid part of 6 mm or more")
    if any(_has_grown(change) for change in changes):
        rule, notes = f"{rule}, grown by 2 mm or more", [_EXTENSION_NOTE.format("growing")]
        if current.density == "ground-glass":
            return _THREE_TO_SIX_MONTHS.build_result(rule, "; consider resection if growth continues", notes)
        return (_THREE_MONTHS if _is_small(current) else _WORKUP).build_result(rule, notes=notes)
    if get_days_since_appearance(history) is None or is_typical_lymph_node(current):
        return None
    rule, notes = f"{rule}, new", [_EXTENSION_NOTE.format("new")]
    if current.density == "solid" and _is_large(current):
        return _WORKUP.build_result(rule, notes=notes)
    if stable_days >= THREE_MONTHS_DAYS:
        return None
    if _is_small(current):
        return _SIX_MONTHS.build_result(rule, notes=notes)
    return (_THREE_MONTHS if current.density == "solid" else _THREE_TO_SIX_MONTHS).build_result(rule, notes=notes)
