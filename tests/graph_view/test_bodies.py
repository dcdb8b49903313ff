"""Branches and loops in the graph, the timeline, the explorer and a diff."""

import numpy as np
import openvino as ov
import pytest
from openvino import opset13

import workbench as wb
from tests.control import test_tflite as tflite
from tests.formats.openvino.oracle import write
from tests.graph_view import nested
from tests.graph_view.geometry import connections, faults, scene_of
from tests.graph_view.nested import X
from tests.pages.made import text_of
from tests.profile.drawn import words
from workbench.views.graph.blocks import GROUPINGS
from workbench.views.graph.diagram import Block
from workbench.views.graph.subjects import ModelSubject
from workbench.views.graph.view import GraphView
from workbench.views.graph.written import Written
from workbench.views.profile.lanes import timeline_of

PRODUCT_MACS = 4 * 8 * 8


def wiring(boxes):
    return {box.title if box.is_end else box.name: [source.name for source in box.sources] for box in boxes}


def rows(panel, section):
    return {row["label"]: row["value"] for row in panel["sections"][section]}


def profiled(model, **feeds):
    feeds = {name: np.asarray(value) for name, value in feeds.items()}
    return model.compile(threads=1).profile({"x": X, **feeds}, runs=2)


def test_wires_lead_into_both_branches_and_out_through_the_if():
    view = GraphView(ModelSubject(nested.branch()))
    whole = view.find("chosen_node")
    assert [child.title for child in whole.children] == ["then", "else", "If"]
    wires = wiring(view.root.boxes)
    assert wires["p1_node"] == wires["p2_node"] == ["a_node"]
    assert wires["chosen_node"] == ["flag", "short_node", "long_node"]
    assert view.box_of["w1_node"].name == "p1_node" and view.box_of["p1_node"].lines == ["W 8\xd78"]


def test_a_loop_shows_what_it_carries_and_its_weights_stay_weights():
    boxes = [box for box in Written(nested.loop()).boxes if box.within]
    assert wiring(boxes) == {
        "h": ["x"],
        "p_node": ["h"],
        "s_node": ["p_node", "x"],
        "new_node": ["s_node"],
        "each_node": ["new_node"],
        "next h": ["new_node"],
        "each": ["each_node"],
    }
    ends = [box.tags[0][0] for box in boxes if box.is_end]
    assert ends == ["from the turn before", "to the next turn", "a result of each turn"]
    assert boxes[1].lines == ["W 8\xd78"]


def test_a_scan_tells_its_state_from_what_it_slices():
    tags = {box.title: box.tags[0][0] for box in Written(nested.scan()).boxes if box.within and box.kind == "input"}
    assert tags == {"total": "from the turn before", "row": "one slice each turn"}


@pytest.mark.parametrize("grouping", GROUPINGS)
@pytest.mark.parametrize("make", [nested.branch, nested.loop, nested.scan, nested.branch_in_loop])
def test_every_node_is_in_one_box_and_every_wire_is_drawn(make, grouping):
    model = make()
    view = GraphView(ModelSubject(model), grouping=grouping)
    assert sorted(name for box in view.root.boxes for name in box.nodes) == sorted(
        node.name for node in model.source.all_nodes
    )
    view.unfold_all()
    scene = scene_of(view)
    assert not faults(scene)
    wanted = {(str(view.keys[source]), str(view.keys[box])) for box in view.root.boxes for source in box.sources}
    assert connections(scene) == wanted


def test_totals_reach_into_bodies_and_count_the_larger_branch():
    widget = wb.show(nested.branch())
    size = rows(widget.panel, "Size")
    assert (size["Nodes"], size["Parameters"]) == ("10", "128")
    assert size["MACs"] == f"{2 * PRODUCT_MACS} (counting the larger branch)"
    widget.selected = "chosen_node"
    assert rows(widget.panel, "Then") == {"Nodes": "3", "Parameters": "64", "MACs": str(PRODUCT_MACS)}
    widget.colour = "macs"
    widget.fold_all()
    assert str(2 * PRODUCT_MACS) in words(widget) and str(3 * PRODUCT_MACS) not in words(widget)
    widget.selected = "t2_node"
    assert "Tanh" in words(widget) and rows(widget.panel, "Part of") == {"If": "chosen_node"}


