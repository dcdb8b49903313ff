"""A short, seeded run of the fuzzer. `make fuzz` is the long one."""

import numpy as np
import pytest

from tests.robustness import fuzz, random_graphs
from tests.robustness.caps import python
from tests.systems import needs_linux
from workbench import ops
from workbench.backends.cpu import backend
from workbench.formats import lowering

QUICK = [group for group in fuzz.GROUPS if group != "onnx_suite"]


@pytest.mark.slow
@needs_linux("this cap on memory")
def test_damaged_models_give_only_our_errors():
    report = python("-m", "tests.robustness.fuzz", "--cases", "150", *QUICK, "files")
    for line, group in zip(report.splitlines(), [*QUICK, "files"], strict=True):
        refused, *_, ran, failed = (int(word) for word in line.split() if word.isdecimal())
        assert line.startswith(group) and refused > 15 and ran > 15 and failed == 0


def test_the_fuzzer_sees_an_error_that_is_not_ours(monkeypatch):
    monkeypatch.setattr(backend.Cpu, "decline", lambda *_: {}["oops"])
    assert "FAILED" in {fuzz.outcome("mindspore", number)[0] for number in range(20)}


def test_the_fuzzer_sees_a_fault_in_a_lowering(monkeypatch):
    monkeypatch.setattr(lowering, "_check_numbers", lambda op: {}["oops"])
    assert "FAILED" in {fuzz.outcome("mindspore", number)[0] for number in range(20)}


def test_a_transposed_convolution_of_no_pixels_gives_its_bias():
    op = ops.ConvTranspose((3,), (1,), ((0, 0),), output_padding=(2,))  # (0 - 1) * 3 + 2 + 2 = 1 pixel
    assert op.evaluate(np.ones((1, 1, 0)), np.ones((1, 1, 2)), np.array([5.0])).tolist() == [[[5]]]


@pytest.mark.slow
def test_random_graphs_agree_with_the_passes_and_without():
    steps = [step for seed in range(150) for step in random_graphs.check(seed)]
    assert {"float32", "int8"} <= {step.precision for step in steps}
    assert sum(len(step.origin) > 2 for step in steps) > 50, "too little was fused for the passes to be tested"
