import array
import ctypes
import gc
import mmap
import multiprocessing
import sys
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import workbench as wb
from tests.cpu.guarded import guarded
from tests.runtime.bound import BACKENDS, ROW, compiled, in_place, row, squaring, syncs_and_copies
from tests.systems import forbid, needs_fork

A, A_SQUARED = [1, 2, 3, 4], [1, 4, 9, 16]


@pytest.fixture(params=BACKENDS)
def backend(request):
    return request.param


@pytest.fixture
def session(backend):
    return compiled(squaring(), backend)


def frozen(x):
    x.flags.writeable = False
    return x


def strided(values=0):
    x = np.full((1, 1, 1, 8), -1, np.float32)[..., ::2]
    x[...] = values
    return x


@pytest.mark.parametrize(
    ("side", "buffer", "message"),
    [
        ("input", strided(), r"input 'x' cannot be used without a copy, as it is strided \(.*8\) bytes"),
        ("output", strided(), "output 'y' cannot be used without a copy, as it is strided"),
        ("input", row()[..., ::-1], "input 'x' .* strided"),
        ("input", np.zeros(ROW), "input 'x' .* dtype is float64, not float32.*copy_inputs=None"),
        ("output", np.zeros(ROW, ">f4"), "output 'y' .* dtype is >f4, not float32.*copy_outputs=None"),
    ],
)
def test_what_needs_a_copy_is_refused_when_none_is_allowed(session, side, buffer, message):
    x, y = (buffer, row()) if side == "input" else (row(), buffer)
    x[...], y[...] = A, 0
    with pytest.raises(wb.BindingError, match=message):
        session.bind({"x": x}, {"y": y}, False, False)
    assert not y.any()
    call = session.bind({"x": x}, {"y": y})
    call.run()
    assert y.ravel().tolist() == A_SQUARED
    assert in_place(call, x, y) == (side != "input", side != "output")


@pytest.mark.parametrize("copy", [True, False, None])
@pytest.mark.parametrize(
    ("inputs", "outputs", "message"),
    [
        ({"x": row()}, {"y": frozen(row())}, "output 'y' is read-only"),
        ({"x": row()}, {"y": bytes(16)}, "output 'y' is read-only"),
        ({"x": np.zeros(ROW, np.int32)}, {"y": row()}, r"input 'x' needs float32\[1,1,1,4\] but .* int32\[1,1,1,4\]"),
        ({"x": row()}, {"y": np.zeros(ROW, np.float16)}, r"output 'y' needs float32.* but the buffer is float16"),
        ({"x": row(shape=(4,))}, {"y": row()}, r"input 'x' needs float32\[1,1,1,4\] but the buffer is float32\[4\]"),
        ({"x": row()}, {"y": bytearray(15)}, "output 'y' needs .* 16 bytes, not 15"),
        ({"x": array.array("i", A)}, {"y": row()}, "input 'x' needs float32.* but the buffer is int32"),
        ({"x": [[[A]]]}, {"y": row()}, "input 'x' is a list, but must be a NumPy array"),
        ({"x": row()}, {}, "no buffer was given for output 'y'"),
        ({"x": row(), "z": row()}, {"y": row()}, "no input 'z'. Did you mean 'x'"),
        ([row()], {"y": row()}, r"inputs must be a dict .* \['x'\]"),
    ],
)
def test_what_no_copy_could_mend_is_always_refused(session, inputs, outputs, message, copy):
    with pytest.raises(wb.BindingError, match=message):
        session.bind(inputs, outputs, copy, copy)


def test_a_read_only_input_needs_no_copy(session):
    x, y = frozen(row(A)), row()
    assert in_place(session.bind({"x": x}, {"y": y}, False, False), x, y) == (True, True)


def test_padding_is_left_alone(session):
    y = strided()
    session.bind({"x": row(A)}, {"y": y}).run()
    assert y.base.ravel().tolist() == [1, -1, 4, -1, 9, -1, 16, -1]


def test_an_output_that_overlaps_an_input(session):
    memory = np.float32([1, 2, 3, 4, 0])
    x, y = memory[:4].reshape(ROW), memory[1:].reshape(ROW)
    with pytest.raises(wb.BindingError, match="output 'y' overlaps input 'x'"):
        session.bind({"x": x}, {"y": y}, False, False)
    for copies, direct in [((None, False), (False, True)), ((False, None), (True, False))]:
        x.flat = A
        call = session.bind({"x": x}, {"y": y}, *copies)
        call.run()
        assert memory.tolist() == [1, *A_SQUARED]
        assert in_place(call, x, y) == direct


@pytest.fixture
def passing(backend):
    """Gives the square of its input, and then the input."""
    b = wb.Builder()
    x = b.input("x", ROW)
    return compiled(b.build((x * x).named("y"), b.op("Identity", x).named("same")), backend)


def test_an_input_that_is_passed_through_is_copied_and_that_is_reported(passing):
    call = passing.bind({"x": row(A)}, {"y": row(), "same": row()}, False, False)
    assert [y.ravel().tolist() for y in call.run()] == [A_SQUARED, A]
    assert syncs_and_copies(call) == (1, 1)


