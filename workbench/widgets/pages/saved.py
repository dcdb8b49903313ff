"""What a page holds of a widget."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from anywidget import AnyWidget

WIDTH = 1100  # for which pictures are laid out; a narrower window scales them down
_NOT_OURS = {*AnyWidget.class_trait_names(), "_esm", "_css", "_anywidget_id", "_id"}


@dataclass(frozen=True)
class Answers:
    """When one of the traits `given` changes, the case for their values says what other traits become."""

    given: tuple[str, ...]
    cases: Mapping[tuple[Any, ...], Mapping[str, Any]]


@dataclass(frozen=True, eq=False)
class Saved:
    """A widget's script, style and traits. A trait may hold another `Saved`, as a part.

    `answers` are consulted in order. `width` is in pixels, or None for a widget that fills the window.
    """

    script: str
    style: str
    traits: Mapping[str, Any]
    answers: Sequence[Answers] = field(default=())
    width: int | None = WIDTH
    title: str = ""

    @classmethod
    def of(cls, widget: Any, *answers: Answers, title: str = "", fills_window: bool = False, **changes: Any) -> "Saved":
        """The widget as it is now, but for `changes` to its traits. A part that is not among those is left out."""
        traits = {name: getattr(widget, name) for name in widget.trait_names(sync=True) if name not in _NOT_OURS}
        traits |= {"_error": "", "_progress": {}} | changes
        width = None if fills_window else traits.get("_width", WIDTH)
        return cls(str(widget._esm), str(widget._css), traits, answers, width, title)


def recorded(widget: Any, given: Sequence[str], cases: Iterable[Sequence[Any]], answering: Sequence[str]) -> Answers:
    """Set the traits `given` to each of `cases`, and note the traits `answering`. Then set them back."""

    def choose(values: Sequence[Any]) -> None:
        for name, value in zip(given, values, strict=True):
            setattr(widget, name, value)

    before = [getattr(widget, name) for name in given]
    found = {}
    for case in cases:
        choose(case)
        found[tuple(case)] = {name: getattr(widget, name) for name in answering}
    choose(before)
    return Answers(tuple(given), found)
