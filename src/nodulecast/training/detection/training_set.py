"""The records of the training folds on one device, and the pools of positions that samples are drawn from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from nodulecast.models.detection.preprocessing import to_code
from nodulecast.models.detection.sampling import VolumeStore, build_regular_grid
from nodulecast.models.tensors import to_tensor
from nodulecast.training.detection.preparation import Record, RecordKind

SUBSOLID_TEXTURE = 3.5
_SUBSOLID_WEIGHT = 2.0
_LARGE_RADIUS_MM, _MAX_SIZE_WEIGHT = 7.0, 2.5  # Masses are rare, and the worst to miss.
_MARK_MARGIN_MM = 4.0
_ABSENT_MARK = (-1e4, -1e4, -1e4, 1, 0, 0)


@dataclass(frozen=True)
class Anchors:
    """Positions that samples are centred on, with a row each. `reader_counts` is 0 for background."""

    record_indices: Tensor
    positions_mm: Tensor
    radii_mm: Tensor
    reader_counts: Tensor
    weights: Tensor

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, indices: Tensor | slice) -> "Anchors":
        return Anchors(*(values[indices] for values in vars(self).values()))

    def select_if_any(self, is_selected: Tensor) -> "Anchors":
        """Select rows; all of them if none is selected, so that a small cohort leaves no pool empty."""
        return self[is_selected] if is_selected.any() else self

    def draw_rows(self, count: int) -> "Anchors":
        """Draw `count` rows with replacement, in proportion to `weights`."""
        return self[torch.multinomial(self.weights, count, replacement=True)]

    @staticmethod
    def concatenate_rows(parts: Sequence["Anchors"]) -> "Anchors":
        return Anchors(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))


class TrainingSet:
    """Records on `device`.

    Attributes:
        marks: (record, mark, 6), with the columns of a record's marks, padded with marks far outside.
        context_nodules, slab_nodules: the nodules of scans and cubes; those of slabs.
        background: unmarked positions in the search regions.
        aerated_background, vessel_background: the subsets in air; in opaque structures that lung surrounds.
    """

    def __init__(self, records: Sequence[Record], device: torch.device) -> None:
        self.device = device
        spacings_mm = [record["spacing"] for record in records]
        self.codes = VolumeStore([record["codes"] for record in records], spacings_mm, device)
        no_opacity = np.zeros((1, 1, 1), np.uint8)
        self.opacities = VolumeStore([record.get("opacity", no_opacity) for record in records], spacings_mm, device)
        self.is_slab = to_tensor([record["kind"][0] == RecordKind.SLAB for record in records], device) > 0

        mark_count = max(len(record["marks"]) for record in records)
        marks = np.tile(np.array(_ABSENT_MARK, np.float32), (len(records), mark_count, 1))
        for index, record in enumerate(records):
            marks[index, : len(record["marks"])] = record["marks"]
        self.marks = to_tensor(marks, device)

        nodules = self._list_nodules()
        self.context_nodules = nodules[~self.is_slab[nodules.record_indices]]
        self.slab_nodules = nodules[self.is_slab[nodules.record_indices]]
        self.background = Anchors.concatenate_rows(
            [self._list_background(index, record) for index, record in enumerate(records) if "opacity" not in record]
        )
        neighbours_mm = self.background.positions_mm[:, :, None] + build_regular_grid(3, 7.0, device).flatten(1)
        neighbour_codes = torch.cat(
            [
                self.codes.sample_points(indices, positions_mm)[0]
                for indices, positions_mm in zip(
                    self.background.record_indices.split(4096), neighbours_mm.split(4096), strict=True
                )
            ]
        )
        centre_codes = neighbour_codes[:, neighbour_codes.shape[1] // 2]
        aerated_fractions = (neighbour_codes < to_code(-600)).float().mean(dim=1)
        self.aerated_background = self.background.select_if_any(centre_codes < to_code(-600))
        is_vessel = (centre_codes > to_code(-500)) & (aerated_fractions > 0.4)
        self.vessel_background = self.background.select_if_any(is_vessel)

    def is_marked(self, record_indices: Tensor, positions_mm: Tensor) -> Tensor:
        """Tell whether each of the (batch, point, 3) `positions_mm` is on or next to a mark of its record."""
        marks = self.marks[record_indices]
        distances_mm = (positions_mm[:, :, None] - marks[:, None, :, :3]).norm(dim=-1)
        return (distances_mm < marks[:, None, :, 3] + _MARK_MARGIN_MM).any(dim=-1)

    def _list_nodules(self) -> Anchors:
        is_nodule = self.marks[..., 4] > 0
        marks = self.marks[is_nodule]
        weights = marks[:, 4].clamp(1.5, 3) * torch.where(marks[:, 5] < SUBSOLID_TEXTURE, _SUBSOLID_WEIGHT, 1)
        weights *= (marks[:, 3] / _LARGE_RADIUS_MM).clamp(1, _MAX_SIZE_WEIGHT)
        return Anchors(is_nodule.nonzero()[:, 0], marks[:, :3], marks[:, 3], marks[:, 4], weights)

    def _list_background(self, record_index: int, record: Record) -> Anchors:
        points_mm, marks = record["search_points"], record["marks"]
        distances_mm = np.linalg.norm(points_mm[:, None] - marks[:, :3], axis=-1)
        positions_mm = to_tensor(points_mm[(distances_mm >= marks[:, 3] + _MARK_MARGIN_MM).all(axis=1)], self.device)
        ones = torch.ones(len(positions_mm), device=self.device)
        return Anchors(ones.long() * record_index, positions_mm, 3 * ones, 0 * ones, ones)
