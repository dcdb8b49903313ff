"""`wb.connect`: two models, of any formats, as one."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from workbench.errors import InputError, ModelError
from workbench.formats.onnx.write_emitter import OPSET, element_type
from workbench.graph.metadata import Metadata
from workbench.graph.modules import Modules
from workbench.graph.source import Module, SourceGraph, SourceNode, SourceTensor, arrange, unique_names
from workbench.model import Model
from workbench.tensors.types import TensorInfo, TensorType


def connect(
    head: Model, tail: Model, links: Mapping[str, str] | Iterable[tuple[str, str]] | None = None, *, name: str = ""
) -> Model:
    """A model in which outputs of `head` feed inputs of `tail`. Neither is changed.

    `links` maps names of the head's outputs to names of the tail's inputs; as a list of pairs it can use an output
    twice. Without it they are joined in order. Inputs and outputs that are not joined stay, the head's first. A name
    that both models use gets the tail's name in front of it in the tail. If they share a module's path, all
    the tail's modules do.
    """
    for model in (head, tail):
        if not isinstance(model, Model):
            raise InputError(f"connect joins two models, not a {type(model).__name__}; open a file with wb.load")
    feeds = _feeds(head, tail, links)
    outputs = [each for each in head.source.outputs if each not in feeds.values()]
    a, b = head.source, tail.source
    inputs = [each for each in b.inputs if each not in feeds]
    for sink, given in list(feeds.items()):
        if head.graph.tensors[given].type.quant != b.tensors[sink].type.quant:
            a, feeds[sink] = _relabelled(a, given, b.tensors[sink].type)

    # A joined tensor that is no longer an output gives way, so that the tail's inputs and outputs keep their names.
    wanted = {*inputs, *b.outputs} - feeds.keys()
    inner = _tensor_names(a) - {*a.inputs, *outputs}
    first = _apart(_tensor_names(a), inner & wanted, a.name, wanted)
    second = _apart(_tensor_names(b) - feeds.keys(), set(first.values()), b.name, set(first.values()))
    second |= {each: first[source] for each, source in feeds.items()}
    taken = {node.name for node in a.nodes}
    node_names = _apart({node.name for node in b.nodes}, taken, b.name, taken)

    nodes = [_rewired(node, first) for node in a.nodes]
    tail_nodes = b.nodes
    if not Modules(a).types.keys().isdisjoint(Modules(b).types):
        tail_nodes = tuple(_within(b.name, node) for node in b.nodes)
    nodes += [replace(_rewired(node, second), name=node_names[node.name]) for node in tail_nodes]
    tensors = {second[each]: tensor for each, tensor in b.tensors.items() if each not in feeds}
    source = SourceGraph(
        name=name or f"{a.name} + {b.name}",
        format=a.format if a.format == b.format else f"{a.format} + {b.format}",
        nodes=tuple(nodes),
        tensors={first[each]: tensor for each, tensor in a.tensors.items()} | tensors,
        inputs=(*(first[each] for each in a.inputs), *(second[each] for each in inputs)),
        outputs=(*(first[each] for each in outputs), *(second[each] for each in b.outputs)),
        metadata=_metadata(a.metadata, b.metadata),
    )
    try:
        return Model(arrange(source))
    except ModelError as problem:
        raise ModelError(f"{b.name!r} cannot take what {a.name!r} gives: {problem}") from problem


def _feeds(head: Model, tail: Model, links: Mapping[str, str] | Iterable[tuple[str, str]] | None) -> dict[str, str]:
    """For each joined input of the tail, the output of the head that feeds it."""
    outputs, inputs = ({info.name: info for info in side} for side in (head.outputs, tail.inputs))
    choices = f"{head.name!r} has outputs {list(outputs)} and {tail.name!r} has inputs {list(inputs)}"
    if links is None and len(outputs) != len(inputs):
        raise InputError(f"say which to join, as in {{'output': 'input'}}: {choices}")
    given = (
        zip(outputs, inputs, strict=True) if links is None else links.items() if isinstance(links, Mapping) else links
    )
    feeds: dict[str, str] = {}
    for link in given:
        if not isinstance(link, tuple | list) or len(link) != 2 or link[0] not in outputs or link[1] not in inputs:
            raise InputError(f"the link {link!r} does not pair an output with an input: {choices}")
        source, sink = link
        if sink in feeds:
            raise InputError(f"input {sink!r} is joined twice, to {feeds[sink]!r} and to {source!r}")
        _check_fit(outputs[source], inputs[sink])
        feeds[sink] = source
    if not feeds:
        raise InputError(f"at least one output must be joined to an input: {choices}")
    return feeds


def _check_fit(given: TensorInfo, wanted: TensorInfo) -> None:
    pairs = zip(given.shape or (), wanted.shape or (), strict=False)
    ranks = {len(info.shape) for info in (given, wanted) if info.shape is not None}
    if given.layout and wanted.layout and given.layout != wanted.layout:
        need = f"transposes it from {given.layout} to {wanted.layout}"
    elif given.dtype != wanted.dtype or (given.quant and wanted.quant and given.quant != wanted.quant):
        need = "quantizes it as the input is" if wanted.quant else "dequantizes it" if given.quant else "casts it"
    elif len(ranks) > 1 or any(None not in pair and pair[0] != pair[1] for pair in pairs):
        need = "resizes, transposes or reshapes it"
    else:
        return
    raise ModelError(
        f"output {given} does not fit input {wanted}; between them, connect a wb.Builder model that {need}"
    )


def _relabelled(source: SourceGraph, name: str, wanted: TensorType) -> tuple[SourceGraph, str]:
    """The graph with a copy of an integer tensor that has the wanted quantization, and the name of that copy.

    A TFLite operator takes its scale from its input's type, so plain pixels must gain one where they enter it.
    """
    taken = {*_tensor_names(source), *(node.name for node in source.nodes)}
    parts = (f"{name}/{part}" for part in ("joined", "real", "scale", "zero_point"))
    joined, real, scale, zero = unique_names([*taken, *parts])[-4:]
    if wanted.quant is None:
        node = SourceNode(joined, "Cast", (name,), (joined,), {"to": element_type(wanted.dtype)}, version=OPSET)
        return replace(source, nodes=(*source.nodes, node)), joined
    scales, zeros = wanted.quant.arrays(1)
    weights = {scale: SourceTensor.weight(scales), zero: SourceTensor.weight(zeros.astype(wanted.dtype))}
    axis = {"axis": wanted.quant.axis or 0}
    there = SourceNode(real, "DequantizeLinear", (name, scale, zero), (real,), axis, version=OPSET)
    back = SourceNode(joined, "QuantizeLinear", (real, scale, zero), (joined,), axis, version=OPSET)
    return replace(source, nodes=(*source.nodes, there, back), tensors={**source.tensors, **weights}), joined


def _within(name: str, node: SourceNode) -> SourceNode:
    """The node with its model as one more module around it."""

    def moved(module: Module) -> Module:
        return Module(f"{name}.{module.path}", module.type) if module.path else module

    root = [module for module in node.modules[:1] if not module.path]
    outer = Module(name, root[0].type if root else "")
    modules = (*(Module("") for _ in root), outer, *map(moved, node.modules[len(root) :]))
    return replace(node, modules=modules, folded=node.folded and moved(node.folded))


def _tensor_names(source: SourceGraph) -> set[str]:
    return {*source.tensors, *(name for node in source.nodes for name in node.outputs)} - {""}


def _apart(names: set[str], clashing: set[str], prefix: str, taken: set[str]) -> dict[str, str]:
    """A new name for each of `names`: itself, or, if it is `clashing`, a prefixed one that is not `taken`."""
    moved = sorted(names & clashing)
    kept = names | taken
    prefixed = unique_names([*kept, *(f"{prefix}/{name}" for name in moved)])[len(kept) :]
    return {name: name for name in names} | dict(zip(moved, prefixed, strict=True))


def _rewired(node: SourceNode, names: Mapping[str, str]) -> SourceNode:
    inputs, outputs = (tuple(name and names[name] for name in side) for side in (node.inputs, node.outputs))
    return replace(node, inputs=inputs, outputs=outputs)


def _metadata(head: Metadata, tail: Metadata) -> Metadata:
    """Pictures now enter the head, so the tail's preprocessing no longer applies; its labels do."""
    return replace(
        tail, labels=tail.labels or head.labels, image=head.image, properties={**head.properties, **tail.properties}
    )
