"""Text in any script as ReportLab paragraph markup. PDF's standard fonts cover Western European text only."""

import re
import unicodedata
from contextlib import suppress
from functools import cache
from html import escape
from itertools import groupby

from arabic_reshaper import ArabicReshaper
from bidi import get_display
from PIL import ImageFont
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfbase.ttfonts import TTFError, TTFont

_STANDARD_FONT = "Helvetica"
# Installed with Linux, Windows or macOS. The glyphs that a report uses are embedded in it.
_SYSTEM_FONT_FILES = (
    "DejaVuSans.ttf", "arial.ttf", "Arial Unicode.ttf", "Arial.ttf", "LiberationSans-Regular.ttf",
    "NotoSans-Regular.ttf", "tahoma.ttf", "Nirmala.ttf", "msyh.ttc", "malgun.ttf",
)  # fmt: skip
# The East Asian fonts that a PDF viewer supplies, with an encoding that has their character set.
_VIEWER_FONTS = {"HeiseiKakuGo-W5": "shift_jis", "STSong-Light": "gbk", "HYGothic-Medium": "euc_kr"}
_ARABIC_RESHAPER = ArabicReshaper({"delete_harakat": False})
_SPACE_BEFORE_UNIT = re.compile(r"(?<=\d) (?=mm|mg\b|HU\b)")


def format_markup(text: str) -> str:
    """Escape `text`, and give each character a font that has it. One that no font has becomes its code point."""
    text = get_display(_ARABIC_RESHAPER.reshape(unicodedata.normalize("NFC", text)), base_dir="L")
    text = _SPACE_BEFORE_UNIT.sub("\N{NO-BREAK SPACE}", text)
    parts = []
    for font_name, characters in groupby(text, _find_font):
        if font_name is None:
            parts += [f"[U+{ord(character):04X}]" for character in characters]
        else:
            run = escape("".join(characters))
            parts.append(run if font_name == _STANDARD_FONT else f'<font name="{font_name}">{run}</font>')
    return "".join(parts)


@cache
def _find_font(character: str) -> str | None:
    if character.encode("cp1252", errors="ignore"):
        return _STANDARD_FONT
    for file_name in _SYSTEM_FONT_FILES:
        if (font := _load_system_font(file_name)) and ord(character) in font.face.charToGlyph:
            return str(font.fontName)
    for font_name, encoding in _VIEWER_FONTS.items():
        if character.encode(encoding, errors="ignore"):
            pdfmetrics.registerFont(UnicodeCIDFont(font_name))
            return font_name
    return None


@cache
def _load_system_font(file_name: str) -> TTFont | None:
    with suppress(OSError, TTFError):
        font = TTFont(file_name, ImageFont.truetype(file_name).path)  # Pillow searches the system's font directories
        pdfmetrics.registerFont(font)
        return font
    return None
