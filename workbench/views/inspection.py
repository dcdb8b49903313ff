"""One run of a model, and the values and the memory of any of its tensors."""

from collections.abc import Mapping
from dataclasses import dataclass

from workbench.backends.base import Step
from workbench.backends.memory import View
from workbench.graph.source import SourceNode
from workbench.model import Model
from workbench.passes.image_layout import image_layout
from workbench.runtime.session import Session
from workbench.tensors.types import Array, Quant
from workbench.views.tensor.planes import axes_for

PROFILE_SECONDS, MOST_RUNS = 0.5, 10


@dataclass(frozen=True)
class Inspected:
    """A source tensor in the author's layout. `view` is where a kernel really keeps it, or what it was fused into."""

    name: str
    array: Array
    axes: str | None
    quant: Quant | None
    is_weight: bool
    view: View | None = None


class Run:
    """A session that has been timed on `feeds`. Only one activation at a time is computed again and held."""

    def __init__(self, session: Session, feeds: Mapping[str, Array]) -> None:
        self.session, self.feeds = session, feeds
        self.profile = session.profile(feeds, 1)
        runs = min(MOST_RUNS, int(PROFILE_SECONDS * 1e9 / max(1, self.profile.run_ns[0])))
        if runs > 1:
            self.profile = session.profile(feeds, runs)

    def steps_of(self, node: SourceNode) -> list[Step]:
        """Those that do the node's arithmetic."""
        return [step for step in self.profile.plan.steps if node.name in step.origin and step.ops]


def inspect(model: Model, run: Run | None, name: str, node: SourceNode | None) -> Inspected | None:
    """The tensor `name`, which `node` reads or writes. Without a run, only constants have values."""
    value = model.graph.tensors[name]
    steps = run.steps_of(node) if run and node else []
    if (data := value.data) is not None:
        weights = [view for step in steps for view in step.reads if view.buffer.role == "constant"]
        packed = max(weights, key=lambda view: view.nbytes, default=None) if data.ndim > 1 else None
        return Inspected(name, data, axes_for(data.shape, weights=True), value.type.quant, True, packed)
    if run is None:
        return None
    plan = run.profile.plan
    if name in run.feeds:
        array, view = run.feeds[name], plan.inputs[model.source.inputs.index(name)]
    else:
        array = run.session.trace(run.feeds, [name])[name]
        named = [view for step in plan.steps for view in step.writes if view.buffer.name == name]
        own = [view for step in steps[-1:] for view in step.writes] if node and name in node.outputs else []
        view = next((view for view in (*named, *own) if view.size == array.size), None)
    axes = image_layout(model.graph, value) if array.ndim == 4 else None
    return Inspected(name, array, axes, value.type.quant, False, view)
