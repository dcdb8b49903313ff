"""The panel of a pipeline, with no browser."""

import numpy as np
import pytest

import workbench as wb
from tests.inference_view.browserless import colour_classifier, plain, png, send, upload
from tests.vision.made import answering, ending_in, onnx_model
from workbench.views.prediction.settings import parse
from workbench.vision import Prediction

RED, BLUE = plain((255, 0, 0)), plain((0, 0, 255))


@pytest.fixture
def panel():
    return wb.show(wb.Pipeline(colour_classifier(), backends=["reference"]), image=RED)


def guesses(panel):
    return {field["name"] for field in panel._form["fields"] if field["guessed"]}


def test_an_edit_runs_again_is_no_longer_a_guess_and_can_be_undone(panel):
    given, heard = panel.pipeline, []
    panel.observe(lambda change: heard.append(change.new.best.class_index), "prediction")
    assert {"head", "channels", "range", "mean"} <= guesses(panel)
    assert not send(panel, "edit", name="channels", text="BGR")
    assert "channels" not in guesses(panel) and given.preprocessing.channels == "RGB"
    assert panel.pipeline.session is given.session
    send(panel, "scaling", name="-1 to 1")
    assert panel.prepared.feeds["x"][0, :, 0, 0].tolist() == [-1, -1, 1]
    assert [name for name, used in panel._form["scalings"] if used] == ["-1 to 1"]
    send(panel, "reset")
    assert heard == [2, 2, 0] and panel.pipeline is given


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("mean", "1, 2", "mean must be one number, or one for each"),
        ("std", "zero", "'zero'"),
        ("std", "", "std must be"),
        ("size", "32 x 32", "fixed size"),
        ("head", "detr", "cannot be read by head"),
    ],
)
def test_a_refused_edit_says_why_and_changes_nothing(panel, name, text, said):
    before = panel.pipeline, panel.prediction, panel._form
    assert said in send(panel, "edit", name=name, text=text)
    assert (panel.pipeline, panel.prediction, panel._form) == before and not panel.chooser._progress


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("224", 224),
        ("48 X any", (48, None)),
        ("224\N{MULTIPLICATION SIGN}320", (224, 320)),
        ("-1..1", (-1, 1)),
        ("\N{MINUS SIGN}1 to 1e0", (-1, 1)),
        ("[0.485, .456 0.406]", (0.485, 0.456, 0.406)),
    ],
)
def test_settings_are_read_as_people_type_them(text, value):
    assert parse("size", text) == value


def test_each_field_takes_back_what_it_shows():
    panel = wb.show(wb.Pipeline(colour_classifier((1, 3, None, None)), fit="crop", backends=["reference"]), image=RED)
    before = panel.prediction.tensor
    for field in panel._form["fields"]:
        assert not send(panel, "edit", name=field["name"], text=field["text"])
    np.testing.assert_array_equal(panel.prediction.tensor, before)
    assert not guesses(panel)


def test_a_picture_comes_from_an_upload_a_path_or_a_sample(panel, tmp_path):
    assert not upload(panel.chooser, {"blue.png": png(BLUE)})
    assert panel.prediction.best.class_index == 2
    (tmp_path / "green.png").write_bytes(png(plain((0, 255, 0))))
    send(panel.chooser, "path", path=str(tmp_path / "green.png"))
    assert panel.prediction.best.class_index == 1
    assert upload(panel.chooser, {"notes.png": b"text"}).startswith("image 'notes.png' is empty, damaged or not")
    assert "No such file" in send(panel.chooser, "path", path=str(tmp_path / "no.png"))
    assert panel.prediction.best.class_index == 1
    send(panel.chooser, "sample", title="Photo")
    assert panel.prediction.image.shape == (600, 512, 3) and panel.chooser._current == "Photo"


def test_labels_and_the_task_can_be_changed(panel):
    assert not upload(panel, {"names.txt": "\ufeffred\r\ngreen\r\nblue\r\n".encode()})
    assert panel.prediction.best.label == "red"
    send(panel, "edit", name="head", text="raw")
    assert type(panel.prediction) is Prediction


@pytest.mark.parametrize("method", ["gradcam", "occlusion"])
def test_a_click_on_a_class_maps_the_evidence_for_it(panel, method):
    panel.result.method = method
    panel.set_image(np.hstack([RED, BLUE]))
    for target, side in ((2, 1), (0, 0)):
        send(panel.result, "pick", key=f"class:{target}")
        halves = [half.mean() for half in np.hsplit(panel.prediction.heat, 2)]
        assert panel.prediction.heat_class == target and halves[side] > 0 and halves[1 - side] < 0.1 * halves[side]
        assert panel.prediction.heat_source.method == method
    panel.set_image(BLUE)
    assert panel.prediction.heat_class == 2
    panel.result.explained = False
    assert panel.prediction.heat is None


def test_thresholds_outlast_a_change_of_picture():
    rows = np.array([[[[0, 1, 0.9, 0, 0, 0.4, 0.4], [0, 1, 0.3, 0.5, 0.5, 1, 1]]]], np.float32)
    panel = wb.show(wb.Pipeline(answering((1, 3, 16, 16), rows), backends=["reference"]), image=RED)
    panel.result.min_score = 0.2
    panel.set_image(BLUE)
    assert len(panel.prediction.boxes) == 2


