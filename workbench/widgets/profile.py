"""A profile, or two side by side: the timeline of a run, with the explanation, the tables and the roofline."""

from itertools import product
from typing import Any

import numpy as np
import traitlets

from workbench.errors import InputError
from workbench.graph.names import whole_name
from workbench.runtime.profile import Profile
from workbench.runtime.profile.tables import module_tree, module_trees, side_by_side
from workbench.runtime.table import Table
from workbench.views.chart import legend
from workbench.views.profile.lanes import COLOUR_BY, GEOMETRY, lanes_scene, run_shown, sides, timeline_of
from workbench.views.profile.overview import explanation_scene, overview_scene
from workbench.views.profile.roofline import roofline_scene
from workbench.views.scene import Scene, column
from workbench.views.svg import to_svg
from workbench.views.table import table_scene
from workbench.widgets.pages.privacy import public_profile
from workbench.widgets.pages.saved import WIDTH, Saved, recorded
from workbench.widgets.redrawn import Choice, RedrawnWidget
from workbench.widgets.sources import script, style
from workbench.widgets.table import table_state

TABS = ("summary", "nodes", "types", "modules", "roofline", None)
MOST_SAVED_STEPS = 3000  # in all runs together. Of a longer profile, a page has only the run on show.


class ProfileWidget(RedrawnWidget):
    """Every option is also a trait, to read, set or observe.

    Args:
        against: a second profile, to show on the same time axis and in the same tables.
        run: the run to show; by default, that with the median time.
        window: the stretch of the run to show, as (start, end) in nanoseconds; by default, all of it.
        colour: "kernel", "type" or "backend".
        tab: what is under the timeline: "summary", "nodes", "types", "modules", "roofline" or None.
        timeline: False leaves only the tab.
    """

    _esm = script("profile.js")
    _css = style("redrawn.css", "copy.css", "table.css", "profile.css")
    controls = ("run", "colour", "tab")

    run = traitlets.Int(None, allow_none=True).tag(sync=True)
    window = traitlets.Any(None).tag(sync=True)
    colour = Choice(list(COLOUR_BY), "kernel").tag(sync=True)
    tab = Choice(list(TABS), "summary", allow_none=True).tag(sync=True)
    timeline = traitlets.Bool(True).tag(sync=True)
    order = traitlets.Unicode().tag(sync=True)
    _lanes = traitlets.Dict().tag(sync=True)
    _overview = traitlets.Unicode().tag(sync=True)
    _summary = traitlets.List(traitlets.List(traitlets.Unicode())).tag(sync=True)
    _table = traitlets.Dict().tag(sync=True)
    _roofline = traitlets.Unicode().tag(sync=True)
    _is_strip = traitlets.Bool(False).tag(sync=True)

    def __init__(
        self,
        profile: Profile,
        *,
        against: Profile | None = None,
        run: int | None = None,
        window: tuple[float, float] | None = None,
        colour: str = "kernel",
        tab: str | None = "summary",
        timeline: bool = True,
    ) -> None:
        super().__init__()
        with self.changing():
            self._take(profile, against)
            self.run = run
            self.window = window
            self.colour = colour
            self.tab = tab
            self.timeline = timeline

    def set_profile(self, profile: Profile, against: Profile | None = None) -> None:
        """Show another profile, whole. The selection and the tab stay."""
        with self.changing():
            self._take(profile, against)
            self.run = self.window = None

    def _take(self, profile: Profile, against: Profile | None) -> None:
        if not isinstance(against, Profile | None):
            raise InputError(f"against must be a second profile, not a {type(against).__name__}")
        self.profiles = [profile] if against is None else [profile, against]
        self._nodes = {name for each in self.profiles for name in (*each.outline.op_types, *each.outline.module_types)}
        self._lanes_for: object = None
        self._tab_for: object = None

    @traitlets.validate("selected")
    def _name_in_full(self, proposal: Any) -> Any:
        return proposal.value and whole_name(proposal.value, self._nodes)

    @traitlets.validate("run")
    def _check_run(self, proposal: dict[str, Any]) -> Any:
        run = proposal["value"]
        count = max(len(profile.runs) for profile in self.profiles)
        if run is not None and run not in range(count):
            raise InputError(f"there is no run {run}; the runs are numbered from 0 to {count - 1}")
        return run

    @traitlets.validate("window")
    def _check_window(self, proposal: dict[str, Any]) -> list[float] | None:
        match proposal["value"]:
            case None:
                return None
            case [start, end] if -np.inf < start < end < np.inf:
                return [float(start), float(end)]
        raise InputError(f"window must be (start, end) in nanoseconds, or None, not {proposal['value']!r}")

    def redraw(self) -> None:
        if self._lanes_for != (self.run, self.colour):
            self._lanes_for = self.run, self.colour
            self._timeline = timeline = timeline_of(self.profiles, self.run, self.colour)
            lanes = [lane._asdict() | {"slices": np.array(lane.slices, "<f8").tobytes()} for lane in timeline.lanes]
            self._lanes = {
                **GEOMETRY._asdict(),
                "height": timeline.height,
                "lanes": lanes,
                "items": [i._asdict() for i in timeline.items],
                "end": timeline.end_ns,
                "legend": list(timeline.legend.items()),
            }
        self._overview = "" if self._is_strip else to_svg(self._overview_scene(), None)
        self._roofline = ""
        if self.tab == "roofline":  # with no selection, which the script marks
            self._roofline = to_svg(roofline_scene(self.profiles, self._width, None, self.colour, self._height), None)
        if self._tab_for != self.tab:
            self._tab_for = self.tab
            self.order = ""
            self._table = table_state(self._tab_table()) if self.tab in ("nodes", "types", "modules") else {}
            self._summary = [p.explain().splitlines() for p in self.profiles] if self.tab == "summary" else []

    def scene(self) -> Scene:
        lanes = lanes_scene(self._timeline, self._width, self.window, self.selected)
        above = [self._overview_scene(), lanes, legend(self._timeline.legend, self._width)]
        return column([*above * self.timeline, self._tab_scene()])

    def for_page(self, width: int = WIDTH) -> Saved:
        first, *others = map(public_profile, self.profiles)
        twin = ProfileStrip(first) if self._is_strip else ProfileWidget(first, against=next(iter(others), None))
        with twin.changing():
            twin._width = width
            for name in (*self.controls, "window", "timeline"):
                setattr(twin, name, getattr(self, name))
        count = max(len(profile.runs) for profile in self.profiles)
        steps = sum(len(profile.steps) for profile in self.profiles)
        drawn = ["_lanes", "_overview"]
        twin.tab = None
        if self._is_strip or count * steps > MOST_SAVED_STEPS:
            lanes = recorded(twin, ["colour"], product(COLOUR_BY), drawn)
        else:
            lanes = recorded(twin, ["run", "colour"], product([None, *range(count)], COLOUR_BY), drawn)
        tabs = recorded(twin, ["tab"], product(TABS), ["_table", "_summary", "_roofline", "order"])
        rooflines = recorded(twin, ["tab", "colour"], product(["roofline"], COLOUR_BY), ["_roofline"])
        twin.tab = self.tab
        return Saved.of(twin, lanes, tabs, rooflines, title=first.name, selected=self.selected, order=self.order)

    def _overview_scene(self) -> Scene:
        pairs = zip(self.profiles, sides(self.profiles), strict=True)
        return column([overview_scene(p, self._width, run_shown(p, self.run), side) for p, side in pairs])

    def _tab_scene(self) -> Scene:
        match self.tab:
            case "summary":
                return column([explanation_scene(profile, self._width) for profile in self.profiles])
            case "roofline":
                return roofline_scene(self.profiles, self._width, self.selected, self.colour)
            case "nodes" | "types" | "modules":
                return table_scene(self._tab_table(), self._width, self.order, self.selected)
        return Scene(self._width, 0, [])

    def _tab_table(self) -> Table:
        first, *others = self.profiles
        if self.tab == "modules":
            return module_trees(first, others[0]) if others else module_tree(first)
        if others:
            return side_by_side(first, others[0], types=self.tab == "types")
        return first.by_type() if self.tab == "types" else first.by_node()


class ProfileStrip(ProfileWidget):
    """A profile in a low pane: one toolbar, over either the lanes or a tab."""

    _is_strip = traitlets.Bool(True).tag(sync=True)

    def __init__(self, profile: Profile) -> None:
        super().__init__(profile, tab=None)

    def scene(self) -> Scene:
        if self.tab is not None:
            return self._tab_scene()
        lanes = lanes_scene(self._timeline, self._width, self.window, self.selected)
        return column([lanes, legend(self._timeline.legend, self._width)])
