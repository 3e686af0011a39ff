import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from nodulecast.models.appearance.cube_roi import warp_arrays
from nodulecast.models.appearance.morphology import dilate_volume
from nodulecast.models.appearance.nofonet import (
    ARCHITECTURES,
    NoFoNet,
    add_texture,
    compute_time_step,
    encode_condition,
    normalise,
)
from nodulecast.models.appearance.warping import (
    compute_jacobian_determinant,
    integrate_velocity,
    make_identity_grid,
    warp,
)
from nodulecast.models.tensors import to_tensor


def test_normalisation_follows_section_2_1():
    assert normalise(torch.tensor([-3000.0, -1024, 0, 400, 900])).tolist() == [
        -1,
        -1,
        183 / 128 - 1,
        127 / 128,
        127 / 128,
    ]


def test_temporal_encoding_follows_equation_2():
    assert compute_time_step(torch.tensor([0.0, 1, 30, 31, 600, 900])).tolist() == [0, 1, 1, 2, 20, 20]
    assert encode_condition(torch.tensor([3.0]), 4)[0].tolist() == pytest.approx(
        [math.sin(3), math.cos(3), math.sin(0.3), math.cos(0.3)]
    )


def test_warp_and_texture_follow_equation_1():
    image, field = torch.rand(1, 1, 4, 5, 6), torch.zeros(1, 3, 4, 5, 6)
    field[:, 2] = 1
    assert torch.allclose(warp(image, field)[..., :-1], image[..., 1:], atol=1e-5)
    assert add_texture(torch.tensor([1.0, 1]), torch.tensor([0.0, 1]), torch.tensor([5.0, 5])).tolist() == [1, 6]


def test_the_published_networks_have_voxelmorphs_size_and_depend_on_the_month():
    network = NoFoNet(ARCHITECTURES["published"])
    assert [layer.out_channels for layer in (*network.warp_net.down, *network.warp_net.up)] == [
        16,
        32,
        32,
        32,
        32,
        32,
        32,
        32,
        32,
        16,
        16,
    ]
    torch.nn.init.normal_(network.warp_net.out.weight)
    day_35, day_60, day_61 = (
        network.predict_displacement(torch.zeros(1, 4, 16, 16, 16), torch.tensor([days])) for days in (35.0, 60.0, 61.0)
    )
    assert torch.equal(day_35, day_60)
    assert not torch.equal(day_35, day_61)


@given(st.integers(0, 1000))
def test_an_integrated_field_does_not_fold_where_a_plain_one_does(seed):
    velocity = ndimage.gaussian_filter(
        np.random.default_rng(seed).normal(size=(1, 3, 20, 20, 20)), (0, 0, 2.5, 2.5, 2.5), mode="wrap"
    )
    window = np.prod(np.sin(np.pi * np.indices((20, 20, 20)) / 19), axis=0)
    velocity = to_tensor(velocity * window)
    while compute_jacobian_determinant(velocity).min() > 0:
        velocity *= 1.2
    assert compute_jacobian_determinant(integrate_velocity(velocity)).min() > 0


def test_the_jacobian_of_a_magnification():
    assert compute_jacobian_determinant(make_identity_grid((5, 5, 5), "cpu")[None]).unique().tolist() == [8]


@given(st.integers(0, 1000), st.tuples(*[st.integers(3, 9)] * 3))
def test_the_fast_sampler_is_trilinear_interpolation(seed, shape):
    random, box = np.random.default_rng(seed), tuple(slice(1, size) for size in shape)
    layers, shifts = (
        random.normal(size=(2, *shape)).astype(np.float32),
        random.normal(0, 2, (3, *np.subtract(shape, 1))).astype(np.float32),
    )
    expected = [
        ndimage.map_coordinates(layer, np.indices(shifts.shape[1:]) + 1 + shifts, order=1, mode="nearest")
        for layer in layers
    ]
    assert warp_arrays(layers, shifts, box) == pytest.approx(np.array(expected), abs=1e-3)


@given(st.integers(0, 1000), st.tuples(*[st.integers(0, 2)] * 3))
def test_dilation_equals_scipys_maximum_filter(seed, radii):
    volume = np.random.default_rng(seed).normal(size=(4, 5, 6)).astype(np.float32)
    expected = ndimage.maximum_filter(volume, 2 * np.array(radii) + 1, mode="nearest")
    assert dilate_volume(to_tensor(volume), radii).tolist() == expected.tolist()
