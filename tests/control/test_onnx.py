"""Branches, loops, sequences and open sizes, held to ONNX Runtime."""

import dataclasses
import pickle

import numpy as np
import onnx
import pytest

import workbench as wb
from tests.control.cases import CASES, normal
from tests.formats.onnx.oracle import assert_agrees, assert_same, load, model_of, onnxruntime_run
from workbench.graph.evaluate import evaluate_graph


def steps_that_ran(session, feed):
    return session.profile(feed, runs=1).steps


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("backends", [None, ["reference"]], ids=["default", "reference"])
def test_agrees(name, backends):
    model, feeds = CASES[name]
    session = assert_agrees(model, *feeds, *feeds, backends=backends, rtol=1e-3)
    steps = [step for step in steps_that_ran(session, feeds[0]) if step.ops not in (("Cast",), ("_Narrow",))]
    assert {step.backend for step in steps} == {"reference" if backends else "cpu"}


@pytest.mark.parametrize("name", CASES)
def test_the_operators_own_meaning_agrees(name):
    model, feeds = CASES[name]
    graph = load(model).graph
    if name == "a squeeze that depends on a size":  # its Transpose is lowered only once the rank is known
        assert graph.nodes[-1].op.lower_again is not None
        return
    for feed in feeds:
        assert_same(evaluate_graph(graph, [feed[x.name] for x in graph.inputs]), onnxruntime_run(model, feed), 1e-3)


@pytest.mark.filterwarnings("ignore:the rank of")
@pytest.mark.parametrize("name", CASES)
def test_is_saved_as_onnx(name, tmp_path):
    model, feeds = CASES[name]
    load(model).save(tmp_path / "saved.onnx")
    for feed in feeds:
        assert_same(onnxruntime_run(onnx.load(tmp_path / "saved.onnx"), feed), onnxruntime_run(model, feed), 1e-3)


@pytest.mark.parametrize("opened", [True, False], ids=["today's", "with its bodies only as attributes"])
def test_a_pickle_opens(opened):
    model, feeds = CASES["a branch in a loop in a loop"]
    source = load(model).source
    if not opened:
        source = dataclasses.replace(source, nodes=tuple(dataclasses.replace(n, bodies=()) for n in source.nodes))
    copy = wb.Model(pickle.loads(pickle.dumps(source)))
    assert [n.name for n in copy.source.all_nodes] == [n.name for n in load(model).source.all_nodes]
    assert_same(copy.compile().run(feeds[0]), onnxruntime_run(model, feeds[0]))


def test_names_are_unique_and_the_outer_ones_are_kept():
    source = load(CASES["nested branches that repeat names and read a later tensor"][0]).source
    assert [node.name for node in source.all_nodes] == [
        *("Exp_1", "If_0", "If_0/then_branch/If_0", "Softmax_0", "Neg_0", "Add_0")
    ]
    assert [node.outputs[0] for node in source.all_nodes] == [
        *("late", "y", "t", "p", "If_0/then_branch/If_0/else_branch/p", "If_0/else_branch/t")
    ]


def test_a_branch_that_sizes_decide_leaves_no_step():
    model, feeds = CASES["a squeeze that depends on a size"]
    session = assert_agrees(model, feeds[1], backends=["cpu"])
    assert "branch" not in [step.kernel for step in session.plan.steps]
    assert (session.plan.fates["Neg_0"], session.plan.fates["Squeeze_0"]) == ("step", "dead")


def test_a_branch_that_only_copies_is_not_dead():
    body = "y = If(c) <then_branch = a () => (t) { t = Neg(x) }, else_branch = b () => (e) { e = Identity(x) }>"
    fates = load(model_of("(bool c, float[2] x) => (y)", body)).compile().plan.fates
    assert dict(fates) == {"If_0": "step", "Neg_0": "step", "Identity_0": "aliased"}


def test_weights_that_a_loop_hands_on_are_packed_and_the_body_is_planned_once():
    model, feeds = CASES["a loop that swaps two values and hands on its weights"]
    session = assert_agrees(model, *feeds, backends=["cpu"])
    (body,) = session.plan.bodies
    (product,) = [step for step in body.steps if step.macs]
    assert [view.buffer.role for view in product.reads].count("constant") >= 1
    assert len(body.inputs) == 3, "the turn's number and two carried values"


