"""`progress_bar` is tqdm's bar, in a form that a saved notebook can show.

In a notebook tqdm would draw it with widgets, each of which reopens as "Error displaying widget".
"""

import sys
from html import escape
from io import StringIO
from typing import Any

from tqdm import tqdm


def say_after_bars(text: str) -> None:
    """Print a job's result where its bars were shown: in a notebook or a terminal, but not in a log."""
    if _in_notebook():
        print(text)
    elif sys.stderr is not None and sys.stderr.isatty():
        print(text, file=sys.stderr)


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return hasattr(ipython and ipython.get_ipython(), "kernel")


class progress_bar(tqdm):  # type: ignore[type-arg]
    """Takes tqdm's arguments. In a notebook it is a line of HTML that is updated in place."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._in_notebook = _in_notebook()
        self._output: Any = None
        if self._in_notebook:
            options |= {"file": StringIO(), "disable": bool(options.get("disable"))}
        super().__init__(*arguments, **options)

    def display(self, msg: str | None = None, pos: int | None = None) -> Any:
        """tqdm calls this to draw the bar, and with an empty `msg` to take it away."""
        if not self._in_notebook:
            return super().display(msg, pos)
        from IPython.display import display

        data = {"text/html": ""} if msg == "" else self._bundle()
        if self._output is None:
            self._output = display(data, raw=True, display_id=True)  # type: ignore[no-untyped-call]
        else:
            self._output.update(data, raw=True)
        return True

    def _bundle(self) -> dict[str, str]:
        state: dict[str, Any] = {**self.format_dict, "bar_format": "{l_bar}\n{r_bar}"}
        before, _, after = self.format_meter(**state).rpartition("\n")
        bar = f'<progress value="{self.n}" max="{self.total}"></progress>' if self.total else ""
        before = before.removesuffix("|")
        after = after.removeprefix("|")
        return {"text/plain": before + after, "text/html": f"{escape(before)} {bar} {escape(after)}"}
