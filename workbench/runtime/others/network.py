"""The ONNX that another runtime is given."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx
from onnx import ValueInfoProto, helper, numpy_helper

from workbench.formats.files import ModelFile
from workbench.formats.onnx.encode import node_proto, opsets_of, own_inputs, schema_of
from workbench.formats.onnx.read import source_graph
from workbench.formats.onnx.write import EXTERNAL_PAST, translate
from workbench.graph.graph import Graph
from workbench.graph.source import SourceGraph, SourceNode, SourceTensor
from workbench.ops.onnx_node import type_proto
from workbench.tensors.types import Shape

_OLDEST_OPSET = 7  # that ONNX Runtime runs
_OLDEST_IR = 4  # before it, every weight had to be an input too


@dataclass(frozen=True, eq=False)
class Network:
    """`graph` is in ONNX's words. Its inputs and outputs are in the order of the graph of ours that it stands for.

    `origins` gives the source node of each of its nodes that has one.
    """

    graph: SourceGraph
    origins: Mapping[str, str]

    @classmethod
    def of(cls, graph: Graph, source: SourceGraph, lowered: Graph) -> "Network":
        """A part of an ONNX model keeps its author's nodes, since runtimes fuse by their exact form.

        Any other graph is translated, as `Model.save` does it.
        """
        outer = {*source.tensors, *(name for node in source.nodes for name in node.outputs)}
        named = {value: name for name, value in lowered.tensors.items() if name in outer}
        if graph.inputs == lowered.inputs and all(value in named for value in graph.outputs):
            ends = zip(graph.output_names, graph.outputs, strict=True)
            outputs = tuple(
                name if name in outer and lowered.tensors.get(name) is value else named[value] for name, value in ends
            )
            nodes = _needed(source.nodes, outputs)
            if _is_portable(nodes):
                return cls(replace(source, nodes=nodes, outputs=outputs), {node.name: node.name for node in nodes})
        return cls.translated(graph, source)

    @classmethod
    def translated(cls, graph: Graph, source: SourceGraph) -> "Network":
        """With the nodes that `Model.save` writes."""
        with warnings.catch_warnings(action="ignore"):  # they are about the saved file, and none is saved here
            proto, weights = translate(graph, source.name, source)
        written = source_graph(proto, ModelFile(b""))
        arrays = {name: SourceTensor.weight(x.constant.array()) for name, x in weights.items() if x.constant}
        known = {node.name for node in source.nodes}
        # The writer calls a node after its origin, with "/Operator" behind that if the origin has several.
        bases = {node.name: node.name if node.name in known else node.name.rpartition("/")[0] for node in written.nodes}
        origins = {name: base for name, base in bases.items() if base in known}
        return cls(replace(written, tensors={**written.tensors, **arrays}), origins)

    @property
    def read_inputs(self) -> list[str]:
        """The inputs that some node reads."""
        read = {name for node in self.graph.nodes for name in node.inputs}
        return [name for name in self.graph.inputs if name in read]

    @property
    def computed_outputs(self) -> list[str]:
        """The outputs that some node makes, each once. The others are inputs or weights."""
        made = {name for node in self.graph.nodes for name in node.outputs}
        return [name for name in dict.fromkeys(self.graph.outputs) if name in made]

    @contextmanager
    def file(self, shapes: Sequence[Shape | None] | None = None) -> Iterator[Path]:
        """A file from `read_inputs` to `computed_outputs`, in a folder of its own. `shapes` fixes the inputs' sizes."""
        graph = self.graph
        read = dict.fromkeys(name for node in graph.nodes for name in node.inputs)
        weights = {
            name: data for name in read if name in graph.tensors and (data := graph.tensors[name].data) is not None
        }
        model = self._without_weights(shapes)
        for name, data in weights.items():
            model.graph.initializer.append(numpy_helper.from_array(data, name))
        is_large = sum(data.nbytes for data in weights.values()) > EXTERNAL_PAST
        with TemporaryDirectory(prefix="workbench-", ignore_cleanup_errors=True) as folder:
            path = Path(folder, "model.onnx")
            onnx.save_model(model, path, save_as_external_data=is_large)
            del model
            yield path

    def _without_weights(self, shapes: Sequence[Shape | None] | None) -> onnx.ModelProto:
        graph = self.graph
        declared = dict(graph.tensors)
        if shapes is not None:  # what the file says of the other tensors may hold only for other sizes
            sized = zip(graph.inputs, shapes, strict=True)
            declared = {name: SourceTensor(declared[name].type.with_shape(shape)) for name, shape in sized}
        outputs = self.computed_outputs
        inner = {name for node in graph.nodes for name in node.outputs if name in declared}.difference(outputs)
        body = helper.make_graph(
            [node_proto(node, own_inputs(node), node.outputs) for node in graph.nodes],
            "model",
            [_value_info(name, declared[name]) for name in self.read_inputs],
            [_value_info(name, declared.get(name)) for name in outputs],
            value_info=[_value_info(name, declared[name]) for name in sorted(inner)],
        )
        opsets = [helper.make_opsetid(*pair) for pair in ({"": _OLDEST_OPSET} | dict(_opsets(graph.nodes))).items()]
        ir_version = max(helper.find_min_ir_version_for(opsets, ignore_unknown=True), _OLDEST_IR)
        return helper.make_model(body, opset_imports=opsets, ir_version=ir_version)


def _needed(nodes: Sequence[SourceNode], outputs: Sequence[str]) -> tuple[SourceNode, ...]:
    wanted = set(outputs)
    kept = []
    for node in reversed(nodes):
        if not wanted.isdisjoint(node.outputs):
            kept.append(node)
            wanted.update(filter(None, node.inputs))
    return tuple(reversed(kept))


def _opsets(nodes: Sequence[SourceNode]) -> set[tuple[str, int]]:
    return {pair for node in nodes for pair in opsets_of(node).items()}


def _is_portable(nodes: Sequence[SourceNode]) -> bool:
    """Whether the nodes fit in one ONNX file as they are, and are all of kinds that other runtimes may know."""
    if not all(node.dialect == "onnx" and (schema_of(node) or "com.microsoft" in node.op_type) for node in nodes):
        return False
    opsets = _opsets(nodes)
    versions = dict(opsets)
    return len(versions) == len(opsets) and versions.get("", _OLDEST_OPSET) >= _OLDEST_OPSET


def _value_info(name: str, tensor: SourceTensor | None) -> ValueInfoProto:
    if tensor is None:
        return ValueInfoProto(name=name)
    info = ValueInfoProto(name=name, type=type_proto(tensor.type))
    for axis, size_name in enumerate(tensor.size_names):
        if size_name and tensor.type.dims[axis] is None:
            info.type.tensor_type.shape.dim[axis].dim_param = size_name
    return info
