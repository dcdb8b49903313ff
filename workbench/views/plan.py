"""A plan: its steps as a table, and its arena as a map of offset against lifetime."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from workbench.backends.base import Step
from workbench.backends.memory import Buffer, View
from workbench.runtime.plan import Plan
from workbench.runtime.table import Column, Table
from workbench.views.chart import MARGIN, legend, ticks
from workbench.views.inner_steps import inner_plans
from workbench.views.scene import Line, Mark, Rect, Scene, Text, column
from workbench.views.text import format_shape, shorten, text_width
from workbench.wording import brief, quantity

_COLUMNS = (
    Column("step", "Step", "integer"),
    Column("name", "Node"),
    Column("ops", "Computes"),
    Column("backend", "Backend"),
    Column("kernel", "Kernel"),
    Column("shape", "Result"),
    Column("layout", "Layout"),
    Column("precision", "Precision"),
    Column("macs", "MACs", "count", adds_up=True),
    Column("bytes", "Traffic", "bytes", adds_up=True),
    Column("fused", "Fused"),
    Column("notes", "Notes"),
)
_LEFT = 72
_TOP = 58
_HEIGHT = 170
_LEGEND = {"buffer": "sky", "alive at the peak": "blue"}
_SELECTION = {"read by the selected node": "orange", "written by it": "green"}


def steps_table(plan: Plan) -> Table:
    """The steps of a body follow that of its branch or loop, and share its number."""
    return Table(f"Steps of {plan.source.name}", _COLUMNS, list(_rows(plan)))


def _rows(plan: Plan) -> Iterator[dict[str, Any]]:
    bodies = inner_plans(plan)
    for step in plan.steps:
        yield {
            "step": step.index,
            "name": step.name,
            "ops": " + ".join(step.ops),
            "backend": step.backend,
            "kernel": step.kernel,
            "shape": ", ".join(format_shape(view.shape) for view in step.writes),
            "layout": step.layout,
            "precision": step.precision,
            "macs": step.macs or None,
            "bytes": step.nbytes,
            "fused": ", ".join(map(brief, step.origin[1:])),
            "notes": "; ".join(step.notes),
            "nodes": step.origin,
        }
        for body, inner in bodies.get(step, ()):
            part = "each turn" if body.repeats else f"the {body.role}"
            where = f"in {part} of {brief(step.name)!r}"
            for row in _rows(inner):
                place = {"step": step.index, "ops": f"\N{RIGHTWARDS ARROW} {row['ops']}"}
                yield row | place | {"notes": "; ".join(filter(None, [where, row["notes"]]))}


def buffers_used(plan: Plan) -> list[tuple[tuple[str, ...], list[int], list[int]]]:
    """Each step's nodes, and the buffers that it reads and writes, by the order of their boxes in `arena_scene`."""
    numbers = {buffer: at for at, buffer in enumerate((*(plan.device.buffers if plan.device else ()), *plan.buffers))}

    def numbered(views: Sequence[View]) -> list[int]:
        return [numbers[view.buffer] for view in views if view.buffer in numbers]

    return [(step.origin, numbered(step.reads), numbered(step.writes)) for step in plan.steps]


def arena_scene(plan: Plan, width: float, selected: str | None = None) -> Scene:
    """A box for each buffer, as wide as its life and as tall as its bytes. Its key is the node that writes it."""
    if plan.device is None:
        return _arena(plan, "", width, selected)
    there = replace(plan, buffers=plan.device.buffers, arena_bytes=plan.device.arena_bytes)
    host = [_arena(plan, " on the host", width, selected)] if plan.arena_bytes else []
    return column([_arena(there, " on the GPU", width, selected), *host])


