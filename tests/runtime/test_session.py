import gc
import multiprocessing
import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import numpy as np
import pytest

import workbench as wb
from tests.graphs import assert_close
from tests.systems import needs_fork, signal_in_a_run
from workbench import machine


def small_model(shape=(None, 3, None, None)):
    rng, b = np.random.default_rng(0), wb.Builder("small")
    x = b.input("image", shape)
    y = b.conv(x, rng.standard_normal((20, 3, 3, 3), np.float32), name="conv")
    y = b.relu(b.batch_norm(y, *np.abs(rng.standard_normal((4, 20), np.float32)), name="norm"), name="relu")
    y = b.conv(y, rng.standard_normal((70, 20, 1, 1), np.float32), name="widen")
    return b.build(b.flatten(b.global_average_pool(y, name="pool"), name="flat"))


@pytest.fixture(scope="module")
def model():
    return small_model()


@pytest.fixture
def x(rng):
    return rng.standard_normal((1, 3, 40, 48), np.float32)


def helpers():
    return sum(thread.name.startswith("workbench-") for thread in threading.enumerate())


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, workbench; print(*{'numba', 'onnx', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_every_source_node_is_accounted_for(model, x):
    session = model.compile(shapes={"image": x.shape}, outputs=["flat"])
    assert {step.backend for step in session.plan.steps} == {"cpu"}
    assert session.plan.steps[0].origin[:3] == ("conv", "norm", "relu")
    assert session.plan.fates == dict.fromkeys(["conv", "norm", "relu", "widen", "pool"], "step") | {"flat": "aliased"}
    assert model.compile(shapes={"image": x.shape}, outputs=["relu"]).plan.fates["widen"] == "dead"


def test_shape_arithmetic_is_folded():
    b = wb.Builder()
    x = b.input("x", (None, 4))
    session = b.build(b.reshape(b.relu(x), b.op("Shape", x, name="shape"))).compile(shapes={"x": (2, 4)})
    assert session.plan.fates["shape"] == "folded"


def test_plans_follow_the_shapes_and_share_packed_weights(model, rng):
    session, reference, weights = model.compile(), model.compile(backends=["reference"]), []
    with pytest.raises(wb.InputError, match="sizes are open"):
        _ = session.plan
    for shape in [(1, 3, 30, 30), (2, 3, 31, 34), (1, 3, 30, 30)]:
        x = rng.standard_normal(shape, np.float32)
        assert_close(session.run(x)[0], reference.run(x)[0])
        weights.append({id(view.buffer.array) for step in session.plan.steps for view in step.reads} - {id(None)})
    assert weights[0] == weights[1] == weights[2] != set()


def test_buffers_that_live_together_do_not_overlap_and_others_are_reused(model, x):
    plan = model.compile(shapes={"image": x.shape}, backends=["reference"]).plan
    for a, b in combinations(plan.buffers, 2):
        together = a.first_step <= b.last_step and b.first_step <= a.last_step
        assert not (together and a.offset < b.offset + b.nbytes and b.offset < a.offset + a.nbytes)
    assert max(plan.live_bytes()) <= plan.arena_bytes < sum(buffer.nbytes for buffer in plan.buffers)


def test_results_belong_to_the_caller(model, x):
    session = model.compile()
    first = session.run(x)
    kept = first[0].copy()
    session.run(x + 1)
    np.testing.assert_array_equal(first["flat"], kept)
    assert [y.shape for y in first] == [(1, 70)]


def test_a_declined_node_goes_to_the_next_backend_with_the_reason():
    b = wb.Builder()
    model = b.build(b.relu(b.op("Atan", b.input("x", (5,)), name="angle")))
    first, second = model.compile().plan.steps
    assert (first.backend, second.backend) == ("reference", "cpu")
    assert first.notes == ("cpu declined: there is no kernel for Atan",)
    with pytest.raises(wb.UnsupportedError, match=r"Atan.*'angle'"):
        model.compile(backends=["cpu"])


def test_results_whose_size_depends_on_the_data():
    b = wb.Builder()
    x = b.input("x", (4,))
    kept = b.op("Gather", x, b.reshape(b.op("NonZero", b.relu(x)), [-1]))
    session = b.build(kept, b.sum(kept) * 2).compile()
    assert [y.tolist() for y in session.run(np.float32([1, -2, 3, 0]))] == [[1, 3], 8]
    assert [y.tolist() for y in session.run(np.float32([-1, -2, -3, 0]))] == [[], 0]


def test_an_input_that_is_a_shape_gets_a_plan_for_each_value():
    b = wb.Builder()
    session = b.build(b.relu(b.reshape(b.input("x", (6,)), b.input("to", (2,), "int64")))).compile(backends=["cpu"])
    assert [session.run({"x": np.ones(6), "to": to})[0].shape for to in ([2, 3], [6, -1])] == [(2, 3), (6, 1)]


def test_trace_gives_tensors_that_were_fused_away(model, x):
    session = model.compile()
    got, want = session.trace(x), model.compile(backends=["reference"]).trace(x)
    assert list(got) == ["image", "conv", "norm", "relu", "widen", "pool", "flat"]
    for name in got:
        assert_close(got[name], want[name])
    assert got["norm"].min() < 0 == got["relu"].min()
    assert_close(session.trace(x, ["norm"])["norm"], want["norm"])
    with pytest.raises(wb.InputError, match="no tensor 'nrom'"):
        session.trace(x, ["nrom"])


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_callbacks_see_each_node_in_turn(model, x, backend):
    session, seen = model.compile(backends=[backend]), []
    want = session.trace(x)

    def note(node):
        seen.append((node.name, node.op_type, bool(node.outputs)))
        for name, array in {**node.inputs, **node.outputs}.items():
            assert not array.flags.writeable
            if name in want:
                assert_close(array, want[name])

    assert_close(session.run(x, before=note, after=note)[0], want["flat"])
    assert seen == [(node.name, node.op_type, ran) for node in model.source.nodes for ran in (False, True)]


def test_profile_events_nest(model, x):
    session = model.compile(threads=2)
    events = session.profile(x, runs=3).events
    kernels = [event for event in events if event.kind == "kernel"]
    assert [(e.run, e.step) for e in kernels] == [(run, step) for run in range(3) for step in session.plan.steps]
    assert {event.parent for event in events if event.kind == "work"} == set(kernels)
    for event in (event for event in events if event.parent):
        parent = event.parent
        assert (
            parent.start_ns
            <= event.start_ns
            <= event.start_ns + event.duration_ns
            <= parent.start_ns + parent.duration_ns
        )


def test_a_second_thread_really_works(model, rng):
    profile = model.compile(threads=2).profile(rng.standard_normal((4, 3, 256, 256), np.float32), runs=20)
    assert {event.lane for event in profile.events if event.kind == "work"} == {0, 1}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (
            np.zeros((1, 8, 9, 3), np.float32),
            r"needs float32\[1,3,8,9\] but got float32\[1,8,9,3\].\n.*transpose\(0, 3, 1, 2\)",
        ),
        (np.zeros((3, 8, 9), np.float32), r"batch axis.*x\[None\]"),
        (np.zeros((1, 3, 8, 9), np.uint8), "If these are pixels, scale them"),
        ("parrot.jpg", "wb.Pipeline"),
        ({"imgae": 0}, "no input 'imgae'. Did you mean 'image'"),
        ({}, "no value was given for 'image'"),
    ],
)
def test_a_wrong_input_says_what_to_do(given, message):
    with pytest.raises(wb.InputError, match=message):
        small_model((1, 3, 8, 9)).compile().run(given)


