"""What the explorer says of a tensor's axes, its place in the picture and its place in memory."""

import numpy as np
import pytest

import workbench as wb
from workbench.analysis.inspect.run import Run
from workbench.formats.filters import filter_axes
from workbench.ops import Conv
from workbench.runtime.execute import Execution
from workbench.tensors.layout import aligned_empty
from workbench.views.graph.subjects import ModelSubject
from workbench.views.inspection import inspect, storage_of

PHOTO = np.arange(32 * 32 * 3, dtype=np.uint8).reshape(32, 32, 3)
CORPUS = [
    "onnx/fastestdet.onnx",
    "onnx/mobilenet_v1_0.25_224.onnx",
    "tflite/mobilenet_v1_0.25_224.tflite",
    "tflite/resnet8_cifar10_int8.tflite",
    "mindspore/fastestdet.ms",
    "tensorflow/face_mask_detection.pb",
    "openvino/face-detection-retail-0004-FP16-INT8.xml",
]


def ones(*shape):
    return np.ones(shape, np.float32)


def run_of(model, x=None):
    (info,) = model.inputs
    session = model.compile(threads=1)
    feeds = {info.name: wb.random_tensor(info.shape, info.dtype.name) if x is None else x}
    return Run(model, session, feeds, session.profile(feeds, 1))


def inspector(model):
    run = run_of(model)
    return lambda name: inspect(model, run, name, None)


def sized(corpus, path):
    model = wb.load(corpus / "models" / path)
    (info,) = model.inputs
    return ModelSubject(model, {info.name: [size or 1 for size in info.shape]}).written.model


@pytest.fixture(scope="module")
def transformer():
    """4 x 4 patches with a class token, in which 4 heads of 4 features make every size look like every other."""
    b = wb.Builder()
    patches = b.conv(b.input("x", [1, 3, 32, 32]), ones(16, 3, 8, 8) / 200, strides=8, name="patches")
    flat = b.transpose(b.reshape(patches, [1, 16, 16], name="flat"), [0, 2, 1], name="table")
    tokens = b.concat([ones(1, 1, 16), flat], 1, name="tokens")
    heads = b.transpose(b.reshape(tokens, [1, 17, 4, 4], name="split"), [0, 2, 1, 3], name="heads")
    weights = b.softmax(heads @ b.transpose(heads, [0, 1, 3, 2]), name="attention")
    mixed = b.reshape(b.transpose(weights @ heads, [0, 2, 1, 3]), [1, 17, 16])
    _, rest = b.split(b.dense(mixed, ones(16, 16)), [1, 16], 1)
    grid = b.reshape(rest, [1, 4, 4, 16], name="grid")
    windows = b.transpose(b.reshape(grid, [1, 2, 2, 2, 2, 16]), [0, 1, 3, 2, 4, 5])
    windows = b.reshape(windows, [4, 2, 2, 16], name="windows")
    back = b.transpose(b.reshape(windows, [1, 2, 2, 2, 2, 16]), [0, 1, 3, 2, 4, 5])
    return inspector(b.build(b.reshape(back, [1, 4, 4, 16], name="back")))


@pytest.mark.parametrize("name", ["flat", "table", "tokens", "split", "heads", "windows"])
def test_tokens_and_windows_are_laid_out_on_the_photo(transformer, name):
    found = transformer(name)
    assert found.grid.maps(found.array).shape == (1, 16, 4, 4)
    np.testing.assert_array_equal(found.under(PHOTO), PHOTO)


def test_no_photo_lies_under_attention(transformer):
    assert transformer("attention").under(PHOTO) is None


@pytest.mark.parametrize(("name", "axes"), [("x", "NCHW"), ("patches", "NCHW"), ("grid", "NHWC"), ("back", "NHWC")])
def test_the_photo_lies_under_patches_wherever_they_are_a_grid(transformer, name, axes):
    assert transformer(name).axes == axes
    np.testing.assert_array_equal(transformer(name).under(PHOTO), PHOTO)


def test_three_heads_are_not_drawn_as_colours():
    b = wb.Builder()
    found = inspector(b.build(b.softmax(b.input("x", [1, 3, 9, 9]), name="attention")))("attention")
    assert wb.show(found.array, axes=found.axes).mode == "grid"


