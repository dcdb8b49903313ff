"""The kernels at other vector widths, and the cache of their machine code. Each of these needs a new process."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

import workbench as wb
from workbench.backends.cpu import isa
from workbench.backends.cpu.jit import cache

ROOT = Path(__file__).parents[2]
NARROW = {
    8: ("haswell", "+avx,+avx2,+fma"),
    4: ("nehalem", "+sse4.2"),
}
SMALL_RUN = """
import sys, numpy as np
from tests.graphs import Sketch
from workbench import ops
from workbench.backends.cpu.jit import helpers, native
compiled, object_code = [], native.object_code
native.object_code = lambda *args: compiled.append(1) or object_code(*args)
helpers.MOST_HELPERS = 0
s = Sketch()
y = s.add(ops.Transpose((1, 0)), s.input(3, 5))
assert np.array_equal(s.session(y).run(s.feed)[0], s.feed["x0"].T)
assert ("numba" in sys.modules) == bool(compiled)
print(len(compiled))
"""


def python(*arguments, **environment):
    done = subprocess.run(
        [sys.executable, *arguments], env=os.environ | environment, cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("lanes", [lanes for lanes in NARROW if lanes < isa.LANES])
def test_kernels_with_narrower_vectors(lanes):
    target = dict(zip(("NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES"), NARROW[lanes], strict=True))
    assert int(python("-c", "from workbench.backends.cpu.isa import LANES; print(LANES)", **target)) == lanes
    kernels = [str(path) for path in Path(__file__).parent.glob("test_*kernels.py")]
    kernels += [str(Path(__file__).with_name("test_quantized_models.py"))] * (lanes == 8)
    assert " passed" in python("-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", *kernels, **target)


def kernels_compiled(cache, **environment):
    return int(python("-c", SMALL_RUN, NUMBA_CACHE_DIR=str(cache), **environment))


@pytest.mark.slow
def test_the_cache_is_used_and_survives_damage(tmp_path):
    count = kernels_compiled(tmp_path)
    assert count > 0 and kernels_compiled(tmp_path) == 0
    first, second, *_ = sorted(tmp_path.glob("*/*"))
    stored = bytearray(first.read_bytes())
    stored[len(stored) // 2] ^= 1
    first.write_bytes(stored)
    second.write_bytes(b"")
    assert kernels_compiled(tmp_path) == 2
    assert kernels_compiled(tmp_path) == 0


SIDE_BY_SIDE = """
from workbench.backends.cpu.jit import helpers, native
from workbench.backends.cpu.kernels import planes, scheduler
here, object_code = [], native.object_code
native.object_code = lambda *args: here.append(1) or object_code(*args)
helpers.available_threads = lambda: 2
{}
kernels = [scheduler.run_main, *map(planes.copy_items, (1, 2, 4, 8)), *map(planes.interleave, (2, 3, 4))]
helpers.compile_kernels(kernels)
assert all(kernel.is_ready() for kernel in kernels)
print(len(kernels) - len(here))
"""


@pytest.mark.slow
def test_a_helper_process_compiles_its_share(tmp_path):
    let_it_start = """
import threading, time
def take_after_the_helper(queue, take=helpers.take):
    while len(queue) == 8 and threading.current_thread() is threading.main_thread() and threading.active_count() > 1:
        time.sleep(0.01)
    return take(queue)
helpers.take = take_after_the_helper
"""
    assert int(python("-c", SIDE_BY_SIDE.format(let_it_start), NUMBA_CACHE_DIR=str(tmp_path))) > 0


@pytest.mark.slow
def test_what_a_helper_cannot_do_is_done_without_it(tmp_path):
    no_python = "import sys; sys.executable = 'no such program'"
    assert int(python("-c", SIDE_BY_SIDE.format(no_python), NUMBA_CACHE_DIR=str(tmp_path))) == 0


@pytest.mark.slow
def test_a_cache_that_cannot_be_written(tmp_path):
    (tmp_path / "file").write_text("")  # permissions would not stop root, but a file in the way does
    assert kernels_compiled(tmp_path / "file" / "cache") > 0


def files_compiled_in():
    """Found by following the kernels' imports, name by name, to the files that define those names."""
    package = Path(wb.__file__).parent
    cpu = package / "backends/cpu"
    found = set()

    def file_of(module):
        path = package.parent.joinpath(*module.split("."))
        return next((each for each in (path / "__init__.py", path.with_suffix(".py")) if each.exists()), None)

    def follow(path, name=None):
        is_kernel_code = path.parent in (cpu / "kernels", cpu / "simd") or path == cpu / "isa.py"
        if is_kernel_code and path in found:
            return
        found.add(path)
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("workbench"):
                for alias in node.names:
                    if is_kernel_code or name in (alias.name, alias.asname):
                        follow(file_of(f"{node.module}.{alias.name}") or file_of(node.module), alias.name)

    for path in cpu.glob("kernels/*.py"):
        follow(path)
    return found


def test_an_edit_to_anything_that_is_compiled_in_changes_the_cache_folder(monkeypatch):
    read, sources = Path.read_bytes, files_compiled_in()
    assert {"layout.py", "opcodes.py", "params.py", "tiles.py"} <= {path.name for path in sources}
    before = cache.folder.__wrapped__()
    for edited in sources:
        monkeypatch.setattr(Path, "read_bytes", lambda path, edited=edited: read(path) + b"#" * (path == edited))
        assert cache.folder.__wrapped__() != before, edited


@pytest.mark.slow
@pytest.mark.hardware
@pytest.mark.skipif(not isa.X86, reason="VNNI is x86's")
@pytest.mark.parametrize(
    ("cpu", "features"),
    [("icelake-server", "+avx2,+avx512f,+avx512bw,+avx512vnni"), ("alderlake", "+avx2,+fma,+avxvnni")],
)
def test_the_tile_kernel_compiles_to_vnni(cpu, features, tmp_path):
    code = """
from workbench.backends.cpu import simd
from workbench.backends.cpu.jit import native
from workbench.backends.cpu.kernels.gemm import gemm
for kind in (simd.UINT8, simd.INT16):
    kernel, machine = gemm(6, 2, kind), native.target_machine()
    print(machine.emit_assembly(native.optimised(kernel.intermediate_code(), kernel.symbol, machine)))
"""
    assembly = python("-c", code, NUMBA_CPU_NAME=cpu, NUMBA_CPU_FEATURES=features, NUMBA_CACHE_DIR=str(tmp_path))
    assert "vpdpbusd" in assembly and ("vpdpwssd" in assembly or "vpmaddwd" in assembly)
