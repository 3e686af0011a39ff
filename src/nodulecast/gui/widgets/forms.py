"""Loading .ui files, and small operations that every panel needs."""

from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from pathlib import Path
from typing import Any

import qt
import slicer

SHARED_FORMS = Path(__file__).parents[1] / "forms"
_MIN_PANEL_WIDTH, _MAX_BUTTON_TEXT_WIDTH = 450, 400  # pixels


class MinimumSizeFilter(qt.QObject):
    """Keeps a panel as tall as its wrapped text, and never lets it get narrower.

    Slicer's module panel keeps the height that it first computed. It follows the minimum width, and each change of
    that resizes and redraws every view.
    """

    def __init__(self, widget: qt.QWidget) -> None:
        super().__init__(widget)
        widget.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Preferred)  # the preferred width follows the text
        widget.installEventFilter(self)

    def eventFilter(self, widget: qt.QWidget, event: qt.QEvent) -> bool:
        if event.type() in (qt.QEvent.LayoutRequest, qt.QEvent.Resize):
            widget.minimumWidth = max(widget.minimumWidth, widget.minimumSizeHint.width(), _MIN_PANEL_WIDTH)
            widget.minimumHeight = max(widget.heightForWidth(widget.width), 0)
        return False


def load_form(path: str | Path) -> tuple[qt.QWidget, Any]:
    """Load a form. Return its widget, and an object with each child widget and layout as an attribute."""
    widget = slicer.util.loadUI(str(path))
    ui = slicer.util.childWidgetVariables(widget)
    for layout in widget.findChildren(qt.QLayout):
        setattr(ui, layout.objectName, layout)
    return widget, ui


def set_label_text(label: qt.QLabel, text: str, *, is_pending: bool = False) -> None:
    """Set the text, and hide the label while it is empty.

    Args:
        is_pending: a new text is being computed. The label keeps its height, so that no button below it moves.
    """
    is_height_kept = is_pending and not label.isHidden()
    label.minimumHeight = label.height if is_height_kept else 0
    label.text, label.visible = text, bool(text) or is_height_kept


def elide_button_text(button: qt.QAbstractButton, text: str, mode: int) -> str:
    """Shorten `text` so that it does not widen the panel, and escape the character that marks a shortcut."""
    return str(qt.QFontMetrics(button.font).elidedText(text, mode, _MAX_BUTTON_TEXT_WIDTH)).replace("&", "&&")


def set_combo_items(combo: qt.QComboBox, texts: list[str], index: int) -> None:
    """Set the items and the current index. Unchanged items are kept, so that an open list stays open."""
    if texts != [combo.itemText(item_index) for item_index in range(combo.count)]:
        combo.clear()
        combo.addItems(texts)
    combo.currentIndex = index


def format_tooltip(text: str) -> str:
    """Qt takes a tooltip with tags for rich text, so a user's text must be escaped."""
    return f"<p>{escape(text)}</p>" if text else ""


def is_dark_theme(widget: qt.QWidget) -> bool:
    return bool(widget.palette.color(qt.QPalette.Window).lightness() < 128)


@contextmanager
def block_signals(widget: qt.QWidget) -> Iterator[None]:
    was_blocked = widget.blockSignals(True)
    try:
        yield
    finally:
        widget.blockSignals(was_blocked)
