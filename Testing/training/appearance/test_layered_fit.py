import numpy as np
import pytest
import torch

from nodulecast.evaluation.appearance.baselines import make_plain_scaling
from nodulecast.evaluation.appearance.realism import paste_frame
from nodulecast.models.appearance.layered_network import FIELD_SIZE, LayeredNoFoNet
from nodulecast.models.appearance.nofonet import make_centred_grid
from nodulecast.models.appearance.renderers import create_network_renderer
from nodulecast.training.appearance.critic import (
    CONDITION_COUNT,
    Critic,
    compute_critic_losses,
    compute_feature_matching_loss,
)
from nodulecast.training.appearance.layered_examples import LayeredExample, UnpairedSampler
from nodulecast.training.appearance.layered_fit import compute_dilation_loss, fit_layered_network
from nodulecast.training.appearance.pairs import Pair
from support import make_lung_volume, make_nodule


@pytest.fixture(scope="module")
def examples():
    sizes = ((5, "solid"), (7, "solid"), (9, "solid"), (6, "ground-glass"), (9, "ground-glass"))
    return [
        LayeredExample.from_nodule(make_nodule(diameter=diameter, size_mm=40), density) for diameter, density in sizes
    ]


def test_an_unpaired_reference_is_another_nodule_of_the_grown_size_and_the_same_density(examples):
    sampler, random = UnpairedSampler(examples), np.random.default_rng(0)
    for crop in (sampler.sample_crop(random) for _ in range(20)):
        candidates_mm3 = [
            other.volume_mm3
            for other in examples
            if other is not crop.example and other.is_solid == crop.example.is_solid
        ]
        assert np.isclose(candidates_mm3, crop.example.volume_mm3 * np.exp(crop.growth)).any()


def test_each_adversarial_loss_has_gradients_only_for_its_own_network():
    critic, conditions = Critic(), torch.randn(8, CONDITION_COUNT)
    rendered, real = (
        torch.stack([300 * torch.randn(4, 3, 32, 32) - 500, torch.zeros(4, 3, 32, 32)], 1) for _ in range(2)
    )
    rendered[:, 1, :, 10:20, 10:20] = real[:, 1, :, 10:20, 10:20] = 1
    inputs = [critic.convolutions[0].weight, rendered.requires_grad_()]
    has_gradients = [
        [
            bool(gradient.any())
            for gradient in torch.autograd.grad(loss, inputs, retain_graph=True, materialize_grads=True)
        ]
        for loss in compute_critic_losses(critic, rendered, real, conditions)
    ]
    assert has_gradients == [[True, False], [False, True], [False, True]]


def test_feature_matching_penalises_a_shifted_mean_and_does_not_reward_uniformity():
    torch.manual_seed(0)
    rendered, real = torch.randn(2, 12, 5000)
    uniform_loss = compute_feature_matching_loss(0 * rendered, real).item()
    assert compute_feature_matching_loss(rendered, real).item() == pytest.approx(uniform_loss, abs=0.02)
    assert compute_feature_matching_loss(rendered + 1, real) > 1


def test_the_dilation_loss_is_the_squared_strain_and_ignores_translation():
    mask, coordinates = torch.ones(1, 1, 16, 16, 16), make_centred_grid(FIELD_SIZE, "cpu")[None]
    assert compute_dilation_loss(0.1 * coordinates + 0.3, mask) == pytest.approx(0.01, rel=1e-3)


def test_the_layered_model_learns_a_planted_rise_in_attenuation(tmp_path):
    earlier = make_nodule(diameter=7, hu=-500, size_mm=40)
    later_ct, later_mask = make_lung_volume(diameter=11, hu=-250, size_mm=40)
    later = (later_ct, later_mask, later_ct.with_array(np.ones(later_ct.shape, bool)))
    pair = Pair(earlier, later, 365, later_mask.array.sum() * later_ct.voxel_mm3, "a", 2)
    torch.manual_seed(0)
    network = LayeredNoFoNet()
    fit_layered_network(network, [LayeredExample.from_pair(pair)] * 40, [], epochs=3, checkpoint_directory=tmp_path)

    def measure_error_hu(model):
        ct, mask_array = paste_frame(earlier, create_network_renderer(earlier, "solid", model).render_ratios([3.9])[0])
        return abs(ct.array[mask_array].mean() - later_ct.array[later_mask.array].mean())

    assert measure_error_hu(network) < 0.5 * measure_error_hu(make_plain_scaling("cpu"))
