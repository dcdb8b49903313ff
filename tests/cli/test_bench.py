import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import workbench as wb
from workbench.cli import mindspore
from workbench.runtime import counters

OUTPUT = np.float32([[1, 2.02, 0.001, 4]])  # against 1 2 0 4, a mean bias of 0.55% and a cosine of 0.9999923
NCHW = np.arange(12, dtype=np.float32).reshape(1, 3, 2, 2)


@pytest.fixture(autouse=True)
def _files(command, monkeypatch):
    monkeypatch.delenv(mindspore.DUMP_VARIABLE, raising=False)
    b = wb.Builder()
    b.build(b.relu(b.input("x", (1, 4)), name="relu").named("probs")).save("relu.onnx")
    b = wb.Builder()
    image, offset = b.input("image", (None, 3, None, None)), b.input("offset", (1,))
    summed = b.conv(image, np.ones((1, 3, 1, 1)), name="stem/conv").named("summed")
    b.build(summed, b.softmax(b.flatten(summed) + offset, name="head").named("scores")).save("two.onnx")
    OUTPUT.tofile("x.bin")
    np.save("image.npy", NCHW)
    np.save("offset.npy", np.float32([1]))
    np.save("probs.npy", [[1.0, 2, 0, 4]])
    Path("probs.out").write_bytes(b"probs 4 1 4 1 1\n1 2 0 4\n")


def test_the_summary_and_the_tables(command):
    done = command("bench", "two.onnx", "--shape", "image=2x3x8x8", "--loops", 5, "--threads", 1, "--profile")
    assert done.status == 0
    assert {"Time by node", "Time by operator type", "two on cpu, 1 thread"} <= set(done.lines)
    assert "inputs 'image' float32[2,3,8,8], 'offset' float32[1]" in done.lines
    assert re.search("5 runs +min .*s, median .*s, p90 .*s, max .*s, mean .*s", done.out)


def test_json_with_file_inputs_a_profile_and_a_dump(command):
    options = "--json --backend reference --warmup 0 --loops 2 --save-profile p.json --dump out --only stem/*"
    done = command("bench", "two.onnx", "-i", "image.npy", *options.split())
    document = json.loads(done.out)
    assert (done.status, document["failures"], document["backends"]) == (0, [], ["reference"])
    assert document["prepare_ns"] == document["load_ns"] + document["compile_ns"] > document["compile_ns"] > 0
    assert len(document["run_ns"]) == len(wb.Profile.load("p.json").runs) == 2
    assert [np.load(path).ravel().tolist() for path in Path("out").iterdir()] == [[12, 15, 18, 21]]


def test_printing(command):
    done = command("bench", "relu.onnx", "-i", "x.bin", "--print")
    assert done.lines[0] == "Relu 'relu' writes 'probs' float32[1,4] in 0.001..4: 1 2.02 0.001 4"


@pytest.mark.parametrize("expected", ["probs.npy", "probs=probs.npy", "probs.out"])
@pytest.mark.parametrize(
    ("limits", "failure"),
    [
        ("", "mean bias is 0.55%, above 0.5%"),
        ("--max-bias 0.6", ""),
        ("--min-cosine 0.99999", ""),
        ("--min-cosine 0.999993", "cosine similarity is 0.9999923"),
        ("--max-mismatches 1", "2 of the elements"),
        ("--max-mismatches 1 --tolerance 0.01", ""),
    ],
)
def test_limits_set_the_exit_status(command, expected, limits, failure):
    done = command("bench", "relu.onnx", "-i", "x=x.bin", "--expect", expected, *limits.split())
    assert "'probs': mean bias 0.55%, cosine 0.9999923" in done.out
    assert (done.status, bool(done.err)) == (bool(failure), bool(failure))
    assert failure in done.err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("bench two.onnx", "'image' is float32[?,3,?,?]"),
        ("bench relu.onnx -i image.npy", "input 'x': cannot read 'image.npy': it holds float32[1,3,2,2], but"),
        ("bench relu.onnx -i z=x.bin", "no input 'z'. Did you mean 'x'"),
        ("bench relu.onnx -i x.bin -i x.bin", "2 files are too many"),
        ("bench relu.onnx --max-bias 1", "add --expect"),
        ("bench relu.onnx --dump out --only rleu", "no node or result 'rleu'"),
        ("bench relu.onnx --counters cycle", "no counter 'cycle'"),
        ("bench relu.onnx --seed -1", "a seed is"),
        ("run two.onnx image.npy", "no value was given for 'offset'"),
        ("run relu.onnx x.bin --mean 1", "with no --mean"),
        ("run relu.onnx x.bin -o y.png", "end the name with one of .npy"),
        ("run relu.onnx x.bin --file-layout NHWC", "does not show its own layout"),
    ],
)
def test_mistakes_are_named(command, line, message):
    done = command(*line.split())
    assert done.status == 1
    assert message in done.err


