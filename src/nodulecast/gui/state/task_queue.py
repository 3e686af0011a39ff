"""The queue of background tasks."""

import queue
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from nodulecast.assessment.progress import Progress

_POLL_TIMEOUT_S = 0.005


@dataclass(eq=False)
class Task:
    """A running task. `fraction` is the completed part of the step that `description` names, if it is known."""

    key: str
    description: str
    fraction: float | None = None
    is_cancelled: bool = False

    def report_progress(self, description: str, fraction: float) -> None:
        """The task's `Progress`. It raises `CancelledError` once the task is cancelled."""
        if self.is_cancelled:
            raise CancelledError
        self.description, self.fraction = description, fraction


class TaskQueue:
    """Runs jobs on worker threads, and passes their results to the main thread unless they were cancelled.

    A job is a generator function that touches no MRML node. Jobs on one thread alternate at each `yield`. Long jobs
    have a second thread, so that detection does not delay a click.

    Attributes:
        on_task_added: called when `process_events` has become necessary.
    """

    def __init__(self) -> None:
        self.on_task_added: Callable[[], None] = lambda: None
        self._short_executor = ThreadPoolExecutor(1, "NoduleCast")
        self._long_executor = ThreadPoolExecutor(1, "NoduleCast long")
        self._tasks: list[Task] = []
        self._timers: dict[str, tuple[float, Callable[[], None]]] = {}
        self._events: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()

    @property
    def is_idle(self) -> bool:
        return not (self._tasks or self._timers)

    @property
    def running_tasks(self) -> list[Task]:
        return [task for task in self._tasks if not task.is_cancelled]

    def is_running(self, key: str) -> bool:
        return any(task.key == key for task in self.running_tasks)

    def start_task[Result](
        self,
        key: str,
        description: str,
        job: Callable[[Progress], Iterator[Result]],
        on_result: Callable[[Result], None],
        on_end: Callable[[Exception | None], None],
        *,
        is_long: bool = False,
    ) -> None:
        """Start `job`. `on_result` receives each value that it yields, and `on_end` its exception or None."""
        task, executor = Task(key, description), self._long_executor if is_long else self._short_executor

        def iterate_results() -> Iterator[Result]:
            yield from job(task.report_progress)

        def deliver_result(result: Result) -> None:
            if not task.is_cancelled:
                on_result(result)

        def finish_task(error: Exception | None) -> None:
            self._tasks.remove(task)
            if not task.is_cancelled:
                on_end(error)

        def run_step(results: Iterator[Result]) -> None:
            try:
                if task.is_cancelled:
                    raise CancelledError
                self._events.put(partial(deliver_result, next(results)))
                executor.submit(run_step, results)
            except Exception as error:
                self._events.put(partial(finish_task, None if isinstance(error, StopIteration) else error))

        self._tasks.append(task)
        executor.submit(run_step, iterate_results())
        self.on_task_added()

    def call_later(self, key: str, delay_s: float, callback: Callable[[], None]) -> None:
        """Call `callback` on the main thread after `delay_s`, in place of an earlier call with this `key`."""
        self._timers[key] = time.monotonic() + delay_s, callback
        self.on_task_added()

    def cancel_tasks(self, *keys: str) -> None:
        """Cancel the tasks and delayed calls with these keys; without keys, all of them."""
        for task in self._tasks:
            task.is_cancelled |= not keys or task.key in keys
        self._timers = {key: timer for key, timer in self._timers.items() if keys and key not in keys}

    def process_events(self) -> None:
        """Run one due call or deliver one result. Call this repeatedly on the main thread until `is_idle`.

        Slicer holds the interpreter lock while Qt is idle, so the workers run only while this method waits.
        """
        for key, (due_time, callback) in self._timers.items():
            if due_time <= time.monotonic():
                del self._timers[key]
                callback()
                return
        try:
            event = self._events.get(timeout=_POLL_TIMEOUT_S)
        except queue.Empty:
            return
        event()
