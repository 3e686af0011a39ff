"""Reading the scans that manifest rows name."""

import datetime
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from nodulecast.data.scan import Scan
from nodulecast.errors import InputError
from nodulecast.io import read_scan
from nodulecast.io.manifest import ManifestRow
from nodulecast.io.segments import read_referenced_series_uid


@contextmanager
def attribute_errors_to(row: ManifestRow) -> Iterator[None]:
    """Prefix an `InputError` with the manifest and line of `row`."""
    try:
        yield
    except InputError as error:
        raise row.make_error(str(error)) from error


class ScanReader:
    """Reads each scan once while a patient's rows are processed, and holds one patient's scans at a time."""

    def __init__(self) -> None:
        self._read_scan = lru_cache(maxsize=None)(read_scan)
        self._patient = ""
        self._patient_by_series: dict[str, str] = {}

    def read_row_scan(self, row: ManifestRow, date: datetime.date | None = None) -> Scan:
        """Read the scan of `row`. Its mask or `date` selects among several DICOM series.

        Raises:
            InputError: it cannot be read, or its DICOM series is also listed for another patient.
        """
        patient = row.get_text("patient").casefold()
        if patient != self._patient:
            self._read_scan.cache_clear()
            self._patient = patient
        series_uid = read_referenced_series_uid(row.get_path("mask")) if row.cells.get("mask") else None
        scan = self._read_scan(row.get_path("scan"), series_uid, date=date)
        if uid := scan.metadata.series_uid:
            first_patient = self._patient_by_series.setdefault(uid, patient)
            if first_patient != patient:
                raise InputError(f"This DICOM series is also listed for '{first_patient}'; give its patient one name.")
        return scan
