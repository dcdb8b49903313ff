import traceback

import numpy as np
import pytest

import workbench as wb
from tests.authoring.running import run
from tests.formats.export.oracle import run_saved
from workbench.errors import LoweringError
from workbench.formats import dialect_named
from workbench.graph.source import SourceGraph, SourceNode, SourceTensor

X = np.float32([1, 2, 3])
ops = wb.extend.ops


@pytest.fixture(autouse=True)
def forget_registrations():
    tables = [(table := dialect_named(name).lowerings, dict(table)) for name in ("onnx", "tflite")]
    yield
    for table, before in tables:
        table.clear()
        table.update(before)


def using(op_type, **attributes):
    b = wb.Builder()
    return b.build(b.op(op_type, b.input("x", [3]), **attributes))


def test_a_lowering_serves_the_files_that_are_loaded_after_it(tmp_path):
    with pytest.warns(UserWarning, match="rank"):
        using("my.Scale", by=2.0).save(tmp_path / "custom.onnx")
    with pytest.raises(wb.UnsupportedError, match=r"my\.Scale"):
        wb.load(tmp_path / "custom.onnx").compile()

    @wb.extend.register_lowering("my.Scale")
    def scale(b, attrs, x):
        return b.add(ops.Mul(), x, attrs["by"])

    model = wb.load(tmp_path / "custom.onnx")
    assert run(model, X)[0].tolist() == [2, 4, 6]
    model.save(tmp_path / "plain.onnx")
    assert run_saved(tmp_path / "plain.onnx", {"x": X})[0].tolist() == [2, 4, 6]
    with pytest.raises(wb.ModelError, match="attribute 'unread'"):
        using("my.Scale", by=2.0, unread=1)


def test_running_a_cell_again_replaces_the_operator_for_later_models():
    def cell(sign):
        @wb.extend.register_op
        class Shift(wb.extend.Op):
            by: tuple[float, ...] = (1,)

            def evaluate(self, x):
                return x + sign * np.array(self.by)

    cell(+1)
    first = using("Shift", by=[1, 0, 1])
    cell(-1)
    session = using("Shift").compile()
    assert (run(first, X)[0].tolist(), session.run(X)[0].tolist()) == ([2, 2, 4], [0, 1, 2])
    assert [(step.backend, step.kernel) for step in session.plan.steps] == [("reference", "Shift")]


def test_an_operator_of_another_format_with_two_results(tmp_path):
    @wb.extend.register_op("Extremes", format="tflite")
    class MinMax(wb.extend.Op):
        def infer(self, x):
            return (wb.extend.TensorType.of(x.dtype, []),) * 2

        def evaluate(self, x):
            return x.min(), x.max()

    node = SourceNode("both", "Extremes", ("x",), ("low", "high"), dialect="tflite")
    tensors = {"x": SourceTensor(wb.extend.TensorType.of("float32", [3]))}
    model = wb.Model(SourceGraph("m", "TFLite", (node,), tensors, ("x",), ("low", "high")))
    assert run(model, X) == [1, 3]
    with pytest.raises(wb.UnsupportedError, match=r"'both' \(MinMax\): ONNX has no such operator"):
        model.save(tmp_path / "m.onnx")


def test_mistakes_are_named():
    @wb.extend.register_op
    class Blend(wb.extend.Op):
        share: float

        def evaluate(self, x, y):
            return x + self.share * (y - x)

    with pytest.raises(wb.ModelError, match="'share' is missing"):
        using("Blend")
    with pytest.raises(wb.ModelError, match="cannot take 1 inputs"):
        using("Blend", share=0.5)
    with pytest.raises(wb.InputError, match="evaluate method"):
        wb.extend.register_op(lambda x: x)
    with pytest.raises(wb.InputError, match="needs the operator's name"):
        wb.extend.register_lowering(lambda b, attrs, x: x)
    with pytest.raises(wb.InputError, match=r"no format 'caffe'.*'onnx'"):
        wb.extend.register_lowering("Crop", format="caffe")
    with pytest.raises(wb.InputError, match="no format 'checkpoint'"):
        wb.extend.register_lowering("Crop", format="checkpoint")


def test_a_fault_in_a_users_lowering_names_it_and_keeps_its_traceback():
    @wb.extend.register_lowering("my.Broken")
    def careless(b, attrs, x):
        return b.add(ops.Mul(), x, x.shap)

    with pytest.raises(LoweringError, match=r"your lowering careless failed on node .*my\.Broken.*shap") as caught:
        using("my.Broken")
    assert traceback.extract_tb(caught.value.__cause__.__traceback__)[-1].name == "careless"


def test_a_users_lowering_that_returns_nothing_or_takes_other_inputs_is_named():
    wb.extend.register_lowering("my.Nothing")(lambda b, attrs, x: None)
    with pytest.raises(LoweringError, match="your lowering <lambda> gave None"):
        using("my.Nothing")

    @wb.extend.register_lowering("my.Pair")
    def pair(b, attrs, x, y):
        return b.add(ops.Add(), x, y)

    with pytest.raises(wb.ModelError, match=r"input 1 \(y\) is missing, by the signature of your lowering pair"):
        using("my.Pair")


def test_a_fault_in_a_users_operator_names_it():
    @wb.extend.register_op
    class Careless(wb.extend.Op):
        def infer(self, x):
            return {}["type"]

        def evaluate(self, x):
            return x

    with pytest.raises(LoweringError, match=r"your operator Careless failed on node .*KeyError"):
        using("Careless")