@pytest.mark.parametrize(
    "image", ["image.npy", "nhwc.npy --file-layout nhwc", "image.bin --shape image=1x3x2x2", "-i image.ppm"]
)
def test_run_takes_and_writes_tensor_files(command, image):
    np.save("nhwc.npy", NCHW.transpose(0, 2, 3, 1))
    NCHW.tofile("image.bin")
    Image.fromarray(NCHW[0].transpose(1, 2, 0).astype(np.uint8)).save("image.ppm")
    done = command("run", "two.onnx", *image.split(), "-i", "offset.npy", "-o", "scores=s.pb", "-o", "summed.bin")
    assert (done.status, done.lines[0]) == (0, "summed float32[1,1,2,2] in 12..21: 12 15 18 21")
    assert ("no scaling" in done.err) == ("ppm" in image)
    assert np.fromfile("summed.bin", np.float32).tolist() == [12, 15, 18, 21]
    powers = np.exp([12.0, 15, 18, 21])
    np.testing.assert_allclose(wb.read_tensor("s.pb")[0], powers / powers.sum(), rtol=1e-5)


def test_run_writes_the_outputs_for_a_picture(command):
    assert command("run", "sample:digit_classifier", "--backend", "reference", "-o", "scores.npy").status == 0
    assert np.load("scores.npy").argmax() == 3


def lite(command, flags, model="relu.onnx"):
    return command("bench", f"--modelFile=./{model}", *flags.split())


def test_mindspore_performance_lines(command):
    done = lite(command, "--device=CPU --loopCount=4 --warmUpLoopCount=0 --numThreads=1 --no-enableFp16 --rankId=-1")
    assert done.status == 0
    assert {"LoopCount = 4", "NumThreads = 1", "Fp16Priority = 0", "AccuracyThreshold = 0.5"} <= set(done.lines)
    prepare, *running, summary, last = done.lines[-5:]
    assert re.fullmatch(r"PrepareTime = [\d.]+ ms", prepare)
    assert running == ["Running warm up loops...", "Running benchmark loops..."]
    time = r"(\d+\.\d{3}000) ms"
    pattern = f"Model = relu.onnx, NumThreads = 1, MinRunTime = {time}, MaxRuntime = {time}, AvgRunTime = {time}"
    least, most, mean = map(float, re.fullmatch(pattern, summary).groups())
    assert 0 < least <= mean <= most
    assert last == "Run Benchmark relu.onnx Success."


def tables(done):
    parts = done.out.split("-" * 73 + "\n")[1:]
    return [
        [[cell.strip() for cell in line.split("\t")[:-1]] for line in part.split("\n") if "\t" in line]
        for part in parts
    ]


@pytest.mark.parametrize("shapes", ["--inputShape=offset:1;image:1,3,8,8", "--inputShapes=1,3,8,8:1"])
def test_mindspore_time_tables(command, shapes):
    by_name, by_type = tables(lite(command, f"{shapes} --timeProfiling=true --perfProfiling --loopCount=4", "two.onnx"))
    for heading, name, (titles, *rows) in [("opName", "stem/conv", by_name), ("opType", "Softmax", by_type)]:
        assert titles == [heading, "avg(ms)", "percent", "calledTimes", "opTotalTime"]
        assert rows == sorted(rows)
        assert sum(float(row[2]) for row in rows) == pytest.approx(1, abs=1e-5)
        _, mean, _, calls, total = next(row for row in rows if row[0] == name)
        assert (calls, float(total)) == ("4", pytest.approx(4 * float(mean), abs=1e-5))


@pytest.mark.parametrize(
    ("event", "titles", "events"),
    [
        ("CYCLE", ["cycles", "ins"], ["cycles", "instructions"]),
        ("CACHE", ["cache ref", "miss"], ["cache-references", "cache-misses"]),
        ("STALL", ["frontend", "backendend"], ["stalled-cycles-frontend", "stalled-cycles-backend"]),
    ],
)
def test_mindspore_perf_tables(command, monkeypatch, event, titles, events):
    def open_event(name, thread):
        np.arange(0, 10**6, 1500 * (1 + events.index(name))).tofile(name)  # a count that rises with each reading
        return counters.os.open(name, counters.os.O_RDONLY)

    monkeypatch.setattr(counters, "_open", open_event)
    by_name, by_type = tables(lite(command, f"--perfProfiling=true --perfEvent={event} --numThreads=1"))
    assert by_name[0] == ["opName", *(f"{title}({unit})" for title in titles for unit in "k%")]
    assert by_type[1] == ["Relu", "1.50", "1.000000", "3.00", "1.000000"]


