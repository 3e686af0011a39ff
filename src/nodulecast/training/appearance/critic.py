"""The network that tells rendered from real nodules during training, and its losses. It is not shipped."""

import torch
from torch import Tensor, nn
from torch.nn import functional

CONDITION_COUNT = 7
_WIDTHS = (16, 32, 32)
_STRIDES = (1, 2, 1)
_INPUT_WIDTH = 8
_MASK_SIGMA_PIXELS = 3.0
_RING_LEVELS = (0.02, 0.1, 0.3, 0.55, 0.85)  # of the blurred mask, relative to its maximum


class Critic(nn.Module):
    """A 2D CNN on three adjacent slices, conditioned on the nodule's size and density and on the scan's technique.

    Its features are averaged in soft rings around the nodule. It sees only a blurred mask, because the generator cannot
    change how a reader drew one.
    """

    def __init__(self) -> None:
        super().__init__()
        layer_sizes = zip((_INPUT_WIDTH, *_WIDTHS[:-1]), _WIDTHS, _STRIDES, strict=True)
        convolutions = [
            nn.Conv2d(input_width, width, 3, stride, padding=1) for input_width, width, stride in layer_sizes
        ]
        self.convolutions = nn.ModuleList(convolutions)
        self.condition_biases = nn.Linear(CONDITION_COUNT, sum(_WIDTHS))
        feature_count = len(_RING_LEVELS) * (_INPUT_WIDTH + sum(_WIDTHS))
        self.head = nn.Sequential(nn.Linear(feature_count + CONDITION_COUNT, 96), nn.LeakyReLU(0.2), nn.Linear(96, 1))
        for layer in convolutions:
            nn.init.kaiming_normal_(layer.weight, a=0.2)
        for parameter in self.condition_biases.parameters():
            nn.init.zeros_(parameter)

    def forward(self, hu: Tensor, masks: Tensor, conditions: Tensor) -> tuple[Tensor, Tensor]:
        """Return a logit that is high for real nodules, and the features of every layer and ring.

        Args:
            hu: (batch, 3, y, x).
            masks: (batch, y, x), of the middle slice.
        """
        blurred_masks = _blur_masks(masks)
        rings = make_rings(blurred_masks)
        features = _build_input(hu, blurred_masks)
        pooled_features = [_average_in_rings(features, rings)]
        biases = self.condition_biases(conditions).split(_WIDTHS, dim=1)
        for convolution, bias, stride in zip(self.convolutions, biases, _STRIDES, strict=True):
            features = functional.leaky_relu(convolution(features) + bias[..., None, None], 0.2, inplace=True)
            rings = rings[..., ::stride, ::stride]
            pooled_features.append(_average_in_rings(features, rings))
        pooled = torch.cat(pooled_features, dim=1)
        return self.head(torch.cat([pooled, conditions], dim=1))[:, 0], pooled


def make_rings(blurred_masks: Tensor) -> Tensor:
    """Return (batch, ring, y, x) weights that peak where (batch, y, x) `blurred_masks` is at each ring's level."""
    levels = blurred_masks.new_tensor(_RING_LEVELS).view(-1, 1, 1)
    return (1 - (blurred_masks[:, None].sqrt() - levels.sqrt()).abs() / 0.2).clamp(min=0)


def compute_critic_losses(
    critic: Critic, rendered: Tensor, real: Tensor, conditions: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the critic's logistic loss, and the generator's adversarial and feature-matching losses.

    Each has gradients only for its own network, so one optimiser step on their sum trains both.

    Args:
        rendered: (batch, 2, 3, y, x): HU and mask on three slices. `real` has the same layout.
        conditions: those of `rendered`, then those of `real`.
    """
    crops = torch.cat([rendered, real]).flip([axis for axis in (2, 3, 4) if torch.rand(()) < 0.5])
    hu, masks = (crops.mT if torch.rand(()) < 0.5 else crops).unbind(dim=1)
    masks, count = masks[:, 1].detach(), len(rendered)

    logits, features = critic(hu.detach(), masks, conditions)
    critic_loss = functional.softplus(logits[:count]).mean() + functional.softplus(-logits[count:]).mean()

    frozen_parameters = {name: parameter.detach() for name, parameter in critic.named_parameters()}
    logits, rendered_features = torch.func.functional_call(
        critic, frozen_parameters, (hu[:count], masks[:count], conditions[:count])
    )
    feature_loss = compute_feature_matching_loss(rendered_features, features[count:].detach())
    return critic_loss, functional.softplus(-logits).mean(), feature_loss


def compute_feature_matching_loss(rendered_features: Tensor, real_features: Tensor) -> Tensor:
    """Estimate the squared standardised difference of the population means of (batch, feature) tensors.

    The estimate is unbiased. The squared difference of the batch means would also penalise variety among nodules.
    """
    differences = (rendered_features - real_features) / (real_features.std(dim=0) + 0.02)
    cross_products = differences.sum(dim=0).square() - differences.square().sum(dim=0)
    return cross_products.mean() / (len(differences) * (len(differences) - 1))


def _blur_masks(masks: Tensor) -> Tensor:
    pixels = torch.arange(masks.shape[-1], device=masks.device)
    kernel = (-0.5 * ((pixels[:, None] - pixels) / _MASK_SIGMA_PIXELS) ** 2).clamp(min=-25).softmax(dim=1)
    blurred = kernel @ masks @ kernel.T
    return blurred / (blurred.amax(dim=(1, 2), keepdim=True) + 1e-3)


def _build_input(hu: Tensor, blurred_masks: Tensor) -> Tensor:
    """Return the slices in a lung window, and of the middle one a soft-tissue window, fine detail and the gradient.

    The gradient is split along and across the mask's normal, so that one filter serves every side of the nodule.
    """
    below, image, above = ((hu.clamp(max=200) + 800) / 500).unbind(dim=1)
    soft_tissue = (hu[:, 1] / 150).tanh() + 1
    fine_detail = 8 * (image - functional.avg_pool2d(image, 3, 1, 1, count_include_pad=False))
    slope_y, slope_x = torch.gradient(image, dim=(1, 2))
    normal_y, normal_x = torch.gradient(blurred_masks, dim=(1, 2))
    gain = 3 / (torch.hypot(normal_y, normal_x) + 1e-4)
    normal_slope = gain * (slope_y * normal_y + slope_x * normal_x)
    tangential_slope = 3 * gain * (slope_y * normal_x - slope_x * normal_y).abs()
    channels = [below - image, above - image, image, soft_tissue, fine_detail, normal_slope, tangential_slope]
    return torch.stack([*channels, blurred_masks], dim=-1).permute(0, 3, 1, 2)


def _average_in_rings(features: Tensor, rings: Tensor) -> Tensor:
    weights = rings / (rings.sum(dim=(2, 3), keepdim=True) + 2)
    return (weights.flatten(2) @ features.flatten(2).mT).flatten(1)