def test_the_photo_is_cut_padded_and_mirrored_as_the_tensor_is():
    b = wb.Builder()
    x = b.conv(b.input("x", [1, 3, 32, 32]), ones(3, 3, 1, 1))
    numbers = [np.array([number]) for number in (-1, -99, 3, -1)]
    results = [
        b.conv(x, ones(2, 3, 9, 9), name="valid"),
        b.op("Pad", x, np.array([0, 0, 4, 0, 0, 0, 0, 0]), name="padded"),
        b.op("Slice", x, *numbers, name="mirrored"),
        b.transpose(x, [0, 1, 3, 2], name="turned"),
        b.concat([x, x], 2, name="stacked"),
    ]
    found = inspector(b.build(*results))
    np.testing.assert_array_equal(found("valid").under(PHOTO), PHOTO[4:28, 4:28])
    np.testing.assert_array_equal(found("padded").under(PHOTO), np.pad(PHOTO, [(4, 0), (0, 0), (0, 0)]))
    np.testing.assert_array_equal(found("mirrored").under(PHOTO), PHOTO[:, ::-1])
    assert found("turned").axes == "NCWH"
    assert found("stacked").grid.maps(found("stacked").array).shape == (1, 6, 32, 32)  # each copy at its own places


def test_a_tensor_that_is_fused_away_is_not_said_to_be_stored():
    b = wb.Builder()
    wide = b.conv(b.input("x", [1, 8, 8, 8]), ones(8, 8, 1, 1), name="conv")
    found = inspector(b.build(b.softmax(b.relu(wide, name="relu"), 1)))
    assert found("conv").stored.where == "as an array" and "fused away in the step 'conv'" in found("conv").stored.note
    assert (found("relu").stored.where, found("relu").stored.placement.title) == ("as stored", "NHWC")


@pytest.mark.parametrize("path", CORPUS)
def test_what_is_said_to_be_stored_is_in_that_memory_during_a_run(corpus, path):
    model = sized(corpus, path)
    run = run_of(model)
    expected = run.session.trace(run.feeds)
    storage = storage_of(run)
    views = {name: view for name in expected if (view := storage.view_of(name))}
    arena = aligned_empty((run.plan.arena_bytes,), np.dtype(np.uint8))
    execution = Execution.with_new_outputs(run.plan, arena, list(run.feeds.values()))
    seen = set(run.feeds)
    for step, segment in zip(run.plan.steps, run.session._runner.planner.one_by_one(run.plan), strict=True):
        execution.advance([segment])
        for name, view in views.items():
            if any(view.buffer is written.buffer for written in step.writes):
                actual, wanted = execution.frame.array(view).astype(float), expected[name].astype(float)
                seen |= {name} if np.linalg.norm(actual - wanted) <= 0.02 * np.linalg.norm(wanted) else set()
    assert not [name for name, view in views.items() if name not in seen and view.buffer.role != "input"]
    # Between OpenVINO's FakeQuantize nodes the plan stores integers, which are not the file's float tensors.
    assert len(views) >= (20 if "INT8" in path else 0.8 * sum(bool(step.ops) for step in run.plan.steps))


@pytest.mark.parametrize("path", CORPUS)
def test_every_convolutions_result_and_filters_have_their_axes(corpus, path):
    model = sized(corpus, path)
    run, axes = run_of(model), filter_axes(model.source)
    sources = {node.name: node for node in model.source.nodes}
    for node in model.graph.nodes:
        if isinstance(node.op, Conv):
            source = sources[node.origin[0]]
            result = inspect(model, run, source.outputs[0], source)
            assert [result.array.shape[result.letters.index(axis)] for axis in "NCHW"] == list(node.output.shape)
            assert result.under(PHOTO) is not None or 1 in node.output.shape[2:]
            filters, lowered = model.graph.tensors[source.inputs[1]], node.inputs[1]
            letters = axes[source.inputs[1]]
            if filters.data is not None and lowered.data is not None and filters.dtype == lowered.dtype:
                turned = filters.data.transpose([letters.index(axis) for axis in "GOIHW" if axis in letters])
                np.testing.assert_array_equal(turned.ravel(), lowered.data.ravel())


@pytest.mark.parametrize(
    ("path", "axes"),
    [(CORPUS[1], "OIHW"), (CORPUS[2], "OHWI"), (CORPUS[4], "OHWI"), (CORPUS[5], "HWIO")],
)
def test_first_layer_filters_are_drawn_by_their_formats_axes(corpus, path, axes):
    source = wb.load(corpus / "models" / path).source
    first = next(node for node in source.nodes if "conv" in node.op_type.lower())
    name = first.inputs[1].removesuffix("/read")
    assert wb.show(source.tensors[name]).axes == axes


def test_a_channels_last_input_is_addressed_by_its_own_axes(corpus):
    stored = inspector(sized(corpus, CORPUS[2]))("input").stored
    assert (stored.placement.title, stored.placement.address((0, 10, 20, 2))) == ("NHWC", 4 * ((10 * 224 + 20) * 3 + 2))
