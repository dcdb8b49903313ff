"""Sliders over a function whose result is a view. ipywidgets' `interact` would leave no picture in a saved notebook."""

from collections.abc import Callable, Iterable
from inspect import signature
from numbers import Real
from typing import Any

import traitlets
from anywidget import WidgetTrait

from workbench.errors import InputError, check_choice
from workbench.views.chart import MARGIN
from workbench.views.scene import Scene, Text, column
from workbench.views.text import wrap
from workbench.widgets.base import Widget
from workbench.widgets.show import show
from workbench.widgets.sources import script, style


def play(function: Callable[..., object], /, **choices: Iterable[object]) -> "PlayWidget":
    """Call `function` again whenever a control moves, and show what it returns.

        wb.lessons.play(lambda noise=25: pipeline(wb.samples.photo(noise)), noise=range(0, 101, 5))

    Each keyword names a parameter and lists its values: numbers get a slider, and anything else a menu. A control
    starts at its parameter's default, or at its first value. The function returns a text, a new widget or what
    `wb.show` takes; or a text and one of those.
    """
    return PlayWidget(function, {name: _listed(name, values) for name, values in choices.items()})


class PlayWidget(Widget):
    """`words` and `result` are what the function last returned, for `values`. `set` moves the controls."""

    _esm = script("play.js")
    _css = style("redrawn.css", "play.css")

    words = traitlets.Unicode().tag(sync=True)
    result = WidgetTrait().tag(sync=True)
    _controls = traitlets.List(traitlets.Dict()).tag(sync=True)
    _chosen = traitlets.Dict().tag(sync=True)

    def __init__(self, function: Callable[..., object], choices: dict[str, list[object]]) -> None:
        try:
            signature(function).bind(**choices)
        except TypeError as problem:
            raise InputError(f"each control must name a parameter of the function: {problem}") from problem
        super().__init__()
        self._function = function
        self._choices = choices
        self._controls = [
            {"name": name, "labels": list(map(_label, values)), "slides": all(map(_is_number, values))}
            for name, values in choices.items()
        ]
        defaults = {name: parameter.default for name, parameter in signature(function).parameters.items()}
        self._chosen = {
            name: values.index(defaults[name]) if defaults.get(name) in values else 0
            for name, values in choices.items()
        }
        self._run()
        self.observe(self._run, "_chosen")

    @property
    def values(self) -> dict[str, object]:
        return {name: self._choices[name][at] for name, at in self._chosen.items()}

    def set(self, **values: object) -> None:
        """Move controls to some of their values."""
        for name, value in values.items():
            check_choice("a control's name", name, list(self._choices))
            if value not in self._choices[name]:
                raise InputError(f"{value!r} is not among the values of {name}")
        self._chosen = self._chosen | {name: self._choices[name].index(value) for name, value in values.items()}

    def scene(self) -> Scene:
        return self._headed(self.result and self.result.scene())

    def preview(self) -> Scene:
        return self._headed(self.result and self.result.preview())

    def _headed(self, result: Scene | None) -> Scene:
        width = result.width if result else 900
        settings = "     ".join(f"{name.replace('_', ' ')}: {_label(value)}" for name, value in self.values.items())
        lines = [settings, *(part for line in self.words.splitlines() for part in wrap(line, width - 2 * MARGIN, 13))]
        marks = [Text(MARGIN, 18 + 20 * at, line, size=13, bold=not at) for at, line in enumerate(lines)]
        return column([Scene(width, 12 + 20 * len(lines), marks), *filter(None, [result])])

    def _run(self, _: object = None) -> None:
        with self.working("Working"):
            returned = self._function(**self.values)
            parts: Any = returned if isinstance(returned, tuple) else (returned,)
            things = [part for part in parts if not isinstance(part, str)]
            if len(things) > 1 or returned is None:
                raise InputError("the function must return a text, something to show, or a text and something to show")
            old = self.result
            new = next((each if isinstance(each, Widget) else show(each) for each in things), None)
        with self.hold_sync():
            self.words = "\n".join(part for part in parts if isinstance(part, str))
            self.result = new
        if old is not None and old is not new:
            old.close()


def _listed(name: str, values: Iterable[object]) -> list[object]:
    if isinstance(values, str) or not isinstance(values, Iterable) or not (listed := list(values)):
        raise InputError(f"{name} needs a list of values, such as range(0, 101, 5), not {values!r}")
    return listed


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _label(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)
