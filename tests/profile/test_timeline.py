from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

import workbench as wb
from tests.profile.drawn import marks, words
from tests.profile.example import ODD_NAME, example, one_run
from workbench.runtime.profile.tables import side_by_side
from workbench.views.profile.lanes import lanes_scene, timeline_of
from workbench.views.profile.overview import overview_scene
from workbench.views.profile.roofline import roofline_scene
from workbench.views.scene import Circle, Line, Rect
from workbench.views.table import sorted_rows

X = np.zeros((1, 3, 32, 32), np.float32)


def test_a_run_can_be_clicked_beside_one_that_was_held_up():
    profile = example()
    events = (*one_run(profile.steps, 0, 0, 1), *one_run(profile.steps, 1, 20_000, 1000))
    scene = overview_scene(replace(profile, events=events), 900, 0)
    assert [bar.height for bar in marks(scene, Rect) if bar.key] == [3, pytest.approx(44)]


def test_lanes_show_each_threads_work_and_waits():
    lanes = timeline_of([example()], run=0).lanes
    steps, first, second = ([(s.start_ns, s.duration_ns, s.waiting) for s in lane.slices] for lane in lanes)
    assert steps == first == [(100, 1000, 0), (1100, 4000, 0), (5100, 2000, 0), (7100, 2000, 0), (9100, 200, 0)]
    assert second[:4] == [(100, 1000, True), (1100, 3000, False), (4100, 1000, True), (5100, 2000, True)]


def test_two_profiles_share_one_axis():
    timeline = timeline_of([example(), example(scale=3)], run=1)
    assert [lane.title for lane in timeline.lanes if lane.labelled] == ["A steps", "B steps"]
    assert [lane.slices[1].duration_ns for lane in timeline.lanes if lane.labelled] == [8000, 24_000]
    assert timeline.end_ns == 60_000


def test_a_window_fills_the_width_with_one_kernel_and_a_fused_node_selects_it():
    scene = lanes_scene(timeline_of([example()], 0), 898, window=(1100, 5100), selected="relu")  # 800 wide inside
    assert [round(bar.width) for bar in marks(scene, Rect) if bar.fill == "blue"] == [799, 799, 599]
    assert len([bar for bar in marks(scene, Rect) if bar.stroke]) == 1


def test_side_by_side_compares_the_same_work_however_it_was_fused():
    a, b = (wb.samples.denoiser().compile(backends=[name]).profile(X, 2) for name in ("reference", "cpu"))
    assert len(a.steps) > len(b.steps)
    for types in (True, False):
        table = side_by_side(a, b, types=types)
        assert table.total["a_ns"] == pytest.approx(np.mean(a.run_ns))  # of two runs, the median is the mean
        assert table.total["b_ns"] == pytest.approx(np.mean(b.run_ns))
    fused = max(b.steps, key=lambda step: len(step.origin))
    (row,) = (row for row in table if not set(fused.origin).isdisjoint(row["nodes"]))
    assert row["a_ns"] == pytest.approx(sum(s.mean_ns for s in a.shares if set(s.nodes) & set(row["nodes"])))


def test_the_roofline_puts_a_node_at_its_intensity_and_speed():
    scene = roofline_scene([example()], 900)
    (dot,), (roof,) = marks(scene, Circle), marks(scene, Line)
    (x0, y0), (x1, y1), _ = roof.points
    # The ridge is at 10 FLOP a byte and 100 GFLOP/s, and the node at 200 and 33.3. The slope is one decade a decade.
    decades = (dot.x - x1) / (x1 - x0), (dot.y - y1) / (y0 - y1)
    assert decades[0] / decades[1] == pytest.approx(np.log10(20) / np.log10(3))
    assert "compute-bound, at 33% of the roof" in dot.tip


@pytest.mark.parametrize("tab", ["summary", "nodes", "types", "roofline", None])
@pytest.mark.parametrize("against", [None, example(scale=2)])
def test_a_loaded_profile_draws_every_tab(tab, against, tmp_path):
    widget = wb.show(wb.Profile.load(Path(__file__).parent / "data/version1.json"), tab=tab, against=against)
    widget.selected = ODD_NAME
    assert {ODD_NAME, "load", "1.00 ms", "compile", "3.00 ms", "thread 1"} <= set(words(widget))
    widget.save(tmp_path / "timeline.png")
    assert PIL.Image.open(tmp_path / "timeline.png").width == 1800


def test_another_profile_keeps_the_selection():
    widget = wb.show(example(), run=1, window=(0, 500), tab="nodes")
    widget.selected = "conv"
    widget.set_profile(example(scale=10))
    assert (widget.selected, widget.run, widget.window) == ("conv", None, None)
    assert "60.0 µs" in words(widget) and widget._table["rows"][0][0][2] == "60.0 µs"


@pytest.mark.parametrize("option", [{"run": 2}, {"tab": "graph"}, {"window": (5, 1)}, {"against": "b.json"}])
def test_bad_options_are_refused_by_name(option):
    with pytest.raises(wb.InputError, match=next(iter(option))):
        wb.show(example(), **option)


def test_tables_sort_with_blanks_last():
    table = example().by_type()
    assert [row["bytes"] for row in sorted_rows(table, "bytes")] == [1000, 1600, 1600, None, None, None]
    assert [row["bytes"] for row in sorted_rows(table, "-bytes")] == [1600, 1600, 1000, None, None, None]
    drawn = words(wb.show(table, order="mean_ns"))
    assert drawn.index("(sync)") < drawn.index("CONV_2D") < drawn.index("total")
    with pytest.raises(wb.InputError, match="the columns are type, steps"):
        wb.show(table, order="speed")


def test_the_arena_map_has_a_box_for_each_buffer_and_marks_the_peak():
    b = wb.Builder("chain")
    wide = b.conv(b.input("x", [1, 1, 10, 10]), np.ones((4, 1, 1, 1), np.float32), name="widen")  # 1,600 bytes
    narrow = b.conv(b.relu(wide, name="relu"), np.ones((2, 4, 1, 1), np.float32), name="narrow")  # 800 bytes
    widget = wb.show(b.build(b.relu(narrow, name="last")).compile(backends=["reference"]).plan)
    widget.selected = "narrow"
    boxes = {box.key: box for box in marks(widget.scene(), Rect) if box.key}
    assert {name: box.fill for name, box in boxes.items()} == {"widen": "blue", "relu": "orange", "narrow": "green"}
    assert boxes["widen"].height == pytest.approx(2 * boxes["narrow"].height)
    for p, q in combinations(boxes.values(), 2):
        overlap = min(p.x + p.width, q.x + q.width) - max(p.x, q.x), min(p.y + p.height, q.y + q.height) - max(p.y, q.y)
        assert min(overlap) < 1e-6
    assert "peak 3.20 kB, at step 1: relu" in words(widget)


def test_a_plan_with_no_steps_and_its_profile_still_draw():
    b = wb.Builder("nothing")
    session = b.build(b.input("x", [2])).compile()
    assert any(line.startswith("Empty") for line in words(wb.show(session.plan)))
    profile = session.profile(np.zeros(2, np.float32), 1)
    assert "nothing takes" in profile.explain()
    assert "No step has a convolution or a matrix product." in words(wb.show(profile, tab="roofline"))
