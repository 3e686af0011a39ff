"""Reading a segment's mask in world space, whatever its representation, without changing the segment."""

from dataclasses import dataclass
from functools import cached_property

import slicer
import vtk
from scipy import ndimage

from nodulecast.errors import EmptySegmentError, InputError
from nodulecast.imaging.provenance import refuse_forecast
from nodulecast.imaging.volume import Box, Volume, find_bounding_box
from nodulecast.io.seg_nrrd import TRACKING_UID_TAG
from nodulecast.mrml.geometry import get_transform_stamp, transform_to_world
from nodulecast.mrml.nodes import SegmentationNode, VolumeNode, is_forecast
from nodulecast.mrml.volumes import get_ijk_to_ras

LABELMAP = slicer.vtkSegmentationConverter.GetSegmentationBinaryLabelmapRepresentationName()


@dataclass(frozen=True)
class SegmentReference:
    """A segment of a segmentation node."""

    segmentation: SegmentationNode
    segment_id: str

    @property
    def exists(self) -> bool:
        """False once the segment is deleted."""
        return self.get_segment() is not None

    def get_segment(self) -> slicer.vtkSegment:
        return self.segmentation.GetSegmentation().GetSegment(self.segment_id)


class LabelLayer:
    """A labelmap in world space, which several segments may share. It calls no VTK, so any thread may use it."""

    def __init__(self, labels: Volume) -> None:
        self._labels = labels

    def extract_mask(self, label_value: int) -> Volume | None:
        """Copy the voxels of `label_value` as a cropped boolean mask; None if there are none."""
        labels, boxes = self._cropped_labels_and_boxes
        box = boxes[label_value - 1] if 0 < label_value <= len(boxes) else None
        if box is None:
            return None
        cropped = labels.crop(box)
        return cropped.with_array(cropped.array == label_value)

    @cached_property
    def _cropped_labels_and_boxes(self) -> tuple[Volume, list[Box | None]]:
        box = find_bounding_box(self._labels.array)
        if box is None:
            return self._labels, []
        labels = self._labels.crop(box)
        integers = labels.array if labels.array.dtype.kind in "iu" else labels.array.astype(int)
        return labels, ndimage.find_objects(integers)


def find_segment(segmentation: slicer.vtkMRMLNode | None, id_or_name: str) -> SegmentReference:
    """Find a segment by its ID, else by its name.

    Raises:
        InputError: `segmentation` is not a segmentation, is a forecast, or has no such segment.
    """
    if not isinstance(segmentation, slicer.vtkMRMLSegmentationNode):
        raise InputError("No segmentation is selected; segment the nodule, or load its segmentation.")
    refuse_forecast("segmentation", is_forecast=is_forecast(segmentation))
    segments = segmentation.GetSegmentation()
    segment_id = id_or_name if segments.GetSegment(id_or_name) else segments.GetSegmentIdBySegmentName(id_or_name)
    if not segment_id:
        raise InputError(f"'{segmentation.GetName()}' has no segment '{id_or_name}'; give a segment's ID or name.")
    return SegmentReference(segmentation, segment_id)


def list_segments(segmentation: SegmentationNode) -> list[SegmentReference]:
    return [SegmentReference(segmentation, segment_id) for segment_id in segmentation.GetSegmentation().GetSegmentIDs()]


def get_layer_stamp(reference: SegmentReference) -> tuple[object, ...]:
    """Get a value that changes whenever the result of `read_layer` changes. Segments of one layer share it."""
    source_name = reference.segmentation.GetSegmentation().GetSourceRepresentationName()
    source = reference.get_segment().GetRepresentation(source_name)
    # VTK's modification times are unique across objects.
    return reference.segmentation, source.GetMTime() if source else None, get_transform_stamp(reference.segmentation)


def read_layer(reference: SegmentReference, volume: VolumeNode) -> LabelLayer | None:
    """Read the labelmap that holds a segment; None if it is empty. A surface is rasterised on the grid of `volume`.

    Raises:
        InputError: the segment's representation cannot be converted to a labelmap.
    """
    is_labelmap = reference.segmentation.GetSegmentation().GetSourceRepresentationName() == LABELMAP
    segment = reference.get_segment() if is_labelmap else _rasterise_segment(reference, volume)
    labelmap = segment.GetRepresentation(LABELMAP)
    if not labelmap or labelmap.IsEmpty():
        return None
    ijk_to_ras = vtk.vtkMatrix4x4()
    labelmap.GetImageToWorldMatrix(ijk_to_ras)
    return LabelLayer(transform_to_world(reference.segmentation, labelmap, ijk_to_ras))


def get_label_value(reference: SegmentReference) -> int:
    """Get the segment's value in the result of `read_layer`."""
    is_labelmap = reference.segmentation.GetSegmentation().GetSourceRepresentationName() == LABELMAP
    return int(reference.get_segment().GetLabelValue()) if is_labelmap else 1


def get_tracking_uid(reference: SegmentReference) -> str | None:
    """Get the track ID of a segment that was loaded from a report's .seg.nrrd."""
    value = vtk.reference("")
    reference.get_segment().GetTag(TRACKING_UID_TAG, value)
    return str(value) or None


def read_mask(reference: SegmentReference, volume: VolumeNode) -> Volume:
    """Copy a segment as a cropped boolean mask.

    Raises:
        EmptySegmentError: the segment has no voxel.
    """
    layer = read_layer(reference, volume)
    mask = layer.extract_mask(get_label_value(reference)) if layer else None
    if mask is None:
        raise EmptySegmentError
    return mask


def _rasterise_segment(reference: SegmentReference, volume: VolumeNode) -> slicer.vtkSegment:
    """Copy a surface or contour segment, and give the copy a labelmap on the grid of `volume`."""
    copy = slicer.vtkSegment()
    copy.DeepCopy(reference.get_segment())
    copy.RemoveRepresentation(LABELMAP)
    copy.SetLabelValue(1)
    segments = slicer.vtkSegmentation()
    segments.SetSourceRepresentationName(reference.segmentation.GetSegmentation().GetSourceRepresentationName())
    segments.AddSegment(copy)
    converter = slicer.vtkSegmentationConverter
    geometry = converter.SerializeImageGeometry(get_ijk_to_ras(volume), volume.GetImageData())
    segments.SetConversionParameter(converter.GetReferenceImageGeometryParameterName(), geometry)
    if not segments.CreateRepresentation(LABELMAP):
        raise InputError("The segment cannot be converted to voxels; create its binary labelmap in Segmentations.")
    return copy
