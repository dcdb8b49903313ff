"""The ways in which one kernel calls another. Each is the type of a field that holds the callee.

A callee must name its arguments exactly so, which `Params` checks. Addresses and strides count bytes.
"""

from typing import Annotated, TypeAlias

from workbench.backends.cpu.jit.params import Calls

# One task of a step. `scratch` is the thread's own memory.
CALLS_TASK = Calls("task, scratch")
TaskKernel: TypeAlias = Annotated[int, CALLS_TASK]

# One layer, on a strip: compute so many rows and channels of its result. `residual` is added to them, unless it is 0.
StageKernel: TypeAlias = Annotated[int, Calls("source, target, residual, weights, rows, channels, scratch")]

# An elementwise program, in place on [pixels, channels] at `target`, whose pixels are `stride` apart. `image`, `first`
# and `channel` say where that block begins in the whole result, so that the program can find its operands.
ProgramKernel: TypeAlias = Annotated[int, Calls("target, stride, image, first, pixels, channel, channels")]

# Requantize [pixels, channels], perhaps together with a `residual`. `rescaling` is the table for the first channel.
RequantizeKernel: TypeAlias = Annotated[int, Calls("source, target, residual, rescaling, pixels, channels")]

# Work along an axis, on a tile in which `count` lanes exist.
LineKernel: TypeAlias = Annotated[int, Calls("source, target, count")]
