"""A session that is closed, run or forked at the worst moment gives the right result or our own error."""

import gc
import signal
import threading
import weakref

import numpy as np
import pytest

import workbench as wb
from tests.graphs import assert_close
from tests.robustness.caps import python
from tests.runtime.test_session import small_model
from tests.systems import needs_fork, signal_in_a_run
from workbench.uninterrupted import uninterrupted


@pytest.fixture(scope="module")
def denoiser():
    return wb.samples.denoiser()


@pytest.fixture
def large(rng):
    return rng.random((1, 3, 700, 900), np.float32)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("when", ["before", "after"])
def test_closing_in_a_callback_ends_the_run(denoiser, threads, when):
    session = denoiser.compile(threads=threads)
    with pytest.raises(wb.WorkbenchError, match="is closed"):
        session.run(np.zeros((1, 3, 300, 400), np.float32), **{when: lambda _: session.close()})
    assert len(session.thread_ids()) == 1


def test_a_callback_may_run_its_session(rng):
    session, x, seen = small_model().compile(), rng.random((1, 3, 8, 8), np.float32), []

    def ask_a_thread(_):
        seen.append(session.run(x)[0])
        other = threading.Thread(target=lambda: seen.append(session.run(x)[0]), daemon=True)
        other.start()
        other.join(120)
        assert not other.is_alive()

    result = session.run(x, after=ask_a_thread)[0]
    assert_close(np.concatenate(seen[:2]), np.concatenate([result, result]))


@pytest.mark.parametrize("threads", [1, 2])
def test_closing_in_a_signal_handler_lets_the_run_end(denoiser, large, threads):
    session = denoiser.compile(threads=threads)
    want, arena = session.run(large)[0], weakref.ref(session._runner._arena._block.base)
    with signal_in_a_run(lambda *_: session.close()):
        np.testing.assert_array_equal(session.run(large)[0], want)
    assert "closed" in repr(session) and arena() is None and len(session.thread_ids()) == 1


@pytest.mark.parametrize("use", ["run", "trace", "profile", "call", "map"])
def test_a_signal_handler_cannot_disturb_the_run_that_it_interrupts(denoiser, large, use):
    session, small, refusals = denoiser.compile(threads=1), np.ones((1, 3, 64, 64), np.float32), []
    name, result = denoiser.inputs[0].name, denoiser.outputs[0].name
    call, buffer = session.bind({name: small}, {result: np.empty_like(small)}), session.buffer(name)
    uses = {"call": lambda _: call.run(), "map": lambda _: buffer.map().__enter__()}
    want = session.run(large)[0]

    def handler(*_):
        with pytest.raises(wb.WorkbenchError, match="in the middle of a run") as refusal:
            (uses.get(use) or getattr(session, use))(small)
        refusals.append(refusal)

    with signal_in_a_run(handler):
        np.testing.assert_array_equal(session.run(large)[0], want)
    assert refusals and session.run(small)[0].shape == small.shape


def test_a_dropped_session_goes_without_the_cycle_collector():
    gc.disable()
    try:
        session = small_model().compile(threads=2)
        session.run(np.ones((1, 3, 64, 64), np.float32))
        alive = weakref.ref(session)
        del session
        assert alive() is None
    finally:
        gc.enable()


class Exporter:
    """Another library's tensor, which can take new memory."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


SIZE = 1 << 20
WRAPPERS = {"itself": lambda x: x, "a view": lambda x: x[:], "a memoryview": memoryview}


@pytest.fixture(scope="module")
def doubler():
    b = wb.Builder()
    return b.build((b.input("x", [SIZE]) * 2).named("y")).compile(threads=1)


@pytest.mark.parametrize("wrap", WRAPPERS)
@pytest.mark.parametrize("name", ["x", "y"])
@pytest.mark.parametrize("size", [4, 2 * SIZE])
def test_a_bound_array_that_was_resized_is_refused(doubler, wrap, name, size):
    arrays = {"x": np.ones(SIZE, np.float32), "y": np.zeros(SIZE, np.float32)}
    call = doubler.bind({"x": WRAPPERS[wrap](arrays["x"])}, {"y": WRAPPERS[wrap](arrays["y"])})
    assert call.run()[0].min() == 2
    arrays[name].resize(size, refcheck=False)
    for use in (call.run, call.profile):
        with pytest.raises(wb.BindingError, match=f"{name!r} was resized"):
            use()


def test_a_bound_tensor_that_took_new_memory_is_refused(doubler):
    x = Exporter(np.ones(SIZE, np.float32))
    call = doubler.bind({"x": x}, {"y": np.zeros(SIZE, np.float32)})
    assert call.run()[0].min() == 2
    x.array = np.ones(SIZE, np.float32)
    with pytest.raises(wb.BindingError, match="'x' was resized or moved"):
        call.run()


@pytest.mark.usefixtures("ctrl_c")
def test_interrupted_work_goes_on_to_its_end():
    interrupted, ended = threading.Event(), threading.Event()

    def work():
        signal.raise_signal(signal.SIGINT)
        assert interrupted.wait(120)
        ended.set()

    with pytest.raises(KeyboardInterrupt):
        uninterrupted(work)
    assert not ended.is_set()
    interrupted.set()
    assert ended.wait(120)


# Each trap springs inside a library, at a moment from which the library itself does not recover.
FIRST_COMPILE = """
import os, signal, sys, threading
import numpy as np
import workbench as wb

signal.alarm(600)
signal.signal(signal.SIGINT, signal.default_int_handler)

def press_ctrl_c():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

def on_import(event, arguments):
    if event == "import" and arguments[0] in traps:
        traps.remove(arguments[0])
        press_ctrl_c()

def interrupted(work):
    try:
        work()
    except KeyboardInterrupt:
        return True

b = wb.Builder()
model, x = b.build(b.softmax(b.input("x", [None, 40]))), np.ones((4, 40), "float32")
traps = {"numba.core.decorators"}
sys.addaudithook(on_import)
assert interrupted(lambda: model.compile(threads=1).run(x))
for thread in threading.enumerate():
    if thread.name == "workbench-preparing":
        thread.join()
session = model.compile(threads=1)

from numba.core import event

class Watcher(event.Listener):
    def on_start(self, _):
        while actions:
            actions.pop()()
    def on_end(self, _):
        pass

event.register("numba:run_pass", Watcher())
actions = [press_ctrl_c]
assert interrupted(lambda: session.run(x))
for thread in threading.enumerate():
    if thread.name == "workbench-preparing":
        thread.join()

compiling = threading.Event()
actions = [compiling.set]
planner = threading.Thread(target=session.run, args=(x,))
planner.start()
assert compiling.wait(300)
if not (child := os.fork()):
    signal.alarm(300)
    os._exit(int(not np.allclose(session.run(x)[0], 0.025)))
assert os.waitpid(child, 0)[1] == 0
print(session.run(x)[0].sum(1), session.plan.steps[0].backend)
"""


@pytest.mark.slow
@needs_fork
def test_ctrl_c_and_a_fork_during_the_first_import_and_compile(tmp_path):
    assert python("-c", FIRST_COMPILE, NUMBA_CACHE_DIR=str(tmp_path)).strip() == "[1. 1. 1. 1.] cpu"
