"""A Paddle model: a graph in either form, and its weights."""

import re

from workbench.errors import ModelError, require
from workbench.formats.files import ModelFile
from workbench.formats.paddle.parameters import read_weights
from workbench.formats.paddle.pdmodel import read_pdmodel
from workbench.formats.paddle.pir import read_pir
from workbench.formats.protobuf import VARINT
from workbench.graph.metadata import Metadata
from workbench.graph.source import SourceGraph, SourceTensor

_PDMODEL = re.compile(rb"\n" + VARINT + rb"\x08\x00\x10")  # the first block: its number, 0, then its parent's
_JSON = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*("base_code"\s*:|"program"\s*:\s*\{\s*"regions")')
_WEIGHTS = re.compile(rb"\0{16}[^\0]\0\0\0\x08")


def recognises(data: bytes) -> bool:
    return any(pattern.match(data) for pattern in (_PDMODEL, _JSON, _WEIGHTS))


def read(file: ModelFile) -> SourceGraph:
    if _WEIGHTS.match(file.data):
        raise ModelError("it holds only Paddle weights; load the .json or .pdmodel that goes with them")
    program = read_pdmodel(file.data) if _PDMODEL.match(file.data) else read_pir(file.data)
    require(program.outputs, "the Paddle program fetches no outputs; export the model for inference")
    weights = read_weights(file, {name: program.types[name] for name in program.weights})
    used = {name for node in program.nodes for name in (*node.inputs, *node.outputs)}
    inputs, outputs = (tuple(name for _, name in sorted(side)) for side in (program.inputs, program.outputs))
    used.update(inputs, outputs)
    tensors = {name: SourceTensor(kind) for name, kind in program.types.items() if name in used}
    tensors |= {name: SourceTensor.weight(data) for name, data in weights.items()}
    metadata = Metadata(properties=program.properties)
    return SourceGraph(file.stem, program.format, tuple(program.nodes), tensors, inputs, outputs, metadata)
