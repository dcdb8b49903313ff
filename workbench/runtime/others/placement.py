"""Which of a network's nodes each of another runtime's kernels computes. `Placer.place` lists the stages."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from workbench.graph.source import SourceGraph, SourceNode
from workbench.runtime.others import kinds
from workbench.runtime.others.engine import Kernel

_FARTHEST = 8  # nodes between the one that a fused kernel is named after and its heart
_CHANNEL_BLOCK = 16  # ONNX Runtime pads the channels of a result to a multiple of at most this


@dataclass
class Place:
    """`nodes` begins with the one that does the main work.

    The evidence for it is the kernel's name; or its operator, size and order; or the kernel that it moves data for.
    """

    nodes: list[SourceNode]
    evidence: Literal["name", "order", "neighbour"]


class Placer:
    """`sizes` has the number of elements of the network's tensors, as far as they are known."""

    def __init__(self, network: SourceGraph, sizes: Mapping[str, int], kernels: Sequence[Kernel]) -> None:
        self._sizes = sizes
        self._kernels = kernels
        self._order = {kernel: at for at, kernel in enumerate(kernels)}
        self._named = {node.name: node for node in network.nodes}
        self._makers = {name: node for node in network.nodes for name in node.outputs if name}
        self._nodes = _varying(network)
        self._readers: dict[str, list[SourceNode]] = defaultdict(list)
        for node in self._nodes:
            for name in filter(None, node.inputs):
                self._readers[name].append(node)
        self._places: dict[Kernel, Place] = {}
        self._owners: dict[SourceNode, Kernel] = {}
        self._hearts: set[SourceNode] = set()  # the nodes whose main work some kernel is known to do

    def place(self) -> dict[Kernel, Place]:
        """A kernel that cannot be traced back is left out."""
        # 1. A kernel's name points to a node, though often to the last of those that were fused.
        for kernel in self._kernels:
            self._place_by_name(kernel)
        # 2. A kernel with a made-up name is a node that has no kernel yet, if its operator, size and order all fit.
        #    Or it is a piece of a node that the runtime spelt out.
        self._place_by_order()
        self._place_pieces()
        # 3. The nodes that are still without a kernel were fused into a neighbour's.
        for kernel in self._places:
            self._take_bias(kernel)
            self._take_siblings(kernel)
        for kernel in self._places:
            self._take_prologue(kernel)
        self._take_epilogues()
        for place in self._places.values():
            place.nodes.sort(key=_rank)
        # 4. A kernel that the runtime added, to change a layout or a type, counts for the kernel that needs it.
        for kernel in self._kernels:
            self._place_by_neighbour(kernel)
        return self._places

    def misfits(self) -> tuple[list[Kernel], list[Kernel]]:
        """Once placed: the main kernels, and those of them that match no node in operator and size.

        The main ones are the convolutions and matrix products, if there are any.
        """
        telling = [kernel for kernel in self._kernels if not kinds.PRODUCTS.isdisjoint(kinds.hearts_of(kernel.op_type))]
        telling = telling or [kernel for kernel in self._kernels if kernel.mentions or kernel.op_type.isalpha()]
        places = self._places
        return telling, [k for k in telling if k not in places or not any(self._fits(k, n) for n in places[k].nodes)]

    def _place_by_name(self, kernel: Kernel) -> None:
        mentioned = [self._named[name] for name in dict.fromkeys(kernel.mentions)]
        if not mentioned:
            return
        hearts = kinds.hearts_of(kernel.op_type)
        found = [node for node in mentioned if node.op_type in hearts]
        nodes = found + mentioned if found else self._path_back(mentioned, hearts) + mentioned
        self._places[kernel] = Place([], "name")
        self._hearts.update(node for node in nodes if node.op_type in hearts)
        self._give(kernel, nodes)

    def _path_back(self, starts: Sequence[SourceNode], hearts: Collection[str]) -> list[SourceNode]:
        """From the nearest earlier node that could be the kernel's heart, up to one of `starts`; or empty."""
        paths = deque([node] for node in starts)
        while paths:
            path = paths.popleft()
            for node in self._feeders(path[0]):
                if node in self._hearts:
                    continue
                if node.op_type in hearts:
                    return [node, *path]
                if len(path) < _FARTHEST and node not in self._owners and node.op_type not in kinds.PRODUCTS:
                    paths.append([node, *path])
        return []

    def _place_by_order(self) -> None:
        after, before = self._windows()
        free = defaultdict(list)
        for node in self._nodes:
            # A product's name may have gone to a lesser kernel, such as that of its bias.
            if node not in self._owners or (node not in self._hearts and node.op_type in kinds.PRODUCTS):
                free[node.op_type].append(node)
        position = {node: at for at, node in enumerate(self._nodes)}
        for at, kernel in enumerate(self._kernels):
            if kernel in self._places:
                continue
            nodes = [node for op_type in kinds.hearts_of(kernel.op_type) for node in free[op_type]]
            nodes = [node for node in nodes if after[node] < at < before[node]]
            nodes = [node for node in nodes if "Attention" in kernel.op_type or self._fits(kernel, node)]
            if nodes:  # runtimes go depth first, so it is the one that became ready last
                node = min(nodes, key=lambda node: (-after[node], before[node], position[node]))
                free[node.op_type].remove(node)
                self._places[kernel] = Place([], "order")
                self._hearts.add(node)
                self._give(kernel, [node])

    def _place_pieces(self) -> None:
        """At most one piece has the node's name."""
        after, before = self._windows()
        composites = [node for node in self._nodes if node.op_type in kinds.COMPOSITES]
        for at, kernel in enumerate(self._kernels):
            if kernel in self._places or kernel.op_type not in kinds.PIECE_KERNELS:
                continue
            if nodes := [node for node in composites if after[node] < at < before[node]]:
                self._places[kernel] = Place([], "order")
                self._give(kernel, [max(nodes, key=after.__getitem__)])

    def _windows(self) -> tuple[dict[SourceNode, int], dict[SourceNode, int]]:
        """For each node, the last kernel that must have run before it, and the first that must run after it."""
        order = {node: self._order[kernel] for node, kernel in self._owners.items()}
        after: dict[SourceNode, int] = {}
        for node in self._nodes:
            after[node] = max((order.get(other, after[other]) for other in self._feeders(node)), default=-1)
        before: dict[SourceNode, int] = {}
        for node in reversed(self._nodes):
            firsts = (order.get(other, before[other]) for other in self._followers(node))
            before[node] = min(firsts, default=len(self._kernels))
        return after, before

    def _take_bias(self, kernel: Kernel) -> None:
        """First, or the next kernel would take these nodes for its prologue."""
        last = self._places[kernel].nodes[0]
        for op_type in kinds.BIASES.get(kernel.op_type, ()) if last.op_type in ("MatMul", "MatMulInteger") else ():
            found = [n for n in self._followers(last) if n.op_type == op_type and self._owners.get(n, kernel) is kernel]
            if not found:
                return
            last = found[0]
            self._give(kernel, [last])

    def _take_siblings(self, kernel: Kernel) -> None:
        """Several slices of one tensor become one Split."""
        heart = self._places[kernel].nodes[0]
        if kernel.op_type == "Split" and heart.op_type in ("Slice", "Gather"):
            readers = self._readers[heart.inputs[0]]
            self._give(kernel, [node for node in readers if node.op_type == heart.op_type and node not in self._owners])

    def _take_prologue(self, kernel: Kernel) -> None:
        op_types = {"DequantizeLinear", *kinds.PROLOGUES.get(kernel.op_type, ())}
        waiting = list(self._places[kernel].nodes)
        while waiting:
            makers = (self._makers.get(name) for name in waiting.pop().inputs)
            taken = [node for node in makers if node and node.op_type in op_types and node not in self._owners]
            self._give(kernel, taken)
            waiting += taken

    def _take_epilogues(self) -> None:
        """A node goes to the last kernel that feeds it, unless an unplaced kernel might have computed it."""
        after, before = self._windows()
        doubtful = [at for kernel, at in self._order.items() if kernel not in self._places and _may_compute(kernel)]
        holders = dict(self._owners)  # the kernel whose result a node's result is, or is a view of
        for node in self._nodes:
            feeding = [holders[other] for other in self._feeders(node) if other in holders]
            if node in holders or not feeding or any(after[node] < at < before[node] for at in doubtful):
                continue
            kernel = max(feeding, key=self._order.__getitem__)
            holders[node] = kernel
            if self._could_finish_with(kernel, node):
                self._give(kernel, [node])

    def _could_finish_with(self, kernel: Kernel, node: SourceNode) -> bool:
        if node.op_type in kinds.PRODUCTS:
            return "Attention" in kernel.op_type
        if node.op_type == "QuantizeLinear":
            return True
        heart = self._places[kernel].nodes[0]
        is_fused = heart.op_type in kinds.PRODUCTS or (
            kernel.op_type != heart.op_type and kernel.op_type in kinds.FORMULA_KERNELS
        )
        return is_fused and (node.op_type in kinds.ELEMENTWISE or node.op_type == heart.op_type == "ReduceMean")

    def _place_by_neighbour(self, helper: Kernel) -> None:
        seen = {helper}
        waiting = deque([helper] if helper not in self._places and helper.op_type in kinds.HELPER_KERNELS else [])
        while waiting:
            for kernel in waiting.popleft().neighbours:
                if kernel in self._places:
                    self._places[helper] = Place(self._places[kernel].nodes, "neighbour")
                    return
                is_idle = kernel not in self._order  # as a Concat is, if its inputs are written in place
                if (is_idle or kernel.op_type in kinds.HELPER_KERNELS) and kernel not in seen:
                    seen.add(kernel)
                    waiting.append(kernel)

    def _give(self, kernel: Kernel, nodes: Sequence[SourceNode]) -> None:
        place = self._places[kernel]
        place.nodes = list(dict.fromkeys([*place.nodes, *nodes]))
        self._owners |= dict.fromkeys(nodes, kernel)

    def _fits(self, kernel: Kernel, node: SourceNode) -> bool:
        """Whether nothing that is known of their results' sizes tells the two apart."""
        is_norm = (
            node.op_type == "ReduceMean" and kernel.op_type in kinds.FORMULA_KERNELS
        )  # whose result is as large as its input
        size = self._sizes.get(node.inputs[0] if is_norm else node.outputs[0])
        if size is None or kernel.result is None or kernel.result.size == size:
            return True
        sizes = kernel.result.sizes
        if len(sizes) != 4 or not kernel.result.size:
            return False
        channels, rest = divmod(size, kernel.result.size // sizes[1])
        return "NCHWc" in kernel.title and rest == 0 and 0 < sizes[1] - channels < _CHANNEL_BLOCK

    def _feeders(self, node: SourceNode) -> Iterator[SourceNode]:
        makers = (self._makers.get(name) for name in node.inputs)
        return (maker for maker in makers if maker is not None and maker in self._nodes)

    def _followers(self, node: SourceNode) -> Iterator[SourceNode]:
        return (reader for name in node.outputs for reader in self._readers.get(name, ()))


def _varying(network: SourceGraph) -> dict[SourceNode, None]:
    """In order, the nodes whose results depend on the inputs' values. The rest can be computed ahead of time."""
    tensors = set(network.inputs)
    nodes: dict[SourceNode, None] = {}
    for node in network.nodes:
        if node.op_type != "Shape" and not tensors.isdisjoint(node.inputs):
            nodes[node] = None
            tensors.update(filter(None, node.outputs))
    return nodes


def _may_compute(kernel: Kernel) -> bool:
    """Whether it does more than move data, or work out a shape."""
    return kernel.op_type not in kinds.HELPER_KERNELS and (kernel.result is None or kernel.result.dtype != "int64")


def _rank(node: SourceNode) -> int:
    """As in our own plans, a step goes by its convolution, and not by the DequantizeLinear in front of that."""
    if node.op_type in kinds.PRODUCTS:
        return 0
    return 2 if node.op_type in kinds.VIEWS | kinds.CONVERSIONS | {"Pad"} else 1
