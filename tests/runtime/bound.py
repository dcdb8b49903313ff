"""What the tests of binding share: Arm NN's squaring network, awkward buffers, and ways to see what was copied."""

from collections import Counter

import numpy as np

import workbench as wb

BACKENDS = ["reference", "cpu"]
ROW = (1, 1, 1, 4)


def squaring(shape=ROW):
    b = wb.Builder("squaring")
    x = b.input("x", shape)
    return b.build(b.op("Mul", x, x, name="square").named("y"))


def compiled(model, backend):
    session = model.compile(backends=[backend], threads=1)
    assert {step.backend for step in session.plan.steps} == {backend}
    return session


def row(values=(0, 0, 0, 0), aligned=True, shape=ROW):
    """Four float32, which start one byte past a multiple of four unless `aligned`."""
    array = np.zeros(5, np.float32).view(np.uint8)[0 if aligned else 1 :][:16].view(np.float32).reshape(shape)
    array.flat = values
    assert array.flags.aligned == aligned
    return array


def syncs_and_copies(call):
    """In one run."""
    kinds = Counter(event.kind for event in call.profile(runs=1).events)
    return kinds["sync"], kinds["copy"]


def touched(call):
    """The addresses at which the steps read and write, from the table of blocks that the kernels are given."""
    plan, addresses = call._execution.plan, call._execution.frame.addresses
    return tuple(
        {
            int(addresses[view.buffer.slot]) + view.buffer.offset + view.offset
            for step in plan.steps
            for view in getattr(step, side)
            if view.buffer.role != "constant"
        }
        for side in ("reads", "writes")
    )


def in_place(call, x, y):
    """Whether the steps read `x` itself, and whether they write `y` itself."""
    reads, writes = touched(call)
    return x.ctypes.data in reads, y.ctypes.data in writes
