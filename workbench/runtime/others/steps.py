"""Another runtime's kernels as the steps of a plan, so that every table and view of ours takes them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from workbench.backends.base import Step
from workbench.backends.memory import Buffer, View
from workbench.graph.graph import Graph
from workbench.graph.source import SourceNode
from workbench.runtime.others import TITLES, OtherStep
from workbench.runtime.others.engine import Kernel
from workbench.runtime.others.kinds import LAYOUT_KERNELS, PRODUCTS, VIEWS
from workbench.runtime.others.network import Network
from workbench.runtime.others.placement import Place
from workbench.tensors.layout import dense_strides
from workbench.tensors.types import TensorType

_OUR_OPS = dict.fromkeys(VIEWS, "Reshape") | {"QuantizeLinear": "Quantize", "DequantizeLinear": "Dequantize"}
_EVIDENCE = {
    "name": (),
    "order": ("traced back by its operator and its place in the run, since its name is made up",),
    "neighbour": ("the runtime added it, to move or convert data for this node",),
}


class StepMaker:
    """Makes the steps in the order in which they run, and wires them as their nodes are wired.

    `sized` is the graph of ours that the network stands for, with the sizes that it ran on.
    """

    def __init__(self, runtime: str, network: Network, sized: Graph) -> None:
        self._runtime = runtime
        self._network = network
        self._makers = {name: node for node in network.graph.nodes for name in node.outputs if name}
        self.inputs = tuple(view_of(x.type, x.name) for x in sized.inputs)
        self._views = dict(zip(network.graph.inputs, self.inputs, strict=True))  # where each tensor is now
        self._macs = Counter[str]()  # by source node, until a step is credited with them
        for node in sized.nodes:
            if node.origin and all(x.type.is_static for x in (*node.inputs, *node.outputs)):
                self._macs[node.origin[-1]] += node.op.macs(node)

    def steps(self, kernels: Sequence[Kernel], places: Mapping[Kernel, Place]) -> dict[Kernel, Step]:
        steps = {}
        for index, kernel in enumerate(kernels):
            steps[kernel] = self._step(kernel, places.get(kernel))
            steps[kernel].index = index
        return steps

    def outputs(self) -> tuple[View | None, ...]:
        return tuple(map(self._view_holding, self._network.graph.outputs))

    def _step(self, kernel: Kernel, place: Place | None) -> Step:
        result = view_of(kernel.result or TensorType(np.dtype(np.uint8), (0,)), kernel.name)
        step = OtherStep(self._runtime, kernel.title, (), (result,), kernel.precision, notes=kernel.notes)
        origins = self._network.origins
        step.origin = tuple(dict.fromkeys(origins[n.name] for n in place.nodes if n.name in origins)) if place else ()
        if place is None or not step.origin:
            step.ops = (kernel.op_type,)
            step.notes += (f"{TITLES[self._runtime]} calls it {kernel.name!r}; it could not be traced back to a node",)
            return step
        step.notes += _EVIDENCE[place.evidence]
        made = [name for node in place.nodes for name in node.outputs if name]
        read = [name for node in place.nodes for name in node.inputs if name and name not in made]
        if place.evidence == "neighbour" or (kernel.op_type in LAYOUT_KERNELS and place.nodes[0].op_type not in VIEWS):
            has_run = made[0] in self._views
            self._move(step, kernel, made if has_run else read)
            return step
        step.ops = tuple(_OUR_OPS.get(node.op_type, node.op_type) for node in place.nodes)
        step.reads = (*self._activations(read), *self._weights(place.nodes))
        self._views |= dict.fromkeys(made, result)
        if kernel.op_type not in ("Eltwise", "Convert"):  # which may be only the bias of a layer
            layers = [origins.get(node.name, "") for node in place.nodes if node.op_type in PRODUCTS]
            step.macs = sum(self._macs.pop(name, 0) for name in layers)
        return step

    def _move(self, step: Step, kernel: Kernel, tensors: Sequence[str]) -> None:
        """For a kernel that puts one of these tensors in another layout or type: the one nearest to it in size."""
        result = step.writes[0]
        moved = min(self._activations(tensors), key=lambda view: abs(view.size - result.size), default=result)
        if kernel.op_type in LAYOUT_KERNELS:  # some pad the channels, but that is still only a change of layout
            result = view_of(TensorType(moved.dtype, moved.shape), kernel.name)
        else:
            step.ops = (_OUR_OPS.get(kernel.op_type, kernel.op_type),)
        step.reads = (moved,)
        step.writes = (result,)
        self._views |= {name: result for name in tensors if self._view_holding(name) is moved}

    def _activations(self, names: Iterable[str]) -> list[View]:
        return list(dict.fromkeys(filter(None, map(self._view_holding, names))))

    def _view_holding(self, name: str) -> View | None:
        """A node that has no kernel passes its first input on."""
        while name not in self._views and name in self._makers:
            maker = self._makers[name]
            name = maker.inputs[0] if maker.inputs and maker.op_type != "Shape" else ""
        return self._views.get(name)

    def _weights(self, nodes: Sequence[SourceNode]) -> list[View]:
        tensors = self._network.graph.tensors
        names = dict.fromkeys(name for node in nodes for name in node.inputs if name in tensors)
        views = [view_of(tensors[name].type, "") for name in names if tensors[name].data is not None]
        for view in views:
            view.buffer.role = "constant"
        return views


def view_of(kind: TensorType, name: str) -> View:
    """A tensor in a buffer of its own. One whose size is unknown counts as empty."""
    sizes = kind.sizes if kind.is_static else (0,)
    nbytes = kind.nbytes if kind.is_static else 0
    return View(Buffer(nbytes, name), kind.dtype, sizes, dense_strides(sizes, kind.dtype.itemsize))
