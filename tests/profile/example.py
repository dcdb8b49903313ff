"""A profile written out by hand, so that every sum can be checked by hand. data/version1.json is its stored form.

Two threads and two runs. The first run, in nanoseconds (the second starts at 20,000 and takes twice as long):

    0     100      1100            5100       7100      9100  9300      10000
    | copy 'image' | 'conv' + 'relu' | transpose | ODD_NAME | sync |         |
"""

import numpy as np

from workbench.backends.base import Step
from workbench.backends.memory import Buffer, View
from workbench.runtime.profile import Profile
from workbench.runtime.profile.timings import Outline, Roofs
from workbench.runtime.recorder import Event

ODD_NAME = '=SUM(A1) <b>&"é" $x_1$'
DECLINED = "cpu declined: it has no kernel for Erf"


def vector(name, size):
    return View(Buffer(4 * size, name), np.dtype(np.float32), (size,), (4,))


def example(scale=1):
    x, y, z, out = vector("image", 50), vector("y", 200), vector("z", 200), vector("out", 200)
    steps = (
        Step("cpu", "conv_nhwc", (x,), (y,), origin=("conv", "relu"), ops=("Conv", "Relu"), macs=100_000, index=0),
        Step("cpu", "copy", (y,), (z,), origin=("conv", "relu"), index=1),
        Step("reference", "Erf", (z,), (out,), origin=(ODD_NAME,), ops=("Erf",), notes=(DECLINED,), index=2),
    )
    events = [*one_run(steps, 0, 0, scale), *one_run(steps, 1, 20_000 * scale, 2 * scale)]
    outline = Outline("example", steps, {"conv": "CONV_2D", "relu": "RELU", ODD_NAME: "ERF"}, 3_000_000)
    return Profile(outline, tuple(events), 2, 1_000_000, {"cycles": (9000.0, 500.0, 700.0)}, Roofs(100e9, 10e9))


def one_run(steps, run, zero, scale):
    def event(name, kind, start, end, parent=None, step=None, lane=0):
        return Event(name, kind, run, lane, parent, step, zero + start * scale, (end - start) * scale)

    yield (root := event("run", "run", 0, 10_000))
    yield event("image", "copy", 100, 1100, root)
    for step, start, ends in zip(steps, (1100, 5100, 7100), ((5100, 4100), (7100,), (9100,)), strict=True):
        yield (kernel := event(step.name, "kernel", start, ends[0], root, step))
        for lane, end in enumerate(ends):
            yield event(step.name, "work", start, end, kernel, step, lane)
    yield event("out", "sync", 9100, 9300, root)
