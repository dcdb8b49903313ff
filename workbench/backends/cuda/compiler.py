"""From a kernel to a GPU's machine code: Numba makes PTX, nvJitLink assembles it, and the disk cache keeps it.

None of this needs a GPU or a driver. Machine code, unlike PTX, also loads on a driver that is older than the toolkit.
"""

import re
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, get_args

from cuda.bindings import nvjitlink
from numba import cuda
from numba.cuda import types

from workbench.backends import cache as disk
from workbench.backends import opcodes
from workbench.backends.cuda.launch import Kernel
from workbench.backends.cuda.parameters import Address, OptionalAddress, Unsigned, fields

Capability = tuple[int, int]
_NUMBA_TYPES: dict[Any, Any] = {
    Address: types.int64,
    OptionalAddress: types.int64,
    int: types.int32,
    Unsigned: types.int32,  # only `simt.split` reads one, and it takes the bits as they are
    bool: types.int32,
    float: types.float32,
}


def ptx_of(kernel: Kernel, capability: Capability) -> str:
    """The kernel in NVIDIA's portable assembly language. The entry point has the kernel's name."""
    signature = types.void(_numba_type(kernel.record))
    bounds = (kernel.threads, kernel.resident)
    ptx, _ = cuda.compile_ptx(kernel.function, signature, cc=capability, launch_bounds=bounds)
    (mangled,) = re.findall(r"\.entry (\w+)", ptx)
    return str(ptx.replace(mangled, kernel.name))


def assemble(ptx: str, capability: Capability) -> tuple[bytes, str]:
    """The machine code, and the assembler's account of the registers and memory that it uses."""
    options = ["-arch=sm_{}{}".format(*capability), "-Xptxas=-v", "-verbose"]
    source = ptx.encode() + b"\0"
    linker = nvjitlink.create(len(options), options)
    try:
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, source, len(source), "kernel.ptx")
        nvjitlink.complete(linker)
        code = bytearray(nvjitlink.get_linked_cubin_size(linker))
        log = bytearray(nvjitlink.get_info_log_size(linker))
        nvjitlink.get_linked_cubin(linker, code)
        nvjitlink.get_info_log(linker, log)
    finally:
        nvjitlink.destroy(linker)
    return bytes(code), log.decode()


def machine_code(kernel: Kernel, capability: Capability) -> bytes:
    """From the disk cache, or else compiled now."""
    path = cache_folder(capability) / kernel.name
    code = disk.load(path)
    if code is None:
        code, _ = assemble(ptx_of(kernel, capability), capability)
        disk.save(path, code)
    return code


@cache
def cache_folder(capability: Capability) -> Path:
    """Its name depends on every source file that is compiled in, on the GPU, and on the compiler."""
    here = Path(__file__).parent
    sources = [
        Path(opcodes.__file__),
        here / "compiler.py",
        here / "launch.py",
        here / "parameters.py",
        *sorted(here.glob("simt/*.py")),
        *sorted(here.glob("kernels/*.py")),
    ]
    return disk.folder_for(sources, (capability, version("numba-cuda"), nvjitlink.version()))


def _numba_type(kind: Any) -> Any:
    """The type that Numba compiles a parameter as. It passes a record field by field."""
    if kind in _NUMBA_TYPES:
        return _NUMBA_TYPES[kind]
    items = [_numba_type(field) for field in fields(kind).values()]
    record_class = None if get_args(kind) else kind  # a plain tuple has no class of its own
    return types.BaseTuple.from_types(items, record_class)
