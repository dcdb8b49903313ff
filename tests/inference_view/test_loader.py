"""The panel that opens a model, with no browser."""

from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnx
import pytest

import workbench as wb
from tests.inference_view.browserless import send, upload
from tests.systems import needs_links
from tests.vision.made import onnx_model
from workbench.analysis.inspect import footprint
from workbench.widgets import uploads
from workbench.widgets.loader import ModelLoader, without_code
from workbench.widgets.reach import typed_path

DATA = Path(wb.samples.__file__).parent / "data"
XML, BIN = ({f"net.{end}": (DATA / f"digit_classifier.{end}").read_bytes()} for end in ("xml", "bin"))


@pytest.fixture
def used():
    return []


@pytest.fixture
def loader(used):
    loader = ModelLoader(lambda *given, **options: used.append((*given, options)))
    yield loader
    loader.close()


def start(loader, backend="reference", **sizes):
    offered = {name: [size["text"] for size in form] for name, _, form in loader._loaded["inputs"]}
    return send(loader, "start", sizes=offered | sizes, backend=backend, threads=1)


@pytest.mark.parametrize("batches", [[XML | BIN], [BIN | XML], [XML, BIN], [BIN, XML]])
def test_two_files_make_a_model_in_any_order_and_leave_nothing_behind(loader, used, batches, monkeypatch):
    monkeypatch.setattr(uploads, "PIECE_BYTES", 9973)
    errors = [upload(loader, files) for files in batches]
    assert not any(errors) and loader._folder is None
    assert not start(loader)
    assert used[0][0](wb.samples.digits().images[7]).best.class_index == 7


def test_external_data_can_follow_its_model(loader, tmp_path):
    model = onnx.load(DATA / "digit_classifier.onnx")
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="weights.dat")
    assert not upload(loader, {"m.onnx": (tmp_path / "m.onnx").read_bytes()})
    assert (loader._waiting, loader._wanted) == (["m.onnx"], "weights.dat")
    assert not upload(loader, {"weights.dat": (tmp_path / "weights.dat").read_bytes()})
    assert loader._loaded["name"] == "m"


def test_each_file_that_fails_says_why_under_its_own_name(loader, tmp_path):
    send(loader, "sample", name="denoiser")
    assert "'empty.onnx'" in upload(loader, {"empty.onnx": b""}) and not loader._loaded
    assert "'page.html'" in upload(loader, {"page.html": b"<!DOCTYPE html><html></html>"})
    assert upload(loader, {"a.onnx": b"1", "b.onnx": b"2"}).startswith("the upload holds several models")
    assert "does not exist" in send(loader, "path", path=str(tmp_path / "no.onnx"))
    assert not loader._progress


def test_an_upload_over_the_limit_is_refused_before_any_of_it_is_sent(loader):
    requests = []
    loader.send = requests.append
    error = send(loader, "offer", token="t", names=["big.onnx"], sizes=[3 * 10**9])
    assert f"3.00 GB is over the limit of {loader._limit}" in error and not requests


def test_an_upload_that_is_given_up_leaves_no_part_and_takes_no_more(loader):
    loader.send = lambda request: None
    send(loader, "offer", token="old", names=["../a.onnx"], sizes=[4])
    send(loader, "piece", b"ab", token="old", file=0)
    folder = Path(loader._folder.name)
    assert (folder / "a.onnx").read_bytes() == b"ab"
    send(loader, "offer", token="new", names=["b.onnx"], sizes=[4])
    send(loader, "piece", b"cd", token="old", file=0)
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == {"b.onnx": b""}
    assert "b.onnx is gone" in send(loader, "cancel", problem="b.onnx is gone")
    assert not list(folder.iterdir()) and not loader._progress


def test_sizes_backend_and_threads_reach_the_pipeline(loader, used):
    send(loader, "sample", name="denoiser")
    [[name, _, sizes]] = loader._loaded["inputs"]
    assert [size["label"] for size in sizes if size["is_open"]] == ["height", "width"]
    assert "size must be" in start(loader, **{name: ["1", "3", "tall", ""]}) and not used
    assert not start(loader, **{name: ["1", "3", "32", ""]})
    [(pipeline, _)] = used
    assert pipeline.preprocessing.size == (32, None)
    assert (pipeline.session.backends, pipeline.session.threads) == (("reference", "onnx"), 1)


