"""Intermediate results and the training loop, stored so that an interrupted run resumes."""

import hashlib
import json
import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import numpy as safe_arrays
from safetensors import torch as safe_tensors

from nodulecast.errors import InputError
from nodulecast.imaging.volume import Array
from nodulecast.io import write_atomically

log = logging.getLogger("nodulecast")


def compute_fingerprint(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def validate_run_directory(directory: Path, settings: Mapping[str, Any]) -> None:
    """Refuse to resume a run that was started with other data or settings."""
    path, text = directory / "settings.json", json.dumps(settings, indent=1, sort_keys=True)
    if path.exists() and path.read_text(encoding="utf-8") != text:
        raise InputError(f"'{directory}' holds a run with other data or settings; choose a new --out directory.")
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def load_or_compute(path: Path, compute: Callable[[], dict[str, Array]]) -> dict[str, Array]:
    if not path.exists():
        arrays = {name: array.copy() for name, array in compute().items()}
        with write_atomically(path) as temporary_path:
            safe_arrays.save_file(arrays, temporary_path)
    return safe_arrays.load_file(path)


def fit_network(
    network: torch.nn.Module,
    iterate_epoch_losses: Callable[[], Iterator[torch.Tensor]],
    *,
    epochs: int,
    steps_per_epoch: int,
    learning_rate: float,
    weight_decay: float,
    checkpoint: Path,
    betas: tuple[float, float] = (0.9, 0.999),
) -> None:
    """Minimise the losses that each epoch yields with Adam. A resumed run gives the same weights."""
    optimizer = torch.optim.AdamW(network.parameters(), learning_rate, betas, weight_decay=weight_decay)
    first_epoch = _load_checkpoint(checkpoint, network, optimizer)

    def compute_rate_factor(step: int) -> float:
        """Linear warm-up over the first 5% of training, and linear decay over the last 70%."""
        fraction = (first_epoch + (step + 0.5) / steps_per_epoch) / epochs
        return max(min(fraction / 0.05, (1 - fraction) / 0.7, 1), 0)

    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, compute_rate_factor)
    for epoch in range(first_epoch, epochs):
        torch.manual_seed(epoch)
        network.train()
        start_time, mean_loss = time.monotonic(), 0.0
        for loss in iterate_epoch_losses():
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0)
            optimizer.step()
            scheduler.step()
            mean_loss += loss.item() / steps_per_epoch
        _save_checkpoint(checkpoint, network, optimizer, epoch + 1)
        log.info(
            "%s: epoch %d of %d, loss %.4f, %.0f s",
            checkpoint.stem,
            epoch + 1,
            epochs,
            mean_loss,
            time.monotonic() - start_time,
        )
    network.eval()


def _save_checkpoint(path: Path, network: torch.nn.Module, optimizer: torch.optim.Optimizer, epochs_done: int) -> None:
    tensors = {f"network/{name}": tensor for name, tensor in network.state_dict().items()}
    for index, state in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer/{index}/{name}": tensor for name, tensor in state.items()}
    tensors["epochs"] = torch.tensor(epochs_done)
    with write_atomically(path) as temporary_path:
        safe_tensors.save_file({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, temporary_path)


def _load_checkpoint(path: Path, network: torch.nn.Module, optimizer: torch.optim.Optimizer) -> int:
    if not path.exists():
        return 0
    tensors = safe_tensors.load_file(path)
    network.load_state_dict({name: tensors[f"network/{name}"] for name in network.state_dict()})
    optimizer_state = optimizer.state_dict()
    for key, tensor in tensors.items():
        if key.startswith("optimizer/"):
            _, index, name = key.split("/")
            optimizer_state["state"].setdefault(int(index), {})[name] = tensor
    optimizer.load_state_dict(optimizer_state)
    return int(tensors["epochs"])
