"""One frame of a stream: where it lies among the others, its annotated picture, and its result in words."""

from collections.abc import Sequence

from workbench.tensors.types import Array
from workbench.views.chart import MARGIN
from workbench.views.prediction.parts import Look, Photo, page, paragraph
from workbench.views.scene import Circle, Rect, Scene, Text, column
from workbench.views.text import shorten

MOST_LINES = 16


def listed(lines: Sequence[str]) -> list[str]:
    """As many of a prediction's lines as fit beside its picture."""
    if len(lines) <= MOST_LINES:
        return list(lines)
    return [*lines[: MOST_LINES - 1], f"and {len(lines) - MOST_LINES + 1:,} more"]


def draw_frame(
    pixels: Array | None, caption: str, lines: Sequence[str], notes: Sequence[str], position: int, count: int
) -> Scene:
    """With no `pixels`, the lines say why."""
    look = Look()
    width = look.width - 2 * MARGIN
    along = width * position / max(count - 1, 1)
    track = [
        Text(MARGIN, 18, shorten(caption, width - 160, 13, bold=True, keep_end=True), size=13, bold=True),
        Text(MARGIN + width, 18, f"{position + 1:,} of {count:,}", fill="muted", anchor="end"),
        Rect(MARGIN, 36, width, 4, 2, fill="grid"),
        Circle(MARGIN + along, 38, 6, fill="accent"),
    ]
    if pixels is None:
        words = paragraph(" ".join(lines), width, "danger")
        body = Scene(look.width, words.height + 2 * MARGIN, [words.placed(MARGIN, MARGIN)])
    else:
        photo = Photo.on_page(pixels, look, 400)
        room = photo.room_beside(look.width)[2]
        marks = [Text(0, 8 + 20 * at, shorten(" ".join(line.split()), room)) for at, line in enumerate(lines)]
        remarks = [paragraph(note[:1].upper() + note[1:], room) for note in notes]
        body = page(photo, [], column([Scene(room, 20 * len(lines), marks), *remarks], 6), look.width)
    return column([Scene(look.width, 46, track), body])
