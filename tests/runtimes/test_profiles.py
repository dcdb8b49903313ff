"""Another runtime's kernels lie on the author's nodes, and none is lost."""

import json
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest

import workbench as wb
from tests.runtimes.networks import RUNTIMES, convolutional, feed_forward, normal
from workbench.runtime.others.engine import Call, TimedRun
from workbench.runtime.others.open_vino import _Request, times_from_means
from workbench.runtime.others.profiles import share_out_wait
from workbench.runtime.profile.tables import side_by_side
from workbench.views.graph.subjects import ModelSubject
from workbench.views.profile.lanes import timeline_of
from workbench.views.profile.roofline import roofline_scene
from workbench.views.svg import to_svg

each_runtime = pytest.mark.parametrize("runtime", RUNTIMES)
X = normal(1, 16, 16, 16)
MS = 1_000_000


def layers(profile):
    return {row["name"]: (row["type"], row["macs"], set(row["nodes"])) for row in profile.by_node() if row["macs"]}


def recorded(path, x, runs=2):
    """ONNX Runtime's own trace of a file."""
    options = onnxruntime.SessionOptions()
    options.enable_profiling = True
    options.intra_op_num_threads = 2
    options.profile_file_prefix = str(path.with_suffix(""))
    session = onnxruntime.InferenceSession(path, options)
    for _ in range(runs):
        session.run(None, {session.get_inputs()[0].name: x})
    return session.end_profiling()


@each_runtime
def test_fused_and_renamed_kernels_are_traced_back(runtime):
    profile = convolutional().compile(runtime=runtime, threads=1).profile(X, runs=2)
    found = layers(profile)
    assert found["stem"] == ("Conv", 16 * 16 * 32 * 16 * 9, {"stem", "norm", "act"})
    assert found["branch"][:2] == ("Conv", 16 * 16 * 32 * 32)
    assert {name for step in profile.steps for name in step.origin} == {"stem", "norm", "act", "branch", "join", "head"}
    assert "(unplaced)" not in profile.by_type().column("type")
    assert profile.by_node().total["mean_ns"] == pytest.approx(np.mean(profile.run_ns))


@each_runtime
def test_kernels_with_made_up_names_go_to_the_right_one_of_two_like_blocks(runtime):
    profile = feed_forward().compile(runtime=runtime, threads=1).profile(normal(1, 24, 32), runs=1)
    blocks = [step.name[0] for step in profile.steps]
    assert blocks == sorted(blocks) and set(blocks) == {"a", "b"}
    norms = [
        step.name for step in profile.steps if step.kernel in ("MVN", "LayerNormalization", "SkipLayerNormalization")
    ]
    assert norms == ["a/norm", "b/norm"]
    assert {"a/product", "a/bias"} <= layers(profile)["a/product"][2]


def test_openvinos_kernels_are_kept_when_they_take_under_a_microsecond(monkeypatch):
    monkeypatch.setattr(_Request, "mean_times_us", lambda request: {})  # all are too quick for its clock
    profile = feed_forward().compile(runtime="openvino", threads=1).profile(normal(1, 24, 32), runs=1)
    assert [step.name for step in profile.steps if step.kernel == "MVN"] == ["a/norm", "b/norm"]
    assert [step.name for step in profile.steps if step.kernel == "FullyConnected"] == ["a/product", "b/product"]
    assert not {"Input", "Output", "Const", "Transpose"} & {step.kernel for step in profile.steps}
    assert not any(row.get("flops") for row in profile.by_node())
    assert "a/product" in profile.explain()
    assert "took long enough to be timed" in to_svg(roofline_scene([profile], 900))


@each_runtime
def test_the_time_outside_kernels_has_a_bar_with_a_name(runtime):
    profile = convolutional().compile(runtime=runtime, threads=1).profile(X, runs=1)
    run, *kernels = profile.events
    last_ns = max(event.start_ns + event.duration_ns for event in kernels) - run.start_ns
    longer = replace(run, duration_ns=3 * last_ns)
    events = (longer, *(replace(event, parent=longer) for event in kernels))
    timeline = timeline_of([replace(profile, events=events)])
    bar = timeline.lanes[0].slices[-1]
    assert (bar.start_ns, bar.duration_ns) == (last_ns, 2 * last_ns)
    assert timeline.items[bar.item].kind == "outside kernels" and "outside kernels" in timeline.legend


