"""report.pdf: a summary page, and then at most half a page for each nodule."""

from collections.abc import Sequence
from functools import partial
from io import BytesIO
from itertools import batched

from reportlab import rl_config
from reportlab.graphics.shapes import Drawing
from reportlab.lib import colors
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.lib.units import mm
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import Flowable, Image, KeepInFrame, PageBreak, Paragraph, SimpleDocTemplate, Spacer, Table
from svglib.svglib import svg2rlg

from nodulecast import __version__
from nodulecast.models.rating.scores import DISCLAIMER
from nodulecast.reporting.forecast_summary import Figure
from nodulecast.reporting.nodule_table import COLUMNS
from nodulecast.reporting.pdf_text import format_markup
from nodulecast.reporting.report_model import FIRST_PAGE_ROW_COUNT, NoduleSection, Report

rl_config.useA85 = False  # ReportLab's ASCII85 encoder is pure Python, and takes most of a report's time

_MARGIN = 12 * mm
_FRAME_PADDING = 6
_WIDTH, _HEIGHT = (length - 2 * (_MARGIN + _FRAME_PADDING) for length in A4)
_ADVICE_COLUMN_FRACTIONS = (0.03, 0.1, 0.19, 0.115, 0.08, 0.09, 0.12, 0.095, 0.18)  # where categories are phrases
_MAX_CATEGORY_CODE_LENGTH = 3
_COLUMN_FRACTIONS = (0.03, 0.1, 0.305, 0.115, 0.075, 0.085, 0.115, 0.095, 0.08)

_BODY = ParagraphStyle("body", fontName="Helvetica", fontSize=8.5, leading=10.5, spaceAfter=2)
_SMALL = ParagraphStyle("small", _BODY, fontSize=6.8, leading=8.2, textColor=colors.HexColor("#555555"))
_BOLD = ParagraphStyle("bold", _BODY, fontName="Helvetica-Bold")
_HEADING = ParagraphStyle("heading", _BOLD, fontSize=11, leading=14, spaceAfter=4)
_TITLE = ParagraphStyle("title", _BOLD, fontSize=15, leading=19)
_RECOMMENDATION = ParagraphStyle("recommendation", _BODY, fontSize=11, leading=14)
_WARNING = ParagraphStyle("warning", _BODY, backColor=colors.HexColor("#fff3cd"), borderPadding=1.5, spaceAfter=5)
_PLAIN_TABLE = [
    ("VALIGN", (0, 0), (-1, -1), "TOP"),
    *((f"{side}PADDING", (0, 0), (-1, -1), 0) for side in ("LEFT", "TOP", "BOTTOM")),
    ("RIGHTPADDING", (0, 0), (-1, -1), 3),
]


def encode_pdf(report: Report) -> bytes:
    story: list[Flowable] = [_shrink_to_height(_build_summary(report), _HEIGHT), PageBreak()]
    if further_rows := report.table_rows[FIRST_PAGE_ROW_COUNT:]:
        story += [_build_nodule_table(further_rows), PageBreak()]
    story += [_shrink_to_height(_build_section(section), _HEIGHT / 2 - 1) for section in report.sections]
    buffer = BytesIO()
    margins = {f"{side}Margin": _MARGIN for side in ("left", "right", "top", "bottom")}
    document = SimpleDocTemplate(buffer, pagesize=A4, title="Lung nodule report", author="NoduleCast", **margins)
    draw_footer = partial(_draw_footer, report.footer)
    document.build(story, onFirstPage=draw_footer, onLaterPages=draw_footer)
    return buffer.getvalue()


def _draw_footer(text: str, canvas: Canvas, document: SimpleDocTemplate) -> None:
    footer = _build_paragraph(f"{text} Page {document.page}.", _SMALL)
    _, height = footer.wrap(_WIDTH, _MARGIN)
    footer.drawOn(canvas, _MARGIN + _FRAME_PADDING, _MARGIN - height)


def _build_paragraph(text: str, style: ParagraphStyle = _BODY) -> Paragraph:
    return Paragraph(format_markup(text), style)


def _shrink_to_height(content: list[Flowable], height: float) -> Table:
    """The table keeps the content together on one page; the frame scales it down if it is too long."""
    return Table([[KeepInFrame(_WIDTH - 3, height, content)]], [_WIDTH], [height], _PLAIN_TABLE)


