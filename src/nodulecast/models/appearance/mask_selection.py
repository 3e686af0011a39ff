"""Selection of masks of a given volume, for a batch on any device."""

import torch
from torch import Tensor

_SCORE_BIN_COUNT = 16384
_MAX_MASK_SCORE = 3.001


def select_mask(scores: Tensor, voxel_counts: Tensor) -> Tensor:
    """Return, per batch entry, the mask of the `voxel_counts` highest scores, to the resolution of a histogram.

    Args:
        scores: (batch, z, y, x), from 0 to 3. Voxels with a score of 0 are never selected.
    """
    bins = (scores * (_SCORE_BIN_COUNT / _MAX_MASK_SCORE)).short()
    histograms = torch.stack([entry.flatten().bincount(minlength=_SCORE_BIN_COUNT) for entry in bins])
    counts_from_top = histograms.flip(1).cumsum(dim=1)
    bins_from_top = (counts_from_top - voxel_counts[:, None]).abs().argmin(dim=1)
    thresholds = (_SCORE_BIN_COUNT - 1 - bins_from_top).clamp(min=1)
    return bins >= thresholds.short().view(-1, 1, 1, 1)
