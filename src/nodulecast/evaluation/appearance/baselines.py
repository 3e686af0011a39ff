"""The models that the layered model is compared with."""

from pathlib import Path

import torch

from nodulecast.models.appearance.layered_network import LayeredNoFoNet
from nodulecast.models.appearance.renderers import AppearanceNetwork, load_appearance_network
from nodulecast.models.registry import WeightFile

PLAIN_SCALING = "Layers, plain scaling, no network"
VERSION_0_1_0 = "NoduleCast 0.1.0"


def load_baseline_networks(device: torch.device) -> dict[str, AppearanceNetwork]:
    """Return the baselines by their row titles."""
    released_file = WeightFile.find("appearance", Path(__file__).with_name("version_0_1_0"))
    return {VERSION_0_1_0: load_appearance_network(released_file, device)[0], PLAIN_SCALING: make_plain_scaling(device)}


def make_plain_scaling(device: torch.device) -> LayeredNoFoNet:
    """Return networks whose field and residual are zero. The layers, the wall and the noise are still applied."""
    network = LayeredNoFoNet().requires_grad_(False)
    network.warp_net.latent_weight.zero_()
    return network.to(device)


def remove_texture_net(network: LayeredNoFoNet) -> LayeredNoFoNet:
    """Return a model with the WarpNet of `network` and a zero residual."""
    warp_only = make_plain_scaling(network.device)
    warp_only.warp_net = network.warp_net
    return warp_only
