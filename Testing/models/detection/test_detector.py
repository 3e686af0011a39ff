import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
import torch
from scipy import ndimage

import nodulecast as nc
from nodulecast.errors import NothingFoundError
from nodulecast.imaging.phantom import make_chest_phantom
from nodulecast.imaging.volume import Volume, compute_dice
from nodulecast.models.detection import detector
from nodulecast.models.detection.detector import detect_nodules, find_nodules, is_nodule_at
from nodulecast.models.detection.sampling import VolumeStore
from nodulecast.models.registry import write_weights
from nodulecast.models.tensors import to_array, to_tensor
from support import make_images, make_lung_volume
from support_detection import draw_ball, make_whole_chest
from support_segmentation import add_opacity, make_ball


def compute_centroid(mask):
    return mask.to_points(np.argwhere(mask.array).mean(axis=0))


def compute_distance_mm(detection, point_lps):
    return np.linalg.norm(np.subtract(detection.point_lps, point_lps))


def test_phantom_nodule_is_the_only_confident_detection_and_its_mask_is_on_the_ct_grid():
    ct, expected_mask = make_chest_phantom()
    image = ct.to_image()
    (detection,) = nc.detect_nodules(image, 0.9)
    assert compute_distance_mm(detection, compute_centroid(expected_mask)) < 2
    assert (detection.mask.GetSize(), detection.mask.GetOrigin()) == (image.GetSize(), image.GetOrigin())
    assert compute_dice(sitk.GetArrayFromImage(detection.mask) > 0, expected_mask.array) > 0.7


@pytest.mark.parametrize(
    "options",
    [
        {"diameter": 5},
        {"diameter": 28, "size_mm": 80},
        {"diameter": 12, "hu": -550},
        {"wall": True},
        {"size_mm": 24},
        {"spacing": (5, 0.9, 0.9), "diameter": 12},
        {"spacing": (0.5, 0.5, 0.5), "size_mm": 40},
    ],
)
def test_nodule_is_found_in_a_crop(options):
    ct, mask = make_lung_volume(**options)
    assert compute_distance_mm(find_nodules(ct)[0], compute_centroid(mask)) < 3


@pytest.mark.parametrize("diameter_mm", [18, 24, 30, 40, 60])
def test_a_mass_is_found_once_and_does_not_hide_its_satellite(diameter_mm):
    ct, _ = make_lung_volume(diameter=diameter_mm, size_mm=diameter_mm + 60)
    satellite_lps = (diameter_mm / 2 + 12, 0, 0)
    ct = add_opacity(ct, make_ball(ct, satellite_lps, 8), 890)
    detections = find_nodules(ct)
    assert sum(compute_distance_mm(found, (0, 0, 0)) < diameter_mm / 2 + 2 for found in detections) == 1
    assert min(compute_distance_mm(found, satellite_lps) for found in detections) < 3


def test_nodule_is_found_in_a_slab_of_its_own_slices():
    ct, mask = make_lung_volume(centre=(0, 8, -5))
    first, last = np.flatnonzero(mask.array.any(axis=(1, 2)))[[0, -1]]
    slab = ct.crop(np.s_[first : last + 1, 0 : ct.shape[1], 0 : ct.shape[2]])
    assert compute_distance_mm(find_nodules(slab)[0], compute_centroid(mask)) < 3


def test_storage_order_and_pixel_type_do_not_change_the_result():
    ct, _ = make_images(centre=(6, -9, 4))
    expected = detect_nodules(ct)[0]
    detection = detect_nodules(sitk.Cast(sitk.DICOMOrient(ct, "ASR"), sitk.sitkFloat64))[0]
    assert detection.point_lps == pytest.approx(expected.point_lps, abs=1e-3)
    assert detection.confidence == pytest.approx(expected.confidence, abs=1e-3)
    assert sitk.GetArrayFromImage(sitk.DICOMOrient(detection.mask, "LPS")).tolist() == (
        sitk.GetArrayFromImage(expected.mask).tolist()
    )


def test_long_scan_gives_each_nodule_once_most_confident_first():
    """The nodules lie on both sides of a chunk boundary at 140 mm, and on it."""
    noise = np.random.default_rng(0).normal(-860, 20, (240, 40, 40))
    ct, centres_z = Volume.from_axial_array(noise, (1.25, 1, 1)), [40, 140, 250]
    for centre_z in centres_z:
        ct = draw_ball(ct, (20, 20, centre_z), 4.5)
    fractions = []
    detections = find_nodules(
        ct.with_array(ndimage.gaussian_filter(ct.array, 0.6)), progress=lambda _, fraction: fractions.append(fraction)
    )
    assert sorted(detection.point_lps[2] for detection in detections) == pytest.approx(centres_z, abs=2)
    confidences = [detection.confidence for detection in detections]
    assert confidences == sorted(confidences, reverse=True)
    assert fractions == sorted(fractions) and fractions[-1] == 1


