"""From a module's path to its nodes and its results."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from functools import cached_property

from workbench.errors import InputError
from workbench.graph.source import SourceGraph, SourceNode
from workbench.wording import did_you_mean, some, suggestion

# The operators, in any format and in lower case, that read a tensor's sizes and not its values.
_MEASURES = {"shape", "shapeof", "shape64", "size", "rank"}


class Modules:
    """The modules of a source graph. Nothing is computed until it is asked for."""

    def __init__(self, source: SourceGraph) -> None:
        self._source = source

    def __contains__(self, path: object) -> bool:
        return path in self.types

    @cached_property
    def types(self) -> dict[str, str]:
        """The class of each module, or "", by path. They are in the order in which they start to run."""
        types: dict[str, str] = {}
        for node in self._source.nodes:
            for path, kind in (*node.modules, *([node.folded] if node.folded else [])):
                if path and not types.get(path):
                    types[path] = kind
        return types

    def find(self, pattern: str) -> list[str]:
        """The paths that `pattern` means: itself, those that it matches (`blocks.*.attn`), or those of that class."""
        if pattern in self.types:
            return [pattern]
        return [path for path, kind in self.types.items() if fnmatchcase(path, pattern) or (kind and kind == pattern)]

    def nodes(self, pattern: str) -> list[SourceNode]:
        """The nodes in those modules and in their submodules, in the order in which they run. None if none matches."""
        places = {place for path in self.find(pattern) for place in self._places[path]}
        return [self._source.nodes[place] for place in sorted(places)]

    def results(self, path: str) -> list[str]:
        """The tensors that leave a module, in order. One that runs twice has results from each time.

        A convolution into which a BatchNorm was folded has none: what leaves it is the BatchNorm's result.
        """
        return [name for node, name in self._leaving(path) if node.folded is None or node.module != path]

    def result(self, path: str) -> str:
        """The one tensor that a module's path means. If there is no such one, the error says what to ask for."""
        results = self.results(path)
        if len(results) == 1:
            return results[0]
        if results:
            raise InputError(
                f"module {path!r} runs more than once or has several results; ask for one of {some(results, 8)}"
            )
        for node, name in self._leaving(path):
            other = (node.folded.path if node.folded else "") or name
            raise InputError(
                f"the exporter folded a BatchNorm into {path!r}, so the file lacks that module's own result;"
                f" ask for {other!r}, the result of both"
            )
        raise InputError(f"nothing reads the result of module {path!r}")

    def last_node(self, path: str) -> SourceNode:
        """The node that stands for a module where only one can: that which makes its last result."""
        leaving = self._leaving(path)
        return leaving[-1][0] if leaving else self._source.nodes[self._places[path][-1]]

    def tensors(self, names: Iterable[str], known: Collection[str]) -> list[str]:
        """The tensor that each name means: itself if it is among `known`, else an alias's, else a module's result."""
        names = [name if name in known else self._source.signature.tensor(name) for name in names]
        return [name if name in known else self.result(self.checked(name, known, "tensor")) for name in names]

    def checked(self, path: str, others: Collection[str], what: str) -> str:
        """`path`, if it is a module's. The error offers the nearest of the paths and of the `others` that would do."""
        if path in self.types:
            return path
        known = [*others, *self.types]
        hint = suggestion(known) if len(known) <= 8 else did_you_mean(path, known, most=3)
        raise InputError(f"the model has no {what} {path!r}.{hint}")

    def _leaving(self, path: str) -> list[tuple[SourceNode, str]]:
        """What others read of a module, each with its maker. Sizes and constants count only if that is all."""
        inside = set(self._places.get(path, ()))
        leaving = [
            (node, name)
            for node in (self._source.nodes[place] for place in sorted(inside))
            for name in node.outputs
            if name in self._source.outputs or not self._readers.get(name, set()) <= inside
        ]
        return [(node, name) for node, name in leaving if name in self.activations] or leaving

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for place, node in enumerate(self._source.nodes):
            for module in (*node.modules, *([node.folded] if node.folded else [])):
                places[module.path].append(place)
        return dict(places)

    @cached_property
    def _readers(self) -> dict[str, set[int]]:
        """The places of the nodes that read each tensor. One that only measures it counts if no other reads it."""
        readers = defaultdict[str, set[int]](set)
        measurers = defaultdict[str, set[int]](set)
        for place, node in enumerate(self._source.nodes):
            for name in filter(None, node.inputs):
                (measurers if node.op_type.lower() in _MEASURES else readers)[name].add(place)
        return {**measurers, **readers}

    @cached_property
    def activations(self) -> set[str]:
        """The tensors that depend on the values of an input."""
        found = set(self._source.inputs)
        for node in self._source.nodes:
            if node.op_type.lower() not in _MEASURES and not found.isdisjoint(node.inputs):
                found.update(filter(None, node.outputs))
        return found
