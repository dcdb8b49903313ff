"""Past a limit, a refusal comes within five seconds of processor time and 256 MB, on a machine said to have 2 GB."""

import cProfile
import json
import re
from itertools import combinations

import numpy as np
import pytest

import workbench as wb
from benchmarks import scaling
from tests.robustness import oversized
from tests.robustness.caps import python
from tests.systems import needs_linux
from workbench import limits
from workbench.backends.memory import Buffer, View
from workbench.runtime.planning.arena import assign_offsets


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    printed = python("-m", oversized.__name__, str(tmp_path_factory.mktemp("limits")))
    return dict(map(json.loads, printed.splitlines()))


@pytest.mark.slow
@pytest.mark.parametrize("case", oversized.CASES)
@needs_linux("this cap on memory")
def test_too_much_is_refused_quickly(outcomes, case):
    assert re.search(oversized.CASES[case][1], outcomes[case])


def test_nesting_up_to_the_limit_runs():
    x, deepest = np.full((1, 1, 4, 4), 3, np.float32), limits.MAX_NESTING
    assert wb.load(oversized.calls(deepest - 1, 1)).compile(backends=["reference"]).run(x)[0].max() == -3
    assert wb.load(oversized.branches(deepest)).source.nodes[0].op_type == "If"


def test_a_crowd_of_buffers_shares_memory_without_overlap(rng):
    lives = np.sort(rng.integers(0, 1000, (800, 2)))
    buffers = [Buffer(int(rng.integers(0, 500)), first_step=int(a), last_step=int(b)) for a, b in lives]
    size = assign_offsets(buffers)
    assert max(buffer.offset + buffer.nbytes for buffer in buffers) <= size
    assert size < 0.8 * sum(buffer.nbytes for buffer in buffers)
    for a, b in combinations(buffers, 2):
        together = a.first_step <= b.last_step and b.first_step <= a.last_step
        assert not (together and max(a.offset, b.offset) < min(a.offset + a.nbytes, b.offset + b.nbytes))


@pytest.mark.parametrize("graph", scaling.GRAPHS)
def test_the_work_grows_in_proportion_to_the_nodes(graph):
    """Counted in calls of functions, which unlike time are the same on every machine."""

    def calls(nodes):
        with cProfile.Profile() as profile:
            list(scaling.stages(scaling.onnx_file(scaling.GRAPHS[graph](nodes))))
        return sum(entry.callcount for entry in profile.getstats())

    _, few, many = map(calls, (60, 60, 600))  # the first loads the kernels
    assert many < 12 * few


def test_planning_a_wide_concat_makes_views_in_proportion_to_its_inputs(monkeypatch):
    made, counts = [], []
    monkeypatch.setattr(View, "__post_init__", lambda view: made.append(None))
    for nodes in (60, 600):
        made.clear()
        wb.load(scaling.onnx_file(scaling.unrolled(nodes))).compile(backends=["cpu"])
        counts.append(len(made))
    assert counts[1] < 12 * counts[0]
