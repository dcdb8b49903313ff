"""`wb.compare`: where two models, backends or precisions part ways, and which of those places matter."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from workbench import ops
from workbench.analysis.compare.advice import Advice, Adviser
from workbench.analysis.compare.distance import format_error
from workbench.analysis.compare.layers import A, B
from workbench.analysis.compare.pairing import Pairing
from workbench.analysis.histogram import Histogram
from workbench.analysis.progress import Progress
from workbench.display import Displayable
from workbench.graph.names import whole_name
from workbench.model import Model
from workbench.runtime.feeds import check_names
from workbench.runtime.session import Session
from workbench.runtime.table import Column, Table
from workbench.vision.pipeline import Pipeline
from workbench.wording import brief


def compare(
    a: Model | Session | Pipeline,
    b: Model | Session | Pipeline,
    x: Any,
    *,
    effects: bool = True,
    progress: Progress = True,
) -> "Comparison":
    """Run both on `x`, and measure how far `b` is from `a` at every tensor that they share a name for.

    Args:
        a, b: models or pipelines; or sessions, to compare backends or precisions. Either may be quantized.
        x: an input of `a`, as `session.run` takes it, or for a pipeline a picture; or a list of a few. It is converted
            if `b` takes it otherwise.
        effects: whether to measure each layer's effect on the output, which takes two more part-runs a layer.
        progress: whether to show a bar, or a function that hears `(done, total)`.
    """
    if isinstance(a, Pipeline):
        x = [a.preprocess(picture).feeds for picture in (x if isinstance(x, list | tuple) else [x])]
    first, second = (each.session if isinstance(each, Pipeline) else each for each in (a, b))
    return Comparison(Pairing(first, second, x), effects, progress)


@dataclass(frozen=True)
class LayerError:
    """The source `nodes` of `a` that make `tensor` from the shared tensors before it; `name` does the main work.

    Each error is the size of a difference as a fraction of the size of `a`'s tensor, so 0.01 is 1%, or 40 dB.

    Attributes:
        added: by this layer alone, when it is given `a`'s exact inputs.
        built_up: at this tensor, when each model runs by itself.
        effect: at the worst of `a`'s outputs, when only this layer is `b`'s. None if that was not measured.
        rounding: from storing `a`'s result as `b` does. The rest of `added` is from the weights and the arithmetic.
        rounds_input: whether `added` includes the rounding of an input that was float until here.
        limits: the range of `b`'s integers, and `clipped` the share of `a`'s values that lie outside it.
        values: of `a` and of `b`.
        readers: the names of the layers that read the result.
    """

    name: str
    op_type: str
    tensor: str
    nodes: tuple[str, ...]
    added: float
    built_up: float
    effect: float | None
    rounding: float = field(repr=False)
    rounds_input: bool = field(repr=False)
    limits: tuple[float, float] | None = field(repr=False)
    clipped: float = field(repr=False)
    values: tuple[Histogram, Histogram] = field(repr=False)
    readers: tuple[str, ...] = field(repr=False)

    @property
    def harm(self) -> float:
        """What layers are ranked by."""
        return self.added if self.effect is None else self.effect

    @property
    def is_mostly_rounding(self) -> bool:
        return self.rounding**2 > self.added**2 / 2

    @property
    def cure(self) -> tuple[str, ...]:
        """The nodes to keep in float to be rid of most of `added`. An integer reader would round the result again."""
        return (self.name, *self.readers) if self.is_mostly_rounding else (self.name,)


class Comparison(Displayable):
    """`layers` are in the order in which they run. `outputs` has each output's error, and `error` the worst of those.

    `comparison[name]` is the layer of a source node or tensor of `a`.
    """

    def __init__(self, pairing: Pairing, effects: bool, progress: Progress) -> None:
        self._pairing = pairing
        (self.a, self.b) = pairing.models
        self.outputs: Mapping[str, float] = pairing.output_errors()
        self.error = max(self.outputs.values())
        op_types = {node.name: node.op_type for node in self.a.source.nodes}
        named = {layer: layer.origin[0] for layer in pairing.alignment.layers if layer.origin}
        self.layers = tuple(
            LayerError(
                name=named[layer],
                op_type=op_types[named[layer]],
                tensor=layer.tensor,
                nodes=layer.origin,
                added=float(tally.added),
                built_up=float(tally.built_up),
                effect=tally.effect,
                rounding=0 if layer.inherits_rounding else float(tally.rounding),
                rounds_input=layer.rounds_input,
                limits=layer.taps[B].limits,
                clipped=tally.clipped / max(tally.values[A].total, 1),
                values=tally.values,
                readers=tuple(name for other, name in named.items() if layer in other.reads),
            )
            for layer, tally in pairing.walk(effects, progress)
            if layer in named
        )
        self._by_name = {layer.tensor: layer for layer in self.layers}
        self._by_name |= {name: layer for layer in reversed(self.layers) for name in layer.nodes}
        self._by_name |= {layer.name: layer for layer in reversed(self.layers)}

    def __getitem__(self, name: str) -> LayerError:
        name = whole_name(name, self._by_name)
        check_names([name], self._by_name, "compared node or tensor")
        return self._by_name[name]

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and whole_name(name, self._by_name) in self._by_name

    @property
    def ranked(self) -> list[LayerError]:
        """The layers, the one with the greatest effect on the output first."""
        return sorted(self.layers, key=lambda layer: (-layer.harm, -layer.added))

    @property
    def title(self) -> str:
        """What is compared with what."""
        sessions = self._pairing.sessions
        models = (self.a, self.b)
        traits = [
            [model.name for model in models],
            [
                "int8" if is_quantized(m) else s.precision.removesuffix("32")
                for m, s in zip(models, sessions, strict=True)
            ],
            [model.source.format if self.a.name == self.b.name and not self.can_advise else "" for model in models],
            ["+".join(session.backends) for session in sessions],
        ]
        first, second = (", ".join(pair[side] for pair in traits if pair[A] != pair[B]) for side in (A, B))
        return ": ".join([self.a.name] * (self.a.name == self.b.name) + [f"{second} against {first}"] * bool(first))

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the first input that was compared on."""
        return {name: array.shape for name, array in self._pairing.named(A, self._pairing.feeds[0]).items()}

    @property
    def can_advise(self) -> bool:
        """Whether `a` computes in float and `b` in integers."""
        return is_quantized(self.b) and not is_quantized(self.a)

    def verdict(self) -> str:
        """Whether one layer is to blame, in a sentence. Independent errors add up by their squares."""
        if not any(layer.harm for layer in self.layers):
            return "No layer differs." if self.error == 0 else "No layer differs when it runs by itself."
        worst = self.ranked[0]
        name = brief(worst.name)
        if len(self.layers) == 1:
            return "The models share no inner tensor's name, so only their outputs are compared."
        if worst.effect is None:
            return f"{name!r} adds the most error, {format_error(worst.added)}."
        if math.isinf(worst.effect):
            return f"{name!r} gives other NaNs, infinities or sizes."
        share = worst.effect**2 / sum(layer.harm**2 for layer in self.layers)
        alone = f"alone moves the output by {format_error(worst.effect)}"
        if share > 0.5:
            return f"Most of it comes from {name!r}, which {alone}."
        return f"No single culprit: the worst layer, {name!r}, {alone}, and has {share:.0%} of the blame."

    def table(self) -> Table:
        """The ranked layers, with `to_csv` and `to_pandas`."""
        texts = [Column("name", "node"), Column("op_type", "operator"), Column("tensor", "tensor")]
        errors = [Column(key, key.replace("_", " "), "fraction") for key in ("effect", "added", "built_up", "clipped")]
        keys = ["nodes", *(column.key for column in texts + errors)]
        return Table("Error by layer", texts + errors, [{key: getattr(x, key) for key in keys} for x in self.ranked])

    def advise(self, budget: float, *, progress: Progress = True) -> Advice:
        """Search for the fewest nodes to keep in float so that `error` is at most `budget`, then run and time that.

        Every candidate is tried on this comparison's inputs. Of the set that is found, no one node can be spared.
        """
        suspects = [(layer.name, *layer.readers) for layer in self.ranked]
        return Adviser(self._pairing, self.error, self.can_advise).search(suspects, budget, progress)

    def keep_in_float(self, nodes: Iterable[str]) -> Advice:
        """`b` with the layers of these source nodes taken from `a`: built, run and timed."""
        names = [self[name].name for name in ([nodes] if isinstance(nodes, str) else nodes)]
        return Adviser(self._pairing, self.error, self.can_advise).prove(names)

    def __repr__(self) -> str:
        lines = [f"{self.title}. The output is off by {format_error(self.error)}.", self.verdict()]
        lines.append(f"{'effect':>8}{'added':>8}{'built up':>10}  node")
        for layer in self.ranked[:5]:
            effect = "" if layer.effect is None else format_error(layer.effect)
            numbers = f"{effect:>8}{format_error(layer.added):>8}{format_error(layer.built_up):>10}"
            lines.append(f"{numbers}  {brief(layer.name)} ({layer.op_type})")
        return "\n".join(lines)


def is_quantized(model: Model) -> bool:
    return any(isinstance(node.op, ops.Quantize) for node in model.graph.nodes)
