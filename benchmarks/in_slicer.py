"""Times the GUI on generated scans, and prints a Markdown table.

Slicer --testing --python-script benchmarks/in_slicer.py --additional-module-paths NoduleFollowUp NoduleRisk

A stall is one iteration of the event loop. CPU time is given beside elapsed time because other processes hardly
affect it: that of the process for a job, and that of the main thread for a stall.
"""

import datetime
import sys
import time
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import qt
import slicer

SELECTION_COUNT, KEY_PRESS_COUNT = 5, 5
WARM_UP_SWITCH_COUNT, SWITCH_COUNT = 4, 20
SWITCH_LESIONS = (((0, 22, 78), 8), ((0, 22, -78), 30))  # centre and diameter, in mm
PATIENT_SIZES = ((20, 2), (40, 2), (40, 5))  # nodules, scans


def measure_action(action, is_finished) -> np.ndarray:
    """Call `action`, and run the event loop until `is_finished`. Return the four timing columns, in ms."""
    ticks, loop, timer = [], qt.QEventLoop(), qt.QTimer()

    def record_tick() -> None:
        ticks.append((time.perf_counter(), time.process_time(), time.thread_time()))

    def on_timeout() -> None:
        record_tick()
        if is_finished():
            loop.quit()

    record_tick()
    action()
    record_tick()
    timer.timeout.connect(on_timeout)
    timer.start(0)
    loop.exec_()
    timer.stop()
    elapsed, process_cpu, main_cpu = 1000 * np.diff(ticks, axis=0).T
    return np.array([elapsed.sum(), process_cpu.sum(), elapsed.max(), main_cpu.max()])


def get_memory_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 1e6 if sys.platform == "linux" else np.nan


def print_row(name: str, cells) -> None:
    texts = [cell if isinstance(cell, str) else f"{cell:.0f}" for cell in cells]
    print(f"| {' | '.join([name, *texts])} |", file=sys.__stdout__, flush=True)


def has_panel() -> bool:
    return slicer.util.getModuleWidget("NoduleFollowUp").hasPanel


# Without a graphics card, drawing the views would be all that is measured.
slicer.app.pauseRender()
print_row("Job", ["Elapsed, ms", "CPU, ms", "Longest stall, ms", "Longest stall, CPU ms"])
print_row("---", ["---"] * 4)
print_row("First opening of a module", measure_action(lambda: slicer.util.selectModule("NoduleFollowUp"), has_panel))

from nodulecast.imaging.phantom import Lesion, draw_chest, make_chest_phantom  # noqa: E402
from nodulecast.imaging.volume import Volume  # noqa: E402
from nodulecast.mrml.records import update_record  # noqa: E402
from nodulecast.mrml.segment_writing import NODULE_COLOUR, add_segment, ensure_nodule_segmentation  # noqa: E402
from nodulecast.mrml.volumes import add_volume  # noqa: E402

panel = slicer.util.getModuleWidget("NoduleFollowUp").panel
model, forecast_model = panel.model, panel.forecast_model


def is_idle() -> bool:
    open_panel = slicer.util.getModuleWidget(slicer.util.selectedModule()).panel
    return model.tasks.is_idle and not open_panel.update_timer.isActive()


def has_first_frame() -> bool:
    """Position 0 is the scan itself, so the first forecast frame is the second step."""
    return bool(forecast_model.timeline and len(forecast_model.timeline.steps) > 1 and panel.score_bars.scores)


def wait_until_idle() -> np.ndarray:
    return measure_action(lambda: None, is_idle)


def add_scan(ct, masks):
    volume = add_volume(slicer.mrmlScene, ct, "Phantom")
    for index, mask in enumerate(masks):
        add_segment(ensure_nodule_segmentation(volume), mask, f"Nodule {index + 1}", NODULE_COLOUR)
    return volume


def time_slider_steps() -> np.ndarray:
    """Return the 95th percentile of a step's elapsed and CPU time, in ms."""
    slider, ticks = panel.ui.slider, [(time.perf_counter(), time.thread_time())]
    for position in (*range(1, slider.maximum + 1), *range(slider.maximum - 1, -1, -1)):
        slider.value = position
        ticks.append((time.perf_counter(), time.thread_time()))
    return 1000 * np.percentile(np.diff(ticks, axis=0), 95, axis=0)


