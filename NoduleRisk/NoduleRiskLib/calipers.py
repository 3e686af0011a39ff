"""The selected nodule's calipers and solid part, on the current and on the compared scan."""

import numpy as np
import slicer
import vtk

from nodulecast.assessment.results import MeasuredObservation
from nodulecast.data.measurement import find_solid_part
from nodulecast.gui.state.corrections import set_calipers
from nodulecast.gui.state.study_model import StudyModel
from nodulecast.gui.views.comparison_view import ComparisonView
from nodulecast.gui.views.navigation import get_caliper_lines, list_current_view_ids
from nodulecast.mrml.geometry import RAS_FROM_LPS, make_surface
from nodulecast.mrml.temporary_nodes import TemporaryNodes
from nodulecast.reporting.formatting import format_length

_CALIPER_COLOUR = (0.2, 0.75, 1.0)
_SOLID_PART_COLOUR = (255, 90, 220)
_LABEL_HEIGHT_MM = 6.0  # at the zoom that a selection sets


class CaliperPair:
    """The long and the short axis on one scan, each labelled with its length. Dragging an end corrects it."""

    def __init__(self, model: StudyModel, nodes: TemporaryNodes) -> None:
        self._model = model
        self._shown: MeasuredObservation | None = None
        self.lines = [self._add_line(nodes, name) for name in ("Long axis", "Short axis")]
        self.solid_part = nodes.add_surface("Solid part", _SOLID_PART_COLOUR, in_slices=True, in_3d=False)

    def show_observation(self, measured: MeasuredObservation | None, view_ids: list[str]) -> None:
        for node in (*self.lines, self.solid_part):
            display = node.GetDisplayNode()
            if list(display.GetViewNodeIDs()) != view_ids:
                display.SetViewNodeIDs(view_ids)
            display.SetVisibility(measured is not None)
        if measured is None or measured is self._shown:
            return
        self._shown, scene_study = measured, self._model.scene_study
        assert scene_study is not None
        record = scene_study.records[self._model.review.track_id or "", measured.observation.scan_id]
        lines_lps = np.array(record.lines or get_caliper_lines(measured.nodule))
        lengths_mm = measured.measurements.long_axis_mm, measured.measurements.short_axis_mm
        for line, ends, length_mm in zip(self.lines, lines_lps, lengths_mm, strict=True):
            # Scaled about its middle, so that the line has the reported length.
            middle, scale = ends.mean(axis=0), length_mm / max(np.linalg.norm(ends[1] - ends[0]), 1e-6)
            slicer.util.updateMarkupsControlPointsFromArray(line, (middle + (ends - middle) * scale) * RAS_FROM_LPS)
        _set_length_labels(self.lines, lengths_mm)
        has_solid_part = measured.guideline_input.density != "solid" and measured.measurements.solid_diameter_mm > 0
        surface = make_surface(find_solid_part(measured.nodule)) if has_solid_part else vtk.vtkPolyData()
        self.solid_part.SetAndObservePolyData(surface)

    def _add_line(self, nodes: TemporaryNodes, name: str) -> slicer.vtkMRMLMarkupsLineNode:
        line = nodes.add_node("vtkMRMLMarkupsLineNode", name, "vtkMRMLMarkupsDisplayNode")
        display = line.GetDisplayNode()
        with slicer.util.NodeModify(display):
            display.SetSelectedColor(_CALIPER_COLOUR)
            display.SetGlyphScale(1.2)
            display.SetTextScale(3.0)
            display.SetPropertiesLabelVisibility(False)
            display.SetPointLabelsVisibility(True)
            display.SetVisibility3D(False)
        line.AddObserver(line.PointEndInteractionEvent, lambda *_: self._on_dragged())
        return line

    def _on_dragged(self) -> None:
        if self._shown and all(line.GetNumberOfControlPoints() == 2 for line in self.lines):
            lines_ras = np.array([slicer.util.arrayFromMarkupsControlPoints(line) for line in self.lines])
            set_calipers(self._model, self._shown.observation.scan_id, lines_ras * RAS_FROM_LPS)


class Calipers:
    """The nodes are reused from nodule to nodule."""

    def __init__(self, model: StudyModel, comparison: ComparisonView) -> None:
        self._model, self._comparison = model, comparison
        self._nodes = TemporaryNodes(model.scene)
        self.current: CaliperPair | None = None
        self.compared: CaliperPair | None = None

    def update_views(self) -> None:
        review, widget = self._model.review, self._comparison.widget
        measured = review.assessment.current if review.assessment else None
        if measured or self.current:
            self.current = self.current or CaliperPair(self._model, self._nodes)
            self.current.show_observation(measured, list_current_view_ids())
        measured = review.get_measured_observation(review.compared_scan_id) if widget else None
        if measured or self.compared:
            self.compared = self.compared or CaliperPair(self._model, self._nodes)
            self.compared.show_observation(measured, [widget.mrmlSliceNode().GetID()] if widget else [])

    def clear_views(self) -> None:
        self.current = self.compared = None
        self._nodes.remove_nodes()


def _set_length_labels(lines: list[slicer.vtkMRMLMarkupsLineNode], lengths_mm: tuple[float, float]) -> None:
    """Label the end of each line that lies farther to the left and back, from where the text runs off the nodule.

    Where the two labels would overlap, the farther of these ends gives both lengths.
    """
    ends_ras = np.array([slicer.util.arrayFromMarkupsControlPoints(line) for line in lines])
    offsets_mm = ends_ras[..., :2].sum(axis=2)
    long_end, short_end = enumerate(offsets_mm.argmin(axis=1).tolist())
    vertical_axis = 1 if np.ptp(ends_ras[..., 2]) < 0.01 else 2  # anterior in an axial view, else superior
    labels = {long_end: format_length(lengths_mm[0]), short_end: format_length(lengths_mm[1])}
    if abs(ends_ras[long_end][vertical_axis] - ends_ras[short_end][vertical_axis]) < _LABEL_HEIGHT_MM:
        labels = {divmod(int(offsets_mm.argmin()), 2): f"{lengths_mm[0]:.1f} × {labels[short_end]}"}
    for line_index, end_index in np.ndindex(2, 2):
        label = labels.get((line_index, end_index))
        # The spaces keep the text clear of the line's end.
        lines[line_index].SetNthControlPointLabel(end_index, 2 * "\N{NO-BREAK SPACE}" + label if label else "")
