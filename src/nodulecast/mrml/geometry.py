"""Conversion between `Volume` (LPS, array axes z, y, x) and VTK (RAS, matrices over i, j, k)."""

from itertools import product

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

from nodulecast.imaging.volume import Array, Volume, find_bounding_box

RAS_FROM_LPS = np.array([-1.0, -1.0, 1.0])
_LATTICE_SIZE = 9


def wrap_image(image: vtk.vtkImageData, ijk_to_ras: vtk.vtkMatrix4x4) -> Volume:
    """Make a `Volume` that shares the voxels of `image`."""
    matrix = slicer.util.arrayFromVTKMatrix(ijk_to_ras)
    scalars = image.GetPointData().GetScalars()
    array = numpy_support.vtk_to_numpy(scalars).reshape(image.GetDimensions()[::-1])
    origin_ras = (matrix @ [*image.GetExtent()[::2], 1])[:3]
    return Volume(array, origin_ras * RAS_FROM_LPS, matrix[:3, :3].T[::-1] * RAS_FROM_LPS)


def make_ijk_to_ras(volume: Volume) -> vtk.vtkMatrix4x4:
    matrix = np.eye(4)
    matrix[:3, :3] = (volume.axis_vectors * RAS_FROM_LPS)[::-1].T
    matrix[:3, 3] = volume.origin * RAS_FROM_LPS
    return slicer.util.vtkMatrixFromArray(matrix)


def make_image_data(array: Array) -> vtk.vtkImageData:
    """Copy a (z, y, x) or (z, y, x, component) array."""
    image = vtk.vtkImageData()
    image.SetDimensions(array.shape[2::-1])
    image.GetPointData().SetScalars(numpy_support.numpy_to_vtk(array.reshape(-1, *array.shape[3:]), deep=True))
    return image


def make_oriented_image(volume: Volume) -> slicer.vtkOrientedImageData:
    """Copy a volume with its geometry. A boolean mask becomes a labelmap of 0 and 1."""
    array = volume.array.astype(np.uint8) if volume.array.dtype == bool else volume.array
    image = slicer.vtkOrientedImageData()
    image.ShallowCopy(make_image_data(array))
    image.SetImageToWorldMatrix(make_ijk_to_ras(volume))
    return image


def make_surface(mask: Volume, max_divisions: int | None = None) -> vtk.vtkPolyData:
    """Make the smoothed surface of a boolean mask, in RAS. An empty mask gives an empty surface.

    Args:
        max_divisions: decimate the surface of a mask that has more voxels than this along an axis.
    """
    box = find_bounding_box(mask.array)
    if box is None:
        return vtk.vtkPolyData()
    mask = mask.crop(box)
    padded = Volume(np.pad(mask.array, 2).astype(np.float32), mask.to_points([-2, -2, -2]), mask.axis_vectors)
    contour = vtk.vtkFlyingEdges3D()
    contour.SetInputData(make_image_data(padded.array))
    contour.SetValue(0, 0.5)
    contour.ComputeScalarsOff()
    contour.ComputeNormalsOff()
    smoother = vtk.vtkWindowedSincPolyDataFilter()
    smoother.SetInputConnection(contour.GetOutputPort())
    smoother.SetPassBand(0.05)
    smoother.NormalizeCoordinatesOn()
    source = smoother
    if max_divisions and max(mask.shape) > max_divisions:
        source = vtk.vtkBinnedDecimation()
        source.SetInputConnection(smoother.GetOutputPort())
        source.SetNumberOfDivisions(*np.minimum(mask.shape[::-1], max_divisions).tolist())
        source.SetPointGenerationModeToBinAverages()
    ijk_to_ras = vtk.vtkTransform()
    ijk_to_ras.SetMatrix(make_ijk_to_ras(padded))
    transformer = vtk.vtkTransformFilter()
    transformer.SetInputConnection(source.GetOutputPort())
    transformer.SetTransform(ijk_to_ras)
    normals = vtk.vtkPolyDataNormals()
    normals.SetInputConnection(transformer.GetOutputPort())
    normals.SplittingOff()
    # One `Update` for each filter, so that a worker thread releases the interpreter lock between them.
    for algorithm in (contour, smoother, normals):
        algorithm.Update()
    return normals.GetOutput()


def get_transform_stamp(node: slicer.vtkMRMLTransformableNode) -> tuple[object, ...]:
    """Get a value that changes whenever the transform from `node` to the world changes."""
    parent = node.GetParentTransformNode()
    return (parent, parent.GetTransformToWorldMTime()) if parent else ()


def transform_to_world(
    node: slicer.vtkMRMLTransformableNode,
    image: vtk.vtkImageData,
    ijk_to_ras: vtk.vtkMatrix4x4,
    *,
    background_hu: float | None = None,
) -> Volume:
    """Apply the parent transforms of `node` to `image`. Only a non-linear transform copies the voxels.

    Args:
        background_hu: for a CT, the value outside the image; None for a labelmap, which is not interpolated.
    """
    parent = node.GetParentTransformNode()
    if parent is None:
        return wrap_image(image, ijk_to_ras)
    if parent.IsTransformToWorldLinear():
        ijk_to_world = vtk.vtkMatrix4x4()
        parent.GetMatrixTransformToWorld(ijk_to_world)
        vtk.vtkMatrix4x4.Multiply4x4(ijk_to_world, ijk_to_ras, ijk_to_world)
        return wrap_image(image, ijk_to_world)

    local, warp = wrap_image(image, ijk_to_ras), vtk.vtkGeneralTransform()
    parent.GetTransformToWorld(warp)
    # A warp can bulge between the corners, so the output's extent comes from a lattice of points.
    lattice = list(product(*(np.linspace(-0.5, size - 0.5, _LATTICE_SIZE) for size in local.shape)))
    warped_ras = np.array([warp.TransformPoint(point) for point in local.to_points(lattice) * RAS_FROM_LPS])
    warped_indices = local.to_indices(warped_ras * RAS_FROM_LPS)
    first_index, last_index = np.ceil(warped_indices.min(axis=0)), np.floor(warped_indices.max(axis=0))
    size = np.maximum(last_index - first_index + 1, 1).astype(int)
    output_to_ras = make_ijk_to_ras(Volume(local.array, local.to_points(first_index), local.axis_vectors))

    output_to_input = vtk.vtkGeneralTransform()
    output_to_input.Concatenate(ijk_to_ras)
    output_to_input.Inverse()
    output_to_input.Concatenate(warp.GetInverse())
    output_to_input.Concatenate(output_to_ras)
    voxels = vtk.vtkImageData()
    voxels.SetExtent(image.GetExtent())
    voxels.GetPointData().SetScalars(image.GetPointData().GetScalars())
    reslice = vtk.vtkImageReslice()
    reslice.SetInputData(voxels)
    reslice.SetResliceTransform(output_to_input)
    reslice.SetOutputOrigin(0, 0, 0)
    reslice.SetOutputExtent(0, size[2] - 1, 0, size[1] - 1, 0, size[0] - 1)
    if background_hu is not None:
        reslice.SetInterpolationModeToLinear()
        reslice.SetBackgroundLevel(background_hu)
    reslice.Update()
    return wrap_image(reslice.GetOutput(), output_to_ras)
