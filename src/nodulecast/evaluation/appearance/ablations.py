"""The rows of the paper's Table 1, trained on a short schedule."""

from collections.abc import Iterable
from copy import deepcopy
from pathlib import Path

import torch
from torch import Tensor

from nodulecast.evaluation.appearance.image_table import Method, Prediction, make_network_method
from nodulecast.models.appearance.cube_roi import CubeRoi
from nodulecast.models.appearance.nofonet import (
    ARCHITECTURES,
    HU_PER_UNIT,
    NoFoNet,
    compute_time_step,
    encode_condition,
    normalise,
)
from nodulecast.models.appearance.unet import UNet
from nodulecast.models.tensors import to_array, to_tensor
from nodulecast.training.appearance import losses
from nodulecast.training.appearance.cube_examples import CubeExamples, load_cube_examples
from nodulecast.training.appearance.pairs import Pair
from nodulecast.training.appearance.published_fit import LossWeights, fit_on_cubes, fit_texture_net, fit_warp_net


def get_schedule(device: torch.device) -> tuple[str, int]:
    """Return the architecture's name and the epoch count. At the paper's width, a CPU would need most of a day."""
    return ("published", 20) if device.type == "cuda" else ("published-slim", 5)


def train_ablations(pairs: Iterable[Pair], work_directory: Path, device: torch.device) -> dict[str, Method]:
    """Train the paper's five models, with checkpoints in `work_directory`, and return them by their row titles."""
    architecture_name, epochs = get_schedule(device)
    examples = load_cube_examples(pairs, work_directory / "examples.safetensors")
    methods = {
        "U-Net": _train_direct_prediction(examples, work_directory / "u-net.safetensors", device, uses_time=False),
        "+TEM": _train_direct_prediction(examples, work_directory / "tem.safetensors", device, uses_time=True),
    }
    for name, weights in (("WarpNet", LossWeights(segmentation=0)), ("+segmentation loss", LossWeights())):
        torch.manual_seed(0)
        network = NoFoNet(ARCHITECTURES[architecture_name]).to(device)
        fit_warp_net(network, weights, examples, epochs, work_directory / f"warp-{len(methods)}.safetensors")
        methods[name] = make_network_method(deepcopy(network))  # An untrained TextureNet outputs zero.
    fit_texture_net(network, LossWeights(), examples, epochs, work_directory / "texture.safetensors")
    return methods | {"+TextureNet": make_network_method(network)}


def _train_direct_prediction(
    examples: CubeExamples, checkpoint_path: Path, device: torch.device, *, uses_time: bool
) -> Method:
    """Train a U-Net that outputs the later image itself."""
    architecture_name, epochs = get_schedule(device)
    torch.manual_seed(0)
    network = UNet(1, 1, *ARCHITECTURES[architecture_name].warp_widths).to(device)

    def predict_cube(hu: Tensor, days: Tensor) -> Tensor:
        code = encode_condition(compute_time_step(days), network.code_width)
        return network(normalise(hu), code if uses_time else torch.zeros_like(code))

    def compute_loss(cubes: Tensor, days: Tensor) -> Tensor:
        later_hu, later_mask, is_scanned = cubes[:, 4:].split(1, dim=1)
        voxel_weights = is_scanned * losses.compute_emphasis(later_mask)
        return losses.compute_intensity_loss(predict_cube(cubes[:, :1], days), normalise(later_hu), voxel_weights)

    @torch.inference_mode()
    def predict_pair(pair: Pair) -> Prediction:
        roi = CubeRoi(pair.earlier, follows_size=False)
        cube = predict_cube(to_tensor(roi.input_cube[None, :1], device), to_tensor([pair.days], device))
        cube_hu = (roi.resample_from_cube(to_array(cube[0, 0]), roi.full_box) + 1) * HU_PER_UNIT - 1024
        return Prediction(roi.ct.with_array(cube_hu).resample_onto(pair.earlier.ct, None).array)

    fit_on_cubes(network, compute_loss, examples, epochs, checkpoint_path)
    return predict_pair