@pytest.mark.parametrize("flag", [True, False])
def test_the_branch_that_did_not_run_is_told_apart_and_stays_folded(flag):
    model = nested.branch()
    view = GraphView(ModelSubject(model, profile=profiled(model, flag=flag)))
    ran, idle = view.find("chosen_node").children[:2][:: 1 if flag else -1]
    assert ran in view.unfolded and idle not in view.unfolded
    assert idle.is_idle and not ran.is_idle
    timed = view.colouring("time").values
    assert timed.keys() & ran.boxes and timed.keys().isdisjoint(idle.boxes)


def test_turns_are_counted_even_for_a_branch_with_no_step():
    model = nested.branch_in_loop()
    profile = profiled(model, count=7)
    view = GraphView(ModelSubject(model, profile=profile))
    turns = {item.frame.role: item.frame.turns for item in view.items if isinstance(item, Block) and item.frame}
    assert turns == {"body": 7, "then": 2, "else": 5}


def test_inner_steps_lie_under_their_loops_bar():
    timeline = timeline_of([profiled(nested.loop(), count=5)])
    outer, inner = (lane for lane in timeline.lanes if lane.labelled)
    (bar,) = (each for each in outer.slices if timeline.items[each.item].kind == "Loop · 5 turns")
    assert timeline.items[bar.item].nodes == ("y_node",)
    assert {"p_node", "new_node"} <= {name for each in inner.slices for name in timeline.items[each.item].nodes}
    assert bar.start_ns <= inner.slices[0].start_ns
    assert inner.slices[-1].start_ns + inner.slices[-1].duration_ns <= bar.start_ns + bar.duration_ns


def test_the_executed_form_and_the_plan_have_the_steps_of_a_body():
    model = nested.loop()
    profile = profiled(model, count=5)
    view = GraphView(ModelSubject(model, profile=profile), "executed")
    product = view.box_of["p_node"]
    assert product.step.macs == PRODUCT_MACS and product.within.turns == 5
    assert [block.title for block in view.blocks_around(product)] == ["Loop body"]
    assert not faults(scene_of(view))
    assert "p_node" in wb.show(profile.plan).table.column("name")


def test_the_explorer_says_that_a_tensor_is_stacked_over_turns():
    explorer = wb.explore(nested.loop(), {"x": X, "count": np.array(3)})
    explorer.selected = "p_node"
    explorer.tab = "values"
    tensor, _ = explorer._inspect()
    assert tensor.array.shape == (3, 4, 8)
    np.testing.assert_allclose(tensor.array[0], X @ nested.square(0.1), rtol=1e-5)
    assert any(line.startswith("Stacked over 3 turns of 'y_node'") for line in words(explorer))
    explorer.tab = "layout"
    assert not explorer._absent


def test_the_explorer_says_that_a_tensor_was_not_computed():
    explorer = wb.explore(nested.branch(), {"x": X, "flag": np.array(True)})
    explorer.selected = "p1_node"
    np.testing.assert_allclose(explorer._inspect()[0].array, X @ nested.square(0.1), rtol=1e-5)
    explorer.selected = "p2_node"
    assert (
        explorer._absent == "This tensor was not computed: the else_branch of 'chosen_node' did not run on this input."
    )


def test_a_diff_finds_what_differs_inside_a_body():
    assert wb.diff(nested.branch(), nested.branch()).equal and wb.diff(nested.loop(), nested.loop()).equal
    diff = wb.diff(nested.branch(), nested.branch("Sigmoid", 0.3))
    assert [(each.kind, each.a_nodes) for each in diff.differences] == [
        ("weights", ("p1_node",)),
        ("operator", ("short_node",)),
    ]
    assert "Sigmoid" in words(wb.show(diff))


