"""Each patch carries its own row and column through the network, so a tensor's values say where its tokens belong."""

import numpy as np
import pytest

from tests.tokens.networks import PATCH, Net, numbered, vit
from workbench.vision.tokens import TokenMap

ROWS, COLUMNS = 4, 6
WHOLE = [[0, 1], [0, 1]]


def laid_out(model, name, x=None, layout="NCHW"):
    grid = TokenMap(model.graph, {"x": layout}).grid(model.graph.tensors[name])
    x = numbered(ROWS, COLUMNS) if x is None else x
    return grid, grid and grid.maps(model.compile(backends=["reference"]).trace(x, [name])[name])


def flat(net):
    return net.op("Reshape", net.patches(), [1, -1, 3])


def padded_windows(net):
    return net.windows(net.rolled(net.op("Pad", net.patches(), [0, 0, 0, 0, 0, 1, 4, 0]), 2), 5, 10, 5)


def shifted_then_padded(net):
    return net.windows(net.op("Pad", net.rolled(net.patches(), 2), [0, 0, 0, 0, 0, 1, 4, 0]), 5, 10, 5)


def cut_by_reshapes(net):
    cut = net.moved("x", [1, 3, ROWS, PATCH, COLUMNS, PATCH], [0, 2, 4, 1, 3, 5])
    return net.op("MatMul", net.op("Reshape", cut, [1, -1, 3 * PATCH**2]), np.eye(3).repeat(PATCH**2, 0) / PATCH**2)


ARRANGEMENTS = {
    "flat": flat,
    "by columns": lambda net: net.op("Reshape", net.op("Transpose", net.patches(), perm=[0, 2, 1, 3]), [1, -1, 3]),
    "tokens first": lambda net: net.op("Transpose", flat(net), perm=[1, 0, 2]),
    "others at both ends": lambda net: net.op("Concat", net.random(1, 5, 3), flat(net), net.random(1, 2, 3), axis=1),
    "shuffled": lambda net: net.op("Gather", flat(net), net.rng.permutation(ROWS * COLUMNS), axis=1),
    "windows": lambda net: net.windows(net.patches(), ROWS, COLUMNS, 2),
    "shifted windows": lambda net: net.windows(net.rolled(net.patches(), 1), ROWS, COLUMNS, 2),
    "padded, then shifted": padded_windows,
    "shifted, then padded": shifted_then_padded,
    "patches cut by reshapes": cut_by_reshapes,
}


@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
def test_each_token_lies_at_its_place(arrangement):
    net = Net(ROWS, COLUMNS)
    name = ARRANGEMENTS[arrangement](net)
    grid, maps = laid_out(net.model(name), name)
    np.testing.assert_allclose(maps[0, :2], np.indices((ROWS, COLUMNS)), atol=1e-5)
    np.testing.assert_allclose(grid.ground, WHOLE)


def test_a_class_token_and_registers_are_counted_and_left_out():
    grid, maps = laid_out(vit(ROWS, COLUMNS, others=5), "tokens")
    assert (grid.others, grid.is_plane, maps.shape) == (5, False, (1, 3, ROWS, COLUMNS))


def test_a_batch_of_pictures_with_their_channels_last():
    net = Net(ROWS, COLUMNS, "NHWC", items=2)
    name = net.windows(net.patches(net.op("Transpose", "x", perm=[0, 3, 1, 2])), ROWS, COLUMNS, 2)
    x = np.concatenate([numbered(ROWS, COLUMNS), numbered(ROWS, COLUMNS) + 100])
    _, maps = laid_out(net.model(name), name, x.transpose(0, 2, 3, 1), "NHWC")
    np.testing.assert_allclose(maps, x[:, :, ::PATCH, ::PATCH], atol=1e-4)


def merged(net, x):
    """As Swin merges patches, but with weights that take the mean of the four."""
    quarters = [net.op("Slice", x, [row, column], [99, 99], [1, 2], [2, 2]) for column in (0, 1) for row in (0, 1)]
    return net.op("MatMul", net.op("Concat", *quarters, axis=3), np.tile(np.eye(3), (4, 1)) / 4)


def test_merged_patches_lie_amid_the_four():
    net = Net(ROWS, COLUMNS)
    name = net.op("Reshape", merged(net, net.patches()), [1, -1, 3])
    grid, maps = laid_out(net.model(name), name)
    np.testing.assert_allclose(maps[0, :2], 2 * np.indices((2, 3)) + 0.5, atol=1e-5)
    np.testing.assert_allclose(grid.ground, WHOLE)


def test_an_odd_count_of_merged_patches_overhangs_the_picture():
    net = Net(3, 6)
    name = merged(net, net.op("Pad", net.patches(), [0, 0, 0, 0, 0, 1, 0, 0]))
    grid, _ = laid_out(net.model(name), name, numbered(3, 6))
    np.testing.assert_allclose(grid.ground, [[0, 4 / 3], [0, 1]])


def test_pixels_that_fill_no_patch_lie_under_no_cell():
    net = Net(ROWS, COLUMNS)
    name = net.op("Conv", "x", np.ones((2, 3, 7, 7)), strides=[7, 7])
    grid, _ = laid_out(net.model(name), name)
    np.testing.assert_allclose(grid.ground, [[0, 14 / 16], [0, 21 / 24]])
    spread = grid.spread(np.ones((2, 3)), (16, 24))
    np.testing.assert_allclose(spread, np.pad(np.ones((14, 21)), [(0, 2), (0, 3)]), atol=1e-6)


def test_strided_convolutions_with_overlapping_windows_cover_the_picture():
    net = Net(ROWS, COLUMNS)
    x = net.op("Conv", "x", np.ones((2, 3, 7, 7)), strides=[2, 2], pads=[3] * 4)
    name = net.op("MaxPool", net.op("Pad", x, [0, 0, 1, 1] * 2), kernel_shape=[3, 3], strides=[2, 2])
    grid, _ = laid_out(net.model(name), name)
    assert (grid.rows, grid.columns, grid.is_plane) == (ROWS, COLUMNS, True)
    np.testing.assert_allclose(grid.ground, WHOLE)


NO_PLACES = {
    "tokens mixed by weights": lambda net: net.op("MatMul", net.random(24, 24), flat(net)),
    "a sum of shifted and unshifted": lambda net: net.op("Add", net.patches(), net.rolled(net.patches(), 2)),
    "some tokens dropped": lambda net: net.op("Gather", flat(net), [0, 1, 2, 6, 7, 13, 14], axis=1),
    "chosen by the data": lambda net: net.op("Gather", flat(net), net.op("ArgMax", flat(net), axis=2), axis=1),
    "distant tokens pooled": lambda net: net.op("ReduceMean", net.op("Reshape", flat(net), [2, 2, 2, 3, 3]), [0, 2]),
}


@pytest.mark.parametrize("case", NO_PLACES)
def test_no_grid_is_made_up(case):
    net = Net(ROWS, COLUMNS)
    name = NO_PLACES[case](net)
    assert laid_out(net.model(name), name)[0] is None


def test_attentions_weights_have_two_places_and_so_no_grid():
    assert laid_out(vit(ROWS, COLUMNS), "first")[0] is None
