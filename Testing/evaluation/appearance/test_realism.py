import numpy as np
import pandas as pd
import pytest

from nodulecast.evaluation.appearance.frame_checks import measure_image_volume_ratio
from nodulecast.evaluation.appearance.realism import (
    PROPERTY_COUNT,
    RealismScorer,
    correlate_covered_detail,
    make_realism_table,
    match_by_volume,
)
from support import make_nodule


def test_matching_uses_each_real_nodule_once_and_drops_distant_volumes():
    forecast_indices, real_indices = match_by_volume(np.array([100.0, 105, 400, 9000]), np.array([410.0, 104, 30]))
    assert (forecast_indices.tolist(), real_indices.tolist()) == ([1, 2], [1, 0])


def test_the_table_reports_a_planted_difference_and_none_where_there_is_none():
    random, count = np.random.default_rng(0), 80
    volumes_mm3 = np.repeat([100.0, 400.0], count)
    table = pd.DataFrame({"patient_id": np.arange(2 * count) % 4, "volume_mm3": volumes_mm3, "spiculation": 4})

    def make_scores(volumes, shift):
        properties = random.normal(shift, 1, (len(volumes), PROPERTY_COUNT))
        ratings = dict.fromkeys(("spiculation", "margin", "vessel_correlation"), np.full(len(volumes), shift))
        return {"properties": properties, "volume_mm3": volumes, **ratings}

    forecasts = {
        "same": make_scores(volumes_mm3[count:], 0.0),
        "shifted": make_scores(volumes_mm3[count:], 0.5),
    }
    rows = make_realism_table(table, make_scores(volumes_mm3, 0.0), np.arange(count), forecasts).to_numpy()
    same, shifted = ([float(cell.split()[0]) for cell in row[1:]] for row in rows)
    assert same == pytest.approx([0.5, 0, 0, 0, 4], abs=0.15)
    assert shifted == pytest.approx([1, 0.5, 0.5, 0.5, 4], abs=0.03)


def test_the_image_volume_depends_on_neither_the_masks_size_nor_the_density(nodule):
    doubled_hu = make_nodule(diameter=9 * 2 ** (1 / 3)).ct.resample_onto(nodule.ct, None).array
    assert measure_image_volume_ratio(nodule, nodule.ct.array, nodule.mask_array) == 1
    assert measure_image_volume_ratio(nodule, doubled_hu, nodule.mask_array) == pytest.approx(2, rel=0.2)
    faint, denser = make_nodule(hu=-650), make_nodule(hu=-500)
    assert measure_image_volume_ratio(faint, denser.ct.array, denser.mask_array) == pytest.approx(1, rel=0.1)


def test_displaced_vessels_do_not_correlate(nodule):
    slab = np.zeros(nodule.ct.shape, bool)
    slab[2:10] = True
    assert correlate_covered_detail(nodule, nodule.ct.array + 200, slab) == pytest.approx(1)
    assert correlate_covered_detail(nodule, np.roll(nodule.ct.array, 5, axis=2), slab) < 0.2


def test_the_scorer_measures_the_image_and_not_the_given_mask(nodule):
    seed_mask = np.zeros(nodule.ct.shape, bool)
    seed_mask[tuple(nodule.centre_index.astype(int))] = True
    scores = RealismScorer().score_nodule(nodule.ct, seed_mask)
    assert scores["properties"].shape == (PROPERTY_COUNT,)
    assert scores["volume_mm3"] == pytest.approx(nodule.volume_mm3, rel=0.4)
