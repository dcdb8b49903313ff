"""The figures at the top, the gallery, and the whole page."""

from collections.abc import Sequence
from pathlib import Path

from workbench.analysis.evaluation.report import Evaluation, Findings, Mistake
from workbench.errors import InputError
from workbench.tensors.types import Array
from workbench.views.chart import MARGIN
from workbench.views.evaluation.confusion import matrix_scene, pairs_scene
from workbench.views.prediction.parts import GAP, Photo, heading, paragraph
from workbench.views.scene import Group, Mark, Rect, Scene, Text, column, row
from workbench.views.text import shorten
from workbench.vision.images import read_image
from workbench.vision.resampling import resize

CARD, CARD_GAP, GALLERY_ROWS, MOST_CARDS = 112, 10, 2, 32
MOST_PROBLEMS = 5

Card = tuple[Mistake, Array | None]


def cards_of(findings: Findings, focus: int | None) -> list[Card]:
    """The worst images, each with a small picture unless its file has gone."""
    return [(mistake, _thumbnail(mistake.path)) for mistake in findings.worst(MOST_CARDS, focus)]


def report_scene(
    evaluation: Evaluation,
    findings: Findings,
    cards: Sequence[Card],
    width: float,
    focus: int | None,
    opened: str | None,
) -> Scene:
    """A card has the key "image:NAME", and what stands for a class "class:N"."""
    room, label = width - 2 * MARGIN, findings.results.task.label
    parts = [column([heading(shorten(findings.title, room / 2, 13), room, evaluation.extent), _tiles(findings, room)])]
    if confusion := findings.scores.confusion:
        axes, left = ("A", "B") if findings.is_comparison else ("truth", "prediction"), min(0.58 * room, 560)
        matrix = matrix_scene(confusion, label, axes, left, focus)
        parts.append(row([matrix, pairs_scene(confusion, label, room - left - GAP, focus)], GAP))
    if findings.figures:
        title = heading(findings.worst_title, room, "" if focus is None else f"with {label(focus)}")
        parts.append(column([title, _gallery(cards, room, opened) if cards else paragraph("There are none.", room)]))
    if evaluation.problems:
        more = f"and {len(evaluation.problems) - MOST_PROBLEMS:,} more" * (len(evaluation.problems) > MOST_PROBLEMS)
        lines = [f"{each['image']}: {each['problem']}" for each in evaluation.problems.rows[:MOST_PROBLEMS]]
        parts.append(column([heading("Not scored", room, more), *(paragraph(line, room, "danger") for line in lines)]))
    if evaluation.notes:
        parts.append(column([paragraph(f"Note: {note}", room) for note in evaluation.notes]))
    page = column(parts, 18)
    return Scene(width, page.height + 2 * MARGIN, [Group(page.marks, MARGIN, MARGIN)])


def _tiles(findings: Findings, width: float) -> Scene:
    if not (figures := findings.worded()):
        return paragraph("The data has no labels, so there are no figures. rows() has the predictions.", width)
    each = min((width + CARD_GAP) / len(figures), 300)
    marks: list[Mark] = []
    for at, (title, value) in enumerate(figures):
        number = Text(12, 22, value, size=22, bold=True, fill="ink" if at else "accent")
        words = Text(12, 45, shorten(title, each - 28, 11), size=11, fill="muted")
        marks.append(Group([Rect(0, 0, each - CARD_GAP, 60, 6, fill="panel"), number, words], at * each))
    return Scene(width, 60, marks)


def _gallery(cards: Sequence[Card], width: float, opened: str | None) -> Scene:
    across = max(1, round((width + CARD_GAP) / (CARD + CARD_GAP)))
    side = (width + CARD_GAP) / across - CARD_GAP
    shown, height = cards[: across * GALLERY_ROWS], side + 40
    marks: list[Mark] = []
    for at, (mistake, pixels) in enumerate(shown):
        is_open = mistake.image == opened
        parts: list[Mark] = [Rect(0, 0, side, height, 6, fill="accent-soft" if is_open else "panel")]
        if pixels is None:
            parts.append(Text(side / 2, side / 2, "not found", size=11, fill="muted", anchor="middle"))
        else:
            photo = Photo.within(pixels, 0, 0, side - 12, side - 12)
            parts.append(Group([photo.layer(pixels)], (side - photo.width) / 2, (side - photo.height) / 2))
        parts.append(Text(6, side + 7, shorten(mistake.found, side - 12, 11, bold=True), size=11, bold=True))
        parts.append(Text(6, side + 24, shorten(mistake.expected, side - 12, 11), size=11, fill="muted"))
        parts += [Rect(0, 0, side, height, 6, stroke="accent", stroke_width=2)] * is_open
        tip = "\n".join(filter(None, [mistake.image, mistake.found, mistake.expected]))
        x, y = at % across * (side + CARD_GAP), at // across * (height + CARD_GAP)
        marks.append(Group(parts, x, y + 2, key=f"image:{mistake.image}", tip=tip))
    return Scene(width, -(-len(shown) // across) * (height + CARD_GAP) - CARD_GAP + 4, marks)


def _thumbnail(path: Path) -> Array | None:
    try:
        pixels = read_image(path)
    except InputError:
        return None
    return resize(pixels, Photo.within(pixels, 0, 0, CARD, CARD).resolution, "bicubic")
