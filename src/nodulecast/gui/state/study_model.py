"""The patient that both modules and the Segment Editor effect show."""

from collections.abc import Callable, Iterator
from typing import Any

import slicer

from nodulecast.assessment.progress import Progress
from nodulecast.assessment.results import StudyAssessment
from nodulecast.assessment.study_assessment import assess_study
from nodulecast.errors import InputError
from nodulecast.gui.state.messages import format_error_message, list_measurement_lines
from nodulecast.gui.state.nodule_editor import NoduleEditor
from nodulecast.gui.state.nodule_search import MATCHING_FAILED, NoduleSearch
from nodulecast.gui.state.report_saver import ReportSaver
from nodulecast.gui.state.review import Review
from nodulecast.gui.state.rows import NoduleRow, build_rows
from nodulecast.gui.state.scene_watcher import SceneWatcher
from nodulecast.gui.state.task_queue import TaskQueue
from nodulecast.mrml import comparisons
from nodulecast.mrml.nodes import VolumeNode
from nodulecast.mrml.parameters import Parameters
from nodulecast.mrml.records import read_record, update_record
from nodulecast.mrml.scene_study import SceneStudy
from nodulecast.mrml.snapshot import SceneCapturer
from nodulecast.mrml.study_builder import StudyBuilder
from nodulecast.mrml.track_store import store_study

_EDIT_DEBOUNCE_S = 0.15
_CANCELLED = "Cancelled."


