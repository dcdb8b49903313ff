"""Run a graph that was cut from a session's model, or put together from its pieces."""

from collections.abc import Hashable, Sequence

from workbench.graph.graph import Graph
from workbench.passes.specialise import shape_inputs
from workbench.runtime.plan import Plan
from workbench.runtime.session import Session
from workbench.tensors.types import Array


class Part:
    """A graph that runs with a session's backends, precision and packed weights. It keeps its latest plan."""

    def __init__(self, session: Session, graph: Graph) -> None:
        self._session, self._graph, self._shape_inputs = session, graph, shape_inputs(graph)
        self._latest: tuple[Hashable, Plan] | None = None

    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        shapes, values = [array.shape for array in arrays], {at: arrays[at] for at in self._shape_inputs}
        key = (*shapes, *(array.tobytes() for array in values.values()))
        with self._session._lock:
            self._session._check_open()
            if self._latest is None or self._latest[0] != key:
                self._latest = key, self._session._planner.plan(self._graph, shapes, values)
            return list(self._session._execution(self._latest[1], arrays).run())
