"""A wrong, missing or mistyped kernel parameter fails when the step is built, before any native code sees it."""

import numpy as np
import pytest

from tests.graphs import Sketch
from tests.robustness.caps import python
from workbench import ops
from workbench.backends.cpu.executor.launch import Launch
from workbench.backends.cpu.jit.params import NULL, float_bits
from workbench.backends.cpu.kernels import axes, elementwise, gemm, input_copy, planes, scheduler
from workbench.backends.opcodes import Opcode

FLOATS = np.zeros(8, np.float32)
PLANE = {"source_row": 16, "source_item": 4, "target_row": 16, "target_item": 4}
LINE = axes.reduce_extreme(loads=1, stride=4, shrink=0, ahead=0)
MICROKERNEL = {"sources": [0], "targets": [0], "runs": [0], "run_count": 1, "run_length": 1, "pace": 0}
AXIS = dict.fromkeys(["length", "inner", "target_length", "pieces", "batch", "total"], 1)
AXIS |= {"source": FLOATS, "target": FLOATS, "line": LINE}


def test_fields_become_words_in_their_order():
    assert axes.LineParams(shrink=3, stride=np.int32(2), loads=1, epsilon=0.5, ahead=4).words == [
        1,
        2,
        3,
        4,
        0x3F800000,
        0x3F000000,
    ]
    assert float_bits(-0.0) == 0x80000000


def test_a_field_that_does_not_exist():
    with pytest.raises(TypeError, match="PlaneParams has no field 'source_rows'"):
        planes.copy_items(4)(**PLANE, source_rows=1)


@pytest.mark.parametrize("field", AXIS)
def test_a_field_that_is_missing(field):
    with pytest.raises(TypeError, match=f"AxisParams.{field} is missing"):
        axes.along_axis(**{name: value for name, value in AXIS.items() if name != field})


@pytest.mark.parametrize(
    ("field", "value", "need"),
    [
        ("source", FLOATS.ctypes.data, "a View or a contiguous array"),
        ("source", None, "a View or a contiguous array"),
        ("source", FLOATS[::2], "a View or a contiguous array"),
        ("source", np.zeros(8), "memory of float32"),
        ("length", 1.0, "a whole number"),
        ("length", True, "a whole number"),
        ("length", FLOATS, "a whole number"),
        ("line", axes.reduce_extreme, "a bound kernel"),
        ("line", planes.copy_items(4)(**PLANE), r"a bound kernel that takes \(source, target, count\)"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_field_of_the_wrong_type(field, value, need):
    with pytest.raises(TypeError, match=f"AxisParams.{field} needs {need}"):
        axes.along_axis(**AXIS | {field: value})


@pytest.mark.parametrize(
    ("build", "need"),
    [
        (lambda: gemm.GemmParams(**MICROKERNEL | {"runs": [0.5]}), "runs needs a list or an array of whole numbers"),
        (lambda: gemm.GemmParams(**MICROKERNEL | {"runs": 0}), "runs needs a list"),
        (lambda: gemm.GemmParams(**MICROKERNEL, far=1), "far needs True or False"),
        (lambda: gemm.GemmParams(**MICROKERNEL, skip=None), "skip needs a whole number"),
        (lambda: gemm.GemmParams(**MICROKERNEL, activation=Opcode.CLAMP), "needs a member of Activation"),
        (lambda: gemm.GemmParams(**MICROKERNEL, a="1"), "a needs a number"),
        (lambda: elementwise.ProgramParams(instructions=[LINE.params], count=1), "a list of PackedInstruction"),
        (lambda: gemm.GemmStageParams(blocks=[LINE]), "blocks needs a bound kernel that takes"),
        (lambda: input_copy.InputCopyParams(plane=LINE), "plane needs a bound kernel"),
        (lambda: scheduler.PoolParams(counters=FLOATS, threads=1, clock=1234), "clock needs a C function"),
        (lambda: Launch(LINE, 1), r"Command.kernel needs a bound kernel that takes \(task, scratch\)"),
    ],
)
def test_tables_callees_and_flags(build, need):
    with pytest.raises(TypeError, match=need):
        build()


def test_only_an_optional_address_may_be_none():
    assert gemm.GemmParams(**MICROKERNEL, residuals=None).words[gemm.GemmParams.index("residuals") - 1] is NULL


def test_a_forgotten_field_stops_the_plan(monkeypatch):
    def forgetful(source_row, **fields):
        return input_copy.copy_input(**fields)

    monkeypatch.setattr("workbench.backends.cpu.operators.stages.copy_input", forgetful)
    s = Sketch()
    y = s.add(ops.Conv((1, 1), (1, 1), "same_upper"), s.input(1, 3, 8, 8), s.random(4, 3, 3, 3))
    with pytest.raises(TypeError, match=r"InputCopyParams\.source_row is missing"):
        s.session(y)


def test_the_types_need_no_numba():
    code = "import sys, workbench.backends.cpu.jit.params; print('numba' in sys.modules)"
    assert python("-c", code).strip() == "False"
