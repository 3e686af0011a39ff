"""Finding the nodules in a CT, and telling a nodule from a vessel."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import SimpleITK as sitk
import torch

from nodulecast.errors import InputError, NothingFoundError, require_number
from nodulecast.imaging.hounsfield import require_hounsfield
from nodulecast.imaging.lung_mask import segment_lungs
from nodulecast.imaging.volume import Volume
from nodulecast.io.scans import convert_ct_image
from nodulecast.models.detection.candidates import Candidates, compute_nodule_probability, find_candidates
from nodulecast.models.detection.networks import load_detection_model
from nodulecast.models.devices import Device, run_on_device
from nodulecast.models.registry import WeightFile, Weights
from nodulecast.models.segmentation.masks import crop_to_mask, crop_to_points
from nodulecast.models.segmentation.point_prompt import segment_at_point

MAX_SCAN_EXTENT_MM = 2500.0


@dataclass(frozen=True, eq=False)
class Detection:
    """A suggested nodule, for the reader to accept or reject. It is segmented when `region` or `mask` is first read.

    Attributes:
        point_lps: its centre, in mm.
        confidence: from 0 to 1. It ranks detections; it is not a probability of a nodule or of cancer.
    """

    point_lps: tuple[float, float, float]
    confidence: float
    _radius_mm: float = field(repr=False)
    _volume: Volume = field(repr=False)
    _weights: Weights = field(repr=False)
    _device: Device = field(repr=False)

    @cached_property
    def region(self) -> Volume:
        """The boolean mask on a crop of the CT's grid; a sphere of the detected size if segmentation finds nothing."""
        try:
            return segment_at_point(self._volume, self.point_lps, weights=self._weights, device=self._device).mask
        except NothingFoundError:
            grid = crop_to_points(self._volume, np.array([self.point_lps]), self._radius_mm + self._volume.spacing)
            points_lps = grid.to_points(np.moveaxis(np.indices(grid.shape), 0, -1))
            distances_mm = np.linalg.norm(points_lps - self.point_lps, axis=-1)
            return crop_to_mask(grid.with_array(distances_mm <= max(self._radius_mm, distances_mm.min())))

    @property
    def mask(self) -> sitk.Image:
        """`region` as a uint8 image on the CT's whole grid. Each access builds a new image."""
        array = np.zeros(self._volume.shape, np.uint8)
        start = np.round(self._volume.to_indices(self.region.origin)).astype(int)
        array[tuple(map(slice, start, start + self.region.shape))] = self.region.array
        return self._volume.with_array(array).to_image()


def detect_nodules(
    ct: sitk.Image, min_confidence: float | None = None, *, weights: Weights = None, device: Device = None
) -> list[Detection]:
    """Suggest the nodules in a chest CT or any part of one, most confident first.

    An empty list is not a negative exam: the detector misses some nodules.

    Args:
        ct: Hounsfield units, in any orientation and at any spacing.
        min_confidence: from 0 to 1. The default gives about two false candidates in a whole chest.

    Raises:
        InputError: if `ct` is not a CT or shows no lung, or `min_confidence` is out of range.

    Example:
        >>> nodules = [Nodule.from_images(ct, detection.mask) for detection in detect_nodules(ct)]
    """
    return find_nodules(convert_ct_image(ct), min_confidence=min_confidence, weights=weights, device=device)


def find_nodules(
    volume: Volume,
    *,
    min_confidence: float | None = None,
    weights: Weights = None,
    device: Device = None,
    progress: Callable[[str, float], None] | None = None,
) -> list[Detection]:
    """`detect_nodules` on a `Volume`. `progress` is called with a description and the completed fraction."""
    if min_confidence is not None and not 0 <= require_number("min_confidence", min_confidence) <= 1:
        raise InputError(f"min_confidence is {min_confidence}; give a number from 0 to 1.")
    if (extent_mm := max(volume.spacing * volume.shape)) > MAX_SCAN_EXTENT_MM:
        raise InputError(f"The scan spans {extent_mm:,.0f} mm, more than a patient; check that its spacing is in mm.")
    require_hounsfield(volume.array)
    weight_file = WeightFile.find("detection", weights)
    lungs = segment_lungs(volume)
    if not lungs.array.any():
        raise InputError("No lung was found in the scan; load a CT that includes the chest.")

    def report_progress(fraction: float) -> None:
        if progress is not None:
            progress("Finding nodules", fraction)

    def find_confident_candidates(selected_device: torch.device) -> Candidates:
        model = load_detection_model(weight_file, selected_device)
        candidates = find_candidates(model, volume, lungs, report_progress)
        threshold = model.default_min_confidence if min_confidence is None else min_confidence
        return candidates.select_rows(candidates.confidences >= threshold)

    candidates = run_on_device(device, find_confident_candidates)
    return [
        Detection(tuple(point_lps), confidence, radius_mm, volume, weights, device)
        for point_lps, confidence, radius_mm in zip(
            candidates.points_lps.tolist(), candidates.confidences.tolist(), candidates.radii_mm.tolist(), strict=True
        )
    ]


def is_nodule_at(volume: Volume, mask_region: Volume, *, weights: Weights = None, device: Device = None) -> bool:
    """Tell whether the structure under `mask_region` looks like a nodule, and not a vessel or other normal tissue.

    Args:
        volume: the CT, in Hounsfield units.
        mask_region: a mask inside `volume`, on any grid.

    Raises:
        InputError: if the mask is empty or lies outside the scan.
    """
    weight_file, mask = WeightFile.find("detection", weights), crop_to_mask(mask_region)

    def classify_mask(selected_device: torch.device) -> bool:
        model = load_detection_model(weight_file, selected_device)
        return compute_nodule_probability(model, volume, mask) >= model.min_nodule_probability

    return run_on_device(device, classify_mask)