@pytest.mark.parametrize(
    ("flags", "status", "cosine"),
    [
        ("", 1, False),
        ("--cosineDistanceThreshold=0.9", 1, False),
        ("--accuracyThreshold=0.6", 0, False),
        ("--accuracyThreshold=0.6 --cosineDistanceThreshold=0.99999", 0, True),
        ("--accuracyThreshold=0.6 --cosineDistanceThreshold=0.999993", 1, True),
    ],
)
def test_mindspore_accuracy(command, flags, status, cosine):
    done = lite(command, f"--inDataFile=x.bin --benchmarkDataFile=probs.out {flags}")
    assert done.status == status
    assert {
        "InData 0: 1 2.02 0.001 4",
        "Data of node probs : 1 2.02 0.001 4",
        "Mean bias of node/tensor probs : 0.55%",
        "Mean bias of all nodes/tensors: 0.55%",
    } <= set(done.lines)
    assert ("Mean cosine distance of node/tensor probs : 99.9992%" in done.lines) == cosine
    assert ("Cosine distance of all nodes/tensors: 0.9999923" in done.lines) == cosine
    assert ("Run Benchmark relu.onnx Success." in done.lines) == (status == 0)
    assert "AvgRunTime" not in done.out


def test_mindspore_random_inputs_are_its_own():
    b = wb.Builder()
    feed = mindspore.default_inputs(b.build(b.concat([b.input("a", (2,)), b.input("b", (3,))], 0)).inputs)
    measured = np.float32([0.8332513, 0.22192931, 0.91521275, 0.8515077, 0.21428813])  # from GNU libstdc++
    assert [*feed["a"], *feed["b"]] == list(measured)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--device=NPU", "--device=NPU is not supported"),
        ("--enableParallel", "--enableParallel asks for"),
        ("--decryptKey=00ff", "--decryptKey asks for"),
        ("--loopcount=3", "Did you mean '--loopCount'"),
        ("--loopCount=3 --loopCount=4", "give --loopCount once"),
        ("--loopCount=0", "--loopCount must be at least 1"),
        ("--numThreads=two", "--numThreads takes a whole number"),
        ("--timeProfiling=yes", "takes true or false"),
        ("--inputShape=y:1,4", "one shape for each input: 'x'"),
        ("--inDataFile=x.bin,x.bin", "names 2 files"),
        ("--inDataFile=probs.out", "24 bytes of data, but float32[1,4] takes 16"),
        ("--cpuCoreList=9999", "cannot bind to cores [9999]" if sys.platform == "linux" else "only on Linux"),
        ("--benchmarkDataFile=other.out", "has ['other'], but the model's outputs are ['probs']"),
        ("--benchmarkDataFile=probs.out --inDataFile=nan.bin --accuracyThreshold=inf", "holds NaN"),
    ],
)
def test_mindspore_refusals(command, flags, message):
    Path("other.out").write_text("other 1 4\n1 2 0 4\n")
    (OUTPUT * np.nan).tofile("nan.bin")
    done = lite(command, flags)
    assert done.status == 1
    assert message in done.err
    assert "Success" not in done.out


@pytest.mark.parametrize(
    ("flag", "asked"),
    [("--enableFp16", (None, "float16")), ("--device=GPU", (["cuda", "cpu", "reference", "onnx"], "float32"))],
)
def test_mindspore_devices_and_precision_go_to_compile(command, monkeypatch, flag, asked):
    def refuse(model, shapes, backends, threads, precision):
        assert (backends, precision) == asked
        raise wb.UnsupportedError("not on this machine")

    monkeypatch.setattr(wb.Model, "compile", refuse)
    assert lite(command, flag).err == f"error: cannot run this model with {flag}: not on this machine\n"


