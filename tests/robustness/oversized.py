"""Small files and calls that ask for too much. As a program, it tries each under caps and prints what came of it."""

import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

import workbench as wb
from tests.robustness.caps import capped
from tests.robustness.seeds import recorded
from workbench import limits, machine, ops
from workbench.formats.decompositions.adaptive_pool import adaptive_pool
from workbench.graph.builder import GraphBuilder

CGROUP_BYTES = 2_000_000_000  # as on Binder


def text_model(body, inputs="float[1,1,4,4] x", functions="", weights=""):
    header = '<ir_version: 10, opset_import: ["": 21, "f": 1]>'
    return f"{header} g ({inputs}) => (y) {f'<{weights}>' * bool(weights)} {{ {body} }} {functions}".encode()


def calls(levels, times):
    """Each function calls the next so many times."""
    define = '<domain: "f", opset_import: ["": 21, "f": 1]> f{} (a) => (b) {{ {} }}'.format
    bodies = [f"c = f.f{at + 1}(a) b = f.f{at + 1}(c)" if times == 2 else f"b = f.f{at + 1}(a)" for at in range(levels)]
    return text_model("y = f.f0(x)", functions="".join(map(define, range(levels + 1), [*bodies, "b = Neg(a)"])))


def branches(levels):
    """As text, since protobuf will not write what it would not read."""
    otherwise = "else_branch = e () => (y) { y = Neg(x) }"
    opening, closing = f"y = If(c) <{otherwise}, then_branch = t () => (y) {{ " * levels, " }>" * levels
    return text_model(f"{opening} y = Abs(x) {closing}", "float[1] x, bool c")


def many_nodes():
    """A repeated field may be written in pieces, so the same bytes again are more nodes."""
    node = onnx.ModelProto(graph=onnx.GraphProto(node=[onnx.NodeProto(op_type="Neg")])).SerializeToString()
    return onnx.parser.parse_model(text_model("y = Neg(x)").decode()).SerializeToString() + node * limits.MAX_NODES


def sparse_weights():
    model = onnx.parser.parse_model(text_model("y = Add(x, w)").decode())
    values, places = helper.make_tensor("w", 1, [1], [1]), helper.make_tensor("", 7, [1], [0])
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [10**9]))
    return model.SerializeToString()


def causal_attention(heads, depth):
    header = '<ir_version: 11, opset_import: ["": 23]>'
    return f"{header} g (float[1,{heads},n,{depth}] q) => (y) {{ y = Attention<is_causal = 1>(q, q, q) }}".encode()


def beside_other_data(work):
    """On a machine that has 60 MB left beside what this process holds."""
    limit = machine.CGROUP / "memory.max"
    limit.write_text(f"{machine.memory_held() + 60_000_000}\n")
    try:
        return work()
    finally:
        limit.write_text(f"{CGROUP_BYTES}\n")


def adaptive_pooling(count):
    b = GraphBuilder()
    return adaptive_pool(b, b.constant(np.ones((1, 1, 3), np.float32)), [count], maximum=True)


def compiled(*arguments, **options):
    return wb.load(text_model(*arguments, **options)).compile(backends=["reference"])


def saved(path, data=b"", size=None):
    with path.open("wb") as file:
        file.write(data)
        file.truncate(size)  # which takes no room on the disk
    return path


def with_settings(folder, text):
    paths = [saved(folder / name, data) for name, data in recorded("paddle")["conv/json"].files.items()]
    saved(folder / "inference.yml", text.encode())
    return wb.load(paths[0])


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{at + 1}: &a{at + 1} [*a{at}, *a{at}]\n" for at in range(40)) + "names: *a40"
ENTITIES = "".join(f'<!ENTITY e{at + 1} "&e{at};&e{at};">' for at in range(40))
EXPAND = partial(compiled, "y = Expand(x, s)")
MEMORY = "GB of memory, and the machine allows 2.0 GB"
HELD = "needs 0.1 GB of memory, .* of which this process holds"
ONES = np.ones((1, 1, 4, 4), np.float32)

