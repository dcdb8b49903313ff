"""What was found at each layer, in the names of the model's author."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace

from workbench.analysis.compare.blame import Blame, main_nodes
from workbench.analysis.compare.distance import distances
from workbench.analysis.compare.effects import Effect
from workbench.analysis.compare.layers import Layer
from workbench.analysis.compare.networks import Compiled
from workbench.analysis.compare.pairing import Pairing
from workbench.analysis.compare.replay import Tally
from workbench.analysis.compare.taps import A, B, other_than
from workbench.analysis.compare.tolerance import FLOOR
from workbench.analysis.histogram import Histogram
from workbench.graph.source import Module
from workbench.vision.pipeline import Pipeline
from workbench.wording import brief

PREPROCESSING = "preprocessing"
_NOT_SETTINGS = ("guessed", "layout", "dtype", "quant")  # fields of `Preprocessing` that change no real number


@dataclass(frozen=True)
class LayerError:
    """The source `nodes` that make `tensor` from the shared tensors before it.

    `name` is the one at fault, or else the one that does the main work. The nodes are `a`'s, or `b`'s if `a` is a live
    module. The preprocessing of two pipelines is a layer with no nodes.

    Each error is the size of a difference as a fraction of the size of `a`'s tensor, so 0.01 is 1%, or 40 dB.

    Attributes:
        module, module_type: the author's path and class for `name`, or "".
        other_nodes: those of the other model.
        differs: whether `added` is more than floating-point rounding explains. `cause` may then say what differs.
        added: by this layer alone, when it is given `a`'s exact inputs.
        built_up: at this tensor, when each model runs by itself.
        effect: at the worst of `a`'s outputs, when only this layer is `b`'s. None if that was not measured.
        is_estimate: whether `effect` is a share of what was measured for several layers together.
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
    module: str
    differs: bool
    module_type: str = field(repr=False)
    other_nodes: tuple[str, ...] = field(repr=False)
    cause: str = field(repr=False)
    is_estimate: bool = field(repr=False)
    rounding: float = field(repr=False)
    rounds_input: bool = field(repr=False)
    limits: tuple[float, float] | None = field(repr=False)
    clipped: float = field(repr=False)
    values: tuple[Histogram, Histogram] = field(repr=False)
    readers: tuple[str, ...] = field(repr=False)

    @property
    def label(self) -> str:
        """What sentences and pictures call it. A module of no known class may be only a wide scope."""
        if self.op_type == PREPROCESSING:
            return PREPROCESSING
        return self.module if self.module_type else brief(self.name)

    @property
    def kind(self) -> str:
        return "Input" if self.op_type == PREPROCESSING else self.module_type or self.op_type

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


def layer_errors(pairing: Pairing, effects: Mapping[Layer, Effect]) -> Iterator[LayerError]:
    """In the order in which the layers run."""
    shown = pairing.shown
    source_nodes = pairing.compiled(shown).source_nodes
    blames = {x: pairing.replay.tallies[x].blame or Blame(main_nodes(x)) for x in pairing.alignment.layers}
    names = {layer: name for layer, blame in blames.items() if (name := _name(pairing, layer, blame))}
    readers = defaultdict(list)
    for layer, name in names.items():
        for earlier in layer.reads:
            readers[earlier].append(name)
    for layer, name in names.items():
        tally = pairing.replay.tallies[layer]
        module = _module(pairing, blames[layer])
        effect = effects.get(layer)
        yield replace(
            _measured(layer, tally),
            name=name,
            op_type=source_nodes[name].op_type,
            tensor=layer.tensor if shown == A else layer.taps[shown].value.name or layer.tensor,
            nodes=layer.origin(shown) or (name,),
            other_nodes=layer.origin(other_than(shown)),
            module=module.path,
            module_type=module.type if module.path else "",
            differs=tally.blame is not None,
            cause=blames[layer].cause,
            effect=effect.size if effect else None,
            is_estimate=bool(effect and effect.is_estimate),
            readers=tuple(readers[layer]),
        )


def preprocessing_errors(pairing: Pairing, pipelines: Sequence[Pipeline], effects: bool) -> Iterator[LayerError]:
    """One for each input that two pipelines make differently, unless their models make up for it."""
    first, second = (pipeline.preprocessing for pipeline in pipelines)
    changes = [
        f"{each.name} is {getattr(first, each.name)!r} in the first and {getattr(second, each.name)!r} in the second"
        for each in fields(first)
        if each.name not in _NOT_SETTINGS and getattr(first, each.name) != getattr(second, each.name)
    ]
    for layer in pairing.alignment.inputs:
        tally = pairing.replay.tallies[layer]
        error = float(tally.built_up)
        is_same_but_rounded = not changes and layer.taps[A].form != layer.taps[B].form
        if error > FLOOR and not pairing.is_made_up_for(layer) and not is_same_but_rounded:
            yield replace(
                _measured(layer, tally),
                op_type=PREPROCESSING,
                added=error,
                effect=_effect_of_input(pairing, layer) if effects else None,
                differs=True,
                cause=f"Its {'; '.join(changes)}." if changes else "",
            )


def _measured(layer: Layer, tally: Tally) -> LayerError:
    """With the numbers, but no names yet."""
    return LayerError(
        name=layer.tensor,
        op_type="",
        tensor=layer.tensor,
        nodes=(),
        added=float(tally.added),
        built_up=float(tally.built_up),
        effect=None,
        module="",
        differs=False,
        module_type="",
        other_nodes=(),
        cause="",
        is_estimate=False,
        rounding=0 if layer.inherits_rounding else float(tally.rounding),
        rounds_input=layer.rounds_input,
        limits=layer.taps[B].limits,
        clipped=tally.clipped / max(tally.values[A].total, 1),
        values=tally.values,
        readers=(),
    )


def _effect_of_input(pairing: Pairing, layer: Layer) -> float:
    """The first model on the second's input; or if it cannot take that, all of the difference in the outputs."""
    if layer.apart:
        return max(pairing.output_errors().values())
    network = pairing.networks[A]
    place = pairing.alignment.inputs.index(layer)
    actual = []
    for feed in pairing.feeds:
        given = dict(zip(network.graph.inputs, feed[A], strict=True))
        given[layer.taps[A].value] = layer.taps[A].stored(layer.taps[B].real(pairing.in_order(B, feed)[place]))
        actual.append(pairing.outputs(A, (list(given.values()), ())))
    return max(distances(pairing.expected, actual))


def _name(pairing: Pairing, layer: Layer, blame: Blame) -> str:
    """A fault in a node that the shown model lacks is put at the nearest one that it has."""
    shown = pairing.shown
    nearest = [blame.nodes[shown], main_nodes(layer)[shown]]
    if pairing.replay.tallies[layer].blame:
        nearest += [layer.taps[shown].value.producer, *pairing.networks[shown].graph.nodes[:1]]
    return next((node.origin[0] for node in nearest if node and node.origin), "")


def _module(pairing: Pairing, blame: Blame) -> Module:
    """A live module's own word comes first, then the first file's, then the second's."""
    first = A if isinstance(pairing.networks[B], Compiled) else B
    for side in (first, other_than(first)):
        network = pairing.networks[side]
        if node := blame.nodes[side]:
            module = network.module_of(node)
            if module.path or not isinstance(network, Compiled):
                return module
    return Module("")
