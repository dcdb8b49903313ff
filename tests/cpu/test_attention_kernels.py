"""Attention as one step, against the operators that spell it."""

import math

import numpy as np
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper

import workbench as wb
from tests.cpu.guarded import check
from tests.graphs import Sketch, assert_close, meaning
from workbench import ops
from workbench.backends.cpu.isa import LANES
from workbench.backends.cpu.kernels.attention import PANEL_QUERIES
from workbench.backends.cpu.operators.attention import BLOCK_KEYS
from workbench.ops.fused import Attention

SWAP = ops.Transpose((0, 1, 3, 2))
HEADS_FIRST = ops.Transpose((0, 2, 1, 3))
LOWEST = np.finfo(np.float32).min


def heads(s, tokens, size, batch=2, count=3):
    return s.add(HEADS_FIRST, s.input(batch, tokens, count, size))


def attention(s, change=lambda scores: scores, queries=20, keys=23, depth=8, width=5, guard=False):
    q, k, v = heads(s, queries, depth), heads(s, keys, depth), heads(s, keys, width)
    weights = s.add(ops.Softmax(-1), change(s.add(ops.MatMul(), s.add(ops.Mul(), q, depth**-0.5), s.add(SWAP, k))))
    if guard:
        weights = s.add(ops.Where(), s.add(ops.IsNaN(), weights), np.float32(0), weights)
    return s.add(ops.MatMul(), weights, v)


@settings(max_examples=30)
@given(
    st.sampled_from([8, LANES + 8, 2 * LANES + 1, PANEL_QUERIES, PANEL_QUERIES + 1, 3 * PANEL_QUERIES - 1]),
    st.sampled_from([1, 2, 7, BLOCK_KEYS, BLOCK_KEYS + 1, 2 * BLOCK_KEYS + 11]),
    st.sampled_from([1, 3, LANES, 36]),
    st.sampled_from([1, 2, 7, 33]),
    st.integers(1, 3),
)
def test_sizes_around_every_edge(queries, keys, depth, width, threads):
    s = Sketch()
    depth = min(depth, 2 * keys)
    y = attention(s, queries=queries, keys=keys, depth=depth, width=width)
    assert check(s, s.add(HEADS_FIRST, y), threads=threads) == ["attention"]


def causal(queries=20, keys=23):
    return np.arange(keys) <= np.arange(queries)[:, None]


CHANGES = {
    "a constant bias for each head": lambda s, x: s.add(ops.Add(), x, s.random(3, 20, 23)),
    "a bias from the data": lambda s, x: s.add(ops.Add(), s.input(2, 1, 20, 23), x),
    "a bias for each key": lambda s, x: s.add(ops.Sub(), x, s.input(2, 1, 1, 23)),
    "a bias for each query": lambda s, x: s.add(ops.Add(), x, s.input(20, 1)),
    "a scale after the product": lambda s, x: s.add(ops.Div(), x, 3),
    "a scale for each head": lambda s, x: s.add(ops.Mul(), x, s.random(3, 1, 1)),
    "a scale after a bias": lambda s, x: s.add(ops.Div(), s.add(ops.Add(), x, s.random(23)), 3),
    "a causal mask": lambda s, x: s.add(ops.Where(), causal(), x, -math.inf),
    "a mild mask that hides whole rows": lambda s, x: s.add(ops.Where(), s.given(s.random(20, 1) > 0), -5.0, x),
    "the lowest float on whole rows": lambda s, x: s.add(ops.Add(), x, np.where(s.random(20, 1) > 0, LOWEST, 0)),
    "windows": lambda s, x: s.add(
        ops.Reshape(), s.add(ops.Add(), s.add(ops.Reshape(), x, [3, 2, 20, 23]), s.random(3, 1, 20, 23)), [2, 3, 20, 23]
    ),
}


@pytest.mark.parametrize("name", CHANGES)
def test_biases_scales_and_masks(name):
    s = Sketch()
    kernels = check(s, attention(s, lambda scores: CHANGES[name](s, scores)))
    assert "attention" in kernels and "softmax" not in kernels


@pytest.mark.parametrize("guard", [False, True])
def test_a_query_with_every_key_masked_or_a_nan(guard):
    s = Sketch()
    bias = np.where(causal(20, 200), 0, -np.inf).astype(np.float32)
    bias[3] = -np.inf
    bias[5, 150] = np.nan
    bias[7, 0] = np.inf
    bias[9] = bias[9, ::-1]  # only the last block has keys for this one
    y = attention(s, lambda scores: s.add(ops.Add(), scores, s.given(bias)), keys=200, guard=guard)
    assert np.isnan(meaning(s.graph(y), s.feed)[0][0, 0, 3]).all() != guard
    assert "attention" in check(s, y)


