from functools import cache

import numpy as np
import pytest

import nodulecast as nc
from nodulecast.imaging.phantom import make_chest_phantom
from nodulecast.imaging.volume import Volume
from nodulecast.io import read_scan, read_segments
from nodulecast.tracking.registration import align_nodules
from nodulecast.tracking.scan_pair import ScanPair
from nodulecast.training.rescanning import Rescan
from support import make_lung_volume

BLOCK = {"size_mm": 72, "spacing": (1.5, 1.2, 1.2)}
CT, MASK = make_lung_volume(**BLOCK)
NODULE = nc.Nodule.from_volumes(CT, MASK)
TABLE_SHIFT = np.array([20, -90, 1300])
get_chest_phantom = cache(make_chest_phantom)


def shift_table(volume):
    return Volume(volume.array, volume.origin + TABLE_SHIFT, volume.axis_vectors)


def compute_distance_mm(point, other_point):
    return np.linalg.norm(np.subtract(point, other_point))


def insert_ball(ct, point_lps, diameter_mm, hu=30):
    points = ct.to_points(np.moveaxis(np.indices(ct.shape), 0, -1))
    mask = np.linalg.norm(points - point_lps, axis=-1) <= diameter_mm / 2
    return ct.with_array(np.where(mask, np.maximum(ct.array, hu), ct.array)), ct.with_array(mask)


def make_ball_nodule(ct, point_lps):
    return nc.Nodule.from_volumes(*insert_ball(ct.crop(ct.get_box_around(ct.to_indices(point_lps), 20)), point_lps, 8))


def test_match_points_recovers_a_deformation_of_a_chest():
    ct, _ = get_chest_phantom()
    rescan = Rescan(ct, 2.5, np.random.default_rng(0))
    points = np.array([(-78, 22, 0), (-60, -10, 10), (70, 25, -8)])
    matches = nc.match_points(ct.to_image(), rescan.ct.to_image(), points)
    for point, match in zip(points, matches, strict=True):
        assert match.is_confident
        assert compute_distance_mm(match.point_lps, rescan.map_point(point)) < 2


@pytest.mark.parametrize("points", [[(0, 0, 500)], (1, 2, 3), [(0, np.nan, 0)], None])
def test_match_points_refuses_invalid_points(points):
    with pytest.raises(nc.InputError, match="LPS"):
        nc.match_points(CT.to_image(), CT.to_image(), points)


@pytest.mark.parametrize(
    "box",
    [np.s_[0:48, 0:60, 0:60], np.s_[17:31, 0:60, 0:60], np.s_[8:40, 12:52, 5:45]],
    ids=["whole", "slab", "crop"],
)
def test_part_of_a_scan_is_matched_in_both_directions(box):
    pair = ScanPair(CT, shift_table(make_lung_volume(6, **BLOCK)[0].crop(box)))
    forward = pair.match_point(NODULE.centre_lps, radius_mm=NODULE.radius_mm)
    backward = pair.match_point(NODULE.centre_lps + TABLE_SHIFT, radius_mm=NODULE.radius_mm, reverse=True)
    assert forward.is_confident and backward.is_confident
    assert compute_distance_mm(forward.point_lps, NODULE.centre_lps + TABLE_SHIFT) < 1
    assert compute_distance_mm(backward.point_lps, NODULE.centre_lps) < 1


def test_storage_orientation_does_not_change_the_match():
    flipped = Volume(
        CT.array[::-1].transpose(2, 0, 1), CT.to_points((47, 0, 0)), CT.axis_vectors[[2, 0, 1]] * [[1], [-1], [1]]
    )
    match = ScanPair(CT, shift_table(flipped)).match_point((5, -8, 3))
    assert match.is_confident
    assert compute_distance_mm(match.point_lps, TABLE_SHIFT + np.array([5, -8, 3])) < 0.5


