"""Arm NN's end-to-end scenarios for importing and exporting memory, under their numbers.

Its Malloc is `False` here (never copy), its Undefined is `True` (always copy), and its forced import is `None`.
"""

import gc
import weakref

import numpy as np
import pytest

import workbench as wb
from tests.runtime.bound import BACKENDS, compiled, in_place, row, squaring, syncs_and_copies, touched

pytestmark = pytest.mark.parametrize("backend", BACKENDS)

A, A_SQUARED, B, B_SQUARED = [1, 2, 3, 4], [1, 4, 9, 16], [2, 3, 4, 5], [4, 9, 16, 25]


def test_1_an_input_and_a_constant(backend):
    b = wb.Builder()
    model = b.build((b.input("x", (2, 3)) + np.float32([[6, 5, 4], [3, 2, 1]])).named("y"))
    x, y = np.float32([[1, 2, 3], [4, 5, 6]]), np.zeros((2, 3), np.float32)
    call = compiled(model, backend).bind({"x": x}, {"y": y}, copy_inputs=True, copy_outputs=True)
    call.run()
    assert y.ravel().tolist() == [7] * 6
    assert syncs_and_copies(call) == (0, 2)
    assert in_place(call, x, y) == (False, False)


def test_3_a_misaligned_input_is_refused(backend):
    y = row()
    with pytest.raises(wb.BindingError, match=r"input 'x' .* misaligned: its address is 1 past a multiple of 4"):
        compiled(squaring(), backend).bind({"x": row(A, aligned=False)}, {"y": y}, False, True)
    assert not y.any()


def test_4_a_misaligned_output_is_refused(backend):
    y = row(aligned=False)
    with pytest.raises(wb.BindingError, match=r"output 'y' .* misaligned"):
        compiled(squaring(), backend).bind({"x": row(A)}, {"y": y}, False, False)
    assert not y.any()


@pytest.mark.parametrize(
    ("copy_inputs", "copy_outputs", "aligned", "counts", "direct"),
    [
        pytest.param(False, False, (True, True), (1, 0), (True, True), id="5 and 8"),
        pytest.param(False, True, (True, True), (0, 1), (True, False), id="6"),
        pytest.param(True, False, (True, True), (1, 1), (False, True), id="7"),
        pytest.param(None, None, (True, True), (1, 0), (True, True), id="11"),
        pytest.param(None, None, (False, True), (1, 1), (False, True), id="12"),
        pytest.param(None, None, (True, False), (0, 1), (True, False), id="13"),
        pytest.param(None, None, (False, False), (0, 2), (False, False), id="14"),
    ],
)
def test_one_run(backend, copy_inputs, copy_outputs, aligned, counts, direct):
    x, y = row(A, aligned[0]), row(aligned=aligned[1])
    call = compiled(squaring(), backend).bind({"x": x}, {"y": y}, copy_inputs, copy_outputs)
    assert call.run()["y"] is y
    assert (x.ravel().tolist(), y.ravel().tolist()) == (A, A_SQUARED)
    assert syncs_and_copies(call) == counts
    assert in_place(call, x, y) == direct
    x.flat = B  # a call reads what the buffer holds when it runs, copied or not
    call.run()
    assert y.ravel().tolist() == B_SQUARED


def test_5_the_profile_names_the_work_and_the_sync(backend):
    profile = compiled(squaring(), backend).bind({"x": row(A)}, {"y": row()}, False, False).profile(runs=2)
    inside = [(e.run, e.kind, e.name) for e in profile.events if e.parent and e.parent.kind == "run"]
    assert inside == [(run, *what) for run in (0, 1) for what in [("kernel", "square"), ("sync", "y")]]
    assert "square" in profile.report()


def test_9_one_tensor_as_two_outputs(backend):
    b, column = wb.Builder(), (1, 1, 4, 1)
    x = b.input("x", column)
    y = b.op("Mul", x, x, name="square")
    session = compiled(b.build(y.named("first"), b.op("Identity", y).named("second")), backend)
    given, outputs = row(A, shape=column), {"first": row(shape=column), "second": row(shape=column)}
    call = session.bind({"x": given}, outputs, False, False)
    call.run()
    assert [each.ravel().tolist() for each in outputs.values()] == [A_SQUARED, A_SQUARED]
    spans = [(e.kind, e.name) for e in call.profile(runs=1).events if e.kind in ("kernel", "sync", "copy")]
    assert spans == [("kernel", "square"), ("sync", "first"), ("copy", "second")]
    assert touched(call) == ({given.ctypes.data}, {outputs["first"].ctypes.data})


def test_10_a_slice_that_cannot_shrink_is_refused_before_any_backend_sees_it(backend):
    def sliced(end):
        b = wb.Builder()
        y = b.strided_slice(b.input("x", (2, 3)), (0, 0), end, (1, 1), shrink_mask=1)
        return compiled(b.build(b.relu(y)), backend)

    with pytest.raises(wb.ModelError, match="shrink_mask drops axis 0"):
        sliced((2, 3))
    assert sliced((1, 3)).run(np.float32([[1, 2, 3], [4, 5, 6]]))[0].tolist() == [1, 2, 3]


ALIGNED, MISALIGNED = (A, True, A_SQUARED, (1, 0)), (B, False, B_SQUARED, (0, 2))


@pytest.mark.parametrize("runs", [(ALIGNED, MISALIGNED), (MISALIGNED, ALIGNED)], ids=["15", "16"])
def test_two_runs_with_other_buffers(backend, runs):
    session = compiled(squaring(), backend)
    for values, aligned, squares, counts in runs:
        x, y = row(values, aligned), row(aligned=aligned)
        call = session.bind({"x": x}, {"y": y})
        call.run()
        assert y.ravel().tolist() == squares
        assert syncs_and_copies(call) == counts
        assert in_place(call, x, y) == (aligned, aligned)
        memory = [weakref.ref(x.base), weakref.ref(y.base)]
        del x, y, call
        gc.collect(0)
        assert [each() for each in memory] == [None, None]
