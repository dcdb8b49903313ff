"""A chain of reshapes and transposes as one transposition, which costs at most one copy.

Cutting a picture into patches or windows is often written as several, and each could move the whole tensor.
"""

import math
from typing import NamedTuple

from workbench import ops
from workbench.graph.graph import Node, Value
from workbench.graph.rewriter import Replacement, Rewriter, rule
from workbench.passes.patterns import made_by

_LONGEST_CHAIN = 8


class _Piece(NamedTuple):
    """A part of one axis of the chain's input. `step` counts elements, in C order."""

    size: int
    step: int


@rule(ops.Reshaping, ops.Transpose)
def merge_rearrangements(b: Rewriter, node: Node) -> Replacement:
    """Split the input's axes into pieces, put the pieces in their last order, and join them."""
    chain = [node]
    while len(chain) < _LONGEST_CHAIN and not b.is_shared(chain[0].inputs[0]):
        earlier = made_by(chain[0].inputs[0], ops.Reshaping, ops.Transpose)
        if earlier is None:
            break
        chain.insert(0, earlier)
    x = chain[0].inputs[0]
    if sum(isinstance(each.op, ops.Transpose) for each in chain) < 2 or x.type.quant is not None:
        return None
    if not all(value.type.is_static for value in (x, *(each.output for each in chain))) or x.type.size < 2:
        return None

    axes: list[list[_Piece]] | None = _regrouped([_Piece(x.type.size, 1)], x.sizes)
    for each in chain:
        if axes is None:
            return None
        if isinstance(each.op, ops.Transpose):
            axes = [axes[axis] for axis in each.op.perm]
        else:
            axes = _regrouped([piece for axis in axes for piece in axis], each.output.sizes)
    if axes is None:
        return None
    wanted = [piece for axis in axes for piece in axis]
    stored = sorted(wanted, key=lambda piece: -piece.step)
    y = _reshaped(b, x, tuple(piece.size for piece in stored))
    if wanted != stored:
        y = b.add(ops.Transpose(tuple(map(stored.index, wanted))), y)
    return _reshaped(b, y, node.output.sizes)


def _regrouped(pieces: list[_Piece], shape: tuple[int, ...]) -> list[list[_Piece]] | None:
    """The pieces of each axis of `shape`, cut further where that is needed. None if an axis ends inside no divisor."""
    pieces = list(pieces)
    axes: list[list[_Piece]] = []
    for size in shape:
        axes.append([])
        while (missing := size // math.prod(piece.size for piece in axes[-1])) > 1:
            piece = pieces.pop(0)
            if piece.size > missing and piece.size % missing == 0:
                rest = piece.size // missing
                pieces.insert(0, _Piece(rest, piece.step))
                piece = _Piece(missing, piece.step * rest)
            elif missing % piece.size:
                return None
            axes[-1].append(piece)
    return axes


def _reshaped(b: Rewriter, x: Value, shape: tuple[int, ...]) -> Value:
    return x if x.sizes == shape else b.add(ops.Reshape(), x, shape)
