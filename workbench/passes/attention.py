"""Find attention, however an exporter spelt it, so that its scores need never be stored.

The search goes backwards from the product with the values:

    weights @ values            or its transpose
    weights = softmax(scores)   perhaps guarded, as by PyTorch's `where(isnan(weights), 0, weights)`
    scores  = queries @ keys    and then any scales, biases and masks

Reshapes that keep the last two axes may stand anywhere between.
"""

import math
from typing import Literal, NamedTuple

from workbench import ops
from workbench.graph.graph import Node, Value
from workbench.graph.rewriter import Declined, Replacement, Rewriter, Rule
from workbench.ops.fused import Attention, ScoreTerm
from workbench.passes.patterns import made_by, scaled
from workbench.passes.repeats import Repeats
from workbench.tensors.types import FLOAT32

FEWEST_QUERIES = 8  # the kernel gives each query a lane, so fewer would leave most lanes idle
_LONGEST_QUERY = 2  # times the number of keys; past this, copying the queries costs more than the scores would
_MOST_CHANGES = 8  # nodes between the product and the softmax


class _Change(NamedTuple):
    """A node between the product and the softmax, and which of its inputs is the scores."""

    node: Node
    scores_at: int


def attention_rule() -> Rule:
    """A rule for one pass over one graph. It remembers masks, since every layer usually reads the same one."""
    repeats = Repeats()

    def recognise_attention(b: Rewriter, node: Node) -> Replacement:
        return _attention(b, node, repeats)

    return Rule((ops.MatMul,), recognise_attention)


def _attention(b: Rewriter, node: Node, repeats: Repeats) -> Replacement:
    if not all(x.type.is_static and x.rank >= 2 and x.type.size and x.dtype == FLOAT32 for x in node.inputs):
        return None
    weights, values = node.inputs
    swap = made_by(values, ops.Transpose)
    is_transposed = swap is not None and swap.op == _swapping(values) and _softmax_before(weights) is None
    if swap is not None and is_transposed:
        weights, values = swap.inputs[0], weights
    found = _softmax_before(weights)
    changes = None if found is None else _changes_before(found[0].inputs[0])
    if found is None or changes is None:
        return None
    softmax, guard, rearranged = found
    product = made_by(_scores_before(changes[0]) if changes else softmax.inputs[0], ops.MatMul)
    assert product is not None

    read_once = [*rearranged, product.output, *(change.node.output for change in changes)]
    zeros_for_nan = _tests_for_nan(guard)
    read_once += [guard.output] if guard else []
    read_once += [guard.inputs[0]] if guard and zeros_for_nan else []
    read_once += [node.inputs[1]] if is_transposed else []
    if any(map(b.is_shared, read_once)) or b.reader_count(softmax.output) > (2 if zeros_for_nan else 1):
        return Declined("not recognised as attention: its scores or its weights are needed elsewhere")
    batch = node.output.sizes[:-2]
    if math.prod(batch) != math.prod(weights.sizes[:-2]):
        return Declined("not recognised as attention: the same weights serve several sets of values")
    if weights.sizes[-2] < FEWEST_QUERIES:
        return Declined(f"not recognised as attention: with under {FEWEST_QUERIES} queries, two products are quicker")

    if product.inputs[0].sizes[-1] > _LONGEST_QUERY * weights.sizes[-1]:
        return Declined("not recognised as attention: its scores are much smaller than its queries")

    (queries, query_scale), (keys, key_scale) = (_unscaled(b, x) for x in product.inputs)
    scale = query_scale * key_scale
    terms: list[tuple[ScoreTerm, Value]] = []
    for change in changes:
        if not terms and (pair := scaled(change.node)) is not None:
            scale *= pair[1]
        elif (term := _term(b, change, repeats)) is not None:
            terms.append(term)
    op = Attention(batch, scale, tuple(term for term, _ in terms), zeros_for_nan)
    if is_transposed:
        values = b.add(_swapping(values), values)
    result = b.add(op, queries, keys, values, *(x for _, x in terms))
    if guard is not None and not zeros_for_nan and _number(guard.inputs[0]) != 0:
        result = b.add(ops.Where(), guard.inputs[0], b.constant(0, FLOAT32), result)
    return b.add(_swapping(result), result) if is_transposed else result


def _swapping(x: Value) -> ops.Transpose:
    """Of the last two axes."""
    return ops.Transpose((*range(x.rank - 2), x.rank - 1, x.rank - 2))


def _keeps_matrices(node: Node) -> bool:
    """Whether the node is a reshape that changes only the batch axes."""
    x = node.inputs[0]
    return isinstance(node.op, ops.Reshaping) and x.type.is_static and x.sizes[-2:] == node.output.sizes[-2:]


