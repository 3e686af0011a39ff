"""The paper's Table 1: predicted against true later scans, in a 48 mm cube around the nodule."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from nodulecast.evaluation.appearance.realism import paste_frame
from nodulecast.evaluation.statistics import format_bootstrap_interval
from nodulecast.imaging.volume import Array, compute_dice
from nodulecast.models.appearance.nofonet import normalise
from nodulecast.models.appearance.renderers import AppearanceNetwork, create_network_renderer
from nodulecast.models.growth.progression import compute_progression_volume
from nodulecast.models.tensors import to_array, to_tensor
from nodulecast.training.appearance.pairs import Pair

_HALF_SIZE_MM = 24.0
_PROGRESSION_COLUMNS = ("Sensitivity", "Specificity", "G-mean")


@dataclass(frozen=True)
class Prediction:
    """A later scan on the earlier nodule's grid.

    Attributes:
        mask_array: None for a method that predicts only an image.
        is_volume_given: whether the method was given the true later volume.
    """

    hu: Array
    mask_array: Array | None = None
    is_volume_given: bool = False


Method = Callable[[Pair], Prediction]


def predict_no_change(pair: Pair) -> Prediction:
    return Prediction(pair.earlier.ct.array, pair.earlier.mask_array)


def make_network_method(network: AppearanceNetwork) -> Method:
    """Return a method that gives `network` the true volume ratio if it is conditioned on one, else the interval."""

    def predict_pair(pair: Pair) -> Prediction:
        renderer = create_network_renderer(pair.earlier, pair.density, network)
        if renderer.is_conditioned:
            (frame,) = renderer.render_ratios([float(np.exp(pair.growth))])
        else:
            (frame,) = renderer.render_days([pair.days])
        ct, mask_array = paste_frame(pair.earlier, frame)
        return Prediction(ct.array, mask_array, renderer.is_conditioned)

    return predict_pair


def make_image_table(pairs: Iterable[Pair], methods: Mapping[str, Method]) -> pd.DataFrame:
    """Return one row per method. Progression is scored only for methods that must predict the volume."""
    rows = []
    for pair in pairs:
        later = pair.resample_later(pair.earlier.ct)
        rows += [{"method": name} | _compare_prediction(pair, later, method(pair)) for name, method in methods.items()]
    groups = pd.DataFrame(rows).groupby("method", sort=False)
    return pd.DataFrame({"Method": name} | _summarise_method(method_rows) for name, method_rows in groups)


def _compare_prediction(pair: Pair, later: Array, prediction: Prediction) -> dict[str, object]:
    earlier, (later_hu, later_mask, is_scanned) = pair.earlier, later
    is_counted, true_mask = np.zeros(earlier.ct.shape, bool), later_mask > 0.5
    box = earlier.ct.get_box_around(earlier.centre_index, _HALF_SIZE_MM)
    is_counted[box] = is_scanned[box] > 0.5
    squared_errors = to_array(normalise(to_tensor(prediction.hu)) - normalise(to_tensor(later_hu))) ** 2
    progression_mm3 = compute_progression_volume(earlier.volume_mm3, pair.days)
    row: dict[str, object] = {
        "nodule_id": pair.nodule_id,
        "psnr": _compute_psnr(squared_errors[is_counted]),
        "squared_error": squared_errors[is_counted].mean(),
        "nodule_psnr": _compute_psnr(squared_errors[true_mask]),
        "has_progressed": pair.later_volume_mm3 >= progression_mm3,
        "is_volume_given": prediction.is_volume_given,
        "dice": np.nan,
    }
    if prediction.mask_array is not None:
        predicted_mm3 = earlier.volume_mm3 * prediction.mask_array.sum() / earlier.mask_array.sum()
        row["dice"] = compute_dice(prediction.mask_array, true_mask)
        row["is_flagged"] = predicted_mm3 >= progression_mm3
    return row


def _compute_psnr(squared_errors: Array) -> float:
    """Return the PSNR for the normalised range of 2. The error is at least that of rounding to 8 bits."""
    return float(10 * np.log10(4 / max(np.mean(squared_errors), 1 / 128**2 / 12)))


def _summarise_method(rows: pd.DataFrame) -> dict[str, str]:
    def format_mean(column: str, style: str) -> str:
        values, nodule_ids = rows[column].to_numpy(float), rows.nodule_id.to_numpy()
        return format_bootstrap_interval(nodule_ids, lambda counts: np.average(values, weights=counts), style)

    is_volume_given = bool(rows.is_volume_given.any())
    summary = {
        "Given the true later volume": "yes" if is_volume_given else "no",
        "PSNR": format_mean("psnr", ".2f"),
        "Pooled PSNR": f"{_compute_psnr(rows.squared_error.to_numpy()):.2f}",
        "Nodule PSNR": format_mean("nodule_psnr", ".2f"),
        "Dice": format_mean("dice", ".3f"),
    }
    if is_volume_given or not summary["Dice"]:
        return summary | dict.fromkeys(_PROGRESSION_COLUMNS, "")
    is_flagged, has_progressed = rows.is_flagged.astype(bool), rows.has_progressed.astype(bool)
    sensitivity, specificity = is_flagged[has_progressed].mean(), (~is_flagged[~has_progressed]).mean()
    values = (sensitivity, specificity, np.sqrt(sensitivity * specificity))
    return summary | {name: f"{value:.3f}" for name, value in zip(_PROGRESSION_COLUMNS, values, strict=True)}
