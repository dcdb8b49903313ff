"""A saved page holds no weights, local paths or user name."""

import numpy as np
import PIL.Image
import pytest
from onnx import TensorProto, helper, numpy_helper

import workbench as wb
from tests.evaluation.made import digit_folder
from tests.pages.made import proto_of, text_of
from workbench.widgets.pages.privacy import public_text, without_homes

WEIGHT = "0.731"  # how every weight below begins, however many figures are shown


@pytest.fixture(autouse=True)
def user(monkeypatch):
    monkeypatch.setenv("LOGNAME", "zelda")


def weighted(shift=0.0):
    """With weights in every place from which a view shows some."""
    value = np.float32(0.73112 + shift)
    table = numpy_helper.from_array(np.full((3, 1, 1), value))
    nodes = [
        helper.make_node("Conv", ["x", "w", "b"], ["a"], "conv"),
        helper.make_node("Mul", ["a", "gain"], ["c"], "scale"),
        helper.make_node("Constant", [], ["k"], "tensor", value=table),
        helper.make_node("Add", ["c", "k"], ["d"], "add"),
        helper.make_node("Constant", [], ["f"], "number", value_float=float(value)),
        helper.make_node("Sub", ["d", "f"], ["e"], "sub"),
        helper.make_node("Constant", [], ["g"], "list", value_floats=[float(value)] * 8),
        helper.make_node("Div", ["e", "g"], ["h"], "div"),
        helper.make_node("QuantizeLinear", ["h", "gain"], ["q"], "quantize"),
        helper.make_node("DequantizeLinear", ["q", "gain"], ["r"], "dequantize"),
        helper.make_node("Reshape", ["r", "sizes"], ["y"], "reshape"),
    ]
    weights = {"w": np.full((3, 3, 1, 1), value), "b": np.full(3, value), "gain": value, "sizes": np.array([1, 192])}
    return wb.load(proto_of(nodes, **weights).SerializeToString())


def test_a_graph_keeps_shapes_and_loses_values(tmp_path):
    graph = wb.show(weighted(), selected="conv")
    graph.save(tmp_path / "x.html")
    text = text_of(tmp_path / "x.html")
    assert WEIGHT not in text and "[1, 192]" in text and "float32[3,3,1,1]" in text
    assert WEIGHT in str(graph.panel) and WEIGHT in graph._document.decode()  # the widget itself still has them


def test_a_diff_says_where_weights_differ_and_not_what_they_are(tmp_path):
    diff = wb.diff(weighted(), weighted(0.0003))
    wb.show(diff).save(tmp_path / "x.html")
    text = text_of(tmp_path / "x.html")
    assert WEIGHT in repr(diff) and WEIGHT not in text and "9 of 9 values differ" in text


@pytest.mark.parametrize("tab", ["values", "layout"])
def test_an_explorer_saves_the_activation_on_show_but_never_a_weight(tmp_path, tab):
    explorer = wb.explore(weighted(), {"x": np.zeros((1, 3, 8, 8), "f4")})
    explorer.selected = "conv"
    explorer.tab = tab
    explorer.tensor = "x"
    assert tab in explorer.for_page().traits["_panes"]
    explorer.tensor = "w"
    assert list(explorer.for_page().traits["_panes"]) == ["details"]
    explorer.save(tmp_path / "x.html")
    assert WEIGHT not in text_of(tmp_path / "x.html")


def test_the_weights_of_a_branch_and_of_an_unknown_operator(tmp_path):
    body = helper.make_graph(
        [helper.make_node("Mul", ["x", "inner"], ["z"], "inside")],
        "body",
        [],
        [helper.make_tensor_value_info("z", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.float32(0.73112), "inner")],
    )
    nodes = [
        helper.make_node("ReduceMax", ["x"], ["most"], "most", keepdims=0),
        helper.make_node("Cast", ["most"], ["any"], "any", to=TensorProto.BOOL),
        helper.make_node("If", ["any"], ["a"], "if", then_branch=body, else_branch=body),
        helper.make_node("Odd", ["a"], ["y"], "odd", domain="acme", coefficients=[0.73112, 0.73113]),
    ]
    wb.show(wb.load(proto_of(nodes).SerializeToString())).save(tmp_path / "x.html")
    assert WEIGHT not in text_of(tmp_path / "x.html")


