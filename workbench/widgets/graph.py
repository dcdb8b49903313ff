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
from workbench.views.graph.document import document
from workbench.views.graph.subjects import DiffSubject, ModelSubject, Subject
from workbench.views.graph.view import GraphView, Picture
from workbench.views.scene import Scene
from workbench.widgets.base import Widget
from workbench.widgets.pages.graphs import SavedGraph
from workbench.widgets.pages.saved import Saved
from workbench.widgets.sources import script, style

HEIGHT = 560
PREVIEW_WIDTH = 900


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
        blocks: what folds: by "names" (the modules), by "structure", "auto" for both, or "none".
        colour: "type", "time", "macs", "memory", "backend", or a number or word by node, tensor or module.
        profile: the source of times and of the plan. Without one, the model is run on an input of ones when needed.
        selected: the name of a source node, or a module's path.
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

    The browser has the whole graph, as `_document`, and selects, searches and folds by itself. Python keeps the same
    state, for the side panel and for static pictures.
    """

    _esm = script("graph.js")
    _css = style("copy.css", "panel.css", "graph.css")

    form = traitlets.Unicode().tag(sync=True)
    blocks = traitlets.Unicode().tag(sync=True)
    colour = traitlets.Unicode().tag(sync=True)
    tensor = traitlets.Unicode(None, allow_none=True)
    height = traitlets.Int(min=120).tag(sync=True)
    panel = traitlets.Dict().tag(sync=True)  # what the side panel says
    has_panel = traitlets.Bool(True).tag(sync=True)  # a parent may show it elsewhere

    _choices = traitlets.Dict().tag(sync=True)
    _document = traitlets.Bytes().tag(sync=True)
    _unfolded = traitlets.List(traitlets.Int()).tag(sync=True)  # the keys of blocks
    # The key of the item in focus. An input, an output or a copying step is no source node, so `selected` cannot say.
    _box = traitlets.Int(None, allow_none=True).tag(sync=True)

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
        self.subject = subject
        self._views = {(form, blocks): GraphView(subject, form, blocks)}
        self._view = self._views[form, blocks]
        self._drawn: tuple[object, Picture] | None = None  # the last picture, after what it is of
        super().__init__(form=form, blocks=blocks, colour=colour, height=height, has_panel=has_panel)
        self._publish(self._view, None)
        self.observe(self._on_choice, ["form", "blocks", "colour"])
        self.observe(self._on_unfolded, "_unfolded")
        self.observe(self._describe, "_box")
        self.selected = selected

    def scene(self) -> Scene:
        """The whole graph, folded as it is now."""
        return self._picture().scene(self._shown())

    def preview(self) -> Scene:
        return self.window(PREVIEW_WIDTH, min(self.height, self._picture().arrangement.height + 30))

    def for_page(self, *, with_panels: bool = False) -> Saved:
        """`with_panels`, it has the side panels even if it does not show them itself."""
        if not isinstance(self.subject, ModelSubject | DiffSubject):
            return super().for_page()
        graph = SavedGraph(self.subject, self.form, self.blocks, self.colour)
        graph.unfold(self._unfolded_keys())
        documents = graph.documents()
        panels = graph.panels() if with_panels or self.has_panel else []
        return Saved.of(
            self,
            documents,
            graph.foldings(),
            *panels,
            title=graph.title,
            fills_window=True,
            _choices=graph.choices,
            **documents.cases[self.form, self.blocks, self.colour],
            **graph.panel_at(self._box if self._focus() else None, self.selected),
        )

    def window(self, width: float, height: float) -> Scene:
        """The part around the selection, or else the top."""
        return self._picture().scene(self._shown(), (width, height))

    def unfold_all(self) -> None:
        """Show every node."""
        self._view.unfold_all()
        self._unfolded = self._unfolded_keys()

    def fold_all(self) -> None:
        """Show only the outermost blocks."""
        self._unfolded = []

    def colour_by(self, values: Mapping[str, object], title: str = "value") -> None:
        """Colour by a number (such as an error) or a word for each node, by its name, its result's or its module's."""
        if not isinstance(self.subject, ModelSubject):
            raise InputError("only a model's graph can be coloured by values")
        self.subject.add_colour(title, values)
        if self.colour == title:
            self._publish(self._view, self._focus())
        self.colour = title

    def drop_colour(self, title: str) -> None:
        """Take away a colouring that `colour_by` added."""
        if isinstance(self.subject, ModelSubject):
            self.subject.drop_colour(title)
        if self.colour in self.subject.colours:
            self._choices = self._choices | {"colour": [*self.subject.colours]}
        else:
            self.colour = self.subject.colours[0]

    def set_subject(self, subject: Subject) -> None:
        """Show the same model with other sizes or times, keeping what the user has chosen and unfolded."""
        if isinstance(subject, ModelSubject) and isinstance(self.subject, ModelSubject):
            subject.take_colours(self.subject)
        view = GraphView(subject, self.form, self.blocks)
        if len(view.items) == len(self._view.items):
            view.unfolded = _blocks(view, self._unfolded)
        self.subject, self._views = subject, {(self.form, self.blocks): view}
        self._publish(view, view.find(self.selected))

    def on_row(self, node: str | None, tensor: str | None) -> None:
        """Follow a link in the side panel."""
        if node is not None:
            self.selected = node
        self.tensor = tensor

    def set_state(self, sync_data: dict[str, Any]) -> None:
        super().set_state(sync_data)
        if "_box" in sync_data:  # after `selected`, whose observers may choose a tensor too
            box = self._focus()
            self.tensor = box.name if isinstance(box, Box) and box.kind in ("input", "output") else None

    def notify_change(self, change: Any) -> None:
        if change["name"] == "selected":
            with self.hold_sync():  # before the observers, which may take long
                if "_box" not in self._property_lock:  # or else the browser has found the box itself
                    self._find_selected()
                self._describe()
        super().notify_change(change)

    @traitlets.validate("selected")
    def _check_selected(self, proposal: Any) -> Any:
        return self.subject.check_node(proposal.value)

    def _find_selected(self) -> None:
        box = self._focus()
        names = box.nodes if isinstance(box, Box) else box.names if box else ()
        if self.selected not in names and (names or self.selected is not None):
            box = self._view.find(self.selected)
        if box and self._view.reveal(box):
            self._unfolded = self._unfolded_keys()
        self._box = self._view.keys[box] if box else None

    def _on_unfolded(self, _: object) -> None:
        self._view.unfolded = _blocks(self._view, self._unfolded)

    def _on_choice(self, change: Any) -> None:
        try:
            with self.working("Preparing the graph"):
                choice = self.form, self.blocks
                view = self._views[choice] = self._views.get(choice) or GraphView(self.subject, *choice)
                box = self._focus()
                if view is not self._view and (box := view.find(self.selected)):
                    view.reveal(box)
                self._publish(view, box)
        except Exception:
            self.unobserve(self._on_choice, change.name)
            setattr(self, change.name, change.old)
            self.observe(self._on_choice, change.name)
            raise

    @collector_paused()
    def _publish(self, view: GraphView, box: Item | None) -> None:
        """Send the browser a whole graph, with `box` in focus."""
        data = document(view, self.colour)
        self._view = view
        self._drawn = None
        with self.hold_sync():
            self._choices = {"form": [*self.subject.forms], "blocks": GROUPINGS, "colour": [*self.subject.colours]}
            self._document = data
            self._unfolded = self._unfolded_keys()
            self._box = view.keys[box] if box else None
            self._describe()

    def _describe(self, _: object = None) -> None:
        item = self._focus()
        self.panel = asdict(self.subject.panel(item if isinstance(item, Box) else None, self.selected))

    def _unfolded_keys(self) -> list[int]:
        return sorted(self._view.keys[block] for block in self._view.unfolded)

    def _focus(self) -> Item | None:
        items = self._view.items
        return items[self._box] if self._box is not None and self._box < len(items) else None

    def _shown(self) -> Item | None:
        box = self._focus()
        return box and self._view.shown_as(box)

    @collector_paused()
    def _picture(self) -> Picture:
        if self._drawn is None or self._drawn[0] != self._unfolded:
            self._drawn = self._unfolded, self._view.picture(self.colour)
        return self._drawn[1]


def _blocks(view: GraphView, keys: Sequence[int]) -> set[Block]:
    """The browser may send keys of a graph that has just been replaced, so any that are no block's are dropped."""
    return {item for key in keys if key < len(view.items) and isinstance(item := view.items[key], Block)}
