"""Every opcode against its formula, and the notes that say where an epilogue stopped. These need a device."""

import numpy as np
import pytest

from tests.cpu.test_opcodes import FORMULAS, A, B
from tests.cuda.devices import check, device  # noqa: F401
from tests.cuda.test_kernels import conv, image
from tests.graphs import Sketch
from workbench import ops
from workbench.backends.instructions import Instruction
from workbench.backends.opcodes import Opcode

pytestmark = [
    pytest.mark.hardware,
    pytest.mark.usefixtures("device"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]

X = np.float32([0.25, 0.5, 1.5, 2.5, 4, 9, -0.25, -0.5, -1.5, -2.5, -4, -9]).reshape(1, 4, 1, 3)
Y = np.float32([3, -2, 0.75, 7, -5, 0.5, 2, -3, 6, -0.75, -8, 1.25]).reshape(X.shape)


def run_instruction(monkeypatch, opcode, *, after_a_layer):
    """Run a graph whose Add is given this instruction. Returns the result, and the steps' kernels."""

    def instructions_of(node, running, memory):
        is_binary = getattr(opcode, "arity", 1) == 2
        return [Instruction(opcode, A, B, memory[node.inputs[1]] if is_binary else None)]

    monkeypatch.setattr("workbench.backends.cuda.fusion.epilogue.instructions_of", instructions_of)
    s = Sketch()
    x = s.given(X)
    if after_a_layer:  # a depthwise convolution that changes nothing
        x = s.add(ops.Conv((1, 1), (1, 1), "same_upper", 4), x, s.constant(np.ones((4, 1, 1, 1), np.float32)))
    with s.session(s.add(ops.Add(), x, s.given(Y)), backends=["cuda"]) as session:
        return session.run(s.feed)[0], [step.kernel for step in session.plan.steps]


@pytest.mark.parametrize("after_a_layer", [False, True], ids=["alone", "after a layer"])
@pytest.mark.parametrize("opcode", Opcode, ids=lambda opcode: opcode.name)
def test_every_opcode_computes_its_formula(monkeypatch, opcode, after_a_layer):
    from workbench.backends.cuda.kernels.epilogue import LAYER_OPCODES

    got, kernels = run_instruction(monkeypatch, opcode, after_a_layer=after_a_layer)
    inputs = [X.astype(np.float64), Y.astype(np.float64)]
    np.testing.assert_allclose(got, FORMULAS[opcode](*inputs[: opcode.arity]), rtol=2e-6, atol=3e-7)
    fused = after_a_layer and opcode in LAYER_OPCODES
    assert ("elementwise" in kernels) != fused


def test_an_opcode_with_no_branch_gives_nan(monkeypatch):
    got, _ = run_instruction(monkeypatch, max(Opcode) + 1, after_a_layer=False)
    assert np.isnan(got).all()


def notes(s, y):
    """Check the result, and return the notes by the first source node of each step that has any."""
    check(s, y)
    with s.session(y, backends=["cuda"]) as session:
        return {step.origin[0]: step.notes for step in session.plan.steps if step.notes}


def layer(s):
    """Source nodes n0 and n1."""
    return conv(s, image(s, 1, 4, 2, 2), 4)


def test_an_epilogue_that_takes_every_node_leaves_no_note():
    s = Sketch()
    y = layer(s)
    assert notes(s, s.add(ops.Relu(), s.add(ops.Add(), y, s.input(*y.sizes)))) == {}


def test_the_note_for_an_opcode_that_layers_lack():
    s = Sketch()
    y = s.add(ops.Relu(), s.add(ops.Tanh(), layer(s)))
    reason = "only the elementwise kernel has an instruction for Tanh"
    assert notes(s, y) == {"n2": (f"not fused with 'n1' (epilogue): {reason}",)}


def test_the_note_for_too_many_instructions():
    s = Sketch()
    y = s.input(5)
    for _ in range(7):
        y = s.add(ops.Tanh(), y)
    reason = "a kernel runs at most 6 elementwise instructions"
    assert notes(s, y) == {"n6": (f"not fused with 'n5' (elementwise chain): {reason}",)}


def test_the_note_for_too_many_operands():
    s = Sketch()
    y = layer(s)
    for _ in range(4):
        y = s.add(ops.Add(), y, s.input(*y.sizes))
    reason = "a kernel's elementwise instructions read at most 3 other tensors"
    assert notes(s, y) == {"n5": (f"not fused with 'n4' (epilogue): {reason}",)}


def test_the_note_for_an_operand_that_the_kernel_cannot_index():
    s = Sketch()
    y = s.add(ops.MatMul(), s.input(2, 3, 2, 4), s.input(2, 3, 4, 4))
    y = s.add(ops.Add(), y, s.input(2, 1, 2, 4))  # no single stride steps through both its batch axes
    reason = "the kernel cannot read the other input in the layout that it has"
    assert notes(s, y) == {"n1": (f"not fused with 'n0' (epilogue): {reason}",)}


def test_the_note_for_a_result_that_is_a_slope():
    s = Sketch()
    slope = layer(s)
    y = s.add(ops.PRelu(), s.input(*slope.sizes), slope)
    reason = "PRelu fuses only with the node that makes its first input"
    assert notes(s, y) == {"n2": (f"not fused with 'n1' (epilogue): {reason}",)}
