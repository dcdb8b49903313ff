"""WHILE, IF and composite operators, held to LiteRT."""

import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema

import workbench as wb
from scripts.fixtures.tflite_writer import Writer
from tests.control.cases import normal
from tests.formats.onnx.oracle import onnxruntime_run
from tests.formats.tflite.oracle import assert_same, litert


def next_subgraph(writer, outputs):
    writer.graph.outputs = list(outputs)
    writer.graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
    writer.model.subgraphs.append(writer.graph)


def applied(writer, op_type, inputs, dtype="float32", shape=(1, 4), table="", **options):
    result = writer.tensor(dtype, shape)
    writer.operator(op_type, inputs, [result], table, **options)
    return result


def cell(body_index=2):
    """As the converter writes a Keras layer that it does not fuse: the weights go round the loop too."""
    writer = Writer()
    kinds = [("int32", ()), ("int32", ()), ("float32", (1, 4)), ("float32", (4, 4))]
    first = [writer.weight(np.int32(0)), writer.input(*kinds[1]), writer.input(*kinds[2]), writer.weight(normal(4, 4))]
    last = [writer.tensor(*kind) for kind in kinds]
    writer.operator("WHILE", first, last, "While", cond_subgraph_index=1, body_subgraph_index=body_index)
    next_subgraph(writer, [last[2], last[0]])
    i, n, _, _ = (writer.input(*kind) for kind in kinds)
    next_subgraph(writer, [applied(writer, "LESS", [i, n], "bool", ())])
    i, n, h, w = (writer.input(*kind) for kind in kinds)
    product = applied(writer, "FULLY_CONNECTED", [h, w, -1], table="FullyConnected")
    after = applied(writer, "ADD", [i, writer.weight(np.int32(1))], "int32", (), "Add")
    return writer.finish([after, n, applied(writer, "TANH", [product]), w])


def branches():
    writer = Writer()
    operands = [writer.input("bool", (1,)), writer.input("float32", (1, 4))]
    next_subgraph(writer, [applied(writer, "IF", operands, table="If", then_subgraph_index=1, else_subgraph_index=2)])
    next_subgraph(writer, [applied(writer, "TANH", [writer.input("float32", (1, 4))])])
    return writer.finish([applied(writer, "LOGISTIC", [writer.input("float32", (1, 4))])])


def composite():
    writer = Writer()
    y = applied(writer, "STABLEHLO_COMPOSITE", [writer.input("float32", (1, 4))])
    operator = writer.graph.operators[-1]
    operator.builtinOptions2Type = schema.BuiltinOptions2.StableHLOCompositeOptions
    operator.builtinOptions2 = schema.StableHLOCompositeOptionsT("test.tanh", 1, [0, 0, 1], version=1)
    next_subgraph(writer, [y])
    return writer.finish([applied(writer, "TANH", [writer.input("float32", (1, 4))])])


@pytest.mark.parametrize(
    ("build", "firsts"),
    [(cell, [[np.int32(turns)] for turns in (3, 0)]), (branches, [[[True]], [[False]]]), (composite, [[]])],
    ids=["WHILE", "IF", "composite"],
)
def test_agrees_on_cpu_and_when_saved(build, firsts, tmp_path):
    data = build()
    model = wb.load(data)
    session = model.compile(backends=["cpu"])
    model.save(tmp_path / "saved.onnx")
    for first in firsts:
        inputs = [*map(np.array, first), normal(1, 4)]
        feed = {info.name: x for info, x in zip(model.inputs, inputs, strict=True)}
        assert_same(session.run(feed), litert(data, inputs))
        assert_same(onnxruntime_run(onnx.load(tmp_path / "saved.onnx"), feed), litert(data, inputs))


def test_the_condition_and_the_body_can_be_traced():
    model = wb.load(cell())
    condition, body = model.source.nodes[0].bodies
    feed = dict(zip(model.source.inputs, [np.int32(3), normal(1, 4)], strict=True))
    traced = model.compile().trace(feed)
    assert traced[condition.graph.outputs[0]].tolist() == [True, True, False]
    assert traced[body.graph.outputs[0]].tolist() == [1, 2, 3]


def test_a_subgraph_that_runs_itself_is_refused():
    with pytest.raises(wb.ModelError, match="levels of subgraphs"):
        wb.load(cell(body_index=0))
