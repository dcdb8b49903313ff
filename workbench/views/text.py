"""Measuring and shortening text with no font at hand, and wording quantities."""

from functools import lru_cache, partial
from unicodedata import east_asian_width

from workbench.wording import quantity

SANS = ("Helvetica", "Arial", "Liberation Sans", "DejaVu Sans")  # the first three have the same widths
MONO = ("Menlo", "DejaVu Sans Mono", "Consolas")
TIMES = "\N{MULTIPLICATION SIGN}"

# The widths in Arial of the characters from space to tilde, in hundredths of the font size.
_ASCII_WIDTHS = (
    28, 28, 35, 56, 56, 89, 67, 19, 33, 33, 39, 58, 28, 33, 28, 28, 56, 56, 56, 56, 56, 56, 56, 56,
    56, 56, 28, 28, 58, 58, 58, 56, 102, 67, 67, 72, 72, 67, 61, 78, 72, 28, 50, 67, 56, 83, 72, 78,
    67, 78, 72, 67, 61, 72, 67, 94, 67, 67, 61, 28, 28, 28, 47, 56, 33, 56, 56, 50, 56, 56, 28, 56,
    56, 22, 22, 50, 22, 83, 56, 56, 56, 56, 33, 50, 28, 56, 50, 72, 50, 50, 50, 33, 26, 33, 58,
)  # fmt: skip
_WIDTHS = {chr(32 + code): width for code, width in enumerate(_ASCII_WIDTHS)} | {"…": 100, "·": 28, TIMES: 58}
_WIDTHS |= {"\N{LEFTWARDS ARROW}": 100, "\N{RIGHTWARDS ARROW}": 100}

format_ns = partial(quantity, unit="ns")
format_bytes = partial(quantity, unit="bytes")
format_count = partial(quantity, unit="count")


@lru_cache(maxsize=8192)
def text_width(text: str, size: float = 12, *, bold: bool = False, mono: bool = False) -> float:
    """In pixels, to within a few percent."""
    widths = {} if mono else _WIDTHS
    total = sum(widths.get(letter) or (100 if east_asian_width(letter) in "WF" else 60) for letter in text)
    return total * size / 100 * (1.08 if bold and not mono else 1)


def shorten(text: str, width: float, size: float = 12, *, bold: bool = False, keep_end: bool = False) -> str:
    """`text`, cut with an ellipsis if it is wider than `width`. The end of a path tells more than its start."""
    kept = min(len(text), max(0, int(width / size * 6)))  # no character is narrower than a sixth of the size
    for length in range(kept, 0, -1):
        cut = text if length == len(text) else "…" + text[-length:] if keep_end else text[:length] + "…"
        if text_width(cut, size, bold=bold) <= width:
            return cut
    return ""


def wrap(text: str, width: float, size: float = 12) -> list[str]:
    """Lines no wider than `width`, broken at spaces."""
    lines: list[str] = []
    for word in text.split():
        if lines and text_width(f"{lines[-1]} {word}", size) <= width:
            lines[-1] += f" {word}"
        else:
            lines.append(shorten(word, width, size))
    return lines


@lru_cache(maxsize=1024)
def format_shape(shape: tuple[int | None, ...] | None) -> str:
    """The sizes with multiplication signs between them and "?" for an open one; "" if the rank is unknown."""
    return "" if shape is None else TIMES.join("?" if size is None else str(size) for size in shape) or "scalar"
