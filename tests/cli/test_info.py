import numpy as np
import pytest

import workbench as wb


def save_convolution(shape):
    b = wb.Builder("tiny")
    x = b.input("x", shape)
    b.build(b.relu(b.conv(x, np.ones((4, 3, 3, 3), np.float32), np.ones(4, np.float32))).named("y")).save("tiny.onnx")


def test_it_describes_a_model(command):
    save_convolution([1, 3, 4, 5])
    done = command("info", "tiny.onnx")
    assert done.status == 0
    assert done.lines[0].startswith("tiny: ONNX")
    # 4 x 27 weights and 4 biases; 4 x 2 x 3 results of 27 products each
    expected = ["x float32[1,3,4,5] NCHW", "y float32[1,4,2,3] NCHW", "Parameters 112", "MACs 648", "Conv 1", "Relu 1"]
    assert [line for line in done.lines if line in expected] == expected
    assert "Cannot run" not in done.lines


@pytest.mark.parametrize("shape", ["1x3x4x5", "x=1,3,4,5"])
def test_macs_wait_for_open_sizes(command, shape):
    save_convolution([None, 3, None, None])
    assert "MACs unknown while input sizes are open; give them with --shape" in command("info", "tiny.onnx").lines
    lines = command("info", "tiny.onnx", "--shape", shape).lines
    assert "MACs 648 with x at " + "\N{MULTIPLICATION SIGN}".join("1345") in lines


@pytest.mark.parametrize(
    ("shape", "message"),
    [("1x3xHxW", "whole numbers such as 1x3x224x224"), ("z=1x3x4x5", "no input 'z'"), ("1x4x4x4", "float32[?,3,?,?]")],
)
def test_a_wrong_shape_is_explained(command, shape, message):
    save_convolution([None, 3, None, None])
    done = command("info", "tiny.onnx", "--shape", shape)
    assert done.status == 1
    assert message in done.err


@pytest.mark.filterwarnings("ignore:the rank of")
def test_it_lists_what_cannot_run(command):
    b = wb.Builder()
    y = b.input("x", [2])
    for index in range(5):
        y = b.op("my.Mystery", y, name=f"n{index}")
    b.build(y).save("odd.onnx")
    done = command("info", "odd.onnx")
    (line,) = done.lines[done.lines.index("Cannot run") + 1 :]
    assert "Mystery" in line
    assert line.endswith("('n0', 'n1', 'n2' and 2 more)")


def test_names_stay_text(command):
    b = wb.Builder()
    b.build(b.relu(b.input("[/b]:smile:\x1b[2J", [2]))).save("[red]net.onnx")
    done = command("info", "[red]net.onnx")
    assert done.lines[0].startswith("[red]net")
    assert "[/b]:smile:\N{REPLACEMENT CHARACTER}[2J float32[2]" in done.lines


def test_an_unknown_sample_lists_the_samples(command):
    assert "sample:denoiser, sample:digit_classifier" in command("info", "sample:resnet").err
