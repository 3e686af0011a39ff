"""Training of the layered model: WarpNet on pairs, then TextureNet on pairs and against real nodules."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from nodulecast.errors import InputError
from nodulecast.models.appearance.layered_network import FIELD_SIZE, LayeredNoFoNet
from nodulecast.models.appearance.lesion_separation import HALO_LEVEL
from nodulecast.models.appearance.nofonet import HU_PER_UNIT, make_centred_grid
from nodulecast.training.appearance import losses
from nodulecast.training.appearance.critic import Critic, compute_critic_losses
from nodulecast.training.appearance.layered_examples import LayeredExample, UnpairedSampler, sample_paired_crop
from nodulecast.training.appearance.warped_crops import WarpedCrops, warp_crops
from nodulecast.training.checkpoints import fit_network

_BATCH_SIZE = 24
_PAIRED_CROP_COUNT = 2  # per batch of TextureNet, where unpaired nodules are available
_CROPS_PER_EXAMPLE = 2  # per epoch
_TEXTURE_PASSES = 3  # Warping a crop costs more than training TextureNet on it, so an epoch reuses its crops.
_TEXTURE_EPOCHS_PER_WARP_EPOCH = 5
_INNER_SLICES = slice(1, -1)  # TextureNet's output is exact only where both adjacent slices are in the crop.


@dataclass(frozen=True)
class LayeredLossWeights:
    """The weights of the layered model's losses. The first four are those of equations 3 and 7."""

    similarity: float = 1.0
    segmentation: float = 0.5
    smoothness: float = 10.0
    intensity: float = 2.0
    dilation: float = 20.0
    adversarial: float = 0.7
    feature_matching: float = 15.0
    residual: float = 1.0


