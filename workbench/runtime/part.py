"""Run a graph that was cut from a session's model, or put together from its pieces."""

from collections.abc import Sequence

from workbench.graph.graph import Graph
from workbench.runtime.feeds import Feed, arrays_of
from workbench.runtime.gradients import Derivative
from workbench.runtime.plan import Plan
from workbench.runtime.session import Session
from workbench.tensors.types import Array


class Part:
    """A graph that runs with a session's backends, precision and packed weights. It keeps its latest plan."""

    def __init__(self, session: Session, graph: Graph) -> None:
        self._runner = session._runner
        self._graph = graph
        self._latest: Plan | None = None

    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        return self._runner.turns.take(self._run, arrays)

    def _run(self, arrays: Sequence[Array]) -> list[Array]:
        request = self._runner.request(self._graph, arrays)
        if self._latest is None or self._latest.request.key != request.key:
            self._latest = self._runner.planner.plan(request)
        return list(self._runner.run_plan(self._latest, arrays))


def derive(session: Session, derivative: Derivative, inputs: Feed) -> list[Array]:
    """`session.gradients`, for any seeds and any report."""
    return derivative.run(session._runner, arrays_of(inputs, session.graph.inputs))
