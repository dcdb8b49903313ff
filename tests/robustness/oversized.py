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
from workbench import limits, machine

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
