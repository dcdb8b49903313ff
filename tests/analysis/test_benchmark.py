import json
import os
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from tests.systems import needs_linux
from workbench.analysis.benchmark.expected import read_expected_text
from workbench.analysis.inspect.callbacks import dump_tensors, print_tensors

# The worked example of mean bias: errors of 0.01 and 0.001 in two of the four elements.
REFERENCE, OUTPUT = np.float32([[1, 2, 0, 4]]), np.float32([[1, 2.02, 0.001, 4]])


def accuracy(got, want, **options):
    """Of a model that gives its inputs back."""
    got = got if isinstance(got, dict) else {"y": np.asarray(got)}
    b = wb.Builder()
    outputs = [b.op("Identity", b.input(f"{name}_in", x.shape, x.dtype)).named(name) for name, x in got.items()]
    feed = {f"{name}_in": x for name, x in got.items()}
    return wb.benchmark(b.build(*outputs).compile(backends=["reference"]), feed, expected=want, **options).accuracy


@pytest.fixture(scope="module")
def model():
    b = wb.Builder("two steps")
    shifted = b.op("Sub", b.input("x", (None, 4)), np.float32(2), name="block/shift")
    return b.build(b.relu(shifted, name="block/relu[0]").named("y"))


def test_the_worked_example():
    result = accuracy(OUTPUT, REFERENCE)
    assert result.bias == pytest.approx(0.55, abs=1e-6)
    assert result.cosine == pytest.approx(0.9999923, abs=5e-8)
    assert result.mismatches == 2
    assert result.failures() == ["the mean bias is 0.55%, above 0.5%"]
    assert (
        result.failures(max_bias=0.6) == result.failures(min_cosine=0.99999) == result.failures(max_mismatches=2) == []
    )
    assert len(result.failures(0.54, 0.999993, 1)) == 3
    assert accuracy(OUTPUT, REFERENCE, tolerance=0.01).mismatches == 1


@pytest.mark.parametrize(
    ("got", "want", "bias"),
    [
        ([1000.005, 5e-6], [1000, 0], 0),  # within 1e-5 of the reference, and of zero
        ([101, *[1] * 999], [100, *[1] * 999], 1),  # the elements that are right do not dilute it
        ([-3, 2], [-2, 2], 50),
    ],
)
def test_mean_bias_counts_only_what_is_off(got, want, bias):
    assert accuracy(np.float32(got), want).bias == pytest.approx(bias)


def test_outputs_count_equally_and_may_be_left_out():
    got = {"a": OUTPUT, "b": np.ones(50, np.uint8)}
    both = accuracy(got, {"b": np.ones((1, 50, 1)), "a": REFERENCE})
    assert [(y.name, round(y.bias, 4)) for y in both.outputs] == [("a", 0.55), ("b", 0)]
    assert both.bias == pytest.approx(0.275)
    assert accuracy(got, {"b": np.full(50, 2)}).bias == 50
    with pytest.raises(wb.InputError, match="say which output"):
        accuracy(got, REFERENCE)


def test_an_output_of_zeros_is_not_similar_to_everything():
    zeros = np.zeros_like(OUTPUT)
    assert (accuracy(zeros, REFERENCE).cosine, accuracy(zeros, zeros).cosine) == (0, 1)
    assert accuracy(np.float16([3, 4]), [4, 3]).cosine == pytest.approx(24 / 25)


def test_nan_fails_under_any_limit():
    result = accuracy(np.float32([1, np.nan]), [1, 2])
    assert result.mismatches == 1
    assert "NaN" in result.failures(max_mismatches=10)[0]
    assert accuracy(np.float32([1, -np.inf]), [1, -np.inf]).failures() == []


@pytest.mark.parametrize(
    ("want", "message"),
    [
        (np.zeros((2, 2)), r"'y' is float32\[1,4\], but float64\[2,2\] was expected"),
        ({"z": REFERENCE}, "no output 'z'"),
        ({}, "nothing to check"),
        (np.array(list("abcd")), "not a tensor of real numbers"),
    ],
)
def test_a_reference_that_does_not_fit_is_refused(want, message):
    with pytest.raises(wb.InputError, match=message):
        accuracy(OUTPUT, want)