def _arena(plan: Plan, where: str, width: float, selected: str | None) -> Scene:
    title = shorten(f"Arena of {plan.source.name}{where}", 0.4 * width, bold=True)
    heading: list[Mark] = [Text(MARGIN, 18, title, bold=True)]
    if not plan.arena_bytes or not plan.steps:
        empty = Text(MARGIN, 36, "Empty: the steps use only the inputs, outputs and weights.", fill="muted")
        return Scene(width, 54, [*heading, empty])
    live = plan.live_bytes()
    right = width - MARGIN
    bottom = _TOP + _HEIGHT
    peak = live.index(max(live))
    total = quantity(sum(buffer.nbytes for buffer in plan.buffers), "bytes")
    summary = f"{quantity(plan.arena_bytes, 'bytes')} holds {len(plan.buffers):,} buffers that would take {total} apart"
    summary = shorten(summary, right - MARGIN - text_width(title, bold=True) - 12)
    marks = [*heading, Text(right, 18, summary, fill="muted", anchor="end")]

    def x(step: float) -> float:
        return _LEFT + (right - _LEFT) * min(step, len(live)) / len(live)

    def y(offset: float) -> float:
        return bottom - _HEIGHT * offset / plan.arena_bytes

    for offset in ticks(0, plan.arena_bytes, 6):
        label = Text(_LEFT - 8, y(offset), quantity(offset, "bytes"), size=11, fill="muted", anchor="end")
        marks += [Rect(_LEFT, y(offset), right - _LEFT, 1, fill="grid"), label]
    for step in ticks(0, len(live) - 1, (right - _LEFT) / 60):
        marks.append(
            Text(
                x(step + 0.5), bottom + 12, f"{step:.0f}" if step else "step 0", size=11, fill="muted", anchor="middle"
            )
        )
    marks.append(Text(MARGIN + 2, _TOP - 16, "offset", size=11, fill="muted"))

    chosen = [step for step in plan.steps if selected in step.origin]
    colours = {view.buffer: "orange" for step in chosen for view in step.reads}
    colours |= {view.buffer: "green" for step in chosen for view in step.writes}
    for buffer in plan.buffers:
        left = x(buffer.first_step)
        top = y(buffer.offset + buffer.nbytes)
        size = max(x(buffer.last_step + 1) - left, 0.5), max(y(buffer.offset) - top, 0.5)
        fill = colours.get(buffer, "blue" if buffer.first_step <= peak <= buffer.last_step else "sky")
        writer = plan.steps[min(buffer.first_step, len(live) - 1)]
        edge = "paper" if min(size) > 2.5 else None
        tip = _tip(buffer, writer)
        marks.append(Rect(left, top, *size, 1.5, fill=fill, stroke=edge, key=writer.name, tip=tip, role="wb-buffer"))
        if size[0] > 46 and size[1] > 15:
            name = quantity(buffer.nbytes, "bytes")
            marks.append(Text(left + 4, top + size[1] / 2, name, size=10, fill=f"on-{fill}", role="wb-inert"))

    outline = [(x(step + side), y(nbytes)) for step, nbytes in enumerate(live) for side in (0, 1)]
    marks.append(Line(outline, stroke="ink", opacity=0.6, role="wb-inert"))
    at = x(peak + 0.5)
    name = shorten(brief(plan.steps[peak].name), 260, keep_end=True)
    words = f"peak {quantity(live[peak], 'bytes')}, at step {peak}: {name}"
    start = max(_LEFT, min(at - 6, right - text_width(words, 11)))
    marks.append(Line([(at, _TOP - 8), (at, bottom)], stroke="red", stroke_width=1.5, dashed=True, role="wb-inert"))
    marks.append(Text(start, _TOP - 16, words, size=11, fill="danger"))
    entries = _LEGEND | _SELECTION | {"line: bytes alive": "ink"}
    return column([Scene(width, bottom + 22, marks), legend(entries, width, _LEFT)])


def _tip(buffer: Buffer, writer: Step) -> str:
    return (
        f"{brief(buffer.name) or 'scratch'}\n{quantity(buffer.nbytes, 'bytes')} at offset {buffer.offset:,}\n"
        f"steps {buffer.first_step} to {buffer.last_step}\nwritten by {brief(writer.name)} ({writer.kernel})"
    )
