"""If, Loop and TensorIterator."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from workbench import ops
from workbench.errors import UnsupportedError, require
from workbench.formats.attributes import Attributes
from workbench.formats.control import ENDLESS, bodies_of, branch, fed, inline, loop
from workbench.formats.openvino.dialect import DIALECT, cast, lowers, widened
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.ops.axes import axis_of
from workbench.tensors.types import BOOL, INT64


class Slices(NamedTuple):
    """A loop cuts an input into parts along an axis, or joins the parts of an output. `at` is that one's position."""

    at: int
    axis: int
    start: int
    end: int
    stride: int
    part_size: int


@lowers("If")
def if_(b: GraphBuilder, attrs: Attributes, condition: Value, *operands: Value) -> Sequence[Value]:
    return branch(b, DIALECT, bodies_of(attrs), condition, *operands)


@lowers("Loop")
def loop_(b: GraphBuilder, attrs: Attributes, most: Value, start: Value, *operands: Value) -> list[Value]:
    """A count of -1 sets no limit."""
    count = cast(b, most, INT64)
    limit = b.add(ops.Where(), b.add(ops.Less(), count, 0), np.array(ENDLESS, INT64), count)
    return _repeated(b, attrs, limit, start, [most, start, *operands])


@lowers("TensorIterator")
def tensor_iterator(b: GraphBuilder, attrs: Attributes, *operands: Value) -> list[Value]:
    (body,) = bodies_of(attrs)
    sliced = _slices(attrs, "sliced_inputs", len(body.feeds))
    require(sliced, "it slices none of its inputs, so nothing says how many turns it takes")
    slices = next(iter(sliced.values()))
    at = body.feeds[slices.at]
    require(at in range(len(operands)) and slices.part_size > 0, "it slices what is not an input, or into empty parts")
    x = operands[at or 0]
    axis = axis_of(slices.axis, x.rank)
    size = x.dims[axis]
    length = b.add(ops.Gather(), b.add(ops.Shape(), x), axis) if size is None else b.constant(size, INT64)
    return _repeated(b, attrs, b.add(ops.Div(), length, slices.part_size), None, operands)


def _repeated(
    b: GraphBuilder, attrs: Attributes, most: Value, start: Value | None, inputs: Sequence[Value]
) -> list[Value]:
    (body,) = bodies_of(attrs)
    places = [at for at, feed in enumerate(body.feeds) if feed is not None]
    given = dict(zip(places, fed(body, inputs), strict=True))
    edges = attrs.ints("back_edges")
    sliced = _slices(attrs, "sliced_inputs", len(body.feeds))
    joined = _slices(attrs, "joined_outputs", len(attrs.node.outputs))
    require(given.keys() >= {*edges, *sliced}, "its port map slices or replaces the turn's number")
    count = len(attrs.node.outputs)
    names = body.graph.outputs
    require(len(names) >= count + len(edges), "its body has too few results")
    carried_as = {name: at for at, name in enumerate(names[count : count + len(edges)])}
    stacked = [at for at in range(count) if at in joined or names[at] not in carried_as]

    def turn(b: GraphBuilder, number: Value, carried: Sequence[Value]) -> list[Value]:
        operands = given | {at: _part(b, given[at], slices, number) for at, slices in sliced.items()}
        operands |= dict(zip(edges, carried, strict=True))
        for at, name in enumerate(body.graph.inputs):
            if at not in operands:
                declared = body.graph.tensors[name].type
                operands[at] = b.add(ops.Reshape(), cast(b, number, declared.dtype), [1] * len(declared.shape or ()))
        results = [widened(b, y) for y in inline(b, DIALECT, body, [x for _, x in sorted(operands.items())])]
        going = results[-1] if len(results) > count + len(edges) else b.constant(True, BOOL)
        return [going, *results[count : count + len(edges)], *(results[at] for at in stacked)]

    made = loop(b, most, start, [given[at] for at in edges], turn)
    stacks = dict(zip(stacked, made[len(edges) :], strict=True))

    def output(at: int) -> Value:
        if at in joined:
            return _joined(b, stacks[at], joined[at])
        return b.add(ops.Gather(), stacks[at], np.array(-1, INT64)) if at in stacks else made[carried_as[names[at]]]

    return [*map(output, range(count))]


def _slices(attrs: Attributes, name: str, ports: int) -> dict[int, Slices]:
    """By the position of the input or the output."""
    numbers = attrs.ints(name)
    width = len(Slices._fields)
    require(len(numbers) % width == 0 and set(numbers[::width]) <= set(range(ports)), f"its {name} are damaged")
    return {numbers[at]: Slices(*numbers[at : at + width]) for at in range(0, len(numbers), width)}


def _is_backward(slices: Slices, size: int | None) -> bool:
    """OpenVINO's own CPU device can only go over the whole of an axis."""
    first, last = (slices.start, slices.end) if slices.stride > 0 else (slices.end, slices.start)
    reaches_end = last == -1 or (size is not None and last in (size - 1, size))
    if first != 0 or not reaches_end or not 0 < slices.part_size == abs(slices.stride):
        raise UnsupportedError("slices that overlap, or leave out a part of their axis, are not supported")
    return slices.stride < 0


def _part(b: GraphBuilder, x: Value, slices: Slices, number: Value) -> Value:
    size = x.dims[axis_of(slices.axis, x.rank)]
    index = b.add(ops.Sub(), -1, number) if _is_backward(slices, size) else number
    within = b.add(ops.Range(), b.constant(0, INT64), slices.part_size, 1)
    return b.add(ops.Gather(slices.axis), x, b.add(ops.Add(), b.add(ops.Mul(), index, slices.part_size), within))


def _joined(b: GraphBuilder, stack: Value, slices: Slices) -> Value:
    """The layers of a stack, side by side along one of their own axes."""
    axis = axis_of(slices.axis, stack.rank - 1)
    turns = stack.dims[0]
    part = stack.dims[1 + axis]
    if _is_backward(slices, turns and part and turns * part):
        stack = b.add(ops.Slice(), stack, [-1], [-ENDLESS], [0], [-1])
    order = list(range(1, stack.rank))
    order.insert(axis, 0)
    beside = b.add(ops.Transpose(tuple(order)), stack)
    sizes = b.add(ops.Shape(), beside)
    before, pair, after = (
        b.add(ops.Slice(), sizes, [start], [end], [0], [1])
        for start, end in ((0, axis), (axis, axis + 2), (axis + 2, stack.rank))
    )
    shape = b.add(ops.Concat(0), before, b.add(ops.ReduceProd(), pair), after)
    return b.add(ops.Reshape(allow_zero=True), beside, shape)
