"""Modules in the graph, in a profile's tables and on the timeline."""

from dataclasses import replace

import numpy as np
import pytest

import workbench as wb
from tests.graph_view import models
from tests.modules import recorded
from tests.profile.example import ODD_NAME, example
from workbench.graph.source import Module
from workbench.views.graph.blocks import gather
from workbench.views.graph.written import Written
from workbench.views.profile.lanes import timeline_of
from workbench.widgets.explore import Explorer


def picture(widget, tmp_path):
    widget.save(tmp_path / "picture.svg")
    return (tmp_path / "picture.svg").read_text(encoding="utf-8")


def outline(block):
    return [(item.title, getattr(item, "kind", ""), getattr(item, "count", 1)) for item in block.children]


def test_like_blocks_fold_into_one_with_a_count(tmp_path):
    repeated = gather(Written(recorded.network(3)).boxes).children[2]
    assert (repeated.title, repeated.kind, repeated.count) == ("blocks", "Block", 3)
    assert outline(repeated) == [(f"blocks.{at}", "Block", 1) for at in range(3)]
    drawn = picture(wb.show(recorded.network(3)), tmp_path)
    assert ">3 \xd7 Block<" in drawn and ">stem<" in drawn and "blocks.1" not in drawn


def test_a_block_that_differs_is_not_hidden_in_the_count():
    blocks = gather(Written(recorded.network(4, last_activation="Sigmoid")).boxes).children[2]
    assert outline(blocks) == [("blocks.0 to 2", "Block", 3), ("blocks.3", "Block", 1)]


def test_a_very_long_run_unfolds_into_shorter_ones():
    repeated = gather(Written(recorded.network(41)).boxes).children[2]
    assert [child.count for child in repeated.children] == [10, 10, 10, 10, 1]


def test_nodes_that_only_work_out_sizes_have_no_box():
    nodes = [("Shape", "sizes", ["x"]), ("Relu", "relu", ["x"]), ("Reshape", "again", ["relu", "sizes"])]
    boxes = Written(models.from_nodes(nodes, ["again"], ("batch", 4))).boxes
    assert [box.nodes for box in boxes[1:-1]] == [["relu"], ["again", "sizes"]]


@pytest.mark.parametrize("blocks", ["auto", "none"])
def test_a_module_can_be_selected_and_coloured(blocks):
    graph = wb.show(recorded.network(3), selected="blocks.1", blocks=blocks)
    assert (graph.selected, graph.panel["title"], graph.panel["subtitle"]) == ("blocks.1", "Block", "blocks.1")
    assert graph._shown().boxes[-1].name == "node_relu_1"
    sizes = {row["label"]: row["value"] for row in graph.panel["sections"]["Size"]}
    assert sizes == {"Nodes": "4", "Parameters": "144", "MACs": "9.22 k"}
    graph.colour_by({"blocks.1": 1, "blocks.1.conv": 2}, "error")
    values = {box.name: value for box, value in graph._view.colouring("error").values.items()}
    assert values == {"node_inner_1": 1, "node_conv_1": 2, "node_add_1": 1, "node_relu_1": 1}
    graph.drop_colour("error")
    assert graph.colour == "type"


def test_the_explorer_shows_a_modules_result_and_its_time(tmp_path):
    explorer = Explorer()
    explorer.set_model(recorded.network(3), {"x": recorded.X}, backends=["reference"])
    explorer.selected = "blocks.1"
    assert (explorer.tensor, explorer.graph.selected, explorer.timeline.selected) == ("relu_1", "blocks.1", "blocks.1")
    explorer.tensor = "blocks.0.conv"
    assert explorer.tensor == "conv_0"
    table = explorer.timeline.profiles[0].by_module(2)
    (time,) = (table.cells(row)[3] for row in table if row["name"] == "blocks.1")
    assert f">{time}<" in picture(explorer.graph, tmp_path)


@pytest.fixture
def profile():
    """Median times: 9,000 ns in body.conv, 3,000 in body itself, and 3,000 in copies and between steps."""
    plain = example()
    body = (Module("", "Net"), Module("body", "Block"))
    modules = {
        "conv": (*body, Module("body.conv", "Conv2d")),
        "relu": (*body, Module("body.act", "ReLU")),
        ODD_NAME: body,
    }
    return replace(plain, subject=replace(plain.outline, modules=modules))


@pytest.mark.parametrize(
    ("depth", "expected"),
    [
        (None, [("body.conv", "Conv2d", 9000), ("body", "Block", 3000)]),
        (1, [("body", "Block", 12_000)]),
        ("type", [("Conv2d", "Conv2d", 9000), ("Block", "Block", 3000)]),
    ],
)
def test_time_by_module_adds_up_to_the_whole(profile, depth, expected, tmp_path):
    profile.save(tmp_path / "profile.json")
    for each in (profile, wb.Profile.load(tmp_path / "profile.json")):
        table = each.by_module(depth)
        assert [(row["name"], row["type"], row["median_ns"]) for row in table if row["nodes"]] == expected
        assert table.total["median_ns"] == 15_000


@pytest.mark.parametrize("depth", [0, -1, 1.5, "class", True])
def test_a_depth_that_cannot_be_is_refused(profile, depth):
    with pytest.raises(wb.InputError, match="depth must be"):
        profile.by_module(depth)


def test_a_model_with_no_modules_has_one_row_for_its_nodes():
    assert [(row["name"], row["median_ns"]) for row in example().by_module() if row["nodes"]] == [
        ("(no module)", 12_000)
    ]


def test_the_timeline_has_a_lane_and_a_table_of_modules(profile):
    timeline = timeline_of([profile], run=0)
    (lane,) = (lane for lane in timeline.lanes if lane.of_modules)
    bars = [(timeline.items[each.item].label, each.start_ns, each.duration_ns) for each in lane.slices]
    assert bars == [("body.conv", 1100, 6000), ("body", 7100, 2000)]
    for against, key in ((None, "median_ns"), (profile, "b_ns")):
        table = wb.show(profile, tab="modules", against=against)._tab_table()
        np.testing.assert_equal([(row["name"], row[key]) for row in table][:2], [("body", 12_000), ("body.conv", 9000)])


def test_a_step_that_chains_two_layers_is_shared_by_their_multiplications(tmp_path):
    b = wb.Builder()
    x = b.input("x", (1, 16, 200, 200))
    wide = b.conv(x, np.ones((64, 16, 1, 1), np.float32), name="first/conv")
    model = b.build(b.conv(b.relu(wide, name="first/relu"), np.ones((8, 64, 1, 1), np.float32), name="second/conv"))
    session = model.compile(threads=1)
    assert "conv_1x1+conv_1x1" in [step.kernel for step in session.plan.steps]
    session.profile(np.ones((1, 16, 200, 200), np.float32), runs=3).save(tmp_path / "profile.json")
    profile = wb.Profile.load(tmp_path / "profile.json")
    rows = {row["name"]: row for row in profile.by_module().rows}
    assert (rows["first"]["macs"], rows["second"]["macs"]) == (40_000 * 16 * 64, 40_000 * 64 * 8)
    chained = profile.step_medians[profile.steps[0]]
    assert rows["first"]["median_ns"] == pytest.approx(chained * 2 / 3, abs=1)
    assert sum(row["share"] for row in rows.values()) == pytest.approx(1, abs=1e-4)
