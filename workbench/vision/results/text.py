"""A line of text that was read."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

from workbench.vision.results.prediction import Prediction


class Character(NamedTuple):
    text: str
    score: float
    x: float  # where it was read, in pixels of the image


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Text(Prediction):
    """A line that was read. Each of its `characters` has its `text`, its `score` and its `x` in the image."""

    characters: tuple[Character, ...]

    @classmethod
    def of(cls, raw: Prediction, characters: Iterable[tuple[str, float, float]]) -> Self:
        """From each character's text, score, and place as a fraction of the input's width."""
        to_image = raw.placement.to_image
        placed = (Character(text, float(score), float(to_image((x, 0))[0])) for text, score, x in characters)
        return cls._from(raw, characters=tuple(placed))

    @property
    def text(self) -> str:
        """The characters, joined."""
        return "".join(character.text for character in self.characters)

    @property
    def score(self) -> float:
        """The mean over the characters."""
        return sum(character.score for character in self.characters) / max(len(self.characters), 1)

    def lines(self) -> list[str]:
        return [self.text, f"mean score {self.score:.3f}"] if self.characters else ["no text found"]
