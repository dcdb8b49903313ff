"""Tracing, profiling and interrupting what runs inside branches and loops."""

import signal
import threading

import numpy as np
import pytest

import workbench as wb
from tests.control.cases import CASES
from tests.formats.onnx.oracle import assert_same, load, model_of


def session_of(name, **options):
    model, feeds = CASES[name]
    return load(model).compile(**options), feeds


def test_a_tensor_in_a_loop_is_stacked_over_the_turns():
    session, (three, none, *_) = session_of("a loop over (n, go)")
    x = three["x"]
    traced = session.trace(three, ["before", "after", "i", "y"])
    assert_same(
        list(traced.values()), [np.stack([x, 2 * x, 3 * x]), np.stack([2 * x, 3 * x, 4 * x]), np.arange(3), 4 * x]
    )
    assert session.trace(none, "after") == {"after": None}


def test_a_tensor_whose_shape_changes_is_a_list():
    session, feeds = session_of("a loop that reads a growing tensor")
    assert [each.shape for each in session.trace(feeds[0], "more")["more"]] == [(2, 3), (3, 3), (4, 3)]


def test_a_tensor_in_a_branch_is_there_only_if_the_branch_ran():
    session, (yes, no) = session_of("branches of different sizes between convolutions")
    assert session.trace(no, ["k"]) == {"k": None}
    assert {"k", "t"} & session.trace(no).keys() == set()
    traced = session.trace(yes)
    assert "e" not in traced
    assert traced["k"].min() < 0
    assert_same([np.maximum(traced["k"], 0)], [traced["s"]])


def test_a_branch_in_two_loops_has_one_layer_for_each_time_that_it_ran():
    session, feeds = session_of("a branch in a loop in a loop")
    traced = session.trace({**feeds[0], "n": np.array(4)}, ["j", "u", "v"])
    assert traced["j"].tolist() == [0, 0, 1, 0, 1, 2]
    assert (traced["u"].shape, traced["v"].shape) == ((2, 3), (4, 3))


def test_another_runtime_says_that_it_cannot_trace_inside():
    session, feeds = session_of("a loop over (n, go)", runtime="onnxruntime")
    assert "y" in session.trace(feeds[0])
    with pytest.raises(wb.InputError, match="inside a branch or a loop"):
        session.trace(feeds[0], "after")


@pytest.fixture(params=["live", "saved"])
def profile(request, tmp_path):
    session, feeds = session_of("a branch in a loop in a loop")
    profile = session.profile({**feeds[0], "n": np.array(4)}, runs=3)
    profile.save(tmp_path / "p.json")
    return profile if request.param == "live" else wb.Profile.load(tmp_path / "p.json")


def test_steps_show_under_their_own_nodes_with_their_turns_summed(profile):
    def path(event):
        return [] if event.kind == "run" else [*path(event.parent), profile.outline.op_types[event.name]]

    kernels = [event for event in profile.events if event.kind == "kernel" and event.run == 1]
    turns = {" ".join(path(event)): event.step.turns for event in kernels}
    assert turns.items() >= {"Loop Loop Loop": 4, "Loop Loop If If": 6, "Loop Loop If Add": 2}.items()
    assert turns["Loop Loop If Tanh"] == 4
    assert [step.index for step in profile.steps] == list(range(len(profile.steps)))


def test_no_time_is_counted_twice(profile):
    for body in (event for event in profile.events if event.kind == "body"):
        inside = [event for event in profile.events if event.parent is body]
        assert sum(event.duration_ns for event in inside) == body.duration_ns
    for run, wall_ns in enumerate(profile.run_ns):
        assert sum(times[run] for share in profile.shares for times in share.series) == wall_ns


def test_the_multiplications_of_all_turns_are_counted():
    session, feeds = session_of("a loop that swaps two values and hands on its weights")
    rows = session.profile({**feeds[0], "n": np.array(5000)}, runs=1).by_type().rows
    assert [row["macs"] for row in rows if row["type"] == "MatMul"] == [5000 * 2 * 4 * 4]


@pytest.mark.usefixtures("ctrl_c")
@pytest.mark.parametrize(("backends", "turns"), [(["cpu"], 10**9), (["reference"], 10**7)])
def test_ctrl_c_stops_a_loop_and_the_session_still_works(backends, turns):
    """Either would take minutes, and then fail the test."""
    body = """y = Loop("", go, x) <
        body = g (int64 i, bool c, float[2] a) => (bool d, float[2] b) { d = Less(i, n) b = Neg(a) }>"""
    session = load(model_of("(int64 n, float[2] x) => (y)", body, go=np.array(True))).compile(backends=backends)
    x = np.float32([1, 2])
    timer = threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        session.run({"n": np.array(turns), "x": x})
    timer.join()
    assert_same(session.run({"n": np.array(2), "x": x}), [-x])


def test_a_gradient_through_a_loop_is_refused_by_name():
    session, feeds = session_of("a loop that swaps two values and hands on its weights")
    with pytest.raises(wb.UnsupportedError, match=r"Loop \(it has no rule\): 'Loop_0'"):
        session.gradients(feeds[0], 0, 0, ["x"])
