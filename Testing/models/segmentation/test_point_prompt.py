import weakref

import numpy as np
import pytest
import SimpleITK as sitk

import nodulecast as nc
from nodulecast.imaging.volume import Volume, compute_dice
from nodulecast.io import read_scan, read_segments
from nodulecast.models.registry import write_weights
from nodulecast.models.segmentation.masks import crop_to_points
from nodulecast.models.segmentation.point_prompt import segment_at_point
from support import make_lung_volume
from support_segmentation import add_opacity, make_ball, to_grid

CT, MASK = make_lung_volume()
GROUND_GLASS_CASE = ("LIDC-IDRI-0003_whole", "nodule1")


def segment_on_grid(ct, point_lps, **options):
    return to_grid(segment_at_point(ct, point_lps, **options).mask, ct)


@pytest.mark.parametrize(
    "options",
    [{}, {"hu": -550, "diameter": 12}, {"wall": True}, {"diameter": 28}, {"diameter": 14, "spacing": (5, 0.8, 0.8)}],
    ids=str,
)
def test_off_centre_click_segments_the_nodule(options):
    ct, expected = make_lung_volume(**options)
    mask = nc.outline(ct.to_image(), (2, -1.5, 1))
    assert compute_dice(sitk.GetArrayFromImage(mask) > 0, expected.array) > 0.75


def test_storage_order_does_not_change_the_mask():
    reordered = sitk.Flip(sitk.PermuteAxes(CT.to_image(), (2, 0, 1)), (True, False, True))
    actual, expected = (
        Volume.from_image(nc.outline(image, (1, 1, 1))).to_canonical().array > 0 for image in (reordered, CT.to_image())
    )
    assert compute_dice(actual, expected) > 0.995


def test_a_view_of_a_mask_keeps_its_image_alive():
    mask = nc.outline(CT.to_image(), (1, 1, 1))
    reference, view = weakref.ref(mask), Volume.from_image(mask).array[1:]
    del mask
    assert reference() is not None and view.any()


def test_part_solid_nodule_is_segmented_whole_from_core_and_halo():
    ct, _ = make_lung_volume(diameter=6)
    halo = make_ball(ct, (0, 0, 0), 18)
    ct = add_opacity(ct, halo, 280)
    from_core, from_halo = (segment_on_grid(ct, point) for point in ((0, 0, 0), (-6, 0, 2)))
    assert compute_dice(from_core, halo) > 0.8
    assert from_core.sum() == pytest.approx(from_halo.sum(), rel=0.05)


def test_excluded_mask_on_another_grid_is_not_overlapped():
    neighbour = make_ball(CT, (-7.5, 0, 0), 9) & ~MASK.array
    ct = add_opacity(CT, neighbour, 890)
    reordered_neighbour = Volume.from_image(sitk.PermuteAxes(ct.with_array(neighbour).to_image(), (2, 0, 1)))
    assert (segment_on_grid(ct, (-1, 0, 0)) & neighbour).any()
    mask_array = segment_on_grid(ct, (-1, 0, 0), excluded=[reordered_neighbour])
    assert not (mask_array & neighbour).any()
    assert compute_dice(mask_array, MASK.array) > 0.75


def test_click_inside_an_excluded_mask_is_refused():
    with pytest.raises(nc.InputError, match="inside another segment"):
        segment_at_point(CT, (0, 0, 0), excluded=[MASK])


def test_nodule_cut_by_the_last_slice_is_segmented():
    box = (slice(0, CT.shape[0] // 2 + 1), slice(0, None), slice(0, None))
    assert compute_dice(segment_on_grid(CT.crop(box), (0, 0, -1)), MASK.array[box]) > 0.75


def test_missing_values_and_padding_are_treated_as_air():
    masks = []
    for value in (-1024, -3000, np.nan):
        hu = CT.array.astype(np.float32)
        hu[:, :24] = value
        masks.append(segment_on_grid(CT.with_array(hu), (0, 0, 0)))
    assert all(np.array_equal(mask, masks[0]) for mask in masks)


@pytest.mark.parametrize(
    ("point", "message"),
    [((16, 16, 16), "No nodule was found"), ((500, 0, 0), "outside the scan"), ((1, 2), "three numbers")],
)
def test_invalid_point_is_refused(point, message):
    with pytest.raises(nc.InputError, match=message):
        nc.outline(CT.to_image(), point)


def test_weights_with_another_architecture_are_refused(tmp_path):
    write_weights(tmp_path, "outline", {"scale.weight": np.zeros(3)})
    with pytest.raises(nc.InputError, match="damaged"):
        segment_at_point(CT, (0, 0, 0), weights=tmp_path)


def read_consensus_masks(scan_directory):
    """Return the CT around each nodule and its consensus mask, by nodule name."""
    ct, cases = read_scan(scan_directory / "CT").volume, {}
    for name in sorted({path.name.split("_")[0] for path in (scan_directory / "SEG").iterdir()}):
        readers = [read_segments(path)[0].mask for path in sorted((scan_directory / "SEG").glob(f"{name}_*"))]
        region = crop_to_points(ct, readers[0].get_corners().mean(axis=0)[None], 55)
        cases[name] = region, np.mean([to_grid(mask, region) for mask in readers], axis=0) >= 0.5
    return cases


@pytest.fixture(scope="module")
def real_cases(scans):
    return {
        (directory.name, name): case
        for directory in sorted(scans.iterdir())
        for name, case in read_consensus_masks(directory).items()
    }


def test_real_solid_nodules_agree_with_their_consensus(real_cases):
    random = np.random.default_rng(0)
    dice_scores = [
        compute_dice(segment_on_grid(ct, ct.to_points(voxel)), consensus)
        for key, (ct, consensus) in real_cases.items()
        if key != GROUND_GLASS_CASE
        for voxel in random.choice(np.argwhere(consensus), 2)
    ]
    assert np.mean(dice_scores) > 0.75


def test_clicks_in_a_real_solid_nodule_give_one_volume(real_cases):
    for key, (ct, consensus) in real_cases.items():
        if key != GROUND_GLASS_CASE:
            voxels = np.random.default_rng(0).choice(np.argwhere(consensus), 3)
            voxel_counts = [segment_on_grid(ct, ct.to_points(voxel)).sum() for voxel in voxels]
            assert max(voxel_counts) < 1.1 * min(voxel_counts), key


@pytest.fixture(scope="module")
def ground_glass_masks(real_cases):
    ct, consensus = real_cases[GROUND_GLASS_CASE]
    voxels = np.random.default_rng(0).choice(np.argwhere(consensus), 16)
    return [segment_on_grid(ct, ct.to_points(voxel)) for voxel in voxels]


def test_a_click_in_ground_glass_does_not_segment_its_solid_neighbour(real_cases, ground_glass_masks):
    ct, consensus = real_cases[GROUND_GLASS_CASE]
    neighbour_ct, neighbour = real_cases["LIDC-IDRI-0003_whole", "nodule2"]
    neighbour = to_grid(neighbour_ct.with_array(neighbour), ct)
    assert all((mask & neighbour).sum() < 0.02 * neighbour.sum() for mask in ground_glass_masks)
    assert all(compute_dice(mask, consensus) > 0.35 for mask in ground_glass_masks)


@pytest.mark.xfail(strict=True, reason="The mask of this faint 32 mm nodule depends on the click; see docs/limits.md.")
def test_clicks_in_a_large_ground_glass_nodule_give_one_volume(ground_glass_masks):
    voxel_counts = [mask.sum() for mask in ground_glass_masks]
    assert max(voxel_counts) < 1.1 * min(voxel_counts)
