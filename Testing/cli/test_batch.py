import threading
import time

import pandas as pd
import pytest
from distributed import LocalCluster

import nodulecast as nc
from nodulecast.cli import batch_cases
from support import make_lung_volume, run_command, save_case, save_volume


@pytest.fixture
def manifest(tmp_path):
    cases = [save_case(tmp_path, f"c{size}", diameter=size) for size in (6, 9, 12, 15)]
    lines = ["Study of March", "Scan;Mask;Malignancy", *(f"{ct.name};{mask.name};=1+1" for ct, mask in cases)]
    (tmp_path / "m.csv").write_text("\n".join([*lines, "c6-ct.nrrd;gone.nrrd;", ";;", "c6-ct.nrrd;c6-mask.nrrd;"]))
    return tmp_path / "m.csv"


def assert_complete(manifest):
    table = pd.read_csv(manifest.parent / "out" / "results.csv")
    assert table.error.notna().tolist() == [False] * 4 + [True, False]
    assert "does not exist" in table.error[4]
    assert table.input_malignancy[0] == "'=1+1"
    for row in table[table.error.isna()].itertuples():
        expected = nc.score(nc.Nodule.from_files(manifest.parent / row.scan, manifest.parent / row.mask))
        assert row.malignancy == pytest.approx(expected["malignancy"].value, abs=1e-3)


def test_each_scan_is_read_once_and_a_killed_run_resumes(manifest, monkeypatch):
    read, reads, arguments = (
        batch_cases.read_scan,
        [],
        ("batch", manifest, "--out", manifest.parent / "out", "--jobs", 1),
    )

    def read_and_count(path, *arguments, **options):
        reads.append(path.name)
        if len(reads) == 3:
            raise KeyboardInterrupt
        return read(path, *arguments, **options)

    monkeypatch.setattr(batch_cases, "read_scan", read_and_count)
    assert (run_command(*arguments), run_command(*arguments)) == (130, 0)
    assert reads == ["c6-ct.nrrd", "c9-ct.nrrd", "c12-ct.nrrd", "c12-ct.nrrd", "c15-ct.nrrd"]
    save_case(manifest.parent, "c15", diameter=20)
    assert run_command(*arguments) == 0
    assert_complete(manifest)


def test_on_all_cores(manifest):
    assert run_command("batch", manifest, "--out", manifest.parent / "out") == 0
    assert_complete(manifest)


def test_on_a_dask_cluster_that_loses_a_worker(manifest):
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        killed = []

        def kill_a_busy_worker():
            for _ in range(6000):
                for nanny in cluster.workers.values():
                    if cluster.scheduler.workers[nanny.worker_address].processing:
                        nanny.process.process._process.kill()
                        return killed.append(nanny)
                time.sleep(0.01)
            return None

        threading.Thread(target=kill_a_busy_worker, daemon=True).start()
        assert (
            run_command("batch", manifest, "--out", manifest.parent / "out", "--dask", cluster.scheduler_address) == 0
        )
    assert killed
    assert_complete(manifest)


def test_a_fault_in_one_case_costs_no_other(manifest, monkeypatch):
    read = batch_cases.read_scan
    monkeypatch.setattr(batch_cases, "read_scan", lambda path, *_, **__: 1 / 0 if "c9" in path.name else read(path))
    assert run_command("batch", manifest, "--out", manifest.parent, "--jobs", 1) == 0
    assert pd.read_csv(manifest.parent / "results.csv").error.notna().tolist()[:3] == [False, True, False]


def test_damaged_weights_stop_the_run(manifest, run_expecting_error):
    (manifest.parent / "risk.safetensors").write_text("cut")
    assert "damaged" in run_expecting_error("batch", manifest, "--out", manifest.parent, "--weights", manifest.parent)


def test_patients_with_dates_and_a_mask_a_point_or_neither(tmp_path):
    for name, diameter in (("a1", 6.4), ("a2", 10), ("b1", 9), ("b2", 9)):
        save_case(tmp_path, name, diameter=diameter, noise_seed=int(name[1]))
    lines = [
        "Patient,Date,Scan,Mask,Point,Age,Sex,Family history,Emphysema",
        "A,2024-03-31,a2-ct.nrrd,,0 0 0,65,F,no,no",
        "a,2023-03-31,a1-ct.nrrd,,,,,,",
        "B,2023-03-31,b1-ct.nrrd,b1-mask.nrrd,,,,,",
        "B,2023-07-04,b2-ct.nrrd,b2-mask.nrrd,,,,,",
        "C,2023-03-31,b1-ct.nrrd,,,,,,",
        "D,2023-03-31,b1-ct.nrrd,b1-mask.nrrd,,,,,",
        "D,2024-03-31,b1-ct.nrrd,b1-mask.nrrd,,,,,",
    ]
    (tmp_path / "m.csv").write_text("\n".join(lines))
    assert run_command("batch", tmp_path / "m.csv", "--out", tmp_path, "--jobs", 1) == 0
    nodules, patients = (
        pd.read_csv(tmp_path / name, dtype={"category": str}) for name in ("results.csv", "patients.csv")
    )
    assert nodules.category[:5].tolist() == ["3", "4B", "4A", "3", "4A"]
    assert nodules.id[0] == nodules.id[1] != nodules.id[2]
    assert (nodules.prior_days_ago[1], nodules.volume_ratio[3]) == (366, 1)
    assert 120 < nodules.doubling_time_days[1] < 300
    assert "detection" in nodules.provisional[4]
    assert patients.category[:3].tolist() == ["4B", "3", "4A"]
    assert "its own prior" in patients.error[3]


def test_a_changed_data_file_and_an_empty_work_file_are_redone(tmp_path):
    ct, mask = make_lung_volume()
    save_volume(ct, tmp_path / "ct.mhd"), save_volume(mask, tmp_path / "mask.nrrd")
    (tmp_path / "m.csv").write_text("scan,mask\nct.mhd,mask.nrrd")

    def compute_mean_hu():
        assert run_command("batch", tmp_path / "m.csv", "--out", tmp_path / "out", "--jobs", 1) == 0
        return pd.read_csv(tmp_path / "out" / "results.csv").mean_hu[0]

    original_hu = compute_mean_hu()
    (tmp_path / "ct.raw").write_bytes((ct.array + 50).tobytes())
    assert compute_mean_hu() == pytest.approx(original_hu + 50)
    for path in (tmp_path / "out" / "batch-work").glob("*.json"):
        path.write_bytes(b"")
    assert compute_mean_hu() == pytest.approx(original_hu + 50)


def test_a_case_with_a_refused_segment_is_not_redone(tmp_path, monkeypatch):
    ct, mask = make_lung_volume()
    labels = mask.array.astype("uint8")
    labels[2:6, 2:8, 2:8] = 2
    save_volume(ct, tmp_path / "ct.nrrd"), save_volume(mask.with_array(labels), tmp_path / "mask.nrrd")
    (tmp_path / "m.csv").write_text("scan,mask\nct.nrrd,mask.nrrd")
    arguments, results_path = ("batch", tmp_path / "m.csv", "--out", tmp_path, "--jobs", 1), tmp_path / "results.csv"
    assert run_command(*arguments) == 0
    expected = results_path.read_bytes()
    assert pd.read_csv(results_path).error.notna().tolist() == [False, True]
    monkeypatch.delattr(batch_cases, "read_scan")
    assert run_command(*arguments) == 0
    assert results_path.read_bytes() == expected
