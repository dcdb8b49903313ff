import csv
import json
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from tests.profile.example import ODD_NAME, example

VERSION_1 = Path(__file__).parent / "data" / "version1.json"


@pytest.fixture(scope="module")
def real():
    return wb.samples.denoiser().compile(threads=2).profile(np.zeros((1, 3, 64, 64), np.float32), runs=3)


def facts(profile):
    events = [(repr(e), repr(e.parent), repr(e.step), e.step and e.step.layout) for e in profile.events]
    return events, profile.report(), profile.by_node().rows, profile.roofs


def test_a_saved_profile_loads_whole(real, tmp_path):
    real.save(tmp_path / "run.json")
    loaded = wb.Profile.load(tmp_path / "run.json")
    assert loaded.plan is None and real.plan is not None
    assert facts(loaded) == facts(real)


def test_version_1_still_loads():
    assert facts(wb.Profile.load(VERSION_1)) == facts(example())


def test_line_ends_and_a_byte_order_mark_make_no_difference(tmp_path):
    text = json.dumps(json.loads(VERSION_1.read_bytes()), indent=1)
    (tmp_path / "p.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert facts(wb.Profile.load(tmp_path / "p.json")) == facts(example())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "version 2.*upgrade"),
        ({"format": None}, "a trace is for Perfetto"),
        ({"steps": []}, "damaged"),
        ({"steps": [{}]}, "'reads' is missing"),
        ({"events": []}, "runs are not numbered"),
        ({"events": [["run", "run", 0, 0, None, None, 0, "soon"]]}, "damaged"),
        ({"threads": 1}, "a lane"),
        ({"counters": {"cycles": [1]}}, "one value for each step"),
        ({"peaks": {"flops": 1, "bytes_per_second": 0}}, "peaks"),
    ],
)
def test_a_damaged_file_says_what_is_wrong(tmp_path, change, message):
    (tmp_path / "p.json").write_text(json.dumps(json.loads(VERSION_1.read_bytes()) | change))
    with pytest.raises(wb.InputError, match=message):
        wb.Profile.load(tmp_path / "p.json")


def test_bad_paths_are_named(tmp_path):
    (tmp_path / "short.json").write_bytes(VERSION_1.read_bytes()[:500])
    with pytest.raises(wb.InputError, match="cut short"):
        wb.Profile.load(tmp_path / "short.json")
    with pytest.raises(wb.InputError, match=r"absent\.json.*No such file"):
        wb.Profile.load(tmp_path / "absent.json")
    with pytest.raises(wb.InputError, match="there is no folder"):
        example().save(tmp_path / "absent" / "p.json")
    with pytest.raises(wb.InputError, match=r"\.trace\.json"):
        example().save(tmp_path / "p.xlsx")


def test_csv_keeps_names_as_text_and_numbers_as_numbers(tmp_path):
    example().save(tmp_path / "nodes.CSV")
    with (tmp_path / "nodes.CSV").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert f"'{ODD_NAME}" in [row["name"] for row in rows]
    assert sum(float(row["mean_ns"]) for row in rows) == 15_000


@pytest.mark.parametrize("which", ["real", "example"])
def test_trace_events_have_their_fields_and_nest(which, real, tmp_path):
    profile = real if which == "real" else example()
    profile.save(tmp_path / "run.trace.json")
    records = json.loads((tmp_path / "run.trace.json").read_bytes())["traceEvents"]
    named = {(r["pid"], r["tid"]) for r in records if r["ph"] == "M" and r["name"] == "thread_name"}
    complete = [record for record in records if record["ph"] != "M"]
    stacks = {track: [] for track in named}
    for record, event in zip(complete, profile.events, strict=True):
        assert set(record) == {"name", "cat", "ph", "ts", "dur", "pid", "tid", "args"} and record["ph"] == "X"
        start, duration = round(record["ts"] * 1000), round(record["dur"] * 1000)  # the format counts microseconds
        assert (record["name"], start, duration) == (event.name, event.start_ns, event.duration_ns)
        # A viewer finds the nesting from the times alone, and drops an event that straddles another's end.
        stack = stacks[record["pid"], record["tid"]]
        while stack and stack[-1][0] <= start and stack[-1][1] is not event.parent:
            stack.pop()
        assert not stack or start + duration <= stack[-1][0]
        assert (stack[-1][1] if stack else None) is (event.parent if event.lane == 0 else None)
        stack.append((start + duration, event))
    assert len(named) == 2