def _softmax_before(weights: Value) -> tuple[Node, Node | None, list[Value]] | None:
    """The softmax, the Where that guards it, and the results of the reshapes after them."""
    rearranged = []
    while (node := weights.producer) is not None and _keeps_matrices(node):
        rearranged.append(weights)
        weights = node.inputs[0]
    guard = made_by(weights, ops.Where)
    if guard is not None:
        condition, zero, weights = guard.inputs
        if weights.shape != guard.output.shape or _number(zero) != 0:
            return None
        is_for_whole_rows = condition.type.is_static and condition.sizes[-1:] in ((), (1,)) and not rearranged
        if not is_for_whole_rows and not _tests_for_nan(guard):
            return None
    softmax = made_by(weights, ops.Softmax)
    if softmax is None or softmax.op not in (ops.Softmax(-1), ops.Softmax(weights.rank - 1)):
        return None
    return softmax, guard, rearranged


def _tests_for_nan(guard: Node | None) -> bool:
    test = guard and made_by(guard.inputs[0], ops.IsNaN)
    return guard is not None and test is not None and test.inputs[0] is guard.inputs[2]


def _changes_before(scores: Value, most: int = _MOST_CHANGES) -> list[_Change] | None:
    """What happens between a matrix product and these scores, in order. None if they come from no product."""
    node = scores.producer
    if node is None or most < 0 or not all(x.type.is_static for x in node.inputs):
        return None
    if isinstance(node.op, ops.MatMul):
        return [] if all(x.rank >= 2 and x.type.size for x in node.inputs) else None
    for at in _places_of_scores(node):
        changes = _changes_before(node.inputs[at], most - 1)
        if changes is not None:
            return [*changes, _Change(node, at)]
    return None


def _places_of_scores(node: Node) -> list[int]:
    """Which of the node's inputs could be scores that it changes in a way that `Attention` can."""
    match node.op:
        case ops.Add() | ops.Mul():
            places = [0, 1]
        case ops.Sub() | ops.Div():
            places = [0]
        case ops.Where():
            places = [at for at in (1, 2) if (_number(node.inputs[3 - at]) or 0) < 0]
        case _:
            return [0] if _keeps_matrices(node) else []
    return [at for at in places if node.inputs[at].shape == node.output.shape]


def _scores_before(change: _Change) -> Value:
    return change.node.inputs[change.scores_at]


def _number(value: Value) -> float | None:
    """The number in a constant that has only one, however often."""
    data = value.data
    if data is None or not data.size:
        return None
    first = data.flat[0]
    return float(first) if (data == first).all() else None


def _term(b: Rewriter, change: _Change, repeats: Repeats) -> tuple[ScoreTerm, Value] | None:
    """None for a change that leaves every score as it is."""
    node, scores_at = change
    if isinstance(node.op, ops.Reshaping):
        return None
    kind: Literal["add", "multiply", "mask"]
    if isinstance(node.op, ops.Where):
        kind = "mask"
        fill = b.constant(_number(node.inputs[3 - scores_at]) or 0, FLOAT32)
        keep = b.constant(0, FLOAT32)
        choices = (keep, fill) if scores_at == 1 else (fill, keep)
        x = b.add(ops.Where(), repeats.removed(b, node.inputs[0]), *choices)
    else:
        kind = "add" if isinstance(node.op, ops.Add | ops.Sub) else "multiply"
        x = repeats.removed(b, node.inputs[1 - scores_at])
        if isinstance(node.op, ops.Sub | ops.Div):
            x = b.add(node.op, 0 if kind == "add" else 1, x)
    if kind != "multiply" and x.type.size == 1 and _number(x) == 0:
        return None
    if x.rank < 2:
        x = b.add(ops.Reshape(), x, [1, -1])
    return ScoreTerm(kind, node.output.sizes[:-2]), x


def _unscaled(b: Rewriter, x: Value) -> tuple[Value, float]:
    """y and k, where x is `y * k`. The multiplication may stand before reshapes and transposes."""
    rearranging: list[Node] = []
    inner = x
    while (node := inner.producer) is not None and not b.is_shared(inner):
        if (pair := scaled(node)) is not None:
            result = pair[0]
            for each in reversed(rearranging):
                result = b.add(each.op, result, *each.inputs[1:])
            return result, pair[1]
        if not isinstance(node.op, ops.Reshaping | ops.Transpose):
            break
        rearranging.append(node)
        inner = node.inputs[0]
    return x, 1
