"""What Python would answer to the reader of a saved graph: its other forms and colours, and every side panel."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import product
from typing import Any

from workbench.views.graph.blocks import GROUPINGS
from workbench.views.graph.diagram import Block, Box, Item
from workbench.views.graph.document import document
from workbench.views.graph.subjects import DiffSubject, ModelSubject, Subject
from workbench.views.graph.view import GraphView
from workbench.views.graph.written import Written
from workbench.widgets.pages.privacy import public_diff, public_model
from workbench.widgets.pages.saved import Answers

MOST_ITEMS = 40_000  # boxes and blocks, in all of a page's graphs together. A larger model is offered fewer choices.


class PublicSubject(ModelSubject):
    """Another's model without its weights. It offers only what needs no compiling or running."""

    def __init__(self, subject: ModelSubject) -> None:
        vars(self).update(vars(subject))
        self.written = Written(public_model(subject.written.model))
        self.written.stored = subject.written.stored  # only their types, which the blanked attributes no longer tell
        trial = self._trial
        lacking = {
            "time": trial.known_profile is None,
            "backend": trial.known_plan is None,
            "macs": bool(trial.open_inputs),
            "memory": bool(trial.open_inputs),
        }
        self.colours = [colour for colour in subject.colours if not lacking.get(colour)]
        self.forms = ("written",) if trial.known_plan is None else subject.forms


class SavedGraph:
    """A graph in its `form`, `blocks` and `colour`, and in as many others as are worth their size."""

    def __init__(self, subject: ModelSubject | DiffSubject, form: str, blocks: str, colour: str) -> None:
        if isinstance(subject, ModelSubject):
            self.subject: Subject = PublicSubject(subject)
            sides = [subject.written]
        else:
            self.subject = DiffSubject(public_diff(subject.diff))
            sides = [*subject.sides]
        self.title = " and ".join(side.model.name for side in sides)
        self.names = list(dict.fromkeys(name for side in sides for name in (*side.nodes, *side.modules.types)))
        self._first = GraphView(self.subject, form, blocks)
        self.views = {(form, blocks): self._first}
        self.choices = {"form": [form], "blocks": [blocks], "colour": [colour]}
        room = MOST_ITEMS // max(len(self._first.items), 1)
        for name, values in (("colour", self.subject.colours), ("form", self.subject.forms), ("blocks", GROUPINGS)):
            wider = self.choices | {name: list(values)}
            if len(list(product(*wider.values()))) <= room:
                self.choices = wider
        for choice in product(self.choices["form"], self.choices["blocks"]):
            self.views[choice] = self.views.get(choice) or GraphView(self.subject, *choice)
        self._panels: dict[object, dict[str, Any]] = {}

    def unfold(self, keys: Sequence[int]) -> None:
        """Have just these blocks unfolded in the graph that shows first."""
        self._first.unfolded = {item for key in keys if isinstance(item := self._first.items[key], Block)}

    def panel_at(self, key: int | None, name: str | None) -> dict[str, Any]:
        """In the graph that shows first."""
        return self._panel(None if key is None else self._first.items[key], name)

    def documents(self) -> Answers:
        cases = {
            (*choice, colour): {"_document": json.loads(document(view, colour))}
            for choice, view in self.views.items()
            for colour in self.choices["colour"]
        }
        return Answers(("form", "blocks", "colour"), cases)

    def foldings(self) -> Answers:
        """Another tree has other keys. The script finds the selection in it again."""
        cases = {
            choice: {"_unfolded": sorted(view.keys[block] for block in view.unfolded), "_box": None}
            for choice, view in self.views.items()
        }
        return Answers(("form", "blocks"), cases)

    def panels(self) -> list[Answers]:
        """By name; and then by box, since some have no node and some share one."""
        forms = {form: view for (form, _), view in self.views.items()}
        by_name = {
            (form, name): self._panel(view.find(name), name) for form, view in forms.items() for name in self.names
        }
        by_box = dict(self._panels_by_box())
        return [Answers(("form", "selected"), by_name), Answers(("form", "blocks", "_box", "selected"), by_box)]

    def _panels_by_box(self) -> Iterator[tuple[tuple[Any, ...], Mapping[str, Any]]]:
        for choice, view in self.views.items():
            yield (*choice, None, None), self._panel(None, None)
            for box in view.root.boxes:
                name = next(iter(box.nodes), None)
                yield (*choice, view.keys[box], name), self._panel(box, name)

    def _panel(self, item: Item | None, name: str | None) -> dict[str, Any]:
        box = item if isinstance(item, Box) else None
        key = box and (box.step or box), name
        if key not in self._panels:
            self._panels[key] = {"panel": asdict(self.subject.panel(box, name))}
        return self._panels[key]