def test_min_confidence_filters_detections():
    ct, _ = make_images()
    confidence = detect_nodules(ct, 0)[0].confidence
    assert len(detect_nodules(ct, confidence)) == 1
    assert detect_nodules(ct, (confidence + 1) / 2) == []


def test_region_is_a_sphere_where_segmentation_finds_nothing(monkeypatch):
    def raise_nothing_found(*_arguments, **_options):
        raise NothingFoundError

    monkeypatch.setattr(detector, "segment_at_point", raise_nothing_found)
    ct, mask = make_lung_volume()
    assert compute_dice(sitk.GetArrayFromImage(find_nodules(ct)[0].mask) > 0, mask.array) > 0.5


def test_a_nodule_is_told_from_a_vessel():
    ct, nodule_mask = make_lung_volume(centre=(0, -10, 0))
    z, y, x = np.moveaxis(ct.to_points(np.moveaxis(np.indices(ct.shape), 0, -1))[..., ::-1], -1, 0)
    vessel = np.hypot(y - 12, x - 0.3 * z) < 3
    ct = ct.with_array(ct.array + ndimage.gaussian_filter(vessel * (30.0 - ct.array), 0.6))
    assert is_nodule_at(ct, nodule_mask)
    assert not is_nodule_at(ct, ct.with_array(vessel & (np.abs(z) < 4)))


@pytest.mark.parametrize("min_confidence", [-0.1, 50, float("nan"), "high"])
def test_invalid_min_confidence_is_refused(min_confidence):
    with pytest.raises(nc.InputError, match="min_confidence"):
        detect_nodules(make_images()[0], min_confidence)


def test_images_that_are_not_a_chest_ct_are_refused():
    ct, _ = make_lung_volume()
    with pytest.raises(nc.InputError, match="Hounsfield"):
        find_nodules(ct.with_array(ct.array + 1024))
    with pytest.raises(nc.InputError, match="spacing is in mm"):
        find_nodules(Volume.from_axial_array(ct.array, ct.spacing * 1000))
    with pytest.raises(nc.InputError, match="No lung"):
        find_nodules(make_whole_chest().crop(np.s_[0:5, 0:111, 0:121]))


def test_damaged_weights_are_refused(tmp_path):
    write_weights(tmp_path, "detection", {"other": np.zeros(1)})
    with pytest.raises(nc.InputError, match="damaged"):
        detect_nodules(make_images()[0], weights=tmp_path)


def test_volume_store_equals_scipy_interpolation():
    random = np.random.default_rng(0)
    arrays = [random.integers(0, 97, shape, np.uint8) for shape in ((5, 6, 7), (1, 9, 4))]
    spacings_mm = np.array([(2.5, 1, 1), (3, 1.2, 0.9)])
    indices = random.uniform(-1, 6, (2, 3, 500))
    store = VolumeStore(arrays, spacings_mm, torch.device("cpu"))
    values, is_inside = map(to_array, store.sample_points(torch.arange(2), to_tensor(indices * spacings_mm[..., None])))
    for index, array in enumerate(arrays):
        expected = ndimage.map_coordinates(array.astype(float), indices[index], order=1, mode="nearest")
        assert values[index] == pytest.approx(expected, abs=1e-3)
        is_expected_inside = (indices[index].T >= -0.5) & (np.subtract(array.shape, 0.5) >= indices[index].T)
        assert np.array_equal(is_inside[index], is_expected_inside.all(axis=1))


def test_all_nodules_of_an_unseen_patient_are_found(data, scans):
    scan_directory = next(path for path in scans.iterdir() if "0003" in path.name)
    nodules = pd.read_csv(data / "external" / "scan_nodules.csv").query("scan == 'LIDC-IDRI-0003'")
    detections = nc.detect_nodules(nc.read_scan(scan_directory).image)
    assert len(nodules) == 4
    ignored_points_lps = pd.read_csv(data / "external" / "ignored_marks.csv").query("scan == 'LIDC-IDRI-0003'")
    ignored_points_lps = ignored_points_lps[["x_lps", "y_lps", "z_lps"]].to_numpy()
    is_counted = [min(compute_distance_mm(found, point) for point in ignored_points_lps) > 5 for found in detections]
    assert sum(is_counted) - len(nodules) <= 7
    for nodule in nodules.itertuples():
        centre_lps = (nodule.x_lps, nodule.y_lps, nodule.z_lps)
        assert min(compute_distance_mm(detection, centre_lps) for detection in detections) < nodule.long_axis_mm / 2
