"""Each lowering against the answers that MindSpore Lite 2.0 gave."""

import numpy as np
import pytest

import workbench as wb
from tests.formats.mindspore.cases import CASES, RECORDED, RELU6, Case, pairs, w, x
from tests.formats.tflite.oracle import assert_same, ours
from workbench.formats.mindspore import DIALECT


@pytest.fixture(scope="module")
def recorded():
    with np.load(RECORDED) as arrays:
        return dict(arrays)


@pytest.mark.parametrize("open_sizes", [False, True], ids=["fixed", "open"])
@pytest.mark.parametrize("case", CASES, ids=repr)
def test_operator_agrees_with_mindspore_lite(case, open_sizes, recorded):
    got, want = (
        ours(case.file(open_sizes), case.inputs),
        [recorded[f"{case.key}_{i}"] for i in range(len(case.results))],
    )
    if case.op_type == "Rsqrt" or case.attributes.get("activation_type") == "GELU":
        # It takes the processor's 12-bit reciprocal root, and a short rational form of tanh.
        np.testing.assert_allclose(got, want, rtol=2**-11, atol=2**-11)
    else:
        assert_same(got, want)


def test_every_lowering_has_a_case():
    assert {case.op_type for case in CASES} | {"BatchToSpaceND"} == set(DIALECT.lowerings)


@pytest.mark.parametrize(
    ("case", "meaning"),
    [
        (Case("SubFusion", x(3, 4), w(4), **RELU6), lambda a: np.clip(a - w(4), 0, 6)),
        (Case("DivFusion", x(3, 4), w(4), **RELU6), lambda a: np.clip(a / w(4), 0, 6)),
        (Case("MulFusion", x(3, 4), w(4).astype(np.float16)), lambda a: a * w(4).astype(np.float16)),
        (
            Case("BatchToSpaceND", x(4, 1, 1, 1), block_shape=[2, 2], crops=pairs([0, 0], [1, 0])),
            lambda a: a.reshape(1, 2, 2, 1)[:, :, 1:],
        ),
    ],
    ids=["sub", "div", "float16", "batch_to_space"],
)
def test_operator_with_no_recording_has_its_plain_meaning(case, meaning):
    """Version 2.0 drops the activation of the first two, and has no kernel for the last."""
    assert_same(ours(case.file(), case.inputs), [meaning(*case.inputs)])


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (Case("Activation", x(3), activation_type="SELU"), "SELU"),
        (Case("ExpFusion", x(3), base=2.0), "base"),
        (Case("ArgMaxFusion", x(3), top_k=2), "top_k"),
        (Case("Resize", x(1, 2, 2, 1), [4, 4], method="CUBIC", coordinate_transform_mode="HALF_PIXEL"), "HALF_PIXEL"),
        (Case("LSTM", x(3)), "not implemented"),
    ],
    ids=repr,
)
def test_what_we_lack_loads_and_is_refused_by_name(case, reason):
    assert [node.op_type for node in wb.load(case.file()).source.nodes] == [case.op_type]
    with pytest.raises(wb.UnsupportedError, match=f"(?s){case.op_type}.*{reason}"):
        ours(case.file(), case.inputs)
