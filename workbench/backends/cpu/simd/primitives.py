"""All the functions of `simd`, in one place."""

from workbench.backends.cpu.simd.arithmetic import *
from workbench.backends.cpu.simd.integers import *
from workbench.backends.cpu.simd.machine import *
from workbench.backends.cpu.simd.transfers import *
