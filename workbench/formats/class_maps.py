"""Classifiers that end in ONNX's ZipMap, as those from Core ML and Custom Vision do.

A ZipMap turns each row of scores into a dict by class, so the file's labels are that node's keys.
"""

from dataclasses import replace

from workbench.formats.attributes import is_list
from workbench.graph.source import SourceGraph, SourceNode

_ZIP_MAP = "ai.onnx.ml.ZipMap"


def labels_of(source: SourceGraph) -> tuple[str, ...]:
    """The keys of the model's ZipMap, if it has just one."""
    maps = _class_maps(source)
    if len(maps) != 1:
        return ()
    keys = maps[0].attributes.get("classlabels_strings") or maps[0].attributes.get("classlabels_int64s")
    return tuple(map(str, keys)) if keys and is_list(keys) else ()


def with_plain_scores(source: SourceGraph) -> SourceGraph:
    """The model with an array of scores in place of each list of dicts, and without its output of the best class.

    Any other model is given back as it is.
    """
    maps = _class_maps(source)
    if not maps:
        return source
    best = {name for node in source.nodes if _picks_a_label(node) for name in node.outputs}
    best -= {name for node in source.nodes for name in node.inputs}
    nodes = tuple(
        replace(node, op_type="Identity", attributes={}, version=13) if node in maps else node
        for node in source.nodes
        if not best.issuperset(node.outputs)
    )
    retyped = best.union(*(node.outputs for node in maps))
    tensors = {name: tensor for name, tensor in source.tensors.items() if name not in retyped}
    return replace(source, nodes=nodes, tensors=tensors, outputs=tuple(n for n in source.outputs if n not in best))


def _class_maps(source: SourceGraph) -> list[SourceNode]:
    return [node for node in source.nodes if node.op_type == _ZIP_MAP and set(node.outputs) <= set(source.outputs)]


def _picks_a_label(node: SourceNode) -> bool:
    return node.op_type in ("ai.onnx.ml.ArrayFeatureExtractor", "ai.onnx.ml.CategoryMapper", "ai.onnx.ml.LabelEncoder")
