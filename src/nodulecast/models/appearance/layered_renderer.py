"""The renderer of the layered model. A timeline is computed in batches on one device and copied out once."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from nodulecast.data.nodule import Nodule
from nodulecast.data.scales import Density
from nodulecast.imaging.volume import Array, Box
from nodulecast.models.appearance.forecast_roi import MIN_VOLUME_RATIO, compute_max_ratio
from nodulecast.models.appearance.frames import Frame
from nodulecast.models.appearance.layered_network import (
    FIELD_SIZE,
    TEXTURE_STRIDE,
    Composition,
    LayeredNoFoNet,
    interpolate_field,
    warp_lesion,
)
from nodulecast.models.appearance.lesion_layers import (
    MIN_FRAME_HALF_SIZE_MM,
    StaticLayers,
    create_layered_roi,
    split_into_layers,
)
from nodulecast.models.appearance.mask_selection import select_mask
from nodulecast.models.appearance.renderer import Renderer
from nodulecast.models.appearance.warping import TrilinearSampler
from nodulecast.models.tensors import allocate_tensor, to_array, to_tensor

_CALIBRATION_GROWTHS = np.array([-1.0, 0.0, 0.7, 1.4, 2.1, 2.8])
_CALIBRATION_SIZE = 20
# A CPU is fastest on batches that fit its cache, and a GPU on few, large ones.
_CPU_BATCH_VOXELS, _GPU_BATCH_VOXELS = 300_000, 16_000_000


class LayeredRenderer(Renderer):
    """Scales and warps a nodule's lesion layer, adds texture, and lays it over the fixed background."""

    @torch.inference_mode()
    def __init__(self, nodule: Nodule, density: Density, network: LayeredNoFoNet) -> None:
        self._network, self._to_tensor = network, partial(to_tensor, device=network.device)
        self._roi = create_layered_roi(nodule)
        self._layers = split_into_layers(self._roi, density).to(network.device)
        self._sampler = TrilinearSampler(self._layers.moving)
        random = np.random.default_rng(self._roi.voxel_count)
        self._latent = self._to_tensor(random.standard_normal((1, 3, *(FIELD_SIZE,) * 3)))
        self._calibration_ratios = self._measure_volume_ratios()
        self.ratio_range = (
            max(MIN_VOLUME_RATIO, float(self._calibration_ratios[0])),
            min(compute_max_ratio(nodule), float(self._calibration_ratios[-1])),
        )
        frame_box = self._find_frame_box()
        self._roi, self._layers = self._roi.crop(frame_box), self._layers.crop(frame_box)

    @torch.inference_mode()
    def render_ratios(self, ratios: Iterable[float]) -> list[Frame]:
        ratio_array = np.fromiter(ratios, float)
        growths = self._compute_growths(ratio_array)
        voxel_counts = np.maximum(np.round(self._roi.voxel_count * ratio_array), 1)
        static = StaticLayers(*self._layers.static)
        images = allocate_tensor((len(growths), *self._roi.ct.shape), self._network.device).copy_(static.scan_hu)
        masks = torch.zeros(images.shape, dtype=torch.bool, device=images.device)
        for index in np.flatnonzero(growths == 0).tolist():
            masks[index] = static.mask
        fields = self._predict_fields(growths) if growths.any() else None
        for batch, box in self._plan_batches(growths):
            assert fields is not None
            image_hu, mask_score, _ = self._render_box(growths[batch], fields[batch], box)
            images[(batch, *box)] = image_hu
            masks[(batch, *box)] = select_mask(mask_score, self._to_tensor(voxel_counts[batch]))
        return [
            self._roi.make_frame(hu, mask_array, partial(self._compute_shifts, growth))
            for hu, mask_array, growth in zip(to_array(images), to_array(masks), growths, strict=True)
        ]

    def _compute_growths(self, ratios: Array) -> Array:
        """Return the ln volume ratios of the scaling that leave `ratios` outside the wall."""
        return np.asarray(np.interp(np.log(ratios), np.log(self._calibration_ratios), _CALIBRATION_GROWTHS))

    def _find_frame_box(self) -> Box:
        """Return the voxels that the largest frame changes, with a margin."""
        changed_box = self._find_changed_box(float(self._compute_growths(np.array(self.ratio_range[1]))))
        min_box = self._roi.ct.get_box_around(self._roi.centre_index, MIN_FRAME_HALF_SIZE_MM)
        return tuple(
            slice(max(min(changed.start - 1, least.start), 0), min(max(changed.stop + 1, least.stop), size))
            for changed, least, size in zip(changed_box, min_box, self._roi.ct.shape, strict=True)
        )

    def _predict_fields(self, growths: Array) -> Tensor:
        layers = self._layers
        return self._network.warp_net(layers.cube[None], layers.covariates, self._to_tensor(growths), self._latent)

    def _compute_source_indices(self, growths: Array, box: Box) -> list[Tensor]:
        return [
            self._to_tensor(self._layers.compute_source_indices(axis, np.arange(span.start, span.stop), growths))
            for axis, span in enumerate(box)
        ]

    def _render_box(self, growths: Array, fields: Tensor, box: Box) -> Composition:
        growth = self._to_tensor(growths)
        warped = warp_lesion(self._sampler, fields, self._compute_source_indices(growths, box), growth)
        static = StaticLayers(*self._layers.static[(slice(None), *box)])
        return self._network.compose_image(
            warped, static, self._layers.levels_hu[None], self._layers.covariates, growth
        )

    def _find_changed_box(self, growth: float) -> Box:
        """Return the voxels that the lesion layer covers at `growth` or now, aligned to TextureNet's stride."""
        scale = np.exp(max(growth, 0) / 3)
        box: list[slice] = []
        for span, anchor, size in zip(
            self._layers.lesion_box, self._layers.anchor_index, self._roi.ct.shape, strict=True
        ):
            # The layer is zero on the faces of its box, so only the voxels strictly between them change.
            start = int(np.floor(anchor + (span.start - anchor) * scale)) + 1
            stop = int(np.ceil(anchor + (span.stop - 1 - anchor) * scale))
            if box:  # TextureNet's stride applies only in plane.
                start, stop = start - start % TEXTURE_STRIDE, stop + stop % TEXTURE_STRIDE
            box.append(slice(max(start, 0), min(stop, size)))
        return tuple(box)

    def _plan_batches(self, growths: Array) -> Iterator[tuple[slice, Box]]:
        """Yield runs of consecutive non-zero growths that fit a batch, each with the box that it changes."""
        max_voxels = _CPU_BATCH_VOXELS if self._network.device.type == "cpu" else _GPU_BATCH_VOXELS
        boxes = [self._find_changed_box(growth) for growth in growths]
        box_sizes = np.array([np.prod([span.stop - span.start for span in box]) for box in boxes])
        start = 0
        while start < len(growths):
            stop = start + 1
            if growths[start] != 0:
                while stop < len(growths) and growths[stop] != 0:
                    if box_sizes[start : stop + 1].max() * (stop + 1 - start) > max_voxels:
                        break
                    stop += 1
                yield slice(start, stop), boxes[start + int(growths[start:stop].argmax())]
            start = stop

    def _measure_volume_ratios(self) -> Array:
        """Return the volume ratio that each of `_CALIBRATION_GROWTHS` gives, without the part inside the wall."""
        layers, growths = self._layers, _CALIBRATION_GROWTHS
        source_indices, output_indices, is_in_roi = [], [], []
        for axis, span in enumerate(layers.lesion_box):
            indices = np.linspace(0, span.stop - span.start - 1, _CALIBRATION_SIZE)
            anchor = layers.anchor_index[axis]
            scaled = anchor + (indices + span.start - anchor) * np.exp(growths / 3)[:, None]
            rounded = np.round(scaled).astype(int)
            clipped = rounded.clip(0, self._roi.ct.shape[axis] - 1)
            broadcast_shape = [len(growths), 1, 1, 1]
            broadcast_shape[axis + 1] = _CALIBRATION_SIZE
            source_indices.append(self._to_tensor(np.tile(indices, (len(growths), 1))))
            output_indices.append(self._to_tensor(clipped.reshape(broadcast_shape), dtype=np.int64))
            is_in_roi.append(self._to_tensor((clipped == rounded).reshape(broadcast_shape)))
        soft_mask = warp_lesion(self._sampler, self._predict_fields(growths), source_indices, self._to_tensor(growths))[
            1
        ]
        visible = (
            StaticLayers(*layers.static).mutable[tuple(output_indices)] * is_in_roi[0] * is_in_roi[1] * is_in_roi[2]
        )
        mask_fraction = (soft_mask - 0.3).clamp(min=1e-6)
        volumes = to_array((mask_fraction * visible).sum(dim=(1, 2, 3))) * np.exp(growths) + 1e-6
        ratios = volumes / volumes[growths == 0]
        # Interpolation needs strictly increasing ratios, even where the wall leaves no room.
        ratios[0] = min(ratios[0], 0.999)
        return np.maximum.accumulate(ratios) * (1 + 1e-6 * growths)

    @torch.inference_mode()
    def _compute_shifts(self, growth: float, box: Box) -> Array:
        """Return the lesion layer's displacement in voxels, tapered to zero between the mask and the frame's border."""
        growths = np.array([growth])
        source_indices = self._compute_source_indices(growths, box)
        positions = interpolate_field(self._predict_fields(growths), source_indices, self._sampler.shape)
        output_indices = np.ogrid[box]
        shifts, taper = [], np.ones(())
        for axis, indices in enumerate(output_indices):
            shifts.append(to_array(positions[axis][0]) + self._layers.lesion_box[axis].start - indices)
            anchor, mask_span, last = (
                self._layers.anchor_index[axis],
                self._roi.mask_box[axis],
                self._roi.ct.shape[axis] - 1,
            )
            mask_limits = anchor + (np.array([mask_span.start - 1, mask_span.stop]) - anchor) * np.exp(growth / 3)
            taper = taper * np.interp(indices, [0, *mask_limits.clip(1, last - 1), last], [0, 1, 1, 0])
        return (np.stack(shifts) * taper).astype(np.float32)