@each_runtime
def test_a_quantized_layers_time_is_the_layers(runtime):
    model = wb.quantize(convolutional(), [X], progress=False)
    profile = model.compile(runtime=runtime, threads=1).profile(X, runs=1)
    assert {name: kind for name, (kind, _, _) in layers(profile).items()} == {"stem": "Conv", "branch": "Conv"}
    assert all(step.macs for step in profile.steps if "Conv" in step.kernel and step.kernel != "Convert")


@pytest.mark.parametrize("is_quantized", [False, True])
def test_two_runtimes_compare_node_by_node(is_quantized):
    model = wb.quantize(convolutional(), [X], progress=False) if is_quantized else convolutional()
    a, b = (model.compile(runtime=runtime, threads=1).profile(X, runs=1) for runtime in RUNTIMES)
    rows = {row["name"]: row for row in side_by_side(a, b, types=False)}
    assert all(rows[name]["a_ns"] and rows[name]["b_ns"] for name in ("stem", "branch", "head"))
    assert "branch" not in rows["stem"]["nodes"]
    drawn = to_svg(wb.show(a, against=b, tab="nodes").scene(), None)
    assert "onnxruntime" in drawn and "openvino" in drawn and "thread 0" not in drawn


@pytest.mark.parametrize("has_names", [True, False])
def test_a_trace_recorded_elsewhere_lies_on_the_model(tmp_path, has_names):
    convolutional(side=None).save(tmp_path / "model.onnx")
    proto = onnx.load(tmp_path / "model.onnx")
    if not has_names:  # and with a Constant in front, which ONNX Runtime does not count
        proto.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["unused"], value_int=1))
        for node in proto.graph.node:
            node.name = ""
    onnx.save(proto, tmp_path / "model.onnx")
    model = wb.load(tmp_path / "model.onnx")
    trace = recorded(tmp_path / "model.onnx", normal(1, 16, 10, 12), runs=3)
    profile = wb.Profile.load(trace, model=model)
    first, second = (node.name for node in model.source.nodes if node.op_type == "Conv")
    assert {name: macs for name, (_, macs, _) in layers(profile).items()} == {first: 552_960, second: 122_880}
    assert all(step.origin for step in profile.steps)
    assert [profile.outline.op_type(step) for step in profile.steps if step.kernel == "Softmax"] == ["Softmax"]
    with open(trace) as file:  # noqa: PTH123
        records = json.load(file)
    assert profile.run_ns == [1000 * record["dur"] for record in records if record["name"] == "model_run"]
    kernel_ns = sum(1000 * record["dur"] for record in records if record["cat"] == "Node")
    assert (sum(map(sum, profile.step_ns().values())), profile.threads) == (kernel_ns, 2)
    with pytest.raises(wb.InputError, match="pass the model that it is of"):
        wb.Profile.load(trace)


def test_a_trace_of_a_converted_file_lies_on_the_original(tmp_path):
    model = wb.samples.digit_classifier("tflite")
    model.save(tmp_path / "digits.onnx")
    x = wb.Pipeline(model).preprocessing(wb.samples.digits().images[0])
    profile = wb.Profile.load(recorded(tmp_path / "digits.onnx", x), model=model)
    assert set(layers(profile)) == {n.name for n in model.source.nodes if "CONV" in n.op_type or "FULLY" in n.op_type}


@pytest.mark.parametrize("other", [feed_forward, lambda: convolutional(width=64)])
def test_a_trace_of_another_model_is_refused(tmp_path, other):
    convolutional().save(tmp_path / "model.onnx")
    with pytest.raises(wb.InputError, match="of another model"):
        wb.Profile.load(recorded(tmp_path / "model.onnx", X), model=other())


def kernel(name, op, start, duration, provider="CPU"):
    args = {"op_name": op, "provider": f"{provider}ExecutionProvider", "node_index": "99"}
    return {"cat": "Node", "tid": 1, "ts": start, "dur": duration, "name": f"{name}_kernel_time", "args": args}


def on_device(parent, start, duration):
    args = {"parent_name": f"{parent}_kernel_time"}
    return {"cat": "Kernel", "tid": -1, "ts": start, "dur": duration, "name": "gemm_kernel", "args": args}


