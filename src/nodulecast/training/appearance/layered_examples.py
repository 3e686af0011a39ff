"""Training batches of the layered model: crops at the scan's resolution, each with a real nodule to compare with."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from nodulecast.data.measurement import compute_sphere_diameter_mm
from nodulecast.data.nodule import Nodule
from nodulecast.data.scales import Density
from nodulecast.imaging.volume import Array
from nodulecast.models.appearance.lesion_layers import (
    LesionLayers,
    StaticLayers,
    create_layered_roi,
    split_into_layers,
)
from nodulecast.models.tensors import to_tensor
from nodulecast.training.appearance.pairs import Pair

CROP_SHAPE = (5, 32, 32)
_GROWTH_RANGE = (-0.7, 2.1)
_MAX_REFERENCE_MM3 = 15_000.0  # Larger real nodules are rare.


@dataclass(frozen=True, eq=False)
class LayeredExample:
    """One nodule's layers. The large tensors are in half precision.

    Attributes:
        mask_indices: the (z, y, x) index of each mask voxel.
        later: for a pair, `Pair.later` on the layers' grid, and `growth` is its ln volume ratio.
    """

    layers: LesionLayers
    mask_indices: Array
    spacing: Array
    volume_mm3: float
    is_solid: bool
    later: Tensor | None = None
    growth: float = 0.0

    @classmethod
    def from_nodule(cls, nodule: Nodule, density: Density) -> "LayeredExample":
        roi = create_layered_roi(nodule)
        layers = split_into_layers(roi, density)
        example = cls(layers, np.argwhere(roi.mask_array), roi.ct.spacing, nodule.volume_mm3, density == "solid")
        return example._reduce_memory(min(_GROWTH_RANGE[1], np.log(_MAX_REFERENCE_MM3 / nodule.volume_mm3)))

    @classmethod
    def from_pair(cls, pair: Pair) -> "LayeredExample":
        roi = create_layered_roi(pair.earlier)
        example = cls(
            split_into_layers(roi, pair.density),
            np.argwhere(roi.mask_array),
            roi.ct.spacing,
            pair.earlier.volume_mm3,
            is_solid=pair.density == "solid",
            later=to_tensor(pair.resample_later(roi.ct)),
            growth=pair.growth,
        )
        return example._reduce_memory(pair.growth)

    def _reduce_memory(self, max_growth: float) -> "LayeredExample":
        """Keep, in half precision, only the voxels that crops reach up to `max_growth`."""
        layers, scale = self.layers, np.exp(max(max_growth, 0) / 3)
        mask_limits = np.stack([self.mask_indices.min(axis=0) - 0.5, self.mask_indices.max(axis=0) + 0.5])
        low, high = layers.anchor_index + (mask_limits - layers.anchor_index) * scale
        start = np.maximum(low - np.array(CROP_SHAPE) / 2, 0).astype(int)
        box = tuple(map(slice, start, (high + np.array(CROP_SHAPE) / 2 + 1).astype(int)))
        layers = layers.crop(box)
        layers = replace(layers, static=layers.static.half())
        later = None if self.later is None else self.later[(slice(None), *box)].half()
        return replace(self, layers=layers, mask_indices=(self.mask_indices - start).astype(np.int16), later=later)

    def sample_crop(self, growth: float, random: np.random.Generator) -> list[Array]:
        """Return the indices, per axis, of a crop on a random slice of the nodule after `growth`.

        The crop is centred on a small nodule, and on a random voxel of one that does not fit in it.
        """
        centroid = self.mask_indices.mean(axis=0)
        offset = self.mask_indices[random.integers(len(self.mask_indices))] + random.uniform(-0.5, 0.5, 3) - centroid
        diameter_mm = compute_sphere_diameter_mm(self.volume_mm3 * np.exp(growth))
        offset[1:] *= np.clip((diameter_mm - 9) / 11, 0, 1)
        anchor = self.layers.anchor_index
        centre = np.round(anchor + (centroid + offset - anchor) * np.exp(growth / 3)).astype(int)
        return [
            np.clip(np.arange(length) + middle - length // 2, 0, size - 1)
            for length, middle, size in zip(CROP_SHAPE, centre, self.layers.static.shape[1:], strict=True)
        ]


class Crop(NamedTuple):
    """One training sample.

    Attributes:
        indices: the crop's voxels on the grid of `example`, per axis.
        static: the `StaticLayers` in the crop, stacked.
        reference: HU, mask and scanned map of a real nodule of the grown size. For a pair, the later scan.
        reference_example: the example that `reference` is from.
    """

    example: LayeredExample
    growth: float
    indices: list[Array]
    static: Tensor
    reference: Tensor
    reference_example: LayeredExample


def sample_paired_crop(example: LayeredExample, random: np.random.Generator) -> Crop:
    """Sample a crop of a pair, with the same voxels of its later scan as the reference."""
    assert example.later is not None
    indices = example.sample_crop(example.growth, random)
    static = _cut_crop(example.layers.static, indices)
    return Crop(example, example.growth, indices, static, _cut_crop(example.later, indices), example)


class UnpairedSampler:
    """Samples a real nodule as the reference, and another one of similar technique and density to grow to its size."""

    def __init__(self, examples: list[LayeredExample]) -> None:
        self._examples = examples
        log_volumes = np.log([example.volume_mm3 for example in examples])
        technique = np.log([example.spacing[:2] for example in examples]) / (0.15, 0.1)
        is_solid = np.array([example.is_solid for example in examples])
        self._growths = log_volumes[:, None] - log_volumes
        weights = np.exp(-0.5 * np.square(technique[:, None] - technique).sum(axis=-1)) + 1e-4
        weights *= (
            (is_solid[:, None] == is_solid) * (self._growths > _GROWTH_RANGE[0]) * (self._growths < _GROWTH_RANGE[1])
        )
        # Large growth changes the image most, so it is sampled most. A nodule is never its own reference.
        self._source_weights = weights * np.abs(self._growths) ** 1.5
        # Small nodules are the majority, but few of them are the result of much growth.
        reference_weights = np.clip(log_volumes - np.log(40), 0.15, 1.8) * self._source_weights.any(axis=1)
        self._reference_probabilities = reference_weights / reference_weights.sum()

    def sample_crop(self, random: np.random.Generator) -> Crop:
        reference_index = random.choice(len(self._examples), p=self._reference_probabilities)
        source_weights = self._source_weights[reference_index]
        source_index = random.choice(len(self._examples), p=source_weights / source_weights.sum())
        reference, source = self._examples[reference_index], self._examples[source_index]
        growth = float(self._growths[reference_index, source_index])
        reference_layers = StaticLayers(*_cut_crop(reference.layers.static, reference.sample_crop(0, random)))
        reference_crop = torch.stack([reference_layers.scan_hu, reference_layers.mask, torch.ones(CROP_SHAPE)])
        indices = source.sample_crop(growth, random)
        return Crop(source, growth, indices, _cut_crop(source.layers.static, indices), reference_crop, reference)


def _cut_crop(volumes: Tensor, indices: list[Array]) -> Tensor:
    """Return the voxels of (channel, z, y, x) `volumes` at the ascending `indices` of each axis, in float32."""
    volumes = volumes[(slice(None), *(slice(axis[0], axis[-1] + 1) for axis in indices))].float()
    for axis, axis_indices in enumerate(indices, start=1):
        if volumes.shape[axis] != len(axis_indices):
            volumes = volumes.index_select(axis, to_tensor(axis_indices - axis_indices[0], dtype=np.int64))
    return volumes
