"""Finding Slicer's views, and pointing them at a scan or a nodule."""

from weakref import WeakKeyDictionary

import numpy as np
import slicer

from nodulecast.data.measurement import compute_caliper_lines
from nodulecast.data.nodule import Nodule, compute_context_mm
from nodulecast.imaging.volume import Array
from nodulecast.mrml.geometry import RAS_FROM_LPS
from nodulecast.mrml.nodes import VolumeNode, list_nodes
from nodulecast.mrml.volumes import set_lung_window

COMPARISON_VIEW = "NoduleCastOther"
_MIN_FIELD_OF_VIEW_MM = 90.0

_caliper_lines: WeakKeyDictionary[Nodule, Array] = WeakKeyDictionary()


def list_slice_widgets() -> list[slicer.qMRMLSliceWidget]:
    """List the slice views that show the current scan: all but the comparison view."""
    manager = slicer.app.layoutManager()
    names = manager.sliceViewNames() if manager else ()
    return [manager.sliceWidget(name) for name in names if name != COMPARISON_VIEW]


def list_3d_views() -> list[slicer.qMRMLThreeDView]:
    manager = slicer.app.layoutManager()
    return [manager.threeDWidget(index).threeDView() for index in range(manager.threeDViewCount if manager else 0)]


def list_current_view_ids() -> list[str]:
    """List the IDs of all view nodes but the comparison view's."""
    views = list_nodes(slicer.mrmlScene, "vtkMRMLAbstractViewNode")
    return [view.GetID() for view in views if view.GetLayoutName() != COMPARISON_VIEW]


def get_caliper_lines(nodule: Nodule) -> Array:
    """Get `compute_caliper_lines(nodule)`, computed once."""
    if nodule not in _caliper_lines:
        _caliper_lines[nodule] = compute_caliper_lines(nodule)
    return _caliper_lines[nodule]


def compute_view_centre(nodule: Nodule) -> Array:
    """Compute the LPS centre of the voxel in the middle of the long axis, so that a view shows the calipers' slice."""
    return nodule.ct.to_points(np.round(nodule.ct.to_indices(get_caliper_lines(nodule)[0].mean(axis=0))))


def show_scan(volume: VolumeNode) -> None:
    """Show `volume` in a lung window. Views that showed another volume are fitted to it."""
    set_lung_window(volume)
    for widget in list_slice_widgets():
        composite = widget.mrmlSliceCompositeNode()
        if composite.GetBackgroundVolumeID() != volume.GetID():
            composite.SetBackgroundVolumeID(volume.GetID())
            widget.sliceLogic().FitSliceToBackground()


def centre_slice_views(point_lps: Array, radius_mm: float) -> None:
    """Centre the slice views, with a field of view that leaves a nodule of `radius_mm` room to grow."""
    field_mm = max(2.6 * compute_context_mm(radius_mm), _MIN_FIELD_OF_VIEW_MM)
    for widget in list_slice_widgets():
        node = widget.mrmlSliceNode()
        width, height, depth = node.GetFieldOfView()
        scale = field_mm / min(width, height)
        with slicer.util.NodeModify(node):
            node.SetXYZOrigin(0, 0, 0)
            node.SetFieldOfView(scale * width, scale * height, depth)
            node.JumpSliceByCentering(*(point_lps * RAS_FROM_LPS))


def centre_3d_views(point_lps: Array, radius_mm: float) -> None:
    """Move each camera along its present direction until a sphere of `radius_mm` fills the view."""
    centre_ras = point_lps * RAS_FROM_LPS
    for view in list_3d_views():
        camera = view.cameraNode().GetCamera()
        direction = np.array(camera.GetDirectionOfProjection())
        half_height_mm = radius_mm * max(view.height / max(view.width, 1), 1)
        camera.SetFocalPoint(centre_ras)
        distance_mm = half_height_mm / np.tan(np.radians(camera.GetViewAngle() / 2))
        camera.SetPosition(centre_ras - direction * distance_mm)
        camera.SetParallelScale(half_height_mm)
        # `ResetClippingRange` would fit what is shown now, which may be nothing yet.
        camera.SetClippingRange(distance_mm / 10, 2 * distance_mm)