def test_a_body_reads_a_channels_last_tensor_where_it_lies():
    model, feeds = CASES["branches of different sizes between convolutions"]
    session = assert_agrees(model, *feeds, backends=["cpu"])
    assert session.plan.bodies[0].inputs[0].layout == "NHWC"


def test_pieces_are_joined_once_after_the_loop():
    model, feeds = CASES["a loop that joins slices"]
    turns = {op: step.turns for step in steps_that_ran(load(model).compile(), feeds[0]) for op in step.ops}
    assert (turns["Exp"], turns["ConcatFromSequence"], "Concat" in turns) == (3, 1, False)
    model, feeds = CASES["a loop that reads a growing tensor"]
    assert "Concat" in [op for step in steps_that_ran(load(model).compile(), feeds[0]) for op in step.ops]


@pytest.mark.parametrize(("which", "slices"), [("of one length", 0), ("of which the last is cut short", 1)])
def test_a_slice_of_the_same_length_in_every_turn_is_a_gather(which, slices):
    (body,) = load(CASES[f"a counted loop over slices {which}"][0]).compile().plan.bodies
    assert [step.ops for step in body.steps].count(("Slice",)) == slices


def test_a_tensor_that_a_counter_fills_row_by_row_is_a_stack_of_a_fixed_size():
    model, (filled, longer) = CASES["a counter that fills a tensor"]
    session = assert_agrees(model, filled, backends=["cpu"])
    assert [view.shape for view in session.plan.outputs] == [(), (5, 3), (5, 3), (5, 1, 3)]
    assert {"Concat", "ScatterND", "Slice"}.isdisjoint(op for step in session.plan.bodies[0].steps for op in step.ops)
    assert session.plan.fates["Less_1"] == "folded"
    traced = session.trace(filled, ["d", "u2"])
    assert (traced["d"].tolist(), traced["u2"].shape) == ([True, True, True, True, False], (5, 5, 3))
    session.run(longer)
    assert "ScatterND" in [op for step in session.plan.bodies[0].steps for op in step.ops]


def test_a_loop_that_appends_to_a_list_stays_in_native_code():
    model, feeds = CASES["appended items of one size"]
    (loop,) = [step for step in assert_agrees(model, feeds[0], backends=["cpu"]).plan.steps if step.kernel == "loop"]
    assert loop.work.compute._repeater is not None


def test_a_value_that_is_none_before_the_first_turn():
    """As TorchScript writes `total = x if total is None else total + x`."""
    body = """none = Optional<type = float[2]>()
        last = Loop(n, "", none) <body = g (int64 i, bool c, optional(float[2]) a) => (bool d, optional(float[2]) b) {
            d = Identity(c) has = OptionalHasElement(a)
            total = If(has) <then_branch = t () => (float[2] u) { old = OptionalGetElement(a) u = Add(old, x) },
                             else_branch = e () => (float[2] v) { v = Neg(x) }>
            b = Optional<type = float[2]>(total) }>
        y = OptionalGetElement(last)"""
    feeds = [{"n": np.array(turns), "x": normal(2)} for turns in (1, 4)]
    session = assert_agrees(model_of("(int64 n, float[2] x) => (y)", body), *feeds, backends=None)
    assert [total is None for total in session.trace(feeds[1])["a"]] == [True, False, False, False]


def test_onnx_runtime_opens_a_saved_loop_with_quantized_weights(tmp_path):
    body = """y = Loop(n, "", x) <body = g (int64 i, bool c, float[2,32] a) => (bool d, float[2,32] b) {
        d = Identity(c) w = DequantizeLinear(q, scale, zero) b = MatMul(a, w) }>"""
    q = (normal(32, 32) * 20).astype(np.int8)
    model = model_of("(int64 n, float[2,32] x) => (y)", body, q=q, scale=np.float32(0.01), zero=np.int8(0))
    load(model).save(tmp_path / "saved.onnx")
    x = normal(2, 32)
    (y,) = wb.load(tmp_path / "saved.onnx").compile(runtime="onnxruntime").run({"n": np.array(1), "x": x})
    np.testing.assert_allclose(y, x @ (q * 0.01), atol=0.1)  # it may round x to 8 bits


