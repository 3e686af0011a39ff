"""The export buttons: the only way in which the panel's forecast becomes part of the scene or a file."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import qt
import slicer

from nodulecast.assessment.progress import Progress
from nodulecast.gui.state.forecast_exporter import ForecastExporter
from nodulecast.gui.state.forecast_model import ForecastModel
from nodulecast.gui.state.study_model import StudyModel


class ExportButtons:
    def __init__(self, ui: Any, model: StudyModel, forecast_model: ForecastModel) -> None:
        self._model, self._forecast_model = model, forecast_model
        ui.exportSequence.clicked.connect(lambda: self._export_node(lambda exporter, _: exporter.prepare_sequence()))
        ui.exportSegment.clicked.connect(lambda: self._export_node(ForecastExporter.prepare_segment))
        ui.exportTransform.clicked.connect(lambda: self._export_node(ForecastExporter.prepare_transform))
        ui.exportAnimation.clicked.connect(lambda: self._ask_for_file())

    def save_animation(self, path: Path) -> None:
        if exporter := self._make_exporter():

            def write_animation(_progress: Progress) -> Iterator[Path]:
                exporter.write_animation(path)
                yield path

            self._model.start_task(
                "export", "Exporting", write_animation, lambda _: self._model.show_notice(f"Saved {path}.")
            )

    def _make_exporter(self) -> ForecastExporter | None:
        timeline = self._forecast_model.timeline
        return ForecastExporter(timeline.nodule.name, timeline.forecast, timeline.scenario) if timeline else None

    def _export_node(self, prepare: Callable[[ForecastExporter, float], Callable[..., slicer.vtkMRMLNode]]) -> None:
        exporter, timeline = self._make_exporter(), self._forecast_model.timeline
        if exporter is None or timeline is None:
            return
        days = timeline.days[self._forecast_model.index]

        def prepare_node(_progress: Progress) -> Iterator[Callable[..., slicer.vtkMRMLNode]]:
            yield prepare(exporter, days)

        def add_node(add_to_scene: Callable[..., slicer.vtkMRMLNode]) -> None:
            self._model.show_notice(f"Added '{add_to_scene(self._model.scene).GetName()}' to the scene.")

        self._model.start_task("export", "Exporting", prepare_node, add_node)

    def _ask_for_file(self) -> None:
        if timeline := self._forecast_model.timeline:
            name = f"{slicer.app.ioManager().forceFileNameValidCharacters(timeline.nodule.name)} forecast.gif"
            if path := qt.QFileDialog.getSaveFileName(slicer.util.mainWindow(), "Save animation", name, "GIF (*.gif)"):
                self.save_animation(Path(path))
