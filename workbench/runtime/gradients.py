"""Plan and run the gradient of some of a model's tensors with respect to others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from workbench.errors import InputError
from workbench.graph.graph import Graph
from workbench.passes.gradients import Report, differentiate, gradient_alone
from workbench.runtime.execute import Execution
from workbench.runtime.planning.planner import specialised
from workbench.runtime.runner import Runner
from workbench.tensors.types import Array


@dataclass(frozen=True)
class Derivative:
    """A question about a model: how the sum of `seeds[name] * tensor` changes with each of the tensors in `names`.

    `report` and `of_logits` are as in `differentiate`. The plan depends on the seeds' shapes, but not on their values.
    """

    seeds: Mapping[str, Array]
    names: Sequence[str]
    report: Report = gradient_alone
    of_logits: bool = False

    def run(self, runner: Runner, arrays: Sequence[Array]) -> list[Array]:
        """The reports on all of `names`, in one list."""
        return runner.turns.take(lambda: runner.execute(self.execution(runner, arrays)))[len(self.seeds) :]

    def execution(self, runner: Runner, arrays: Sequence[Array]) -> Execution:
        """The caller must have its turn."""
        lowered = runner.planner.lowered
        for name in self.names:
            _check_varies(lowered, name)
        forward = runner.request(lowered.cut([*self.seeds, *self.names]), arrays)
        seed_shapes = tuple(seed.shape for seed in self.seeds.values())
        key = forward.key, seed_shapes, self.report, self.of_logits
        plan = runner.gradient_plans.get(key)
        if plan is None:
            sized = specialised(forward.graph, forward)
            graph = differentiate(sized, len(self.seeds), self.report, of_logits=self.of_logits)
            plan = runner.planner.plan(replace(forward, graph=graph, shapes=[*forward.shapes, *seed_shapes]))
        runner.gradient_plans.keep(key, plan)
        ends = zip(self.seeds.values(), plan.graph.inputs[len(arrays) :], strict=True)
        return runner.execution(plan, [*arrays, *(np.asarray(seed, x.dtype) for seed, x in ends)])


def one_element(runner: Runner, arrays: Sequence[Array], name: str, index: int) -> Array:
    """The seed that picks one element of a tensor, by its flat index."""
    lowered = runner.planner.lowered
    kind = lowered.tensors[name].type
    if kind.dtype.hasobject:
        raise InputError(f"{name!r} does not hold numbers, so it has no gradient")
    seed = np.zeros(kind.sizes if kind.is_static else _sizes(runner, lowered.cut([name]), arrays), np.float32)
    if not isinstance(index, int | np.integer) or not -seed.size <= index < seed.size:
        raise InputError(f"index must be a flat index into the {seed.size:,} elements of {name!r}, not {index!r}")
    seed.flat[index] = 1
    return seed


def _sizes(runner: Runner, graph: Graph, arrays: Sequence[Array]) -> tuple[int, ...]:
    """Of a graph's one output. Only a run tells them, if they depend on the data."""
    request = runner.request(graph, arrays)
    [result] = specialised(graph, request).outputs
    if result.type.is_static:
        return result.sizes
    return runner.turns.take(lambda: runner.run_plan(runner.plan(request), arrays))[0].shape


def _check_varies(lowered: Graph, name: str) -> None:
    """Weights are folded into each other before the pass, so their gradients would come out wrong."""
    value = lowered.tensors[name]
    if value.dtype.hasobject:
        raise InputError(f"{name!r} does not hold numbers, so it has no gradient")
    if value.constant is not None:
        raise InputError(f"{name!r} is a constant; gradients are taken with respect to inputs and activations")