def test_sizes_that_come_back_are_not_planned_again_and_share_packed_weights():
    model, feeds = CASES["layers after NonZero"]
    session = load(model).compile(backends=["cpu"])

    def weights_and_shape(feed):
        (step,) = [step for step in steps_that_ran(session, feed) if "MatMul" in step.ops]
        return step.writes[0], max((view.buffer.array for view in step.reads if view.buffer.array is not None), key=len)

    (three, weights), (five, same), (three_again, _) = map(weights_and_shape, feeds[:3])
    assert (three.shape, five.shape) == ((3, 5), (5, 5))
    assert three_again is three
    assert same is weights


def test_a_first_run_and_later_ones_give_the_same_bits():
    model, feeds = CASES["layers after NonZero"]
    session = load(model).compile()
    first, *later = (session.run(feeds[0]) for _ in range(3))
    assert all(np.array_equal(a, b) for each in later for a, b in zip(first, each, strict=True))


def test_results_are_the_callers_and_inputs_are_left_alone():
    model, feeds = CASES["a loop that swaps two values and hands on its weights"]
    session = load(model).compile()
    for feed in feeds:
        before = {name: x.copy() for name, x in feed.items()}
        first = session.run(feed)
        kept = [y.copy() for y in first]
        session.run({**feed, "x": feed["x"] + 1})
        assert_same(first, kept)
        assert_same(list(feed.values()), list(before.values()))
        assert not any(np.shares_memory(y, x) for y in first for x in feed.values())


def test_a_bound_call_runs_a_loop_again_and_again():
    model, _ = CASES["a branch in a loop in a loop"]
    x, y = normal(3), np.empty(3, np.float32)
    call = load(model).compile().bind({"n": np.array(4), "x": x}, {"y": y})
    for _ in range(2):
        x += 1
        call.run()
        assert_same([y], onnxruntime_run(model, {"n": np.array(4), "x": x}))


def test_callbacks_see_a_loop_as_one_node():
    model, feeds = CASES["a loop over (n, go)"]
    seen = []
    outputs = load(model).compile().run(feeds[0], after=lambda call: seen.append((call.op_type, [*call.outputs])))
    assert seen == [("Loop", ["y", "all", "counts"]), ("Relu", ["z"])]
    assert_same(outputs, onnxruntime_run(model, feeds[0]))


@pytest.mark.parametrize("shape", ["2,3", "N,M"])
def test_a_branch_that_cannot_take_the_input_fails_only_when_chosen(shape):
    body = """y = If(c) <then_branch = a () => (float[] t) { t = Reshape(x, five) },
                         else_branch = b () => (float[] e) { e = Neg(x) }>"""
    session = load(model_of(f"(bool c, float[{shape}] x) => (y)", body, five=np.int64([5]))).compile()
    x = normal(2, 3)
    assert_same(session.run({"c": np.array(False), "x": x}), [-x])
    with pytest.raises(wb.InputError, match=r"Reshape_0.*cannot reshape"):
        session.run({"c": np.array(True), "x": x})


def test_an_unknown_operator_in_a_body_is_refused_by_name_when_compiling():
    branch = "g () => (float[2] t) { t = local.Magic(x) }"
    model = model_of("(bool c, float[N] x) => (y)", f"y = If(c) <then_branch = {branch}, else_branch = {branch}>")
    with pytest.raises(wb.UnsupportedError, match=r"local\.Magic .* at 'local\.Magic_0'"):
        load(model).compile()


def test_a_failure_names_its_node():
    model = model_of("(float[2,3] x, int64 i) => (y)", "s = SplitToSequence(x) y = SequenceAt(s, i)")
    with pytest.raises(wb.InputError, match=r"SequenceAt.*no position 7"):
        load(model).compile().run({"x": np.ones((2, 3), np.float32), "i": np.array(7)})


def test_a_body_with_the_wrong_inputs_is_refused():
    body = 'y = Loop(n, "", x) <body = g (int64 i, float[2] a) => (bool d, float[2] b) { d = Less(i, n) b = Neg(a) }>'
    with pytest.raises(wb.ModelError, match=r"Loop.*its body has 2 inputs, and needs 3"):
        load(model_of("(int64 n, float[2] x) => (y)", body))


