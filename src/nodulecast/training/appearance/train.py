"""Training of an appearance model, from a cohort to its weights file."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from nodulecast.models.appearance.layered_network import LayeredNoFoNet
from nodulecast.models.appearance.nofonet import ARCHITECTURES, Architecture, NoFoNet
from nodulecast.models.appearance.renderers import LAYERED_ARCHITECTURE
from nodulecast.models.devices import export_arrays
from nodulecast.models.registry import write_weights
from nodulecast.training.appearance.cube_examples import load_cube_examples
from nodulecast.training.appearance.layered_examples import LayeredExample
from nodulecast.training.appearance.layered_fit import fit_layered_network
from nodulecast.training.appearance.paired_cohort import PairedCohort
from nodulecast.training.appearance.published_fit import LossWeights, fit_texture_net, fit_warp_net
from nodulecast.training.appearance.simulated_cohort import SimulatedCohort
from nodulecast.training.checkpoints import log, validate_run_directory

Cohort = PairedCohort | SimulatedCohort

_LAYERED_SAMPLING_RATE = 0.6
_PUBLISHED_SAMPLING_RATE = 4.0


def open_cohort(data_directory: Path) -> Cohort:
    """Open a cohort of real pairs if `data_directory` holds one, else the public data."""
    return PairedCohort(data_directory) if (data_directory / "pairs").is_dir() else SimulatedCohort(data_directory)


def train_appearance_model(
    cohort: Cohort, output_directory: Path, model: str, epochs: int, device: torch.device
) -> None:
    """Write appearance.safetensors to `output_directory`. A repeated call resumes.

    Args:
        model: "conditioned" for the layered model, or a key of `ARCHITECTURES`.

    Raises:
        InputError: if `output_directory` holds a run with other data or settings.
    """
    work_directory = output_directory / "appearance-work"
    validate_run_directory(work_directory, {"cohort": cohort.fingerprint, "model": model, "epochs": epochs})
    torch.manual_seed(0)
    network: torch.nn.Module
    architecture: dict[str, Any]
    if model == "conditioned":
        architecture = LAYERED_ARCHITECTURE
        network, pair_count = _train_layered_network(cohort, epochs, work_directory, device)
    else:
        architecture = asdict(ARCHITECTURES[model])
        network, pair_count = _train_published_network(cohort, ARCHITECTURES[model], epochs, work_directory, device)
    description = {
        "architecture": architecture,
        "simulated": cohort.is_simulated,
        "pairs": pair_count,
        "epochs": epochs,
    }
    write_weights(output_directory, "appearance", export_arrays(network), **description)


def _train_layered_network(
    cohort: Cohort, epochs: int, work_directory: Path, device: torch.device
) -> tuple[LayeredNoFoNet, int]:
    log.info("splitting the nodules into layers")
    pairs = [LayeredExample.from_pair(pair) for pair in cohort.iterate_training_pairs(_LAYERED_SAMPLING_RATE)]
    nodules = [LayeredExample.from_nodule(case.nodule, case.density) for case in cohort.iterate_training_nodules()]
    network = LayeredNoFoNet().to(device)
    fit_layered_network(network, pairs, nodules, epochs=epochs, checkpoint_directory=work_directory)
    return network, len(pairs)


def _train_published_network(
    cohort: Cohort, architecture: Architecture, epochs: int, work_directory: Path, device: torch.device
) -> tuple[NoFoNet, int]:
    pairs = cohort.iterate_training_pairs(_PUBLISHED_SAMPLING_RATE)
    examples = load_cube_examples(pairs, work_directory / "examples.safetensors")
    network = NoFoNet(architecture).to(device)
    fit_warp_net(network, LossWeights(), examples, epochs, work_directory / "warp-net.safetensors")
    fit_texture_net(network, LossWeights(), examples, epochs, work_directory / "texture-net.safetensors")
    return network, len(examples.days)
