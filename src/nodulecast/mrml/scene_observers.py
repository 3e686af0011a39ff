"""Observers that a scene needs even if neither module is opened. Slicer imports this module as it starts."""

import slicer
import vtk

from nodulecast.mrml.display_overrides import restore_saved_overrides
from nodulecast.mrml.nodes import holds_suggestions, list_segmentations
from nodulecast.mrml.record_nodes import remove_orphaned_records


def add_scene_observers(scene: slicer.vtkMRMLScene) -> None:
    """Restore display properties when a scene is loaded, and remove a scan's record when the scan is deleted."""

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def on_node_removed(_scene: object, _event: str, node: slicer.vtkMRMLNode) -> None:
        if node.IsA("vtkMRMLVolumeNode") or node.IsA("vtkMRMLSegmentationNode"):
            remove_orphaned_records(scene)

    def on_scene_imported(*_: object) -> None:
        restore_saved_overrides(scene)
        for segmentation in filter(holds_suggestions, list_segmentations(scene)):
            if display := segmentation.GetDisplayNode():  # loading gives a visible one to a node that had none
                display.SetVisibility(False)
                display.SetVisibility2DFill(False)
        remove_orphaned_records(scene)

    scene.AddObserver(scene.NodeRemovedEvent, on_node_removed)
    scene.AddObserver(scene.EndImportEvent, on_scene_imported)
