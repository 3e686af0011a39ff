"""The panel of Nodule Follow-Up: the scenario, the time slider and the chart."""

from collections.abc import Callable

import qt
import slicer

from nodulecast.data.nodule import Nodule, compute_context_mm
from nodulecast.gui.state.forecast_model import ForecastModel, Timeline
from nodulecast.gui.state.forecast_text import format_comparisons, format_nodule_label, format_warning
from nodulecast.gui.views.navigation import centre_3d_views
from nodulecast.gui.widgets.forms import block_signals, format_tooltip, is_dark_theme, set_combo_items, set_label_text
from nodulecast.gui.widgets.panel import Panel
from nodulecast.reporting import formatting
from NoduleFollowUpLib.chart_view import ChartView
from NoduleFollowUpLib.exports import ExportButtons
from NoduleFollowUpLib.forecast_display import get_forecast_display

_PLAY_INTERVAL_MS = 200


class FollowUpPanel(Panel):
    def __init__(self, form_path: str) -> None:
        super().__init__(form_path, has_comparison=False)
        ui = self.ui
        self.forecast_model, self.display = ForecastModel(self.model, self._show_step), get_forecast_display()
        self.chart = ChartView(lambda: self.forecast_model.set_dark(is_dark_theme(self.chart)))
        self.exports = ExportButtons(ui, self.model, self.forecast_model)
        self._track_ids: list[str] = []
        self._scenario_names: list[str] = []
        self._shown_timeline: Timeline | None = None
        self._centred_nodule: Nodule | None = None
        ui.chartSlot.addWidget(self.chart)
        ui.nodule.connect("activated(int)", lambda index: self.model.review.select_track(self._track_ids[index]))
        ui.openRisk.clicked.connect(lambda: slicer.util.selectModule("NoduleRisk"))
        ui.slider.connect("valueChanged(int)", self.forecast_model.set_index)
        ui.scenario.connect("activated(int)", lambda _: self._on_scenario_changed())
        ui.doublingTime.connect("valueChanged(int)", lambda _: self._on_scenario_changed())
        ui.outlines.connect("toggled(bool)", lambda _: self._show_step())
        ui.play.connect("toggled(bool)", self._on_play_toggled)
        self._play_timer = qt.QTimer(self.widget)
        self._play_timer.timeout.connect(self._play_next_step)
        self._show_timeline(None)

    def activate(self) -> None:
        super().activate()
        self.forecast_model.set_dark(is_dark_theme(self.widget))
        self.forecast_model.activate()

    def deactivate(self) -> None:
        self.forecast_model.deactivate()
        self._show_timeline(None)
        super().deactivate()

    def list_update_steps(self) -> list[Callable[[], None]]:
        return [*super().list_update_steps(), self._show_step]

    def update_widgets(self) -> None:
        super().update_widgets()
        ui, review = self.ui, self.model.review
        rows = [row for row in self.model.rows if row.state != "rejected"]
        self._track_ids = [row.track_id for row in rows]
        index = self._track_ids.index(review.track_id) if review.track_id in self._track_ids else -1
        set_combo_items(ui.nodule, [format_nodule_label(row) for row in rows], index)
        set_label_text(ui.warning, format_warning(self.model))

    def clear_views(self) -> None:
        self._centred_nodule = None
        self.display.hide_forecast()
        super().clear_views()

    def _show_step(self) -> None:
        """Until the slider's frame is rendered, the views show the scan and not another date or scenario."""
        ui, timeline, step = self.ui, self.forecast_model.timeline, self.forecast_model.step
        # Scores do not wait for the forecast, so its controls keep their space in the meantime.
        is_pending = self.model.tasks.is_running("forecast") or (self.model.is_stale and bool(self.model.last_rows))
        ui.forecastBox.visible = ui.exportBox.visible = timeline is not None or is_pending
        if timeline is not self._shown_timeline:
            self._show_timeline(timeline)
        if timeline is None:
            self.display.hide_forecast()
            return
        nodule = timeline.forecast.nodule
        if nodule is not self._centred_nodule:
            self._centred_nodule = nodule
            centre_3d_views(nodule.centre_lps, compute_context_mm(nodule.radius_mm))
        frame, banner = (step.frame, step.banner) if step else (None, "")
        self.display.show_frame(self.model.volume, nodule, frame, banner, has_outlines=ui.outlines.checked)
        self.chart.setDays(timeline.days[self.forecast_model.index])
        ui.reading.text = step.reading if step else "Rendering..."
        set_label_text(ui.remark, step.remark if step else "")

    def _show_timeline(self, timeline: Timeline | None) -> None:
        ui, self._shown_timeline = self.ui, timeline
        ui.play.checked = False
        ui.forecastBox.enabled = ui.exportBox.enabled = timeline is not None
        self.chart.setChart(timeline.chart if timeline else None)
        set_label_text(ui.comparisons, format_comparisons(timeline.nodule, timeline.evaluations) if timeline else "")
        set_label_text(ui.pictureCaption, formatting.format_picture_caption(timeline.forecast) if timeline else "")
        if timeline is None:
            ui.reading.text = ui.remark.text = self.chart.toolTip = ""
            return
        forecast, titles = timeline.forecast, timeline.list_scenario_titles()
        self._scenario_names = list(titles)
        set_combo_items(ui.scenario, list(titles.values()), self._scenario_names.index(timeline.scenario.name))
        ui.doublingTime.visible = timeline.scenario.name == "custom"
        with block_signals(ui.doublingTime), block_signals(ui.slider):
            ui.doublingTime.value = self.forecast_model.doubling_time_days
            ui.slider.maximum, ui.slider.value = len(timeline.days) - 1, self.forecast_model.index
        self.chart.toolTip = format_tooltip(formatting.format_chart_caption(forecast))

    def _on_scenario_changed(self) -> None:
        if self._scenario_names:
            name = self._scenario_names[self.ui.scenario.currentIndex]
            self.forecast_model.set_scenario(name, self.ui.doublingTime.value)

    def _on_play_toggled(self, is_playing: bool) -> None:
        slider = self.ui.slider
        if not is_playing:
            self._play_timer.stop()
            return
        if slider.value == slider.maximum:
            slider.value = 0
        self._play_timer.start(_PLAY_INTERVAL_MS)

    def _play_next_step(self) -> None:
        slider, timeline = self.ui.slider, self.forecast_model.timeline
        if timeline and slider.value + 1 in timeline.steps:
            slider.value += 1
        if slider.value == slider.maximum:
            self.ui.play.checked = False