def test_awkward_arrays_give_the_right_answer(model, x):
    session, frozen = model.compile(), x.copy()
    frozen.flags.writeable = False
    for awkward in (
        np.asfortranarray(x),
        x.repeat(2, 3)[..., ::2],
        x.astype(">f4"),
        x.astype("f8"),
        frozen,
        x.tolist(),
    ):
        np.testing.assert_array_equal(session.run(awkward)[0], session.run(x)[0])


def test_sizes_that_cannot_work_are_refused(model):
    with pytest.raises(wb.InputError, match=r"cannot take 'image'.*node 'conv'"):
        model.compile(shapes={"image": (1, 3, 2, 2)})
    with pytest.raises(wb.InputError, match="GB of memory"):
        model.compile(shapes={"image": (1, 3, 10**6, 10**6)})


def test_closing_frees_the_threads(model, rng):
    gc.collect()
    before, x = helpers(), rng.standard_normal((1, 3, 200, 200), np.float32)
    with model.compile(threads=3) as session:
        session.run(x)
        assert helpers() == before + 2
    assert helpers() == before
    with pytest.raises(wb.WorkbenchError, match="closed"):
        session.run(x)
    model.compile(threads=3).run(x)
    gc.collect()
    assert helpers() == before


@pytest.mark.parametrize("shared", [True, False])
def test_eight_threads(model, rng, shared):
    one, reference = model.compile(threads=2), model.compile(backends=["reference"])
    inputs = [rng.standard_normal((1, 3, 60 + i, 64), np.float32) for i in range(8)]

    def work(x):
        session = one if shared else model.compile(threads=2)
        return [session.run(x)[0] for _ in range(10)]

    with ThreadPoolExecutor(8) as pool:
        for x, results in zip(inputs, pool.map(work, inputs), strict=True):
            assert_close(np.stack(results), np.stack([reference.run(x)[0]] * 10))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@needs_fork
