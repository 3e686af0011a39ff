"""Frames of the shipped weights. The tests run on CUDA where there is one."""

from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from scipy import ndimage

import nodulecast as nc
from nodulecast.evaluation.appearance.frame_checks import check_frame
from nodulecast.evaluation.appearance.realism import correlate_covered_detail, paste_frame
from nodulecast.imaging.volume import Volume, compute_dice
from nodulecast.io import read_scan, read_segments
from nodulecast.models.appearance import forecast_roi
from nodulecast.models.appearance.renderers import create_renderer, is_conditioned
from support import make_nodule

RELEASED_WEIGHTS = Path(__file__).parents[2] / "released" / "weights"


def make_spheres(spheres, spacing=(1, 0.7, 0.7), size_mm=60):
    """Return a nodule of (x offset in mm, radius in mm, HU) spheres in noisy lung. Later spheres cover earlier ones."""
    shape = (size_mm / np.array(spacing)).astype(int)
    z, y, x = (
        (indices - (size - 1) / 2) * step
        for indices, size, step in zip(np.ogrid[tuple(map(slice, shape))], shape, spacing, strict=True)
    )
    hu, mask = np.full(shape, -860, np.float32), np.zeros(shape, bool)
    for offset_mm, radius_mm, sphere_hu in spheres:
        sphere = z**2 + y**2 + (x - offset_mm) ** 2 < radius_mm**2
        hu[sphere], mask[sphere] = sphere_hu, True
    noise = 50 * np.random.default_rng(0).standard_normal(shape, np.float32)
    ct = Volume.from_axial_array(ndimage.gaussian_filter(hu + noise, (0.4, 0.7, 0.7)), spacing)
    return nc.Nodule.from_volumes(ct, ct.with_array(mask))


def assert_frame_checks_pass(nodule, density, ratios):
    renderer = create_renderer(nodule, density)
    for ratio in ratios:
        checks = check_frame(nodule, renderer, min(ratio, renderer.ratio_range[1]))
        assert checks["day_0"] == 0
        assert checks["jacobian"] > 0
        assert checks["bone"] == checks["wall"] == 0
        assert checks["border"] < 1
        assert 0.7 < checks["image_volume"] < 1.35
        assert 0.65 < checks["sharpness"] < 1.5
        assert 0.75 < checks["anisotropy"] < 1.25
        assert checks["daily_change"] < 60


@pytest.mark.parametrize(
    ("options", "density"),
    [
        ({"diameter": 5}, "solid"),
        ({"hu": -600}, "ground-glass"),
        ({"wall": True}, "solid"),
        ({"spacing": (3, 0.7, 0.7), "diameter": 12}, "solid"),
    ],
    ids=str,
)
def test_frames_of_generated_nodules_pass_the_checks(options, density):
    assert_frame_checks_pass(make_nodule(**options), density, (0.6, 6))


def test_frames_of_real_nodules_that_were_not_trained_on_pass_the_checks(scans):
    directory = scans / "LIDC-IDRI-0003_whole"
    ct = read_scan(directory / "CT").volume
    for name, density in (("nodule1_00", "ground-glass"), ("nodule3_05", "solid"), ("nodule4_09", "solid")):
        mask = read_segments(directory / "SEG" / f"{name}.dcm")[0].mask
        assert_frame_checks_pass(nc.Nodule.from_volumes(ct, mask), density, (3,))


def test_the_mask_has_the_requested_volume_and_outlines_the_image_beyond_48_mm():
    nodule = make_nodule(diameter=34, size_mm=110, spacing=(2, 1.2, 1.2))
    (frame,) = create_renderer(nodule, "solid").render_ratios([4])
    assert np.count_nonzero(frame.mask_array) * frame.ct.voxel_mm3 == pytest.approx(4 * nodule.volume_mm3, rel=0.005)
    assert (np.ptp(np.argwhere(frame.mask_array), axis=0) * frame.ct.spacing).min() > 48
    assert compute_dice(frame.ct.array > -400, frame.mask_array) > 0.9


def test_a_frame_does_not_depend_on_the_other_frames_of_its_batch(nodule):
    renderer, ratios = create_renderer(nodule, "solid"), [3, 1, 0.7, 8, 1.1]
    for ratio, batched_frame in zip(ratios, renderer.render_ratios(ratios), strict=True):
        (frame,) = renderer.render_ratios([ratio])
        assert np.abs(frame.ct.array - batched_frame.ct.array).max() < 1
        assert compute_dice(frame.mask_array, batched_frame.mask_array) > 0.995