def test_an_infinity_in_a_body_is_not_spread_by_winograd():
    branch = "g () => (float[1,32,24,24] t) { t = Conv<pads = [1, 1, 1, 1]>(x, w) }"
    body = f"y = If(c) <then_branch = {branch}, else_branch = {branch}>"
    model = model_of("(bool c, float[1,32,24,24] x) => (y)", body, w=np.abs(normal(32, 32, 3, 3)))
    x = normal(1, 32, 24, 24)
    x[0, 0, 9, 9] = np.inf
    session = load(model).compile()
    assert "winograd" in session.plan.bodies[0].steps[0].kernel
    assert (~np.isfinite(session.run({"c": np.array(True), "x": x})[0])).sum() == 32 * 9


def test_loops_nest_up_to_the_limit():
    def nested(levels):
        body = f"b{levels} = Concat<axis = 0>(a{levels}, x)"
        for at in reversed(range(levels)):
            ends = f"(int64 i{at}, bool c{at}, float[] a{at + 1}) => (bool d{at}, float[] b{at + 1})"
            body = f'b{at} = Loop(n, "", a{at}) <body = g {ends} {{ d{at} = Identity(c{at}) {body} }}>'
        return model_of("(float[1] a0, float[1] x) => (b0)", body, n=np.int64(2))

    assert_agrees(nested(6), {"a0": normal(1), "x": normal(1)}, backends=None)
    with pytest.raises(wb.ModelError, match="7 loops within loops are more than the limit of 6"):
        load(nested(7))


@pytest.mark.parametrize(("size", "is_native"), [(3, True), (300_000, False)], ids=["short turns", "long turns"])
def test_turns_in_native_code_and_in_python_agree(size, is_native):
    """The short ones take several calls of native code. Two values swap places, and one layer is a carried input."""
    body = """p, q, seen, sums = Loop(n, "", x, y) <
        body = g (int64 i, bool c, float[N] a, float[N] b) => (bool d, float[N] a2, float[N] b2, float[N] s, float t) {
            d = Less(i, last) a2 = Identity(b) b2 = Identity(a) s = Identity(a) t = Gather(b, zero) }>"""
    last = np.int64(40_000 if is_native else 4)
    model = model_of("(int64 n, float[N] x, float[N] y) => (p, q, seen, sums)", body, last=last, zero=np.int64(0))
    feeds = [{"n": np.array(turns), "x": normal(size), "y": normal(size)} for turns in (last - 1, last + 9)]
    session = assert_agrees(model, *feeds, backends=["cpu"])
    assert (session.plan.steps[-1].work.compute._repeater is not None) == is_native


def test_a_bad_index_in_a_native_loop_is_reported():
    body = 'y = Loop(n, "") <body = g (int64 i, bool c) => (bool d, float e) { d = Identity(c) e = Gather(x, i) }>'
    session = load(model_of("(int64 n, float[4] x) => (y)", body)).compile(backends=["cpu"])
    x = normal(4)
    with pytest.raises(wb.InputError, match="Gather_1"):
        session.run({"n": np.array(2**62), "x": x})
    assert_same(session.run({"n": np.array(4), "x": x}), [x])


@pytest.mark.parametrize("seed", range(12))
def test_arithmetic_after_an_open_size_gives_the_same_bits_planned_or_not(seed):
    rng = np.random.default_rng(seed)
    lines = ["kept = Greater(s, zero) v0 = Compress<axis = 0>(x, kept)"]
    for at in range(4):
        other = rng.choice(["k", "row", f"v{rng.integers(at + 1)}"])
        lines.append(f"v{at + 1} = {rng.choice(['Add', 'Sub', 'Mul', 'Div', 'Max'])}(v{at}, {other})")
    weights = {"zero": np.float32(0), "k": np.float32(0.7), "row": normal(4)}
    session = load(model_of("(float[99,4] x, float[99] s) => (v4)", " ".join(lines), **weights)).compile()
    feed = {"x": normal(99, 4), "s": normal(99)}
    np.testing.assert_array_equal(session.run(feed)[0], session.run(feed)[0])


def test_the_scan_of_opset_8_is_refused_by_name():
    body = 'y = Scan("", s, x) <num_scan_inputs = 1, body = g (float[2] a, float[2] b) => (c) { c = Add(a, b) }>'
    with pytest.raises(wb.UnsupportedError, match="Scan of opset 8"):
        load(model_of("(float[1,2] s, float[1,3,2] x) => (y)", body, 8)).compile()