# For each case, what it does in an empty folder, and the words of its refusal.
CASES = {
    "nodes": (lambda _: wb.load(many_nodes()), "1,000,001 nodes are more than the limit of 1,000,000"),
    "functions that multiply": (lambda _: wb.load(calls(25, 2)), "33,554,432 nodes, once its local functions"),
    "nested functions": (lambda _: wb.load(calls(40, 1)), "levels of local functions are more than the limit of 30"),
    "nested subgraphs": (lambda _: wb.load(branches(40)), "nested deeper than the limit of 30"),
    "endless subgraphs": (lambda _: wb.load(branches(20_000)), "nested deeper than the limit of 30"),
    "nested JSON": (lambda _: wb.load(b'{"base_code": ' + b"[" * 10**6), "recursion"),
    "nested text graph": (lambda _: wb.load(b"node { " + b"a { " * 10**5), "recursion"),
    "nested YAML": (lambda folder: with_settings(folder, "- " * 10**6), "30 levels of nesting"),
    "YAML aliases": (lambda folder: wb.read_labels(saved(folder / "a.yaml", LAUGHS.encode())), "4,194,304 entries"),
    "XML entities": (
        lambda _: wb.load(f'<!DOCTYPE net [<!ENTITY e0 "ha">{ENTITIES}]><net>{" " * 4096}&e40;</net>'.encode()),
        "amplification",
    ),
    "axes": (lambda _: compiled("y = Neg(x)", f"float[{','.join('1' * 33)}] x"), "33 axes are more than the limit"),
    "elements": (lambda _: EXPAND(weights=f"int64[4] s = {{{2**40}, {2**40}, 1, 1}}"), "larger than any machine"),
    "padding": (
        lambda _: compiled('y = MaxPool<kernel_shape = [1000000, 1], auto_pad = "SAME_UPPER">(x)'),
        "500,000 cells of padding",
    ),
    "phases": (
        lambda _: compiled("y = ConvTranspose<strides = [1000, 1000]>(x, x)"),
        "1,000,000 results for each input pixel are more than the limit of 16,384",
    ),
    "parts": (
        lambda _: GraphBuilder().add_many(ops.Split(axis=0, parts=65_537), np.ones(10**6, np.float32)),
        "65,537 parts are more than the limit of 65,536",
    ),
    "a list of axes": (
        lambda _: compiled("y = Squeeze(x, s)", weights=f"int64[65537] s = {{{','.join('0' * 65_537)}}}"),
        "65,537 numbers in a list of sizes or axes are more than the limit of 65,536",
    ),
    "rows": (lambda _: adaptive_pooling(2**22 + 1), "4,194,305 windows are more than the limit of 4,194,304"),
    "a mask": (
        lambda _: wb.load(causal_attention(4096, 1)).compile({"q": (1, 4096, 9000, 1)}, ["reference"]),
        f"needs 1,327.1 {MEMORY}",
    ),
    "a fill": (lambda _: wb.random_tensor((10**5, 10**4)), rf"a random float32\[100000, ?10000\] needs .* {MEMORY}"),
    "preprocessing": (
        lambda _: wb.Pipeline(wb.samples.denoiser(), size=40_000, backends=["reference"])(np.zeros((8, 8, 3), "uint8")),
        f"an input of 40000 x 40000 needs .* {MEMORY}",
    ),
    "a run beside other data": (
        lambda _: beside_other_data(partial(EXPAND(weights="int64[4] s = {1000, 1250, 1, 1}").run, ONES)),
        HELD,
    ),
    "a fill beside other data": (lambda _: beside_other_data(lambda: wb.random_tensor(2_500_000)), HELD),
    "a constant beside other data": (
        lambda _: beside_other_data(
            lambda: compiled("y = Range(a, b, c)", weights="int64 a = {0}, int64 b = {3500000}, int64 c = {1}")
        ),
        HELD,
    ),
    "a large file": (lambda folder: wb.load(saved(folder / "m.onnx", size=3 * 10**9)), f"needs 3.0 {MEMORY}"),
    "sparse weights": (lambda _: wb.load(sparse_weights()), f"needs 4.0 {MEMORY}"),
    "a computed constant": (
        lambda _: compiled("y = Range(a, b, c)", weights="int64 a = {0}, int64 b = {500000000}, int64 c = {1}"),
        rf"a constant of int64\[500000000\] needs .* {MEMORY}",
    ),
    "one large tensor": (lambda _: EXPAND(weights="int64[4] s = {10000, 5000, 1, 1}"), f"needs 3.2 {MEMORY}"),
    "several tensors": (
        lambda _: compiled("a = Neg(x) b = Abs(a) y = Add(a, b)", "float[150000000] x"),
        f"needs 2.4 {MEMORY}; use a smaller input",
    ),
    "a size from the data": (
        lambda _: compiled(
            "s = ReduceMax<keepdims = 0>(x, a) y = Expand(x, s)", "int64[1,1] x", weights="int64[1] a = {0}"
        ).run(np.array([[10**9]])),
        f"failed on this input: .* needs 8.0 {MEMORY}",
    ),
    "pixels": (lambda _: wb.read_image(b"P6 20000 10000 255 "), "too many pixels.*limit of 178956970"),
    "pixels for the memory": (lambda _: wb.read_image(b"P6 13000 13000 255 "), f"too many pixels.*{MEMORY}"),
    "memory that the system denies": (
        lambda _: EXPAND(weights="int64[4] s = {10000, 1000, 1, 1}").run(np.ones((1, 1, 4, 4))),
        "memory ran out",
    ),
}


def main(folder):
    machine.CGROUP = folder
    (folder / "memory.max").write_text(f"{CGROUP_BYTES}\n")
    compiled("y = Neg(x)")  # imports are not what is capped
    wb.Pipeline(wb.samples.denoiser(), backends=["reference"])
    for name, (attempt, _) in CASES.items():
        try:
            with capped():
                words = f"it was not refused: {attempt(folder)}"
        except wb.WorkbenchError as problem:
            words = str(problem)
        except Exception as problem:
            words = f"it raised {type(problem).__name__}"
        print(json.dumps([name, words]), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
