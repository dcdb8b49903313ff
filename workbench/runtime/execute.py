"""One run of a plan on the caller's arrays."""

from collections.abc import Sequence
from time import perf_counter_ns

import numpy as np

from workbench.backends.memory import Frame
from workbench.runtime.plan import Plan
from workbench.runtime.recorder import Recording
from workbench.tensors.types import Array

_NOTHING = np.empty(0)  # fills the slot of a tensor that has no view


def execute(plan: Plan, arena: Array, inputs: Sequence[Array], recording: Recording | None = None) -> list[Array]:
    """Kernels read the inputs where they lie if they can, and write into fresh outputs."""
    graph, blocks = plan.graph, [arena]
    for value, view, array in zip(graph.inputs, plan.inputs, inputs, strict=True):
        if view is not None and not (array.flags.c_contiguous and array.flags.aligned):
            started, array = perf_counter_ns(), array.copy()
            if recording:
                recording.span(value.name, "copy", started)
        blocks.append(_NOTHING if view is None else array)
    outputs = [_NOTHING if view is None else np.empty(view.shape, view.dtype) for view in plan.outputs]
    frame = Frame(blocks + outputs)
    frame.unplaced.update(zip(graph.inputs, inputs, strict=True))
    for segment in plan.segments:
        stamps = segment.run(frame, recording is not None)
        if recording and stamps is not None:
            recording.segments.append((segment.steps, stamps))
    for index, (value, view) in enumerate(zip(graph.outputs, plan.outputs, strict=True)):
        started, in_place = perf_counter_ns(), plan.writes_in_place(index)
        if view is None:
            result = frame.unplaced[value] if value.constant is None else value.constant.array()
            outputs[index] = result.copy() if isinstance(result, np.ndarray) else result
        elif not in_place:
            outputs[index][...] = frame.array(view)
        if recording:
            recording.span(graph.output_names[index], "sync" if in_place else "copy", started)
    return outputs
