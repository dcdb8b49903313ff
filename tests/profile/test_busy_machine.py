"""Time that the system gives to other programs is shown as that, and is no node's."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

import workbench as wb
from tests.profile.example import example
from workbench.backends.base import Step
from workbench.runtime.recorder import Recording, events_of
from workbench.views.profile.lanes import timeline_of

MS = 1_000_000


def kernel_of(*shares):
    recording = Recording(start_ns=MS, end_ns=100 * MS)
    recording.add([Step("cpu", "k", (), ())], MS * np.array([shares]))
    return next(event for event in events_of([recording], 1) if event.kind == "kernel")


@pytest.mark.parametrize(
    ("shares", "delay"),
    [
        ([(1, 11, 8)], 8),
        ([(1, 4, 0), (1, 11, 8)], 7),  # the first thread needed 3 of the 10
        ([(1, 11, 0), (1, 9, 6)], 0),  # the wait held nobody up
        ([(1, 11, 8), (0, 0, 0)], 8),
    ],
)
def test_a_step_is_delayed_by_what_its_longest_share_did_not_need(shares, delay):
    kernel = kernel_of(*shares)
    assert (kernel.duration_ns, kernel.off_core_ns) == (10 * MS, delay * MS)


def test_the_wait_leaves_the_node_in_tables_words_timeline_and_file(tmp_path):
    calm = example()
    moved = {None: None}
    for event in calm.events:
        lost = event.duration_ns * 3 // 4 if event.step is calm.steps[0] else 0
        moved[event] = replace(event, parent=moved[event.parent], off_core_ns=lost)
    replace(calm, events=tuple(moved[event] for event in calm.events)).save(tmp_path / "busy.json")
    profile = wb.Profile.load(tmp_path / "busy.json")
    times = {row["type"]: row["mean_ns"] for row in profile.by_type()}
    assert (times["CONV_2D"], times["(off the core)"], times["(between steps)"]) == (1500, 4500, 1200)
    assert "the runs spent 30% of their time off the core" in profile.explain()
    assert "ERF 29%" in profile.explain()  # 3,000 ns of 10,500
    assert "-bound" not in profile.explain() and "-bound" in calm.explain()
    timeline = timeline_of([profile], run=0)
    bars = [(timeline.items[s.item].label, s.start_ns, s.duration_ns, s.waiting) for s in timeline.lanes[0].slices]
    assert bars[1:3] == [("conv", 1100, 1000, False), ("(off the core)", 2100, 3000, True)]


@contextmanager
def sharing_one_core():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    spin = "import time\nprint(flush=True)\nend = time.time() + 60\nwhile time.time() < end: pass"
    try:
        with subprocess.Popen([sys.executable, "-S", "-c", spin], stdout=subprocess.PIPE) as other:
            try:
                other.stdout.readline()
                yield
            finally:
                other.kill()
    finally:
        os.sched_setaffinity(0, allowed)


@pytest.mark.skipif(sys.platform != "linux", reason="it binds a process to a core")
@pytest.mark.parametrize(("backend", "side"), [("cpu", 192), ("reference", 64)])
def test_nodes_are_charged_no_more_than_the_processor_time_that_was_used(backend, side):
    session = wb.samples.denoiser().compile(backends=[backend], threads=1)
    x = np.zeros((1, 3, side, side), np.float32)
    session.run(x)
    with sharing_one_core():
        started = time.thread_time_ns()
        profile = session.profile(x, runs=30)
        used_ns = time.thread_time_ns() - started
    assert 0 < sum(map(sum, profile.step_ns().values())) < 1.25 * used_ns  # on the wall, they take twice as long
    assert "The machine was busy" in profile.explain()
