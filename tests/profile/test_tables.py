import sys
from dataclasses import replace
from statistics import fmean

import numpy as np
import pytest

import workbench as wb
from tests.profile.example import DECLINED, ODD_NAME, example, one_run
from tests.quantization.networks import network, pictures
from workbench.runtime.profile.timings import Roofs
from workbench.wording import quantity


def test_time_by_type_is_the_hand_sum():
    table = example().by_type()
    assert dict(zip(table.column("type"), table.column("mean_ns"), strict=True)) == {
        "CONV_2D": 6000,
        "(layout change)": 3000,
        "ERF": 3000,
        "(copy)": 1500,
        "(between steps)": 1200,
        "(sync)": 300,
    }
    assert (table.total["mean_ns"], table.total["cycles"], table.total["steps"]) == (15_000, 10_200, 3)


def test_a_copy_or_a_sync_is_not_named_as_a_node_might_be():
    assert {"copy of image", "sync of out"} < set(example().by_node().column("name"))


def test_fused_nodes_share_a_row():
    row = example().by_node().rows[0]
    assert (row["name"], row["fused"], row["nodes"]) == ("conv", "relu", ("conv", "relu"))
    assert (row["min_ns"], row["max_ns"], row["share"], row["bytes"], row["cycles"]) == (4000, 8000, 0.4, 1000, 9000)
    assert row["flops"] == pytest.approx(200_000 / 6e-6)
    assert row["idle"] == 1 / 8  # one of two threads waits for a quarter of the step


@pytest.mark.parametrize("backend", ["reference", "cpu"])
def test_tables_of_a_real_run_add_up_to_its_wall_time(backend):
    session = wb.samples.denoiser().compile(backends=[backend], threads=2)
    profile = session.profile(np.zeros((1, 16, 16, 3), np.float32).transpose(0, 3, 1, 2), runs=3)
    assert {step.backend for step in profile.steps} == {backend}
    assert "(copy)" in profile.by_type().column("type")
    for table in (profile.by_node(), profile.by_type()):
        assert table.total["mean_ns"] == pytest.approx(fmean(profile.run_ns))
        assert table.total["share"] == pytest.approx(1)
        assert min(table.column("min_ns")) >= 0
    assert {name for row in profile.by_node() for name in row["nodes"]} == {
        name for name, fate in session.plan.fates.items() if fate == "step"
    }


def test_explain_names_each_cause_with_its_share():
    text = example().explain()
    assert "example takes 15.0 µs on 2 threads (the median of 2 runs, from 10.0 µs to 20.0 µs)" in text
    assert "The slowest node is 'conv' (CONV_2D), at 6.00 µs or 40%" in text
    assert f"1 step fell back to reference, for 20% of the time (at {ODD_NAME!r}): {DECLINED}." in text
    assert "20% goes on 1 layout change" in text
    assert "10% (1.50 µs) is spent in copying inputs and outputs" in text
    assert "wait for 25% of their time" in text and "2 steps ran on one thread" in text


def test_memory_bound_depends_on_the_machine():
    # The convolution does 200 FLOP a byte: over a ridge of 10, and under one of 1000.
    fast_memory, slow_memory = example().explain(), replace(example(), stored_roofs=Roofs(100e9, 0.1e9)).explain()
    assert "40% is in 1 compute-bound step, running at 33.3 GFLOP/s, or 33% of" in fast_memory
    assert "40% is in 1 memory-bound step" in slow_memory
    assert "memory-bound" not in fast_memory and "compute-bound" not in slow_memory


def test_report_has_the_sequence_and_the_statistics():
    lines = [" ".join(line.split()) for line in example().report().splitlines()]
    assert "Before the runs: load 1.00 ms, compile 3.00 ms." in lines
    at = lines.index("Sequence of run 0")
    assert lines[at + 2 : at + 5] == [
        "run run 0 ns 10.0 µs",
        "image copy 100 ns 1.00 µs",
        "conv kernel cpu conv_nhwc 1.10 µs 4.00 µs",
    ]
    assert any(line.startswith("CONV_2D 1 6.00 µs 40.0% 4.00 µs 6.00 µs 8.00 µs") for line in lines)


def test_a_run_that_does_not_exist_is_refused():
    with pytest.raises(wb.InputError, match="numbered from 0 to 1"):
        example().sequence(2)


def test_to_pandas_keeps_numbers_as_numbers():
    frame = example().by_type().to_pandas()
    assert frame.set_index("type").mean_ns["ERF"] == 3000
    assert frame.macs.sum() == 100_000


def test_to_pandas_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(wb.UnsupportedError, match="pip install pandas"):
        example().by_type().to_pandas()


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [(999, "ns", "999 ns"), (999.7, "ns", "1.00 µs"), (-12_345, "ns", "-12.3 µs"), (2e13, "bytes", "20000 GB")],
)
def test_quantities_have_three_figures(value, unit, text):
    assert quantity(value, unit) == text


def test_a_long_name_is_cut_in_print_and_kept_in_the_rows():
    name, b = ";".join(f"network/block_{at}/relu" for at in range(40)), wb.Builder()
    model = b.build(b.relu(b.input("x", [4]), name=name))
    table = model.compile(backends=["reference"]).profile(np.ones(4, np.float32)).by_node()
    assert name in table.column("name")
    assert "\nnetwork/block_0/relu " in str(table)
    assert max(map(len, str(table).splitlines())) < 200


def test_one_disturbed_run_moves_no_rank_share_or_rate():
    calm = example()
    steps = calm.steps
    events = [event for run in range(5) for event in one_run(steps, run, 1_000_000 * run, 1)]
    # In the last run, the third step is held up for 500 µs, which would make its mean the greatest by far.
    held_up = [event for event in events if event.run == 4 and (event.kind == "run" or event.step is steps[2])]
    events = [
        replace(event, duration_ns=event.duration_ns + 500_000) if event in held_up else event for event in events
    ]
    profile = replace(calm, events=tuple(events))
    first = profile.by_node().rows[0]
    assert (first["name"], first["median_ns"], first["share"]) == ("conv", 4000, 0.4)
    assert first["flops"] == pytest.approx(200_000 / 4e-6)
    assert profile.by_type().rows[0]["type"] == "CONV_2D"
    assert "The slowest node is 'conv' (CONV_2D), at 4.00 µs or 40%" in profile.explain()
    assert "running at 50.0 GFLOP/s" in profile.explain()


def test_a_quantized_convolution_goes_by_its_own_name_and_type():
    model, x = network(), pictures(1)[0]
    profile = wb.quantize(model, [x], progress=False).compile(threads=1).profile(x, runs=1)
    layers = [row for row in profile.by_node() if row["macs"]]
    assert layers and {row["name"] for row in layers} <= {"stem", "depthwise", "project", "head", "scores"}
    assert {row["type"] for row in layers} <= {"Conv", "MatMul"}


def test_runs_that_are_each_held_up_somewhere_else_are_said_to_be():
    calm = example()
    events = [
        replace(event, duration_ns=event.duration_ns + 90_000) if event.kind == "run" or event.step is step else event
        for run, step in enumerate(calm.steps)
        for event in one_run(calm.steps, run, 1_000_000 * run, 1)
    ]
    text = replace(calm, events=tuple(events)).explain()
    assert "example takes 100 µs" in text and "add up to only 10.0 µs" in text and "at 4.00 µs or 40%" in text
    assert "add up to only" not in calm.explain()
