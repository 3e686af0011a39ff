"""Adding, replacing and moving segments."""

import numpy as np
import slicer
import vtk
from scipy import ndimage

from nodulecast.errors import InputError
from nodulecast.imaging.volume import Volume, find_bounding_box
from nodulecast.mrml.geometry import make_oriented_image
from nodulecast.mrml.nodes import (
    SUGGESTIONS_TAG,
    SegmentationNode,
    VolumeNode,
    get_reference_volume,
    list_segmentations,
)
from nodulecast.mrml.segment_reading import LABELMAP, SegmentReference
from nodulecast.mrml.volumes import get_ijk_to_ras

Colour = tuple[int, int, int]
NODULE_COLOUR = (80, 220, 120)
SUGGESTION_COLOUR = (255, 235, 60)
_NODULES_TAG = "NoduleCast.Nodules"
_SegmentationsLogic = slicer.vtkSlicerSegmentationsModuleLogic


def ensure_nodule_segmentation(volume: VolumeNode) -> SegmentationNode:
    """Get or add the segmentation of `volume` that receives accepted nodules."""
    segmentation = _ensure_segmentation(volume, _NODULES_TAG, "Nodules")
    if segmentation.GetDisplayNode() is None:
        segmentation.CreateDefaultDisplayNodes()
        segmentation.GetDisplayNode().SetVisibility2DFill(False)
    return segmentation


def ensure_suggestion_segmentation(volume: VolumeNode) -> SegmentationNode:
    """Get or add the segmentation of `volume` that receives detections and matches.

    It gets a display node only when a module shows it: each slice view takes time quadratic in the number of
    segments for every display node, hidden or not.
    """
    return _ensure_segmentation(volume, SUGGESTIONS_TAG, f"NoduleCast results on {volume.GetName()}")


def add_hidden_display_node(scene: slicer.vtkMRMLScene) -> slicer.vtkMRMLSegmentationDisplayNode:
    """Add a display node for suggestions, which the caller attaches."""
    display = scene.AddNewNodeByClass("vtkMRMLSegmentationDisplayNode")
    display.SetVisibility(False)
    display.SetVisibility2DFill(False)
    return display


def add_segment(segmentation: SegmentationNode, mask: Volume, name: str, colour: Colour) -> SegmentReference:
    """Add a boolean mask, given in world space, as a segment with a labelmap layer of its own."""
    segment = slicer.vtkSegment()
    segment.SetName(name)
    segment.SetColor(np.divide(colour, 255))
    segment.AddRepresentation(LABELMAP, make_labelmap(segmentation, mask))
    segment_id = segmentation.GetSegmentation().GenerateUniqueSegmentID()
    segmentation.GetSegmentation().AddSegment(segment, segment_id)
    return SegmentReference(segmentation, segment_id)


def set_segment_mask(reference: SegmentReference, mask: Volume) -> None:
    """Replace a segment's voxels. Other segments do not change, even where `mask` overlaps them.

    Raises:
        InputError: the segment is stored as a surface or as contours.
    """
    set_labelmap(reference, make_labelmap(reference.segmentation, mask))


def replace_segment_part(reference: SegmentReference, old_part: Volume, new_part: Volume) -> None:
    """Replace one nodule of a segment that holds several."""
    _separate_layer(reference)
    # The margin also erases voxels that lie outside `old_part` because the segment has a finer grid than the CT.
    erased = ndimage.binary_dilation(np.pad(old_part.array, 1), np.ones((3, 3, 3), bool))
    eraser = make_labelmap(reference.segmentation, Volume(erased, old_part.to_points([-1] * 3), old_part.axis_vectors))
    inverter = vtk.vtkImageThreshold()
    inverter.SetInputData(eraser)
    inverter.ThresholdByLower(0)
    inverter.SetInValue(1)
    inverter.SetOutValue(0)
    inverter.Update()
    eraser.GetPointData().SetScalars(inverter.GetOutput().GetPointData().GetScalars())
    for labelmap, mode in (
        (eraser, _SegmentationsLogic.MODE_MERGE_MIN),
        (make_labelmap(reference.segmentation, new_part), _SegmentationsLogic.MODE_MERGE_MAX),
    ):
        _SegmentationsLogic.SetBinaryLabelmapToSegment(labelmap, reference.segmentation, reference.segment_id, mode)


def copy_labelmap(reference: SegmentReference) -> slicer.vtkOrientedImageData:
    """Copy a segment's voxels on their own grid, for `set_labelmap`."""
    _separate_layer(reference)
    labelmap = slicer.vtkOrientedImageData()
    labelmap.DeepCopy(reference.get_segment().GetRepresentation(LABELMAP))
    return labelmap


def set_labelmap(reference: SegmentReference, labelmap: slicer.vtkOrientedImageData) -> None:
    _separate_layer(reference)
    _SegmentationsLogic.SetBinaryLabelmapToSegment(labelmap, reference.segmentation, reference.segment_id)


def remove_segment(reference: SegmentReference) -> None:
    reference.segmentation.GetSegmentation().RemoveSegment(reference.segment_id)


def make_labelmap(segmentation: SegmentationNode, mask: Volume) -> slicer.vtkOrientedImageData:
    """Convert a world-space mask to the coordinates of `segmentation` and to the grid of its reference volume."""
    box = find_bounding_box(mask.array)
    labelmap = make_oriented_image(mask.crop(box) if box else mask)
    resampler = slicer.vtkOrientedImageDataResample
    if parent := segmentation.GetParentTransformNode():
        from_world = vtk.vtkGeneralTransform()
        parent.GetTransformFromWorld(from_world)
        resampler.TransformOrientedImage(labelmap, from_world)
    volume = get_reference_volume(segmentation)
    if volume is None or volume.GetParentTransformNode() is not parent:
        return labelmap
    resampled = slicer.vtkOrientedImageData()
    resampler.ResampleOrientedImageToReferenceGeometry(labelmap, get_ijk_to_ras(volume), resampled)
    return resampled


def _separate_layer(reference: SegmentReference) -> None:
    segments = reference.segmentation.GetSegmentation()
    if segments.GetSourceRepresentationName() != LABELMAP:
        raise InputError("The segment is not stored as voxels; open it in the Segment Editor, which converts it.")
    segments.SeparateSegmentLabelmap(reference.segment_id)


def _ensure_segmentation(volume: VolumeNode, tag: str, name: str) -> SegmentationNode:
    scene = volume.GetScene()
    for node in list_segmentations(scene):
        if node.GetAttribute(tag) and get_reference_volume(node) is volume:
            return node
    node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode", scene.GenerateUniqueName(name))
    node.SetAttribute(tag, "true")
    node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    return node