@pytest.mark.parametrize("name", ["y.npy", "y.bin", "y.pb", "y.out"])
def test_references_from_files(tmp_path, name):
    path = tmp_path / name
    path.write_text("y 2 1 4\n1 2 0 4\n") if name == "y.out" else wb.write_tensor(path, REFERENCE)
    assert accuracy(OUTPUT, path).bias == pytest.approx(0.55, abs=1e-6)


TEXT = "probs 2 1 4\n1 2 0 4\nboxes 3 1 1 2\n0.25 -7.5\n"


@pytest.mark.parametrize(
    "text",
    [TEXT, "\ufeff" + TEXT.replace("\n", " \r\n"), TEXT.replace("\n", "\n\n"), TEXT.replace(" ", "\t")[:-1], TEXT * 2],
)
def test_expected_text_as_editors_save_it(tmp_path, text):
    (tmp_path / "y.out").write_bytes(text.encode())
    arrays = read_expected_text(tmp_path / "y.out")
    assert {name: x.tolist() for name, x in arrays.items()} == {"probs": [[1, 2, 0, 4]], "boxes": [[[0.25, -7.5]]]}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"probs 2 1 4\n1 2 0\n", "needs 4 values on one line, but line 2 has 3"),
        (b"probs 2 1 4\n", "the file ends first"),
        (b"probs 2 4\n1 2 0 4\n", "line 1 starts 'probs 2 4', but should be a name, a rank and sizes"),
        (b"probs 1 2\n\n0,5 1\n", "line 3 should be numbers.*'0,5'"),
        (b"a 1 1\n1\na 1 1\n2\n", "line 3 gives 'a' again"),
        (TEXT.encode("utf-16"), "not UTF-8"),
        (b"\n", "it is empty"),
    ],
)
def test_damaged_expected_text_is_refused(tmp_path, data, message):
    (tmp_path / "y.out").write_bytes(data)
    with pytest.raises(wb.InputError, match=message):
        read_expected_text(tmp_path / "y.out")


def test_only_the_loops_are_timed(model, monkeypatch):
    """By a clock on which run number k takes k microseconds."""
    session, runs = model.compile(backends=["reference"]), []
    run = session.run
    monkeypatch.setattr(session, "run", lambda feed: runs.append(1000 * (len(runs) + 1)) or run(feed))
    monkeypatch.setattr("workbench.analysis.benchmark.measure.perf_counter_ns", lambda: sum(runs))
    result = wb.benchmark(session, loops=11, warmup=2)
    assert (result.first_ns, result.run_ns) == (1000, tuple(range(4000, 15000, 1000)))
    result = replace(result, run_ns=(*result.run_ns[:-1], 25000))
    assert [getattr(result, f"{name}_ns") for name in ("min", "median", "p90", "max", "mean")] == [
        4e3,
        9e3,
        13e3,
        25e3,
        1e4,
    ]
    assert "min 4.00 µs, median 9.00 µs, p90 13.0 µs, max 25.0 µs, mean 10.0 µs" in repr(result)


def test_random_inputs_follow_the_seed_and_the_plan():
    b = wb.Builder()
    ends = [b.input("x", (None, 4)), b.input("index", (9,), "int64"), b.input("bytes", (900,), "uint8")]
    session = b.build(*(b.op("Identity", x) for x in ends)).compile({"x": (3, 4)}, ["reference"])
    first, again, other = (wb.benchmark(session, loops=1, seed=seed).outputs for seed in (0, 0, 1))
    assert first[0].shape == (3, 4)
    assert first[0].tolist() == again[0].tolist() != other[0].tolist()
    assert (set(first[1].tolist()), first[2].max() > 200) == ({0, 1}, True)