def fit_layered_network(
    network: LayeredNoFoNet,
    pairs: list[LayeredExample],
    nodules: list[LayeredExample],
    *,
    epochs: int,
    checkpoint_directory: Path,
    weights: LayeredLossWeights = LayeredLossWeights(),
) -> None:
    """Train WarpNet and then TextureNet, in the paper's order.

    Args:
        pairs: examples with a later scan, real or simulated.
        nodules: real nodules without a later scan. If there are none, the critic's references are the later scans.
        epochs: of TextureNet. WarpNet has a fifth as many.
    """
    if not pairs:
        raise InputError("The cohort has no nodule under 30 mm in its training folds; add more patients.")
    warp_epochs = -(-epochs // _TEXTURE_EPOCHS_PER_WARP_EPOCH)
    _fit_warp_net(network, pairs, warp_epochs, checkpoint_directory / "warp-net.safetensors", weights)
    _fit_texture_net(network, pairs, nodules, epochs, checkpoint_directory / "texture-net.safetensors", weights)


def _fit_warp_net(
    network: LayeredNoFoNet, pairs: list[LayeredExample], epochs: int, checkpoint: Path, weights: LayeredLossWeights
) -> None:
    step_count = -(-len(pairs) * _CROPS_PER_EXAMPLE // _BATCH_SIZE)

    def generate_losses() -> Iterator[Tensor]:
        random = np.random.default_rng(torch.initial_seed())
        for _ in range(step_count):
            crops = [
                sample_paired_crop(pairs[index], random) for index in random.integers(len(pairs), size=_BATCH_SIZE)
            ]
            yield compute_warp_loss(network, warp_crops(network, crops, adds_latent=False), weights)

    fit_network(
        network.warp_net,
        generate_losses,
        epochs=epochs,
        steps_per_epoch=step_count,
        learning_rate=3e-3,
        weight_decay=0.02,
        checkpoint=checkpoint,
    )


def _fit_texture_net(
    network: LayeredNoFoNet,
    pairs: list[LayeredExample],
    nodules: list[LayeredExample],
    epochs: int,
    checkpoint: Path,
    weights: LayeredLossWeights,
) -> None:
    critic = Critic().to(network.device)
    unpaired_sampler = UnpairedSampler(nodules) if nodules else None
    paired_count = _PAIRED_CROP_COUNT if nodules else _BATCH_SIZE
    batch_count = -(-(len(pairs) + len(nodules)) * _CROPS_PER_EXAMPLE // _BATCH_SIZE)

    @torch.no_grad()
    def sample_batch(random: np.random.Generator) -> WarpedCrops:
        crops = [sample_paired_crop(pairs[index], random) for index in random.integers(len(pairs), size=paired_count)]
        if unpaired_sampler:
            crops += [unpaired_sampler.sample_crop(random) for _ in range(_BATCH_SIZE - paired_count)]
        return warp_crops(network, crops, adds_latent=True)

    def generate_losses() -> Iterator[Tensor]:
        random = np.random.default_rng(torch.initial_seed())
        for batch in [sample_batch(random) for _ in range(batch_count)] * _TEXTURE_PASSES:
            yield compute_texture_loss(network, critic, batch, paired_count, weights)

    fit_network(
        nn.ModuleDict({"generator": network.texture_net, "critic": critic}),
        generate_losses,
        epochs=epochs,
        steps_per_epoch=batch_count * _TEXTURE_PASSES,
        learning_rate=1.5e-3,
        weight_decay=0.02,
        checkpoint=checkpoint,
        betas=(0.5, 0.99),  # With more momentum, the two networks oscillate.
    )


def compute_warp_loss(network: LayeredNoFoNet, batch: WarpedCrops, weights: LayeredLossWeights) -> Tensor:
    """Eq. 3, and the dilation loss, on a batch of pairs. TextureNet must be untrained, so that its residual is zero."""
    image, later, voxel_weights = _select_paired_voxels(batch.compose_image(network).image_hu, batch)
    mask = ((batch.soft_mask[:, None, _INNER_SLICES] - HALO_LEVEL) / (1 - HALO_LEVEL)).clamp(min=0)
    return (
        weights.similarity * losses.compute_similarity_loss(image, later, voxel_weights)
        + weights.segmentation * losses.compute_dice_loss(mask, batch.reference[:, 1:2, _INNER_SLICES])
        + weights.smoothness * losses.compute_smoothness_loss(batch.fields)
        + weights.dilation * compute_dilation_loss(batch.fields, batch.mask_cubes)
    )


def compute_texture_loss(
    network: LayeredNoFoNet, critic: Critic, batch: WarpedCrops, paired_count: int, weights: LayeredLossWeights
) -> Tensor:
    """Return the sum of TextureNet's and the critic's losses. The first `paired_count` crops are of pairs."""
    image_hu, _, texture_hu = batch.compose_image(network)
    image, later, voxel_weights = (values[:paired_count] for values in _select_paired_voxels(image_hu, batch))
    texture, support = texture_hu[:, None] / HU_PER_UNIT, (batch.soft_mask[:, None] > HALO_LEVEL / 2).float()
    # A simulated earlier scan differs from a real one, so it is shown to the critic only if there is nothing else.
    rows = slice(paired_count % len(image_hu), None)
    rendered = torch.stack([image_hu, (batch.soft_mask > (1 + HALO_LEVEL) / 2).float()], dim=1)
    critic_loss, adversarial_loss, feature_loss = compute_critic_losses(
        critic,
        rendered[rows, :, _INNER_SLICES],
        batch.reference[rows, :2, _INNER_SLICES],
        torch.cat([batch.conditions[rows], batch.reference_conditions[rows]]),
    )
    return (
        critic_loss
        + weights.adversarial * adversarial_loss
        + weights.feature_matching * feature_loss
        + weights.intensity * losses.compute_intensity_loss(image, later, voxel_weights)
        + weights.residual * losses.compute_intensity_loss(texture, torch.zeros_like(texture), support)
    )


def compute_dilation_loss(field: Tensor, mask_cube: Tensor) -> Tensor:
    """Return the squared mean radial strain of `field` in the mask. The scenario, not WarpNet, sets the volume."""
    coordinates = make_centred_grid(FIELD_SIZE, field.device)
    mask = functional.adaptive_avg_pool3d(mask_cube, FIELD_SIZE)
    radial_motion = losses.compute_weighted_mean((field * coordinates).sum(dim=1, keepdim=True), mask)
    squared_radius = losses.compute_weighted_mean(coordinates.square().sum(dim=0), mask)
    return (radial_motion / squared_radius).square().mean()


def _select_paired_voxels(image_hu: Tensor, batch: WarpedCrops) -> tuple[Tensor, Tensor, Tensor]:
    """Return the rendered and the later image in the paper's units, and the weights of their voxels."""
    later_hu, later_mask, is_scanned = batch.reference[:, :, _INNER_SLICES].split(1, dim=1)
    image, later = (hu.clamp(max=400) / HU_PER_UNIT for hu in (image_hu[:, None, _INNER_SLICES], later_hu))
    support = batch.soft_mask[:, None, _INNER_SLICES] > HALO_LEVEL / 2
    return image, later, is_scanned * torch.maximum(support.float(), later_mask)
