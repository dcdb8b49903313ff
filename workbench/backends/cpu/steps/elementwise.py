"""Elementwise nodes as programs for the `evaluate` kernel, and the step that runs one by itself."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from workbench import ops
from workbench.backends.cpu.isa import FLOAT, LANES, VECTOR
from workbench.backends.cpu.jit import Routine
from workbench.backends.cpu.kernels.elementwise import ROWS, Code, Instruction, elementwise, evaluate
from workbench.backends.cpu.segment import Launch
from workbench.backends.cpu.steps.emission import Emission, ceil_div, round_up
from workbench.backends.cpu.steps.movement import in_order
from workbench.backends.memory import Memory, View
from workbench.graph.graph import Node, Op, Value
from workbench.passes.patterns import with_scalar
from workbench.tensors import layout


@dataclass(frozen=True)
class Action:
    """An instruction whose operand is still a view, broadcast to the result's shape."""

    code: Code
    a: float = 0
    b: float = 0
    operand: View | None = None


# The codes for when the running value is the first input, and for when it is the second.
_BINARY: dict[type[Op], tuple[Code, Code]] = {
    ops.Add: (Code.ADD, Code.ADD),
    ops.Mul: (Code.MUL, Code.MUL),
    ops.Sub: (Code.SUB, Code.SUB_FROM),
    ops.Div: (Code.DIV, Code.DIV_INTO),
    ops.Max: (Code.MAX, Code.MAX),
    ops.Min: (Code.MIN, Code.MIN),
}
_UNARY: dict[type[Op], list[Action]] = {
    ops.Relu: [Action(Code.CLAMP, 0, float("inf"))],
    ops.Neg: [Action(Code.AFFINE, -1, -0.0)],
    ops.Ceil: [Action(Code.AFFINE, -1, -0.0), Action(Code.FLOOR), Action(Code.AFFINE, -1, -0.0)],
    ops.Abs: [Action(Code.ABS)],
    ops.Sqrt: [Action(Code.SQRT)],
    ops.Floor: [Action(Code.FLOOR)],
    ops.Round: [Action(Code.ROUND)],
    ops.HardSwish: [Action(Code.HARD_SWISH)],
    ops.Sigmoid: [Action(Code.SIGMOID)],
    ops.Silu: [Action(Code.SILU)],
    ops.Tanh: [Action(Code.TANH)],
    ops.Exp: [Action(Code.EXP)],
    ops.Erf: [Action(Code.ERF)],
    ops.Log: [Action(Code.LOG)],
    ops.Softplus: [Action(Code.SOFTPLUS)],
}
SUPPORTED = (*_BINARY, *_UNARY, ops.Clip, ops.LeakyRelu, ops.HardSigmoid, ops.Elu, ops.Gelu, ops.PRelu)


def decline(node: Node) -> str | None:
    if isinstance(node.op, ops.Clip) and (node.op.low != node.op.low or node.op.high != node.op.high):
        return "a bound is NaN"
    return None


def actions_of(node: Node, running: Value, memory: Memory) -> list[Action] | None:
    """What `node` does to `running`, which is one of its inputs; None if that cannot be put in this form."""
    op, first = node.op, node.inputs[0] is running
    if len(node.inputs) == 1:
        return _unary_actions(op)
    if isinstance(op, ops.Add | ops.Sub | ops.Mul) and (pair := with_scalar(node)) and pair[0] is running:
        number = -pair[1] if isinstance(op, ops.Sub) else pair[1]
        return [Action(Code.AFFINE, number, -0.0) if isinstance(op, ops.Mul) else Action(Code.AFFINE, 1, number)]
    if isinstance(op, ops.PRelu) and not first:
        return None
    code = Code.PRELU if isinstance(op, ops.PRelu) else _BINARY[type(op)][not first]
    return [Action(code, operand=memory[node.inputs[first]].broadcast(node.output.sizes))]


def _unary_actions(op: Op) -> list[Action]:
    match op:
        case ops.Clip(low, high):
            return [Action(Code.CLAMP, low, high)]
        case ops.LeakyRelu(alpha):
            return [Action(Code.LEAKY, alpha)]
        case ops.HardSigmoid(alpha, beta):
            return [Action(Code.AFFINE, alpha, beta), Action(Code.CLAMP, 0, 1)]
        case ops.Elu(alpha):
            return [Action(Code.ELU, alpha)]
        case ops.Gelu(approximate):
            return [Action(Code.GELU_TANH if approximate else Code.GELU)]
    return _UNARY[type(op)]


