"""`nodulecast bench`. Each time is a median, from the scan in memory to the result, after one warm-up run."""

import os
import statistics
import time
import tracemalloc
from collections.abc import Callable
from functools import partial

import numpy as np
import torch

import nodulecast as nc
from nodulecast.data.nodule import Nodule
from nodulecast.evaluation.benchmark.baselines import FRAME_COUNT, BaselineModels
from nodulecast.evaluation.benchmark.study_scaling import print_study_scaling
from nodulecast.imaging.phantom import make_chest_phantom
from nodulecast.imaging.volume import Volume
from nodulecast.models.devices import Device, select_device
from nodulecast.models.segmentation.point_prompt import segment_at_point

_LAST_BASELINE_DAY = 600


def run_benchmark(device: Device = None) -> None:
    device = select_device(device)
    print(f"{device}, {os.cpu_count()} cores, {torch.get_num_threads()} threads, torch {torch.__version__}; phantoms\n")
    print("| Job | NoduleCast | The papers' networks | Ratio |\n| --- | --- | --- | --- |")
    _time_against_baselines(device)
    _time_large_scans(device)
    print_study_scaling(str(device))


def _time_against_baselines(device: torch.device) -> None:
    baselines = BaselineModels(device)

    def render_timeline(nodule: Nodule) -> object:
        forecast = nc.forecast(nodule, density="solid", device=device)
        last_day = min(forecast.last_drawable_day(doubling_time_days=400), _LAST_BASELINE_DAY)
        return forecast.render_timeline(np.linspace(0, last_day, FRAME_COUNT), doubling_time_days=400)

    for diameter_mm in (8, 30):
        ct, mask = make_chest_phantom(diameter_mm)
        for name, job, baseline_job in (
            (f"{FRAME_COUNT}-frame timeline", render_timeline, baselines.render_timeline),
            ("All seven scores", partial(nc.score, device=device), baselines.compute_scores),
        ):
            time_ms = _measure_time_ms(partial(_run_from_scan, job, ct, mask), 9)
            baseline_ms = _measure_time_ms(partial(_run_from_scan, baseline_job, ct, mask), 3)
            ratio = f"{baseline_ms / time_ms:.0f}x"
            _print_row(f"{name}, {diameter_mm} mm", f"{time_ms:,.0f} ms", f"{baseline_ms:,.0f} ms", ratio)


def _time_large_scans(device: torch.device) -> None:
    ct, mask = make_chest_phantom()
    centre = Nodule.from_volumes(ct, mask).centre_lps
    segmentation_ms = _measure_time_ms(lambda: segment_at_point(ct, centre, device=device), 3)
    _print_row("One-click segmentation", f"{segmentation_ms:,.0f} ms")
    for slice_count in (100, 1000):
        padding = [(0, size - own_size) for size, own_size in zip((slice_count, 512, 512), ct.shape, strict=True)]
        large_ct = ct.with_array(np.pad(ct.array, padding, constant_values=-1000))
        job = partial(_run_from_scan, lambda nodule: nc.forecast(nodule, device=device).frame(365), large_ct, mask)
        cost = f"{_measure_time_ms(job, 5):,.0f} ms, {_measure_peak_mb(job):.0f} MB of arrays"
        _print_row(f"Scores and a frame, 512 × 512 × {slice_count}", cost)


def _print_row(job: str, cost: str, baseline_cost: str = "", ratio: str = "") -> None:
    print(f"| {job} | {cost} | {baseline_cost} | {ratio} |", flush=True)


def _run_from_scan(job: Callable[[Nodule], object], ct: Volume, mask: Volume) -> object:
    return job(Nodule.from_volumes(ct, mask))


def _measure_time_ms(job: Callable[[], object], repeat_count: int) -> float:
    durations = []
    for _ in range(repeat_count + 1):
        start_time = time.perf_counter()
        job()
        durations.append(time.perf_counter() - start_time)
    return 1000 * statistics.median(durations[1:])


def _measure_peak_mb(job: Callable[[], object]) -> float:
    tracemalloc.start()
    job()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak_bytes / 1e6
