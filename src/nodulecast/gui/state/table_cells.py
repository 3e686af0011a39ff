"""The report's table cells, abbreviated to fit Slicer's module panel."""

import re

from nodulecast.data.location import NoduleLocation
from nodulecast.gui.state.rows import NoduleRow
from nodulecast.reporting.findings_text import format_resolved_nodule
from nodulecast.reporting.nodule_table import COLUMNS, PROVISIONAL_MARK, format_nodule_row

HEADERS = ("Nodule", "Location", "Density", "mm", "Prior", "Change", "VDT", "Cat.")
HEADER_TOOLTIPS = (
    "Untick a nodule to leave it out of the report, which then names it and gives no exam category.",
    "Lobe and image number",
    "A ? marks what you have not confirmed.",
    "Mean diameter",
    "Mean diameter on the latest prior, in mm",
    "Change of volume since the latest prior",
    "Volume doubling time, in days",
    "Category by the selected guideline",
)
_ABBREVIATIONS = {
    " mm": "",
    " volume": "",
    " days": " d",
    "not matched": "unsure",
    "within error": "–",
    "over 10 years": ">10 y",
}
_STATE_LABELS = {"unassessed": "not assessed", "excluded": "left out of the report", "rejected": "not a nodule"}


def format_row_cells(row: NoduleRow) -> list[tuple[str, str]]:
    """List (text, tooltip) for each of `HEADERS`; for a row without an assessment, only its name and its state."""
    if (nodule := row.assessment) is None:
        return [(_shorten_name(row.name), row.name), _format_state(row)]
    full_texts = format_nodule_row(nodule)
    texts = {column: _abbreviate_text(text) for column, text in full_texts.items()}
    texts |= {"Nodule": _shorten_name(full_texts["Nodule"]), "Location": _format_location(nodule.location)}
    return [(texts[column], full_texts[column]) for column in COLUMNS]


def _format_state(row: NoduleRow) -> tuple[str, str]:
    if resolved := row.resolved:
        text = "no longer seen" if resolved.is_located else "not located on this scan"
        return text + (PROVISIONAL_MARK if resolved.is_provisional else ""), format_resolved_nodule(resolved)
    return _STATE_LABELS.get(row.state, ""), row.reason


def _format_location(location: NoduleLocation) -> str:
    if location.lobe:
        initials = "".join(word[0] for word in location.lobe.split()).upper()
        region = f"{initials}L{PROVISIONAL_MARK if location.is_lobe_suggested else ''}"
    else:
        region = location.side or "image"
    return f"{region} {location.image_number}"


def _shorten_name(name: str) -> str:
    """The column's header already says "Nodule"."""
    return re.sub(r"^Nodule (?=\d)", "", name)


def _abbreviate_text(text: str) -> str:
    for full, short in _ABBREVIATIONS.items():
        text = text.replace(full, short)
    return text
