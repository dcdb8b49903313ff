"""Where a plan's values cross between the host and a device. Each crosses once, when the other side needs it."""

from collections.abc import Sequence

from workbench.backends.base import Backend, Step
from workbench.backends.device import DeviceBackend
from workbench.backends.memory import HOST, Buffer, Memory, Slot, View, is_placeable
from workbench.graph.graph import Node, Value
from workbench.runtime.plan import DeviceEnd
from workbench.tensors import layout
from workbench.tensors.layout import Order
from workbench.tensors.types import FLOAT32


class DeviceTransfers:
    """Keeps a `Memory` for each side, and appends to `steps` what it takes to have a value on either."""

    def __init__(self, host: Memory, backend: DeviceBackend, ends: Sequence[DeviceEnd], steps: list[Step]) -> None:
        self._graph = host.graph
        self._backend = backend
        self._steps = steps
        self._host = host
        self._device = host.elsewhere(backend.device)
        self._ends = {end.at: end for end in ends}
        # Where each value is, starting with where it was made. Being in a memory is not enough: a producer may have
        # placed the result of a Concat that then ran elsewhere.
        self._sides = {x: [HOST] for x in self._graph.inputs}
        inputs = len(self._graph.inputs)
        self._for_host = {y for at, y in enumerate(self._graph.outputs, inputs) if at not in self._ends}

    def receive(self, at: int) -> View | None:
        """The view of an input, if the caller has it on the device."""
        value = self._graph.inputs[at]
        end = self._ends.get(at)
        if end is None or value.constant is not None:
            return None
        self._device[value] = view = self._view_of(end, value)
        self._sides[value] = [self._backend.device]
        if not end.direct:
            self._steps += self._backend.copy(view, self._device.place(value), self._device)
        return view

    def memory_for(self, group: Sequence[Node], backend: Backend) -> Memory:
        """The backend's own, with the group's inputs in it."""
        for node in group:
            for value in node.inputs:
                self._bring(value, backend.device)
            self._sides |= {value: [backend.device] for value in node.outputs}
        return self._host if backend.device == HOST else self._device

    def activations(self) -> dict[Value, View]:
        """Of a value that is on both sides, the host's view."""
        return self._device.activations() | self._host.activations()

    def wanted_on_host(self, output: Value) -> bool:
        return output in self._for_host

    def download(self, value: Value, view: View) -> View:
        """A view of the value on the host, given one without gaps on either side."""
        if view.buffer.device == HOST:
            return view
        self._sides[value].append(HOST)
        self._steps.append(self._backend.transfer(view, self._host.place(value, _order(view))))
        return self._host[value]

    def hand_over(self, output: int) -> View | None:
        """After the last node: an output's view if the caller has it on the device. Any other is then on the host."""
        value = self._graph.outputs[output]
        end = self._ends.get(len(self._graph.inputs) + output)
        if end is None:
            self._bring(value, HOST)
            return None
        target = self._view_of(end, value)
        on_device = self._backend.device in self._sides.get(value, ())
        if end.direct and not (on_device and value.dtype == FLOAT32):
            self._bring(value, HOST)
            self._steps.append(self._backend.transfer(self._host[value], target))
            return target
        self._bring(value, self._backend.device)
        view = self._device[value]
        buffer = self._device[value].buffer
        if end.direct and view.can_be_an_output:
            buffer.role = "output"
            buffer.slot = target.buffer.slot
            return view
        self._steps += self._backend.copy(view, target, self._device)
        return target

    def crossing(self) -> frozenset[int]:
        """The positions, among the inputs and then the outputs, of those used or made on the side that lacks them."""
        graph = self._graph
        found = set()
        for at, value in enumerate((*graph.inputs, *graph.outputs)):
            sides = self._sides.get(value, [])
            is_input = at < len(graph.inputs)
            used_or_made = sides if is_input else sides[:1]
            callers_side = self._backend.device if at in self._ends else HOST
            if any(side != callers_side for side in used_or_made):
                found.add(at)
        return frozenset(found)

    def _bring(self, value: Value, side: str) -> None:
        if value.constant is not None or not is_placeable(value) or side in self._sides[value]:
            return
        if side != HOST:
            source = self._host[value]
            self._steps.append(self._backend.transfer(source, self._device.place(value, _order(source))))
            self._sides[value].append(side)
            return
        view = self._device[value]
        if not view.is_dense(view.order):
            source = view
            view = self._device.allocate(view.shape, view.dtype, view.order, value.name)
            self._steps += self._backend.copy(source, view, self._device)
        self.download(value, view)

    def _view_of(self, end: DeviceEnd, value: Value) -> View:
        """The slot's address is that of the first element, which negative strides put inside the buffer."""
        itemsize = value.dtype.itemsize
        is_input = end.at < len(self._graph.inputs)
        strides = layout.dense_strides(value.sizes, itemsize) if end.direct else end.strides
        low, high = layout.extent(value.sizes, strides, itemsize)
        buffer = Buffer(high - low, value.name, "input" if is_input else "output", slot=Slot.of_end(end.at), offset=low)
        buffer.device = self._backend.device
        buffer.aligned = end.direct
        return View(buffer, value.dtype, value.sizes, strides, -low)


def _order(view: View) -> Order | None:
    """C order where that is as good, so that a copy has the very strides of what it copies."""
    return None if view.is_dense() else view.order
