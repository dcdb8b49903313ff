"""A session of another runtime serves wherever ours does."""

import os
import pickle
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

import workbench as wb
from tests.evaluation.made import colour_folder, colour_pipeline
from tests.runtimes.networks import RUNTIMES, convolutional, normal
from workbench.cli import main
from workbench.views.svg import to_svg

each_runtime = pytest.mark.parametrize("runtime", RUNTIMES)
X = normal(1, 16, 16, 16)


@each_runtime
@pytest.mark.parametrize("format", ["onnx", "tflite", "openvino"])
def test_a_model_of_any_format_gives_our_answer(runtime, format):
    model = wb.samples.digit_classifier(format)
    x = wb.Pipeline(model).preprocessing(wb.samples.digits().images[0])
    session = model.compile(runtime=runtime, threads=1)
    ours = model.compile(backends=["reference"])
    expected = ours.run(x)[0]
    np.testing.assert_allclose(session.run(x)[0], expected, atol=0.02 * np.abs(expected).max())
    profile = session.profile(x, runs=2)
    assert {step.backend for step in profile.steps} == {runtime}
    assert sum(step.macs for step in profile.steps) == sum(step.macs for step in ours.plan.steps)
    assert all(step.origin for step in profile.steps if "Conv" in step.kernel)


def test_onnx_runtime_gets_the_authors_own_nodes(tmp_path):
    """Our writer would spell this as floats between conversions, which an unoptimised session runs as they stand."""
    weights = {"scale": np.float32(0.1), "zero": np.uint8(3), "w": np.arange(4, dtype=np.uint8).reshape(2, 2, 1, 1)}
    node = onnx.helper.make_node("QLinearConv", ["x", "scale", "zero", "w", *["scale", "zero"] * 2], ["y"], "conv")
    ends = [[onnx.helper.make_tensor_value_info(name, onnx.TensorProto.UINT8, [1, 2, 4, 4])] for name in "xy"]
    constants = [onnx.numpy_helper.from_array(np.asarray(array), name) for name, array in weights.items()]
    graph = onnx.helper.make_graph([node], "g", *ends, constants)
    proto = onnx.helper.make_model_gen_version(graph, opset_imports=[onnx.helper.make_opsetid("", 13)])
    x = np.arange(32, dtype=np.uint8).reshape(1, 2, 4, 4)
    options = {"graph_optimization_level": "ORT_DISABLE_ALL"}
    session = wb.load(proto.SerializeToString()).compile(runtime="onnxruntime", runtime_options=options)
    assert [step.kernel for step in session.profile(x, runs=1).steps] == ["QLinearConv"]
    expected = onnxruntime.InferenceSession(proto.SerializeToString()).run(None, {"x": x})[0]
    np.testing.assert_array_equal(session.run(x)[0], expected)


@each_runtime
def test_traces_callbacks_and_gradients_give_the_tensors_that_ours_do(runtime):
    model = convolutional()
    session = model.compile(runtime=runtime, threads=1)
    ours = model.compile(backends=["reference"])
    expected = ours.trace(X)
    seen = {}
    session.run(X, after=lambda node: seen.update({name: y.copy() for name, y in node.outputs.items()}))
    for tensors in (session.trace(X), seen | {"x": X}):
        assert tensors.keys() == expected.keys()
        for name, tensor in tensors.items():
            np.testing.assert_allclose(tensor, expected[name], atol=1e-5)
    np.testing.assert_allclose(session.gradients(X, "t5", 7)["x"], ours.gradients(X, "t5", 7)["x"], atol=1e-5)


@each_runtime
def test_outputs_are_the_callers_own_whatever_the_inputs_strides(runtime):
    b = wb.Builder()
    x = b.input("x", (None, 3))
    b.input("unread", (1,))
    session = b.build(b.relu(x).named("y")).compile(runtime=runtime, outputs=["y", "x", "y"])
    kept = []
    for rows in (2, 5, 2):
        given = np.asfortranarray(normal(rows, 3)) + len(kept)
        given.flags.writeable = False
        kept.append((given, session.run({"x": given, "unread": np.zeros(1, np.float32)})))
    for given, (first, passed, second) in kept:
        np.testing.assert_array_equal([first, passed, second], [given.clip(0), given, given.clip(0)])
        assert not np.shares_memory(first, second) and not np.shares_memory(passed, given)


@each_runtime
def test_a_pickled_pipeline_keeps_its_runtime_and_an_evaluation_does_not_resume_with_another(runtime, tmp_path):
    options = {"onnxruntime": {"enable_mem_pattern": False}, "openvino": {"PERFORMANCE_HINT": "LATENCY"}}[runtime]
    made = colour_pipeline(runtime=runtime, runtime_options=options, backends=None)
    pipeline = pickle.loads(pickle.dumps(made))
    assert (pipeline.session.runtime, pipeline.session.options["runtime_options"]) == (runtime, options)
    folder = colour_folder(tmp_path / "data")
    wb.evaluate(pipeline, folder, output=tmp_path / "results.csv", progress=False)
    with pytest.raises(wb.InputError, match=f"runtime {runtime}, not workbench"):
        wb.evaluate(colour_pipeline(), folder, output=tmp_path / "results.csv")


