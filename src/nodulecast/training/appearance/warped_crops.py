"""A batch of training crops after WarpNet, on the training device."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from nodulecast.data.measurement import compute_sphere_diameter_mm
from nodulecast.models.appearance.layered_network import FIELD_SIZE, Composition, LayeredNoFoNet, warp_lesion
from nodulecast.models.appearance.lesion_layers import TECHNIQUE_COVARIATE_INDICES, StaticLayers
from nodulecast.models.appearance.warping import TrilinearSampler
from nodulecast.models.tensors import to_tensor
from nodulecast.training.appearance.layered_examples import Crop, LayeredExample


@dataclass(frozen=True)
class WarpedCrops:
    """Each tensor has a row per crop.

    Attributes:
        warped: the result of `warp_lesion`, whose rows are on its second axis.
        fields: WarpNet's output, and `mask_cubes` the mask channel of its input.
        reference: `Crop.reference`.
        conditions, reference_conditions: the critic's conditions of the rendered and of the reference nodule.
    """

    warped: Tensor
    fields: Tensor
    mask_cubes: Tensor
    static: StaticLayers
    levels_hu: Tensor
    covariates: Tensor
    growths: Tensor
    reference: Tensor
    conditions: Tensor
    reference_conditions: Tensor

    @property
    def soft_mask(self) -> Tensor:
        return self.warped[1]

    def compose_image(self, network: LayeredNoFoNet) -> Composition:
        return network.compose_image(self.warped, self.static, self.levels_hu, self.covariates, self.growths)


def warp_crops(network: LayeredNoFoNet, crops: list[Crop], *, adds_latent: bool) -> WarpedCrops:
    """Run WarpNet and warp the lesion layer of each crop. Without `adds_latent`, the growth has no random part."""
    device = network.device
    growths = to_tensor([crop.growth for crop in crops], device)
    cubes = torch.stack([crop.example.layers.cube for crop in crops]).to(device)
    covariates = torch.stack([crop.example.layers.covariates for crop in crops]).to(device)
    latent = adds_latent * torch.randn(len(crops), 3, *(FIELD_SIZE,) * 3, device=device)
    fields = _predict_with_random_flips(network, cubes, covariates, growths, latent)
    warped_crops = []
    for crop, field, growth in zip(crops, fields.split(1), growths.split(1), strict=True):
        layers = crop.example.layers
        source_indices = [
            to_tensor(layers.compute_source_indices(axis, indices, np.array([crop.growth])), device)
            for axis, indices in enumerate(crop.indices)
        ]
        warped_crops.append(warp_lesion(TrilinearSampler(layers.moving.to(device)), field, source_indices, growth))
    return WarpedCrops(
        warped=torch.cat(warped_crops, dim=1),
        fields=fields,
        mask_cubes=cubes[:, 1:2],
        static=StaticLayers(*torch.stack([crop.static for crop in crops], dim=1).to(device)),
        levels_hu=torch.stack([crop.example.layers.levels_hu for crop in crops]).to(device),
        covariates=covariates,
        growths=growths,
        reference=torch.stack([crop.reference for crop in crops]).to(device),
        conditions=to_tensor([_make_conditions(crop, crop.example) for crop in crops], device),
        reference_conditions=to_tensor([_make_conditions(crop, crop.reference_example) for crop in crops], device),
    )


def _predict_with_random_flips(
    network: LayeredNoFoNet, cubes: Tensor, covariates: Tensor, growths: Tensor, latent: Tensor
) -> Tensor:
    """Run WarpNet on cubes that are flipped along random axes (section 2.6), and flip its fields back."""
    is_flipped = (torch.rand(3) < 0.5).tolist()
    axes = [2 + axis for axis in range(3) if is_flipped[axis]]
    fields = network.warp_net(cubes.flip(axes), covariates, growths, latent)
    signs = to_tensor(np.where(is_flipped, -1, 1), cubes.device)
    return fields.flip(axes) * signs[:, None, None, None]


def _make_conditions(crop: Crop, example: LayeredExample) -> list[float]:
    """Return the grown size, the density class and the growth of `crop`, and the scan technique of `example`."""
    diameter_mm = compute_sphere_diameter_mm(crop.example.volume_mm3 * np.exp(crop.growth))
    technique = example.layers.covariates[TECHNIQUE_COVARIATE_INDICES].tolist()
    return [np.log(diameter_mm / 9) / 0.5, 2.0 * (not example.is_solid), crop.growth - 1, *technique]
