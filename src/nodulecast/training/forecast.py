"""`nodulecast train growth`: the size model and the appearance model."""

from pathlib import Path

from nodulecast.models.devices import Device, select_device
from nodulecast.training.appearance.train import open_cohort, train_appearance_model
from nodulecast.training.checkpoints import log
from nodulecast.training.growth import train_size_model
from nodulecast.training.growth.follow_up_table import has_follow_up_table

LAYERED_EPOCHS = 10
PUBLISHED_EPOCHS = 10


def train_growth(
    data_directory: Path,
    output_directory: Path,
    *,
    model: str = "conditioned",
    epochs: int | None = None,
    device: Device = None,
) -> None:
    """Write size.safetensors and appearance.safetensors to `output_directory`. A repeated call resumes.

    Args:
        data_directory: the public data, or a follow-up cohort of `nodulecast cohort`.
        model: "conditioned", "published" or "published-slim".
        epochs: by default `LAYERED_EPOCHS` for the conditioned model and `PUBLISHED_EPOCHS` for the others.

    Raises:
        InputError: if the data is incomplete, or `output_directory` holds a run with other data or settings.
    """
    if epochs is None:
        epochs = LAYERED_EPOCHS if model == "conditioned" else PUBLISHED_EPOCHS
    train_appearance_model(open_cohort(data_directory), output_directory, model, epochs, select_device(device))
    if has_follow_up_table(data_directory):
        train_size_model(data_directory, output_directory)
    else:
        log.info("'%s' has no follow-up measurements, so the shipped size model stays in use.", data_directory)
