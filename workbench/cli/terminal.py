"""Printing. Names and labels come from other people's files, so nothing here is read as markup or as an escape."""

from collections.abc import Iterable

from rich.console import Console
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from workbench.wording import printable_lines


def say(text: str, style: str = "") -> None:
    """Print a result. Its lines are never wrapped, so that another program can read them."""
    Console().print(_plain(text, style), soft_wrap=True)


def complain(kind: str, message: str) -> None:
    """Print an "error" or a "note" to standard error."""
    heading = (f"{kind}: ", "bold red" if kind == "error" else "yellow")
    Console(stderr=True).print(Text.assemble(heading, _plain(message)), soft_wrap=True)


def section(title: str, rows: Iterable[tuple[str, str]], style: str = "bold") -> None:
    """Print a heading, and names with their values under it, if there are any."""
    table = Table.grid(Column(overflow="fold"), Column(overflow="fold"), padding=(0, 2))
    for row in rows:
        table.add_row(*map(_plain, row))
    if table.row_count:
        say(f"\n{title}", style)
        Console().print(Padding.indent(table, 2))


def _plain(text: str, style: str = "") -> Text:
    return Text(printable_lines(text), style)