def time_selection() -> None:
    """Each selection is of another scan, so nothing of it is cached. The first one of each is not counted."""
    phantoms = {diameter_mm: make_chest_phantom(diameter_mm) for diameter_mm in (8, 30)}
    volumes = {diameter_mm: add_scan(ct, [mask]) for diameter_mm, (ct, mask) in phantoms.items()}
    runs = {diameter_mm: [] for diameter_mm in volumes}
    for _, (diameter_mm, volume) in product(range(SELECTION_COUNT + 1), volumes.items()):
        first_frame = measure_action(lambda volume=volume: model.select_volume(volume), has_first_frame)
        runs[diameter_mm].append((first_frame, wait_until_idle(), np.tile(time_slider_steps(), 2)))
    names = ("selecting its scan, to scores and first frame", "the remaining frames", "slider step, 95th percentile")
    for diameter_mm, timings in runs.items():
        for name, timing in zip(names, np.median(timings[1:], axis=0), strict=True):
            print_row(f"{diameter_mm} mm nodule: {name}", timing)


def make_many_nodules(nodule_count: int, scan_index: int):
    """Make the phantom with up to 40 spheres of 6 mm in its lungs, and their masks."""
    ct, _ = make_chest_phantom(4)
    array = ct.array + np.random.default_rng(scan_index).integers(-20, 21, ct.shape, np.int16)
    ct = Volume(array, ct.origin + np.array([0, 0, 50.0 * scan_index]), ct.axis_vectors)
    centre_lps, masks = ct.to_points((np.array(ct.shape) - 1) / 2), []
    for offset_lps in list(product((-100, -60, 64, 100), (-40, -20, 0, 20, 40), (-14, 14)))[:nodule_count]:
        point_lps = centre_lps + offset_lps
        crop = ct.crop(ct.get_box_around(ct.to_indices(point_lps), 5))
        is_inside = np.linalg.norm(crop.to_points(np.moveaxis(np.indices(crop.shape), 0, -1)) - point_lps, axis=-1) < 3
        crop.array[is_inside] += 880
        masks.append(crop.with_array(is_inside))
    return ct, masks


def time_patient(nodule_count: int, scan_count: int) -> None:
    slicer.mrmlScene.Clear()
    slicer.util.selectModule("NoduleRisk")
    wait_until_idle()
    shortcuts, volumes = slicer.util.getModuleWidget("NoduleRisk").panel.shortcuts, []
    for scan_index in range(scan_count):
        ct, masks = make_many_nodules(nodule_count, scan_index)
        volumes.append(add_scan(ct, [] if scan_index else masks))
        update_record(volumes[-1], date=datetime.date(2025 - scan_index, 3, 1))
    name = f"{nodule_count} nodules, {scan_count} scans"
    print_row(f"{name}: the first table", wait_until_idle())
    print_row(f"{name}: matching", measure_action(lambda: list(map(model.add_comparison, volumes[1:])), is_idle))
    for action_name, key in (("next row", "W"), ("accept", "A")):
        timings = [measure_action(shortcuts[key].activated, is_idle) for _ in range(KEY_PRESS_COUNT)]
        print_row(f"{name}: {action_name}", np.median(timings, axis=0))
    print_row(f"{name}: confirm matches", measure_action(model.review.confirm_matches, is_idle))
    print_row(f"{name}: resident memory", [f"{get_memory_mb():.0f} MB"])


def time_switches() -> None:
    """Select a nodule of 8 mm and one of 30 mm on one scan in turn. Their scores are cached, and no frame is."""
    slicer.mrmlScene.Clear()
    add_scan(*draw_chest([Lesion(centre_mm, diameter_mm) for centre_mm, diameter_mm in SWITCH_LESIONS], 0))
    wait_until_idle()
    counts, timings = [], []
    for index in range(WARM_UP_SWITCH_COUNT + SWITCH_COUNT):
        track_id = model.rows[(index + 1) % 2].track_id  # the rows are sorted worst first
        timings.append(measure_action(partial(model.review.select_track, track_id), has_first_frame))
        panel.ui.slider.value = 1
        wait_until_idle()
        counts.append((slicer.mrmlScene.GetNumberOfNodes(), get_memory_mb()))
    for index, diameter_mm in enumerate((8, 30)):
        timing = np.median(timings[WARM_UP_SWITCH_COUNT + index :: 2], axis=0)
        print_row(f"{diameter_mm} mm nodule: selecting its row, to scores and first frame", timing)
    node_count, memory_mb = np.subtract(counts[-1], counts[WARM_UP_SWITCH_COUNT - 1])
    print_row(f"{SWITCH_COUNT} switches between nodules add", [f"{node_count:.0f} nodes, {memory_mb:.0f} MB"])


print_row("Loading torch and the models", wait_until_idle())
time_selection()
time_switches()
for patient_size in PATIENT_SIZES:
    time_patient(*patient_size)
slicer.util.exit()