class StudyModel:
    """Keeps the scene's assessment up to date while something listens. The scene is the only store.

    Every command writes to the scene and calls `invalidate_assessment`. The model then builds the `PatientStudy`
    again and calls `assess_study`, whose caches make an unchanged nodule cheap.

    Attributes:
        volume: the current scan.
        scene_study: the study that was assessed last. While `is_stale`, it serves commands and is not displayed.
        last_rows: the rows of `scene_study`.
        error: why there is no assessment.
        notice: the outcome of the last command.
        device: the torch device; None selects one.
        review, editor, search, report_saver: the commands and the state of each part of the work.
    """

    def __init__(self, scene: slicer.vtkMRMLScene, tasks: TaskQueue, load_engine: Callable[[], None]) -> None:
        """`load_engine` imports torch on the worker thread, and raises `InputError` if the models cannot run."""
        self.scene, self.tasks, self.parameters = scene, tasks, Parameters(scene, "NoduleCast")
        self.device: str | None = None
        self.is_stale: bool = True
        self._load_engine = load_engine
        self._listeners: list[Callable[[], None]] = []
        self._watcher = SceneWatcher(
            scene, lambda: self.invalidate_assessment(is_debounced=True), self._on_scene_closed
        )
        self._clear_patient()

    @property
    def assessment(self) -> StudyAssessment | None:
        return None if self.is_stale else self._assessment

    @property
    def rows(self) -> list[NoduleRow]:
        """While `is_stale`, the rows keep their order and names, and have no values."""
        if self.is_stale:
            return [NoduleRow(row.track_id, row.name, "updating") for row in self.last_rows]
        return self.last_rows

    @property
    def can_retry(self) -> bool:
        """Whether an assessment or a search for matches was cancelled or failed."""
        return bool(self.error) or self.notice == _CANCELLED or self.notice.startswith(MATCHING_FAILED)

    @property
    def engine_options(self) -> dict[str, Any]:
        return {"weights": self.parameters.get_text("weights") or None, "device": self.device}

    def is_in_study(self, volume: VolumeNode) -> bool:
        """Whether `volume` is the current scan or one that it is compared with."""
        return volume is self.volume or bool(self.scene_study and self.scene_study.get_scan_id(volume))

    def add_listener(self, listener: Callable[[], None]) -> None:
        self._listeners.append(listener)
        if self.is_stale:
            self.tasks.call_later("assess", 0, self._start_assessment)
        listener()

    def remove_listener(self, listener: Callable[[], None]) -> None:
        if listener in self._listeners:
            self._listeners.remove(listener)

    def notify_listeners(self) -> None:
        for listener in list(self._listeners):
            listener()

    def show_notice(self, text: str) -> None:
        self.notice = text
        self.notify_listeners()

    def invalidate_assessment(self, *, is_debounced: bool = False) -> None:
        """Withdraw the assessment at once, and compute it again; if `is_debounced`, after a pause in the changes."""
        was_stale, self.is_stale = self.is_stale, True
        self.tasks.cancel_tasks("assess")
        if self._listeners:
            self.tasks.call_later("assess", _EDIT_DEBOUNCE_S if is_debounced else 0, self._start_assessment)
        if not was_stale:
            self.notify_listeners()

    def select_volume(self, volume: VolumeNode | None) -> None:
        self.parameters.set_node("volume", volume)
        if volume is not self.volume:
            self._set_volume(volume)
            self.invalidate_assessment()
            self.notify_listeners()

    def finish_command(self) -> None:
        """Assess the scene that a command has changed. From now on, loading a later scan does not replace this one."""
        self.select_volume(self.volume)
        self.notice = ""
        self.invalidate_assessment()

    def update_scan_record(self, **changes: Any) -> None:
        """Set fields of the current scan's `ScanRecord`, such as `guideline`."""
        if self.volume is not None:
            update_record(self.volume, **changes)
            self.finish_command()

    def set_patient_fact(self, name: str, value: object) -> None:
        """Set a field of `PatientFacts`; None is "not stated"."""
        if self.volume is not None:
            self.update_scan_record(patient={**read_record(self.volume).patient, name: value})

    def add_comparison(self, other: VolumeNode, **statements: Any) -> None:
        """Compare with a prior or later scan, and start matching. The rest is as `comparisons.add_comparison`."""
        comparisons.add_comparison(self.volume, other, **statements)
        self.finish_command()

    def remove_comparison(self, other: VolumeNode) -> None:
        comparisons.remove_comparison(self.volume, other)
        self.finish_command()

    def set_weights(self, directory: str) -> None:
        self.parameters.set_text("weights", directory)
        self.invalidate_assessment()

    def set_device(self, device: str | None) -> None:
        self.device = device
        self.invalidate_assessment()

    def start_task[Result](
        self,
        key: str,
        description: str,
        job: Callable[[Progress], Iterator[Result]],
        on_result: Callable[[Result], None],
        *,
        is_long: bool = False,
    ) -> None:
        """Start a task whose failure becomes the `notice`."""

        def on_end(error: Exception | None) -> None:
            if error:
                self.notice = format_error_message(error)
            self.report_saver.start_pending_report()
            self.notify_listeners()

        self.tasks.start_task(key, description, job, on_result, on_end, is_long=is_long)
        self.notify_listeners()

    def cancel_tasks(self) -> None:
        self.tasks.cancel_tasks()
        self.search.cancel_pending_search()
        self.report_saver.cancel_pending_report()
        self.show_notice(_CANCELLED)

    def retry_assessment(self) -> None:
        self.search.restart_matching()
        self.error = self.notice = ""
        self.invalidate_assessment()
        self.notify_listeners()

    def _clear_patient(self) -> None:
        self._capturer, self._builder = SceneCapturer(), StudyBuilder()
        self.is_stale = True
        self._set_volume(None)

    def _set_volume(self, volume: VolumeNode | None) -> None:
        self.tasks.cancel_tasks("assess", "detect", "match", "edit")
        self.volume = volume
        self.scene_study: SceneStudy | None = None
        self._assessment: StudyAssessment | None = None
        self.last_rows: list[NoduleRow] = []
        self.error = self.notice = ""
        self.search: NoduleSearch = NoduleSearch(self)
        self.review, self.editor, self.report_saver = Review(self), NoduleEditor(self), ReportSaver(self)

    def _on_scene_closed(self) -> None:
        self.tasks.cancel_tasks()
        self._clear_patient()
        self.notify_listeners()

    def _start_assessment(self) -> None:
        if self.scene.IsBatchProcessing():
            self.invalidate_assessment(is_debounced=True)
            return
        try:
            volume = self.parameters.get_node("volume") or comparisons.find_default_scan(self.scene, self.volume)
            if volume is not self.volume:
                self._set_volume(volume)
            if volume is None:
                self._publish_assessment(None, None)
                return
            snapshots = self._capturer.capture_scans(volume)
        except InputError as error:
            self._publish_assessment(None, None, str(error))
            return
        builder, options = self._builder, self.engine_options

        def assess_snapshots(progress: Progress) -> Iterator[tuple[SceneStudy, StudyAssessment]]:
            scene_study = builder.build_study(snapshots, progress)
            try:
                self._load_engine()
            except InputError as error:
                raise InputError("\n".join([str(error), *list_measurement_lines(scene_study)])) from error
            study, guideline = scene_study.study, scene_study.guideline
            yield scene_study, assess_study(study, guideline, match=False, progress=progress, **options)

        def on_end(error: Exception | None) -> None:
            if error:
                self._publish_assessment(None, None, format_error_message(error))

        self.tasks.start_task(
            "assess", "Scoring nodules", assess_snapshots, lambda result: self._publish_assessment(*result), on_end
        )
        self.notify_listeners()

    def _publish_assessment(
        self, scene_study: SceneStudy | None, assessment: StudyAssessment | None, error: str = ""
    ) -> None:
        previous = self.scene_study
        if previous and not (scene_study and previous.has_same_scans(scene_study)):
            # Their results refer to voxels or scans that the study no longer has.
            is_current_kept = scene_study and previous.study.current_scan is scene_study.study.current_scan
            self.tasks.cancel_tasks(*(("edit",) if is_current_kept else ("edit", "detect")))
            self.search.restart_matching()
        self.scene_study, self._assessment, self.error, self.is_stale = scene_study, assessment, error, False
        self.last_rows = build_rows(scene_study, assessment) if scene_study and assessment else []
        if scene_study:
            store_study(scene_study)
            self.search.continue_searches(scene_study)
        self.review.restore_selection()
        self.report_saver.start_pending_report()
        self.notify_listeners()
