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
from workbench.backends.cuda.launch import Address, Kernel, fields

Capability = tuple[int, int]
_SCALARS = {Address: types.int64, int: types.int32, float: types.float32}


def ptx_of(kernel: Kernel, capability: Capability) -> str:
    """Its entry has the kernel's name."""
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
    path = _folder(capability) / kernel.name
    code = disk.load(path)
    if code is None:
        code, _ = assemble(ptx_of(kernel, capability), capability)
        disk.save(path, code)
    return code


@cache
def _folder(capability: Capability) -> Path:
    here = Path(__file__).parent
    sources = [Path(__file__), here / "launch.py", *sorted(here.glob("simt/*.py")), *sorted(here.glob("kernels/*.py"))]
    return disk.folder_for(sources, (capability, version("numba-cuda"), nvjitlink.version()))


def _numba_type(kind: Any) -> Any:
    if kind in _SCALARS:
        return _SCALARS[kind]
    return types.BaseTuple.from_types(list(map(_numba_type, fields(kind))), None if get_args(kind) else kind)
