"""The plan: the kernel calls and the memory that compute a model for one set of input shapes."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from typing import Literal, NamedTuple, TypeAlias

from workbench import ops
from workbench.backends.base import Options, Segment, Step
from workbench.backends.device import DeviceMemory
from workbench.backends.memory import HOST, Buffer, Slot, View
from workbench.display import Displayable
from workbench.graph.graph import Graph, Value
from workbench.graph.source import SourceGraph
from workbench.tensors.layout import Order, Sizes
from workbench.tensors.types import Array, Shape

# What became of a source node: a step does its work; it was computed ahead of time; it only renames or re-views
# memory; or no output needs it.
Fate: TypeAlias = Literal["step", "folded", "aliased", "dead"]


class DeviceEnd(NamedTuple):
    """An input or output that the caller has on the device. `at` counts the inputs first.

    Kernels use it where it lies if it is `direct`, and else a step copies it. Only float32 can be other than direct.
    """

    at: int
    strides: Sizes
    direct: bool


@dataclass(frozen=True, eq=False)
class Request:
    """What a plan is made for: a cut of the lowered graph, with the shape of each input.

    `values` has, by position, the inputs whose values decide other tensors' sizes. `ends` are those bound on a device.
    `orders` has, by position, how the axes of an input lie in memory, if that is not C order.
    """

    graph: Graph
    shapes: Sequence[Shape | None]
    values: Mapping[int, Array]
    options: Options
    ends: Sequence[DeviceEnd] = ()
    orders: Mapping[int, Order] = field(default_factory=dict)

    @property
    def key(self) -> Hashable:
        """Equal for two requests of one session that the same plan serves."""
        values = (array.tobytes() for array in self.values.values())
        return self.graph.output_names, self.options, *self.shapes, *values, *self.ends

    def without_winograd(self) -> "Request":
        return replace(self, options=replace(self.options, winograd=False))


@dataclass(frozen=True, eq=False)
class DevicePart:
    """What a plan keeps on a device. `crossing` has the positions of the inputs and outputs that are transferred."""

    memory: DeviceMemory
    buffers: tuple[Buffer, ...]
    arena_bytes: int
    crossing: frozenset[int]


@dataclass(frozen=True, eq=False, repr=False)
class Plan(Displayable):
    """`steps` run in order. `buffers` are the arena's, with their offsets and lifetimes.

    `graph` is the optimised graph that the steps compute. `inputs` and `outputs` have the view of each of its ends, or
    None for one that has no fixed size.
    `views` has every activation of `graph` that is in memory, which one that a kernel fuses away is not.
    `bodies` are the plans that the steps for branches and loops run.
    """

    source: SourceGraph
    graph: Graph
    steps: tuple[Step, ...]
    segments: tuple[Segment, ...]
    inputs: tuple[View | None, ...]
    outputs: tuple[View | None, ...]
    buffers: tuple[Buffer, ...]
    arena_bytes: int
    fates: Mapping[str, Fate]
    compile_ns: int
    views: Mapping[Value, View]
    request: Request
    device: DevicePart | None = None
    bodies: "tuple[Plan, ...]" = ()

    def writes_in_place(self, output: int) -> bool:
        """Whether kernels write this output into its own slot. If not, it is copied there after the last step."""
        view = self.outputs[output]
        return view is not None and view.buffer.slot == Slot.of_output(self.graph, output)

    @cached_property
    def copied_outputs(self) -> tuple[int, ...]:
        """The positions of the outputs that are not written in place."""
        return tuple(at for at in range(len(self.outputs)) if not self.writes_in_place(at))

    @cached_property
    def unplaced_ends(self) -> tuple[int, ...]:
        """The positions, among the inputs and then the outputs, of those that have no view on the host."""
        views = (*self.inputs, *self.outputs)
        return tuple(at for at, view in enumerate(views) if view is None or view.buffer.device != HOST)

    @cached_property
    def output_bytes(self) -> int:
        """Of the outputs that have a fixed size."""
        return sum(view.nbytes for view in self.outputs if view is not None)

    def device_for(self, name: str) -> DeviceMemory | None:
        """The device, if that is where the input or output of this name is read or made."""
        names = [*(x.name for x in self.graph.inputs), *self.graph.output_names]
        return self.device.memory if self.device and names.index(name) in self.device.crossing else None

    @cached_property
    def constant_bytes(self) -> dict[int, int]:
        """The size of each constant array that the steps read, by its `id`."""
        buffers = (view.buffer for step in self.steps for view in step.reads)
        own = {id(buffer.array): buffer.nbytes for buffer in buffers if buffer.array is not None}
        return {array: nbytes for plan in self.bodies for array, nbytes in plan.constant_bytes.items()} | own

    @property
    def has_inner_steps(self) -> bool:
        return any(isinstance(node.op, ops.Nested) for node in self.graph.nodes)

    def live_bytes(self) -> Sequence[int]:
        """At each step, the size of the arena's buffers that are alive."""
        change = [0] * (len(self.steps) + 2)
        for buffer in self.buffers:
            change[buffer.first_step] += buffer.nbytes
            change[buffer.last_step + 1] -= buffer.nbytes
        return list(accumulate(change))[: len(self.steps)]

    def __repr__(self) -> str:
        backends = " and ".join(dict.fromkeys(step.backend for step in self.steps)) or "no backend"
        more = f" and {self.device.arena_bytes / 1e6:.1f} MB on the device" if self.device else ""
        return (
            f"<Plan of {len(self.steps)} steps on {backends}, with an arena of {self.arena_bytes / 1e6:.1f} MB{more}>"
        )
