"""If, Loop and TensorIterator, held to OpenVINO."""

from functools import partial

import numpy as np
import onnx
import openvino as ov
import pytest
from openvino import opset13 as op

import workbench as wb
from tests.formats.onnx.oracle import onnxruntime_run
from tests.formats.openvino.oracle import assert_same, numbers, run_openvino, write


def check(folder, build, *feeds, **options):
    path = write(folder / "model.xml", build, feeds[0], **options)
    model = wb.load(path)
    session = model.compile(backends=["cpu"])
    model.save(folder / "saved.onnx")
    for inputs in feeds:
        feed = {info.name: x for info, x in zip(model.inputs, inputs, strict=True)}
        assert_same(list(session.run(feed)), run_openvino(path, inputs))
        assert_same(onnxruntime_run(onnx.load(folder / "saved.onnx"), feed), run_openvino(path, inputs))


def branches(condition, x, y):
    a, b, c = (op.parameter([2, 3], np.float32) for _ in range(3))
    then, otherwise = [op.result(op.relu(a)), op.result(a)], [op.result(b * c), op.result(op.tanh(c))]
    node = op.if_op(condition.output(0))
    node.set_then_body(ov.Model(then, [a]))
    node.set_else_body(ov.Model(otherwise, [b, c]))
    node.set_input(x.output(0), a, c)
    node.set_input(y.output(0), None, b)
    return [node.set_output(*pair) for pair in zip(then, otherwise, strict=True)]


def sliced(stride, batch, x, h):
    part = abs(stride)
    span = (0, stride, part, -1, 1) if stride > 0 else (-1, stride, part, 0, 1)
    item, state = (op.parameter([batch, part, 3], np.float32) for _ in range(2))
    after = op.tanh(op.matmul(state, numbers(3, 3), False, False) + item)
    seen = op.negative(after)
    node = op.tensor_iterator()
    node.set_function(ov.Model([after, seen], [item, state]))
    node.set_sliced_input(item, x.output(0), *span)
    node.set_merged_input(state, h.output(0), after.output(0))
    lasts = [node.get_iter_value(y.output(0), -1) for y in (after, seen)]
    return [*lasts, node.get_concatenated_slices(seen.output(0), *span)]


def counted(most, x):
    number, state, fixed = (
        op.parameter([1], np.int32),
        op.parameter([1, 3], np.float32),
        op.parameter([1, 3], np.float32),
    )
    after = state + fixed * op.convert(number, np.float32)
    going = op.less(number, np.int32([3]))
    node = op.loop(most, op.constant(True))
    node.set_function(ov.Model([after, going], [number, state, fixed]))
    node.set_special_body_ports([0, 1])
    node.set_merged_input(state, x.output(0), after.output(0))
    node.set_invariant_input(fixed, x.output(0))
    return [node.get_iter_value(after.output(0), -1), node.get_concatenated_slices(after.output(0), 0, 1, 1, -1, 0)]


def test_if(tmp_path):
    check(
        tmp_path, branches, *([np.array(flag), numbers(2, 3), numbers(2, 3, low=1, high=2)] for flag in (True, False))
    )


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize(("stride", "open_axes"), [(1, ()), (-1, ()), (2, ()), (-2, ()), (1, (0,))])
def test_tensor_iterator(tmp_path, stride, open_axes, half):

    check(
        tmp_path,
        partial(sliced, stride, -1 if open_axes else 2),
        [numbers(2, 6, 3), numbers(2, abs(stride), 3)],
        open_axes=open_axes,
        half=half,
    )


def test_loop_with_a_counter_and_a_condition(tmp_path):
    check(tmp_path, counted, *([np.int32([most]), numbers(1, 3)] for most in (2, -1, 9)))
