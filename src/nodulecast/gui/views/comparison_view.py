"""A layout with another scan beside the current one, in two views that move together. Neither scan is transformed."""

import numpy as np
import qt
import slicer
import vtk

from nodulecast.gui.views.navigation import COMPARISON_VIEW
from nodulecast.imaging.volume import Array
from nodulecast.mrml.display_overrides import DisplayOverrides
from nodulecast.mrml.geometry import RAS_FROM_LPS
from nodulecast.mrml.nodes import VolumeNode
from nodulecast.mrml.volumes import set_lung_window

_LAYOUT_ID = 6118
_MIN_VIEW_WIDTH = 200  # pixels
_LAYOUT = f"""<layout type="vertical">
 <item><layout type="horizontal">
  <item><view class="vtkMRMLSliceNode" singletontag="Red"/></item>
  <item><view class="vtkMRMLSliceNode" singletontag="{COMPARISON_VIEW}">
   <property name="orientation" action="default">Axial</property>
   <property name="viewlabel" action="default">Prior</property>
   <property name="viewcolor" action="default">#8C8C8C</property>
   <property name="viewgroup" action="default">{_LAYOUT_ID}</property>
  </view></item>
 </layout></item>
 <item><layout type="horizontal">
  <item><view class="vtkMRMLSliceNode" singletontag="Green"/></item>
  <item><view class="vtkMRMLSliceNode" singletontag="Yellow"/></item>
  <item><view class="vtkMRMLViewNode" singletontag="1"/></item>
 </layout></item>
</layout>"""


class ComparisonView:
    """`volume` is the scan in the comparison view; None after `close_view`."""

    def __init__(self) -> None:
        self.volume: VolumeNode | None = None
        self._overrides = DisplayOverrides()
        self._observers: list[tuple[slicer.vtkMRMLSliceNode, int]] = []
        self._offset_ras = np.zeros(3)
        self._is_following = False

    @property
    def is_visible(self) -> bool:
        """False once the reader has selected another layout."""
        return self.volume is not None and slicer.app.layoutManager().layout == _LAYOUT_ID

    @property
    def widget(self) -> slicer.qMRMLSliceWidget | None:
        return slicer.app.layoutManager().sliceWidget(COMPARISON_VIEW) if self.volume else None

    def show_scan(self, volume: VolumeNode, label: str) -> None:
        """Switch to the layout, and show `volume` in its comparison view."""
        manager = slicer.app.layoutManager()
        layout_node = manager.layoutLogic().GetLayoutNode()
        if not layout_node.IsLayoutDescription(_LAYOUT_ID):
            layout_node.AddLayoutDescription(_LAYOUT_ID, _LAYOUT)
        self.unlink_views()
        self._overrides.set_property(layout_node, "ViewArrangement", _LAYOUT_ID)
        # A new view has queued a jump to offset 0, and the views have yet to take their size.
        qt.QCoreApplication.sendPostedEvents()
        self.volume, widget = volume, manager.sliceWidget(COMPARISON_VIEW)
        self._set_minimum_widths(_MIN_VIEW_WIDTH)
        set_lung_window(volume)
        widget.mrmlSliceNode().SetLayoutLabel(label)
        widget.mrmlSliceCompositeNode().SetBackgroundVolumeID(volume.GetID())
        widget.sliceLogic().FitSliceToBackground()

    def link_views(self, offset_lps: Array) -> None:
        """Keep the comparison view at `offset_lps` from the red view."""
        self.unlink_views()
        self._offset_ras = offset_lps * RAS_FROM_LPS
        nodes = self._get_slice_nodes()
        self._observers = [(node, node.AddObserver(vtk.vtkCommand.ModifiedEvent, self._follow_view)) for node in nodes]
        self._follow_view(nodes[0])

    def unlink_views(self) -> None:
        for node, tag in self._observers:
            node.RemoveObserver(tag)
        self._observers = []

    def close_view(self) -> None:
        self.unlink_views()
        if self.volume is not None:
            self._set_minimum_widths(0)
        self.volume = None
        self._overrides.restore_properties()

    def _set_minimum_widths(self, width: int) -> None:
        """With 0, each slice view is at least as wide as its controller bar asks, which makes the views unequal."""
        manager = slicer.app.layoutManager()
        for name in ("Red", "Green", "Yellow", COMPARISON_VIEW) if manager else ():
            manager.sliceWidget(name).minimumWidth = width

    def _get_slice_nodes(self) -> list[slicer.vtkMRMLSliceNode]:
        return [slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceNode") for name in ("Red", COMPARISON_VIEW)]

    def _follow_view(self, leader: slicer.vtkMRMLSliceNode, *_: object) -> None:
        if self._is_following:
            return
        current, other = self._get_slice_nodes()
        follower, sign = (other, 1) if leader is current else (current, -1)
        self._is_following = True
        with slicer.util.NodeModify(follower):
            slice_to_ras = slicer.util.arrayFromVTKMatrix(leader.GetSliceToRAS())
            slice_to_ras[:3, 3] += sign * self._offset_ras
            slicer.util.updateVTKMatrixFromArray(follower.GetSliceToRAS(), slice_to_ras)
            follower.SetXYZOrigin(*leader.GetXYZOrigin())
            # The views are resized one after the other, and copying the zoom in between would apply it twice.
            if np.allclose(leader.GetDimensions(), follower.GetDimensions(), atol=2):
                follower.SetFieldOfView(*leader.GetFieldOfView()[:2], follower.GetFieldOfView()[2])
            follower.UpdateMatrices()
        self._is_following = False
