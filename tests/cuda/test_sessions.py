"""Sessions on the device: borders with the host, profiles, binding and the life cycle."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import workbench as wb
from tests.cuda.devices import OnDevice, WithDLPack, device  # noqa: F401
from tests.graphs import Sketch, assert_close, meaning
from workbench import ops
from workbench.runtime.profile import Profile
from workbench.views.profile.lanes import timeline_of

pytestmark = [pytest.mark.hardware, pytest.mark.usefixtures("device")]
X = np.arange(-4, 8, dtype=np.float32).reshape(3, 4)


def squaring(shape=X.shape):
    b = wb.Builder()
    x = b.input("x", shape)
    return b.build(b.op("Mul", x, x).named("y")).compile(backends=["cuda", "cpu"])


def kernels(plan):
    return [step.kernel for step in plan.steps]


def split_in_three():
    s = Sketch()
    x = s.input(3, 4)
    middle = s.add(ops.Sin(), s.add(ops.Transpose((1, 0)), s.add(ops.Relu(), x)))
    y = s.add(ops.Add(), s.add(ops.Transpose((1, 0)), middle), x)
    return s, y, s.session(y, backends=["cuda", "cpu", "reference"], threads=2)


@pytest.mark.slow
def test_the_digit_sample_from_end_to_end():
    model, digits = wb.samples.digit_classifier(), wb.samples.digits()
    x = (digits.images[3:4, None] / 255).astype(np.float32)
    session = model.compile(backends=["cuda"])
    (scores,) = session.run(x)
    assert scores.argmax() == digits.labels[3]
    np.testing.assert_allclose(scores, model.compile(backends=["reference"]).run(x)[0], rtol=1e-4)
    assert [step.kernel for step in session.plan.steps if step.is_transfer] == ["to_device", "to_host"]


def test_a_plan_split_over_backends_transfers_only_at_the_borders():
    s, y, session = split_in_three()
    assert_close(session.run(s.feed)[0], meaning(s.graph(y), s.feed)[0])
    assert kernels(session.plan) == [
        "to_device",
        "elementwise",
        "to_host",
        "Sin",
        "to_device",
        "elementwise",
        "to_host",
    ]
    assert "cuda declined: there is no kernel for Sin" in session.plan.steps[3].notes


def test_the_cpu_takes_what_is_declined_and_what_only_rearranges_its_results():
    s = Sketch()
    rows = s.add(ops.Gather(0), s.add(ops.Neg(), s.input(5, 4)), s.given(np.array([4, 0])))
    y = s.add(ops.Concat(0), rows, rows)
    session = s.session(y, backends=["cuda", "cpu"])
    assert_close(session.run(s.feed)[0], meaning(s.graph(y), s.feed)[0])
    assert [step.backend for step in session.plan.steps] == ["cuda", "cuda", "cuda", "cpu", "cpu"]


def test_the_profile_has_the_device_in_a_lane_of_its_own(tmp_path):
    s, _, session = split_in_three()
    profile = session.profile(s.feed, runs=2)
    events = [event for event in profile.events if event.run == 1 and event.step and event.kind != "work"]
    assert [(event.kind, event.lane) for event in events] == [
        ("copy", -1), ("kernel", -1), ("copy", -1), ("kernel", 0), ("copy", -1), ("kernel", -1), ("copy", -1),
    ]  # fmt: skip
    ends = [(event.start_ns, event.start_ns + event.duration_ns) for event in (profile.runs[1], *events)]
    times = [ends[0][0], *(time for pair in ends[1:] for time in pair), ends[0][1]]
    assert times == sorted(times)
    assert all(sum(times) > 0 for times in profile.step_ns().values())
    lanes = {lane.title: lane.slices for lane in timeline_of([profile]).lanes}
    assert list(lanes) == ["Steps", "thread 0", "thread 1", "GPU"]
    assert len(lanes["GPU"]) == 6
    assert "(copy)" in {share.op_type for share in profile.shares if share.steps}
    profile.save(tmp_path / "profile.json")
    assert Profile.load(tmp_path / "profile.json").report() == profile.report()
    profile.save(tmp_path / "profile.trace.json")
    records = json.loads((tmp_path / "profile.trace.json").read_text())["traceEvents"]
    (track,) = (record["tid"] for record in records if record["args"].get("name") == "GPU")
    assert sum(record["tid"] == track and record["ph"] == "X" for record in records) == 12
    for thing in (profile, session.plan):
        wb.show(thing).save(tmp_path / "view.svg")
    assert "on the GPU" in (tmp_path / "view.svg").read_text()


def test_tracing_and_callbacks_that_use_the_session():
    s, y, session = split_in_three()
    traced, seen = session.trace(s.feed), {}

    def after(node):
        seen.update({name: array.copy() for name, array in node.outputs.items()})
        session.run({"x0": X})

    assert_close(session.run(s.feed, after=after)[0], traced[y.name])
    for name, array in seen.items():
        assert_close(array, traced[name])
        assert_close(array, meaning(s.graph(s.tensors[name]), s.feed)[0])
    assert len(seen) == 5


def test_shapes_that_grow_and_threads_that_share():
    session = squaring((None, 4))
    call = session.bind({"x": X}, {"y": np.empty_like(X)})
    inputs = [np.tile(X, (count, 1))[:, ::-1] for count in (1, 9, 2, 0)]
    with ThreadPoolExecutor(2) as pool:
        for x, result in zip(inputs, pool.map(session.run, inputs), strict=True):
            assert_close(result[0], x * x)
    assert_close(call.run()[0], X * X)


def test_an_upload_in_pieces(monkeypatch):
    monkeypatch.setattr("workbench.backends.cuda.executor.segment.PIECE_BYTES", 20)
    assert_close(squaring().run(X)[0], X * X)


@pytest.mark.parametrize("protocol", [lambda array: array, WithDLPack], ids=["interface", "dlpack"])
def test_device_arrays_are_used_where_they_lie(device, protocol):  # noqa: F811
    session = squaring()
    for values in (X, X + 1):  # one plan, at two sets of addresses
        x, y = OnDevice(device, values), OnDevice(device, 0 * X)
        call = session.bind({"x": protocol(x)}, {"y": (given := protocol(y))}, False, False)
        assert call.run()[0] is given
        assert_close(y.whole(), values * values)
    profile = call.profile(runs=1)
    assert kernels(profile.plan) == ["elementwise"]
    assert [event.kind for event in profile.events] == ["run", "kernel", "sync"]


@pytest.mark.parametrize(
    ("part", "cause"),
    [
        (lambda array: array.reshape(4, 6)[::-1, 1::2].T, "strided"),
        (lambda array: array[1:13].reshape(3, 4), "4 past a multiple of 16"),
    ],
)
def test_awkward_device_arrays_are_copied_on_the_device(device, part, cause):  # noqa: F811
    session, whole = squaring(), np.arange(24, dtype=np.float32)
    x, y = OnDevice(device, whole, part), OnDevice(device, -whole, part)
    with pytest.raises(wb.BindingError, match=f"input 'x' cannot be used without a copy.*{cause}"):
        session.bind({"x": x}, {"y": y}, copy_inputs=False)
    call, want = session.bind({"x": WithDLPack(x)}, {"y": y}), -whole
    part(want)[...] = part(whole) ** 2
    assert kernels(call.profile(runs=1).plan) == ["copy", "elementwise", "copy"]
    assert_close(y.whole(), want)


def test_one_device_array_as_input_and_output(device):  # noqa: F811
    session, both = squaring(), OnDevice(device, X)
    with pytest.raises(wb.BindingError, match="overlaps"):
        session.bind({"x": both}, {"y": both}, copy_inputs=False)
    session.bind({"x": both}, {"y": both}).run()
    assert_close(both.whole(), X * X)


def test_device_arrays_for_nodes_on_the_host_and_for_inputs_passed_through(device):  # noqa: F811
    s = Sketch()
    x, numbers = s.given(X), s.given(np.arange(3, dtype=np.uint8))
    outputs = s.add(ops.Sin(), x), s.add(ops.Add(), numbers, numbers), x, numbers
    session = s.session(*outputs, backends=["cuda", "reference"])
    inputs, wanted = (
        {name: OnDevice(device, array) for name, array in s.feed.items()},
        meaning(s.graph(*outputs), s.feed),
    )
    for on_device in (True, False):
        results = {y.name: np.zeros(y.sizes, y.dtype) for y in outputs}
        results = {name: OnDevice(device, array) if on_device else array for name, array in results.items()}
        for got, want in zip(session.bind(inputs, results).run(), wanted, strict=True):
            assert_close(got.whole() if on_device else got, want)
    with pytest.raises(wb.BindingError, match="it is on the GPU and its kernels run on the host"):
        session.bind(inputs, results, copy_inputs=False)


def test_buffers_that_cannot_be_bound(device):  # noqa: F811
    session, x = squaring(), OnDevice(device, X)
    for inputs, outputs, message in [
        (X, x, "input 'x' cannot be used without a copy, as it is on the host"),
        (x, X.copy(), "output 'y' cannot be used without a copy, as it is on the host"),
        (OnDevice(device, X.astype(np.float64)), x, r"needs float32\[3,4\] but the buffer is float64"),
        (x, OnDevice(device, X, read_only=True), "read-only"),
    ]:
        with pytest.raises(wb.BindingError, match=message):
            session.bind({"x": inputs}, {"y": outputs}, False, False)
    s = Sketch()
    with pytest.raises(wb.BindingError, match="is on a GPU, and this session has none"):
        s.session(s.add(ops.Neg(), s.given(X)), backends=["reference"]).bind({"x0": x}, {"n0": X.copy()})


def test_session_buffers_map_and_unmap_until_the_session_closes():
    with squaring() as session:
        x, y = session.buffer("x", "write"), session.buffer("y", "read")
        call = session.bind({"x": x}, {"y": y}, False, False)
        for values in (0 * X, X):
            with x.map() as array:
                array += values
            assert call.run()[0] is y
            with y.map() as array:
                assert_close(array, values * values)
        assert kernels(call.profile(runs=1).plan) == ["elementwise"]
        borrower = squaring().bind({"x": x}, {"y": X.copy()})
    for use in (call.run, borrower.run, lambda: y.map().__enter__(), lambda: session.run(X)):
        with pytest.raises(wb.WorkbenchError, match="closed"):
            use()