def test_an_input_that_is_passed_through_is_not_overwritten_first(passing):
    x = row(A)
    with pytest.raises(wb.BindingError, match="output 'y' overlaps input 'x'"):
        passing.bind({"x": x}, {"y": x, "same": row()}, copy_inputs=False)
    assert [y.ravel().tolist() for y in passing.bind({"x": x}, {"y": x, "same": row()}).run()] == [A_SQUARED, A]


def test_outputs_that_overlap_each_other(passing):
    y = row()
    with pytest.raises(wb.BindingError, match="output 'y' overlaps output 'same'"):
        passing.bind({"x": row(A)}, {"y": y, "same": y[...]})


def test_sizes_that_depend_on_data_cannot_be_bound():
    b = wb.Builder()
    x, to = b.input("x", (4,)), b.input("to", (2,), "int64")
    inputs = {"x": np.ones(4, np.float32), "to": np.int64([2, 2])}
    with pytest.raises(wb.BindingError, match=r"output 'y' .* size that depends on the data"):
        b.build(b.op("NonZero", x).named("y")).compile().bind(inputs, {"y": np.zeros((1, 4), np.int64)})
    with pytest.raises(wb.BindingError, match="input 'to' decides the sizes"):
        b.build(b.reshape(x, to).named("z")).compile().bind(inputs, {"z": row(shape=(2, 2))})


class Exporter:
    """Offers DLPack and nothing else, as a framework's tensor does."""

    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


class OldExporter(Exporter):
    def __dlpack__(self, stream=None):
        return self._array.__dlpack__()


class DeviceExporter(Exporter):
    def __dlpack__(self, **options):
        raise BufferError("it is on a device")


def test_dlpack_is_not_copied(session):
    x, y = row(A), row()
    for kind in (Exporter, OldExporter):
        y[...] = 0
        call = session.bind({"x": kind(x)}, {"y": Exporter(y)}, False, False)
        call.run()
        assert y.ravel().tolist() == A_SQUARED
        assert in_place(call, x, y) == (True, True)
    with pytest.raises(wb.BindingError, match=r"input 'x' .* DLPack.*it is on a device"):
        session.bind({"x": DeviceExporter(x)}, {"y": y})


@pytest.mark.parametrize(
    "make",
    [
        lambda: bytearray(16),
        lambda: mmap.mmap(-1, 16),
        lambda: array.array("f", [0] * 4),
        lambda: memoryview(bytearray(16)).cast("f", ROW),
        lambda: (ctypes.c_float * 4)(),
    ],
    ids=["bytearray", "mmap", "array", "memoryview", "ctypes"],
)
def test_the_buffer_protocol_is_not_copied(session, make):
    source, target = make(), make()
    x, y = np.frombuffer(source, np.float32), np.frombuffer(target, np.float32)
    x[:] = A
    call = session.bind({"x": source}, {"y": target}, False, False)
    call.run()
    assert y.tolist() == A_SQUARED
    assert in_place(call, x, y) == (True, True)


def test_a_bound_run_makes_no_tensor_on_the_side():
    x, y = np.full(1 << 20, 3, np.float32), np.zeros(1 << 20, np.float32)
    session = compiled(squaring(x.shape), "cpu")
    tracemalloc.start()
    session.bind({"x": x}, {"y": y}, False, False).run()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (y == 9).all()
    assert peak < x.nbytes / 20


def test_calls_of_several_shapes_take_turns(backend):
    session = squaring((None,)).compile(backends=[backend])
    pairs = [(np.arange(size, dtype=np.float32), np.zeros(size, np.float32)) for size in range(12)]
    calls = [session.bind({"x": x}, {"y": y}, False, False) for x, y in pairs]  # more than the plans that are kept
    for call in reversed(calls):
        call.run()
    assert [y.tolist() for _, y in pairs] == [[at * at for at in range(size)] for size in range(12)]


def _run_after_letting_go(backend, copy, keep_running):
    size = 1 << 18  # whole pages, and enough for a second thread
    session = squaring((size,)).compile(backends=[backend], threads=2)
    x, y = guarded((size,), np.float32), guarded((size,), np.float32)
    x[:] = 3
    call = session.bind({"x": x}, {"y": y}, copy, copy)
    call.run()
    assert (y == 9).all()
    for each in (x, y):
        forbid(each.ctypes.data, each.nbytes)
    if keep_running:
        call.run()
    del call
    other = np.full(size, 2, np.float32)
    for way in (True, False):
        again = session.bind({"x": other}, {"y": np.zeros_like(other)}, way, way)
        again.profile(runs=2)
        assert (again.run()[0] == 4).all()
    assert (session.run(other)[0] == 4).all()
    session.close()


def _exit_code(*arguments):
    def child():
        import faulthandler
        import resource

        faulthandler.disable()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        _run_after_letting_go(*arguments)

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    return process.exitcode


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("copy", [False, True])
@needs_fork
def test_a_buffer_that_was_let_go_is_never_touched(session, backend, copy):
    """Its pages are made inaccessible. The second child shows that touching them would be noticed."""
    assert _exit_code(backend, copy, False) == 0
    assert _exit_code(backend, copy, True) < 0