def test_the_figures_are_strict_json(model):
    session = model.compile(backends=["reference"])
    result = wb.benchmark(session, np.full((2, 4), np.nan), loops=4, profile=True, expected=np.ones((2, 4)))
    document = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert (document["version"], document["backends"], document["inputs"]) == (1, ["reference"], {"x": "float32[2,4]"})
    assert len(document["run_ns"]) == len(result.profile.runs) == 4
    assert {"Sub", "Relu"} < {row["type"] for row in document["by_type"]}
    assert (document["accuracy"]["bias"], document["accuracy"]["mismatches"]) == (None, 8)
    assert document["arena_bytes"] == session.plan.arena_bytes < 1e7 < document["peak_bytes"] < 1e11


@needs_linux("sched_setaffinity")
def test_threads_are_bound_while_timed_and_then_set_free(monkeypatch):
    b = wb.Builder()
    session = b.build(b.relu(b.input("x", (1 << 20,)))).compile(backends=["cpu"], threads=2)
    allowed, run, seen = os.sched_getaffinity(0), session.run, []
    others = set(threading.enumerate())

    def masks():
        team = [threading.current_thread(), *(set(threading.enumerate()) - others)]
        return [os.sched_getaffinity(thread.native_id) for thread in team]

    monkeypatch.setattr(session, "run", lambda feed: seen.append(masks()) or run(feed))
    wb.benchmark(session, loops=2, warmup=0, cores=[max(allowed), min(allowed)])
    assert seen[1:] == [[{max(allowed)}, {min(allowed)}]] * 2
    assert masks() == [allowed, allowed]
    with pytest.raises(wb.InputError, match=r"cannot bind to cores \[9999\]; this process may use"):
        wb.benchmark(session, cores=[9999])


def test_bad_arguments(model):
    with pytest.raises(wb.InputError, match=r"model\.compile"):
        wb.benchmark(model)
    with pytest.raises(wb.InputError, match="loops must be a whole number of at least 1, not 0"):
        wb.benchmark(model.compile(), loops=0)
    with pytest.raises(wb.InputError, match=r"'image' is float32\[\?,3,\?,\?\].*give its shape"):
        wb.benchmark(wb.samples.denoiser().compile())


@pytest.mark.parametrize("backend", ["reference", "cpu"])
def test_printing_chosen_tensors(model, backend, capsys):
    session, x = model.compile(backends=[backend]), np.float32([[1, np.nan, 2, 4.5]])
    session.run(x, before=print_tensors("x"), after=print_tensors("block/relu[0]", values=3))
    assert capsys.readouterr().out.splitlines() == [
        "Sub 'block/shift' reads 'x' float32[1,4] in 1..4.5, 1 NaN: 1 nan 2 4.5",
        "Relu 'block/relu[0]' writes 'y' float32[1,4] in 0..2.5, 1 NaN: 0 nan 0 ...",
    ]


@pytest.mark.parametrize("backend", ["reference", "cpu"])
def test_dumping_chosen_tensors(model, backend, tmp_path):
    session, x = model.compile(backends=[backend]), np.float32([[1, 2, 3, 4]])
    session.run(x, after=dump_tensors(tmp_path / "all"))
    session.run(x, after=dump_tensors(tmp_path / "some", "*shift"))
    assert {path.relative_to(tmp_path).as_posix(): np.load(path).tolist() for path in tmp_path.glob("*/*")} == {
        "all/block%2Fshift.npy": [[-1, 0, 1, 2]],
        "all/y.npy": [[0, 0, 1, 2]],
        "some/block%2Fshift.npy": [[-1, 0, 1, 2]],
    }


def test_any_name_is_dumped_to_a_file_of_its_own_in_the_folder(tmp_path):
    b, names = wb.Builder(), ["../up", "a/b", "a%2Fb", "n" * 300 + "1", "n" * 300 + "2", "out", "Out", "aux", "nul.1"]
    y = b.input("x", (1,))
    for name in names:
        y = (y + 1).named(name)
    b.build(y).compile(backends=["reference"]).run([0], after=dump_tensors(tmp_path / "out"))
    assert sorted(np.load(path).item() for path in Path(tmp_path, "out").iterdir()) == list(range(1, 10))