def _build_summary(report: Report) -> list[Flowable]:
    result = [
        _build_paragraph(report.category, _TITLE),
        _build_paragraph(report.assessment.recommendation, _RECOMMENDATION),
    ]
    content: list[Flowable] = [
        _build_paragraph("Lung nodule report", _TITLE),
        _build_paragraph(" ".join([f"NoduleCast {__version__}.", *report.notes]), _SMALL),
        Table(
            [[result]], [_WIDTH - 6], style=[("BOX", (0, 0), (-1, -1), 1.5, colors.black)], spaceBefore=6, spaceAfter=8
        ),
        *(_build_paragraph(f"{name}: {value}") for name, value in report.exam_rows),
        Spacer(0, 4),
        *(_build_paragraph(line, _WARNING) for line in report.exam_lines),
    ]
    if report.table_rows:
        content.append(_build_nodule_table(report.table_rows[:FIRST_PAGE_ROW_COUNT]))
    if further_rows := report.table_rows[FIRST_PAGE_ROW_COUNT:]:
        content.append(_build_paragraph(f"The other {len(further_rows)} nodules are listed overleaf."))
    map_width = 0.36 * _WIDTH
    images = [
        Image(BytesIO(report.coronal_map_png), map_width - 6, map_width - 6),
        _build_figure_grid(report.first_page_key_images, report.first_page_column_count, _WIDTH - map_width - 6),
    ]
    return [
        *content,
        _build_paragraph(report.table_note, _SMALL),
        Table([images], [map_width, _WIDTH - map_width - 3], style=_PLAIN_TABLE, spaceBefore=8),
    ]


def _build_nodule_table(rows: Sequence[Sequence[str]]) -> Table:
    header = [_build_paragraph(column, _BOLD) for column in ("", *COLUMNS)]
    cells = [[_build_paragraph(cell) for cell in row] for row in rows]
    style = [
        *_PLAIN_TABLE,
        *((f"{side}PADDING", (0, 0), (-1, -1), 2) for side in ("TOP", "BOTTOM")),
        ("LINEBELOW", (0, 1), (-1, -1), 0.3, colors.lightgrey),
        ("LINEBELOW", (0, 0), (-1, 0), 0.7, colors.black),
    ]
    has_advice = any(len(row[-1]) > _MAX_CATEGORY_CODE_LENGTH for row in rows)
    widths = [fraction * (_WIDTH - 3) for fraction in (_ADVICE_COLUMN_FRACTIONS if has_advice else _COLUMN_FRACTIONS)]
    return Table([header, *cells], widths, style=style, repeatRows=1, spaceAfter=4)


def _build_figure_grid(figures: Sequence[Figure], column_count: int, width: float) -> Flowable:
    if not figures:
        return Spacer(0, 0)
    side = width / column_count
    cells = [
        [Image(BytesIO(figure.png), side - 3, side - 3), _build_paragraph(figure.caption, _SMALL)] for figure in figures
    ]
    rows = [list(row) for row in batched(cells, column_count)]
    return Table(rows, [side] * len(rows[0]), style=_PLAIN_TABLE, hAlign="LEFT")


def _build_section(section: NoduleSection) -> list[Flowable]:
    forecast, column_width = section.forecast, (_WIDTH - 3) / 2
    score_style = [
        *_PLAIN_TABLE,
        ("FONT", (0, 0), (-1, -1), "Helvetica", 8, 9.5),
        ("RIGHTPADDING", (0, 0), (-1, -1), 9),
    ]
    findings = [
        _build_paragraph(" ".join(f"{name} {value}." for name, value in section.measurement_rows), _BOLD),
        *map(_build_paragraph, section.finding_lines),
        Table([("", "Score", "90% range", ""), *section.score_rows], style=score_style, hAlign="LEFT", spaceBefore=3),
        _build_paragraph(f"{DISCLAIMER} {section.score_explanation}", _SMALL),
    ]
    growth = [_build_chart(forecast.chart_svg, column_width - 6), _build_paragraph(forecast.chart_caption, _SMALL)]
    return [
        _build_paragraph(section.title, _HEADING),
        *([_build_paragraph(" ".join(section.warnings), _WARNING)] if section.warnings else []),
        Table([[findings, growth]], [column_width] * 2, style=_PLAIN_TABLE, spaceAfter=4),
        _build_figure_grid([*section.key_images, *forecast.filmstrip], 7, _WIDTH - 3),
        _build_paragraph(f"{forecast.scenario_label}. {forecast.filmstrip_caption}", _SMALL),
        Spacer(0, 10),
    ]


def _build_chart(svg: str, width: float) -> Drawing:
    drawing = svg2rlg(BytesIO(svg.encode()))
    scale = width / drawing.width
    drawing.scale(scale, scale)
    drawing.width, drawing.height = width, drawing.height * scale
    return drawing