@pytest.mark.parametrize(
    "other_ct",
    [
        make_lung_volume(seed=9, **BLOCK)[0],
        CT.with_array(CT.array[:, :, ::-1]),
        CT.with_array(np.full(CT.shape, 40, np.int16)),
        CT.crop(np.s_[24:25, 0:60, 0:60]),
        make_lung_volume(seed=9, **BLOCK)[0].crop(np.s_[20:29, 0:60, 0:60]),
    ],
    ids=["another patient", "mirrored", "no lung", "one slice", "slab of another patient"],
)
def test_failed_registration_gives_no_position(other_ct):
    pair = ScanPair(CT, other_ct)
    match = pair.match_point(NODULE.centre_lps)
    assert not match.is_confident and np.isnan(match.point_lps).all()
    assert not pair.estimate_position(NODULE.centre_lps).is_reliable
    assert pair.match_nodule(NODULE).outcome == "unsure"


@pytest.mark.parametrize("slice_count", [18, 24], ids=["before the nodule", "within the nodule"])
def test_scan_that_stops_short_is_unsure(slice_count):
    pair = ScanPair(CT, CT.crop(np.s_[0:slice_count, 0:60, 0:60]))
    assert pair.is_registered
    assert pair.match_nodule(NODULE).outcome == "unsure"


@pytest.mark.parametrize(("diameter_mm", "prior_diameter_mm"), [(9, 6), (6, 12), (32, 20)])
def test_changed_nodule_is_found_at_another_table_position(diameter_mm, prior_diameter_mm):
    ct, mask = make_lung_volume(diameter_mm, **BLOCK)
    prior, prior_mask = make_lung_volume(prior_diameter_mm, **BLOCK)
    match = ScanPair(ct, shift_table(prior)).match_nodule(nc.Nodule.from_volumes(ct, mask))
    assert match.outcome == "found"
    assert match.mask.array.sum() == pytest.approx(prior_mask.array.sum(), rel=0.5)


def test_new_nodule_is_absent():
    assert ScanPair(CT, shift_table(make_lung_volume(hu=-860, **BLOCK)[0])).match_nodule(NODULE).outcome == "absent"


@pytest.mark.parametrize(("diameter_mm", "hu"), [(3, 30), (9, -740)], ids=["tiny", "faint"])
def test_subtle_prior_opacity_is_never_absent(diameter_mm, hu):
    prior, _ = make_lung_volume(diameter_mm, hu=hu, **BLOCK)
    assert ScanPair(CT, prior).match_nodule(NODULE).outcome != "absent"


@pytest.mark.parametrize("vessel_diameter_mm", [2.5, 4])
def test_new_nodule_on_a_vessel_is_not_matched_to_the_vessel(vessel_diameter_mm):
    lung, _ = make_lung_volume(hu=-860, **BLOCK)
    points = lung.to_points(np.moveaxis(np.indices(lung.shape), 0, -1))
    prior = lung.with_array(
        np.where(np.linalg.norm(points[..., :2], axis=-1) <= vessel_diameter_mm / 2, 30, lung.array)
    )
    ct, mask = insert_ball(prior, (0, 0, 0), 10)
    assert ScanPair(ct, prior).match_nodule(nc.Nodule.from_volumes(ct, mask)).outcome == "unsure"


def test_new_nodule_is_not_matched_to_its_neighbour():
    prior, _ = make_lung_volume(14, **BLOCK)
    ct, mask = insert_ball(prior, (-11.5, 0, 0), 7)
    assert ScanPair(ct, prior).match_nodule(nc.Nodule.from_volumes(ct, mask)).outcome != "found"


