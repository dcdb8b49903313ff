"""A stand-in for NVIDIA's driver, as a pytest plugin: `pytest -p tests.cuda.stand_in tests/cuda`. It needs `cc`.

The simulator runs the kernels' Python, and none of `gpu.py`. Here the real cuda-bindings call `driver.c`, built
against the toolkit's own header, and each kernel's PTX is translated to C. So the compiled kernels, their arguments
and the calls to the driver are all tried. It shows nothing about speed, nor about what a real driver would refuse.
"""

import ctypes
import hashlib
import subprocess
import tempfile
from importlib.metadata import files
from pathlib import Path

from tests.cuda.stand_in.translate import translated

CAPABILITY, HERE = (9, 0), Path(__file__).parent
driver = None


def ptx_of(kernel):
    """Kept in the kernel cache."""
    from workbench.backends import cache
    from workbench.backends.cuda import compiler

    path = compiler.cache_folder(CAPABILITY) / f"{kernel.name}.ptx"
    if (stored := cache.load(path)) is None:
        cache.save(path, stored := compiler.ptx_of(kernel, CAPABILITY).encode())
    return stored.decode()


def built(source, *flags):
    """The path of a shared library, also kept in the kernel cache."""
    from workbench.backends.cuda import compiler

    path = compiler.cache_folder(CAPABILITY) / f"{hashlib.sha256(repr((source, flags)).encode()).hexdigest()[:16]}.so"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            command = ["cc", "-shared", "-fPIC", "-ffp-contract=off", *flags, "-xc", "-", "-o", f"{folder}/made", "-lm"]
            subprocess.run(command, input=source, text=True, check=True)
            Path(folder, "made").replace(path)
    return str(path)


def install(optimise=False):
    """A library that is loaded under the driver's name is the one that cuda-bindings finds."""
    global driver
    from workbench.backends.cuda import compiler

    header = next(file.locate() for file in files("nvidia-cuda-runtime") if file.name == "cuda.h")
    flags = f"-I{header.parent}", "-Wl,-soname,libcuda.so.1", "-Werror=incompatible-pointer-types"
    driver = ctypes.CDLL(built((HERE / "driver.c").read_text(), *flags))
    level = ("-O1", "-march=native") if optimise else ("-O0",)
    compiler.machine_code = lambda kernel, _: built(translated(ptx_of(kernel)), *level).encode() + b"\0"


def pytest_addoption(parser):
    parser.addoption("--optimise", action="store_true", help="build faster kernels, for whole models")


def pytest_configure(config):
    install(config.getoption("optimise"))
