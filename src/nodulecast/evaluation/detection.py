"""`nodulecast evaluate detection`: on held-out patients, under LUNA16's rule."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import ndimage
from scipy.special import expit

from nodulecast.errors import InputError
from nodulecast.evaluation.detection_vessels import evaluate_vessel_check
from nodulecast.evaluation.evaluation_report import EvaluationReport
from nodulecast.evaluation.statistics import format_bootstrap_interval
from nodulecast.imaging.hounsfield import SOLID_HU
from nodulecast.imaging.volume import Array
from nodulecast.models.detection.candidates import Candidates
from nodulecast.models.devices import Device, select_device
from nodulecast.models.registry import Weights
from nodulecast.training.annotated_scans import POINT_COLUMNS, AnnotatedScan, list_annotated_scans
from nodulecast.training.detection.held_out import HeldOutPredictor
from nodulecast.training.detection.matching_rule import (
    DEFAULT_FALSE_CANDIDATES_PER_SCAN,
    MIN_READER_COUNT,
    find_false_candidates,
    find_hit_score,
    find_threshold,
)
from nodulecast.training.detection.training_set import SUBSOLID_TEXTURE
from nodulecast.training.nodule_cubes import NoduleCube, NoduleCubes

CPM_RATES = (0.125, 0.25, 0.5, 1, 2, 4, 8)
_DETECTOR, _BASELINE = "Detector", "Proposal U-Net alone"
_MIN_WALL_THICKNESS_MM = 9.0
_MAX_WALL_GAP_MM = 2.0


def evaluate_detection(
    data_directory: Path, output_directory: Path, *, weights: Weights = None, device: Device = None
) -> None:
    """Print the tables and write them to detection.md in `output_directory`.

    Args:
        weights: the output directory of `train_detection`, which holds the model of each split.

    Raises:
        InputError: if the data or those models are missing.
    """
    if weights is None:
        raise InputError(
            "Evaluation of the detector needs the run that records which patients each model has not seen; "
            "give the --out directory of `nodulecast train detection` as --weights."
        )
    predictor, cubes = HeldOutPredictor(Path(weights), select_device(device)), NoduleCubes(data_directory)
    scans = [scan for scan in list_annotated_scans(data_directory) if scan.fold in predictor.folds]
    scan_rows = [row for scan in scans for row in _iterate_scan_rows(scan, predictor.predict_scan(scan))]
    # Few subsolid nodules have three readers, so those of any reader count get a row of their own.
    is_evaluated = (cubes.table.n_readers >= MIN_READER_COUNT) | (cubes.table.texture < SUBSOLID_TEXTURE)
    cube_ids = cubes.table.index[is_evaluated & cubes.table.fold.isin(predictor.folds)]
    cube_rows = [_build_cube_row(cubes, nodule_id, predictor) for nodule_id in cube_ids]
    rows = pd.DataFrame(scan_rows + cube_rows)
    thresholds = {patient: _fit_threshold_without(patient, rows) for patient in rows.patient.unique()}
    rows["is_reported"] = rows[_DETECTOR] > rows.patient.map(thresholds)

    is_cube = (rows.kind == "cube") & (rows.reader_count >= MIN_READER_COUNT)
    groups = {
        "Cubes": is_cube,
        "Cubes, from 6 mm": is_cube & (rows.long_axis_mm >= 6),
        "Cubes, under 6 mm": is_cube & (rows.long_axis_mm < 6),
        "Cubes, subsolid": is_cube & (rows.texture < SUBSOLID_TEXTURE),
        "Cubes, subsolid, of any reader count": (rows.kind == "cube") & (rows.texture < SUBSOLID_TEXTURE),
        "Cubes, pleural": is_cube & rows.is_pleural.eq(True),
        "The whole scans' own nodules": rows.kind == "nodule",
    }
    report = EvaluationReport(output_directory / "detection.md")
    report.add_table(
        f"Nodules of {MIN_READER_COUNT} or more readers; false candidates counted on {len(scans)} whole scans",
        pd.DataFrame(
            _summarise_group(name, rows[is_member | rows.kind.isin(["scan", "false"])], method)
            for name, is_member in groups.items()
            for method in (_DETECTOR, _BASELINE)
        ),
    )
    report.add_table(
        "At the default threshold, fitted without the patient that it is applied to", _summarise_default(rows, groups)
    )
    report.add_table("Vessel check", evaluate_vessel_check(scans, cubes, predictor, weights=weights, device=device))


def compute_sensitivity(kinds: Array, scores: Array, weights: Array, rates: tuple[float, ...]) -> float:
    """Return the mean sensitivity over `rates` of false candidates a scan; NaN without nodules or scans.

    Each row is of kind "scan", "false", or else a nodule with the score of its best hit.
    """
    is_false, is_scan = kinds == "false", kinds == "scan"
    is_nodule, scan_count = ~is_false & ~is_scan, weights[is_scan].sum()
    if scan_count == 0 or weights[is_nodule].sum() == 0:
        return np.nan
    thresholds = [find_threshold(scores[is_false], rate * scan_count, weights[is_false]) for rate in rates]
    return float(np.average(np.mean(scores[is_nodule, None] > thresholds, axis=1), weights=weights[is_nodule]))


def _fit_threshold_without(patient: str, rows: pd.DataFrame) -> float:
    other_rows = rows[rows.patient != patient]
    allowed_count = DEFAULT_FALSE_CANDIDATES_PER_SCAN * (other_rows.kind == "scan").sum()
    return find_threshold(other_rows[_DETECTOR][other_rows.kind == "false"].to_numpy(float), allowed_count)


def _get_scores(candidates: Candidates) -> dict[str, Array]:
    return {_DETECTOR: candidates.confidences, _BASELINE: expit(candidates.proposal_logits)}


def _find_hit_scores(candidates: Candidates, centre_lps: Array, long_axis_mm: float) -> dict[str, float]:
    return {
        method: find_hit_score(candidates.points_lps, scores, centre_lps, long_axis_mm)
        for method, scores in _get_scores(candidates).items()
    }


def _iterate_scan_rows(scan: AnnotatedScan, candidates: Candidates) -> Iterator[dict[str, object]]:
    identity = {"patient": scan.patient_id}
    yield {**identity, "kind": "scan"}
    scores = _get_scores(candidates)
    for index in np.flatnonzero(find_false_candidates(scan, candidates.points_lps)):
        yield {**identity, "kind": "false", **{method: values[index] for method, values in scores.items()}}
    for _, nodule in scan.nodules[scan.nodules.reader_count >= MIN_READER_COUNT].iterrows():
        hit_scores = _find_hit_scores(candidates, nodule[POINT_COLUMNS].to_numpy(float), nodule.long_axis_mm)
        yield {**identity, "kind": "nodule", **hit_scores}


def _build_cube_row(cubes: NoduleCubes, nodule_id: str, predictor: HeldOutPredictor) -> dict[str, object]:
    cube, long_axis_mm = cubes.read_cube(nodule_id), cubes.table.diameter_mm[nodule_id]
    centre_lps = cube.ct.to_points(np.argwhere(cube.consensus).mean(axis=0))
    return {
        "patient": cube.patient_id,
        "kind": "cube",
        "long_axis_mm": long_axis_mm,
        "reader_count": cubes.table.n_readers[nodule_id],
        "texture": cube.ratings["texture"],
        "is_pleural": _is_pleural(cube),
        **_find_hit_scores(predictor.predict_cube(cube), centre_lps, long_axis_mm),
    }


def _is_pleural(cube: NoduleCube) -> bool:
    """Tell whether the nodule is within 2 mm of other opaque tissue that is at least 9 mm thick."""
    wall_size = np.ceil(_MIN_WALL_THICKNESS_MM / cube.ct.spacing).astype(int)
    wall = ndimage.grey_opening((cube.ct.array > SOLID_HU) & ~cube.readers.any(axis=0), wall_size)
    gap_size = 2 * np.ceil(_MAX_WALL_GAP_MM / cube.ct.spacing).astype(int) + 1
    return bool((ndimage.maximum_filter(wall, gap_size) & cube.consensus).any())


def _summarise_group(name: str, rows: pd.DataFrame, method: str) -> dict[str, object]:
    kinds, scores, patients = rows.kind.to_numpy(str), rows[method].to_numpy(float), rows.patient.to_numpy(str)

    def format_sensitivity(rates: tuple[float, ...]) -> str:
        return format_bootstrap_interval(patients, lambda counts: compute_sensitivity(kinds, scores, counts, rates))

    return {
        "Nodules": name,
        "Count": int(np.isin(kinds, ["cube", "nodule"]).sum()),
        "Method": method,
        "CPM": format_sensitivity(CPM_RATES),
        "Sensitivity at 1 false candidate a scan": format_sensitivity((1,)),
    }


def _summarise_default(rows: pd.DataFrame, groups: dict[str, pd.Series]) -> pd.DataFrame:
    def format_ratio(is_counted: pd.Series, is_total: pd.Series) -> str:
        subset = rows[is_counted | is_total]
        counted, total = is_counted[subset.index].to_numpy(float), is_total[subset.index].to_numpy(float)
        return format_bootstrap_interval(
            subset.patient.to_numpy(str), lambda counts: counts @ counted / (counts @ total)
        )

    figures = {"False candidates a scan": format_ratio(rows.is_reported & (rows.kind == "false"), rows.kind == "scan")}
    for name, is_member in groups.items():
        figures[f"Sensitivity: {name}"] = format_ratio(rows.is_reported & is_member, is_member)
    return pd.DataFrame({"Figure": list(figures), "Value": list(figures.values())})
