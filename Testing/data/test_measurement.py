import numpy as np
import pytest

import nodulecast as nc
from nodulecast.data.annotations import NoduleAnnotations
from nodulecast.data.measurement import apply_annotations, compute_caliper_lines, find_solid_part
from nodulecast.guidelines.fleischner import classify_fleischner
from nodulecast.guidelines.inputs import build_nodule_measurement
from nodulecast.guidelines.lung_rads import classify_lung_rads
from nodulecast.imaging.volume import Volume

THIN_SPACING_MM = (0.7, 0.7, 0.7)


def make_coordinates(spacing_mm=THIN_SPACING_MM, offset_mm=(0.1, 0.2, 0.3)):
    axes = [np.arange(-24, 24, step) + offset for step, offset in zip(spacing_mm, offset_mm, strict=True)]
    return np.meshgrid(*axes, indexing="ij")


def make_ellipsoid(diameters_mm, coordinates):
    diameters_mm = np.broadcast_to(diameters_mm, 3)
    return sum((2 * axis / diameter) ** 2 for axis, diameter in zip(coordinates, diameters_mm, strict=True)) < 1


def build_nodule(mask_array, spacing_mm=THIN_SPACING_MM, hu=None):
    hu = np.where(mask_array, 30, -850) if hu is None else hu
    ct = Volume.from_axial_array(hu.astype(np.float32), spacing_mm)
    return nc.Nodule(ct, mask_array, float(mask_array.sum() * ct.voxel_mm3))


def build_history(nodule):
    return [build_nodule_measurement(0, nc.measure(nodule), NoduleAnnotations(), "solid", False)]


@pytest.mark.parametrize("diameter_mm", [5, 8, 15, 30])
@pytest.mark.parametrize("slice_spacing_mm", [0.7, 1.25, 2.5, 5])
def test_a_sphere_gets_its_diameter_at_any_slice_thickness(diameter_mm, slice_spacing_mm):
    spacing_mm = (slice_spacing_mm, 0.7, 0.7)
    for offset_mm in np.linspace(0, slice_spacing_mm, 4, endpoint=False):
        z, y, x = make_coordinates(spacing_mm, (offset_mm, 0.2, 0.3))
        # As a reader outlines a thick slice: the widest section within it.
        nearest_z = np.maximum(np.abs(z) - (slice_spacing_mm - 0.7) / 2, 0)
        nodule = build_nodule(make_ellipsoid(diameter_mm, (nearest_z, y, x)), spacing_mm)
        assert nc.measure(nodule).mean_diameter_mm == pytest.approx(diameter_mm, abs=0.5, rel=0.05)


@pytest.mark.parametrize(("z_mm", "x_mm"), [(0, 10.5), (10, 0)])
def test_a_stray_voxel_changes_no_diameter(z_mm, x_mm):
    spacing_mm = (2.5, 0.7, 0.7)
    z, y, x = make_coordinates(spacing_mm)
    mask_array = make_ellipsoid(5, (z, y, x))
    with_voxel = mask_array.copy()
    with_voxel.ravel()[np.argmin((z - z_mm) ** 2 + y**2 + (x - x_mm) ** 2)] = True
    clean, stray = (nc.measure(build_nodule(array, spacing_mm)) for array in (mask_array, with_voxel))
    assert (stray.long_axis_mm, stray.short_axis_mm) == (clean.long_axis_mm, clean.short_axis_mm)
    assert classify_lung_rads(build_history(build_nodule(with_voxel, spacing_mm))).category == "2"


def test_the_caliper_does_not_cross_lung_between_two_sections():
    z, y, x = make_coordinates()
    mask_array = make_ellipsoid(10, (z, y, x)) | make_ellipsoid(6, (z, y, x - 12))
    assert nc.measure(build_nodule(mask_array)).long_axis_mm == pytest.approx(10, abs=0.4)


def test_a_craniocaudal_nodule_is_measured_in_its_longest_plane():
    spacing_mm = (1.0, 0.6, 0.6)
    nodule = build_nodule(make_ellipsoid((11, 5.4, 5.4), make_coordinates(spacing_mm)), spacing_mm)
    measurements = nc.measure(nodule)
    assert measurements.plane != "axial"
    assert measurements.long_axis_mm == pytest.approx(10.5, abs=0.7)
    assert measurements.axial_long_axis_mm == pytest.approx(5.4, abs=0.4)
    assert classify_lung_rads(build_history(nodule)).category in ("3", "4A")
    assert classify_fleischner(build_history(nodule)).category == "CT at 6-12 months"


