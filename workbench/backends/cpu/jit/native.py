"""LLVM's part in compiling a kernel: from intermediate code to an object file, and from that to an address."""

import threading
from functools import cache
from typing import Any

from llvmlite import binding

from workbench.backends.cpu import isa

_LOCK = threading.Lock()


def target_machine() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple())
    relocation = "static" if isa.X86 else "default"  # as Numba has it, for code that is loaded by MCJIT
    return target.create_target_machine(isa.CPU_NAME, isa.FEATURES, opt=3, reloc=relocation, jit=True)


def optimised(intermediate_code: str, entry: str, machine: Any) -> Any:
    """The module with everything inlined into `entry`."""
    module = binding.parse_assembly(intermediate_code, binding.create_context())
    module.data_layout = str(machine.target_data)
    for item in (*module.functions, *module.global_variables):
        if item.name != entry and not item.is_declaration:
            item.linkage = binding.Linkage.internal
    builder = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(speed_level=3))
    builder.getModulePassManager().run(module, builder)
    return module


def object_code(intermediate_code: str, entry: str) -> bytes:
    machine = target_machine()
    return bytes(machine.emit_object(optimised(intermediate_code, entry, machine)))


def load(code: bytes, entry: str) -> int:
    """The address of `entry`. The code stays in memory for as long as the process lives."""
    with _LOCK:
        engine = _engine()
        engine.add_object_file(binding.ObjectFileRef.from_data(code))
        engine.finalize_object()
        return int(engine.get_function_address(entry))


@cache
def _engine() -> Any:
    return binding.create_mcjit_compiler(binding.parse_assembly(""), target_machine())
