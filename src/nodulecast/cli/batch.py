"""`nodulecast batch`: resumable, parallel assessment of a manifest."""

import hashlib
import json
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import joblib

from nodulecast import __version__
from nodulecast.cli.batch_cases import BatchSettings, CaseResult, assess_cases, group_cases
from nodulecast.errors import InputError
from nodulecast.guidelines.result import GuidelineName
from nodulecast.io.files import compute_source_stamp, write_files_atomically
from nodulecast.io.manifest import ManifestRow, read_manifest
from nodulecast.models.devices import select_device
from nodulecast.models.rating.model import load_risk_model
from nodulecast.models.registry import WeightFile
from nodulecast.reporting.csv_writer import Row, encode_csv

log = logging.getLogger("nodulecast")
Task = list[tuple[str, list[ManifestRow]]]
_OWN_COLUMNS = ("scan", "mask", "segment", "patient", "nodule")
_MODEL_KINDS = ("risk", "outline", "detection")


def run_batch(
    *,
    manifest: Path,
    output_directory: Path,
    guideline: GuidelineName,
    jobs: int,
    dask: str | None,
    weights: Path | None,
    device: str | None,
) -> None:
    """Write results.csv and patients.csv. A case is assessed again only if it failed or an input has changed."""
    if jobs == 0:
        raise InputError("--jobs is 0; give 1 or more.")
    cases = group_cases(read_manifest(manifest.resolve(), ("scan",)))
    settings = BatchSettings(guideline, weights and weights.resolve(), device)
    # A fault in the weights, the device or the output directory would fail every case, so it stops the run at once.
    load_risk_model(WeightFile.find("risk", weights), select_device(None if dask else device))
    work_directory = output_directory / "batch-work"
    write_files_atomically({work_directory / "started": b""})

    run_identity = (__version__, guideline, [WeightFile.find(kind, settings.weights) for kind in _MODEL_KINDS])
    get_stamp = cache(compute_source_stamp)
    keys = [_compute_digest((run_identity, [_identify_row(row, get_stamp) for row in rows])) for rows in cases]
    results = _read_finished_results(work_directory)
    tasks: dict[str | None, Task] = {}
    for key, rows in zip(keys, cases, strict=True):
        if key not in results:
            tasks.setdefault(rows[0].cells.get("scan"), []).append((key, rows))
    pending = list(tasks.values())
    outcomes = _run_on_dask(pending, dask, settings) if dask else _run_locally(pending, jobs, settings)
    for count, task_results in enumerate(outcomes, start=1):
        results |= task_results
        path = work_directory / f"{_compute_digest(sorted(task_results))}.json"
        write_files_atomically({path: json.dumps(task_results).encode()})
        log.info("batch: %d of %d done", count, len(pending))
    _write_tables(cases, [results[key] for key in keys], output_directory)


def _compute_digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:24]


def _identify_row(row: ManifestRow, get_stamp: Callable[[Path], str]) -> object:
    paths = [row.get_path(column) for column in ("scan", "mask") if row.cells.get(column)]
    return dict(row.cells), row.day_first, [(path, get_stamp(path)) for path in paths]


def _read_finished_results(work_directory: Path) -> dict[str, CaseResult]:
    """Read the cases that did not fail. A file that a crash left unreadable only causes its cases to be redone."""
    results = {}
    for path in sorted(work_directory.glob("[!.]*.json")):
        with suppress(ValueError, TypeError, KeyError, AttributeError):
            for key, result in json.loads(path.read_bytes()).items():
                if not result["patient"]["error"]:
                    results[key] = result
    return results


def _run_locally(tasks: Sequence[Task], jobs: int, settings: BatchSettings) -> Iterator[dict[str, CaseResult]]:
    job_count = min(joblib.effective_n_jobs(jobs), len(tasks) or 1)
    parallel = joblib.Parallel(job_count, return_as="generator_unordered", batch_size=1)
    yield from parallel(joblib.delayed(assess_cases)(task, settings) for task in tasks)


def _run_on_dask(tasks: Sequence[Task], address: str, settings: BatchSettings) -> Iterator[dict[str, CaseResult]]:
    """joblib's Dask backend returns nothing until all tasks are done, which would lose the progress of a killed run."""
    try:
        import distributed

        client = distributed.Client(address)
    except ImportError as error:
        raise InputError("--dask needs Dask; install NoduleCast with its [cluster] extra.") from error
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at '{address}'; check the address.") from error
    with client:
        futures = [client.submit(assess_cases, task, settings, pure=False) for task in tasks]
        yield from (future.result() for future in distributed.as_completed(futures))


def _write_tables(cases: Sequence[list[ManifestRow]], results: Sequence[CaseResult], output_directory: Path) -> None:
    nodule_rows, patient_rows = [], []
    for rows, result in zip(cases, results, strict=True):
        nodule_rows += [_copy_cells(rows[index]) | row for index, row in result["nodules"]]
        cells = rows[0].cells
        identity = {"patient": cells.get("patient") or cells.get("scan"), "first_line": rows[0].line}
        patient_rows.append(identity | result["patient"])
    path = output_directory / "results.csv"
    write_files_atomically({path: encode_csv(nodule_rows), path.with_name("patients.csv"): encode_csv(patient_rows)})
    scored_count = sum("malignancy" in row for row in nodule_rows)
    refused_count = sum(bool(row["error"]) for row in nodule_rows)
    print(f"Wrote {path}: {scored_count} nodules scored, {refused_count} refused (see its error column).")


def _copy_cells(row: ManifestRow) -> Row:
    """A manifest's other columns get a prefix, so that a reader's malignancy is not replaced by the model's."""
    return {name if name in _OWN_COLUMNS else f"input_{name}": text for name, text in row.cells.items() if name}
