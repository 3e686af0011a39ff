"""The record of what a cohort leaves out."""

from pathlib import Path

import pandas as pd

from nodulecast.errors import InputError


class SkippedRows:
    """Collects the rows of skipped.csv."""

    def __init__(self) -> None:
        self._records: list[tuple[str, str]] = []

    def record_nodule(self, nodule_id: str, reason: str) -> None:
        self._records.append((nodule_id, reason))

    def require_any_kept(self, kept_count: int) -> None:
        """Raise `InputError`, with the first reason, if `kept_count` is 0."""
        if kept_count == 0:
            raise InputError(f"The cohort would be empty. {self._records[0][1]}")

    def write_table(self, directory: Path) -> str:
        """Write skipped.csv if anything was skipped, and return the clause that says so in a summary."""
        if not self._records:
            return ""
        pd.DataFrame(self._records, columns=["nodule_id", "reason"]).to_csv(directory / "skipped.csv", index=False)
        return f" ({len(self._records)} skipped: see skipped.csv)"
