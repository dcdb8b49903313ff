"""What can be known of other systems and processors from here, and what is learnt of this one."""

import sys

import pytest

from tests.robustness.caps import python
from tests.systems import needs_linux
from workbench.backends.cpu import isa

WITHOUT_LINUX = """
import os, pkgutil, sys
from importlib import import_module

for name in ("sched_getaffinity", "sched_setaffinity", "sysconf", "fork", "register_at_fork"):
    delattr(os, name)
sys.modules["resource"] = sys.modules["fcntl"] = None
asked = []

def deny(event, arguments):
    if event == "open" and str(arguments[0]).startswith(("/proc/", "/sys/")):
        asked.append(arguments[0])
        raise FileNotFoundError(arguments[0])

sys.addaudithook(deny)
import workbench as wb

skipped = "workbench.__main__", "workbench.backends.cuda", "workbench.analysis.parallel.cluster"
for module in pkgutil.walk_packages(wb.__path__, "workbench."):
    if not module.name.startswith(skipped):
        try:
            import_module(module.name)
        except ModuleNotFoundError as absent:
            assert absent.name in ("onnx_ir", "onnxscript", "timm", "torch", "transformers"), absent
model, (images, labels) = wb.samples.digit_classifier(), wb.samples.digits()
session, x = model.compile(), images[None, 7:8] / 255
assert session.run(x)[0].argmax() == labels[7] and session.plan.steps[0].backend == "cpu"
assert session.profile(x, runs=1).events and wb.Pipeline(model)(images[7])
wb.show(model).save(sys.argv[1])
print(len(asked))
"""


@pytest.mark.slow
@needs_linux("the interfaces that this takes away")
def test_the_main_path_without_linuxs_interfaces(tmp_path):
    assert int(python("-c", WITHOUT_LINUX, str(tmp_path / "graph.svg"))) > 0
    assert "Conv" in (tmp_path / "graph.svg").read_text("utf-8")


@pytest.mark.slow
def test_the_kernels_compile_for_aarch64(tmp_path):
    narrow = {"NUMBA_CPU_NAME": "nehalem", "NUMBA_CPU_FEATURES": "+avx,+f16c"} if isa.X86 else {}
    assembly = python("-m", "tests.robustness.aarch64", NUMBA_CACHE_DIR=str(tmp_path), **narrow)
    assert "fmla" in assembly.split()


def test_memory_is_counted_as_it_is_taken():
    code = """
from workbench import machine
before = machine.memory_held()
block = b"x" * 200_000_000
taken = machine.memory_held() - before
del block
print(taken, machine.memory_held() - before, machine.peak_memory() - before, machine.memory_limit())
"""
    taken, kept, peak, limit = map(int, python("-c", code).split())
    assert taken == pytest.approx(200e6, rel=0.05) and kept < 10e6 and 190e6 < peak < limit


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS has no affinity")
def test_the_default_threads_follow_the_affinity():
    code = """
import psutil
from workbench import machine
process = psutil.Process()
process.cpu_affinity(process.cpu_affinity()[:1])
print(machine.available_threads())
"""
    assert int(python("-c", code)) == 1
