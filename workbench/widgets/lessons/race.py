"""The result of a race."""

import traitlets

from workbench.analysis.benchmark.race import Race
from workbench.views.lessons.race import race_scene
from workbench.views.scene import Scene
from workbench.views.svg import to_svg
from workbench.widgets.redrawn import RedrawnWidget
from workbench.widgets.sources import script, style


class RaceWidget(RedrawnWidget):
    _esm = script("race.js")
    _css = style("redrawn.css")

    _svg = traitlets.Unicode().tag(sync=True)

    def __init__(self, race: Race) -> None:
        super().__init__()
        with self.changing():
            self.race = race

    def redraw(self) -> None:
        self._svg = to_svg(self.scene(), None)

    def scene(self) -> Scene:
        return race_scene(self.race, self._width)
