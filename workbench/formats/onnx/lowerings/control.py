"""If, Loop and Scan. A node's inputs end with the tensors that its bodies capture."""

from collections.abc import Sequence

from workbench import ops
from workbench.errors import UnsupportedError, require
from workbench.formats.attributes import Attributes
from workbench.formats.control import ENDLESS, branch, fed, inline, loop
from workbench.formats.onnx.dialect import DIALECT, lowers
from workbench.formats.onnx.lowerings.operands import END, scalar, sizes
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.graph.source import Body
from workbench.ops.axes import agree, axis_of
from workbench.tensors.types import BOOL

DIALECT.takes_objects |= {"If", "Loop"}


@lowers("If")
def if_(b: GraphBuilder, attrs: Attributes, condition: Value, *captured: Value) -> Sequence[Value]:
    attrs.ignore("then_branch", "else_branch")
    return branch(b, DIALECT, attrs.node.bodies, condition, *captured)


@lowers("Loop")
def loop_(
    b: GraphBuilder, attrs: Attributes, most: Value | None = None, start: Value | None = None, *operands: Value
) -> list[Value]:
    """As in ONNX Runtime, the body can end the loop even if the node has no condition."""
    body = only_body(attrs)
    first, captured = own_and_captured(body, operands)

    def turn(b: GraphBuilder, number: Value, carried: Sequence[Value]) -> list[Value]:
        counters = [_as_declared(b, body, at, x) for at, x in enumerate([number, b.constant(True, BOOL)])]
        return inline(b, DIALECT, body, [*counters, *carried, *captured])

    return loop(b, most or ENDLESS, start, first, turn)


@lowers("Scan")
def scan(b: GraphBuilder, attrs: Attributes, *inputs: Value | None) -> list[Value]:
    if attrs.version < 9:
        raise UnsupportedError("the Scan of opset 8, which has a batch axis, is not implemented")
    body = only_body(attrs)
    own, captured = own_and_captured(body, fed(body, inputs))
    scanned_count = attrs.integer("num_scan_inputs")
    require(0 < scanned_count <= len(own), f"it cannot scan {scanned_count} of its {len(own)} inputs")
    first = own[:-scanned_count]
    scanned = list(zip(own[-scanned_count:], _ways(attrs, "input", scanned_count), strict=True))
    agree((x.shape[axis_of(axis, x.rank)] for x, (axis, _) in scanned if x.shape is not None), "the scanned lengths")

    def turn(b: GraphBuilder, number: Value, carried: Sequence[Value]) -> list[Value]:
        items = [
            b.add(ops.Gather(axis), x, b.add(ops.Sub(), -1, number) if backward else number)
            for x, (axis, backward) in scanned
        ]
        return [b.constant(True, BOOL), *inline(b, DIALECT, body, [*carried, *items, *captured])]

    x, (axis, _) = scanned[0]
    results = loop(b, scalar(b, sizes(b, x, axis, axis + 1 or END)), None, first, turn)
    stacks = results[len(first) :]
    ways = _ways(attrs, "output", len(stacks))
    return [*results[: len(first)], *(_turned(b, y, *way) for y, way in zip(stacks, ways, strict=True))]


def only_body(attrs: Attributes) -> Body:
    attrs.ignore("body")
    return attrs.node.bodies[0]


def own_and_captured(body: Body, operands: Sequence[Value]) -> tuple[Sequence[Value], Sequence[Value]]:
    own = len(operands) - body.captured
    return operands[:own], operands[own:]


def _as_declared(b: GraphBuilder, body: Body, at: int, x: Value) -> Value:
    """Some exporters have the turn's number and the condition as vectors of one element."""
    declared = body.graph.tensors[body.graph.inputs[at]].type
    return b.add(ops.Reshape(), x, [1] * declared.rank) if declared.shape else x


def _ways(attrs: Attributes, side: str, count: int) -> list[tuple[int, bool]]:
    """For each scanned input or output, its axis and whether it goes backward."""
    axes, directions = (attrs.ints(f"scan_{side}_{name}", [0] * count) for name in ("axes", "directions"))
    require(len(axes) == len(directions) == count, f"it needs an axis and a direction for each of {count} {side}s")
    return list(zip(axes, map(bool, directions), strict=True))


def _turned(b: GraphBuilder, stack: Value, axis: int, backward: bool) -> Value:
    """A stack, with its turns along `axis`."""
    if backward:
        stack = b.add(ops.Slice(), stack, [-1], [-END], [0], [-1])
    if axis == 0:
        return stack
    order = list(range(1, stack.rank))
    order.insert(axis_of(axis, stack.rank), 0)
    return b.add(ops.Transpose(tuple(order)), stack)
