"""A table that sorts at a click. Other widgets show one with `table_state` and static/table.js."""

import math
import sys
from typing import Any

import traitlets

from workbench.graph.names import whole_name
from workbench.runtime.table import Column, Row, Table, selecting
from workbench.views.scene import Scene
from workbench.views.table import column_widths, sorted_rows, table_scene
from workbench.widgets.base import Widget
from workbench.widgets.pages.privacy import public_text
from workbench.widgets.pages.saved import Saved
from workbench.widgets.sources import script, style

LEAST_SAVED_WIDTH = 700


def table_state(table: Table) -> dict[str, Any]:
    cells = [table.cells(row) for row in table]
    total = table.cells(table.total) if table.total else None
    widths = column_widths(table, [*cells, *filter(None, [total])])
    return {
        "columns": [
            {"key": column.key, "title": column.title, "numeric": column.unit != "text", "width": width}
            for column, width in zip(table.columns, widths, strict=True)
        ],
        "rows": [
            [texts, [_value(row, column) for column in table.columns], selecting(row)]
            for row, texts in zip(table, cells, strict=True)
        ],
        "total": total,
    }


def _value(row: Row, column: Column) -> Any:
    """Words sort by their text, so only numbers are sent twice, as far as JSON can hold them."""
    value = None if column.unit == "text" else row.get(column.key)
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else math.copysign(sys.float_info.max, value)
    return value


class TableWidget(Widget):
    """`order` is the key of the column to sort by, with "-" in front for the largest first."""

    _esm = script("table_widget.js")
    _css = style("copy.css", "table.css")

    order = traitlets.Unicode().tag(sync=True)
    _table = traitlets.Dict().tag(sync=True)

    def __init__(self, table: Table, *, order: str = "") -> None:
        sorted_rows(table, order)  # refuses a column that is not there
        super().__init__(order=order, _table=table_state(table))
        self.table = table

    @traitlets.validate("selected")
    def _name_in_full(self, proposal: Any) -> Any:
        return proposal.value and whole_name(proposal.value, {n for row in self.table for n in selecting(row)})

    def scene(self) -> Scene:
        return self._scene(len(self.table))

    def preview(self) -> Scene:
        return self._scene(16)

    def for_page(self) -> Saved:
        """A row that is about no node may be about a file."""
        rows = [
            [texts if nodes else list(map(public_text, texts)), values, nodes]
            for texts, values, nodes in self._table["rows"]
        ]
        width = max(self._full_width, LEAST_SAVED_WIDTH)
        return Saved.of(self, title=self.table.title, _table=self._table | {"rows": rows}, _width=width)

    @property
    def _full_width(self) -> int:
        return math.ceil(sum(column["width"] for column in self._table["columns"])) + 12

    def _scene(self, rows: int) -> Scene:
        return table_scene(self.table, self._full_width, self.order, self.selected, rows)
