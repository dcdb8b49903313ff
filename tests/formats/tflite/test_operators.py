"""Each lowering against LiteRT."""

import numpy as np
import pytest

import workbench as wb
from tests.formats.export.oracle import run_saved
from tests.formats.tflite.cases import FLOAT_CASES, postprocess, w, x
from tests.formats.tflite.oracle import Case, assert_same, litert, ours
from workbench.formats.tflite import DIALECT


def expected(case):
    delegated = case.op_type == "Convolution2DTransposeBias"  # only XNNPACK has a kernel for it
    return litert(case.file(), case.inputs, "AUTO" if delegated else "BUILTIN_WITHOUT_DEFAULT_DELEGATES")


@pytest.mark.parametrize("open_sizes", [False, True], ids=["fixed", "open"])
@pytest.mark.parametrize("case", FLOAT_CASES, ids=repr)
def test_operator_agrees_with_litert(case, open_sizes):
    assert_same(ours(case.file(open_sizes), case.inputs), expected(case))


@pytest.mark.parametrize("case", FLOAT_CASES, ids=repr)
def test_operator_saved_as_onnx_agrees_with_litert(case, tmp_path):
    model = wb.load(case.file())
    model.save(tmp_path / "model.onnx")
    feed = {info.name: given for info, given in zip(model.inputs, case.inputs, strict=True)}
    assert_same(run_saved(tmp_path / "model.onnx", feed), expected(case))


def test_every_lowering_has_a_case():
    elsewhere = {"QUANTIZE", "DENSIFY"}  # in test_quantized.py and test_reader.py
    elsewhere |= {name for name in DIALECT.lowerings if name.endswith(("LSTM", "RNN"))}  # in test_recurrent.py
    elsewhere |= {"IF", "WHILE", "STABLEHLO_COMPOSITE"}  # in tests/control
    assert {case.op_type for case in FLOAT_CASES} | elsewhere == set(DIALECT.lowerings)


@pytest.mark.parametrize("threshold", [0.97, 2.0])
def test_rows_past_the_detections_are_zero(threshold):
    case = postprocess(nms_score_threshold=threshold, max_detections=20)
    got, want = ours(case.file(), case.inputs), expected(case)
    count = int(want[3][0])  # LiteRT leaves the other rows unwritten
    assert got[3] == count < 20
    assert_same([table[:, :count] for table in got[:3]], [table[:, :count] for table in want[:3]])
    assert not any(table[:, count:].any() for table in got[:3])


def test_a_score_equal_to_the_threshold_is_kept():
    case = postprocess(nms_score_threshold=0.5, max_detections=1)
    case.inputs[1][:] = 0.25
    case.inputs[1][0, 7, 2] = 0.5
    got = ours(case.file(), case.inputs)
    assert got[3] == 1
    assert_same(got, expected(case))


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (Case("ADD", x(3), x(3), table="Add", fused_activation_function="SIGN_BIT"), "SIGN_BIT"),
        (
            Case("FULLY_CONNECTED", x(1, 16), w(4, 16), table="FullyConnected", weights_format="SHUFFLED4x16INT8"),
            "SHUF",
        ),
        (Case("LSH_PROJECTION", w(3, 2), x(5)), "not implemented"),
        (Case("GATHER", x(2, 3, 4), [[1], [0]], table="Gather", axis=2, batch_dims=1), "batch_dims"),
        (Case("NON_MAX_SUPPRESSION_V5", x(3, 4), x(3), 2, *np.float32([0.5, 0.5, 0.5])), "soft suppression"),
        (postprocess(clip_boxes=True), "clip_boxes"),
    ],
    ids=repr,
)
def test_what_we_lack_loads_and_is_refused_by_name(case, reason):
    model = wb.load(case.file())
    assert [node.op_type for node in model.source.nodes] == [case.op_type]
    with pytest.raises(wb.UnsupportedError, match=f"(?s){case.op_type}.*{reason}"):
        ours(case.file(), case.inputs)
