"""What every kind of prediction has, and the two kinds that have no meaning of ours."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from workbench.display import Displayable
from workbench.tensors.types import Array, describe
from workbench.vision.frames.frame import Frame
from workbench.vision.placement import Placement
from workbench.vision.preprocessing import Preprocessing
from workbench.wording import printable, printable_lines

if TYPE_CHECKING:
    from workbench.vision.results.boxes import Box

_LABEL_WIDTH = 40


class HeatSource(NamedTuple):
    """`layer` is where Grad-CAM was taken, as `layer=` takes it. `boxes` are those that the heat is about."""

    method: str = "occlusion"
    layer: str = ""
    boxes: tuple["Box", ...] = ()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Prediction(Displayable):
    """One run on one picture. This base class is also the result when the outputs are left undecoded.

    Attributes:
        image: the original, H x W x 3 uint8 RGB; `tensor` is the input that `preprocessing` made of it.
        outputs: by name, as the model gave them; `values` has the same in order, and dequantized.
        feeds: all the model's inputs, by name.
        head: the name of the head that read the outputs, or "" if none did; `evidence` says why that one.
        notes: what you should know before trusting the result.
        heat: from `Pipeline.explain` or `Pipeline.occlusion`, H x W float32: how much the result rests on each pixel.
            `heat_class` is the class that it is about, and `heat_source` says how it was made.
        frame: from `Pipeline.stream`, which file, frame and time the picture is; otherwise None.
    """

    image: Array
    tensor: Array
    preprocessing: Preprocessing
    outputs: Mapping[str, Array]
    values: tuple[Array, ...]
    labels: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    feeds: Mapping[str, Array] = field(default_factory=dict)
    head: str = ""
    evidence: str = ""
    heat: Array | None = None
    heat_class: int | None = None
    heat_source: HeatSource = HeatSource()  # noqa: RUF009  (a tuple)
    frame: Frame | None = None

    @property
    def placement(self) -> Placement:
        return self.preprocessing.place(self.image.shape)

    @property
    def received(self) -> Array:
        """The picture that the model really received, as uint8 RGB."""
        return self.preprocessing.picture(self.tensor)

    @property
    def remarks(self) -> tuple[str, ...]:
        """The notes, and which of the preprocessing was guessed."""
        guesses = ", ".join(f"{name} {value}" for name, value, guessed in self.preprocessing.rows() if guessed)
        return (*self.notes, f"guessed preprocessing: {guesses}") if guesses else self.notes

    @property
    def reading(self) -> str:
        """Which head read the outputs and why, in a line; or "" if none did."""
        return f"read by head {self.head!r}: {self.evidence}" if self.head else ""

    def annotated(self) -> Array:
        """The picture alone with the result drawn on it: a new H x W x 3 uint8 RGB array of the size of `image`."""
        pixels: Array = Displayable.annotate_hook(self)
        return pixels

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=(*self.notes, *notes))

    def lines(self) -> list[str]:
        """The result in words, the most important first."""
        lines = []
        for (name, output), value in zip(self.outputs.items(), self.values, strict=True):
            span = f"  {value.min():.4g} to {value.max():.4g}" if value.size and value.dtype.kind in "iuf" else ""
            lines.append(f"{name}  {describe(output.dtype, output.shape)}{span}")
        return lines

    def __str__(self) -> str:
        notes = [f"note: {remark}" for remark in self.remarks]
        return printable_lines("\n".join([*self.lines(), *filter(None, [self.reading]), *notes]))

    def __repr__(self) -> str:
        first, *rest = self.lines() or [""]
        return f"<{type(self).__name__} {printable(first)}{' ...' * bool(rest)}>"

    @classmethod
    def _from(cls, raw: "Prediction", **results: Any) -> Self:
        return cls(**{each.name: getattr(raw, each.name) for each in fields(Prediction)} | results)


class Score(NamedTuple):
    """A class and its probability, or its share of the pixels."""

    class_index: int
    label: str
    score: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Custom(Prediction):
    """Whatever a user's `decode` function returned, if that was not a prediction."""

    value: Any

    @classmethod
    def of(cls, raw: Prediction, value: Any) -> Self:
        return cls._from(raw, value=value)

    def lines(self) -> list[str]:
        return str(self.value).splitlines()


def two_columns(rows: Iterable[Sequence[str]]) -> list[str]:
    """Lines of a label and its figures, with the figures under each other."""
    rows = [(_first_synonyms(printable(label)), figures) for label, figures in rows]
    width = min(max((len(label) for label, _ in rows), default=0), _LABEL_WIDTH)
    return [f"{label:<{width}}  {figures}" for label, figures in rows]


def _first_synonyms(label: str) -> str:
    """As many of a label's synonyms as fit in its column, and at least one."""
    while len(label) > _LABEL_WIDTH and ", " in label:
        label = label.rpartition(", ")[0]
    return label
