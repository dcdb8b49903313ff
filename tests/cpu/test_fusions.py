"""A fusion that does not happen says why, in the notes of the step that was left out."""

import numpy as np
import pytest

from tests.cpu.test_kernels import SAME, filters, image
from tests.graphs import Sketch, assert_close, meaning
from workbench import ops
from workbench.backends.cpu.backend import Cpu
from workbench.backends.reference import Reference


def conv(s, x, count=16, size=1, groups=1):
    return s.add(ops.Conv(**SAME, groups=groups), x, *filters(s, count, x.sizes[1] // groups, size, size))


def start(s, count=16):
    """Node n1."""
    return conv(s, image(s, 1, 16, 8, 8, channels_last=True), count)


def shared(s):
    y = start(s)
    return [s.add(ops.Relu(), y), s.add(ops.Softmax(1), y)]


def an_output(s):
    y = start(s)
    return [s.add(ops.Relu(), y), y]


def five_layers(s):
    y = image(s, 1, 16, 160, 160, channels_last=True)
    for _ in range(5):
        y = conv(s, y)
    return [y]


MISSES = {
    "with 'n1' (epilogue): that result is also read by 'n3'": shared,
    "with 'n1' (epilogue): that result is an output": an_output,
    "with 'n1' (epilogue): it broadcasts": lambda s: [s.add(ops.Add(), start(s), s.input(2, 1, 1, 1))],
    "with 'n1' (epilogue): the other input is not stored channels-last": lambda s: [
        s.add(ops.Add(), start(s), s.input(1, 16, 8, 8))
    ],
    "with 'n1' (epilogue): with under": lambda s: [s.add(ops.Tanh(), start(s, count=1))],
    "with 'n1' (layer chain): a grouped convolution runs alone": lambda s: [conv(s, start(s), 32, groups=2)],
    "with 'n1' (layer chain): together their weights take": lambda s: [conv(s, start(s, 1024), 1024)],
    "(layer chain): a step has at most 4 layers": five_layers,
    "with 'n0' (prologue): the image is small": lambda s: [conv(s, s.add(ops.Tanh(), s.input(1, 16, 8, 8)))],
    "with 'n0' (layer chain): there is no kernel that computes both": lambda s: [
        conv(s, s.add(ops.MatMul(), s.input(1, 16, 8, 8), s.random(8, 8)))
    ],
}


@pytest.mark.parametrize("note", MISSES)
def test_a_miss_says_why(note):
    s = Sketch()
    notes = [each for step in s.session(*MISSES[note](s)).plan.steps for each in step.notes]
    assert len(notes) == 1 and notes[0].startswith("not fused with") and note in notes[0]


def test_a_fusion_that_happens_has_no_note():
    s = Sketch()
    y = s.add(ops.Relu(), s.add(ops.Add(), start(s), image(s, 1, 16, 8, 8, channels_last=True)))
    steps = s.session(s.add(ops.TO_CHANNELS_LAST, y)).plan.steps
    assert [(step.ops, step.notes) for step in steps] == [(("Conv", "Add", "Relu"), ())]


def test_a_leader_on_another_backend(monkeypatch):
    monkeypatch.setattr(Reference, "decline", lambda _, node: None if isinstance(node.op, ops.Conv) else "no")
    s = Sketch()
    steps = s.session(s.add(ops.Relu(), start(s)), backends=["reference", "cpu"]).plan.steps
    assert "not fused with 'n1' (epilogue): that runs on another backend" in [n for step in steps for n in step.notes]


@pytest.mark.parametrize(("backends", "claimed"), [(["cpu", "reference"], True), (["reference", "cpu"], False)])
def test_a_claim_takes_a_subgraph_whose_nodes_are_declined_singly(monkeypatch, backends, claimed):
    """An earlier backend still has the first choice."""
    groups, emit = [], Cpu.emit
    monkeypatch.setattr(Cpu, "decline", lambda *_: "not alone")
    monkeypatch.setattr(Cpu, "claim", lambda _, graph, free: [free[:2]] if free else [])
    monkeypatch.setattr(Cpu, "emit", lambda cpu, group, *rest: groups.append(len(group)) or emit(cpu, group, *rest))
    s = Sketch()
    y = s.add(ops.Neg(), s.add(ops.Softmax(1), s.add(ops.MatMul(), s.input(4, 8), s.random(8, 8))))
    session = s.session(y, backends=backends)
    on_cpu = {name for step in session.plan.steps if step.backend == "cpu" for name in step.origin}
    assert (groups, on_cpu) == (([2], {"n0", "n1"}) if claimed else ([], set()))
    assert_close(np.asarray(session.run(s.feed)[0]), meaning(s.graph(y), s.feed)[0])