def test_the_first_days_depart_smoothly_from_the_scan(nodule):
    frames = create_renderer(nodule, "solid").render_ratios(2 ** (np.arange(-3, 40) / 150))
    assert np.abs(np.diff([frame.ct.array for frame in frames], axis=0)).max() < 25


def test_vessels_stay_in_place_inside_growing_ground_glass():
    sphere = make_spheres([(0, 6, -600)])
    z, y, x = sphere.centre_index.astype(int)
    vessels = np.zeros(sphere.ct.shape, np.float32)
    vessels[z - 1 : z + 1, :, x + 11 : x + 13] = vessels[:, y - 12 : y - 10, x - 1 : x + 1] = 1
    hu = sphere.ct.array + 850 * ndimage.gaussian_filter(vessels, (0.4, 0.7, 0.7))
    nodule = nc.Nodule(sphere.ct.with_array(hu), sphere.mask_array, sphere.volume_mm3)
    forecast_ct, forecast_mask = paste_frame(nodule, create_renderer(nodule, "ground-glass").render_ratios([4])[0])
    is_covered = forecast_mask & ~nodule.mask_array
    assert correlate_covered_detail(nodule, forecast_ct.array, forecast_mask) > 0.6
    assert forecast_ct.array[is_covered & (vessels > 0)].mean() > -400
    assert -700 < np.median(forecast_ct.array[is_covered]) < -500


def test_the_solid_part_of_a_part_solid_nodule_grows():
    nodule = make_spheres([(0, 8, -600), (2, 3, 30)])
    current, grown = create_renderer(nodule, "part-solid").render_ratios([1, 4])
    solid_ratio = np.count_nonzero(grown.ct.array > -300) / np.count_nonzero(current.ct.array > -300)
    assert 2.5 < solid_ratio < 8


def test_the_ground_glass_of_a_part_solid_nodule_does_not_fade():
    nodule = make_spheres([(0, 9, -600), (1, 5, 30)])
    current, grown = create_renderer(nodule, "part-solid").render_ratios([1, 8])
    assert np.median(grown.ct.array[grown.mask_array]) > np.median(current.ct.array[current.mask_array]) - 40


def test_a_focus_of_calcium_keeps_its_size_and_a_calcified_nodule_stays_calcified():
    def measure_calcium_ratio(spheres):
        current, grown = create_renderer(make_spheres(spheres), "solid").render_ratios([1, 4])
        return np.count_nonzero(grown.ct.array > 250) / np.count_nonzero(current.ct.array > 250)

    assert measure_calcium_ratio([(0, 7, 30), (2, 2, 800)]) == pytest.approx(1, abs=0.15)
    assert measure_calcium_ratio([(0, 5, 800)]) == pytest.approx(4, rel=0.3)


def test_a_grown_solid_nodule_has_no_bright_rim_and_no_more_noise_than_the_scan():
    current, grown = create_renderer(make_spheres([(0, 7, 30)]), "solid").render_ratios([1, 8])
    scan_core, core = (ndimage.binary_erosion(frame.mask_array, iterations=3) for frame in (current, grown))
    centre = ndimage.binary_erosion(core, iterations=3)
    assert abs(grown.ct.array[core & ~centre].mean() - grown.ct.array[centre].mean()) < 30
    assert grown.ct.array[centre].std() < 1.5 * current.ct.array[scan_core].std()


def test_the_islands_of_one_nodule_merge():
    nodule = make_spheres([(-5, 4, 30), (5, 3, 30)])
    frames = create_renderer(nodule, "solid").render_ratios([1, 0.8, 3])
    assert [ndimage.label(frame.mask_array)[1] for frame in frames] == [2, 2, 1]
    assert [ndimage.label(frame.ct.array > -400)[1] for frame in frames] == [2, 2, 1]


