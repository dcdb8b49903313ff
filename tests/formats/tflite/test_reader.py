import contextlib
import struct

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

import workbench as wb
from scripts.fixtures.tflite_writer import Writer
from tests.formats.tflite.cases import RELU6, postprocess, w, window, x
from tests.formats.tflite.oracle import Case, assert_same, litert, ours
from workbench.graph.metadata import ImageHints

CONV = Case("CONV_2D", x(1, 5, 5, 3), w(4, 3, 3, 3), w(4), table="Conv2D", **window("SAME", 2, 1), **RELU6)
LABELLED = {"name": "pets", "subgraphs": [{"outputs": [{"associated_files": [{"name": "labels.txt", "type": 2}]}]}]}


def adding(data, **options):
    """A model that adds a weight to its input, and that weight's index, ready to be edited."""
    file = Writer()
    image, weight, total = file.input(shape=data.shape), file.weight(data, **options), file.tensor(name="total")
    file.operator("ADD", [image, weight], [total], "Add")
    return file, weight, total


def test_the_source_graph_is_in_the_files_own_words():
    data = CONV.file(open_sizes=True)
    model = wb.load(data)
    (node,) = model.source.nodes
    assert (model.source.format, node.name, node.op_type, node.inputs) == (
        "TFLite",
        "t3",
        "CONV_2D",
        ("t0", "t1", "t2"),
    )
    assert node.attributes.items() >= (window("SAME", 2, 1) | RELU6).items()
    assert (model.inputs[0].shape, model.inputs[0].layout) == ((None, None, None, 3), "NHWC")
    assert np.shares_memory(model.source.tensors["t1"].data, np.frombuffer(data, np.uint8))


def test_tensors_with_one_name_stay_apart():
    file, _, total = adding(np.float32([1, 2]), name="total")
    assert_same(ours(file.finish([total]), [np.float32([10, 20])]), [np.float32([11, 22])])


def test_weights_after_the_flatbuffer():
    file, _, total = adding(np.float32([0, 0]))
    file.model.buffers[1] = schema.BufferT(offset=1024, size=8)
    data, inputs = file.finish([total]).ljust(1024, b"\0") + np.float32([1, 2]).tobytes(), [np.float32([10, 20])]
    assert_same(ours(data, inputs), litert(data, inputs))
    with pytest.raises(wb.ModelError, match="cut short"):
        wb.load(data[:-1])


def test_four_bit_weights():
    file = Writer()
    packed, real = file.weight(np.uint8([0x8F, 0x27, 0x03]), quant=(0.5, 0)), file.tensor()
    file.graph.tensors[packed].type, file.graph.tensors[packed].shape = schema.TensorType.INT4, [5]
    file.operator("DEQUANTIZE", [packed], [real])
    data = file.finish([real])
    assert_same(ours(data, []), litert(data, []))


def sparse(shape, order, block_map, levels, count):
    """A level is the size of a dense one, or the segments and indices of a compressed one."""

    def level(given):
        if isinstance(given, int):
            return schema.DimensionMetadataT(denseSize=given)
        return schema.DimensionMetadataT(1, 0, 1, schema.Int32VectorT(given[0]), 3, schema.Uint8VectorT(given[1]))

    file = Writer()
    stored, dense = file.weight(np.arange(1, count + 1, dtype=np.float32)), file.tensor(shape=shape)
    file.graph.tensors[stored].shape = shape
    file.graph.tensors[stored].sparsity = schema.SparsityParametersT(order, block_map, [*map(level, levels)])
    file.operator("DENSIFY", [stored], [dense])
    return file.finish([dense])


@pytest.mark.parametrize(
    "layout",
    [
        ([3, 4], [0, 1], None, [3, ([0, 2, 2, 3], [0, 3, 1])], 3),
        ([3, 4], [1, 0], None, [([0, 2], [1, 3]), ([0, 1, 3], [2, 0, 1])], 3),
        ([4, 6], [0, 1, 2, 3], [0, 1], [2, ([0, 2, 3], [0, 1, 1]), 2, 3], 18),
        ([4, 1, 1, 3], [0, 1, 2, 3, 4], [0], [2, 1, 1, ([0, 1, 3], [2, 0, 1]), 2], 6),
    ],
)
def test_sparse_weights(layout):
    assert_same(ours(sparse(*layout), []), litert(sparse(*layout), []))


