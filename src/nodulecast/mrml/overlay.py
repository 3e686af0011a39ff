"""The temporary nodes that show a forecast."""

from dataclasses import dataclass

import numpy as np
import slicer
import vtk

from nodulecast.assessment.overlap import get_tight_mask
from nodulecast.data.nodule import Nodule
from nodulecast.imaging.provenance import FORECAST_PREFIX, FORECAST_TAG
from nodulecast.models.appearance.frames import Frame
from nodulecast.mrml.geometry import make_ijk_to_ras, make_image_data, make_surface
from nodulecast.mrml.temporary_nodes import TemporaryNodes
from nodulecast.reporting.forecast_images import FORECAST_COLOUR, TODAY_COLOUR

# Every slice view cuts the surface at each slider step, in time proportional to its triangles.
_MAX_SURFACE_DIVISIONS = 40


@dataclass(frozen=True)
class DisplayFrame:
    """A `Frame` as VTK objects, so that showing it only swaps pointers."""

    days: float
    image: vtk.vtkImageData
    ijk_to_ras: vtk.vtkMatrix4x4
    surface: vtk.vtkPolyData

    @classmethod
    def from_frame(cls, frame: Frame, days: float) -> "DisplayFrame":
        image = make_image_data(frame.ct.array.round().astype(np.int16))
        surface = make_surface(frame.ct.with_array(frame.mask_array), _MAX_SURFACE_DIVISIONS)
        return cls(days, image, make_ijk_to_ras(frame.ct), surface)


class ForecastOverlay:
    """The forecast image, and the surfaces of the current and the forecast nodule."""

    def __init__(self, scene: slicer.vtkMRMLScene, nodule: Nodule) -> None:
        self._nodes = TemporaryNodes(scene, {FORECAST_TAG: "true"})
        name = f"{FORECAST_PREFIX}, not a scan"
        self.volume = self._nodes.add_node("vtkMRMLScalarVolumeNode", name, "vtkMRMLScalarVolumeDisplayNode")
        self.volume.GetDisplayNode().AutoWindowLevelOff()
        self.current_surface = self._nodes.add_surface("Current outline", TODAY_COLOUR, in_slices=True)
        self.current_surface.SetAndObservePolyData(make_surface(get_tight_mask(nodule)))
        name = f"{FORECAST_PREFIX} outline"
        self.forecast_surface = self._nodes.add_surface(name, FORECAST_COLOUR, opacity=0.45, in_slices=True)

    def show_frame(self, frame: DisplayFrame | None) -> None:
        """None shows the current outline alone."""
        self.forecast_surface.GetDisplayNode().SetVisibility(frame is not None)
        if frame is not None:
            with slicer.util.NodeModify(self.volume):
                self.volume.SetIJKToRASMatrix(frame.ijk_to_ras)
                self.volume.SetAndObserveImageData(frame.image)
            self.forecast_surface.SetAndObservePolyData(frame.surface)

    def set_outlines_visible(self, is_visible: bool) -> None:
        for surface in (self.current_surface, self.forecast_surface):
            surface.GetDisplayNode().SetVisibility2D(is_visible)

    def remove_nodes(self) -> None:
        self._nodes.remove_nodes()
