"""The graphs in the attributes of If, Loop, Scan and SequenceMap, as source graphs."""

from dataclasses import replace

from onnx import GraphProto, helper

from workbench.errors import require
from workbench.formats.files import ModelFile
from workbench.formats.lowering import UNKNOWN
from workbench.formats.onnx.decode import Subgraph, captures_of
from workbench.formats.onnx.encode import own_inputs
from workbench.formats.onnx.read import source_graph
from workbench.graph.source import Body, SourceGraph, SourceNode, SourceTensor

_ROLES = {"If": ("then_branch", "else_branch"), "Loop": ("body",), "Scan": ("body",), "SequenceMap": ("body",)}


def bodies_of(node: SourceNode) -> tuple[Body, ...]:
    """None for other operators. The attributes stay, since another runtime is given the node as its author wrote it."""
    return tuple(_body(node, role) for role in _ROLES.get(node.op_type, ()))


def _body(node: SourceNode, role: str) -> Body:
    subgraph = node.attributes.get(role)
    require(isinstance(subgraph, Subgraph), f"attribute {role!r} is missing, or is not a graph")
    assert isinstance(subgraph, Subgraph)
    opsets = [helper.make_opsetid(*pair) for pair in subgraph.opsets]
    graph = source_graph(helper.make_model(GraphProto.FromString(subgraph.proto), opset_imports=opsets), ModelFile(b""))

    given = len(own_inputs(node))
    feeds: list[int | None] = list(range(given))
    gives: list[int | None] = list(range(len(node.outputs)))
    if node.op_type == "If":
        feeds = []
    elif node.op_type == "Loop":  # its body also takes the turn's number, and says whether to go on
        feeds = [None, 1 if given > 1 and node.inputs[1] else None, *feeds[2:]]
        gives = [None, *gives]
    elif node.op_type == "Scan" and node.version < 9:  # whose first input is the lengths of the sequences
        feeds = feeds[1:]
    require(len(graph.inputs) == len(feeds), f"its {role} has {len(graph.inputs)} inputs, and needs {len(feeds)}")
    require(len(graph.outputs) == len(gives), f"its {role} has {len(graph.outputs)} outputs, and needs {len(gives)}")

    places = {name: at for at, name in enumerate(captures_of(node.attributes), given)}
    captured = dict.fromkeys(subgraph.captures, SourceTensor(UNKNOWN))
    closed = replace(graph, inputs=(*graph.inputs, *captured), tensors={**graph.tensors, **captured})
    feeds += [places[name] for name in captured]
    is_loop = node.op_type != "If"
    return Body(role, closed, tuple(feeds), tuple(gives), is_loop, len(captured), _carries(node, graph))


def _carries(node: SourceNode, graph: SourceGraph) -> tuple[int | None, ...]:
    carried = range(0)
    if node.op_type == "Loop":
        carried = range(1, len(graph.inputs))
    elif node.op_type == "Scan" and isinstance(scanned := node.attributes.get("num_scan_inputs"), int):
        carried = range(len(graph.inputs) - max(scanned, 0))
    return tuple(carried[at] if at < len(carried) else None for at in range(len(graph.outputs)))