def test_a_branchs_bar_names_the_side_that_ran():
    assert "If · else" in [item.kind for item in timeline_of([profiled(nested.branch(), flag=False)]).items]


def test_a_saved_page_has_the_nodes_of_a_body_and_not_its_constants(tmp_path):
    model = nested.parsed(
        """scaled (float[4] x, bool flag) => (float[4] y) {
            y = If(flag) <
                then_branch = yes () => (float[4] more) {
                    factor = Constant<value = float[2] {0.73112, 0.73112}>()
                    mean = ReduceMean(factor)
                    more = Mul(x, mean)
                },
                else_branch = no () => (float[4] same) { same = Identity(x) }>
        }"""
    )
    widget = wb.show(model, selected="factor_node")
    assert "0.7311" in str(widget.panel)
    widget.save(tmp_path / "graph.html")
    page = text_of(tmp_path / "graph.html")
    assert "more_node" in page and "0.7311" not in page


def test_a_side_that_the_sizes_rule_out_never_runs():
    model = nested.parsed(
        """sized (float[N,8] x) => (float[N,8] y) {
            count = Size(x)
            limit = Constant<value = int64 {40}>()
            small = Less(count, limit)
            y = If(small) <
                then_branch = yes () => (float[N,8] same) { same = Identity(x) },
                else_branch = no () => (float[N,8] less) { less = Tanh(x) }>
        }"""
    )
    for shapes, wanted in (({}, ["", ""]), ({"x": (4, 8)}, ["", "never runs"]), ({"x": (6, 8)}, ["never runs", ""])):
        assert [frame.how_often for frame in ModelSubject(model, shapes).written.frames("y_node")] == wanted
    explorer = wb.explore(model, {"x": X})
    explorer.selected = "less_node"
    assert explorer._absent.startswith("This tensor was not computed")


def ends_in_bodies(boxes):
    return [box.tags[0][0] for box in boxes if box.is_end and box.within]


def test_a_tflite_while_has_a_condition_and_a_body():
    model = wb.load(tflite.cell())
    profile = model.compile(threads=1).profile({"t1": np.array(3, np.int32), "t2": X[:1, :4]}, runs=1)
    view = GraphView(ModelSubject(model, profile=profile))
    (whole,) = (item for item in view.root.children if isinstance(item, Block))
    condition, body, _ = whole.children
    assert (condition.title, body.title, body.frame.turns) == ("condition", "body", 3)
    assert ends_in_bodies(condition.boxes) == ["from the turn before", "whether to go on"]
    assert ends_in_bodies(body.boxes) == ["from the turn before"] * 2 + ["to the next turn"] * 2
    assert next(box.lines for box in body.boxes if box.family == "layer") == ["W 4\xd74"]
    assert not faults(scene_of(GraphView(view.subject, "executed")))


def test_a_composite_operator_is_no_branch():
    model = wb.load(tflite.composite())
    drawn = words(wb.show(model, profile=model.compile(threads=1).profile(X[:1, :4], runs=1)))
    assert "TANH" in drawn and not any("branch" in line or "ran" in line.split() for line in drawn)


def test_an_openvino_loop_shows_its_back_edges(tmp_path):
    def build(x, h):
        item, state = (opset13.parameter([4, 1], np.float32) for _ in range(2))
        after = opset13.tanh(state + item)
        node = opset13.tensor_iterator()
        node.set_function(ov.Model([after], [item, state]))
        node.set_sliced_input(item, x.output(0), 0, 1, 1, -1, 1)
        node.set_merged_input(state, h.output(0), after.output(0))
        return [node.get_iter_value(after.output(0), -1)]

    model = wb.load(write(tmp_path / "model.xml", build, [X, X[:, :1]]))
    assert sorted(ends_in_bodies(Written(model).boxes)) == [
        *("from the turn before", "one slice each turn", "to the next turn")
    ]
