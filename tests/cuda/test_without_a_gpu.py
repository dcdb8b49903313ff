"""What can be shown of the cuda backend on any machine. The simulator must be chosen before Numba is imported."""

import ctypes
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from tests.conftest import missing
from tests.cuda import stand_in
from workbench.backends.cuda.parameters import SCALARS, divisor, fields

HERE = Path(__file__).parent
ON_ANY_DEVICE = [HERE / name for name in ("test_kernels.py", "test_epilogues.py", "test_sessions.py")]


def python(*arguments, **environment):
    command, environment = [sys.executable, *arguments], os.environ | environment
    done = subprocess.run(command, capture_output=True, text=True, cwd=HERE.parent.parent, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def assert_all_pass(*arguments, **environment):
    summary = python("-m", "pytest", "-qx", "-p", "no:cacheprovider", *arguments, **environment)
    assert " passed" in summary and " skipped" not in summary, summary


def all_kernels():
    from workbench.backends.cuda.kernels import axes, copy, depthwise, elementwise, gemm, resample

    plain = [copy.copy, copy.transpose, axes.along_axis, elementwise.elementwise, resample.resample]
    return [*plain, *map(depthwise.depthwise, range(3)), *map(gemm.gemm, gemm.BLOCK_TILES)]


def sizes_in(kind):
    if kind in SCALARS:
        return [ctypes.sizeof(SCALARS[kind])]
    return [size for field in fields(kind).values() for size in sizes_in(field)]


@pytest.mark.slow
def test_in_the_simulator():
    assert_all_pass(*ON_ANY_DEVICE, NUMBA_ENABLE_CUDASIM="1")


@pytest.mark.slow
def test_every_kernel_compiles_to_float32_code_that_keeps_to_registers():
    from workbench.backends.cuda.compiler import assemble

    for kernel in all_kernels():
        ptx = stand_in.ptx_of(kernel)
        assert f".entry {kernel.name}(" in ptx
        assert not re.search(r"\.f64|\.local|\bcall\b", ptx), kernel.name
        assert [int(bits) // 8 for bits in re.findall(r"\.param \.[usf](\d+)", ptx)] == sizes_in(kernel.record)
        code, log = assemble(ptx, stand_in.CAPABILITY)
        assert code.startswith(b"\x7fELF")
        assert int(re.search(r"(\d+) bytes spill stores", log)[1]) <= 64, kernel.name
        if kernel.name.startswith("gemm"):
            assert "ld.global.v4.f32" in ptx and "ld.shared.f32" not in ptx and ptx.count("fma.rn.f32") >= 256


@pytest.mark.slow
def test_the_compiled_kernels_and_driver_calls_on_the_stand_in():
    if shutil.which("cc") is None:
        missing("there is no C compiler")
    assert_all_pass("-p", "tests.cuda.stand_in", *ON_ANY_DEVICE, HERE / "test_driver.py", "-k", "not agreement")


@pytest.mark.slow
def test_with_no_gpu_the_cpu_runs_and_says_why():
    code = """
import sys, numpy as np, workbench as wb
model = wb.samples.digit_classifier()
session = model.compile(backends=["cuda", "cpu"])
session.run(np.zeros((1, 1, 28, 28), np.float32))
print({step.backend for step in session.plan.steps}, session.plan.steps[0].notes, "numba.cuda" in sys.modules)
try:
    model.compile(backends=["cuda"])
except wb.UnsupportedError as problem:
    print("refused:", problem)
"""
    said = python("-c", code, CUDA_VISIBLE_DEVICES="")
    assert re.search(r"UserWarning: the cuda backend cannot run here: .*NVIDIA driver.*; running on cpu", said)
    assert re.search(r"\{'cpu'\} \('cuda declined: .*NVIDIA driver.*\) False", said)
    assert re.search(r"refused: the cuda backend cannot run here: .*backends=\['cuda', 'cpu'\]", said)


def test_without_the_extra_the_reason_says_what_to_install(monkeypatch):
    monkeypatch.setattr("workbench.backends.cuda.backend.find_spec", lambda _: None)
    with pytest.raises(wb.UnsupportedError, match=re.escape("pip install 'nn-workbench[cuda]'")):
        wb.samples.digit_classifier().compile(backends="cuda")


FALLING_BACK = """
import numpy as np, workbench as wb
session = wb.samples.digit_classifier().compile(backends=["cuda", "reference"])
session.run(np.zeros((1, 1, 28, 28), np.float32))
print({step.backend for step in session.plan.steps})
"""
WITH_A_GPU = """
from workbench.backends.cuda.executor import gpu
gpu.Gpu.__init__ = lambda self: setattr(self, "capability", (8, 0))
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("preparation", "reason"),
    [
        # As after `%pip install`: the package is there, but its hook was not set up.
        ("sys.meta_path[:] = [f for f in sys.meta_path if 'NumbaCuda' not in repr(f)]", "restart Python"),
        ("sys.modules['cuda.bindings'] = None", "ModuleNotFoundError: .*cuda.bindings"),
        (WITH_A_GPU + "import numba.cuda.extending; del numba.cuda.extending._intrinsic", "ImportError"),
        (WITH_A_GPU + "from numba import cuda; cuda.compile_ptx = lambda *_, **__: open('libnvvm.so')", "libnvvm"),
    ],
    ids=["no restart", "no bindings", "another release", "no compiler"],
)
def test_a_numba_cuda_that_cannot_work_falls_back_and_says_why(preparation, reason, tmp_path):
    code = f"import sys\n{preparation}\n{FALLING_BACK}"
    said = python("-c", code, NUMBA_CACHE_DIR=str(tmp_path))
    assert re.search(f"the cuda backend cannot run here: .*{reason}.*; running on reference", said)
    assert "{'reference'}" in said


@given(st.integers(1, 2**31 - 1) | st.integers(1, 300))
def test_division_by_multiplying_is_exact(value):
    _, magic, shift = divisor(value)
    multiples = np.linspace(0, (2**31 - 1) // value, 50).astype(np.int64) * value
    numbers = np.clip([multiples - 1, multiples, multiples + value - 1], 0, 2**31 - 1)
    assert magic < 2**32
    np.testing.assert_array_equal((numbers * magic >> 32) + numbers >> shift, numbers // value)
