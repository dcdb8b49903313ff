"""Attention and the places of patches, against transformers' own, in a picture that is not square."""

import numpy as np
import pytest
import torch
import transformers
from transformers.models.swin.modeling_swin import window_partition

import workbench as wb
from workbench.passes.specialise import specialise
from workbench.vision.tokens import TokenMap
from workbench.vision.tokens.weights import AttentionRun

ROWS, COLUMNS, PATCH = 6, 10, 4
SIZE = (ROWS * PATCH, COLUMNS * PATCH)
SMALL = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": PATCH}
SWIN = {"embed_dim": 8, "depths": [2, 1], "num_heads": [2, 4], "window_size": 2, "patch_size": PATCH}
CONFIGS = {
    "vit": (lambda: transformers.ViTConfig(image_size=SIZE, intermediate_size=16, **SMALL), 1),
    "dinov2": (lambda: transformers.Dinov2Config(image_size=16, **SMALL), 1),
    "registers": (lambda: transformers.Dinov2WithRegistersConfig(image_size=16, num_register_tokens=4, **SMALL), 5),
}


def made(config):
    """With weights large enough that attention is far from even."""
    torch.manual_seed(0)
    config.initializer_range = 0.3
    return transformers.AutoModel.from_config(config).eval()


def ours(module, x, opset=None):
    if opset is None:
        model = wb.load(module, example=x)
    else:
        model = wb.load(torch.onnx.export(module, (x,), opset_version=opset, verbose=False))
    name = model.inputs[0].name
    session = model.compile(backends=["reference"])
    tokens = TokenMap(specialise(session.graph, [tuple(x.shape)]), {name: "NCHW"})
    return model, AttentionRun(tokens, session, {name: x.numpy()})


def theirs(module, x):
    module.set_attn_implementation("eager")
    with torch.no_grad():
        return [each.numpy() for each in module(x, output_attentions=True).attentions]


def cells_that_a_patch_moves(module, x, row, column):
    """The keys whose share of the first layer's attention changes, against the others', when a patch is repainted."""
    other = x.clone()
    other[..., row * PATCH : (row + 1) * PATCH, column * PATCH : (column + 1) * PATCH] *= -1
    change = np.log(theirs(module, other)[0][0, :, 0] / theirs(module, x)[0][0, :, 0])
    return np.flatnonzero(np.abs(change - np.median(change, 1, keepdims=True)).max(0) > 1e-3)


@pytest.mark.parametrize(("name", "opset"), [("vit", 23), ("dinov2", None), ("registers", None)])
def test_plain_transformers(name, opset):
    config, others = CONFIGS[name]
    module, x = made(config()), torch.randn(1, 3, *SIZE)
    model, run = ours(module, x, opset)
    assert opset is None or "Attention" in {node.op_type for node in model.source.nodes}
    expected = theirs(module, x)
    assert len(run.tokens.attentions) == len(expected) == 2
    for layer, weights in enumerate(expected):
        gaze = run.gaze(layer)
        np.testing.assert_allclose(gaze.weights[:, 0], weights[0], atol=1e-5)
        assert (gaze.key_grid.rows, gaze.key_grid.columns, gaze.key_grid.others) == (ROWS, COLUMNS, others)
        np.testing.assert_array_equal(gaze.query_cells, gaze.key_cells)
    for row, column in [(0, 9), (4, 1)]:
        keys = cells_that_a_patch_moves(module, x, row, column)
        assert run.gaze(0).key_cells[0, keys].tolist() == [row * COLUMNS + column]


def windows_of(rows, columns, shift):
    """The cell of each token of each window, by transformers' own partition. Padding is negative."""
    cells = torch.nn.functional.pad(
        torch.arange(rows * columns).view(rows, columns), (0, columns % 2, 0, rows % 2), value=-2
    )
    return window_partition(cells.roll((-shift, -shift), (0, 1))[None, :, :, None], 2).reshape(-1, 4).numpy()


def test_swin_with_shifted_windows_merged_patches_and_padding():
    module, x = made(transformers.SwinConfig(image_size=SIZE, **SWIN)), torch.randn(1, 3, *SIZE)
    _, run = ours(module, x)
    grids = [(ROWS, COLUMNS, 0), (ROWS, COLUMNS, 1), (3, 5, 0)]
    for layer, (rows, columns, shift) in enumerate(grids):
        gaze = run.gaze(layer)
        assert (gaze.key_grid.rows, gaze.key_grid.columns) == (rows, columns)
        np.testing.assert_allclose(gaze.key_grid.ground, [[0, 1], [0, 1]])
        np.testing.assert_array_equal(gaze.key_cells, windows_of(rows, columns, shift))
        np.testing.assert_array_equal(gaze.query_cells, gaze.key_cells)
    for layer, weights in zip((1, 2), theirs(module, x), strict=True):  # it gives the last of each stage
        np.testing.assert_allclose(run.gaze(layer).weights.swapaxes(0, 1), weights, atol=1e-5)
