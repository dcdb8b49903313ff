"""A plan: the map of its arena over the table of its steps."""

from dataclasses import replace
from typing import Any

import traitlets

from workbench.graph.modules import Modules
from workbench.graph.names import whole_name
from workbench.runtime.plan import Plan
from workbench.views.plan import arena_scene, buffers_used, steps_table
from workbench.views.scene import Scene, column
from workbench.views.svg import to_svg
from workbench.views.table import table_scene
from workbench.widgets.pages.privacy import public_text
from workbench.widgets.pages.saved import WIDTH, Saved
from workbench.widgets.redrawn import RedrawnWidget
from workbench.widgets.sources import script, style
from workbench.widgets.table import table_state


class PlanWidget(RedrawnWidget):
    """Selecting a node marks its steps, and the buffers that they read and write."""

    _esm = script("plan.js")
    _css = style("redrawn.css", "copy.css", "table.css", "plan.css")

    order = traitlets.Unicode().tag(sync=True)
    _arena = traitlets.Unicode().tag(sync=True)
    _table = traitlets.Dict().tag(sync=True)
    _buffers = traitlets.Any().tag(sync=True)

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self.set_plan(plan)

    def set_plan(self, plan: Plan) -> None:
        with self.changing():
            self.plan, self.table = plan, steps_table(plan)
            self._table = table_state(self.table)
            self._buffers = buffers_used(plan)

    @traitlets.validate("selected")
    def _name_in_full(self, proposal: Any) -> Any:
        name = proposal.value and whole_name(proposal.value, self.plan.fates)
        modules = Modules(self.plan.source)
        return modules.last_node(name).name if name and name not in self.plan.fates and name in modules else name

    def redraw(self) -> None:
        self._arena = to_svg(arena_scene(self.plan, self._width), None)  # the script marks the selection

    def for_page(self) -> Saved:
        source = replace(self.plan.source, name=public_text(self.plan.source.name))
        arena = to_svg(arena_scene(replace(self.plan, source=source), WIDTH), None)
        return Saved.of(self, title=source.name, _width=WIDTH, _arena=arena)

    def scene(self) -> Scene:
        arena = arena_scene(self.plan, self._width, self.selected)
        return column([arena, table_scene(self.table, self._width, self.order, self.selected)])
