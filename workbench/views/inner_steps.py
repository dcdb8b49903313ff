"""Finding the steps inside branches and loops: in a plan, and in a profile of it."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator

from workbench.backends.base import OPEN_SIZES, Step
from workbench.graph.source import Body, SourceGraph
from workbench.runtime.plan import Plan


def inner_plans(plan: Plan) -> dict[Step, list[tuple[Body, Plan]]]:
    """For the step of each branch or loop, those of its bodies that have steps, and their plans."""
    found = defaultdict(list)
    outer = {step.name: step for step in plan.steps if not {"If", "Loop"}.isdisjoint(step.ops)}
    for inner in plan.bodies:
        for name in (step.name for step in inner.steps):
            holder = plan.source.holders.get(name)
            while holder is not None and holder.name not in outer:  # a branch between them was settled in advance
                name = holder.name
                holder = plan.source.holders.get(name)
            if holder is not None:
                own = next(body for body in holder.bodies if any(node.name == name for node in body.graph.nodes))
                found[outer[holder.name]].append((holder.bodies[-1] if own.repeats else own, inner))
                break
    return dict(found)


def steps_at_any_depth(plan: Plan) -> Iterator[Step]:
    yield from plan.steps
    for inner in plan.bodies:
        yield from steps_at_any_depth(inner)


def likeness(step: Step) -> Hashable:
    """Equal for a step in a body's plan, and for the step of a profile that stands for all its turns."""
    return step.origin, step.kernel, step.ops


def role_of(body: Body) -> str:
    """In the same words for every format: "then", "else", "body" or "condition"."""
    role = body.role.removesuffix("_branch").removesuffix("_body")
    return "condition" if role == "cond" else role


def roles_run(source: SourceGraph, holder: str, steps: Iterable[Step]) -> list[str]:
    """Those of the named node's bodies in which these steps do work."""
    names = {name for step in steps for name in step.origin}
    bodies = (body for node in source.all_nodes if node.name == holder for body in node.bodies)
    return [role_of(body) for body in bodies if any(node.name in names for node in body.graph.all_nodes)]


def turns_of(steps: Iterable[Step]) -> int | None:
    """How often a body ran, from a profile's steps for its own nodes.

    Like steps of one node are counted together, so a count may be too high. Steps that waited for their sizes count
    only the turns for which they had a plan, so the step that waited for them knows better.
    """
    steps = list(steps)
    waiting = [step for step in steps if step.kernel == OPEN_SIZES]
    return min((step.turns for step in waiting or steps), default=None)