@pytest.mark.parametrize("rows", [([0, 2, 2, 3], [0, 4, 1]), ([0, 2, 1, 3], [0, 3, 1]), ([0, 1, 1, 2], [0, 3])])
def test_sparse_weights_that_do_not_fit(rows):
    with pytest.raises(wb.ModelError, match="do not fit"):
        wb.load(sparse([3, 4], [0, 1], None, [3, rows], 3))


@pytest.mark.parametrize(
    ("custom", "attributes"),
    [
        (bytes(flexbuffers.Dumps({"size": 3, "mode": "up"})), {"size": 3, "mode": "up"}),
        (b"\1\2", {"custom_options": b"\1\2"}),
    ],
)
def test_an_unknown_custom_operator_shows_its_options(custom, attributes):
    (node,) = wb.load(Case("Mystery", x(3), custom=custom).file()).source.nodes
    assert (node.op_type, node.attributes) == ("Mystery", attributes)


def test_a_recurrent_layer_with_state_still_loads():
    file = Writer()
    sequence, state, result = file.input(shape=(1, 3, 2)), file.tensor(shape=(1, 4)), file.tensor(shape=(1, 3, 4))
    file.graph.tensors[state].isVariable = True
    file.operator("SVDF", [sequence, -1, state], [result])
    assert wb.load(file.finish([result])).outputs[0].shape == (1, 3, 4)


@pytest.mark.parametrize("text", [b"cat\n\ndog", b"\xef\xbb\xbfcat\r\n\r\ndog\r\n\r\n"])
def test_embedded_labels(text):
    file, _, total = adding(w(3))
    metadata = wb.load(file.finish([total], LABELLED, {"notes.txt": b"", "labels.txt": text})).metadata
    assert (metadata.labels, metadata.image, metadata.properties) == (
        ("cat", "", "dog"),
        ImageHints(),
        {"name": "pets"},
    )


def test_missing_labels_are_noted_and_damaged_ones_refused():
    file, _, total = adding(w(3))
    assert "missing" in wb.load(file.finish([total], LABELLED)).metadata.properties["labels"]
    with pytest.raises(wb.ModelError, match=r"'labels\.txt' is damaged"):
        wb.load(file.finish([total], LABELLED, {"labels.txt": b"cat"}).replace(b"cat", b"cut"))


def test_a_file_cut_anywhere_is_refused():
    data = CONV.file()
    for length in range(8, len(data.rstrip(b"\0")), 7):
        with pytest.raises(wb.ModelError, match="cut short"):
            wb.load(data[:length])


@pytest.mark.parametrize(
    "data",
    [CONV.file(), postprocess().file(), sparse([3, 4], [0, 1], None, [3, ([0, 2, 2, 3], [0, 3, 1])], 3)],
    ids=["conv", "detector", "sparse"],
)
def test_damage_gives_a_model_or_our_own_error(data, rng):
    loaded = 0
    for _ in range(300):
        damaged = np.frombuffer(data, np.uint8).copy()
        damaged[rng.integers(8, len(data), 2)] = rng.integers(0, 256, 2)
        with contextlib.suppress(wb.ModelError):
            loaded += bool(wb.load(damaged.tobytes()))
    assert 0 < loaded < 300


def test_a_table_that_is_referred_to_endlessly_is_refused():
    """Each of 2,000 entries in the list of tensors is made to lead to the one whose name is long."""
    file = Writer()
    for index in range(2000):
        file.tensor(name="" if index else "n" * 100_000)
    data = bytearray(file.finish([]))
    main = schema.Model.GetRootAs(data).Subgraphs(0)
    first, target = main._tab.Vector(main._tab.Offset(4)), main.Tensors(0)._tab.Pos
    for at in range(first, first + 4 * 2000, 4):
        struct.pack_into("<I", data, at, target - at)
    with pytest.raises(wb.ModelError, match="damaged"):
        wb.load(data)
