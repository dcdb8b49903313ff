"""Let each backend build the steps for its groups of nodes, with transfers where a value crosses to a device."""

from collections.abc import Callable, Sequence

from workbench import ops
from workbench.backends.base import Backend, Step
from workbench.backends.device import DeviceBackend
from workbench.backends.fusion import Group
from workbench.backends.memory import Memory, Slot, View, is_placeable
from workbench.graph.graph import Value
from workbench.runtime.plan import Plan, Request
from workbench.runtime.planning.assignment import Assignment
from workbench.runtime.planning.nested import Inside, nested_step
from workbench.runtime.planning.transfers import DeviceTransfers


class BuiltSteps:
    """The `steps` of a graph, and the views of its `inputs` and `outputs`. Buffers in the arena have no place yet.

    `transfers` is None if everything is on the host. `bodies` are the plans inside the steps.
    """

    def __init__(
        self,
        host: Memory,
        assignment: Assignment,
        request: Request,
        device: DeviceBackend | None,
        inside: Callable[[], Inside],
    ) -> None:
        self.bodies: list[Plan] = []
        self._inside = inside
        self._orders = request.orders
        self.steps: list[Step] = []
        self.transfers: DeviceTransfers | None = None
        self._host = host
        self._graph = host.graph
        self._options = request.options
        self._delivered: dict[Value, View] = {}
        if device and (request.ends or any(backend is device for backend, _ in assignment.groups)):
            self.transfers = DeviceTransfers(host, device, request.ends, self.steps)

        self.inputs = tuple(self._input(at) for at in range(len(self._graph.inputs)))
        for backend, group in assignment.groups:
            self._add_group(backend, group, assignment.notes(group.nodes[-1]))
        self.outputs = tuple(self._output(at) for at in range(len(self._graph.outputs)))
        self._write_outputs_in_place()
        for index, step in enumerate(self.steps):
            step.index = index

    def activations(self) -> dict[Value, View]:
        return (self.transfers or self._host).activations()

    def _input(self, at: int) -> View | None:
        value = self._graph.inputs[at]
        view = None
        if is_placeable(value) and value.constant is None:
            view = self._host.place(value, self._orders.get(at))
            view.buffer.role = "input"
            view.buffer.slot = Slot.of_end(at)
        on_device = self.transfers.receive(at) if self.transfers else None
        return on_device or view

    def _add_group(self, backend: Backend, group: Group, declined: Sequence[str]) -> None:
        memory = self.transfers.memory_for(group.nodes, backend) if self.transfers else self._host
        if isinstance(group.nodes[0].op, ops.Nested):
            step, bodies = nested_step(backend.name, group.nodes[0], memory, self._inside())
            steps = [step]
            self.bodies += bodies
        else:
            steps = backend.emit(group.nodes, memory, self._options)
        first = next((step for step in steps if step.ops), None)  # those before it only prepare its data
        if first is not None and group.missed is not None:
            first.notes += (group.missed,)
        for step in steps:
            step.notes = (*declined, *step.notes)
        self.steps += steps

        last = group.nodes[-1]
        for value in last.outputs:
            if value not in self._graph.output_set or not is_placeable(value):
                continue
            if self.transfers is None or self.transfers.wanted_on_host(value):
                view, more = backend.deliver(value, memory)
                self.steps += [step.credit([last], arithmetic=False) for step in more]
                self._delivered[value] = self.transfers.download(value, view) if self.transfers else view

    def _output(self, at: int) -> View | None:
        value = self._graph.outputs[at]
        if not is_placeable(value):
            return None
        on_device = self.transfers.hand_over(at) if self.transfers else None
        return on_device or self._delivered.get(value) or self._host[value]

    def _write_outputs_in_place(self) -> None:
        """Where an output is a whole buffer, kernels write the caller's array instead, which saves a copy."""
        for at, view in enumerate(self.outputs):
            if view is not None and view.can_be_an_output:
                view.buffer.role = "output"
                view.buffer.slot = Slot.of_output(self._graph, at)
