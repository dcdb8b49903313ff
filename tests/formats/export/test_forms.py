"""Each operator's ONNX form gives, in ONNX Runtime, what the operator's NumPy meaning does."""

import ml_dtypes
import numpy as np
import pytest

from tests.formats.export.forms import EXAMPLES, STATIC_EXAMPLES, Fixed, graph_of
from tests.formats.export.oracle import assert_same, run_saved
from workbench import ops
from workbench.formats.onnx.write import write
from workbench.formats.onnx.write_emitter import FORMS
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Graph, Op, Value
from workbench.graph.metadata import Metadata
from workbench.tensors.types import TensorType

# One example of each operator whose data are floats, and one of each whose data are integers.
FIRST_OF_KIND = {
    (type(example[0]), example[1].dtype.kind): example
    for example in reversed(EXAMPLES)
    if not isinstance(example[0], ops.Quantize | ops.Dequantize | ops.NonMaxSuppression)
}


def label(example):
    return example[0].name


def check(op, operands, path, open_sizes=False):
    graph, feed = graph_of(op, operands, open_sizes)
    write(graph, "one", Metadata(), path)
    arrays = [
        x.data if isinstance(x, Fixed) else np.asarray(x, np.int64 if isinstance(x, list) else None) for x in operands
    ]
    wanted = op.apply(arrays, [y.dtype for y in graph.outputs])
    for got, want in zip(run_saved(path, feed), wanted, strict=True):
        assert_same(got, want)


def retyped(operands, old, new):
    """Those of the operands that have the data's dtype, in another."""

    def cast(x):
        return (np.abs(x) if np.dtype(new).kind == "u" else x).astype(new) if x.dtype == old else x

    return [x if isinstance(x, list) else Fixed(cast(x.data)) if isinstance(x, Fixed) else cast(x) for x in operands]


def test_every_operator_has_a_form_and_an_example():
    classes = {item for item in vars(ops).values() if isinstance(item, type) and issubclass(item, Op)}
    bases = {base for item in classes for base in item.__bases__}
    operators = {item for item in classes - bases if not issubclass(item, ops.Foreign | ops.Deferred)}
    assert len(operators) > 90
    assert not operators - FORMS.keys(), "add each one's form to workbench/formats/onnx/write_*.py"
    plain = {item for item in operators if not issubclass(item, ops.Nested | ops.SequenceOp)}  # see tests/control
    assert not plain - {type(example[0]) for example in EXAMPLES}, "add an example to forms.py"


@pytest.mark.parametrize("example", EXAMPLES + STATIC_EXAMPLES, ids=label)
def test_with_fixed_sizes(example, tmp_path):
    check(example[0], example[1:], tmp_path / "one.onnx")


@pytest.mark.parametrize("example", EXAMPLES, ids=label)
def test_with_open_sizes(example, tmp_path):
    check(example[0], example[1:], tmp_path / "one.onnx", open_sizes=True)


@pytest.mark.parametrize("example", [x for (_, kind), x in FIRST_OF_KIND.items() if kind == "f"], ids=label)
def test_with_other_floats(example, tmp_path):
    op, *operands = example
    for dtype in np.float16, np.float64:
        check(op, retyped(operands, np.float32, dtype), tmp_path / "one.onnx")


@pytest.mark.parametrize("example", [x for (_, kind), x in FIRST_OF_KIND.items() if kind == "i"], ids=label)
def test_with_other_integers(example, tmp_path):
    op, *operands = example
    for dtype in ["int8", "int16", "int64", "uint8", "uint16", "uint32"]:
        check(op, retyped(operands, operands[0].dtype, dtype), tmp_path / "one.onnx")


def test_bfloat16_is_computed_in_float32(tmp_path):
    b, x = GraphBuilder(), Value(TensorType.of(np.float32, [3]), name="x")
    narrow = b.add(ops.Cast(ml_dtypes.bfloat16), x)
    y = b.add(ops.Cast(np.float32), b.add(ops.Mul(), b.add(ops.Relu(), narrow), 3))
    write(Graph(tuple(b.nodes), (x,), (y,), ("y",)), "narrow", Metadata(), tmp_path / "narrow.onnx")
    (got,) = run_saved(tmp_path / "narrow.onnx", {"x": np.array([-1, 0.5, 1.001], np.float32)})
    assert got.tolist() == [0, 1.5, 3]
