import numpy as np
import pytest
import slicer
import vtk
from scipy.spatial import KDTree
from vtk.util import numpy_support

import nodulecast as nc
from nodulecast.io import read_segments
from nodulecast.mrml.geometry import make_surface
from nodulecast.mrml.scene_assessment import assess_segment
from nodulecast.mrml.segment_reading import find_segment, read_mask
from nodulecast.mrml.segment_writing import set_segment_mask
from nodulecast.mrml.volumes import add_volume, read_ct
from support import get_score_values, make_lung_volume
from support_scene import add_segmentation

CT, MASK = make_lung_volume()


@pytest.fixture
def nodes(scene):
    volume = add_volume(scene, CT, "CT")
    return volume, add_segmentation(scene, {"Nodule": MASK}, volume)


def add_translation(scene, *, is_linear):
    transform = vtk.vtkTransform()
    transform.Translate(-30, 0, 12.5)
    if not is_linear:
        source, target, transform = vtk.vtkPoints(), vtk.vtkPoints(), vtk.vtkThinPlateSplineTransform()
        for corner in CT.get_corners():
            source.InsertNextPoint(corner)
            target.InsertNextPoint(np.add(corner, (-30, 0, 12.5)))
        transform.SetSourceLandmarks(source)
        transform.SetTargetLandmarks(target)
    node = scene.AddNewNodeByClass("vtkMRMLTransformNode")
    node.SetAndObserveTransformToParent(transform)
    return node


def test_the_scene_gives_the_engines_numbers_without_a_copy_or_a_change(scene, nodes, nodule):
    state = scene.GetNumberOfNodes(), [node.GetMTime() for node in nodes]
    assessed = assess_segment(*nodes, "Nodule")
    assert get_score_values(assessed.scores) == pytest.approx(get_score_values(nc.score(nodule)))
    assert assessed.measurements == nc.measure(nodule)
    assert np.shares_memory(read_ct(nodes[0]).array, slicer.util.arrayFromVolume(nodes[0]))
    assert (scene.GetNumberOfNodes(), [node.GetMTime() for node in nodes]) == state


@pytest.mark.parametrize("is_linear", [True, False])
def test_parent_transforms_apply_to_reading_and_writing(scene, nodes, nodule, is_linear):
    transform = add_translation(scene, is_linear=is_linear)
    for node in nodes:
        node.SetAndObserveTransformNodeID(transform.GetID())
    segment = find_segment(nodes[1], "Nodule")
    for _ in range(2):
        moved = assess_segment(*nodes, "Nodule")
        assert moved.nodule.centre_lps - nodule.centre_lps == pytest.approx((30, 0, 12.5), abs=0.05)
        assert moved.measurements.mass_mg == pytest.approx(nc.measure(nodule).mass_mg, rel=0.01)
        set_segment_mask(segment, read_mask(segment, nodes[0]))


def test_a_named_segment_is_assessed_though_another_one_contains_it(scene, nodes, nodule):
    add_segmentation(scene, {"Second reader": make_lung_volume(10)[1]}, nodes[0])
    assert assess_segment(*nodes, "Nodule").measurements == nc.measure(nodule)


def test_a_transform_on_the_ct_alone_is_refused(scene, nodes):
    nodes[0].SetAndObserveTransformNodeID(add_translation(scene, is_linear=True).GetID())
    with pytest.raises(nc.InputError, match="outside the scan"):
        assess_segment(*nodes, "Nodule")


def test_segments_that_share_a_layer_or_overlap_are_read_and_written_separately(scene, tmp_path):
    volume, shifts = add_volume(scene, CT, "CT"), (0, 20, 3)
    masks = {f"Rund ü {shift}": MASK.with_array(np.roll(MASK.array, shift, axis=2)) for shift in shifts}
    segmentation = add_segmentation(scene, masks, volume)
    segmentation.GetSegmentation().CollapseBinaryLabelmaps(False)
    assert segmentation.GetSegmentation().GetNumberOfLayers() == 2
    masks["Rund ü 0"] = MASK.with_array(np.roll(MASK.array, 17, axis=2))
    set_segment_mask(find_segment(segmentation, "Rund ü 0"), masks["Rund ü 0"])
    storage = slicer.vtkMRMLSegmentationStorageNode()
    storage.SetFileName(str(tmp_path / "saved.seg.nrrd"))
    assert storage.WriteData(segmentation)
    for saved in read_segments(tmp_path / "saved.seg.nrrd"):
        expected = masks.pop(saved.name)
        for mask in (saved.mask, read_mask(find_segment(segmentation, saved.name), volume)):
            assert np.array_equal(mask.resample_onto(expected, 0).array > 0.5, expected.array)
    assert not masks


def test_a_surface_is_converted_on_a_copy(scene, nodes, nodule):
    segmentation = scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    segmentation.SetSourceRepresentationToClosedSurface()
    segment_id = segmentation.AddSegmentFromClosedSurfaceRepresentation(make_surface(MASK), "Surface")
    volume_mm3 = assess_segment(nodes[0], segmentation, segment_id).measurements.volume_mm3
    assert volume_mm3 == pytest.approx(nodule.volume_mm3, rel=0.1)
    assert not segmentation.GetSegmentation().ContainsRepresentation("Binary labelmap")


def test_bad_input_is_refused_with_its_cause(scene, nodes):
    volume, segmentation = nodes
    empty_id = segmentation.GetSegmentation().AddEmptySegment()
    two_nodules = add_segmentation(scene, {"Two": MASK.with_array(MASK.array | np.roll(MASK.array, 28, axis=2))})
    for arguments, cause in [
        ((volume, segmentation, empty_id), "empty"),
        ((volume, segmentation, "x"), "no segment 'x'"),
        ((volume, two_nodules, "Two"), "2 separate nodules"),
        ((None, segmentation, "Nodule"), "No CT"),
        ((volume, None, "Nodule"), "No segmentation"),
    ]:
        with pytest.raises(nc.InputError, match=cause):
            assess_segment(*arguments)


def test_a_decimated_surface_stays_on_its_mask():
    mask = make_lung_volume(40, size_mm=60, spacing=(0.6, 0.6, 0.6))[1]
    full, decimated = make_surface(mask), make_surface(mask, max_divisions=30)
    assert decimated.GetNumberOfCells() < full.GetNumberOfCells() / 3
    full_points, points = (numpy_support.vtk_to_numpy(surface.GetPoints().GetData()) for surface in (full, decimated))
    assert KDTree(full_points).query(points)[0].max() < 0.6
