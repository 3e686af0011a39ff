"""WarpNet and TextureNet for the lesion layer. `growth` is the natural logarithm of the volume ratio throughout."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from nodulecast.models.appearance.lesion_layers import (
    COVARIATE_COUNT,
    CUBE_SIZE,
    SOLID_CONTRAST_HU,
    StaticLayers,
    compute_opacity,
    get_peak_opacity,
    get_subsolid_flag,
)
from nodulecast.models.appearance.lesion_separation import HALO_LEVEL
from nodulecast.models.appearance.nofonet import add_texture, encode_condition, make_centred_grid
from nodulecast.models.appearance.warping import TrilinearSampler

FIELD_SIZE = 8
TEXTURE_STRIDE = 2
_LATENT_WEIGHT = 0.5
_MAX_FIELD_PER_GROWTH = 0.14  # in half sizes of the lesion's box
_FADE_IN_GROWTH = 0.15
_BRIDGE_GROWTH = 0.6
_BACKGROUND_SCALE_HU = 250.0
_MIN_TRANSPARENCY = 0.5
_CODE_WIDTH = 8
_TEXTURE_WIDTH = 16


class Composition(NamedTuple):
    """A batch of rendered volumes, each (batch, z, y, x).

    Attributes:
        mask_score: its highest voxels are the mask. The current mask ranks first.
        texture_hu: TextureNet's residual before it is limited.
    """

    image_hu: Tensor
    mask_score: Tensor
    texture_hu: Tensor


class WarpNet(nn.Module):
    """Predicts how the lesion layer's motion deviates from uniform scaling."""

    latent_weight: Tensor

    def __init__(self, width: int = 8) -> None:
        super().__init__()
        self.encoder = nn.ModuleList([nn.Conv3d(6, width, 4, 2, 1), nn.Conv3d(width, 2 * width, 4, 2, 1)])
        self.bottleneck = nn.Conv3d(2 * width, width, 3, 1, 1)
        self.decoder = nn.Conv3d(2 * width, width, 3, 1, 1)
        self.condition = nn.Linear(_CODE_WIDTH + COVARIATE_COUNT, width)
        self.output = nn.Conv3d(width, 3, 1)
        self.register_buffer("latent_weight", torch.tensor(_LATENT_WEIGHT))
        for parameter in self.output.parameters():
            nn.init.zeros_(parameter)

    def forward(self, cube: Tensor, covariates: Tensor, growth: Tensor, latent: Tensor) -> Tensor:
        """Return the field u as (batch, zyx) × `FIELD_SIZE`³, in half sizes of the lesion's box.

        Args:
            cube: a batch of `LesionLayers.cube`. A single cube may be paired with a batch of growths.
            latent: standard normal noise of the field's shape. It makes the growth uneven.
        """
        coordinates = make_centred_grid(CUBE_SIZE, cube.device).expand(len(cube), -1, -1, -1, -1)
        inputs = torch.cat([2 * cube, coordinates], dim=1).contiguous(memory_format=torch.channels_last_3d)
        skip = functional.leaky_relu(self.encoder[0](inputs), 0.2)
        features = functional.leaky_relu(self.encoder[1](skip), 0.2)
        features = functional.interpolate(functional.leaky_relu(self.bottleneck(features), 0.2), scale_factor=2.0)
        features = self.decoder(torch.cat([features, skip], dim=1))
        # The condition enters last, so the convolutions run once for a whole timeline.
        code = self.condition(make_code(covariates, growth))
        output = self.output(functional.leaky_relu(features + code[..., None, None, None], 0.2))
        field = output + self.latent_weight * latent
        return _MAX_FIELD_PER_GROWTH * _saturate_growth(growth).view(-1, 1, 1, 1, 1) * field.tanh()


