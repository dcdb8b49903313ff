"""Einsum, as transposes, sums and matrix products."""

from workbench import ops
from workbench.errors import UnsupportedError, require
from workbench.formats.attributes import Attributes
from workbench.formats.onnx.dialect import lowers
from workbench.formats.onnx.lowerings.operands import count, sizes
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value

_SPARE = "0123456789"  # name the axes that "..." stands for, counted from the last


@lowers("Einsum")
def einsum(b: GraphBuilder, attrs: Attributes, *inputs: Value) -> Value:
    terms, result = _parse(attrs.text("equation"), [x.rank for x in inputs])
    x = inputs[0]
    letters = terms[0]
    for index in range(1, len(inputs)):
        x, letters = _contract(b, x, letters, inputs[index], terms[index], result + "".join(terms[index + 1 :]))
    return b.add(ops.Identity(), _arrange(b, x, letters, result))


def _parse(equation: str, ranks: list[int]) -> tuple[list[str], str]:
    """A letter for each axis of each input, and of the result."""
    left, arrow, result = equation.replace(" ", "").partition("->")
    require(left.count(",") + 1 == len(ranks), f"{equation!r} does not have {len(ranks)} terms")
    pairs = zip(left.split(","), ranks, strict=True)
    terms = [term.replace("...", _SPARE[: rank - len(term) + 3][::-1]) for term, rank in pairs]
    require([len(term) for term in terms] == ranks, f"{equation!r} does not fit inputs of ranks {ranks}")
    if any(len(set(term)) < len(term) for term in terms):
        raise UnsupportedError("a diagonal is not supported")
    letters = "".join(terms)
    if not arrow:
        result = "..." + "".join(
            sorted(letter for letter in letters if letter.isalpha() and letters.count(letter) == 1)
        )
    result = result.replace("...", "".join(digit for digit in _SPARE[::-1] if digit in letters))
    require(len(set(result)) == len(result) and set(result) <= set(letters), f"{equation!r} has no valid result")
    return terms, result


def _arrange(b: GraphBuilder, x: Value, letters: str, wanted: str) -> Value:
    """Sum over the axes that are not wanted, and put the rest in the wanted order."""
    if summed := [axis for axis, letter in enumerate(letters) if letter not in wanted]:
        x = b.add(ops.ReduceSum(keepdims=False), x, summed)
    kept = _among(letters, wanted)
    return x if kept == wanted else b.add(ops.Transpose(tuple(map(kept.index, wanted))), x)


def _contract(b: GraphBuilder, x: Value, left: str, y: Value, right: str, needed: str) -> tuple[Value, str]:
    """One batched matrix product of [batch..., rows, inner] and [batch..., inner, columns], and its letters."""
    shared = _among(left, right)
    batch, rows, columns = (_among(part, needed) for part in (shared, _not_in(left, right), _not_in(right, left)))
    inner = _not_in(shared, needed)
    lead = len(batch)
    x = _arrange(b, x, left, batch + rows + inner)
    y = _arrange(b, y, right, batch + inner + columns)
    product = b.add(ops.MatMul(), _matrices(b, x, lead, lead + len(rows)), _matrices(b, y, lead, lead + len(inner)))
    parts = sizes(b, product, 0, lead), sizes(b, x, lead, lead + len(rows)), sizes(b, y, lead + len(inner))
    return b.add(ops.Reshape(allow_zero=True), product, b.add(ops.Concat(0), *parts)), batch + rows + columns


def _matrices(b: GraphBuilder, x: Value, lead: int, split: int) -> Value:
    shape = b.add(ops.Concat(0), sizes(b, x, 0, lead), count(b, x, lead, split), count(b, x, split))
    return b.add(ops.Reshape(allow_zero=True), x, shape)


def _among(letters: str, others: str) -> str:
    return "".join(letter for letter in letters if letter in others)


def _not_in(letters: str, others: str) -> str:
    return "".join(letter for letter in letters if letter not in others)
