"""`wb.show` of a model and of a diff, with no browser."""

import math
from base64 import b64decode
from io import BytesIO
from xml.etree import ElementTree

import numpy as np
import PIL.Image
import pytest

import workbench as wb
from tests.graph_view import models


def texts(widget, tmp_path):
    widget.save(tmp_path / "graph.svg")
    return [text.text for text in ElementTree.parse(tmp_path / "graph.svg").iterfind(".//{*}text")]


def paints(widget):
    return {getattr(item, "name", item.title): paint for item, paint in widget._picture().drawing.paints.items()}


def rows(widget, heading):
    return {row["label"]: row["value"] for row in widget.panel["sections"][heading]}


def test_selecting_a_node_unfolds_its_block_and_fills_the_panel(tmp_path):
    graph = wb.show(models.residual(8))
    assert "Conv" not in texts(graph, tmp_path)
    graph.selected = "/blocks.5/conv2"
    assert texts(graph, tmp_path).count("Conv") == 2
    assert (graph.panel["title"], rows(graph, "Attributes")) == ("Conv", {"pads": "[1, 1, 1, 1]"})
    assert rows(graph, "Inputs") == {"/blocks.5/relu1": "float32[1,4,8,8]", "w": "float32[4,4,3,3]"}
    with pytest.raises(wb.InputError, match=r"no node '/blocks\.5/conv3'. Did you mean"):
        graph.selected = "/blocks.5/conv3"


def test_the_selection_survives_a_change_of_form_and_the_panel_names_the_kernel():
    model = models.residual(2)
    graph = wb.show(model, selected="/blocks.1/norm")
    graph.form = "executed"
    (step,) = (step for step in model.compile().plan.steps if "/blocks.1/norm" in step.origin and step.ops)
    assert rows(graph, "Kernel")["Kernel"] == step.kernel
    assert "/blocks.1/conv1" in [row["node"] for row in graph.panel["sections"]["Fused with"]]


def test_macs_and_memory_are_counted_for_the_given_shapes_and_add_up_in_blocks():
    graph = wb.show(models.residual(8, shape=(1, 4, "h", "w")), shapes={"x": (1, 4, 10, 10)}, colour="macs")
    assert paints(graph)["blocks.0"].note == "28.8 k"  # twice 10 x 10 x 4 results of 4 x 3 x 3 products
    graph.colour = "memory"
    assert paints(graph)["blocks.0"].note == "10.8 kB"  # 4 bytes times (6 x 400 results, 2 x 144 and 4 x 4 weights)


@pytest.mark.parametrize("form", ["written", "executed"])
def test_the_times_on_the_graph_are_the_whole_of_the_profile(form):
    model = models.residual(2)
    profile = model.compile().profile(np.ones((1, 4, 8, 8), np.float32), runs=1)
    graph = wb.show(model, profile=profile, form=form)
    values = graph.subject.colouring("time", graph._view.root.boxes).values
    kernels = [event for event in profile.events if event.kind == "kernel"]
    assert sum(values.values()) == pytest.approx(sum(event.duration_ns - event.off_core_ns for event in kernels))
    with pytest.raises(wb.InputError, match="profile of this model"):
        wb.show(models.residual(1), profile=profile)


def test_a_folded_block_shows_its_worst_error_and_nan_is_worst():
    errors = {"/blocks.0/conv1": 0.1, "/blocks.0/add": 0.4, "/blocks.1/add": 0.01, "/blocks.2/add": math.nan}
    graph = wb.show(models.residual(8), colour=errors | {"/blocks.2/conv1": 0.2})
    found = {name: (paint.fill, paint.note) for name, paint in paints(graph).items()}
    assert found == {"blocks.0": ("heat7", "0.4"), "blocks.1": ("heat0", "0.01"), "blocks.2": ("heat7", "nan")}
    graph.colour_by({"/blocks.3/add": "suspect"}, "verdict")
    assert (graph.colour, paints(graph)["blocks.3"].note) == ("verdict", "suspect")


def test_a_choice_that_cannot_be_met_is_undone_and_explained_in_the_widget():
    graph = wb.show(models.residual(1, shape=(1, 4, "h", "w")))
    graph.set_state({"form": "executed"})  # as the browser does
    assert graph.form == "written" and "pass shapes=" in graph._error
    with pytest.raises(wb.InputError, match="are open"):
        graph.colour = "macs"
    assert graph.colour == "type"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"color": "time"}, "no option 'color'. Did you mean 'colour'"),
        ({"colour": "tme"}, "Did you mean 'time'"),
        ({"colour": 3}, "colour must be one of"),
        ({"blocks": True}, "blocks must be one of"),
        ({"form": "run"}, "form must be one of"),
        ({"colour": {"nothing": 1}}, "no node or tensor 'nothing'"),
        ({"colour": {"x": [1]}}, "all numbers or all words"),
        ({"shapes": {"x": (1, 2)}}, r"needs float32\[1,4,8,8\]"),
        ({"selected": 3}, "no node 3"),
        ({"height": "tall"}, "height is in pixels"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(wb.InputError, match=message):
        wb.show(models.residual(1), **options)


def test_a_model_that_cannot_run_shows_where_and_why(tmp_path):
    graph = wb.show(models.unrunnable())
    assert texts(graph, tmp_path).count("cannot run") == 1
    assert list(rows(graph, "Cannot run")) == ["acme.Sparkle"]


def test_a_node_is_coloured_by_the_medians_of_the_steps_that_the_tables_name_after_it():
    model = models.residual(3)
    profile = model.compile().profile(np.ones((1, 4, 8, 8), np.float32), runs=5)
    graph = wb.show(model, profile=profile, blocks="none")
    values = {box.name: ns for box, ns in graph.subject.colouring("time", graph._view.root.boxes).values.items()}
    medians = {}
    for step, times in profile.step_ns().items():
        medians[step.name] = medians.get(step.name, 0) + np.median(times)
    assert values == pytest.approx(medians)


def test_a_diff_marks_the_nodes_that_differ(tmp_path):
    graph = wb.show(wb.diff(models.residual(8), models.residual(9, last="Sigmoid")))
    added = [name for name, paint in paints(graph).items() if paint.note == "added"]
    assert len(added) == 6 and "/blocks.8/relu2" in added
    graph.selected = "/blocks.8/relu2"
    assert "only the second model" in rows(graph, "Differences")["added"]
    same = wb.show(wb.diff(models.residual(1), models.residual(1)))
    assert not paints(same) and "The models are equal" in texts(same, tmp_path)


def test_a_model_as_a_cells_last_expression_leaves_a_picture_no_larger_than_a_screen():
    data, _ = models.residual(200)._repr_mimebundle_()
    picture = PIL.Image.open(BytesIO(b64decode(data["image/png"])))
    assert picture.size == (1350, 840) and len(picture.getcolors(1 << 16)) > 100
    assert "application/vnd.jupyter.widget-view+json" in data
