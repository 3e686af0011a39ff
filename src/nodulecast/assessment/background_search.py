"""The work on the priors that needs no nodule, and so can run while the current scan is searched."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Self

from nodulecast.assessment.progress import Progress
from nodulecast.assessment.scan_pairs import get_scan_pair
from nodulecast.assessment.scan_tracks import build_detected_tracks
from nodulecast.data.scan import Scan
from nodulecast.data.study import PatientStudy
from nodulecast.data.track import NoduleTrack
from nodulecast.imaging.lung_mask import segment_lungs

if TYPE_CHECKING:
    from nodulecast.models.detection.detector import Detection
    from nodulecast.models.devices import Device
    from nodulecast.models.registry import Weights


class BackgroundSearch:
    """Registers the latest prior, and then detects its nodules, on one thread. `start_search` begins both."""

    def __init__(self, weights: Weights, device: Device) -> None:
        self._weights, self._device = weights, device
        self._executor = ThreadPoolExecutor(1)
        self._registration: Future[bool] | None = None
        self._detection: tuple[Scan, Future[list[Detection]]] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception_info: object) -> None:
        self._executor.shutdown(cancel_futures=True)

    def start_search(self, study: PatientStudy) -> None:
        """`study` needs a resolved timeline."""
        from nodulecast.models.detection.detector import find_nodules

        priors = [entry for entry in study.scans if (entry.days or 0) < 0]
        if not priors:
            return
        prior = priors[-1]
        segment_lungs(study.current_scan.volume)  # both threads need this cached result
        pair, _ = get_scan_pair(study.current_scan, prior.scan)
        self._registration = self._executor.submit(lambda: pair.is_registered)
        if prior.detection == "auto":  # nodules that have resolved can only be found on the prior
            future = self._executor.submit(find_nodules, prior.scan.volume, weights=self._weights, device=self._device)
            self._detection = prior.scan, future

    def wait_for_registration(self) -> None:
        if self._registration is not None:
            self._registration.result()

    def build_prior_tracks(self, existing_tracks: Sequence[NoduleTrack], progress: Progress) -> list[NoduleTrack]:
        """Wait for the prior's detections, and build a track for each that is not in `existing_tracks`."""
        if self._detection is None:
            return []
        progress("Finding nodules on the prior", 0)
        scan, future = self._detection
        return build_detected_tracks(scan, future.result(), existing_tracks)