def extended(actions: list[Action], more: Sequence[Action]) -> list[Action]:
    """With a scale and then a shift made one instruction, and likewise two clamps."""
    actions = list(actions)
    for new in more:
        old = actions[-1] if actions else None
        if old and old.code == new.code == Code.AFFINE and old.b == 0 and new.a == 1:
            actions[-1] = replace(old, b=new.b)
        elif old and old.code == new.code == Code.CLAMP and old.a <= old.b:
            low, high = (min(max(bound, new.a), new.b) for bound in (old.a, old.b))
            actions[-1] = Action(Code.CLAMP, low, high)
        else:
            actions.append(new)
    return actions


def program(actions: Sequence[Action]) -> Routine:
    """The operands must be views of [images, pixels, channels], whose channels are adjacent or broadcast."""
    words = []
    for action in actions:
        fields: dict[str, object] = {"code": int(action.code), "a": action.a, "b": action.b}
        if (x := action.operand) is not None:
            strides = (0 if size == 1 else stride for size, stride in zip(x.shape, x.strides, strict=True))
            fields |= {
                "operand": x,
                **dict(zip(("image_stride", "pixel_stride", "channel_stride"), strides, strict=True)),
            }
        words += [0, *Instruction.words(fields)]
    return evaluate(any(action.code >= Code.SIGMOID for action in actions))(instructions=words, count=len(actions))


def emit_elementwise(e: Emission, nodes: Sequence[Node]) -> int:
    head = nodes[0]
    shape = head.output.sizes
    running = head.inputs[0]
    actions, used = [Action(Code.LOAD, operand=e.memory[running].broadcast(shape))], []
    for node in takewhile(lambda node: isinstance(node.op, SUPPORTED), nodes):
        more = actions_of(node, running, e.memory)
        if more is None:
            break
        actions, running = extended(actions, more), node.output
        used.append(node)
    operands = {at: action.operand for at, action in enumerate(actions) if action.operand is not None}
    # The result is stored in the order of the largest operand that is not a constant.
    order = max(operands.values(), key=lambda x: (min(x.nbytes, x.buffer.nbytes), x.buffer.array is None)).order
    target = e.place(running, order) if len(shape) else e.memory.place(running)
    loops = _loops(target, list(operands.values()), order)
    for at in sorted(operands, key=lambda at: operands[at].is_dense(order)):
        if loops is None:  # an awkward operand is written out in full
            operands[at] = in_order(e, operands[at], order, used)
            loops = _loops(target, list(operands.values()), order)
    if loops is None:
        target = e.memory.place(running, order)
        loops = _loops(target, list(operands.values()), order)
    assert loops is not None
    e.add("elementwise", _launch(e, target, actions, operands, loops), target, used)
    return len(used)


def _loops(target: View, operands: Sequence[View], order: layout.Order) -> list[tuple[int, ...]] | None:
    """At most three loops that walk them all, the innermost over adjacent or broadcast elements."""
    views = [view.transposed(order) for view in (target, *operands)]
    loops = layout.merged(views[0].shape, *(view.strides for view in views)) or [(1, *[FLOAT] * len(views))]
    return loops if len(loops) <= 3 and loops[-1][1] == FLOAT and set(loops[-1][2:]) <= {0, FLOAT} else None


def _launch(
    e: Emission, target: View, actions: list[Action], operands: dict[int, View], loops: list[tuple[int, ...]]
) -> Launch:
    leftover = 0
    if len(loops) == 1 and loops[0][0] > 2 * LANES:  # cut a flat tensor into pixels, so that tiles are full
        count, *strides = loops[0]
        loops, leftover = [(count // LANES, *(stride * LANES for stride in strides)), (LANES, *strides)], count % LANES
    loops = [(1, *[0] * (1 + len(operands)))] * (3 - len(loops)) + loops
    (images, pixels, channels), target_strides, *operand_strides = zip(*loops, strict=True)
    for (at, x), steps in zip(operands.items(), operand_strides, strict=True):
        actions[at] = replace(actions[at], operand=x.restrided((images, pixels, channels), steps))
    effort = max(channels * FLOAT, VECTOR) * sum(4 if action.code >= Code.SIGMOID else 1 for action in actions)
    chunk = min(pixels, round_up(e.batch(images * pixels, effort), ROWS))
    routine = elementwise(
        program=program(actions),
        target=target,
        image_stride=target_strides[0],
        pixel_stride=target_strides[1],
        pixels=pixels,
        channels=channels,
        leftover=leftover,
        chunk=chunk,
        chunks=ceil_div(pixels, chunk),
    )
    return Launch(routine, images * ceil_div(pixels, chunk))