def test_an_evaluations_workers_use_the_runtime():
    from workbench.analysis.evaluation.rows import prepare

    (own,) = prepare([wb.Pipeline(wb.samples.digit_classifier(), runtime="onnxruntime")], 1)
    assert (own.session.runtime, own.session.threads) == ("onnxruntime", 1)


@each_runtime
def test_the_explorer_shows_its_times_and_tensors(runtime):
    explorer = wb.explore(wb.Pipeline(wb.samples.digit_classifier(), runtime=runtime), wb.samples.digits().images[0])
    assert explorer.problem == ""
    assert explorer.timeline.profiles[0].runtime == runtime
    explorer.selected = "block5/conv"
    explorer.tab = "layout"
    assert "does not show how it stores" in to_svg(explorer.memory.scene(), None)
    assert runtime in str(explorer.graph.panel)
    explorer.close()


def test_the_command_line_passes_settings_on(tmp_path, capsys):
    convolutional().save(tmp_path / "model.onnx")
    options = ["--runtime", "onnxruntime", "--runtime-option", "graph_optimization_level=ORT_DISABLE_ALL"]
    with pytest.raises(SystemExit, match="0"):
        main(["bench", str(tmp_path / "model.onnx"), *options, "--loops", "1", "--profile"])
    printed = capsys.readouterr().out
    assert "model on onnxruntime" in printed
    assert any(line.split()[:2] == ["norm", "BatchNormalization"] for line in printed.splitlines())  # it was not folded


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"runtime": "onnxruntme"}, wb.InputError, "Did you mean 'onnxruntime'"),
        ({"runtime_options": {"device": "CPU"}}, wb.InputError, "add runtime="),
        ({"runtime": "openvino", "backends": ["cpu"]}, wb.InputError, "backends is a setting of our own"),
        ({"runtime": "openvino", "precision": "float16"}, wb.InputError, "precision is a setting of our own"),
        ({"runtime": "openvino", "runtime_options": "GPU"}, wb.InputError, "must be a dict"),
        ({"runtime": "openvino", "runtime_options": {"NO_SUCH": 1}}, wb.UnsupportedError, "NO_SUCH"),
        ({"runtime": "onnxruntime", "runtime_options": {"provider": []}}, wb.InputError, "Did you mean 'providers'"),
        ({"runtime": "onnxruntime", "runtime_options": {"providers": ["TPU"]}}, wb.InputError, "CPUExecutionProvider"),
        ({"runtime": "onnxruntime", "runtime_options": {"intra_op_num_threads": 2}}, wb.InputError, "pass threads="),
        ({"runtime": "onnxruntime", "runtime_options": {"execution_mode": "FAST"}}, wb.InputError, "ORT_PARALLEL"),
    ],
)
def test_settings_that_would_be_ignored_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        convolutional().compile(**options)


def test_what_only_our_runtime_can_do_is_refused():
    with convolutional().compile(runtime="onnxruntime") as session:
        with pytest.raises(wb.BindingError, match="keeps its memory to itself"):
            session.bind({"x": X}, {})
        with pytest.raises(wb.UnsupportedError, match="counters"):
            session.profile(X, counters=["cycles"])
        with pytest.raises(wb.UnsupportedError, match="bound to cores"):
            wb.benchmark(session, cores=[0])
    with pytest.raises(wb.WorkbenchError, match="closed"):
        session.run(X)


@each_runtime
def test_a_missing_runtime_says_what_to_install(runtime, monkeypatch):
    monkeypatch.setitem(sys.modules, runtime, None)
    with pytest.raises(wb.UnsupportedError, match=rf"pip install 'nn-workbench\[{runtime}\]'"):
        convolutional().compile(runtime=runtime)


def test_telemetry_is_off_by_the_time_that_a_runtime_is_imported(tmp_path):
    """The stand-ins do what the real packages do as they are imported, but send nothing."""
    (tmp_path / "onnxruntime.py").write_text(
        "import os\nprint('sends', os.environ.get('ORT_DISABLE_TELEMETRY') != '1')"
    )
    (tmp_path / "openvino_telemetry.py").write_text("")
    (tmp_path / "openvino.py").write_text(
        "try:\n import openvino_telemetry\n print('sends True')\nexcept ImportError:\n print('sends False')"
    )
    script = (
        "import contextlib, sys\n"
        f"sys.path.insert(0, {str(tmp_path)!r})\n"
        "from workbench.runtime.others.runner import ENGINES\n"
        "for engine in ENGINES.values():\n"
        "    with contextlib.suppress(AttributeError):\n"
        "        engine(1, {})\n"
        "import openvino_telemetry\n"
    )
    environment = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == ["sends False"] * 2
