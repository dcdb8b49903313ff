"""Ways to damage a model: as bytes, as its file's structure, and as a source graph. `rng` is a `random.Random`."""

import json
import re
from contextlib import suppress
from dataclasses import replace

import flatbuffers
import numpy as np
import onnx
from ai_edge_litert.schema_py_generated import ModelT
from google.protobuf.message import Message

from scripts.fixtures.flatbuffer_encoder import encode
from workbench.formats import flatbuffer, mindspore, paddle, tensorflow
from workbench.graph.source import SourceTensor

INTEGERS = [0, 0, 1, 1, -1, -1, 2, 3, 4, 5, -2, -5, 64, 1000, 2**16, 2**31 - 1, -(2**31), 2**40, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -1.0, 0.5, 3.0, 1e-30, 1e9, 1e38, float("inf"), float("-inf"), float("nan")]
DTYPES = ["float32", "float32", "float16", "float64", "int64", "int32", "int8", "uint8", "bool"]
_WORD = re.compile(rb"-?[\d.]+|\w+")


def changed(value, rng):
    """Something else of the same kind."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return rng.choice(INTEGERS) if rng.random() < 0.7 else value + rng.choice([-1, 1])
    if isinstance(value, float):
        return rng.choice(FLOATS)
    if isinstance(value, str | bytes):
        return rng.choice([value[:0], value[:-1], value[1:], value * 2, value.swapcase()])
    if isinstance(value, np.ndarray):
        return _changed_array(value, rng)
    if isinstance(value, dict) and value:
        key = rng.choice(list(value))
        rest = {name: item for name, item in value.items() if name != key}
        return rest if rng.random() < 0.1 else {**value, key: changed(value[key], rng)}
    if isinstance(value, list | tuple) and value:
        at, kind = rng.randrange(len(value)), type(value)
        if rng.random() < 0.05:
            return kind()
        middle = rng.choice([[], [value[at]] * 2]) if rng.random() < 0.25 else [changed(value[at], rng)]
        return kind([*value[:at], *middle, *value[at + 1 :]])
    return value


def _changed_array(array, rng):
    way = rng.random()
    if array.dtype.kind not in "biuf":
        return array[None]
    if way < 0.15:
        return array.astype(rng.choice(DTYPES))
    if way < 0.4 or not array.size:
        return np.resize(array, _other_shape(array.shape, rng))
    array = array.copy()
    with suppress(OverflowError):  # no type holds that
        array.flat[rng.randrange(array.size)] = np.array(changed(array.flat[0].item(), rng)).astype(array.dtype)
    return array


def _other_shape(shape, rng):
    at = rng.randrange(len(shape) + 1)
    return (*shape[:at], *rng.choice([(), (0,), (1,), (2,), (17,)]), *shape[at + (rng.random() < 0.7) :])


def in_bytes(name, data, rng):
    data, at = bytearray(data), rng.randrange(len(data) + 1)
    match rng.randrange(6):
        case 0:
            del data[at:]
        case 1:
            del data[at : at + rng.choice([1, 4, 30])]
        case 2:
            data[at:at] = data[rng.randrange(len(data) + 1) :][: rng.choice([1, 4, 30])]
        case 3:
            data[at & ~3 : (at & ~3) + 4] = (rng.choice(INTEGERS) % 2**32).to_bytes(4, "little")
        case _:
            data[at : at + 1] = [rng.choice([rng.randrange(8), rng.randrange(256)])]
    return bytes(data)


def in_structure(name, data, rng):
    """The file stays well formed, and one field in it changes."""
    match name.rpartition(".")[2]:
        case "pb" if name.startswith("tensor"):
            return _in_message(onnx.TensorProto.FromString(data), rng)
        case "onnx":
            return _in_message(onnx.ModelProto.FromString(data), rng)
        case "pb":
            return _in_message(tensorflow.schema.SCHEMA.parse("Graph", data, name), rng)
        case "pdmodel":
            return _in_message(paddle.schema.SCHEMA.parse("Program", data, name), rng)
        case "tflite":
            return _until_it_fits(lambda: _in_tflite(data, rng))
        case "ms":
            root = mindspore.schema.MODEL
            return _until_it_fits(lambda: encode(_in_tree(flatbuffer.decode(data, root, ""), rng), root, b"MSL2"))
        case "json":
            return json.dumps(_in_tree(json.loads(data), rng, others=[None, "x", [], {}, 1.5, -1])).encode()
        case "xml" | "pbtxt" | "yml" | "txt" | "csv" | "npy" | "ppm":
            return _in_words(data, rng)
        case "safetensors":
            end = 8 + int.from_bytes(data[:8], "little")
            header = in_structure("header.json", data[8:end], rng)
            return len(header).to_bytes(8, "little") + header + data[end:]
    return in_bytes(name, data, rng)


def _in_words(data, rng):
    words = list(_WORD.finditer(data))
    word = rng.choice([word for word in words if word[0][-1:].isdigit()] if rng.random() < 0.7 else words)
    other = rng.choice([str(rng.choice(INTEGERS + FLOATS)).encode(), rng.choice(words)[0]])
    return data[: word.start()] + other + data[word.end() :]


def _places(tree):
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from _places(tree[key])
        elif isinstance(tree[key], tuple):  # a FlatBuffer's union
            yield from _places(tree[key][1])
        elif hasattr(tree[key], "Pack"):  # a table, as LiteRT's classes have it
            yield from _places(vars(tree[key]))


def _in_tree(tree, rng, others=()):
    holder, key = rng.choice(list(_places(tree)))
    holder[key] = rng.choice(others) if others and rng.random() < 0.2 else changed(holder[key], rng)
    return tree


def _in_tflite(data, rng):
    model, builder = ModelT.InitFromPackedBuf(data), flatbuffers.Builder()
    _in_tree(vars(model), rng)
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _until_it_fits(write):
    """A field may not be able to hold what it was given."""
    for _ in range(100):
        with suppress(AssertionError, AttributeError, LookupError, OverflowError, TypeError, ValueError):
            return write()
    return write()


def _fields(message):
    for field, value in message.ListFields():
        yield message, field
        for inner in value if field.is_repeated else [value]:
            if isinstance(inner, Message):
                yield from _fields(inner)


def _in_message(root, rng):
    message, field = rng.choice(list(_fields(root)))
    value = getattr(message, field.name)
    try:
        if field.is_repeated:
            items = changed(list(value), rng)
            message.ClearField(field.name)
            getattr(message, field.name).extend(items)
        elif isinstance(value, Message):
            message.ClearField(field.name)
        else:
            setattr(message, field.name, changed(value, rng))
    except ValueError:  # the field cannot hold that
        message.ClearField(field.name)
    return root.SerializeToString()


def in_graph(source, rng):
    """An attribute, a weight, an input's type or the wiring changes. This reaches the lowerings most often."""
    nodes, tensors = list(source.nodes), dict(source.tensors)
    weights = [name for name, tensor in tensors.items() if tensor.data is not None]
    way, at = rng.random(), rng.randrange(len(nodes) or 1)
    if way < 0.35 and nodes and nodes[at].attributes:
        nodes[at] = replace(nodes[at], attributes=changed(dict(nodes[at].attributes), rng))
    elif way < 0.65 and weights:
        name = rng.choice(weights)
        data = np.asarray(changed(np.asarray(tensors[name].data), rng))
        quant = tensors[name].type.quant if data.shape == tensors[name].type.shape else None
        tensors[name] = SourceTensor(replace(tensors[name].type, dtype=data.dtype, shape=data.shape, quant=quant), data)
    elif way < 0.85 and source.inputs:
        kind = tensors[name := rng.choice(source.inputs)].type
        if rng.random() < 0.3:
            tensors[name] = SourceTensor(replace(kind, dtype=np.dtype(rng.choice(DTYPES))))
        else:
            tensors[name] = SourceTensor(
                kind.with_shape(rng.choice([None, *[_other_shape(kind.shape or (), rng)] * 4]))
            )
    elif way < 0.9 and weights:
        name = rng.choice(weights)
        tensors[name] = SourceTensor(tensors[name].type)
        source = replace(source, inputs=(*source.inputs, name))
    elif nodes and nodes[at].inputs:
        inputs = list(nodes[at].inputs)
        place, other = rng.randrange(len(inputs)), rng.choice(["", *source.inputs, *weights])
        inputs[place : place + 1] = rng.choice([[other], [other], [], [inputs[place], other]])
        nodes[at] = replace(nodes[at], inputs=tuple(inputs))
    return replace(source, nodes=tuple(nodes), tensors=tensors)
