"""Numba's part in compiling a kernel: from Python to LLVM's intermediate code, not yet optimised.

Numba's usual way optimises each helper function and makes machine code of it, and then does both again inside every
caller. It also looks for arrays, exceptions and `with` blocks, which kernels never have. Leaving all that out halves
the wait on a new machine.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numba
import numpy as np
from numba.core import typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase
from numba.core.compiler_machinery import PassManager

from workbench.backends.cpu.jit.params import WORD, Params
from workbench.backends.cpu.simd import primitives  # noqa: F401 - Numba must know them before it types a kernel

_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.InlineClosureLikes,
    untyped_passes.DeadBranchPrune,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)

# The function that other code calls. Numba's own returns a status, and has two arguments for a result and an exception.
_ENTRY = """
define void @{name}(ptr %record{integers}) {{
  %unused = alloca ptr
  call i32 @"{inner}"(ptr %unused, ptr %unused, ptr %record{integers})
  ret void
}}
"""


class _UnoptimisedLibrary(JITCodeLibrary):  # type: ignore[misc]
    """Collects a function's code and that of the functions that it calls, and does nothing more with it."""

    # Numba would store a Python object in the machine code, but there is none yet and kernels use no objects.
    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Pipeline(CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[PassManager]:
        self.state.library = _UnoptimisedLibrary(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        passes = PassManager("kernel")
        for each in _PASSES:
            passes.add_pass(each)
        passes.finalize()
        return [passes]


def jitted(function: Callable[..., Any]) -> Any:
    """The function as one that compiled code can call, and Python cannot. LLVM inlines it."""
    return numba.njit(
        function,
        pipeline_class=_Pipeline,
        forceinline=True,
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
        error_model="numpy",  # division by zero is no exception
        _nrt=False,  # there is no heap
    )


def record(params: type[Params]) -> Any:
    """The Numba type through which a kernel reads such a record."""
    layout = {
        "names": list(params.fields),
        "formats": ["f4" if kind is float else "i8" for kind in params.fields.values()],
        "offsets": list(range(WORD, params.size, WORD)),
        "itemsize": params.size,
    }
    return numba.from_dtype(np.dtype(layout, align=True))  # type: ignore[call-overload]


def type_of(value: object) -> Any:
    return numba.typeof(value)


def intermediate_code(function: Callable[..., Any], name: str, params: type[Params], arguments: int) -> str:
    """A module in which `name` is a C function. It takes the address of a record, and so many integers."""
    signature = (record(params), *[numba.int64] * arguments)
    dispatcher = jitted(function)
    dispatcher.compile(signature)
    compiled = dispatcher.overloads[signature]
    integers = "".join(f", i64 %argument{index}" for index in range(arguments))
    entry = _ENTRY.format(name=name, integers=integers, inner=compiled.fndesc.mangled_name)
    return str(compiled.library.get_llvm_str()) + entry