@pytest.mark.parametrize("is_mirrored", [False, True], ids=["registered", "unregistered"])
def test_nodule_in_the_other_lung_is_a_mismatch(is_mirrored):
    ct, mask = get_chest_phantom()
    prior = shift_table(ct.with_array(ct.array[:, ::-1]) if is_mirrored else ct)
    pair, nodule = ScanPair(ct, prior), nc.Nodule.from_volumes(ct, mask)
    same_side, other_side = (make_ball_nodule(prior, TABLE_SHIFT + np.array([x, 22, 0])) for x in (-78, 78))
    assert pair.is_registered != is_mirrored
    assert pair.find_mismatch_mm(nodule, same_side) is None
    assert pair.find_mismatch_mm(nodule, other_side) == pytest.approx(156, abs=5)
    assert pair.find_mismatch_mm(other_side, nodule, reverse=True) == pytest.approx(156, abs=5)


def test_alignment_follows_the_lung_and_not_the_centroid():
    other_ct, other_mask = make_lung_volume(11, centre=(0, 1.5, 1.5), **BLOCK)
    other_nodule = nc.Nodule.from_volumes(shift_table(other_ct), shift_table(other_mask))
    transform = align_nodules(NODULE, other_nodule)
    assert compute_distance_mm(transform.TransformPoint((0.0, 0.0, 0.0)), TABLE_SHIFT) < 0.5


def test_alignment_without_surrounding_lung_raises():
    box = np.s_[21:27, 24:36, 24:36]
    cropped = nc.Nodule(CT.crop(box), MASK.array[box], NODULE.volume_mm3)
    with pytest.raises(nc.InputError, match="too little lung"):
        align_nodules(NODULE, cropped)


def test_real_nodules_are_found_after_another_breath_and_thicker_slices(scans):
    directory = scans / "LIDC-IDRI-0003_whole"
    ct = read_scan(directory / "CT").volume
    rescan = Rescan(ct, 3.0, np.random.default_rng(2))
    pair = ScanPair(ct, rescan.ct)
    for name in ("nodule2_01", "nodule3_05", "nodule4_09"):
        nodule = nc.Nodule.from_volumes(ct, read_segments(directory / "SEG" / f"{name}.dcm")[0].mask)
        match = pair.match_nodule(nodule)
        assert match.outcome == "found"
        assert compute_distance_mm(match.point_lps, rescan.map_point(nodule.centre_lps)) < 2


def draw_vessel(ct, offset_mm, diameter_mm):
    """Draw a vessel along z, `offset_mm` to the left of the origin."""
    points = ct.to_points(np.moveaxis(np.indices(ct.shape), 0, -1))
    is_vessel = np.linalg.norm(points[..., :2] - (offset_mm, 0), axis=-1) <= diameter_mm / 2
    return ct.with_array(np.where(is_vessel, 30, ct.array))


def test_new_nodule_beside_a_vessel_is_absent():
    prior = draw_vessel(make_lung_volume(hu=-860, **BLOCK)[0], 6.6, 2)
    ct, mask = insert_ball(prior, (0, 0, 0), 10)
    assert ScanPair(ct, prior).match_nodule(nc.Nodule.from_volumes(ct, mask)).outcome == "absent"


def test_small_precursor_beside_a_vessel_is_found():
    lung = draw_vessel(make_lung_volume(hu=-860, **BLOCK)[0], 5.4, 2)
    ct, mask = insert_ball(lung, (0, 0, 0), 10)
    match = ScanPair(ct, insert_ball(lung, (0, 0, 0), 5)[0]).match_nodule(nc.Nodule.from_volumes(ct, mask))
    assert match.outcome == "found"
    assert match.mask.array.sum() * match.mask.voxel_mm3 < 150


@pytest.mark.parametrize(("is_on_both_scans", "expected"), [(True, "absent"), (False, "unsure")])
def test_a_blob_beside_a_new_nodule_counts_only_if_it_has_vanished(is_on_both_scans, expected):
    lung, _ = make_lung_volume(hu=-860, **BLOCK)
    prior, _ = insert_ball(lung, (9, 0, 0), 4)
    ct, mask = insert_ball(prior if is_on_both_scans else lung, (0, 0, 0), 10)
    assert ScanPair(ct, prior).match_nodule(nc.Nodule.from_volumes(ct, mask)).outcome == expected
