"""`nodulecast train outline`."""

import math
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from nodulecast.errors import InputError
from nodulecast.models.devices import Device, export_arrays, select_device
from nodulecast.models.registry import WeightFile, Weights, write_weights
from nodulecast.models.segmentation.network import (
    INITIAL_FIELDS_MM,
    InferenceSettings,
    SegmentationNet,
    read_segmentation_model,
)
from nodulecast.training.checkpoints import compute_fingerprint, fit_network, load_or_compute, validate_run_directory
from nodulecast.training.nodule_cubes import NoduleCubes
from nodulecast.training.rated_cohort import HELD_OUT_FOLDS, RatedCohort
from nodulecast.training.segmentation.crops import pack_crops
from nodulecast.training.segmentation.sampler import ClickSampler

EPOCHS = 200
INFERENCE = InferenceSettings(
    logit_bias=0.35,
    initial_fields_mm=INITIAL_FIELDS_MM,
    click_passes=(1, 1),
    centred_passes=(1, 1, 1, 1, 1, 1, 4),
    preserves_volume=True,
)
_BATCH_SIZE = 16
_CUBES_PER_DRAW = 64
# Drawing a cube costs about as much as training on it, so each is used in three orientations: (flip axes, transpose).
_ORIENTATIONS = (((), False), ((-3, -2), True), ((-3, -1), False))
_CROSS_ENTROPY_WEIGHT = 3.0
_DICE_SMOOTHING_CELLS = 20.0


def train_outline(
    data_directory: Path,
    output_directory: Path,
    *,
    epochs: int = EPOCHS,
    weights: Weights = None,
    device: Device = None,
) -> None:
    """Write outline.safetensors to `output_directory`, from all folds but `HELD_OUT_FOLDS`. Run it again to resume.

    Args:
        weights: a directory whose segmentation network is fine-tuned. By default training starts from random weights.

    Raises:
        InputError: if the data has no cube in a training fold, or `output_directory` holds a different run.
    """
    cohort, cubes = RatedCohort(data_directory), NoduleCubes(data_directory)
    training_folds = sorted(set(range(10)) - set(HELD_OUT_FOLDS))
    training_cube_ids = cubes.table.index[cubes.table.fold.isin(training_folds)].tolist()
    if not training_cube_ids:
        raise InputError(f"'{data_directory}' has no nodule cube in the training folds {training_folds}; add patients.")
    initial_file = None if weights is None else WeightFile.find("outline", weights)
    run_directory = output_directory / "outline-work"
    settings = {
        "cohort": cohort.fingerprint,
        "cubes": training_cube_ids,
        "epochs": epochs,
        "initial_weights": None if initial_file is None else compute_fingerprint([initial_file.path]),
    }
    validate_run_directory(run_directory, settings)
    crops = load_or_compute(run_directory / "crops.safetensors", lambda: pack_crops(cohort, cubes, training_folds))

    torch.manual_seed(0)
    network = SegmentationNet() if initial_file is None else read_segmentation_model(initial_file).network
    selected_device = select_device(device)
    network.to(selected_device)
    sampler = ClickSampler(crops, selected_device)
    # An epoch has about as many training examples as there are nodules.
    nodule_count, examples_per_draw = len(crops["fold"]), _CUBES_PER_DRAW * len(_ORIENTATIONS)
    draw_count = math.ceil(nodule_count / examples_per_draw)
    fit_network(
        network,
        lambda: _iterate_losses(network, sampler, draw_count),
        epochs=epochs,
        steps_per_epoch=draw_count * examples_per_draw // _BATCH_SIZE,
        learning_rate=3e-3,
        weight_decay=0.03,
        checkpoint=run_directory / "outline-net.safetensors",
    )
    description = {"inference": asdict(INFERENCE), "nodules": nodule_count, "epochs": epochs}
    write_weights(output_directory, "outline", export_arrays(network), **description)


def _iterate_losses(network: SegmentationNet, sampler: ClickSampler, draw_count: int) -> Iterator[Tensor]:
    for _ in range(draw_count):
        cubes, click_maps = sampler.draw_batch(_CUBES_PER_DRAW)
        layers = torch.stack([cubes.hu, click_maps, cubes.mask, cubes.loss_weight])
        for flip_axes, is_transposed in _ORIENTATIONS:
            for rows in torch.randperm(_CUBES_PER_DRAW).split(_BATCH_SIZE):
                batch = layers[:, rows].flip(flip_axes)
                hu, batch_click_maps, mask, loss_weight = batch.mT if is_transposed else batch
                logits = network(hu, batch_click_maps, cubes.field_mm[rows], cubes.slice_spacing_mm[rows])
                yield compute_loss(logits, mask, loss_weight)


def compute_loss(logits: Tensor, mask: Tensor, loss_weight: Tensor) -> Tensor:
    """Return the soft Dice loss plus cross-entropy, over the cells that `loss_weight` selects."""
    probability, cube_axes = logits.sigmoid(), (1, 2, 3)
    overlap = (loss_weight * probability * mask).sum(cube_axes)
    total = (loss_weight * (probability**2 + mask**2)).sum(cube_axes)
    dice = (2 * overlap + _DICE_SMOOTHING_CELLS) / (total + _DICE_SMOOTHING_CELLS)
    cross_entropy = functional.binary_cross_entropy_with_logits(logits, mask, loss_weight)
    return 1 - dice.mean() + _CROSS_ENTROPY_WEIGHT * cross_entropy
