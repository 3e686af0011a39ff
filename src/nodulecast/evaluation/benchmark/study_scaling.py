"""How the time and memory of `assess_study` and of the report grow with the number of nodules and scans."""

import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from tempfile import TemporaryDirectory

import nodulecast as nc
from nodulecast.evaluation.benchmark.synthetic_study import make_synthetic_study

_STUDY_SIZES = ((10, 2), (20, 2), (40, 2), (20, 5), (40, 5))
_COLUMNS = ("Nodules", "Scans", "Matched", "Assessment (CPU)", "Report (CPU)", "Peak memory")


def print_study_scaling(device: str) -> None:
    """Print a table with one row for each study size. Each runs in a new process, which has its own peak memory."""
    print(f"\n| {' | '.join(_COLUMNS)} |\n|{' --- |' * len(_COLUMNS)}")
    # A spawned process inherits its parent's peak memory on Linux; a child of the fork server does not.
    context = get_context("spawn" if sys.platform == "win32" else "forkserver")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as executor:
        for nodule_count, scan_count in _STUDY_SIZES:
            cells = executor.submit(_measure_study, nodule_count, scan_count, device).result()
            print(f"| {nodule_count} | {scan_count} | {' | '.join(cells)} |", flush=True)


def _measure_study(nodule_count: int, scan_count: int, device: str) -> list[str]:
    """One run after a warm-up on another study, because a study caches its registrations and scores."""
    with TemporaryDirectory() as directory:
        nc.assess_study(make_synthetic_study(1, 1), device=device).write_report(directory)
        study = make_synthetic_study(nodule_count, scan_count)
        start_times = _read_clocks()
        assessment = nc.assess_study(study, device=device)
        assessment_text, start_times = _format_elapsed_times(start_times), _read_clocks()
        assessment.write_report(directory)
        report_text = _format_elapsed_times(start_times)
    match_count = sum(bool(comparison.prior) for nodule in assessment.nodules for comparison in nodule.comparisons)
    return [f"{match_count} of {nodule_count * (scan_count - 1)}", assessment_text, report_text, _format_peak_memory()]


def _read_clocks() -> tuple[float, float]:
    return time.perf_counter(), time.process_time()


def _format_elapsed_times(start_times: tuple[float, float]) -> str:
    wall_seconds, cpu_seconds = (now - start for now, start in zip(_read_clocks(), start_times, strict=True))
    return f"{wall_seconds:.1f} s ({cpu_seconds:.1f} s)"


def _format_peak_memory() -> str:
    if sys.platform == "win32":
        return "not measured on Windows"
    import resource

    unit_bytes = 1 if sys.platform == "darwin" else 1024
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit_bytes / 1e6:,.0f} MB"
