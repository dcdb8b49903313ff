"""Cut two networks into layers: what lies between one tensor that both have and those before it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from workbench import ops
from workbench.analysis.compare.kinds import converts, lightness, upstream
from workbench.analysis.compare.networks import Network
from workbench.analysis.compare.taps import A, B, Side, Tap, Taps
from workbench.analysis.quantize.rounding import selects
from workbench.errors import InputError
from workbench.graph.graph import Node, Value
from workbench.tensors.types import TensorInfo


@dataclass(frozen=True, eq=False)
class Layer:
    """A tensor of both models, with the nodes of each that compute it from the earlier layers that it `reads`.

    The models' inputs are layers with no nodes. One that is `apart` does not mean the same to both, as where only one
    model scales its pixels itself. Each then reads only its own.
    """

    tensor: str
    taps: Taps
    nodes: tuple[Sequence[Node], Sequence[Node]] = field(default=((), ()), repr=False)
    reads: tuple["Layer", ...] = field(default=(), repr=False)
    apart: bool = False

    def origin(self, side: Side = A) -> tuple[str, ...]:
        """One model's source nodes, the one that does most of the work first."""
        ranked = sorted(self.nodes[side], key=lightness)
        return tuple(dict.fromkeys(name for node in ranked for name in node.origin))

    @property
    def rounds_input(self) -> bool:
        """Whether the second model rounds anything here but the result."""
        return any(
            isinstance(node.op, ops.Quantize) and node.output is not self.taps[B].value for node in self.nodes[B]
        )

    @property
    def inherits_rounding(self) -> bool:
        """Whether the second model only selects among integers here, which were rounded by the layer before."""
        quant = self.taps[B].quant
        work = [node.op for node in self.nodes[B] if not converts(node)]
        return quant is not None and all(map(selects, work)) and all(x.taps[B].quant == quant for x in self.reads)


@dataclass(frozen=True)
class Alignment:
    """`layers` are in an order in which they can run. `outputs` has the layer of each output.

    `names` has what each model calls those outputs.
    """

    inputs: tuple[Layer, ...]
    layers: tuple[Layer, ...]
    outputs: Mapping[str, Layer]
    names: tuple[tuple[str, ...], tuple[str, ...]]


def paired_inputs(networks: Sequence[Network]) -> tuple[Layer, ...]:
    """The inputs of both, in the first's order."""
    pairs = _paired_ends("inputs", networks[A].inputs, networks[B].inputs)
    return tuple(Layer(x.name, _end_taps(networks, x, y)) for x, y in pairs)


def align(networks: Sequence[Network], inputs: Sequence[Layer], inner: Iterable[tuple[str, Taps]]) -> Alignment:
    """`inner` has the tensors between the inputs and the outputs at which to cut, each with its name."""
    twins = _paired_ends("outputs", networks[A].outputs, networks[B].outputs)
    ends = {x.name: _end_taps(networks, x, y) for x, y in twins}
    found: dict[Value, tuple[str, Taps]] = {}
    for name, taps in (*inner, *ends.items()):
        found[taps[A].value] = name, taps  # a tensor with several names, or a clamp's two sides, goes by the last
    owners = {taps[B].value: taps for _, taps in found.values()}
    results = {taps[A].value for taps in ends.values()}

    orders = [{node: at for at, node in enumerate(network.graph.nodes)} for network in networks]
    known = [{layer.taps[side].value: layer for layer in inputs} for side in (A, B)]
    layers = []
    for name, taps in sorted(found.values(), key=lambda pair: orders[A].get(pair[1][A].value.producer, -1)):  # type: ignore[arg-type]
        if taps[A].value in results or (owners[taps[B].value] is taps and taps[B].value not in known[B]):
            (first, reads), (second, more) = (upstream([taps[side].value], known[side]) for side in (A, B))
            nodes = sorted(first, key=orders[A].__getitem__), sorted(second, key=orders[B].__getitem__)
            earlier = [*(known[A][x] for x in reads), *(known[B][x] for x in more)]
            layers.append(Layer(name, taps, nodes, tuple(dict.fromkeys(earlier))))
            for side in (A, B):
                known[side][taps[side].value] = layers[-1]
    outputs = {name: known[A][taps[A].value] for name, taps in ends.items()}
    names = tuple(x.name for x, _ in twins), tuple(y.name for _, y in twins)
    return Alignment(tuple(inputs), tuple(layers), outputs, names)


def _paired_ends(
    what: str, first: Sequence[TensorInfo], second: Sequence[TensorInfo]
) -> list[tuple[TensorInfo, TensorInfo]]:
    """By name, or failing that by position."""
    ours = {x.name: x for x in first}
    theirs = {y.name: y for y in second}
    if len(ours) != len(theirs):
        hint = "; choose matching ones with model.compile(outputs=...)" if what == "outputs" else ""
        raise InputError(f"the models cannot be compared: their {what} are {list(ours)} and {list(theirs)}{hint}")
    if ours.keys() == theirs.keys():
        return [(x, theirs[name]) for name, x in ours.items()]
    return list(zip(ours.values(), theirs.values(), strict=True))


def _end_taps(networks: Sequence[Network], x: TensorInfo, y: TensorInfo) -> Taps:
    taps = (
        Tap(networks[A].tensors[x.name], x.quant, (x.layout, y.layout) == ("NCHW", "NHWC")),
        Tap(networks[B].tensors[y.name], y.quant, (x.layout, y.layout) == ("NHWC", "NCHW")),
    )
    if any(tap.value.dtype.hasobject for tap in taps):
        raise InputError(f"{x.name!r} is not a tensor of numbers, so the models cannot be compared")
    if x.shape is not None and y.shape is not None and len(x.shape) != len(y.shape):
        raise InputError(f"the models cannot be compared: one has {x} where the other has {y}")
    return taps
