"""The tensors of one run, also those inside branches and loops."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from workbench.errors import InputError
from workbench.graph.graph import Graph, needed
from workbench.graph.modules import Modules
from workbench.graph.source import SourceGraph
from workbench.passes.inner_tensors import cut_at_any_depth
from workbench.runtime.runner import Runner
from workbench.tensors.types import Array


def trace(runner: Runner, arrays: Sequence[Array], names: Sequence[str] | None) -> dict[str, Array]:
    """See `Session.trace`."""
    source = runner.planner.source
    lowered = runner.planner.lowered
    sees_inside = bool(runner.planner.backends)  # another runtime has none of ours
    wanted = names
    if wanted is None:
        wanted = list(
            dict.fromkeys([*runner.activations(), *(_inner_activations(runner.graph) if sees_inside else ())])
        )
    results = Modules(source).tensors(wanted, lowered.all_tensors)
    inner = set(results).difference(lowered.tensors)
    if inner and not sees_inside:
        raise InputError(f"{min(inner)!r} is inside a branch or a loop, where only our own runtime can trace it")
    request = runner.request(cut_at_any_depth(lowered, results), arrays)
    tensors = runner.turns.take(lambda: runner.run_plan(runner.planner.plan(request), arrays))
    repeated = set(_repeated(source)) if inner else set()
    found = {
        name: _from_history(tensor, result in repeated) if result in inner else tensor
        for name, result, tensor in zip(wanted, results, tensors, strict=True)
    }
    return found if names is not None else {name: tensor for name, tensor in found.items() if tensor is not None}


def _inner_activations(graph: Graph) -> Iterator[str]:
    for body in (body for node in needed(graph.nodes, graph.outputs) for body in node.op.bodies):
        live = {*body.inputs, *(y for node in needed(body.nodes, body.outputs) for y in node.outputs)}
        yield from (name for name, value in body.tensors.items() if value in live)
        yield from _inner_activations(body)


def _repeated(source: SourceGraph, in_loop: bool = False) -> Iterator[str]:
    """The names of the tensors that are in a loop, at any depth."""
    for body in (body for node in source.nodes for body in node.bodies):
        if in_loop or body.repeats:
            yield from body.own_tensors
        yield from _repeated(body.graph, in_loop or body.repeats)


def _from_history(values: Any, is_repeated: bool) -> Any:
    """`values` is the list of all that a tensor held."""
    if not values:
        return None
    if not is_repeated:
        return values[0]
    shapes = {value.shape if isinstance(value, np.ndarray) else None for value in values}
    return np.stack(values) if len(shapes) == 1 and None not in shapes else values