def test_a_model_that_takes_no_picture_is_explored_on_numbers_of_the_chosen_size():
    explorer = wb.explore()
    explorer.loader.set_model(onnx_model([("Relu", "x", "y", {})], {"x": (None, 7)}, ["y"]))
    assert explorer.loader._loaded["inputs"][0][2][0] == {"label": "axis 0", "text": "1", "is_open": True}
    for wrong, said in (("-1", "whole numbers"), ("", "whole numbers"), ("9" * 14, "too large")):
        assert said in start(explorer.loader, x=[wrong, "7"])
    assert not start(explorer.loader, x=["5", "7"])
    plan = explorer._run.session.plan
    assert plan.graph.inputs[0].shape == (5, 7) and plan.graph.inputs[0].dtype == np.float32
    assert {step.backend for step in plan.steps} == {"reference"}


@pytest.mark.parametrize(("first", "wanted"), [(BIN, "net.xml"), (XML, "net.bin")])
def test_half_a_model_is_no_error_and_its_other_file_is_asked_for(loader, first, wanted):
    assert not upload(loader, first)
    assert loader._wanted == wanted


def test_errors_give_no_advice_that_needs_a_cell(loader, tmp_path):
    (tmp_path / "net.xml").write_bytes(XML["net.xml"])
    assert send(loader, "path", path=str(tmp_path / "net.xml")).endswith("is missing; put it beside the model")
    assert without_code("it has 2 inputs.\nTo go on, call wb.explore(model, {})") == "it has 2 inputs"
    assert without_code("Conv 'a' has group=3; export it again") == "Conv 'a' has group=3; export it again"


@pytest.mark.parametrize(("height", "width"), [("99999", "99999"), ("99999", ""), ("2000", "2000")])
def test_a_size_that_would_fill_the_memory_is_refused_before_anything_runs(loader, used, monkeypatch, height, width):
    monkeypatch.setattr(footprint, "memory_limit", lambda: 2e9)
    send(loader, "sample", name="denoiser")
    [[name, _, _]] = loader._loaded["inputs"]
    assert "Choose smaller sizes" in start(loader, **{name: ["1", "3", height, width]}) and not used
    assert not start(loader, **{name: ["1", "3", "600", "512"]})


def test_a_voila_page_reaches_only_its_own_folder(loader, tmp_path, monkeypatch):
    page, other = tmp_path / "page", tmp_path / "page2"
    for folder in (page, page / ".hidden", other):
        folder.mkdir()
        (folder / "m.onnx").write_bytes((DATA / "digit_classifier.onnx").read_bytes())
    monkeypatch.chdir(page)
    assert not send(loader, "path", path="../page2/m.onnx")  # in a notebook
    monkeypatch.setenv("VOILA_PREHEAT", "False")
    chooser = wb.show(wb.Pipeline(wb.samples.digit_classifier(), backends=["reference"])).chooser
    for path in ["../page2/m.onnx", str(other), "../absent", ".hidden/m.onnx", "~/m.onnx"]:
        for widget in (loader, chooser):
            assert "only the files in its own folder" in send(widget, "path", path=path)
    assert not send(loader, "path", path="m.onnx")
    monkeypatch.setenv("WORKBENCH_FOLDERS", str(other))
    assert not send(loader, "path", path=str(other))


@pytest.mark.parametrize("path", [r"\\server\share\m.onnx", "//server/share/m.onnx"])
def test_a_voila_page_refuses_a_network_path_without_looking_it_up(path, monkeypatch):
    monkeypatch.setenv("VOILA_PREHEAT", "False")
    with patch("os.path.realpath", return_value="elsewhere") as look_up, pytest.raises(wb.InputError, match="its own"):
        typed_path(path)
    look_up.assert_not_called()


@needs_links
def test_a_link_cannot_lead_out_of_a_voila_pages_folder(loader, tmp_path, monkeypatch):
    (tmp_path / "link.onnx").symlink_to(DATA / "digit_classifier.onnx")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VOILA_PREHEAT", "False")
    chooser = wb.show(wb.Pipeline(wb.samples.digit_classifier(), backends=["reference"])).chooser
    for widget in (loader, chooser):
        assert "only the files in its own folder" in send(widget, "path", path="link.onnx")


@pytest.mark.parametrize(("memory", "limit"), [(2 * 10**9, 500_000_000), (64 * 10**9, 2_000_000_000)])
def test_a_model_may_take_a_quarter_of_the_memory(memory, limit, monkeypatch):
    monkeypatch.setattr("workbench.widgets.loader.memory_limit", lambda: memory)
    loader = ModelLoader(print)
    assert "over the limit" in send(loader, "offer", token="t", names=["a.onnx"], sizes=[limit + 1])
    assert not send(loader, "offer", token="u", names=["a.onnx"], sizes=[limit])
    loader.close()
