"""A plan together with the memory that it is to run on."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from time import perf_counter_ns

import numpy as np

from workbench.backends.base import Segment
from workbench.backends.device import DeviceArray
from workbench.backends.memory import ARENA_SLOT, Frame, Slot, View
from workbench.limits import require_memory_for_input
from workbench.runtime.plan import Plan
from workbench.runtime.recorder import Recording
from workbench.runtime.tally import Tally
from workbench.tensors.layout import aligned_empty
from workbench.tensors.types import Array

_LARGE_OUTPUT = 1 << 16  # bytes; from here on, whole cache lines save more time than aligning them takes
_NOTHING = np.empty(0)  # fills the slot of a tensor that kernels do not see


class Execution:
    """Kernels read `inputs` and write `outputs` where they lie, unless those are `staged`: passed through a copy.

    `staged` counts the inputs first and then the outputs. Any other array must be dense, aligned and of its tensor's
    type. An output whose size depends on the data has no array until a run puts one in `outputs`. An end that the
    plan has on its device is a `DeviceArray`.
    """

    def __init__(
        self, plan: Plan, arena: Array, inputs: Sequence[Array], outputs: list[Array], staged: Collection[int] = ()
    ) -> None:
        self.plan = plan
        self.outputs = outputs
        graph = plan.graph
        self._inputs = inputs
        self._staged_ends = staged
        blocks = [*inputs, *outputs]
        self._staged = []
        self._late = plan.copied_outputs  # those that are not in the caller's array when the last step ends
        for at in plan.unplaced_ends:
            blocks[at] = _NOTHING
        for at in staged:
            blocks[at] = aligned_empty(blocks[at].shape, (*graph.inputs, *graph.outputs)[at].dtype)
            if at < len(inputs):
                self._staged.append((graph.inputs[at].name, blocks[at], inputs[at]))
            else:
                self._late = tuple(sorted({*self._late, at - len(inputs)}))
        self.frame = Frame([arena, *blocks])
        self.frame.unplaced.update(zip(graph.inputs, inputs, strict=True))
        if plan.device is not None:
            ends: list[object] = [*inputs, *outputs]
            there = {Slot.of_end(at): end for at, end in enumerate(ends) if isinstance(end, DeviceArray)}
            device_arena = plan.device.memory.arena(plan.device.arena_bytes)
            self.frame.on_device = {ARENA_SLOT: device_arena} | {slot: end.block for slot, end in there.items()}
            self.frame.borrows = any(end.borrowed for end in there.values())

    @classmethod
    def with_new_outputs(cls, plan: Plan, arena: Array, inputs: Sequence[Array]) -> "Execution":
        """For inputs that have the right types, and any strides."""
        require_memory_for_input(plan.output_bytes)
        outputs = [_NOTHING if view is None else _new_output(view) for view in plan.outputs]
        staged = [at for at, view in enumerate(plan.inputs) if view is not None and not is_direct(inputs[at])]
        return cls(plan, arena, inputs, outputs, staged)

    def again(self, plan: Plan, arena: Array) -> "Execution":
        """The same run on another plan. It reads the staged copies, since an output may have overwritten an input."""
        inputs = [
            self.frame.blocks[Slot.of_end(at)] if at in self._staged_ends else x for at, x in enumerate(self._inputs)
        ]
        return Execution(plan, arena, inputs, self.outputs, [at for at in self._staged_ends if at >= len(inputs)])

    def into(self, arrays: Mapping[int, Array]) -> "Execution":
        """The same run, with these arrays for some of the outputs, by position."""
        outputs = [arrays.get(at, y) for at, y in enumerate(self.outputs)]
        execution = Execution(self.plan, self.frame.blocks[ARENA_SLOT], self._inputs, outputs, self._staged_ends)
        execution.frame.tallies = self.frame.tallies
        return execution

    def run(self, recording: Recording | None = None) -> list[Array]:
        self.frame.tallies = None if recording is None else recording.tallies
        self.begin(recording)
        self.advance(self.plan.segments, recording)
        return self.end(recording)

    def begin(self, recording: Recording | None = None) -> None:
        for name, block, array in self._staged:
            started = perf_counter_ns()
            block[...] = array
            if recording:
                recording.span(name, "copy", started)

    def advance(self, segments: Iterable[Segment], recording: Recording | Tally | None = None) -> None:
        for segment in segments:
            stamps = segment.run(self.frame, recording is not None)
            if recording and stamps is not None:
                recording.add(segment.steps, stamps)

    def end(self, recording: Recording | None = None) -> list[Array]:
        for at in range(len(self.outputs)) if recording else self._late:
            started = perf_counter_ns()
            copied = at in self._late
            if copied and self.plan.outputs[at] is None:
                result = self.result(at)
                self.outputs[at] = result.copy() if isinstance(result, np.ndarray) else result
            elif copied:
                self.outputs[at][...] = self.result(at)
            if recording:
                recording.span(self.plan.graph.output_names[at], "copy" if copied else "sync", started)
        return self.outputs

    def result(self, output: int) -> Array:
        """An output where the steps left it."""
        view: View | None = self.plan.outputs[output]
        value = self.plan.graph.outputs[output]
        if view is not None:
            return self.frame.array(view)
        return self.frame.unplaced[value] if value.constant is None else value.constant.array()


def is_direct(array: Array) -> bool:
    flags = array.flags
    return flags.c_contiguous and flags.aligned


def _new_output(view: View) -> Array:
    is_large = view.buffer.nbytes >= _LARGE_OUTPUT
    return aligned_empty(view.shape, view.dtype) if is_large else np.empty(view.shape, view.dtype)
