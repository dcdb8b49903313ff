"""Names for the nodes and tensors of an exported graph: the author's own wherever there is one."""

from collections.abc import Sequence

from workbench import ops
from workbench.formats.onnx.write_emitter import Emitted
from workbench.graph.graph import Graph, Value
from workbench.graph.source import unique_names


def node_names(emitted: Sequence[Emitted]) -> list[str]:
    """Of the nodes written for one source node, the last that computes takes its name, and the others a longer one."""
    origins = [each.node.origin[-1] if each.node.origin else each.op_type for each in emitted]
    by_claim = sorted(range(len(emitted)), key=lambda at: not _is_plumbing(emitted[at]))
    heirs = {origins[at]: at for at in by_claim}
    wanted = {at: name for name, at in heirs.items()}
    wanted |= {at: f"{origins[at]}/{each.op_type}" for at, each in enumerate(emitted) if at not in wanted}
    names = dict(zip(wanted, unique_names(wanted.values()), strict=True))
    return [names[at] for at in range(len(emitted))]


def tensor_names(
    ends: dict[Value, str], emitted: Sequence[Emitted], nodes: Sequence[str], lowered: Graph
) -> dict[Value, str]:
    """A name for every value. `ends` has those of the inputs and outputs.

    A tensor that the author had channels last, and that is now channels first, has "/nchw" after its name.
    """
    transposed = {
        value.producer.origin[-1]: f"{name}/nchw"
        for name, value in lowered.tensors.items()
        if value.producer is not None and value.producer.op == ops.TO_CHANNELS_LAST
    }
    given = dict(ends)
    made_up = dict[Value, str]()
    for each, node in zip(emitted, nodes, strict=True):
        read = [(x, f"{node}/{at}") for at, x in enumerate(each.inputs) if x is not None]
        for value, fallback in (*read, *((y, transposed.get(node, f"{node}/output")) for y in each.outputs)):
            (given if value.name or value in ends else made_up).setdefault(value, value.name or fallback)
    wanted = given | made_up
    return dict(zip(wanted, unique_names(wanted.values()), strict=True))


def _is_plumbing(each: Emitted) -> bool:
    return each.node.op.rearranges or isinstance(each.node.op, ops.Quantize | ops.Dequantize)