@pytest.mark.parametrize("slice_mm", [0.7, 2.5])
def test_coronal_views_have_no_seam(slice_mm):
    """Along z, the added attenuation of a sphere rises to one peak and falls to zero before the frame ends."""
    nodule = make_spheres([(0, 5, 30)], spacing=(slice_mm, 0.7, 0.7))
    current, grown = create_renderer(nodule, "solid").render_ratios([1, 8])
    profile = (grown.ct.array - current.ct.array.mean(axis=(1, 2), keepdims=True).min()).mean(axis=(1, 2))
    peak_index, tolerance = profile.argmax(), 0.03 * profile.max()
    assert np.diff(profile[: peak_index + 1]).min() > -tolerance
    assert np.diff(profile[peak_index:]).max() < tolerance
    assert np.array_equal(grown.ct.array[[0, -1]], current.ct.array[[0, -1]])


def test_the_displacement_maps_the_current_mask_to_the_frame(nodule):
    (frame,) = create_renderer(nodule, "solid").render_ratios([2.8])
    transform = sitk.DisplacementFieldTransform(frame.displacement)
    warped_mask = sitk.Resample(sitk.Cast(nodule.mask, sitk.sitkFloat32), frame.image, transform)
    assert compute_dice(sitk.GetArrayFromImage(warped_mask) > 0.5, frame.mask_array) > 0.92


def test_a_nodule_at_the_edge_of_the_scan_keeps_its_volume():
    nodule = make_nodule(centre=(24, 0, 0))
    assert nodule.touches_scan_edge
    (frame,) = create_renderer(nodule, "solid").render_ratios([4])
    assert np.count_nonzero(frame.mask_array) * frame.ct.voxel_mm3 == pytest.approx(4 * nodule.volume_mm3, rel=0.03)


@pytest.mark.parametrize("weights", [None, RELEASED_WEIGHTS], ids=["shipped", "0.1.0"])
@pytest.mark.parametrize("diameter_mm", [56, 64])
def test_the_ratio_range_of_a_mass_includes_one(diameter_mm, weights):
    nodule = make_spheres([(0, diameter_mm / 2, 30)], spacing=(2, 2, 2), size_mm=120)
    renderer = create_renderer(nodule, "solid", weights=weights)
    lowest, highest = renderer.ratio_range
    assert lowest <= 1 <= highest
    assert weights or highest > 1.5
    for ratio, frame in zip(renderer.ratio_range, renderer.render_ratios(renderer.ratio_range), strict=True):
        assert frame.volume_mm3 == pytest.approx(ratio * nodule.volume_mm3, rel=0.01)


def test_a_frame_of_very_fine_voxels_is_averaged_to_the_voxel_limit(monkeypatch):
    monkeypatch.setattr(forecast_roi, "MAX_FRAME_VOXELS", 300_000)
    nodule = make_spheres([(0, 4, 30)], spacing=(0.3, 0.3, 0.3), size_mm=36)
    (frame,) = create_renderer(nodule, "solid").render_ratios([2])
    assert frame.ct.spacing == pytest.approx(0.6)
    assert frame.volume_mm3 == pytest.approx(2 * nodule.volume_mm3, rel=0.01)
    assert frame.ct.to_points(np.argwhere(frame.mask_array).mean(axis=0)) == pytest.approx(nodule.centre_lps, abs=0.5)


def test_each_kind_of_weights_refuses_the_other_condition(nodule):
    time_only_weights = RELEASED_WEIGHTS / "published"
    assert [is_conditioned(weights) for weights in (None, RELEASED_WEIGHTS, time_only_weights)] == [True, True, False]
    with pytest.raises(nc.InputError, match="time-only"):
        create_renderer(nodule, "solid", weights=time_only_weights).render_ratios([2])
    with pytest.raises(nc.InputError, match="conditioned on the volume ratio"):
        create_renderer(nodule, "solid").render_days([30])


def test_a_forecast_is_not_accepted_as_input(nodule):
    (frame,) = create_renderer(nodule, "solid").render_ratios([1.5])
    with pytest.raises(nc.InputError, match="is a forecast"):
        nc.Nodule.from_images(frame.image, frame.mask)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_cuda_renders_the_same_frames_as_the_cpu(nodule):
    cpu_frames, cuda_frames = (
        create_renderer(nodule, "solid", device=device).render_ratios([0.6, 1, 2, 8]) for device in ("cpu", "cuda")
    )
    for cpu_frame, cuda_frame in zip(cpu_frames, cuda_frames, strict=True):
        assert np.abs(cpu_frame.ct.array - cuda_frame.ct.array).max() < 3
        assert compute_dice(cpu_frame.mask_array, cuda_frame.mask_array) > 0.99
