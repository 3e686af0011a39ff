"""The assessment of one track: its changes, its guideline result and what is still provisional."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from nodulecast.assessment.localisation import is_upper_lobe, locate_nodule
from nodulecast.assessment.results import MeasuredObservation, NoduleAssessment, PriorComparison, TrackingStatus
from nodulecast.assessment.validation import describe_scan
from nodulecast.data.annotations import PatientFacts
from nodulecast.data.location import NoduleLocation
from nodulecast.data.nodule import Nodule
from nodulecast.data.nodule_measurement import NoduleMeasurement
from nodulecast.data.study import PatientStudy
from nodulecast.data.track import NoduleTrack
from nodulecast.guidelines.brock import classify_brock
from nodulecast.guidelines.change import compute_change
from nodulecast.guidelines.classification import describe_fast_doubling
from nodulecast.guidelines.inputs import confirm_suggestions
from nodulecast.guidelines.registry import classify_nodule
from nodulecast.guidelines.result import GuidelineName, GuidelineResult
from nodulecast.models.growth.scenarios import get_forecast_warning

if TYPE_CHECKING:
    from nodulecast.models.devices import Device
    from nodulecast.models.forecast import Forecast
    from nodulecast.models.registry import Weights

EDGE_CAUTION = "The nodule touches the edge of the scan, so it may be larger than measured."


@dataclass(frozen=True)
class ExamFacts:
    """What the guidelines need to know beyond the nodule itself."""

    patient: PatientFacts
    subsolid_count: int | None


@dataclass(frozen=True)
class ExamContext:
    """What all nodules of one assessment share. `confirmed_facts` counts no unconfirmed detection."""

    study: PatientStudy
    guideline: GuidelineName | None
    facts: ExamFacts
    confirmed_facts: ExamFacts
    weights: Weights
    device: Device


def assess_track(
    track: NoduleTrack, measured: Mapping[str, MeasuredObservation], exam: ExamContext
) -> NoduleAssessment:
    """Assess a nodule that is present on the current scan. `measured` has its present observations by scan ID."""
    study = exam.study
    current = measured[study.current_scan.id]
    location = locate_nodule(study.get_scan(study.current_scan.id), current.nodule, current.observation.annotations)
    comparisons = _compare_with_priors(track, measured, study)
    compared_days = {-comparison.days_ago for comparison in comparisons}
    prior_days = [entry.days for entry in reversed(study.scans) if entry.days and entry.days < 0]
    uncompared_days_ago = tuple(-days for days in prior_days if days not in compared_days)
    history = _build_history(current, comparisons, location, with_suggestions=True)
    result = result_if_confirmed = brock = None
    if exam.guideline is not None:
        confirmed_history = _build_history(current, comparisons, location, with_suggestions=False)
        result, result_if_confirmed = _classify_worst_case(exam.guideline, history, confirmed_history, exam)
        brock = classify_brock(history, exam.facts.patient)
    warning = get_forecast_warning(history, result)
    return NoduleAssessment(
        track=track,
        current=current,
        location=location,
        tracking_status=_get_tracking_status(comparisons, uncompared_days_ago),
        comparisons=comparisons,
        uncompared_days_ago=uncompared_days_ago,
        later=tuple(observation for observation in measured.values() if observation.days > 0),
        guideline_result=result,
        result_if_confirmed=result_if_confirmed,
        brock=brock,
        workup_warning=warning,
        growth_alert=describe_fast_doubling(history),
        provisional_items=_list_provisional_items(current, comparisons, location),
        cautions=_list_cautions(track, current, study),
        build_forecast=partial(_build_forecast, current.nodule, history, warning, exam.weights, exam.device),
    )


def _compare_with_priors(
    track: NoduleTrack, measured: Mapping[str, MeasuredObservation], study: PatientStudy
) -> tuple[PriorComparison, ...]:
    scan = study.current_scan
    current = measured[scan.id]
    comparisons = [PriorComparison(None, -days, None, None, (), False) for days in study.absent_days]
    for entry in study.scans:
        observation = track.observations.get(entry.scan.id)
        if not entry.days or entry.days > 0 or observation is None or observation.status not in ("present", "absent"):
            continue
        prior = measured.get(entry.scan.id)
        comparisons.append(
            PriorComparison(
                scan_id=entry.scan.id,
                days_ago=-entry.days,
                prior=prior,
                change=compute_change(prior.guideline_input, current.guideline_input) if prior else None,
                technique_changes=scan.metadata.list_technique_changes(entry.scan.metadata),
                is_provisional=observation.is_provisional or current.observation.source == "match",
            )
        )
    return tuple(sorted(comparisons, key=lambda comparison: comparison.days_ago))


def _build_history(
    current: MeasuredObservation,
    comparisons: Sequence[PriorComparison],
    location: NoduleLocation,
    *,
    with_suggestions: bool,
) -> list[NoduleMeasurement]:
    """Oldest first. Without suggestions, it has no unconfirmed match and no suggested lobe."""
    reading = current.guideline_input
    if location.lobe and (with_suggestions or not location.is_lobe_suggested):
        reading = replace(reading, upper_lobe=is_upper_lobe(location.lobe))
    priors = [
        comparison.prior.guideline_input if comparison.prior else NoduleMeasurement.absent(-comparison.days_ago)
        for comparison in reversed(comparisons)
        if with_suggestions or not comparison.is_provisional
    ]
    return [*priors, reading]


def _classify_worst_case(
    guideline: GuidelineName,
    history: Sequence[NoduleMeasurement],
    confirmed_history: Sequence[NoduleMeasurement],
    exam: ExamContext,
) -> tuple[GuidelineResult, GuidelineResult | None]:
    """Return the worse of the results with and without suggestions, and the result of confirming them if lower."""

    def classify_history(readings: Sequence[NoduleMeasurement], facts: ExamFacts) -> GuidelineResult:
        return classify_nodule(guideline, readings, facts.patient, subsolid_count=facts.subsolid_count)

    candidates = classify_history(history, exam.facts), classify_history(confirmed_history, exam.confirmed_facts)
    result = max(candidates, key=lambda candidate: candidate.severity)
    if_confirmed = classify_history(confirm_suggestions(history), exam.facts)
    return result, if_confirmed if if_confirmed.severity < result.severity else None


def _get_tracking_status(
    comparisons: Sequence[PriorComparison], uncompared_days_ago: Sequence[float]
) -> TrackingStatus:
    """Against the latest prior."""
    if uncompared_days_ago and (not comparisons or uncompared_days_ago[0] < comparisons[0].days_ago):
        return "unsure"
    if not comparisons:
        return "baseline"
    return "matched" if comparisons[0].prior else "new"


def _list_provisional_items(
    current: MeasuredObservation, comparisons: Sequence[PriorComparison], location: NoduleLocation
) -> tuple[str, ...]:
    annotations = current.observation.annotations
    is_provisional = {
        "detection": current.observation.is_provisional,
        "match": any(comparison.is_provisional for comparison in comparisons),
        "density": annotations.density is None and not annotations.confirmed,
        "spiculation": annotations.spiculated is None and not annotations.confirmed,
        "lobe": location.is_lobe_suggested,
    }
    return tuple(item for item, value in is_provisional.items() if value)


def _list_cautions(track: NoduleTrack, current: MeasuredObservation, study: PatientStudy) -> tuple[str, ...]:
    cautions = [EDGE_CAUTION] if current.nodule.touches_scan_edge else []
    for entry in study.scans:
        observation = track.observations.get(entry.scan.id)
        if observation and observation.status == "failed":
            cautions.append(f"Its mask on {describe_scan(entry.days)} is not used. {observation.reason}")
    return (*cautions, *current.scores.cautions)


def _build_forecast(
    nodule: Nodule, history: Sequence[NoduleMeasurement], warning: str | None, weights: Weights, device: Device
) -> Forecast:
    from nodulecast.models.forecast import Forecast

    return Forecast(nodule, history, warning, weights=weights, device=device)
