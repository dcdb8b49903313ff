import numba
import numpy as np
import pytest

import workbench as wb
from tests.cpu.guarded import guarded

simd, ops = wb.extend.simd, wb.extend.ops
WIDTH = 2 * simd.LANES


@pytest.fixture(autouse=True)
def no_kernels_left():
    yield
    for op in (ops.MatMul, ops.LeakyRelu):
        wb.extend.unregister_kernel(op)


def tiled(a, b, out):
    for i in range(0, a.shape[0], 4):
        for j in range(0, b.shape[1], WIDTH):
            sums = simd.fill(0.0, 4, 2)
            for k in range(a.shape[1]):
                sums += simd.broadcast(a, i, k, 4) * simd.load(b, k, j, 1, 2)
            simd.store(out, i, j, sums)


def kernels(session):
    return [step.kernel for step in session.plan.steps]


def leaky_model():
    b = wb.Builder()
    return b.build(b.op("LeakyRelu", b.input("x", (3,)), alpha=0.5, name="leak"))


def test_a_kernel_runs_among_ours_and_shows_in_the_timeline(rng):
    x, w = rng.standard_normal((9, 7), np.float32), rng.standard_normal((9, WIDTH + 3), np.float32)
    b = wb.Builder()
    turned = b.op("Transpose", b.input("x", x.shape), perm=(1, 0))
    model = b.build(b.relu(b.op("MatMul", turned, w, name="product")))
    earlier = model.compile()
    wb.extend.register_kernel(ops.MatMul)(tiled)
    session = model.compile(backends=["cpu"], threads=2)
    assert kernels(session) == ["change_layout", "tiled", "elementwise"]
    np.testing.assert_allclose(session.run(x)[0], np.maximum(x.T @ w, 0), atol=1e-5)
    events = [event for event in session.profile(x, runs=1).events if event.kind == "kernel"]
    assert [event.step.kernel for event in sorted(events, key=lambda event: event.start_ns)] == kernels(session)
    wb.extend.unregister_kernel(ops.MatMul)
    assert "tiled" not in kernels(earlier) + kernels(model.compile())


def test_attributes_come_by_name_and_when_chooses_nodes():
    def leak(x, out, alpha):
        for i in range(len(x)):
            out[i] = x[i] * alpha if x[i] < 0 else x[i]

    wb.extend.register_kernel(ops.LeakyRelu, when=lambda op, x: x.rank == 2)(leak)
    assert kernels(leaky_model().compile()) == ["elementwise"]
    wb.extend.register_kernel(ops.LeakyRelu, when=lambda op, x: x.rank == 1 and op.alpha == 0.5)(leak)
    session = leaky_model().compile()
    assert (kernels(session), session.run(np.float32([-2, 0, 3]))[0].tolist()) == (["leak"], [-1, 0, 3])


def overruns(x, out):
    out[3] = x[0]


def overwrites(x, out):
    x[0] = 1


def misnames(x, out, slope):
    pass


@pytest.mark.parametrize(
    ("kernel", "words"),
    [(overruns, "failed on node 'leak'.*out of bounds"), (overwrites, "does not compile"), (misnames, "'alpha'")],
)
def test_a_mistaken_kernel_is_explained(kernel, words):
    wb.extend.register_kernel(ops.LeakyRelu)(kernel)
    with pytest.raises(wb.InputError, match=words):
        leaky_model().compile().run(np.zeros(3, np.float32))


def test_tiles_never_reach_outside_a_matrix(rng):
    @numba.njit
    def move(source, row, column, tile, spread, target):
        simd.store(tile, 0, 0, simd.load(source, row, column, 3, 2))
        simd.store(spread, 0, 0, simd.broadcast(source, row, column, 3))
        simd.store(target, row, column, simd.fill(1.0, 3, 2))

    shape, margin = (4, WIDTH + 1), 2 * WIDTH
    for at_end in (False, True):
        source, target = guarded(shape, np.float32, at_end), guarded(shape, np.float32, at_end)
        source[:] = rng.random(shape) + 1
        for row in range(-4, 6):
            for column in (-WIDTH, -1, 0, 1, 2, WIDTH, WIDTH + 1):
                tile, spread = np.ones((3, WIDTH), np.float32), np.ones((3, simd.LANES), np.float32)
                target[:] = 0
                move(source, row, column, tile, spread, target)
                window = np.s_[margin + row :, margin + column :]
                np.testing.assert_array_equal(tile, np.pad(source, margin)[window][:3, :WIDTH])
                np.testing.assert_array_equal(spread, tile[:, :1].repeat(simd.LANES, 1))
                assert target.sum() == np.pad(target, margin)[window][:3, :WIDTH].sum() == np.count_nonzero(tile)
