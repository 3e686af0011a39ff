"""The state of Nodule Follow-Up: the selected nodule's scenario, its frames, and the slider's position."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import batched

from nodulecast.assessment.forecast_evaluation import ForecastEvaluation, evaluate_forecast
from nodulecast.assessment.progress import Progress
from nodulecast.assessment.results import NoduleAssessment
from nodulecast.gui.state.forecast_text import format_banner, format_slider_reading, format_slider_remark
from nodulecast.gui.state.study_model import StudyModel
from nodulecast.models.forecast import Forecast
from nodulecast.models.growth.scenarios import Scenario
from nodulecast.mrml.overlay import DisplayFrame
from nodulecast.mrml.parameters import Parameters
from nodulecast.reporting.chart import GrowthChart
from nodulecast.reporting.findings_text import get_next_scan_day
from nodulecast.reporting.forecast_images import list_drawable_days

DEFAULT_DOUBLING_DAYS = 400
_FRAMES_PER_BATCH = 4  # a running batch delays the next nodule's first frame


@dataclass(frozen=True)
class SliderStep:
    """All that one slider position shows."""

    frame: DisplayFrame
    banner: str
    reading: str
    remark: str


@dataclass(frozen=True, eq=False)
class Timeline:
    """One scenario of one nodule.

    Attributes:
        days: of each slider position: the months, up to the last day that can be drawn.
        steps: the positions that are rendered so far, by index into `days`.
    """

    nodule: NoduleAssessment
    forecast: Forecast
    evaluations: list[ForecastEvaluation]
    scenario: Scenario
    chart: GrowthChart
    days: list[int]
    steps: dict[int, SliderStep] = field(default_factory=dict)

    def list_scenario_titles(self) -> dict[str, str]:
        """List the scenarios on offer by name. A time-only model has no custom one."""
        titles = {name: scenario.title for name, scenario in self.forecast.scenarios.items()}
        return titles if "model" in titles else {**titles, "custom": "Doubling time of"}


class ForecastModel:
    """Follows the selection of `model` while it is active. Every frame is rendered ahead, so a step computes nothing.

    Attributes:
        timeline: None while the selected nodule has no current forecast.
    """

    def __init__(self, model: StudyModel, on_change: Callable[[], None]) -> None:
        self.timeline: Timeline | None = None
        self._model, self._on_change = model, on_change
        self._parameters = Parameters(model.scene, "NoduleFollowUp")
        self._nodule: NoduleAssessment | None = None
        self._is_dark = False

    @property
    def index(self) -> int:
        """The slider's position."""
        index = int(self._parameters.get_text("month") or 0)
        return min(index, len(self.timeline.days) - 1) if self.timeline else index

    @property
    def doubling_time_days(self) -> int:
        """That of the custom scenario."""
        return int(self._parameters.get_text("doublingTimeDays") or DEFAULT_DOUBLING_DAYS)

    @property
    def step(self) -> SliderStep | None:
        return self.timeline.steps.get(self.index) if self.timeline else None

    def activate(self) -> None:
        self._model.add_listener(self._follow_selection)

    def deactivate(self) -> None:
        self._model.remove_listener(self._follow_selection)
        self._model.tasks.cancel_tasks("forecast")
        self._nodule = self.timeline = None

    def set_index(self, index: int) -> None:
        self._parameters.set_text("month", index)
        self._on_change()

    def set_scenario(self, name: str, doubling_time_days: int) -> None:
        """Select a key of `Forecast.scenarios`, or "custom" for `doubling_time_days`."""
        self._parameters.set_text("scenario", name)
        self._parameters.set_text("doublingTimeDays", doubling_time_days)
        self.render_timeline()

    def set_dark(self, is_dark: bool) -> None:
        if is_dark != self._is_dark:
            self._is_dark = is_dark
            self.render_timeline()

    def render_timeline(self) -> None:
        """Render the selected nodule's frames again, those nearest to the slider first."""
        self._model.tasks.cancel_tasks("forecast")
        previous, self.timeline, nodule = self.timeline, None, self._nodule
        if nodule is not None:
            name, first_index = self._parameters.get_text("scenario"), self.index
            custom, is_dark = Scenario.custom(self.doubling_time_days), self._is_dark

            def render_frames(progress: Progress) -> Iterator[Timeline | dict[int, SliderStep]]:
                timeline = _build_timeline(nodule, previous, name, custom, is_dark)
                yield timeline
                yield from _render_steps(timeline, first_index, progress)

            self._model.start_task("forecast", "Rendering the forecast", render_frames, self._on_result)
        self._on_change()

    def _follow_selection(self) -> None:
        nodule = self._model.review.assessment
        if nodule is self._nodule:
            return
        self._nodule = nodule
        if nodule is not None:
            # A scenario that was chosen for one mask must not carry over to another, which may need work-up.
            mask_key = f"{nodule.nodule.centre_lps.round(2).tolist()} {nodule.nodule.volume_mm3:.2f} "
            stored_key = self._parameters.get_text("nodule")
            if not stored_key.startswith(mask_key) or stored_key.endswith(" None") != (nodule.workup_warning is None):
                self._parameters.set_text("nodule", f"{mask_key}{nodule.workup_warning}")
                self._parameters.set_text("scenario", "")
                self._parameters.set_text("month", 0)
        self.render_timeline()

    def _on_result(self, result: Timeline | dict[int, SliderStep]) -> None:
        if isinstance(result, Timeline):
            self.timeline = result
        elif self.timeline:
            self.timeline.steps.update(result)
        self._on_change()


def _build_timeline(
    nodule: NoduleAssessment, previous: Timeline | None, scenario_name: str, custom: Scenario, is_dark: bool
) -> Timeline:
    if previous and previous.nodule is nodule:
        forecast, evaluations = previous.forecast, previous.evaluations
    else:
        forecast = nodule.forecast()
        evaluations = [evaluate_forecast(forecast, later.days, later.nodule) for later in nodule.later]
    scenarios = forecast.scenarios if "model" in forecast.scenarios else {**forecast.scenarios, "custom": custom}
    scenario = scenarios.get(scenario_name, forecast.opening_scenario)
    chart = GrowthChart(forecast, scenario, get_next_scan_day(nodule), evaluations, dark=is_dark)
    return Timeline(nodule, forecast, evaluations, scenario, chart, list_drawable_days(forecast, scenario))


def _render_steps(timeline: Timeline, first_index: int, progress: Progress) -> Iterator[dict[int, SliderStep]]:
    nodule, forecast, scenario = timeline.nodule, timeline.forecast, timeline.scenario
    indices = sorted(range(len(timeline.days)), key=lambda index: abs(index - first_index))
    batches = [indices[:2], *batched(indices[2:], _FRAMES_PER_BATCH)]
    for batch_index, batch in enumerate(batches):
        progress("Rendering the forecast", batch_index / len(batches))
        days = [timeline.days[index] for index in batch]
        yield {
            index: SliderStep(
                DisplayFrame.from_frame(frame, day),
                format_banner(forecast, scenario, day),
                format_slider_reading(forecast, scenario, day),
                format_slider_remark(nodule, forecast, scenario, day),
            )
            for index, day, frame in zip(batch, days, forecast.render_scenario(scenario, days), strict=True)
        }
