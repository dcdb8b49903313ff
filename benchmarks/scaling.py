"""How loading, planning and drawing grow with the number of nodes.

    python -m benchmarks.scaling [--nodes 5000] [GRAPH ...]

Each stage is timed, in processor seconds, on a graph and on one of ten times its size. The ratio should be about ten.
"""

import argparse
import gc
import sys
from statistics import median
from time import process_time

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import workbench as wb

WORST_RATIO = 15


def residual(count):
    """Blocks of six nodes, named by scope, as a deep network is exported."""
    x = "x"
    for block in range(count // 6):
        a, b, c, d, e, f = (f"/stage{block // 50}/block{block}/{part}" for part in "abcdef")
        yield from [("Conv", a, [x, "w"]), ("BatchNormalization", b, [a, *"vvvv"]), ("Relu", c, [b])]
        yield from [("Conv", d, [c, "w"]), ("Add", e, [d, x]), ("Relu", x := f, [e])]


def chain(count):
    """One line of elementwise nodes, with nothing to fold into blocks by."""
    x = "x"
    for at in range(count):
        yield ("Tanh", f"n{at}", [x]) if at % 2 else ("Add", f"n{at}", [x, "x"])
        x = f"n{at}"


def ensemble(count):
    """Short branches side by side, whose results all live until one node joins them."""
    for at in range(count // 2):
        yield from [("Conv", f"a{at}", ["x", "w"]), ("Softmax", f"b{at}", [f"a{at}"])]
    yield "Concat", "joined", [f"b{at}" for at in range(count // 2)]


def unrolled(count):
    """A recurrent layer written out step by step, whose states are all joined at the end."""
    x = "x"
    for at in range(count // 3):
        yield from [
            ("Conv", f"a{at}", [x, "w"]),
            ("Add", f"b{at}", [f"a{at}", "x"]),
            ("Tanh", x := f"h{at}", [f"b{at}"]),
        ]
    yield "Concat", "joined", [f"h{at}" for at in range(count // 3)]


GRAPHS = {graph.__name__: graph for graph in (residual, chain, ensemble, unrolled)}


def onnx_file(rows):
    nodes = [
        helper.make_node(op, inputs, [name], name, **({"axis": 1} if op in ("Concat", "Softmax") else {}))
        for op, name, inputs in rows
    ]
    weights = {"w": np.full((4, 4, 1, 1), 0.2, np.float32), "v": np.ones(4, np.float32)}
    graph = helper.make_graph(
        nodes,
        "long",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, (1, 4, 8, 8))],
        [helper.make_tensor_value_info(nodes[-1].name, TensorProto.FLOAT, None)],
        [numpy_helper.from_array(data, name) for name, data in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)]).SerializeToString()


def stages(data):
    """Yields the name of each stage as it ends."""
    model = wb.load(data)
    yield "load"
    session = model.compile(backends=["cpu"], threads=1)
    yield "plan"
    wb.show(model).close()
    yield "draw"
    session.close()


def seconds(data):
    gc.collect()
    taken, started = {}, process_time()
    for stage in stages(data):
        taken[stage], started = process_time() - started, process_time()
    return taken


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", default=GRAPHS, metavar="GRAPH", help=", ".join(GRAPHS))
    parser.add_argument("--nodes", type=int, default=5000, help="of the smaller graph")
    options, worst = parser.parse_args(), 0
    for name in options.graphs:
        counts = [60, *[options.nodes] * 3, 10 * options.nodes]  # the first loads the kernels
        _, *smalls, large = (seconds(onnx_file(GRAPHS[name](count))) for count in counts)
        small = {stage: median(each[stage] for each in smalls) for stage in large}
        for stage in small:
            ratio = large[stage] / small[stage]
            print(f"{name:10}{stage:6}{small[stage]:7.2f} s{large[stage]:8.2f} s{ratio:7.1f} times", flush=True)
            worst = max(worst, ratio)
    return int(worst > WORST_RATIO)


if __name__ == "__main__":
    sys.exit(main())
