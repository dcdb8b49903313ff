"""Small models with branches and loops, written in ONNX's text form."""

import numpy as np
import onnx

import workbench as wb

HEADER = '<ir_version: 8, opset_import: ["" : 17]>'
X = np.arange(32, dtype=np.float32).reshape(4, 8) / 32


def parsed(text, **weights):
    """Each node is named after its first result. Those in `weights` are Constant nodes in the text, of one number."""
    model = onnx.parser.parse_model(HEADER + text)

    def fill(graph):
        for node in graph.node:
            node.name = node.output[0] + "_node"
            if node.output[0] in weights:
                node.attribute[0].t.CopyFrom(onnx.numpy_helper.from_array(weights[node.output[0]]))
            for attribute in node.attribute:
                fill(attribute.g)

    fill(model.graph)
    return wb.load(model)


def square(value):
    return np.full((8, 8), value, np.float32)


def branch(activation="Relu", value=0.1):
    """One product if `flag` is set, and otherwise two."""
    text = f"""branch (float[4,8] x, bool flag) => (float[4,8] y) {{
        a = Abs(x)
        chosen = If(flag) <
            then_branch = yes () => (float[4,8] short) {{
                w1 = Constant<value = float {{0}}>()
                p1 = MatMul(a, w1)
                short = {activation}(p1)
            }},
            else_branch = no () => (float[4,8] long) {{
                w2 = Constant<value = float {{0}}>()
                p2 = MatMul(a, w2)
                t2 = Tanh(p2)
                long = MatMul(t2, w2)
            }}>
        y = Neg(chosen)
    }}"""
    return parsed(text, w1=square(value), w2=square(0.2))


def loop():
    """It carries `h`, hands its weights round unchanged, and stacks `each`."""
    text = """loop (float[4,8] x, int64 count) => (float[4,8] y, float[?,4,8] all) {
        w = Constant<value = float {0}>()
        y, same, all = Loop(count, , x, w) <
            body = turn (int64 i, bool go, float[4,8] h, float[8,8] v)
                => (bool again, float[4,8] new, float[8,8] copy, float[4,8] each) {
                p = MatMul(h, v)
                s = Add(p, x)
                new = Tanh(s)
                each = Exp(new)
                again = Identity(go)
                copy = Identity(v)
            }>
    }"""
    return parsed(text, w=square(0.1))


def scan():
    text = """scan (float[8] first, float[4,8] x) => (float[8] last, float[4,8] sums) {
        last, sums = Scan(first, x) <num_scan_inputs = 1,
            body = turn (float[8] total, float[8] row) => (float[8] more, float[8] each) {
                more = Add(total, row)
                each = Neg(more)
            }>
    }"""
    return parsed(text)


def branch_in_loop():
    """Only the first two turns take the `then` side."""
    text = """both (float[4,8] x, int64 count) => (float[4,8] y) {
        y = Loop(count, , x) <body = turn (int64 i, bool go, float[4,8] h) => (bool again, float[4,8] new) {
            two = Constant<value = int64 {2}>()
            early = Less(i, two)
            new = If(early) <
                then_branch = yes () => (float[4,8] up) { up = Exp(h) },
                else_branch = no () => (float[4,8] kept) { kept = Identity(h) }>
            again = Identity(go)
        }>
    }"""
    return parsed(text)
