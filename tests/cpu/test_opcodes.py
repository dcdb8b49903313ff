"""Every row of the table of opcodes, on the cpu interpreter, against its formula in float64."""

import math

import numpy as np
import pytest

from tests.graphs import assert_close
from workbench.backends.cpu.executor.command_buffer import CommandBuffer
from workbench.backends.cpu.kernels.elementwise import ACTIVATIONS, PackedInstruction, apply_activation, interpret
from workbench.backends.opcodes import Opcode

A, B = 0.25, 1.5
erf = np.vectorize(math.erf)
FORMULAS = {
    Opcode.LOAD: lambda x, y: y,
    Opcode.ADD: lambda x, y: x + y,
    Opcode.MUL: lambda x, y: x * y,
    Opcode.SUB: lambda x, y: x - y,
    Opcode.SUB_FROM: lambda x, y: y - x,
    Opcode.DIV: lambda x, y: x / y,
    Opcode.DIV_INTO: lambda x, y: y / x,
    Opcode.MAX: lambda x, y: np.maximum(x, y),
    Opcode.MIN: lambda x, y: np.minimum(x, y),
    Opcode.PRELU: lambda x, y: np.where(x < 0, x * y, x),
    Opcode.AFFINE: lambda x: x * A + B,
    Opcode.CLAMP: lambda x: np.clip(x, A, B),
    Opcode.LEAKY: lambda x: np.where(x < 0, x * A, x),
    Opcode.HARD_SWISH: lambda x: x * np.clip(x + 3, 0, 6) / 6,
    Opcode.ABS: lambda x: np.abs(x),
    Opcode.SQRT: lambda x: np.sqrt(x),
    Opcode.FLOOR: lambda x: np.floor(x),
    Opcode.ROUND: lambda x: np.rint(x),
    Opcode.SIGMOID: lambda x: 1 / (1 + np.exp(-x)),
    Opcode.SILU: lambda x: x / (1 + np.exp(-x)),
    Opcode.GELU: lambda x: x / 2 * (1 + erf(x / math.sqrt(2))),
    Opcode.GELU_TANH: lambda x: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
    Opcode.TANH: lambda x: np.tanh(x),
    Opcode.EXP: lambda x: np.exp(x),
    Opcode.ERF: erf,
    Opcode.ELU: lambda x: np.where(x < 0, np.expm1(x) * A, x),
    Opcode.LOG: lambda x: np.log(x),
    Opcode.SOFTPLUS: lambda x: np.log1p(np.exp(x)),
}


def interpreted(opcode, y):
    operand = {"operand": y, "channel_stride": 4} if opcode.arity == 2 else {}
    kernel = interpret(opcode.is_dear, 1)
    instruction = PackedInstruction(opcode=opcode, a=A, b=B, **operand)
    record = CommandBuffer([kernel(instructions=[instruction], count=1).params])
    return kernel, record


@pytest.mark.parametrize("opcode", Opcode, ids=lambda opcode: opcode.name)
def test_each_opcode_computes_its_formula(opcode, rng):
    x = np.linspace(0.01 if opcode in (Opcode.SQRT, Opcode.LOG) else -4, 4.3, 101, dtype=np.float32)
    y = rng.uniform(-2, 2, len(x)).astype(np.float32)
    want = FORMULAS[opcode](*(each.astype(np.float64) for each in (x, y)[: opcode.arity]))
    kernel, record = interpreted(opcode, y)
    kernel.callable()(record.address, x.ctypes.data, 0, 0, 0, 1, 0, len(x))
    assert_close(x, want.astype(np.float32))


@pytest.mark.parametrize("opcode", ACTIVATIONS, ids=lambda opcode: opcode.name)
def test_a_lone_activation_is_right_to_the_last_digits(opcode):
    x = np.linspace(-30, 30, 20_001, dtype=np.float32)
    want = FORMULAS[opcode](x.astype(np.float64))
    kernel = apply_activation(opcode)
    record = CommandBuffer([kernel(instructions=[], count=0).params])
    kernel.callable()(record.address, x.ctypes.data, 0, 0, 0, 1, 0, len(x))
    np.testing.assert_allclose(x, want, rtol=4e-7, atol=1e-7)


def test_an_opcode_with_no_branch_gives_nan_and_not_another_function():
    x = np.ones(3, np.float32)
    kernel, record = interpreted(Opcode.ABS, None)
    instruction = (record.words[1] - record.address) // 8
    record.words[instruction + PackedInstruction.index("opcode")] = max(Opcode) + 1
    kernel.callable()(record.address, x.ctypes.data, 0, 0, 0, 1, 0, len(x))
    assert np.isnan(x).all()
