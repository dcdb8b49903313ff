"""Nearest-neighbour resizing takes the pixel that the format's own runtime takes, also where that is a close call."""

from itertools import product
from typing import get_args

import numpy as np
import onnx
import onnxruntime
import pytest

import workbench as wb
from tests.formats.export.forms import Fixed, graph_of
from tests.formats.export.oracle import run_saved
from tests.formats.openvino import oracle as openvino
from tests.formats.tflite.oracle import Case, Tensor, litert
from workbench import ops
from workbench.formats.onnx.write import write
from workbench.graph.metadata import Metadata
from workbench.ops.resize import Arithmetic, Coordinates, Rounding

# Heights and widths, before and after. At each pair some runtimes differ from others, or from exact arithmetic.
CLOSE_CALLS = [
    ((14, 26), (16, 22)),
    ((14, 8), (23, 47)),
    ((2, 7), (41, 2)),
    ((14, 3), (19, 29)),
    ((18, 27), (39, 45)),
    ((14, 1), (1, 5)),
]
SCALED = [((4, 9), (1.2, 1.1)), ((4, 12), (1.2, 1.7)), ((10, 17), (0.75, 0.3)), ((3, 5), (2.0, 0.5))]


def numbered(sizes, dtype=np.float32):
    return np.arange(np.prod(sizes)).astype(dtype).reshape(sizes)


def ours(model, *inputs, backend="reference"):
    feed = {info.name: x for info, x in zip(model.inputs, inputs, strict=True)}
    return model.compile(backends=[backend], threads=1).run(feed)[0]


@pytest.mark.parametrize(("coordinates", "rounding"), list(product(get_args(Coordinates), get_args(Rounding))))
def test_as_onnx_runtime(coordinates, rounding):
    how = f'mode = "nearest", coordinate_transformation_mode = "{coordinates}", nearest_mode = "{rounding}"'
    for kind, operands, cases in (("int64", "x, , , t", CLOSE_CALLS), ("float", "x, , t", SCALED)):
        data = onnx.parser.parse_model(
            f'<ir_version: 9, opset_import: ["": 19]> g(float[1,1,H,W] x, {kind}[4] t) => (float[1,1,A,B] y)'
            f"{{ y = Resize<{how}>({operands}) }}"
        ).SerializeToString()
        peer = onnxruntime.InferenceSession(data)
        session = wb.load(data).compile(backends=["reference"])
        for sizes, target in cases:
            feed = {"x": numbered((1, 1, *sizes)), "t": np.array([1, 1, *target], "f4" if kind == "float" else "i8")}
            np.testing.assert_array_equal(session.run(feed)[0], peer.run(None, feed)[0])


@pytest.mark.parametrize("options", [{}, {"align_corners": True}, {"half_pixel_centers": True}])
@pytest.mark.parametrize(("before", "after"), CLOSE_CALLS)
def test_as_litert_on_every_backend_and_once_saved(options, before, after, tmp_path):
    x = numbered((1, *before, 1))
    case = Case("RESIZE_NEAREST_NEIGHBOR", Tensor(x), list(after), table="ResizeNearestNeighbor", **options)
    [expected] = litert(case.file(), [x])
    for open_sizes in (False, True):
        model = wb.load(case.file(open_sizes))
        for backend in ("reference", "cpu"):
            np.testing.assert_array_equal(ours(model, x, backend=backend), expected)
        model.save(tmp_path / "saved.onnx")
        saved = wb.load(tmp_path / "saved.onnx")
        np.testing.assert_array_equal(run_saved(tmp_path / "saved.onnx", {saved.inputs[0].name: x}, True)[0], expected)
        np.testing.assert_array_equal(ours(saved, x, backend="cpu"), expected)


@pytest.mark.parametrize(
    ("coordinates", "rounding"),
    [("align_corners", "floor"), ("align_corners", "round_prefer_ceil"), ("half_pixel", "round_prefer_floor")],
)
def test_as_openvino(coordinates, rounding, tmp_path):
    for sizes, target in CLOSE_CALLS + SCALED:
        how = {"antialias": False, "pads_begin": [0] * 4, "pads_end": [0] * 4, "cube_coeff": -0.75, "mode": "nearest"}
        how |= {"coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
        how |= {"shape_calculation_mode": "scales" if isinstance(target[0], float) else "sizes"}
        x = numbered((1, 1, *sizes))

        def resized(x, target=target, how=how):
            return openvino.layer("Interpolate", x, list(target), [2, 3], opset=11, **how)

        path = openvino.write(tmp_path / f"{sizes}{target}.xml", resized, [x])
        np.testing.assert_array_equal(ours(wb.load(path), x), openvino.run_openvino(path, [x])[0])


@pytest.mark.parametrize("arithmetic", get_args(Arithmetic))
@pytest.mark.parametrize(
    ("coordinates", "rounding"),
    [
        ("asymmetric", "floor"),
        ("align_corners", "round_prefer_ceil"),
        ("pytorch_half_pixel", "round_prefer_floor"),
        ("tf_half_pixel_for_nn", "ceil"),
    ],
)
def test_a_saved_model_picks_the_same(arithmetic, coordinates, rounding, tmp_path):
    op = ops.Resize("nearest", coordinates, rounding, (2, 3), arithmetic=arithmetic)
    for (sizes, target), open_sizes in product(CLOSE_CALLS + SCALED, (False, True)):
        x = numbered((1, 1, *sizes))
        graph, feed = graph_of(op, [x, Fixed(np.array(target))], open_sizes)
        write(graph, "one", Metadata(), tmp_path / "one.onnx")
        np.testing.assert_array_equal(run_saved(tmp_path / "one.onnx", feed, True)[0], op.evaluate(x, np.array(target)))


def test_doubling_is_still_saved_as_a_resize(tmp_path):
    x = Tensor(numbered((1, 13, 13, 1)))
    case = Case("RESIZE_NEAREST_NEIGHBOR", x, [26, 26], table="ResizeNearestNeighbor", half_pixel_centers=True)
    wb.load(case.file()).save(tmp_path / "saved.onnx")
    assert "Resize" in [node.op_type for node in onnx.load(tmp_path / "saved.onnx").graph.node]


@pytest.mark.parametrize(
    ("corners", "width", "recorded"),
    [  # from TensorFlow 2.22
        ("false", 26, [0, 1, 2, 3, 4, 5, 7, 8, 9, 10, 11, 12, 14, 15, 16, 17, 18, 20, 21, 22, 23, 24]),
        ("true", 14, [0, 1, 1, 2, 2, 3, 4, 4, 5, 5, 6, 6, 7, 8, 8, 9, 9, 10, 11, 11, 12, 12, 13]),
    ],
)
def test_as_tensorflow(corners, width, recorded):
    graph = """
        node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
        node { name: "size" op: "Const" attr { key: "dtype" value { type: DT_INT32 } } attr { key: "value" value {
            tensor { dtype: DT_INT32 tensor_shape { dim { size: 2 } } int_val: 1 int_val: COUNT } } } }
        node { name: "y" op: "ResizeNearestNeighbor" input: "x" input: "size"
            attr { key: "align_corners" value { b: CORNERS } } }
    """
    model = wb.load(graph.replace("COUNT", str(len(recorded))).replace("CORNERS", corners).strip().encode())
    assert ours(model, numbered((1, 1, width, 1))).ravel().tolist() == recorded