def test_session_buffers(session):
    x, y = session.buffer("x", "write"), session.buffer("y", "read")
    call = session.bind({"x": x}, {"y": y}, False, False)
    with x.map() as source:
        source.flat = A
        with pytest.raises(wb.BindingError, match="'x' is mapped"):
            call.run()
        with pytest.raises(wb.BindingError, match="already mapped"), x.map():
            pass
    with pytest.raises(ValueError, match="read-only"):
        source[...] = 0
    call.run()
    with y.map() as result:
        assert result.ravel().tolist() == A_SQUARED
        assert not result.flags.writeable
        assert in_place(call, source, result) == (True, True)
        with pytest.raises(wb.BindingError, match="'y' is mapped"):
            call.profile()
    assert syncs_and_copies(call) == (1, 0)


def test_a_buffer_is_unmapped_by_an_exception(session):
    x = session.buffer("x", "both")
    with pytest.raises(ZeroDivisionError), x.map() as source:
        source[...] = 3
        _ = 1 / 0
    assert session.bind({"x": x}, {"y": row()}).run()[0].ravel().tolist() == [9] * 4


def test_a_buffer_of_the_wrong_access_or_name_is_refused(session):
    with pytest.raises(wb.BindingError, match="input 'x' cannot use a buffer whose access is 'read'"):
        session.bind({"x": session.buffer("x", "read")}, {"y": row()})
    with pytest.raises(wb.BindingError, match="output 'y' cannot use a buffer whose access is 'write'"):
        session.bind({"x": row()}, {"y": session.buffer("y", "write")})
    with pytest.raises(wb.BindingError, match="access must be one of"):
        session.buffer("x", "rw")
    with pytest.raises(wb.InputError, match="no input or output 'z'"):
        session.buffer("z", "read")


@pytest.mark.slow
def test_closing_frees_memory_and_ends_every_use(backend):
    b = wb.Builder()
    model = b.build(b.softmax(b.softmax(b.input("x", ROW))).named("y"))
    with compiled(model, backend) as session:
        x, buffer = row(A), session.buffer("y", "read")
        call = session.bind({"x": x}, {"y": buffer})
        call.run()
        memory = [weakref.ref(each.base) for each in (x, buffer._memory(), session._runner._arena._block)]
        del x
    gc.collect()
    assert [each() for each in memory] == [None] * 3
    session.close()
    for use in (
        call.run,
        call.profile,
        lambda: buffer.map().__enter__(),
        lambda: session.run(row()),
        lambda: session.run(row(), after=print),
        lambda: session.trace(row()),
        lambda: session.buffer("x", "write"),
        lambda: session.bind({"x": row()}, {"y": row()}),
    ):
        with pytest.raises(wb.WorkbenchError, match="closed"):
            use()


def test_closing_one_of_many_sessions_leaves_the_others(backend):
    model = squaring()
    sessions = [compiled(model, backend) for _ in range(20)]
    calls = [session.bind({"x": row([at] * 4)}, {"y": row()}) for at, session in enumerate(sessions)]
    for session in sessions[::2]:
        session.close()
    assert [call.run()[0].item(0) for call in calls[1::2]] == [at * at for at in range(1, 20, 2)]


def chain(backend, rows, layers):
    """Gives x + 1 early in the run, and the same again after many products with the identity."""
    b = wb.Builder()
    y = early = (b.input("x", (rows, 256)) + 1).named("early")
    identity = b.constant(np.eye(256, dtype=np.float32))
    for _ in range(layers):
        y = b.dense(y, identity)
    return compiled(b.build(early, y.named("late")), backend)


def bind_chain(session, value):
    shape = session.plan.graph.inputs[0].sizes
    outputs = {name: np.zeros(shape, np.float32) for name in ("early", "late")}
    return session.bind({"x": np.full(shape, value, np.float32)}, outputs, False, False), *outputs.values()


def test_threads_that_share_a_session_stay_correct(backend):
    session = chain(backend, 1, 6)

    def work(value):
        call = bind_chain(session, value)[0]
        return {each for _ in range(100) for each in call.run()["late"].ravel().tolist()}

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [{1}, {2}, {3}, {4}]


def test_a_session_runs_from_start_to_end_in_the_middle_of_another(backend):
    """Python is told never to take the GIL from a thread, so the short run can only happen if the long one lets go."""
    long, short = chain(backend, 2048, 30), bind_chain(chain(backend, 8, 1), 5)[0]

    def overlaps():
        call, early, late = bind_chain(long, 1)
        thread = threading.Thread(target=call.run)
        thread.start()
        while thread.is_alive() and not early.item(0):
            thread.join(0.001)
        inside = short.run()["late"].item(0) == 6 and early.item(0) == 2 and not late.any()
        thread.join()
        assert (late == 2).all()
        return inside

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        assert any(overlaps() for _ in range(10))  # on a busy machine, this thread may get no core in time
    finally:
        sys.setswitchinterval(interval)