class TextureNet(nn.Module):
    """Predicts the residual that restores the margin, attenuation and texture of a scaled lesion layer.

    It works on axial slices at the scan's resolution, because slice thickness varies too much for 3D kernels.
    """

    def __init__(self) -> None:
        super().__init__()
        self.condition = nn.Sequential(
            nn.Linear(_CODE_WIDTH + COVARIATE_COUNT, 64), nn.SiLU(), nn.Linear(64, 2 * _TEXTURE_WIDTH + 7)
        )
        # Only the first layer pads. Its inputs are zero beyond the lesion, so the output does not depend on the crop.
        self.encoder = nn.Conv2d(4, _TEXTURE_WIDTH, 4, TEXTURE_STRIDE, 1 + TEXTURE_STRIDE)
        self.hidden = nn.Conv2d(_TEXTURE_WIDTH, _TEXTURE_WIDTH, 3)
        self.output = nn.Conv2d(_TEXTURE_WIDTH, TEXTURE_STRIDE**2, 1)
        for layer in (self.encoder, self.hidden):
            nn.init.kaiming_normal_(layer.weight, a=0.2)
        for parameter in (*self.output.parameters(), *self.condition[-1].parameters()):
            nn.init.zeros_(parameter)

    def forward(
        self, lesion_hu: Tensor, soft_mask: Tensor, background: Tensor, rays: Tensor, code: Tensor, peak: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the residual r and the gain of the noise, for volumes of shape (batch, z, y, x).

        Args:
            background, rays: those static layers at unit scale, tapered to zero at the lesion layer's border.
            code: the result of `make_code`.
            peak: the opacity of each lesion's densest part.
        """
        batch_size, depth, height, width = lesion_hu.shape
        biases, gains, scalars = self.condition(code).split([_TEXTURE_WIDTH, _TEXTURE_WIDTH, 7], dim=1)
        attenuation_gain, z_sharpening, edge_shift, edge_slope, edge_roughness, vessel_gain, noise_gain = scalars.T[
            ..., None, None, None
        ]
        lesion = (lesion_hu / SOLID_CONTRAST_HU).clamp(max=1.3)
        padded = functional.pad(lesion, (0, 0, 0, 0, 1, 1))
        z_curvature = torch.add(padded[:, 2:], padded[:, :-2]).sub_(lesion, alpha=2)
        # Channels come last in memory, so that the convolutions need no reordering.
        inputs = torch.stack([lesion, soft_mask, background, rays], dim=2).flatten(0, 1)
        inputs = inputs.contiguous(memory_format=torch.channels_last)
        if height % 2 or width % 2:
            inputs = functional.pad(inputs, (0, width % 2, 0, height % 2))
        slice_biases = biases.repeat_interleave(depth, dim=0)[..., None, None]
        features = functional.leaky_relu(self.encoder(inputs).add_(slice_biases), 0.2, inplace=True)
        features = functional.leaky_relu(self.hidden(features), 0.2, inplace=True)
        # The gains modulate the 1 × 1 output convolution, which is one matrix product per batch entry.
        output_weights = self.output.weight.flatten(1).T * (1 + gains[..., None])
        blocks = features.permute(0, 2, 3, 1).reshape(batch_size, -1, _TEXTURE_WIDTH) @ output_weights
        blocks = blocks.add_(self.output.bias).view(batch_size, depth, *features.shape[2:], -1)
        residual = _unfold_blocks(blocks)[..., :height, :width]
        residual = residual.addcmul(attenuation_gain, lesion).addcmul_(z_sharpening, z_curvature)
        # A tone curve that fixes lung and peak. It steepens, shifts and roughens the edge that scaling has widened.
        level = (lesion / peak).clamp_(max=1)
        edge_weight = level.addcmul(level, level, value=-1)
        edge_change = torch.addcmul(peak * (edge_shift - 4 * edge_slope), 8 * peak * edge_slope, level)
        edge_change.addcmul_(peak * edge_roughness, rays)
        residual = residual.addcmul_(edge_weight, edge_change).addcmul_(vessel_gain, background)
        return residual, 0.85 + 0.3 * noise_gain.tanh()


class LayeredNoFoNet(nn.Module):
    """The two networks of the layered model."""

    def __init__(self) -> None:
        super().__init__()
        self.warp_net, self.texture_net = WarpNet(), TextureNet()

    @property
    def device(self) -> torch.device:
        return self.warp_net.output.weight.device

    def compose_image(
        self, warped: Tensor, static: StaticLayers, levels_hu: Tensor, covariates: Tensor, growth: Tensor
    ) -> Composition:
        """Add texture to the warped lesion layer and lay it over the background.

        Args:
            warped: the result of `warp_lesion`.
            static: the fixed layers on the same voxels.
            levels_hu: a batch of `LesionLayers.levels_hu`.
        """
        code = make_code(covariates, growth)
        growth = growth.view(-1, 1, 1, 1)
        warped_hu, soft_mask = warped
        lung_hu, tissue_hu = levels_hu.T[..., None, None, None]
        # A growing lesion adds nothing denser than its own tissue, and loses none. A shrinking one gains no tissue.
        is_growing = (growth > 0).float()
        kept_hu = static.lesion_hu * is_growing
        max_hu = (static.lesion_hu - kept_hu).add_(is_growing * (tissue_hu - lung_hu))
        lesion_hu = torch.maximum(torch.minimum(warped_hu, max_hu), kept_hu)

        # A subsolid nodule gets no residual in its halo, where added opacity would read as more nodule.
        support = (soft_mask / HALO_LEVEL).sub_(get_subsolid_flag(covariates).view(-1, 1, 1, 1)).clamp_(0, 1)
        background = (support * static.background_hu).div_(_BACKGROUND_SCALE_HU)
        rays = (1 - soft_mask).mul_(support).mul_(static.rays).div_(1 - HALO_LEVEL)  # zero deep inside the nodule
        peak = get_peak_opacity(covariates).view(-1, 1, 1, 1)
        residual, noise_gain = self.texture_net(lesion_hu, soft_mask, background, rays, code, peak)
        # Interpolation blurs at any growth, so the residual reaches its full scale early.
        residual = residual * (0.36 * SOLID_CONTRAST_HU * (1.5 * growth).tanh())
        # Without the lower limit, TextureNet could remove the ground glass of a part-solid nodule.
        lower_limit = torch.maximum((2.2 * (soft_mask - HALO_LEVEL)).clamp_(0.35, 1).mul_(lesion_hu), kept_hu)
        upper_limit = torch.maximum(lesion_hu, tissue_hu - lung_hu)
        lesion_hu = add_texture(lesion_hu, support, residual).clamp(lower_limit, upper_limit)

        # Opacity hides the background: a solid lesion covers vessels, and ground glass leaves them visible.
        # Synthetic noise replaces the variance that is hidden with it.
        opacity = compute_opacity(lesion_hu)
        visibility = (1 - opacity) / (1 - compute_opacity(static.lesion_hu)).clamp_(min=_MIN_TRANSPARENCY)
        noise_weight = (1 - visibility.detach().square()).clamp_(min=1e-6).sqrt_() * noise_gain
        background_hu = (static.background_hu * visibility).addcmul_(static.noise_hu, noise_weight)
        composite_hu = background_hu.add_(lesion_hu).add_(lung_hu)
        fade_in = (growth.abs() / _FADE_IN_GROWTH).clamp(max=1)
        image_hu = torch.lerp(static.scan_hu, composite_hu, static.mutable * fade_in)

        with torch.no_grad():
            mask_score = (
                soft_mask.addcmul(opacity, support, value=0.5).mul_(static.mutable).add_(static.mask, alpha=1.5)
            )
        return Composition(image_hu, mask_score, residual)


def make_code(covariates: Tensor, growth: Tensor) -> Tensor:
    """Return the networks' condition: the covariates, and `growth` in the paper's temporal encoding."""
    return torch.cat([encode_condition(growth, _CODE_WIDTH), covariates.expand(len(growth), -1)], dim=1)


def interpolate_field(field: Tensor, source_indices: Sequence[Tensor], box_shape: Sequence[int]) -> list[Tensor]:
    """Return the position in the lesion's box that each output voxel comes from.

    Args:
        field: WarpNet's output. It is interpolated with a Gaussian kernel, and tapers to zero at the box's faces.
        source_indices: per axis, the (batch, output size) positions under uniform scaling.

    Returns:
        The z, y and x indices, each of shape (batch, z, y, x).
    """
    knots = torch.linspace(-1, 1, FIELD_SIZE + 2, device=field.device)[1:-1]
    half_sizes = [max(size - 1, 1) / 2 for size in box_shape]
    matrices = []
    for indices, half_size in zip(source_indices, half_sizes, strict=True):
        positions = (indices / half_size - 1).clamp(-1, 1)[..., None]
        distances = (positions - knots) * ((FIELD_SIZE + 1) / 2)
        weights = (-1.4 * distances.square()).clamp(min=-20).softmax(dim=-1)
        matrices.append(weights * (1 - positions**6))
    z_matrix, y_matrix, x_matrix = matrices
    rows = torch.einsum("bczyx,biz,bjy->cbijx", field, z_matrix, y_matrix)
    broadcast_shapes = ((-1, 1, 1), (1, -1, 1), (1, 1, -1))
    positions_by_axis = []
    for axis_rows, indices, half_size, shape in zip(rows, source_indices, half_sizes, broadcast_shapes, strict=True):
        shifts = (axis_rows.flatten(1, 2) * half_size) @ x_matrix.mT
        positions_by_axis.append(shifts.unflatten(1, axis_rows.shape[1:3]).add_(indices.unflatten(1, shape)))
    return positions_by_axis


def warp_lesion(sampler: TrilinearSampler, field: Tensor, source_indices: Sequence[Tensor], growth: Tensor) -> Tensor:
    """Eq. 1 for `LesionLayers.moving`: return the warped lesion and soft mask, as (2, batch, z, y, x)."""
    warped = sampler.sample(*interpolate_field(field, source_indices, sampler.shape))
    if len(warped) == 2:
        return warped
    return warped[:2].addcmul(warped[2:], (growth / _BRIDGE_GROWTH).clamp(0, 1).view(-1, 1, 1, 1))


def _unfold_blocks(blocks: Tensor) -> Tensor:
    """Arrange (..., y, x, 4) blocks as (..., 2y, 2x) pixels, like `pixel_shuffle` but eight times faster on a CPU."""
    pixel_pairs = torch.view_as_complex(blocks.unflatten(-1, (2, 2))).mT.contiguous()
    return torch.view_as_real(pixel_pairs).flatten(-2).flatten(-3, -2)


def _saturate_growth(growth: Tensor) -> Tensor:
    """Return a factor that follows `growth` near zero and levels off at 2."""
    return 2 * (growth / 2).tanh()
