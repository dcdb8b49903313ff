"""The parts of a report: the figures at the top, the confusions, the gallery, and what was not scored."""

from collections.abc import Callable, Sequence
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
from workbench.wording import printable, quantity

CARD = 112
CARD_GAP = 10
GALLERY_ROWS = 2
MOST_PROBLEMS = 5
TILE_HEIGHT = 48
WIDEST_TILE = 200

Card = tuple[Mistake, Array | None]


def page_of(parts: Sequence[Scene], width: float) -> Scene:
    """The parts, each `width - 2 * MARGIN` wide, one under another."""
    if not parts:
        return Scene(width, 0, [])
    page = column(parts, 14)
    return Scene(width, page.height + MARGIN + 6, [Group(page.marks, MARGIN, MARGIN - 4)])


def figure_parts(evaluation: Evaluation, shown: Findings, focus: int | None, width: float) -> list[Scene]:
    """The figures of every model, and of one against the other. With a `focus`, that class's own follow."""
    scored = [findings for findings in evaluation.findings if findings.figures]
    extent = evaluation.extent if focus is None else f"over all classes; {evaluation.extent}"
    if not scored:
        words = "The data has no labels, so there are no figures."
        return [column([heading(_title(shown, width), width, extent), paragraph(words, width)])]
    across = max(len(findings.figures) for findings in scored)
    parts = []
    for findings in scored:
        words = findings.title
        if findings.is_comparison and len(scored) == 1:  # no other heading says what A and B are
            words += f" ({', '.join(each.title for each in evaluation.findings[:2])})"
        title = heading(shorten(words, 0.65 * width, 13), width, extent if findings is scored[0] else "")
        parts.append(column([title, _tiles(findings.worded(), across, width)]))
    if focus is not None and (figures := _class_figures(shown, focus)):
        whose = f", in {shown.title}" if len(evaluation.findings) > 1 else ""
        title = heading(shorten(f"Only {shown.results.task.label(focus)}{whose}", width, 13, bold=True), width)
        parts.append(column([title, _tiles(figures, max(across, len(figures)), width)]))
    return parts


def confusion_parts(findings: Findings, focus: int | None, width: float) -> list[Scene]:
    """What stands for a class has the key "class:N"."""
    if not (confusion := findings.scores.confusion):
        return []
    label = findings.results.task.label
    left = min(0.58 * width, 500)
    axes = ("A", "B") if findings.is_comparison else ("truth", "prediction")
    matrix = matrix_scene(confusion, label, axes, left, focus)
    return [row([matrix, pairs_scene(confusion, label, width - left - GAP, focus)], GAP)]


def remark_parts(evaluation: Evaluation, width: float, worded: Callable[[str], str] = str) -> list[Scene]:
    """The first images that were not scored, and the notes. Each sentence goes through `worded`."""
    parts = []
    if problems := evaluation.problems:
        more = f"and {len(problems) - MOST_PROBLEMS:,} more" if len(problems) > MOST_PROBLEMS else ""
        lines = [worded(f"{each['image']}: {each['problem']}") for each in problems.rows[:MOST_PROBLEMS]]
        parts.append(
            column([heading("Not scored", width, more), *(paragraph(line, width, "danger") for line in lines)])
        )
    if evaluation.notes:
        parts.append(column([paragraph(f"Note: {worded(note)}", width) for note in evaluation.notes]))
    return parts


def cards_per_page(width: float) -> int:
    return _cards_across(width) * GALLERY_ROWS


def part_heading(findings: Findings, width: float) -> Scene:
    title = Text(10, 14, shorten(findings.title, width - 20, 14, bold=True), size=14, bold=True)
    return Scene(width, 28, [Rect(0, 0, width, 28, 6, fill="accent-soft"), title])


def mistake_parts(mistake: Mistake, problem: str, width: float) -> list[Scene]:
    """Why the model was not run on a picture, and the picture itself if it can be read."""
    cause = paragraph(problem, width, "ink")
    try:
        photo = Photo.within(read_image(mistake.path), 0, 0, width, 380)
    except InputError as unread:
        return [paragraph(str(unread), width, "danger")]
    return [cause, Scene(width, photo.height, [Group([photo.image()], (width - photo.width) / 2)])]


def _title(findings: Findings, width: float) -> str:
    return shorten(findings.title, width / 2, 13)


def _class_figures(findings: Findings, focus: int) -> list[tuple[str, str]]:
    table = findings.scores.classes
    found = next((each for each in table or () if each["class"] == focus), None)
    if table is None or found is None:
        return []
    measures = [each for each in table.columns if each.key not in ("class", "label")]
    return [(each.title, quantity(found.get(each.key), each.unit) or "none") for each in measures]


def _tiles(figures: Sequence[tuple[str, str]], across: int, width: float) -> Scene:
    each = min((width + CARD_GAP) / across, WIDEST_TILE)
    marks: list[Mark] = []
    for at, (title, value) in enumerate(figures):
        number = Text(10, 17, value, size=18 if each > 100 else 14, bold=True, fill="ink" if at else "accent")
        words = Text(10, 36, shorten(title, each - 24, 11), size=11, fill="muted")
        ground = Rect(0, 0, each - CARD_GAP, TILE_HEIGHT, 6, fill="panel")
        marks.append(Group([ground, number, words], at * each, tip=f"{value}\n{title}"))
    return Scene(width, TILE_HEIGHT, marks)


def _cards_across(width: float) -> int:
    return max(1, round((width + CARD_GAP) / (CARD + CARD_GAP)))


def gallery_scene(cards: Sequence[Card], width: float, first: int = 0, marked: str | None = None) -> Scene:
    """A card has the key "mistake:N", counting from `first`. That of the image named `marked` stands out."""
    if not cards:
        return paragraph("There are none.", width)
    across = _cards_across(width)
    side = (width + CARD_GAP) / across - CARD_GAP
    height = side + 34
    marks: list[Mark] = []
    for at, (mistake, pixels) in enumerate(cards):
        is_marked = mistake.image == marked
        parts: list[Mark] = [Rect(0, 0, side, height, 6, fill="accent-soft" if is_marked else "panel")]
        if pixels is None:
            parts.append(Text(side / 2, side / 2, "not found", size=11, fill="muted", anchor="middle"))
        else:
            photo = Photo.within(pixels, 0, 0, side - 12, side - 12)
            parts.append(Group([photo.layer(pixels)], (side - photo.width) / 2, (side - photo.height) / 2))
        parts.append(Text(6, side + 4, shorten(mistake.found, side - 12, 11, bold=True), size=11, bold=True))
        parts.append(Text(6, side + 20, shorten(mistake.expected, side - 12, 11), size=11, fill="muted"))
        parts += [Rect(0, 0, side, height, 6, stroke="accent", stroke_width=2)] * is_marked
        tip = "\n".join(filter(None, [printable(mistake.image), mistake.found, mistake.expected]))
        x, y = at % across * (side + CARD_GAP), at // across * (height + CARD_GAP)
        marks.append(Group(parts, x, y + 2, key=f"mistake:{first + at}", tip=tip))
    return Scene(width, -(-len(cards) // across) * (height + CARD_GAP) - CARD_GAP + 4, marks)


def thumbnail_of(path: Path) -> Array | None:
    """None if the file has gone."""
    try:
        pixels = read_image(path)
    except InputError:
        return None
    return resize(pixels, Photo.within(pixels, 0, 0, CARD, CARD).resolution, "bicubic")
