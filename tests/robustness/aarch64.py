"""Build the kernels as an ARM machine would, check their results here, and have LLVM turn them into ARM code.

Prints the instructions that they use. It needs an empty kernel cache, and a target of four lanes.
"""

import re
from unittest.mock import patch

import numpy as np
from llvmlite import binding

from tests.graphs import Sketch
from workbench import ops
from workbench.tensors.types import Quant

TRIPLE = "aarch64-unknown-linux-gnu"


def exercise():
    from tests.cpu.guarded import check

    def conv(x, *shape, groups=1):
        return s.add(ops.Conv((1, 1), (1, 1), "same_upper", groups), x, s.random(*shape, scale=0.1))

    def integers(x):
        return s.add(ops.Dequantize(quant), s.add(ops.Quantize(quant, np.dtype(np.int8)), x))

    s, quant = Sketch(), Quant.of(0.25)
    y = conv(s.add(ops.Gelu(), conv(s.input(1, 32, 24, 24), 32, 32, 3, 3)), 32, 1, 3, 3, groups=32)
    y = s.add(ops.Resize("linear", axes=(2, 3)), y, [5, 7])
    ends = [s.add(op, y) for op in (ops.Softmax(1), ops.Normalize(2, 0.1), ops.ReduceMean(), ops.ReduceMax())]
    padded = s.add(ops.Pad(), s.add(ops.Gather(1), y, [5, 1, 2]), [1] * 8, 0.0)
    check(s, *ends, s.add(ops.Tanh(), padded), threads=1)
    s = Sketch()
    weights = s.add(ops.Dequantize(quant), s.constant(s.rng.integers(-2, 3, (8, 4)), np.int8))
    check(s, integers(s.add(ops.MatMul(), integers(s.input(3, 8)), weights)), threads=1)


def main():
    with patch("platform.machine", lambda: "aarch64"):
        from workbench.backends.cpu import isa
    from workbench.backends.cpu.jit import helpers, native

    assert (isa.X86, isa.LANES, isa.REGISTERS) == (False, 4, 32)
    with (
        patch.object(helpers, "MOST_HELPERS", 0),  # they would not take this machine for an ARM one
        patch.object(native, "object_code", wraps=native.object_code) as compiling,
    ):
        exercise()
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine, instructions = binding.Target.from_triple(TRIPLE).create_target_machine(features="+neon"), set()
    for (text, entry), _ in compiling.call_args_list:
        assert "llvm.x86" not in text, entry
        for_arm = re.sub(r"(?m)^target triple = .*", f'target triple = "{TRIPLE}"', text)
        module = native.optimised(for_arm, entry, machine)
        instructions.update(re.findall(r"^\t(\w+)\t", machine.emit_assembly(module), re.MULTILINE))
    print(*sorted(instructions))


if __name__ == "__main__":
    main()