@pytest.mark.parametrize(
    ("speeds", "mode", "cores"),
    [
        ((1, 2, 3, 2), 1, [2, 1, 3, 0]),
        ((1, 2, 3, 2), 2, [1, 3, 0, 2]),
        ((1, 2, 3, 2), 0, None),
        ((2, 2, 2, 2), 1, None),
    ],
)
def test_mindspore_bind_modes(tmp_path, monkeypatch, speeds, mode, cores):
    for core, speed in enumerate(speeds):
        (tmp_path / f"cpu{core}/cpufreq").mkdir(parents=True)
        (tmp_path / f"cpu{core}/cpufreq/cpuinfo_max_freq").write_text(f"{speed}000000\n")
    monkeypatch.setattr(mindspore, "CPUS", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0, 1, 2, 3}, raising=False)
    assert mindspore._cores(mindspore.HONOURED | {"cpuBindMode": mode}) == cores


def dumping(command, monkeypatch, **settings):
    Path("dump.json").write_text(json.dumps({"common_dump_settings": settings}), encoding="utf-8-sig")
    monkeypatch.setenv(mindspore.DUMP_VARIABLE, "dump.json")
    return lite(command, "--inputShape=image:1,3,2,2;offset:1 --inDataFile=image.npy,offset.npy", "two.onnx")


def test_mindspore_dump(command, monkeypatch):
    done = dumping(command, monkeypatch, dump_mode=1, path="out", net_name="demo", kernels=["stem/conv", "absent"])
    assert done.lines[-2:] == [f"Dumped file is saved to : {Path('out/demo')}", "Run Benchmark two.onnx Success."]
    assert "no node 'absent'" in done.err
    assert {path.name: np.fromfile(path, np.float32).tolist() for path in Path("out/demo").iterdir()} == {
        "stem.conv_input_0_shape_1_3_2_2_Float32_NCHW.bin": list(range(12)),
        "stem.conv_input_1_shape_1_3_1_1_Float32_NCHW.bin": [1, 1, 1],
        "stem.conv_output_0_shape_1_1_2_2_Float32_NCHW.bin": [12, 15, 18, 21],
    }
    dumping(command, monkeypatch, dump_mode=0, path="out/", input_output=2)
    names = [path.name for path in Path("out/default").iterdir()]
    assert "head_output_0_shape_1_4_Float32.bin" in names
    assert len(names) == len(wb.load("two.onnx").source.nodes)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"path": "out"}, '"dump_mode" is missing'),
        ({"dump_mode": 0}, '"path" is missing'),
        ({"dump_mode": 0, "path": "out", "kernels": ["head"]}, 'must be 1 when "kernels" is not empty'),
        ({"dump_mode": 1, "path": "out", "kernels": "head"}, "a list of node names"),
        ({"dump_mode": 0, "path": "out", "input_output": "2"}, '"input_output" is "2"'),
        ({"dump_mode": 0, "path": "x.bin"}, "cannot make the folder"),
    ],
)
def test_a_wrong_dump_configuration_is_refused(command, monkeypatch, settings, message):
    done = dumping(command, monkeypatch, **settings)
    assert done.status == 1
    assert message in done.err


@pytest.mark.slow
def test_a_mindspore_model_is_held_to_the_one_that_it_was_converted_from(command, corpus):
    import onnxruntime

    model = corpus / "models/mindspore/mobilenet_v1_0.25_224.ms"
    original = onnxruntime.InferenceSession(corpus / "models/onnx/mobilenet_v1_0.25_224.onnx")
    (x,), (y,), (port,) = (loaded := wb.load(model)).inputs, loaded.outputs, original.get_inputs()
    image = wb.random_tensor(x.shape, low=-1)
    image.tofile("input.bin")
    (want,) = original.run(None, {port.name: image if port.shape[-1] == 3 else image.transpose(0, 3, 1, 2)})
    Path("want.out").write_text(f"{y.name} 2 1 {want.size}\n{' '.join(map(str, want.ravel()))}\n")
    flags = ["--benchmarkDataFile=want.out", "--cosineDistanceThreshold=0.9999"]
    assert command("bench", f"--modelFile={model}", "--inDataFile=input.bin", *flags).status == 0
    assert command("bench", f"--modelFile={model}", *flags).status == 1  # on other inputs


@pytest.mark.parametrize(
    "words", [["bench", "nan.onnx"], ["bench", "--modelFile=nan.onnx"], ["run", "nan.onnx", "x.bin"]], ids=" ".join
)
def test_a_nan_fails_and_names_its_node(command, words):
    b = wb.Builder()
    b.build(b.relu(b.dense(b.input("x", (1, 4)), np.full((4, 2), np.nan), name="broken"))).save("nan.onnx")
    done = command(*words)
    assert done.status == 1 and "the first node to make one is 'broken" in done.err