def written(tmp_path, *records, model=None):
    run = {"cat": "Session", "tid": 1, "ts": 100, "dur": 1000, "name": "model_run", "args": {}}
    (tmp_path / "trace.json").write_text(json.dumps([*records, run]))
    return wb.Profile.load(tmp_path / "trace.json", model=model or convolutional())


def times(profile):
    return {row["name"]: row["median_ns"] // 1000 for row in profile.by_node()}


def test_what_cannot_be_traced_back_is_shown_and_survives_saving(tmp_path):
    model = convolutional()
    records = kernel("stem", "FusedConv", 110, 200), kernel("TRTKernel_0", "TRTKernel_graph_1", 320, 700, "Tensorrt")
    profile = written(tmp_path, *records, model=model)
    assert {row["type"]: row["median_ns"] for row in profile.by_type()} == {
        "(unplaced)": 700_000,
        "Conv": 200_000,
        "(between steps)": 100_000,
    }
    assert profile.steps[0].origin == ("stem",)  # the unplaced kernel may hold any of the rest
    assert "70% is unplaced" in profile.explain() and "only the host's times" in profile.explain()
    assert "The slowest node is 'stem'" in profile.explain()
    assert "no roofline" in to_svg(wb.show(profile, tab="roofline").scene(), None)
    profile.save(tmp_path / "saved.json")
    again = wb.Profile.load(tmp_path / "saved.json", model=model)
    assert again.report() == profile.report()
    for each in (profile, again):
        subject = ModelSubject(model, profile=each)
        colours = subject.colouring("time", subject.written.boxes).values
        assert {box.name: time for box, time in colours.items()} == {"stem": 200_000}
    with pytest.raises(wb.InputError, match="not those of 'feed_forward'"):
        wb.Profile.load(tmp_path / "saved.json", model=feed_forward())


def test_a_devices_own_times_replace_those_of_the_launches(tmp_path):
    stem = kernel("stem", "Conv", 110, 5, "CUDA"), on_device("stem", 120, 30), on_device("stem", 150, 70)
    profile = written(tmp_path, *stem, kernel("branch", "Conv", 116, 9, "CUDA"), on_device("branch", 220, 600))
    assert times(profile) == {"branch": 600, "stem": 100, "(between steps)": 300}
    assert "a GPU" in profile.explain() and "host's times" not in profile.explain()


def test_the_body_of_a_loop_counts_once(tmp_path):
    body = kernel("inner", "Add", 410, 50), kernel("inner", "Add", 470, 50)
    profile = written(tmp_path, kernel("stem", "Conv", 110, 200), *body, kernel("head", "Loop", 400, 150))
    assert times(profile) == {"stem": 200, "head": 150, "(between steps)": 650}


@pytest.mark.parametrize("records", [[], [1], [{"cat": "Node"}], [kernel("stem", "Conv", 110, "long")]])
def test_a_damaged_trace_is_an_input_error(tmp_path, records):
    with pytest.raises(wb.InputError, match=r"cannot load the profile .*damaged"):
        written(tmp_path, *records)


def test_each_runs_time_is_recovered_from_running_means(rng):
    true = rng.integers(1, 3, (12, 3)) + np.array([5, 300, 4000])
    true[[0, 6]] += 900  # a cold run and a disturbed one
    means = true.cumsum(0) // np.arange(1, 13)[:, None]
    recovered = times_from_means(means)
    assert (recovered.cumsum(0) // np.arange(1, 13)[:, None] == means).all()
    assert np.abs(recovered - true).max() < 12


@pytest.mark.parametrize(
    ("durations", "waited", "lost"),
    [
        ((2, 4.5, 20), 4, (0, 4, 0)),
        ((2, 4.5, 20), 0, (0, 0, 0)),  # slower than its best, but not for want of a core
        ((2, 4.5, 20), 9, (0, 4, 5)),  # the long kernel has never run undisturbed
    ],
)
def test_a_runs_wait_is_taken_from_the_kernels_that_it_held_up(durations, waited, lost):
    calls = [Call(name, 0, round(MS * duration)) for name, duration in zip("abc", durations, strict=True)]
    run = TimedRun(0, round(MS * sum(durations)), calls, MS * waited, MS * waited)
    assert share_out_wait(run, {"a": 2 * MS, "b": MS // 2, "c": 20 * MS}) == [MS * each for each in lost]