@pytest.mark.parametrize("diameters_mm", [(6, 14, 9), (20, 7, 9), (20, 9, 7)])
def test_the_caliper_lines_are_the_measured_axes(diameters_mm):
    spacing_mm = (2.0, 0.7, 0.7)
    nodule = build_nodule(make_ellipsoid(diameters_mm, make_coordinates(spacing_mm)), spacing_mm)
    lines, measurements = compute_caliper_lines(nodule), nc.measure(nodule)
    vectors = lines[:, 1] - lines[:, 0]
    expected_mm = [measurements.long_axis_mm, measurements.short_axis_mm]
    assert np.linalg.norm(vectors, axis=1) + 0.35 == pytest.approx(expected_mm, abs=0.051)
    assert vectors[0] @ vectors[1] == pytest.approx(0, abs=1e-6)
    assert np.linalg.norm(lines.mean(axis=(0, 1)) - nodule.centre_lps) < 2


def test_mirroring_changes_no_measurement():
    random, (z, y, x) = np.random.default_rng(0), make_coordinates()
    for _ in range(5):
        shift_mm = random.uniform(-3, 3, 3)
        mask_array = make_ellipsoid(random.uniform(5, 14, 3), (z, y, x))
        mask_array |= make_ellipsoid(random.uniform(5, 9, 3), (z - shift_mm[0], y - shift_mm[1], x - shift_mm[2]))
        assert nc.measure(build_nodule(mask_array)) == nc.measure(build_nodule(mask_array[::-1, :, ::-1]))


@pytest.mark.parametrize("vessel_diameter_mm", [0, 1.5, 3])
@pytest.mark.parametrize("core_diameter_mm", [0, 6, 11])
def test_the_solid_part_leaves_out_a_vessel(core_diameter_mm, vessel_diameter_mm):
    z, y, x = make_coordinates()
    mask_array, distances_mm = make_ellipsoid(16, (z, y, x)), np.sqrt(z**2 + y**2 + x**2)
    is_dense = (distances_mm < core_diameter_mm / 2) | (np.hypot(z, y) < vessel_diameter_mm / 2)
    nodule = build_nodule(mask_array, hu=np.select([is_dense, mask_array], [30, -600], -850))
    assert nc.measure(nodule).solid_diameter_mm == pytest.approx(core_diameter_mm, abs=1.3)
    assert find_solid_part(nodule).array.any() == (core_diameter_mm > 0)


def test_noise_in_ground_glass_is_not_a_solid_part():
    mask_array = make_ellipsoid(16, make_coordinates())
    noise = np.random.default_rng(0).normal(0, 350, mask_array.shape)
    nodule = build_nodule(mask_array, hu=np.where(mask_array, noise - 480, -850))
    assert nc.measure(nodule).solid_diameter_mm <= 3


def test_a_solid_part_at_the_chest_wall_is_kept():
    z, y, x = make_coordinates()
    is_wall = x < -7
    mask_array = make_ellipsoid(16, (z, y, x)) & ~is_wall
    is_dense = is_wall | make_ellipsoid(5, (z, y, x + 5))
    nodule = build_nodule(mask_array, hu=np.select([is_dense, mask_array], [30, -600], -850))
    assert nc.measure(nodule).solid_diameter_mm >= 4.5


def test_corrections_replace_the_lengths_and_are_rounded_once():
    measurements = nc.measure(build_nodule(make_ellipsoid(8, make_coordinates())))
    corrected = apply_annotations(measurements, NoduleAnnotations(long_axis_mm=5.94, short_axis_mm=6.04, solid_mm=3.25))
    assert (corrected.long_axis_mm, corrected.short_axis_mm, corrected.mean_diameter_mm) == (6.0, 5.9, 6.0)
    assert (corrected.solid_diameter_mm, corrected.volume_mm3) == (3.3, measurements.volume_mm3)
    assert apply_annotations(measurements, NoduleAnnotations()) == measurements
    with pytest.raises(nc.InputError, match="long_axis_mm"):
        apply_annotations(measurements, NoduleAnnotations(long_axis_mm=-1))
    with pytest.raises(nc.InputError, match="more than the long axis"):
        apply_annotations(measurements, NoduleAnnotations(solid_mm=35))