def test_what_exporters_and_cameras_record_is_left_out(tmp_path):
    trace = 'File "/srv/secret/train.py", line 3, in forward\n    return secret(x)'
    nodes = [
        helper.make_node("GlobalAveragePool", ["x"], ["a"], "/home/zelda/pool", doc_string=trace),
        helper.make_node("Flatten", ["a"], ["y"], "flatten"),
        helper.make_node("Odd", ["y"], ["z"], "odd", domain="acme", stack=trace, table=r"D:\secret\table.txt"),
    ]
    helper.set_metadata_props(nodes[0], {"pkg.torch.onnx.stack_trace": trace})
    proto = proto_of(nodes)
    proto.doc_string = proto.graph.doc_string = "Trained on /srv/secret/data.yaml"
    proto.producer_name = "/opt/secret/exporter"
    helper.set_model_props(proto, {"author": "A secret one", "args": "--data /srv/secret"})
    folder = tmp_path / "secret"
    folder.mkdir()
    (folder / "Zelda_net.onnx").write_bytes(proto.SerializeToString())
    exif = PIL.Image.Exif()
    exif[0x013B] = "A secret artist"
    PIL.Image.new("RGB", (20, 20), "red").save(folder / "secret.jpg", exif=exif)

    model = wb.load(folder / "Zelda_net.onnx")
    wb.report(model, folder / "secret.jpg", tmp_path / "report.html")
    profile = model.compile().profile(np.ones((1, 3, 8, 8), "f4"), 2)
    for name, thing in {"profile": profile, "plan": profile.plan, "table": profile.by_node()}.items():
        wb.show(thing).save(tmp_path / f"{name}.html")
    for page in tmp_path.glob("*.html"):
        text = text_of(page).lower()
        assert "secret" not in text and "/zelda" not in text and "zelda_" not in text, page.name
    text = text_of(tmp_path / "report.html")
    assert "table.txt" in text and "_net" in text and "Likeliest classes" in text


def test_an_evaluation_names_its_pictures_and_not_their_folder(tmp_path):
    folder = tmp_path / "secret" / "digits"
    digit_folder(folder, 20)
    (folder / "3" / "zelda.png").write_bytes(b"no picture")
    evaluation = wb.evaluate(wb.Pipeline(wb.samples.digit_classifier(), threads=1), folder, progress=False)
    assert len(evaluation.problems) == 1
    for thing in (evaluation, evaluation.problems):
        wb.show(thing).save(tmp_path / "x.html")
        text = text_of(tmp_path / "x.html")
        assert "secret" not in text and "zelda" not in text and "3/….png" in text


def test_a_frame_of_a_stream_has_its_caption_without_the_user(tmp_path):
    (tmp_path / "secret").mkdir()
    PIL.Image.new("L", (28, 28)).save(tmp_path / "secret" / "by_zelda.png")
    pipeline = wb.Pipeline(wb.samples.digit_classifier(), threads=1)
    wb.show(pipeline.stream(tmp_path / "secret")).save(tmp_path / "x.html")
    text = text_of(tmp_path / "x.html")
    assert "by_….png" in text and "secret" not in text and "zelda" not in text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("cannot read '/mnt/My Data/cats/1.png': no such file", "cannot read '1.png': no such file"),
        (r"cannot read 'C:\\Users\\Ann Lee\\cats\\1.png'", "cannot read '1.png'"),
        (r"\\server\share\net.onnx", "net.onnx"),
        ("file:///data/net.onnx", "net.onnx"),
        ("/home/ann", "~"),
        ("zelda-v2, by Zelda; zeldas", "…-v2, by …; zeldas"),
        ("microsoft/resnet-50 at https://example.org/a/b, 1/2", "microsoft/resnet-50 at https://example.org/a/b, 1/2"),
        ("node '/layer1/Conv' failed", "node '/layer1/Conv' failed"),
    ],
)
def test_paths_in_messages(text, expected):
    assert public_text(text, {"/layer1/Conv"}) == expected


def test_names_that_look_like_home_folders_stay_apart():
    assert without_homes("/home/a/Conv\n/home/b/Conv\n/home/a/Relu\n/tower/home/a") == (
        "~/Conv\n~2/Conv\n~/Relu\n/tower/home/a"
    )
