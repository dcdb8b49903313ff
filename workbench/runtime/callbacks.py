"""Running a model one source node at a time, with a call to the user before and after each."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from workbench.backends.base import Segment
from workbench.backends.memory import ARENA_SLOT
from workbench.graph.graph import Graph
from workbench.graph.modules import Modules
from workbench.runtime.execute import Execution
from workbench.runtime.turns import Turns
from workbench.tensors.types import Array


@dataclass(frozen=True)
class NodeCall:
    """A source node, with its tensors by name in the author's layout. `outputs` is empty before it has run.

    The arrays are read-only, and are good only until the callback returns: copy any that you keep. `result_of` has
    the paths of the modules whose result the node makes.
    """

    name: str
    op_type: str
    inputs: Mapping[str, Array]
    outputs: Mapping[str, Array]
    result_of: Sequence[str] = ()


Callback: TypeAlias = Callable[[NodeCall], object]


def run_with_callbacks(
    execution: Execution,
    steps: Sequence[Segment],
    turns: Turns,
    lowered: Graph,
    before: Callback | None,
    after: Callback | None,
) -> None:
    """`execution` has every activation as an output, and `steps` are its steps, one a segment.

    The session is busy only while steps run. A callback may thus use it or close it.
    """
    plan = execution.plan
    done = 0
    if plan.device is not None:  # as on the host, an arena of its own lets a callback use the session
        execution.frame.on_device = {ARENA_SLOT: plan.device.memory.allocate(plan.device.arena_bytes)}
    position = {name: at for at, name in enumerate(plan.graph.output_names)}
    last_write = {view.buffer: step.index for step in plan.steps for view in step.writes}
    last_use = {name: step.index for step in plan.steps for name in step.origin}

    def tensors(names: Sequence[str]) -> dict[str, Array]:
        nonlocal done
        found = {}
        for name in names:
            if name in position:
                view = plan.outputs[position[name]]
                value = plan.graph.outputs[position[name]]
                origin = value.producer.origin if value.producer else ()
                needed = [last_write.get(view.buffer, -1)] if view else [last_use.get(each, -1) for each in origin]
                end = max(done, max(needed, default=-1) + 1)
                turns.take(execution.advance, steps[done:end])
                done = end
                found[name] = execution.result(position[name])
            elif name in lowered.tensors and (data := lowered.tensors[name].data) is not None:
                found[name] = data
        return {name: _read_only(array) for name, array in found.items()}

    modules = Modules(plan.source)
    paths = defaultdict(list)
    for path in modules.types:
        for name in modules.results(path):
            paths[name].append(path)

    execution.begin()
    for node in plan.source.nodes:
        if plan.fates[node.name] != "dead":
            inputs = tensors(node.inputs)
            result_of = tuple(path for name in node.outputs for path in paths[name])
            if before is not None:
                before(NodeCall(node.name, node.op_type, inputs, {}, result_of))
            outputs = tensors(node.outputs)
            if after is not None:
                after(NodeCall(node.name, node.op_type, inputs, outputs, result_of))
    turns.take(execution.advance, steps[done:])
    execution.end()


def _read_only(array: Array) -> Array:
    if not isinstance(array, np.ndarray):
        return array
    view = array.view()
    view.flags.writeable = False
    return view
