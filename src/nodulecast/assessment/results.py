"""What `assess_study` returns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from nodulecast.data.annotations import PatientFacts
from nodulecast.data.location import NoduleLocation
from nodulecast.data.measurement import Measurements
from nodulecast.data.nodule import Nodule
from nodulecast.data.nodule_measurement import NoduleMeasurement
from nodulecast.data.scan import Scan
from nodulecast.data.study import PatientStudy, StudyScan
from nodulecast.data.track import NoduleObservation, NoduleTrack
from nodulecast.guidelines.change import Change
from nodulecast.guidelines.result import GuidelineName, GuidelineResult

if TYPE_CHECKING:
    from nodulecast.assessment.forecast_evaluation import ForecastEvaluation
    from nodulecast.models.forecast import Forecast
    from nodulecast.models.rating.scores import Scores

TrackingStatus = Literal["baseline", "matched", "new", "unsure"]


@dataclass(frozen=True, eq=False)
class MeasuredObservation:
    """A nodule that is present on a scan, with its values.

    Attributes:
        days: from the current scan; negative on a prior.
        measurements: with the reader's corrections, and lengths rounded to 0.1 mm. Every output shows these.
        guideline_input: the same values as the guidelines receive them, with density and spiculation.
    """

    days: float
    observation: NoduleObservation
    nodule: Nodule
    measurements: Measurements
    guideline_input: NoduleMeasurement
    scores: Scores


@dataclass(frozen=True)
class PriorComparison:
    """The nodule against one prior.

    Attributes:
        scan_id: None for a prior that is known only from `PatientStudy.absent_days`.
        prior: None, like `change`, if the nodule was absent.
        is_provisional: no reader has confirmed the match.
    """

    scan_id: str | None
    days_ago: float
    prior: MeasuredObservation | None
    change: Change | None
    technique_changes: tuple[str, ...]
    is_provisional: bool


@dataclass(frozen=True, eq=False)
class NoduleAssessment:
    """One nodule of the current scan.

    Attributes:
        comparisons: the latest prior first.
        uncompared_days_ago: the priors on which the nodule's location was not found.
        later: the nodule on scans after the current one.
        guideline_result: None without a guideline. No unconfirmed suggestion lowers it.
        result_if_confirmed: the lower result that confirming the suggestions would give, if there is one.
        brock: None without a guideline.
        workup_warning: why a forecast of this nodule is no reason to wait.
        growth_alert: a sentence if the nodule doubles fast, whatever its category and also by an unconfirmed match.
        provisional_items: what no reader has confirmed: "detection", "match", "density", "spiculation", "lobe".
        cautions: why the values may be unreliable.
    """

    track: NoduleTrack
    current: MeasuredObservation
    location: NoduleLocation
    tracking_status: TrackingStatus
    comparisons: tuple[PriorComparison, ...]
    uncompared_days_ago: tuple[float, ...]
    later: tuple[MeasuredObservation, ...]
    guideline_result: GuidelineResult | None
    result_if_confirmed: GuidelineResult | None
    brock: GuidelineResult | None
    workup_warning: str | None
    growth_alert: str | None
    provisional_items: tuple[str, ...]
    cautions: tuple[str, ...]
    build_forecast: Callable[[], Forecast] = field(repr=False)

    @property
    def id(self) -> str:
        return self.track.id

    @property
    def name(self) -> str:
        return self.track.name

    @property
    def nodule(self) -> Nodule:
        return self.current.nodule

    @property
    def measurements(self) -> Measurements:
        return self.current.measurements

    @property
    def guideline_input(self) -> NoduleMeasurement:
        return self.current.guideline_input

    @property
    def scores(self) -> Scores:
        return self.current.scores

    @property
    def category(self) -> str | None:
        return self.guideline_result.category if self.guideline_result else None

    def forecast(self) -> Forecast:
        """Build the nodule's forecast, given its priors. Its `warning` is `workup_warning`."""
        return self.build_forecast()

    def evaluate_forecast(self) -> list[ForecastEvaluation]:
        """Compare each later scan with the forecast that was made without it."""
        from nodulecast.assessment.forecast_evaluation import evaluate_forecast

        if not self.later:
            return []
        forecast = self.forecast()
        return [evaluate_forecast(forecast, later.days, later.nodule) for later in self.later]


@dataclass(frozen=True)
class ResolvedNodule:
    """A nodule of a prior that was not found on the current scan.

    Attributes:
        last_seen: its latest observation, which `location` refers to.
        is_located: its location is on the current scan and holds no nodule. Otherwise it may not have resolved.
    """

    track: NoduleTrack
    last_seen: MeasuredObservation
    location: NoduleLocation
    is_located: bool
    is_provisional: bool


@dataclass(frozen=True)
class UnassessedSegment:
    """A segment, point or prior nodule without a result on the current scan."""

    track_id: str
    name: str
    reason: str


@dataclass(frozen=True, eq=False)
class StudyAssessment:
    """A whole exam.

    Attributes:
        study: the input, with every `StudyScan.days` set and every mask, point, detection and match as a track.
        patient: the stated facts, completed from the header and the nodule count.
        nodules: worst first, so that `nodules[0]` decides management.
        category: the exam's. None without a guideline or a nodule, and while a segment is not assessed.
        recommendation: the exam's one recommendation, or the reason for none.
    """

    study: PatientStudy
    guideline: GuidelineName | None
    patient: PatientFacts
    nodules: tuple[NoduleAssessment, ...]
    resolved: tuple[ResolvedNodule, ...]
    unassessed: tuple[UnassessedSegment, ...]
    category: str | None
    recommendation: str

    @property
    def scan(self) -> Scan:
        """The current scan."""
        return self.study.current_scan

    @property
    def priors(self) -> list[StudyScan]:
        """The latest first."""
        return [entry for entry in reversed(self.study.scans) if entry.days is not None and entry.days < 0]

    @property
    def is_provisional(self) -> bool:
        has_suggestions = any(nodule.provisional_items for nodule in self.nodules)
        return has_suggestions or any(nodule.is_provisional for nodule in self.resolved)

    def write_report(
        self,
        output_directory: str | PathLike[str],
        *,
        dicom: bool = False,
        identify: bool = False,
        animation: bool = False,
        notes: Sequence[str] = (),
    ) -> Path:
        """Write all of the report's files or none, and return the path of report.html.

        Args:
            dicom: also write a DICOM SEG and SR, which name the patient.
            identify: put the PatientID and the dates into the report.
            animation: also write each nodule's opening scenario as a GIF.
            notes: sentences for the report's first page.

        Raises:
            InputError: `output_directory` cannot be written, or holds files of another report that would remain.
        """
        from nodulecast.reporting.bundle import ReportOptions, write_report

        return write_report(self, output_directory, ReportOptions(dicom, identify, animation, tuple(notes)))

    def _repr_html_(self) -> str:
        from nodulecast.reporting.notebook import render_assessment

        return render_assessment(self)