@pytest.mark.parametrize("opset", [23, 24])
@pytest.mark.parametrize("form", ["plain", "causal", "masked", "shared keys"])
def test_onnxs_own_operator_agrees_with_onnx_runtime(opset, form, rng):
    feed = {
        name: rng.standard_normal((2, 2 if form == "shared keys" and name != "q" else 4, 30, 8), "f") for name in "qkv"
    }
    if form == "masked":
        feed["mask"] = rng.random((30, 30)) > 0.3
    node = helper.make_node("Attention", list(feed), ["y"], is_causal=form == "causal")
    inputs = [
        helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape) for n, x in feed.items()
    ]
    graph = helper.make_graph([node], "g", inputs, [helper.make_tensor_value_info("y", 1, None)])
    data = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=11).SerializeToString()
    session = wb.load(data).compile(backends=["cpu"])
    assert "attention" in [step.kernel for step in session.plan.steps]
    assert_close(session.run(feed)[0], onnxruntime.InferenceSession(data).run(None, feed)[0])


def test_a_guard_for_whole_rows():
    s = Sketch()
    weights = s.add(ops.Softmax(-1), s.add(ops.MatMul(), s.input(2, 9, 4), s.input(2, 4, 11)))
    weights = s.add(ops.Where(), s.given(s.random(9, 1) > 0), np.float32(0), weights)
    assert check(s, s.add(ops.MatMul(), weights, s.input(2, 11, 5))) == ["attention", "where"]


def test_values_times_the_transposed_weights():
    s = Sketch()
    q, k, v = (s.input(1, 2, 16, 40) for _ in range(3))
    weights = s.add(ops.Softmax(3), s.add(ops.MatMul(), s.add(SWAP, q), k))
    assert "attention" in check(s, s.add(ops.MatMul(), v, s.add(SWAP, weights)))


@pytest.mark.parametrize("mask", ["causal", "zeros", "expanded"])
def test_nothing_has_the_length_squared(mask):
    s = Sketch()
    length = 600

    def masked(scores):
        if mask == "expanded":
            kept = s.add(ops.Expand(), s.given(s.random(2, 1, 1, length) > -1), [2, 1, length, length])
            return s.add(ops.Add(), scores, s.add(ops.Where(), kept, np.float32(0), LOWEST))
        return s.add(ops.Add(), scores, np.where(causal(length, length) | (mask == "zeros"), 0, LOWEST))

    y = attention(s, masked, queries=length, keys=length, depth=4, width=4)
    session = s.session(y)
    assert max(view.buffer.nbytes for step in session.plan.steps for view in (*step.reads, *step.writes)) < length**2
    assert_close(session.run(s.feed)[0], meaning(s.graph(y), s.feed)[0])


def test_scores_that_would_not_fit_in_memory_are_no_obstacle(monkeypatch):
    monkeypatch.setattr("workbench.limits.memory_limit", lambda: 30 << 20)
    s = Sketch()
    y = attention(s, queries=1500, keys=1500, depth=4, width=4)  # 54 MB of scores
    assert np.isfinite(s.session(y).run(s.feed)[0]).all()
    with pytest.raises(wb.InputError, match="memory"):
        _ = s.session(y, backends=["reference"]).plan


def test_tracing_still_gives_the_weights():
    s = Sketch()
    y = attention(s, guard=True)
    weights = next(node.output for node in s.nodes if isinstance(node.op, ops.Softmax))
    session = s.session(y)
    assert "attention" in [step.kernel for step in session.plan.steps]
    assert_close(session.trace(s.feed, [weights.name])[weights.name], meaning(s.graph(weights), s.feed)[0])
    notes = [note for step in s.session(y, weights).plan.steps for note in step.notes]
    assert "not recognised as attention: its scores or its weights are needed elsewhere" in notes


def test_the_operators_meaning_is_that_of_its_spelling():
    s = Sketch()
    y = attention(s, lambda x: CHANGES["a causal mask"](s, CHANGES["windows"](s, x)), guard=True)
    fused = s.session(y).plan.graph
    assert any(isinstance(node.op, Attention) for node in fused.nodes)
    assert_close(meaning(fused, s.feed)[0], meaning(s.graph(y), s.feed)[0])
