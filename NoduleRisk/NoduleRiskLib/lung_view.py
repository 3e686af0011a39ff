"""The lungs with their nodules, in the 3D view."""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

import numpy as np
import slicer
import vtk

from nodulecast.assessment.overlap import get_tight_mask
from nodulecast.assessment.progress import Progress
from nodulecast.data.nodule import Nodule
from nodulecast.data.scan import Scan
from nodulecast.gui.state.study_model import StudyModel
from nodulecast.gui.views.navigation import centre_3d_views
from nodulecast.imaging.lung_mask import segment_lungs
from nodulecast.imaging.volume import Array
from nodulecast.mrml.geometry import RAS_FROM_LPS, make_surface
from nodulecast.mrml.segment_writing import NODULE_COLOUR, SUGGESTION_COLOUR
from nodulecast.mrml.temporary_nodes import TemporaryNodes

_COLOURS = {
    "lungs": (235, 225, 220),
    "nodules": NODULE_COLOUR,
    "candidates": SUGGESTION_COLOUR,
    "selection": (255, 70, 50),
}
_LUNG_OPACITY = 0.18


class LungView:
    """Surfaces are made in the background, once for each scan and mask. `models` has a node for each of `_COLOURS`."""

    def __init__(self, model: StudyModel) -> None:
        self._model = model
        self._nodes = TemporaryNodes(model.scene)
        self._surfaces: WeakKeyDictionary[Nodule | Scan, vtk.vtkPolyData] = WeakKeyDictionary()
        self._requested: WeakKeyDictionary[Nodule | Scan, None] = WeakKeyDictionary()
        self._shown: dict[str, list[vtk.vtkPolyData]] = {}
        self._lung_sphere: tuple[Array, float] | None = None
        self._fitted_layout: int | None = None
        self.models: dict[str, slicer.vtkMRMLModelNode] = {}

    def update_views(self) -> None:
        model, assessment = self._model, self._model.assessment
        if assessment is None:
            if model.scene_study is None:
                self.clear_views()
            return
        groups: dict[str, list[Nodule | Scan]] = {name: [] for name in _COLOURS} | {"lungs": [assessment.scan]}
        for row in model.rows:
            if row.assessment:
                group = "candidates" if row.is_candidate else "nodules"
                groups["selection" if row.track_id == model.review.track_id else group].append(row.assessment.nodule)
        if missing := [source for sources in groups.values() for source in sources if source not in self._requested]:
            self._request_surfaces(missing)
        for name, sources in groups.items():
            self._show_surfaces(name, [self._surfaces[source] for source in sources if source in self._surfaces])
        layout = slicer.app.layoutManager().layout
        if self._lung_sphere and layout != self._fitted_layout:
            self._fitted_layout = layout
            centre_3d_views(*self._lung_sphere)

    def clear_views(self) -> None:
        self._model.tasks.cancel_tasks("surfaces")
        self._requested = WeakKeyDictionary(dict.fromkeys(self._surfaces))
        self._shown, self.models = {}, {}
        self._lung_sphere = self._fitted_layout = None
        self._nodes.remove_nodes()

    def _request_surfaces(self, sources: list[Nodule | Scan]) -> None:
        self._requested.update(dict.fromkeys(sources))

        def make_surfaces(_progress: Progress) -> Iterator[dict[Nodule | Scan, vtk.vtkPolyData]]:
            surfaces = {}
            for source in sources:
                surfaces[source] = _make_source_surface(source)
                yield {}  # lets another job run
            yield surfaces

        self._model.start_task("surfaces", "Building the 3D view", make_surfaces, self._surfaces.update)

    def _show_surfaces(self, name: str, surfaces: list[vtk.vtkPolyData]) -> None:
        if surfaces == self._shown.get(name, []):
            return
        self._shown[name] = surfaces
        if name not in self.models:
            opacity = _LUNG_OPACITY if name == "lungs" else 1.0
            self.models[name] = self._nodes.add_surface(
                name.capitalize(), _COLOURS[name], opacity=opacity, in_slices=False
            )
        appender = vtk.vtkAppendPolyData()
        for surface in [vtk.vtkPolyData(), *surfaces]:
            appender.AddInputData(surface)
        appender.Update()
        self.models[name].SetAndObservePolyData(appender.GetOutput())
        if name == "lungs" and appender.GetOutput().GetNumberOfPoints():
            bounds = np.reshape(appender.GetOutput().GetBounds(), (3, 2))
            self._lung_sphere = bounds.mean(axis=1) * RAS_FROM_LPS, 0.65 * np.ptp(bounds, axis=1).max()


def _make_source_surface(source: Nodule | Scan) -> vtk.vtkPolyData:
    if isinstance(source, Nodule):
        return make_surface(get_tight_mask(source))
    lungs = segment_lungs(source.volume)
    return make_surface(lungs.with_array(lungs.array > 0))
