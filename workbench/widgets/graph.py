"""The graph as a live widget."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import traitlets

from workbench.authoring.diff import Diff
from workbench.errors import InputError, check_choice
from workbench.graph.collector import collector_paused
from workbench.model import Model
from workbench.runtime.profile import Profile
from workbench.views.graph.blocks import GROUPINGS
from workbench.views.graph.diagram import Block, Box, Item
from workbench.views.graph.subjects import DiffSubject, ModelSubject, Subject
from workbench.views.graph.view import GraphView
from workbench.views.scene import Scene
from workbench.views.svg import to_svg
from workbench.widgets.base import Widget
from workbench.widgets.sources import script, style

HEIGHT, PREVIEW_WIDTH, MOST_MATCHES = 560, 900, 50


def show_model(
    model: Model,
    *,
    shapes: Mapping[str, Sequence[int]] | None = None,
    form: str = "written",
    blocks: str = "auto",
    colour: str | Mapping[str, object] | None = None,
    profile: Profile | None = None,
    selected: str | None = None,
    height: int = HEIGHT,
) -> "GraphWidget":
    """A model's graph.

    Args:
        shapes: input shapes by name, where the model leaves sizes open.
        form: "written", as the file has it, or "executed", a box for each step of the plan.
        blocks: what folds: by "names", by "structure", "auto" for both, or "none".
        colour: "type", "time", "macs", "memory", "backend", or a number or word by node or tensor name.
        profile: the source of times and of the plan. Without one, the model is run on an input of ones when needed.
        selected: the name of a source node.
        height: in pixels.
    """
    subject = ModelSubject(model, shapes, profile)
    if isinstance(colour, Mapping):
        subject.add_colour("value", colour)
        colour = "value"
    return GraphWidget(subject, form, blocks, colour or ("time" if profile else "type"), selected, height)


def show_diff(diff: Diff, *, blocks: str = "auto", selected: str | None = None, height: int = HEIGHT) -> "GraphWidget":
    """The two models side by side, with what was removed, added and changed marked."""
    return GraphWidget(DiffSubject(diff), "written", blocks, "change", selected, height)


class GraphWidget(Widget):
    """`form`, `blocks`, `colour` and `selected` can be read, set and observed. A choice that fails is undone.

    `tensor` is the source tensor that was last clicked in the side panel, or that belongs to a clicked input or output.
    """

    _esm = script("graph.js")
    _css = style("panel.css", "graph.css")

    form = traitlets.Unicode().tag(sync=True)
    blocks = traitlets.Unicode().tag(sync=True)
    colour = traitlets.Unicode().tag(sync=True)
    tensor = traitlets.Unicode(None, allow_none=True)
    height = traitlets.Int(min=120).tag(sync=True)
    panel = traitlets.Dict().tag(sync=True)  # what the side panel says
    has_panel = traitlets.Bool(True).tag(sync=True)  # a parent may show it elsewhere

    _choices = traitlets.Dict().tag(sync=True)
    _picture = traitlets.Dict().tag(sync=True)
    _focus = traitlets.Dict().tag(sync=True)
    _matches = traitlets.Dict().tag(sync=True)

    def __init__(
        self,
        subject: Subject,
        form: str = "written",
        blocks: str = "auto",
        colour: str = "type",
        selected: str | None = None,
        height: int = HEIGHT,
        has_panel: bool = True,
    ) -> None:
        if not isinstance(height, int) or height < 120:
            raise InputError(f"height is in pixels, at least 120, not {height!r}")
        check_choice("colour", colour, subject.colours)
        subject.check_node(selected)
        self.subject, self._views = subject, {(form, blocks): GraphView(subject, form, blocks)}
        self._view = self._views[form, blocks]
        self._box: Box | None = None  # in focus; an input, an output or a copying step is no source node
        super().__init__(form=form, blocks=blocks, colour=colour, height=height, has_panel=has_panel)
        self.observe(self._on_choice, ["form", "blocks", "colour"])
        self.observe(self._on_selected, "selected")
        self._redraw()
        self.selected = selected

    def scene(self) -> Scene:
        """The whole graph, folded as it is now."""
        return self._drawn.scene(self._shown())

    def preview(self) -> Scene:
        return self.window(PREVIEW_WIDTH, min(self.height, self._drawn.arrangement.height + 30))

    def window(self, width: float, height: float) -> Scene:
        """The part around the selection, or else the top."""
        return self._drawn.scene(self._shown(), (width, height))

    def unfold_all(self) -> None:
        """Show every node."""
        self.on_unfold(True)

    def fold_all(self) -> None:
        """Show only the outermost blocks."""
        self.on_unfold(False)

    def colour_by(self, values: Mapping[str, object], title: str = "value") -> None:
        """Colour by a number (such as an error) or a word for each node, given by its name or its result's."""
        if not isinstance(self.subject, ModelSubject):
            raise InputError("only a model's graph can be coloured by values")
        self.subject.add_colour(title, values)
        if self.colour == title:
            self._redraw()
        self.colour = title

    def set_subject(self, subject: Subject) -> None:
        """Show the same model with other sizes or times, keeping what the user has chosen and unfolded."""
        old, view = self._view, GraphView(subject, self.form, self.blocks)
        if len(view.keys) == len(old.keys):
            view.unfolded = {item for block in old.unfolded if isinstance(item := view.items[old.keys[block]], Block)}
        self.subject, self._view, self._views = subject, view, {(self.form, self.blocks): view}
        self._box = view.box_of.get(self.selected or "")
        self._redraw()

    def on_click(self, key: str | None) -> None:
        """Fold or unfold a block, or select a box, or with no key nothing."""
        item = self._view.items.get(key or "")
        if isinstance(item, Block):
            self._view.unfolded ^= {item}
            self._redraw(anchor=item)
        else:
            self._choose(item)

    def on_unfold(self, unfolded: bool) -> None:
        self._view.unfold_all(unfolded)
        self._redraw(afresh=True)

    def on_move(self, direction: str) -> None:
        """Follow an arrow key; "out" folds the block around the selection."""
        view, box = self._view, self._box
        if direction != "out":
            self._choose(view.root.boxes[0] if box is None else view.neighbour(box, direction))
        elif box and (block := next(view.blocks_around(view.shown_as(box)), None)):
            self.on_click(view.keys[block])

    def on_search(self, text: str) -> None:
        found = self._view.search(text)
        rows = [{"key": self._view.keys[box], "title": box.title, "name": box.name} for box in found[:MOST_MATCHES]]
        self._matches = {"text": text, "count": len(found), "rows": rows}

    def on_row(self, node: str | None, tensor: str | None) -> None:
        """Follow a link in the side panel."""
        if node is not None:
            self.selected = node
        self.tensor = tensor

    @traitlets.validate("selected")
    def _check_selected(self, proposal: Any) -> Any:
        self.subject.check_node(proposal.value)
        return proposal.value

    def _choose(self, box: Box | None) -> None:
        self._box = box
        name = box.name if box and box.nodes else None
        if self.selected == name:
            self._show_focus()
        self.selected = name
        self.tensor = box.name if box and box.kind in ("input", "output") else None

    def _on_selected(self, _: object) -> None:
        nodes = self._box.nodes if self._box else []
        if self.selected not in nodes and (nodes or self.selected is not None):
            self._box = self._view.box_of.get(self.selected or "")
        self._show_focus()

    def _show_focus(self) -> None:
        if self._box and self._view.reveal(self._box):
            self._redraw(follow=True)
        else:
            self._describe(follow=True)

    def _on_choice(self, change: Any) -> None:
        try:
            check_choice("colour", self.colour, self.subject.colours)
            with self.working("Preparing the graph"):
                choice = self.form, self.blocks
                self._view = self._views[choice] = self._views.get(choice) or GraphView(self.subject, *choice)
                if change.name != "colour":
                    self._box, self._matches = self._view.box_of.get(self.selected or ""), {}
                    if self._box:
                        self._view.reveal(self._box)
                self._redraw(afresh=change.name != "colour")
        except Exception:
            self.unobserve(self._on_choice, change.name)
            setattr(self, change.name, change.old)
            self.observe(self._on_choice, change.name)
            raise

    def _shown(self) -> Item | None:
        return self._box and self._view.shown_as(self._box)

    @collector_paused()
    def _redraw(self, *, anchor: Item | None = None, afresh: bool = False, follow: bool = False) -> None:
        """The browser keeps `anchor` where it is on the screen; `afresh`, it finds its place anew."""
        view, drawn = self._view, self._view.picture(self.colour)
        places = {
            view.keys[item]: [round(at.x), round(at.y), round(at.width), round(at.height), drawn.drawing.tint(item)]
            for item, at in drawn.arrangement.places.items()
        }
        self._drawn = drawn
        with self.hold_sync():
            self._choices = {"form": [*self.subject.forms], "blocks": GROUPINGS, "colour": [*self.subject.colours]}
            self._picture = {
                "svg": to_svg(drawn.bare(), None),
                "legend": drawn.legend and to_svg(drawn.legend, None),
                "size": [drawn.arrangement.width, drawn.arrangement.height],
                "places": places,
                "anchor": anchor and view.keys[anchor],
                "afresh": afresh,
            }
            self._describe(follow=follow)

    def _describe(self, *, follow: bool) -> None:
        """With `follow`, the browser brings the box in focus into view."""
        shown = self._shown()
        with self.hold_sync():
            self._focus = {"key": shown and self._view.keys[shown], "visits": self._focus.get("visits", 0) + follow}
            self.panel = asdict(self.subject.panel(self._box, self.selected))
