import numpy as np
import pytest
import SimpleITK as sitk

from nodulecast.imaging.lung_mask import LEFT_LUNG, RIGHT_LUNG, UNDETERMINED_SIDE, segment_lungs
from nodulecast.imaging.lung_position import find_side, suggest_lobe
from nodulecast.imaging.volume import Volume
from support import make_lung_volume
from support_detection import draw_ball, make_whole_chest

LUNG_VOLUME_MM3 = 4 / 3 * np.pi * 55 * 80 * 110


def get_label(lungs, point_lps):
    return lungs.array[tuple(lungs.to_indices(point_lps).round().astype(int))]


@pytest.fixture(scope="module")
def lungs():
    return segment_lungs(make_whole_chest())


def test_each_lung_has_its_side_and_the_table_and_room_air_are_excluded(lungs):
    assert get_label(lungs, (-70, 0, 0)) == RIGHT_LUNG
    assert get_label(lungs, (70, 0, 0)) == LEFT_LUNG
    volumes_mm3 = np.bincount(lungs.array.ravel())[1:] * lungs.voxel_mm3
    assert volumes_mm3 == pytest.approx([LUNG_VOLUME_MM3] * 2, rel=0.05)


def test_mask_includes_a_pleural_nodule_and_a_mass():
    lungs = segment_lungs(draw_ball(draw_ball(make_whole_chest(), (-121, 0, 0), 8), (70, 0, 0), 25))
    assert get_label(lungs, (-118, 0, 0)) == RIGHT_LUNG
    assert get_label(lungs, (70, 0, 0)) == LEFT_LUNG


def test_storage_order_and_padding_value_do_not_change_the_labels(lungs):
    chest = make_whole_chest()
    chest.array[:, :4] = -3024
    reoriented = Volume.from_image(sitk.DICOMOrient(chest.to_image(), "ASR"))
    assert np.array_equal(segment_lungs(reoriented).array, lungs.array)


def test_a_single_lung_gets_its_side_from_the_body():
    assert set(np.unique(segment_lungs(make_whole_chest(has_left_lung=False)).array)) == {0, RIGHT_LUNG}


def test_a_crop_is_lung_without_side_or_lobe():
    lungs = segment_lungs(make_lung_volume()[0])
    assert get_label(lungs, (0, 0, 0)) == UNDETERMINED_SIDE
    assert find_side(lungs, (0, 0, 0)) is None
    assert suggest_lobe(lungs, (0, 0, 0)) is None


def test_a_slab_has_sides_but_no_lobes():
    lungs = segment_lungs(make_whole_chest().crop(np.s_[40:50, 0:111, 0:121]))
    assert find_side(lungs, (70, 0, 0)) == "left"
    assert suggest_lobe(lungs, (70, 0, 0)) is None


def test_a_scan_without_lung_has_an_empty_mask():
    lungs = segment_lungs(make_whole_chest().crop(np.s_[0:5, 0:111, 0:121]))
    assert not lungs.array.any()
    assert find_side(lungs, (70, 0, -130)) is None


@pytest.mark.parametrize(
    ("point_lps", "expected_lobe"),
    [
        ((-70, 0, 80), "right upper"),
        ((-70, -55, -15), "right middle"),
        ((-70, 50, -40), "right lower"),
        ((70, -55, -15), "left upper"),
        ((70, 50, -40), "left lower"),
        ((130, 20, -20), "left lower"),
    ],
)
def test_lobe_follows_position(lungs, point_lps, expected_lobe):
    assert suggest_lobe(lungs, point_lps) == expected_lobe


@pytest.mark.parametrize("has_thin_wall", [False, True])
def test_gas_in_the_stomach_is_not_lung(has_thin_wall):
    chest = draw_ball(make_whole_chest(), (-5, -62, -102), 33, hu=-1000)
    if has_thin_wall:  # partial volume connects the gas to the left lung
        chest.array[18, 39, 60:80] = chest.array[18, 39:50, 79] = -500
    lungs = segment_lungs(chest)
    assert get_label(lungs, (-5, -62, -102)) == 0
    volumes_mm3 = np.bincount(lungs.array.ravel())[1:] * lungs.voxel_mm3
    assert volumes_mm3 == pytest.approx([LUNG_VOLUME_MM3] * 2, rel=0.05)