def test_a_forked_child_can_use_the_session(model, rng):
    session, x = model.compile(threads=2), rng.standard_normal((1, 3, 200, 200), np.float32)
    want = session.run(x)[0]
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_close(session.run(x)[0], want), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_an_interrupt_ends_a_run_early_and_the_session_goes_on(rng):
    b = wb.Builder()
    y = b.input("x", (None, 512))
    weights = b.constant(np.eye(512, dtype=np.float32))
    for _ in range(400):
        y = b.dense(y, weights)
    session, x = b.build(y).compile(threads=2), rng.standard_normal((40_000, 512), np.float32)  # 8 TFLOP
    result = np.zeros_like(x)
    call = session.bind({"x": x}, {y.name: result})
    with pytest.raises(KeyboardInterrupt), signal_in_a_run(signal.default_int_handler):
        call.run()
    time.sleep(0.05)
    assert not result.any()
    np.testing.assert_array_equal(session.run(x[:3])[0], x[:3])


@pytest.mark.parametrize(
    ("files", "threads"),
    [
        ({"cpu.max": "max 100000"}, 8),
        ({"cpu.max": "250000 100000"}, 2),
        ({"cpu.max": "50000 100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_default_threads_follow_the_quota(tmp_path, monkeypatch, files, threads):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(machine, "CGROUP", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(8)), raising=False)
    assert machine.available_threads() == threads


def test_a_thread_count_may_be_a_numpy_integer(model):
    assert repr(model.compile(backends=["reference"], threads=np.int64(2))).endswith("2 threads>")


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda session, x: session.run(x)["scores"], "no output 'scores'; the outputs are .'flat'."),
        (lambda session, x: session.profile(x, runs=2.5), "a whole number, not 2.5"),
        (lambda session, x: session.profile(x, runs=1).by_node().to_csv("absent/x.csv"), "cannot write 'absent.*csv'"),
        (lambda session, x: session.bind({"image": x}, {}, copy_inputs="never"), "copy_inputs must be True"),
        (lambda session, x: pickle.dumps(session), "send the model or a pipeline"),
    ],
)
def test_a_mistaken_call_is_explained(model, x, mistake, words):
    with pytest.raises(wb.WorkbenchError, match=words):
        mistake(model.compile(backends=["reference"]), x)
