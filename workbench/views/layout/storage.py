"""Where a plan keeps a source tensor, if it keeps it at all."""

from collections import defaultdict
from typing import NamedTuple

from workbench import ops
from workbench.analysis.inspect.axes import AxisMap
from workbench.backends.base import Step
from workbench.backends.memory import View
from workbench.graph.graph import Value
from workbench.model import Model
from workbench.runtime.others import TITLES
from workbench.runtime.plan import Plan
from workbench.views.layout.placement import Placement
from workbench.wording import brief


class Stored(NamedTuple):
    """`where` says whose placement this is. Unless that is "as stored", a `note` may say why it is not the kernels'."""

    placement: Placement
    where: str = "as stored"
    note: str = ""


class Storage:
    """`axes` are those of the model's graph, and `planned_axes` those of the plan's graph."""

    def __init__(self, model: Model, axes: AxisMap, plan: Plan, planned_axes: AxisMap) -> None:
        self._model = model
        self._plan = plan
        self._runtime = next((TITLES[step.backend] for step in plan.steps if step.backend in TITLES), None)
        self._axes = axes
        self._planned_axes = planned_axes
        self._makers = {name: node.name for node in model.source.nodes for name in node.outputs}
        tensors = model.graph.tensors
        self._sole_results = {n.name: tensors.get(n.outputs[0]) for n in model.source.nodes if len(n.outputs) == 1}
        self._positions = {node.name: at for at, node in enumerate(model.source.all_nodes)}
        self._named = {value.name: view for value, view in plan.views.items()}
        ends = zip((*model.source.inputs, *plan.graph.output_names), (*plan.inputs, *plan.outputs), strict=True)
        self._named |= {name: view for name, view in ends if view is not None}
        # The results of the plan's nodes, under the last of the source nodes that went into each.
        self._results: dict[str, list[Value]] = defaultdict(list)
        for node in plan.graph.nodes:
            if len(node.outputs) == 1 and not node.op.rearranges:
                self._results[max(node.origin, key=self._positions.__getitem__)].append(node.output)

    def view_of(self, name: str) -> View | None:
        """An activation where the plan keeps it, with its axes in the author's order."""
        value = self._model.graph.tensors[name]
        view = self._view_of(value, name)
        return view if view is not None and (view.shape, view.dtype) == (value.shape, value.dtype) else None

    def of_activation(self, name: str, own: Placement) -> Stored:
        """`own` is the tensor as an array, in the author's order."""
        if self._runtime:
            return Stored(own, "as an array", f"{self._runtime} does not show how it stores this tensor.")
        if name not in self._model.graph.tensors:
            return Stored(own, "as an array", "It is in a branch or a loop, whose memory is not shown.")
        if (view := self.view_of(name)) is not None:
            return Stored(Placement.of_view(view, own.axes))
        steps = self._steps_of(self._makers.get(name))
        if steps and len(steps[-1].origin) > 1:
            cause = f"fused away in the step {brief(steps[-1].name)!r}"
        else:
            cause = "the plan has no tensor in just this form"
        return Stored(own, "as an array", f"Not stored: {cause}.")

    def of_weight(self, name: str, own: Placement, reader: str | None) -> Stored:
        """As the step of the source node `reader` has it; by default, as that of its first reader has."""
        if self._runtime:
            return Stored(own, "in the file", f"{self._runtime} does not show how it stores these weights.")
        reader = reader or next(
            (node.name for node in self._model.source.all_nodes if name in node.inputs and not node.bodies), None
        )
        reads = [view for step in self._steps_of(reader) for view in step.reads if view.buffer.role == "constant"]
        for view in reads:
            if view.buffer.name == name and (view.shape, view.dtype) == (own.shape, own.dtype):
                return Stored(Placement.of_view(view, own.axes))
        if self._packs_in_panels(reader) and (packed := Placement.among(reads, own.shape, own.axes)):
            return Stored(packed)
        return Stored(
            own, "in the file", "No kernel reads it in this form: it is converted when the model is compiled."
        )

    def _steps_of(self, node: str | None) -> list[Step]:
        return [step for step in self._plan.steps if node in step.origin and step.ops]

    def _packs_in_panels(self, reader: str | None) -> bool:
        """Whether it is an ordinary or a depthwise convolution in float, on the cpu backend."""
        for node in self._plan.graph.nodes:
            if reader in node.origin and isinstance(node.op, ops.Conv):
                is_depthwise = node.op.groups == node.inputs[0].sizes[1] == node.output.sizes[1]
                steps = self._steps_of(reader)
                is_direct = all(step.backend == "cpu" and "winograd" not in step.kernel for step in steps)
                return is_direct and node.op.precision == "float32" and (node.op.groups == 1 or is_depthwise)
        return False

    def _view_of(self, value: Value, name: str) -> View | None:
        """With the axes of `value`, which is in the model's graph."""
        for known in filter(None, (name, value.name)):
            if known in self._named:
                return self._named[known]
        producer = value.producer
        if producer is None:
            return None
        if self._sole_results.get(producer.origin[0]) is value and (found := self._results.get(producer.origin[0])):
            return self._aligned(found[-1], value)
        # A transpose that cancelled with another is gone from the plan, and its result is its input, seen another way.
        if isinstance(producer.op, ops.Transpose) and (view := self._view_of(producer.inputs[0], "")):
            return view.transposed(producer.op.perm)
        return None

    def _aligned(self, planned: Value, value: Value) -> View | None:
        """The plan turns channels-last tensors channels first, and sizes alone cannot tell whether it did."""
        view = self._plan.views.get(planned)
        ours = self._axes.meaning(value)
        theirs = self._planned_axes.meaning(planned)
        if view is None:
            return None
        if ours and theirs and sorted(ours.letters) == sorted(theirs.letters) and len(view.shape) <= 4:
            return view.transposed(tuple(map(theirs.letters.index, ours.letters)))
        sizes = [size for size in view.shape if size > 1]
        return view if len(set(sizes)) == len(sizes) else None
