"""The locations of the trained models, and their file format: safetensors, with a versioned description."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from nodulecast.errors import InputError
from nodulecast.imaging.volume import Array
from nodulecast.io.files import write_atomically

SHIPPED = Path(__file__).parents[1] / "weights"
FORMAT_VERSION = 1
KINDS = ("risk", "size", "appearance", "outline", "detection")

Weights = str | PathLike[str] | None


@dataclass(frozen=True)
class WeightFile:
    """A model's file. Equal while the file is unchanged, so that it can key a cache of loaded models."""

    kind: str
    path: Path
    modified_ns: int

    @classmethod
    def find(cls, kind: str, weights: Weights) -> "WeightFile":
        """`weights` is a directory that the trainer wrote. A model that it does not hold is the shipped one."""
        path = get_weights_path(SHIPPED, kind)
        if weights is not None:
            if not isinstance(weights, str | PathLike):
                raise InputError(
                    f"weights is a {type(weights).__name__}; give the path of the trainer's --out directory."
                )
            if not any(get_weights_path(Path(weights), other).is_file() for other in KINDS):
                raise InputError(
                    f"'{weights}' is not a directory of NoduleCast weights; give the trainer's --out directory."
                )
            if get_weights_path(Path(weights), kind).is_file():
                path = get_weights_path(Path(weights), kind)
        if not path.is_file():
            raise InputError(f"The {kind} model '{path}' is missing; install NoduleCast again.")
        return cls(kind, path, path.stat().st_mtime_ns)

    def read(self) -> tuple[dict[str, Array], dict[str, Any]]:
        """Read the arrays and the description."""
        from safetensors import SafetensorError, safe_open

        try:
            with safe_open(self.path, framework="numpy") as file:
                description = json.loads(file.metadata()["nodulecast"])
                arrays = {name: file.get_tensor(name) for name in list(file.keys())}
        except (SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
            raise self.make_damage_error() from error
        if description.get("version") != FORMAT_VERSION:
            raise InputError(f"'{self.path}' has format version {description.get('version')}; update NoduleCast.")
        if description.get("kind") != self.kind or not all(np.isfinite(array).all() for array in arrays.values()):
            raise self.make_damage_error()
        return arrays, description

    def make_damage_error(self) -> InputError:
        return InputError(f"'{self.path}' is damaged or is not the {self.kind} model; copy or train it again.")


def get_weights_path(directory: Path, kind: str) -> Path:
    return directory / f"{kind}.safetensors"


def write_weights(directory: Path, kind: str, arrays: Mapping[str, Array], **description: Any) -> None:
    from safetensors.numpy import save

    metadata = {"nodulecast": json.dumps({"kind": kind, "version": FORMAT_VERSION, **description})}
    with write_atomically(get_weights_path(directory, kind)) as temporary_path:
        temporary_path.write_bytes(save({name: np.array(array, order="C") for name, array in arrays.items()}, metadata))
