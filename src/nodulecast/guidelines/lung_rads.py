"""Lung-RADS v2022, for nodules at screening. Category 0, airway nodules and cysts are not assessed."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from nodulecast.data.annotations import PatientFacts
from nodulecast.data.nodule_measurement import NoduleMeasurement
from nodulecast.guidelines.change import GROWTH_DIAMETER_GAIN_MM, Change, list_changes
from nodulecast.guidelines.classification import (
    MAX_YEAR_DAYS,
    SIX_MONTHS_DAYS,
    THREE_MONTHS_DAYS,
    apply_rules,
    flag_fast_doubling,
    is_typical_lymph_node,
)
from nodulecast.guidelines.lung_rads_table import CATEGORIES, Row, get_baseline_row, get_growing_row, get_new_row
from nodulecast.guidelines.result import GuidelineResult

__all__ = ["CATEGORIES", "SOURCE", "SUSPICIOUS_CATEGORIES", "classify_lung_rads"]

SOURCE = "Lung-RADS v2022"
SUSPICIOUS_CATEGORIES = ("4A", "4B", "4X")
_WORKUP_CATEGORIES = ("4B", "4X")
_ACTIONS = {
    "1": ("Screening CT in 12 months.", 12),
    "2": ("Screening CT in 12 months.", 12),
    "3": ("Low-dose CT in 6 months.", 6),
    "4A": ("Low-dose CT in 3 months; PET/CT may be considered for a solid part of 8 mm or more.", 3),
    "4B": ("Diagnostic work-up: CT, PET/CT or tissue sampling.", None),
    "4X": ("Diagnostic work-up: CT, PET/CT or tissue sampling.", None),
}
_STEPS_DOWN = {"4A": ("3", THREE_MONTHS_DAYS), "3": ("2", SIX_MONTHS_DAYS)}
_UNCHANGED_MM = 0.5  # an interval with a larger gain contributes to slow growth


@dataclass(frozen=True)
class _State:
    """A nodule's category on one scan, with what the next scan needs to know.

    Attributes:
        category_day: when the category was assigned, which starts its follow-up interval.
        reference_day: growth is measured against the scans from this day on; earlier growth has been acted on.
        highest_size_rank: the highest baseline row that the nodule has reached.
    """

    row: Row
    category_day: float
    reference_day: float
    highest_size_rank: int


def classify_lung_rads(history: Iterable[NoduleMeasurement], patient: PatientFacts | None = None) -> GuidelineResult:
    """Assign the Lung-RADS v2022 category on the last scan of `history`.

    Args:
        history: the nodule on each scan, oldest first; `NoduleMeasurement.absent` where a scan lacked it.
        patient: not used by this guideline.

    Raises:
        InputError: `history` is empty, holds another type, or holds two measurements of one day.

    Example:
        >>> classify_lung_rads([NoduleMeasurement(day=0, density="solid", long_axis_mm=7, short_axis_mm=6)]).category
        '3'
    """
    return apply_rules(_classify_history, history, patient)


def _classify_history(history: list[NoduleMeasurement], patient: PatientFacts) -> GuidelineResult:
    current = history[-1]
    if not current.is_present:
        return _build_result(Row("1", "resolved"), [])
    if current.airway_or_cyst:
        action = "No recommendation is given: apply the guideline's rows for airway nodules and cysts."
        return GuidelineResult.from_exclusion(SOURCE, "not assessed", "an airway nodule or cyst", action)
    if current.juxtapleural:
        # The finding describes the nodule's position and shape, which the priors share.
        history = [replace(measurement, juxtapleural=True) for measurement in history]

    changes = list_changes(history)
    first_index = len(history) - 1 - len(changes)
    state = _classify_first_scan(history[first_index], is_new=first_index > 0)
    for stop in range(first_index + 2, len(history) + 1):
        state = _classify_follow_up(history[first_index:stop], state)

    notes = []
    if current.spiculated and state.row.category in ("3", "4A", "4B"):
        notes.append("Spiculation may justify category 4X.")
    if changes and state.row.category == "1":
        without_finding = _classify_history([*history[:-1], replace(current, benign=False)], patient)
        if without_finding.needs_workup:
            notes.append(f"Without the benign calcification or fat, it would be {without_finding.category}.")
    result = _build_result(state.row, notes)
    return result if current.benign or current.proven_benign else flag_fast_doubling(result, history)


def _build_result(row: Row, notes: list[str]) -> GuidelineResult:
    action, next_scan_months = _ACTIONS[row.category]
    needs_workup = row.category in _WORKUP_CATEGORIES
    return GuidelineResult(
        SOURCE, *row, action, next_scan_months, 2 * row.rank, needs_workup=needs_workup, notes=tuple(notes)
    )


def _classify_first_scan(current: NoduleMeasurement, *, is_new: bool) -> _State:
    size_row = get_baseline_row(current)
    row = get_new_row(current).with_detail("new") if is_new else size_row.with_detail("at baseline")
    if is_typical_lymph_node(current):
        row = Row("2", "typical juxtapleural nodule under 10 mm")
    return _State(_apply_findings(row, current, row.rank), current.day, current.day, size_row.rank)


def _classify_follow_up(history: list[NoduleMeasurement], previous: _State) -> _State:
    """Classify the last scan of `history`, on all of which the nodule is present."""
    current = history[-1]
    size_row = get_baseline_row(current)
    growth_row = _find_growth_row(history, previous.reference_day)
    has_entered_band = size_row.rank > previous.highest_size_rank and not is_typical_lymph_node(current)
    row = _select_follow_up_row(history, previous, growth_row, has_entered_band)
    row = _apply_findings(row, current, max(row.rank, size_row.rank, previous.row.rank))

    is_reset = growth_row is not None or current.proven_benign
    is_reassigned = is_reset or has_entered_band or row.category != previous.row.category
    return _State(
        row,
        current.day if is_reassigned else previous.category_day,
        current.day if is_reset else previous.reference_day,
        max(size_row.rank, previous.highest_size_rank),
    )


def _select_follow_up_row(
    history: list[NoduleMeasurement], previous: _State, growth_row: Row | None, has_entered_band: bool
) -> Row:
    current, category = history[-1], previous.row.category
    size_row = get_baseline_row(current)
    candidates = [growth_row] if growth_row else []
    if growth_row:
        candidates.append(size_row.with_detail("growing"))
    elif has_entered_band:
        is_corrected = Change(history[-2], current).is_correction_one_sided
        candidates.append(size_row.with_detail("as corrected" if is_corrected else "newly in this row"))

    lower_category, interval_days = _STEPS_DOWN.get(category, ("2", 0))
    if category in _WORKUP_CATEGORIES:
        candidates.append(Row(category, f"{category} on the prior, and not proven benign"))
    elif growth_row is None and is_typical_lymph_node(current):
        candidates.append(Row("2", "typical juxtapleural nodule under 10 mm"))
    elif category not in _STEPS_DOWN:
        candidates.append(Row("2", f"{size_row.rule}, {_describe_stability(history)}"))
    elif growth_row or current.day - previous.category_day < interval_days:
        candidates.append(Row(category, f"{category} on the prior, and not yet stable for its follow-up interval"))
    else:
        candidates.append(Row(lower_category, f"{category} on the prior, then {_describe_stability(history)}"))
    return max(candidates, key=lambda row: row.rank)


def _describe_stability(history: list[NoduleMeasurement]) -> str:
    changes = list_changes(history)
    if history[-1].density == "ground-glass" and any(_has_grown(change) for change in changes):
        return "slowly growing"
    if changes[0].is_growth:
        return f"a gain of at most {GROWTH_DIAMETER_GAIN_MM} mm"
    return "smaller" if changes[0].is_shrinkage else "stable"


def _find_growth_row(history: list[NoduleMeasurement], reference_day: float) -> Row | None:
    """Return the row for growth on the last scan, or None if the nodule has not grown."""
    current = history[-1]
    changes = list_changes(history)
    if current.density == "ground-glass":
        # Ground glass that gains at most 1.5 mm a year grows slowly, and is managed as stable.
        is_growing = any(
            change.size_gain_mm > GROWTH_DIAMETER_GAIN_MM * max(change.days / 365, 1)
            for change in changes
            if change.prior.day >= reference_day
        )
        return get_baseline_row(current).with_detail("growing") if is_growing else None

    previous = history[-2]
    is_still_growing = previous.day == reference_day and _get_gain_mm(changes[0]) > _UNCHANGED_MM
    if not is_still_growing or previous.proven_benign:
        changes = [change for change in changes if change.prior.day >= reference_day]
    growth = [change for change in changes if _has_grown(change)]
    is_slow = any(
        change.days > MAX_YEAR_DAYS and _get_gain_mm(Change(change.prior, previous)) > _UNCHANGED_MM
        for change in growth
    )
    if is_slow:
        return Row("4B", f"{current.density}, growing over several scans")
    has_new_solid_part = changes[0].has_new_solid_part
    if not growth and not has_new_solid_part:
        return None
    has_solid_part_grown = has_new_solid_part or any(change.prior.density != "solid" for change in growth)
    return get_growing_row(current, was_subsolid=has_solid_part_grown)


def _get_gain_mm(change: Change) -> float:
    """Return the gain of the whole nodule or, if larger, of a subsolid nodule's solid part."""
    has_solid_part = change.is_subsolid and change.current.density != "ground-glass"
    return max(change.size_gain_mm, change.solid_gain_mm) if has_solid_part else change.size_gain_mm


def _has_grown(change: Change) -> bool:
    return _get_gain_mm(change) > GROWTH_DIAMETER_GAIN_MM


def _apply_findings(row: Row, current: NoduleMeasurement, highest_rank: int) -> Row:
    """Apply the reader's findings. `highest_rank` is the nodule's category before any step down."""
    if current.suspicious and highest_rank >= CATEGORIES.index("3") and not current.proven_benign:
        return Row("4X", row.rule).with_detail("with further suspicious features")
    if current.benign:
        return Row("1", "benign calcification or fat")
    return Row("2", "proven benign by work-up") if current.proven_benign else row
