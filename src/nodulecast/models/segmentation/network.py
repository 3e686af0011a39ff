"""The segmentation U-Net, the geometry of its input cube, and the loader of its weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn import functional

from nodulecast.imaging.volume import Array
from nodulecast.models.devices import load_arrays
from nodulecast.models.registry import WeightFile

CUBE_SIZE = 32
INITIAL_FIELDS_MM = (24.0, 48.0, 80.0)
_CLICK_RADIUS_CELLS = 3.0
_CONDITION_COUNT = 2  # the field of view and the slice spacing
_PRIOR_LOGIT = -3.0  # most cells are background


def compute_field_mm(extent_mm: ArrayLike) -> Array:
    """Return the edge length of the input cube for a nodule whose bounding box has the longest side `extent_mm`."""
    return np.clip(1.6 * np.asarray(extent_mm) + 10, 18, 100)


def render_clicks(click_cells: Tensor) -> Tensor:
    """Convert (batch, 3) cell indices to (batch, z, y, x) Gaussian heat maps."""
    offsets = torch.arange(CUBE_SIZE, device=click_cells.device) - click_cells[..., None]
    z, y, x = torch.exp(-((offsets / _CLICK_RADIUS_CELLS) ** 2)).unbind(dim=1)
    return z[:, :, None, None] * y[:, None, :, None] * x[:, None, None, :]


def _build_layer(input_channels: int, output_channels: int, stride: int = 1, kernel_size: int = 3) -> nn.Sequential:
    convolution = nn.Conv3d(input_channels, output_channels, kernel_size, stride, kernel_size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm3d(output_channels), nn.ReLU(inplace=True))


class SegmentationNet(nn.Module):
    """A three-level 3D U-Net. Each block of 2³ cells becomes channels, which a CPU convolves much faster.

    The attribute names are keys in the weight files.
    """

    def __init__(self) -> None:
        super().__init__()
        self.scale = nn.Linear(_CONDITION_COUNT, 24)
        self.fine = _build_layer(16, 24)
        self.middle = nn.Sequential(_build_layer(24, 40, stride=2), _build_layer(40, 40))
        self.coarse = nn.Sequential(
            _build_layer(40, 64, stride=2), _build_layer(64, 64), _build_layer(64, 40, kernel_size=1)
        )
        self.middle_up = nn.Sequential(_build_layer(40, 40), _build_layer(40, 24, kernel_size=1))
        self.fine_up = _build_layer(24, 24)
        self.out = nn.Sequential(_build_layer(24 + 16, 48, kernel_size=1), nn.Conv3d(48, 8, 1))
        self.to(memory_format=torch.channels_last_3d)

    def forward(self, hu: Tensor, click_maps: Tensor, field_mm: Tensor, slice_spacing_mm: Tensor) -> Tensor:
        """Map (batch, z, y, x) cubes and click heat maps, with two lengths per cube, to logits of the same shape."""
        batch_size, half_size = len(hu), CUBE_SIZE // 2
        images = torch.stack([(hu.clamp(-1024, 400) + 600) / 400, 3 * click_maps], dim=-1)
        blocks = images.view(batch_size, half_size, 2, half_size, 2, half_size, 2, 2).permute(0, 1, 3, 5, 2, 4, 6, 7)
        block_channels = blocks.reshape(batch_size, half_size, half_size, half_size, 16).movedim(-1, 1)
        conditions = torch.stack([field_mm / 32, slice_spacing_mm.clamp(0.5, 5) / 1.5], dim=1).log()

        fine = self.fine(block_channels) + self.scale(conditions)[..., None, None, None]
        middle = self.middle(fine)
        middle = self.middle_up(middle + functional.interpolate(self.coarse(middle), scale_factor=2))
        fine = self.fine_up(fine + functional.interpolate(middle, scale_factor=2))
        block_logits = self.out(torch.cat([fine, block_channels], dim=1)) + _PRIOR_LOGIT
        return block_logits.unflatten(1, (2, 2, 2)).permute(0, 4, 1, 5, 2, 6, 3).reshape(hu.shape)


@dataclass(frozen=True)
class InferenceSettings:
    """How a weight file's network is applied. The defaults describe files that store no settings.

    Attributes:
        logit_bias: added to every logit, so that volumes are unbiased.
        initial_fields_mm: the fields of view that the search starts from.
        click_passes: for each pass that is prompted with the click, the number of mirrored inputs to average.
        centred_passes: the same for the passes that follow, which are prompted with the centre of the current mask.
            Once the volume has converged, only the last of them still runs.
        preserves_volume: whether the mask gets the volume measured on the cells, which depends less on the position of
            the CT's voxels than a threshold on them does.
    """

    logit_bias: float = 0.3
    initial_fields_mm: Sequence[float] = (48.0,)
    click_passes: Sequence[int] = (2, 2, 4)
    centred_passes: Sequence[int] = ()
    preserves_volume: bool = False


@dataclass(frozen=True)
class SegmentationModel:
    network: SegmentationNet
    settings: InferenceSettings


def read_segmentation_model(weight_file: WeightFile) -> SegmentationModel:
    """Read a model onto the CPU. Raises `InputError` if the file does not hold a segmentation network."""
    arrays, description = weight_file.read()
    network = SegmentationNet()
    try:
        settings = InferenceSettings(**description.get("inference", {}))
        # Files of version 0.1.0 have no column for the slice spacing; zeros leave their output unchanged.
        scale_weight = arrays["scale.weight"]
        scale_weight = np.pad(scale_weight, [(0, 0), (0, _CONDITION_COUNT - scale_weight.shape[-1])])
        load_arrays(network, arrays | {"scale.weight": scale_weight})
    except (KeyError, RuntimeError, TypeError, ValueError) as error:
        raise weight_file.make_damage_error() from error
    return SegmentationModel(network.eval(), settings)


@lru_cache(maxsize=4)
def load_segmentation_model(weight_file: WeightFile, device: torch.device) -> SegmentationModel:
    """Read a model, move it to `device`, and cache it."""
    model = read_segmentation_model(weight_file)
    model.network.to(device)
    return model
