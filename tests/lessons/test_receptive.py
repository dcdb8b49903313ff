"""The truth comes from running the model: a NaN in one input element reaches exactly the results that read it."""

import numpy as np
import pytest

import workbench as wb
from workbench.analysis.inspect.receptive import follow_back


def ones(*shape):
    return np.ones(shape, np.float32)


def squeeze_and_excite(b, x):
    return x * b.sigmoid(b.conv(b.global_average_pool(x), ones(4, 1, 1, 1), groups=4))


def attention_along_rows(b, x):
    return b.softmax(x @ b.transpose(x, [0, 1, 3, 2])[..., :2])


NETWORKS = {
    "strided": lambda b, x: b.conv(b.relu(b.conv(x, ones(2, 4, 3, 2), strides=2, pads=1)), ones(1, 2, 2, 2)),
    "dilated groups": lambda b, x: b.conv(x, ones(6, 2, 2, 3), dilations=[3, 2], groups=2, pads="same"),
    "gaps": lambda b, x: b.conv(x, ones(1, 4, 1, 1), strides=3),
    "pools": lambda b, x: b.average_pool(b.max_pool(x, 3, strides=2, ceil=True), 2, strides=1, pads=1),
    "transposed": lambda b, x: b.conv_transpose(x, ones(4, 1, 3, 3), strides=2, pads=1, output_padding=1, groups=2),
    "transposed with holes": lambda b, x: b.conv_transpose(x, ones(4, 1, 2, 2), strides=3, output_padding=2),
    "skip": lambda b, x: b.batch_norm(b.conv(x, ones(4, 1, 3, 1), pads="same", groups=4), *ones(4, 4)) + x[..., ::-1],
    "resized": lambda b, x: b.resize(b.resize(x, size=[4, 3]), scale=2, mode="linear"),
    "padded": lambda b, x: b.pad(b.pad(x, [(0, 0), (1, 0), (2, 0), (0, 0)]), [(0, 0)] * 3 + [(3, 2)], "reflect"),
    "pieces": lambda b, x: b.concat([*b.split(x, 2, 1)[::-1], ones(1, 1, 6, 7)], 1),
    "shuffled": lambda b, x: b.reshape(b.op("DepthToSpace", x, blocksize=2), [1, 14, 12]),
    "gathered": lambda b, x: b.op("Gather", x, np.array([5, 0, 0]), axis=2),
    "reduced": lambda b, x: b.layer_norm(b.sum(x, [2]), ones(7)),
    "squeeze and excite": squeeze_and_excite,
    "attention": attention_along_rows,
}


def reached(graph, index):
    mask = np.zeros(graph.outputs[0].sizes, bool)
    mask.flat[index] = True
    reach = follow_back(graph, graph.outputs[0], mask)
    return np.broadcast_to(reach.masks.get(graph.inputs[0], False), graph.inputs[0].sizes), reach.assumed


@pytest.mark.parametrize("network", NETWORKS)
def test_the_field_is_where_a_nan_would_come_from(network, rng):
    b = wb.Builder()
    model = b.build(NETWORKS[network](b, b.input("x", [1, 4, 6, 7])))
    session, poisoned = model.compile(backends=["reference"]), np.where(np.eye(168), np.nan, 1).astype(np.float32)
    truth = np.array([np.isnan(session.run(x.reshape(1, 4, 6, 7))[0]).ravel() for x in poisoned]).T
    assert truth.any()
    for index in {0, len(truth) - 1, *rng.integers(len(truth), size=20)}:
        mask, assumed = reached(model.graph, index)
        assert not assumed
        assert mask.ravel().tolist() == truth[index].tolist(), index


def test_an_operator_with_no_rule_is_taken_to_read_everything():
    b = wb.Builder()
    y = b.op("CumSum", b.conv(b.input("x", [1, 1, 5, 5]), ones(1, 1, 1, 1), strides=2), np.array(3), name="running")
    mask, assumed = reached(b.build(y).graph, 0)
    assert [node.origin for node in assumed] == [("running",)]
    assert mask.sum() == 9
