import gc
import tracemalloc

import numpy as np

import workbench as wb
from tests.runtime.test_session import small_model


def masked_scores():
    """Its plans each hold a constant of the length squared."""
    b = wb.Builder()
    x = b.input("x", (1, 1, None, 16))
    scores = b.op("MatMul", x, b.op("Transpose", x, perm=[0, 1, 3, 2]))
    mask = b.op("Trilu", b.op("Expand", np.float32(-1e9), b.op("Shape", scores)))
    return b.build(b.op("ReduceMax", b.op("Add", scores, mask)))


def run(session, length):
    session.run(np.ones((1, 1, length, 16), np.float32))
    return session.plan


def test_masks_for_many_lengths_do_not_pile_up():
    session = masked_scores().compile(threads=1)
    run(session, 1500)
    tracemalloc.start()
    try:
        for length in range(1499, 1491, -1):
            run(session, length)
        gc.collect()
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held < 2 * 1500 * 1500 * 4


def test_sizes_that_alternate_keep_their_plans_though_each_has_a_mask():
    session = masked_scores().compile(threads=1)
    plans = [run(session, length) for length in (1200, 1300) * 3]
    assert plans[0] is not plans[2] and plans[2:4] == plans[4:]


def test_eight_small_plans_are_kept():
    session = small_model().compile(threads=1)

    def plan(size):
        session.run(np.ones((1, 3, size, size), np.float32))
        return session.plan

    plans = [plan(size) for size in range(8, 17)]
    assert [plan(size) for size in range(9, 17)] == plans[1:] and plan(8) is not plans[0]
