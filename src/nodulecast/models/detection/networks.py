"""The two detection networks, and the weights file that holds them."""

from functools import lru_cache

import torch
from torch import Tensor, nn
from torch.nn import functional

from nodulecast.models.detection.preprocessing import to_code
from nodulecast.models.devices import load_arrays
from nodulecast.models.registry import WeightFile

PROPOSAL_SPACING_MM = 1.25
PROPOSAL_SHAPE_MULTIPLE = 8
CELL_MM = 2 * PROPOSAL_SPACING_MM
REFERENCE_RADIUS_MM = 4.0
# A mass fills the proposal network's receptive field, so the network also runs on voxels that are this much larger.
COARSE_SCALE = 2.0
MIN_COARSE_RADIUS_MM = 7.0


def build_input(codes: Tensor, is_scanned: Tensor) -> Tensor:
    """Stack (batch, z, y, x) codes into two channels. Unscanned voxels are 0 in both, like a convolution's padding."""
    intensities = (codes - to_code(-600)) / (to_code(-200) - to_code(-600))
    return torch.stack([intensities * is_scanned, is_scanned.to(codes.dtype)], dim=-1).movedim(-1, 1)


def _build_layer(input_channels: int, output_channels: int, stride: int = 1, kernel: int = 3) -> nn.Sequential:
    convolution = nn.Conv3d(input_channels, output_channels, kernel, stride, (kernel - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm3d(output_channels), nn.ReLU(inplace=True))


class ProposalNetwork(nn.Module):
    """A U-Net from voxels of `PROPOSAL_SPACING_MM` to cells of `CELL_MM`.

    Its five output channels are the logit of a nodule's centre, the (z, y, x) offset to that centre in cells,
    and ln(radius / `REFERENCE_RADIUS_MM`).
    """

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(_build_layer(2, 24, stride=2, kernel=4), _build_layer(24, 24))
        self.middle = nn.Sequential(_build_layer(24, 48, stride=2), _build_layer(48, 48))
        self.coarse = nn.Sequential(_build_layer(48, 64, stride=2), _build_layer(64, 64), _build_layer(64, 48))
        self.middle_up = nn.Sequential(_build_layer(48, 48), _build_layer(48, 24, kernel=1))
        self.fine_up = _build_layer(24, 24)
        self.head = nn.Conv3d(24, 5, 1)
        nn.init.zeros_(self.head.weight)
        self.head.bias = nn.Parameter(torch.tensor([-4.0, 0, 0, 0, 0]))

    def forward(self, inputs: Tensor) -> Tensor:
        fine = self.fine(inputs)
        middle = self.middle(fine)
        middle = self.middle_up(middle + functional.interpolate(self.coarse(middle), scale_factor=2))
        return self.head(self.fine_up(fine + functional.interpolate(middle, scale_factor=2)))


class _ResidualLayer(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layer = _build_layer(channels, channels)

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs + self.layer(inputs)


class CandidateClassifier(nn.Module):
    """From a 32³ patch that is centred on a candidate to the logit that it is a nodule."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            _build_layer(2, 32, stride=2, kernel=4),
            _ResidualLayer(32),
            _build_layer(32, 64, stride=2),
            _ResidualLayer(64),
            _ResidualLayer(64),
            _build_layer(64, 96, stride=2),
            _ResidualLayer(96),
            _build_layer(96, 32, kernel=1),
        )
        self.head = nn.Sequential(nn.Flatten(), nn.Dropout(0.2), nn.Linear(32 * 4**3, 64), nn.ReLU(), nn.Linear(64, 1))

    def forward(self, patches: Tensor) -> Tensor:
        return self.head(self.layers(patches))[:, 0]


class DetectionModel(nn.Module):
    """Both networks and their operating points.

    Attributes:
        default_min_confidence: the confidence at which held-out scans had two false candidates each.
        min_nodule_probability: the proposal network's probability under which a mask is taken not to be a nodule.
    """

    def __init__(self, default_min_confidence: float = 0.5, min_nodule_probability: float = 0.1) -> None:
        super().__init__()
        self.proposal = ProposalNetwork()
        self.classifier = CandidateClassifier()
        self.default_min_confidence = default_min_confidence
        self.min_nodule_probability = min_nodule_probability
        self.to(memory_format=torch.channels_last_3d)

    @property
    def device(self) -> torch.device:
        return self.proposal.head.weight.device


@lru_cache(maxsize=4)
def load_detection_model(file: WeightFile, device: torch.device) -> DetectionModel:
    """Load the model for prediction. Raises `InputError` if `file` is damaged."""
    arrays, description = file.read()
    try:
        model = DetectionModel(**description["thresholds"])
        load_arrays(model, arrays)
    except (KeyError, RuntimeError, TypeError) as error:
        raise file.make_damage_error() from error
    return model.to(device).eval()
