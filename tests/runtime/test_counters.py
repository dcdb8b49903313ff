"""Software events take the same path as hardware ones, and every Linux kernel has them."""

import errno
import mmap
import os
import struct
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import workbench as wb
from tests.systems import needs_linux
from workbench.runtime import counters


def needs(*events):
    try:
        counters.event_names(events)
    except wb.UnsupportedError as problem:
        pytest.skip(str(problem))


@pytest.fixture(scope="module")
def model():
    """A product of 134 million multiply-accumulates between two steps with next to nothing to do."""
    b = wb.Builder()
    x, small = b.input("x", (512, 512)), b.input("small", (4,))
    before = b.softmax(small, name="before")
    product = b.dense(x, np.ones((512, 512), np.float32), name="product")
    return b.build(before, product, b.softmax(before, name="after"))


FEED = {"x": np.ones((512, 512), np.float32), "small": np.ones(4, np.float32)}


@pytest.mark.hardware
@pytest.mark.parametrize("backend", ["reference", "cpu"])
def test_counts_go_to_the_step_that_caused_them(model, backend, tmp_path):
    needs("task-clock")
    session = model.compile(backends=[backend], threads=1)
    profile = session.profile(FEED, runs=3, counters=["task-clock", "page-faults"])
    busy_ns = {row["name"]: row["task-clock"] for row in profile.by_node() if row["nodes"]}
    assert busy_ns["product"] > 5 * max(busy_ns["before"], busy_ns["after"]) > 0
    assert profile.by_type().total["task-clock"] == pytest.approx(sum(profile.counters["task-clock"]))
    profile.save(tmp_path / "profile.json")
    assert wb.Profile.load(tmp_path / "profile.json").counters == profile.counters


@pytest.mark.hardware
def test_page_faults_are_counted_exactly():
    needs("page-faults")

    @wb.extend.register_op("test.TouchPages")
    class TouchPages(wb.extend.Op):
        def evaluate(self, x):
            for _ in range(300):
                with mmap.mmap(-1, mmap.PAGESIZE) as page:
                    page[0] = 1
            return x

    b = wb.Builder()
    session = b.build(b.relu(b.op("test.TouchPages", b.relu(b.input("x", (4,)))))).compile(backends=["reference"])
    call = session.bind({"x": FEED["small"]}, {session.plan.graph.output_names[0]: np.zeros(4, np.float32)})
    assert call.profile(runs=4, counters="page-faults").counters["page-faults"] == pytest.approx((0, 300, 0), abs=3)


@pytest.fixture
def opened(monkeypatch, tmp_path):
    """Stands in for the kernel with files whose count rises at each reading, by the event's number plus one."""
    seen = []

    def open_event(attributes, thread):
        _, _, number = struct.unpack_from("=IIQ", attributes)
        path = tmp_path / f"counter{len(seen)}"
        (np.arange(1000) * (number + 1)).tofile(path)
        seen.append((thread, os.open(path, os.O_RDONLY)))
        return seen[-1][1]

    monkeypatch.setattr(counters, "_perf_event_open", open_event)
    return seen


@needs_linux("perf events")
def test_every_thread_of_the_session_is_counted_and_the_files_are_closed(model, opened):
    events = ["cycles", "instructions", "cache-misses"]
    with model.compile(backends=["cpu"], threads=3) as session:
        counts = session.profile(FEED, runs=2, counters=events).counters
        threads, steps = {thread for thread, _ in opened if thread}, len(session.plan.steps)
        assert len(threads) == 3
        assert all(Path(f"/proc/self/task/{thread}").is_dir() for thread in threads)
    assert counts == {"cycles": (3,) * steps, "instructions": (6,) * steps, "cache-misses": (12,) * steps}
    for _, file in opened:
        with pytest.raises(OSError, match="Bad file"):
            os.fstat(file)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (errno.ENOENT, "cannot count 'cycles': this machine has no such hardware counter.*'task-clock'"),
        (errno.EACCES, "does not allow perf events.*perf_event_paranoid"),
        (errno.ENOSYS, "perf_event_open failed"),
    ],
)
@needs_linux("perf events")
def test_a_machine_without_counters_says_so(model, monkeypatch, code, message):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(counters, "_perf_event_open", refuse)
    with pytest.raises(wb.UnsupportedError, match=message):
        model.compile(backends=["reference"]).profile(FEED, counters=["cycles"])


def test_another_system_says_that_counters_need_linux(model, monkeypatch):
    session = model.compile(backends=["reference"])
    monkeypatch.setattr(counters, "sys", SimpleNamespace(platform="win32"))
    with pytest.raises(wb.UnsupportedError, match="counters need Linux's perf events"):
        session.profile(FEED, counters=["cycles"])


def test_an_unknown_counter_is_refused(model):
    with pytest.raises(wb.InputError, match="no counter 'cylces'; choose from cycles, instructions"):
        model.compile(backends=["reference"]).profile(FEED, counters=["cylces"])


@pytest.mark.hardware
def test_the_processor_counts_instructions(model):
    needs("cycles", "instructions")
    profile = model.compile(backends=["cpu"], threads=2).profile(FEED, runs=2, counters=["cycles", "instructions"])
    row = next(row for row in profile.by_node() if row["name"] == "product")
    assert row["instructions"] >= 512**3 / 16  # no instruction that we use does more than 16 of them
    assert row["cycles"] > 0
