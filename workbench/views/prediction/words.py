"""Results in words: a line of text that was read, a decode function's value, and outputs that were left undecoded."""

import numpy as np

from workbench.tensors.types import Array, describe
from workbench.views.chart import MARGIN
from workbench.views.prediction.parts import MOST_ROWS, Look, Photo, heading, page, paragraph, percent
from workbench.views.scene import Group, Line, Mark, Rect, Scene, Text, column
from workbench.views.text import shorten, text_width, wrap
from workbench.vision import results

DOUBTFUL = 0.8  # a character below this score is marked
MOST_LINES = 16
BINS = 32
OUTPUT_HEIGHT = 44


def draw_text(prediction: results.Text, look: Look) -> Scene:
    """Each character stands under the place where it was read, over a bar of its score."""
    width = look.width - 2 * MARGIN
    photo = Photo.within(prediction.image, MARGIN, MARGIN, width, 110)
    places = [photo.at((character.x, 0))[0] for character in prediction.characters]
    pitch = float(np.diff(places).min()) if len(places) > 1 else 20
    size = np.clip(1.2 * pitch, 9, 18)
    bar = np.clip(pitch - 2, 1, 12)
    y = photo.y + photo.height
    marks: list[Mark] = [photo.image(), Rect(photo.x, photo.y, photo.width, photo.height, stroke="border")]
    for x, (letter, score, _) in zip(places, prediction.characters, strict=True):
        parts: list[Mark] = [
            Line([(0, 0), (0, 6)], stroke="wire"),
            Rect(-bar / 2, 30, bar, 20, fill="grid"),
            Rect(-bar / 2, 50 - 20 * score, bar, 20 * score, fill="orange" if score < DOUBTFUL else "sky"),
        ]
        if text_width(letter, size) <= 1.5 * pitch:
            parts.append(Text(0, 18, letter, size=size, anchor="middle"))
        marks.append(Group(parts, x, y, tip=f"{letter!r}\n{percent(score)}"))
    y += 72 if places else 20
    for line in wrap(prediction.text, width / 1.08, 20)[:MOST_LINES]:
        marks.append(Text(MARGIN, y, line, size=20, bold=True))
        y += 26
    summary = (
        f"{len(places)} characters, with a mean score of {percent(prediction.score)}" if places else "No text found"
    )
    return Scene(look.width, y + MARGIN + 4, [*marks, Text(MARGIN, y - 2, summary, size=11, fill="muted")])


def draw_value(prediction: results.Custom, look: Look) -> Scene:
    photo = Photo.on_page(prediction.image, look, 280, list_first=True)
    lines = prediction.lines()
    width = photo.room_beside(look.width)[2]
    shown = lines if len(lines) <= MOST_LINES else [*lines[: MOST_LINES - 1], "…"]
    fits = int(width / text_width("0", mono=True))
    marks = [
        Text(0, 10 + 17 * at, line if len(line) <= fits else line[: fits - 1] + "…", mono=True)
        for at, line in enumerate(shown)
    ]
    side = [heading("Decoded", width, type(prediction.value).__name__), Scene(width, 17 * len(marks) + 16, marks)]
    return page(photo, [], column([*side, _outputs(prediction, width)]), look.width)


def draw_outputs(prediction: results.Prediction, look: Look) -> Scene:
    photo = Photo.on_page(prediction.image, look, 280, list_first=True)
    side = _outputs(prediction, photo.room_beside(look.width)[2])
    return page(photo, photo.veil(prediction.placement.region), side, look.width)


def _outputs(prediction: results.Prediction, width: float) -> Scene:
    """Each output's name, type, range and histogram."""
    rows = [heading("Raw outputs", width)]
    room = width - 3 * BINS - 12
    pairs = list(zip(prediction.outputs.items(), prediction.values, strict=True))
    for at, ((name, output), value) in enumerate(pairs[:MOST_ROWS]):
        finite = value[np.isfinite(value)].astype(np.float64) if value.dtype.kind in "iubf" else np.empty(0)
        facts = describe(output.dtype, output.shape)
        facts += f" · {finite.min():.3g} to {finite.max():.3g}" if finite.size else ""
        marks = [
            Rect(0, 0, width, OUTPUT_HEIGHT, fill="paper"),
            Rect(0, 0, width, 1, fill="grid"),
            Text(0, 14, shorten(name, room, 13, keep_end=True), size=13),
            Text(0, 31, shorten(facts, width, 11), size=11, fill="muted"),
            Group(_histogram(finite), width - 3 * BINS, 22),
        ]
        rows.append(Scene(width, OUTPUT_HEIGHT, [Group(marks, key=f"output:{at}", tip=f"{name}\n{facts}")]))
    if len(pairs) > MOST_ROWS:
        rows.append(paragraph(f"and {len(pairs) - MOST_ROWS} more", width))
    return column(rows)


def _histogram(values: Array) -> list[Mark]:
    if not values.size:
        return []
    fractions = (values - values.min()) / (np.ptp(values) or 1)
    heights = np.log1p(np.histogram(fractions, BINS, (0, 1))[0])
    heights *= 17 / heights.max()
    return [Rect(3 * at, -height, 2.4, height, fill="sky") for at, height in enumerate(heights.tolist()) if height]