def test_a_very_large_picture_is_scaled_down_for_a_model_of_open_size_and_that_is_said():
    model = onnx_model([("Relu", "x", "y", {})], {"x": (1, 3, None, None)}, ["y"])
    panel = wb.show(wb.Pipeline(model, "raw", backends=["reference"]), image=plain(9, (1500, 3000)))
    assert panel.prediction.tensor.shape == (1, 3, 1024, 2048) and "scaled down" in panel.prediction.notes[0]
    panel.set_image(RED)
    assert panel.prediction.tensor.shape == (1, 3, 16, 16) and not panel.prediction.notes


def test_an_error_in_a_decode_function_shows_in_the_panel():
    pipeline = wb.Pipeline(colour_classifier(), decode=lambda raw: 1 // int(raw.image[0, 0, 0]), backends=["reference"])
    assert upload(wb.show(pipeline, image=RED).chooser, {"x.png": png(BLUE)}).startswith("ZeroDivisionError")


def test_the_saved_picture_has_the_input_and_marks_the_guesses(panel, tmp_path):
    panel.save(tmp_path / "x.svg")
    saved = (tmp_path / "x.svg").read_text()
    # By ImageNet's figures, red is (1 - 0.485) / 0.229 and no green is -0.456 / 0.224.
    assert "float32[1,3,16,16]" in saved and "from -2.036 to 2.249" in saved and ">guess<" in saved


def test_undoing_edits_keeps_uploaded_labels_and_an_old_error_goes(tmp_path):
    panel = wb.show(wb.Pipeline(wb.samples.digit_classifier(), backends=["reference"]))
    given = panel.pipeline
    (tmp_path / "names.txt").write_text("\n".join("abcdefghij"))
    panel.edit(mean=0.25)
    panel.receive([tmp_path / "names.txt"])
    assert panel.pipeline.preprocessing.mean != given.preprocessing.mean
    panel.chooser._error = "that picture is damaged"
    panel.on_reset()
    assert panel.pipeline.preprocessing == given.preprocessing and list(panel.pipeline.labels) == list("abcdefghij")
    assert not panel._form["edited"] and not panel.chooser._error
    panel.on_remove_labels()
    assert panel.pipeline is given


def test_a_doubt_shows_the_raw_outputs_and_offers_the_heads():
    panel = wb.show(wb.Pipeline(ending_in([], 512), backends=["reference"]), image=RED)
    assert type(panel.prediction) is Prediction and panel._form["heads"] == ["classes", "embedding"]
    assert "can be read in 2 ways" in panel._form["doubt"] and "=" not in panel._form["doubt"]
    assert not send(panel, "edit", name="head", text="embedding")
    assert panel.prediction.head == "embedding" and not panel._form["doubt"]


def test_errors_speak_of_the_panels_controls_and_python_still_hears_of_options(panel):
    said = upload(panel, {"names.txt": b"a\nb\nc\nd\ne\nf\ng\n"})
    assert "Upload labels" in said and "=" not in said
    assert "=" not in send(panel, "edit", name="head", text="detr")
    with pytest.raises(wb.InputError, match="labels="):
        panel.edit(labels=list("abcdefg"))


def test_a_model_that_gives_nan_opens_and_names_the_node():
    model = ending_in(["Sqrt"], 3, [-1, -1, -1])
    explorer = wb.explore(wb.Pipeline(model, head="classes", backends=["reference"]), RED)
    assert "NaN" in explorer.inference._form["doubt"] and "Sqrt" in explorer.inference._form["doubt"]
    assert np.isnan(explorer.inference.prediction.values[0]).all() and explorer.timeline and not explorer.problem


def test_the_panel_saves_a_model_that_needs_no_options(panel, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    panel.edit(channels="BGR", labels=["b", "g", "r"])
    assert not send(panel, "save", name="mine")
    assert wb.Pipeline(wb.load("mine.onnx"))(RED).best.label == "r"
    assert "already a file" in send(panel, "save", name="mine")


def test_a_size_beyond_the_machines_memory_is_refused_before_it_is_tried(monkeypatch):
    panel = wb.show(wb.Pipeline(colour_classifier((1, 3, None, None)), backends=["reference"]), image=RED)
    monkeypatch.setattr("workbench.analysis.inspect.footprint.memory_limit", lambda: 100_000_000)
    assert "too large" in send(panel, "edit", name="size", text="2000 x 2000")


def test_uploads_of_pictures_and_labels_have_limits(panel):
    for widget, name, limit in ((panel.chooser, "a.png", 100_000_000), (panel, "a.txt", 50_000_000)):
        assert "over the limit" in send(widget, "offer", token="t", names=[name], sizes=[limit + 1])
        assert not send(widget, "offer", token="u", names=[name], sizes=[limit])


def test_a_heat_map_that_cannot_be_made_leaves_a_note_and_the_controls_working(panel):
    result = panel.result
    result.explained = True
    result.layer = "y"
    assert panel.prediction.heat_source.layer == "x" and "cannot be taken at 'y'" in panel.prediction.notes[-1]
    result.method = "attention"
    assert panel.prediction.heat is None and panel.prediction.notes[-1].endswith("; choose another method")
    result.method = "occlusion"
    assert panel.prediction.heat is not None and not panel.prediction.notes
