import psutil
import pytest

import workbench as wb
from benchmarks.networks import mobilenet_v2
from workbench.backends.cpu.common import common_kernels
from workbench.backends.cpu.executor import command_buffer
from workbench.cli.warm import warming_in_background


@pytest.mark.slow
def test_after_it_ordinary_models_compile_nothing(command, monkeypatch):
    assert "The kernels are in" in command("warm").out
    assert all(kernel.is_ready() for kernel in common_kernels())
    needed = set()
    monkeypatch.setattr(command_buffer, "compile_kernels", needed.update)
    for model in (mobilenet_v2(), wb.samples.digit_classifier()):
        model.compile({model.inputs[0].name: [size or 1 for size in model.inputs[0].shape]})
    assert needed and needed <= set(common_kernels())


def test_it_takes_models(command):
    mobilenet_v2(size=32).save("small.onnx")
    assert command("warm", "small.onnx").status == 0
    assert command("warm", "absent.onnx").status == 1


def test_the_background_run_has_a_low_priority_and_ends_with_the_lab():
    before = set(psutil.Process().children())
    with warming_in_background():
        (child,) = set(psutil.Process().children()) - before
        assert child.cmdline()[-1] == "warm" and child.nice() == getattr(psutil, "IDLE_PRIORITY_CLASS", 19)
    assert not child.is_running()
