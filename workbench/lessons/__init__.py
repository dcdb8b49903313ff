"""What the lessons use besides the workbench itself. All of it works on your own models, and in your own lessons.

| To | Use |
|---|---|
| move something by hand | `play`, `convolution`, `receptive_field`, `passes` |
| time some functions | `race` |
| set an exercise | `check`, and `sabotage` for a fault to find |
| do without the network | `fetch` |
"""

from workbench.analysis.benchmark.race import race
from workbench.lessons.checking import check
from workbench.lessons.models import fetch, sabotage
from workbench.widgets.lessons.passes import passes
from workbench.widgets.lessons.play import play
from workbench.widgets.lessons.pointing import convolution, receptive_field

__all__ = ["check", "convolution", "fetch", "passes", "play", "race", "receptive_field", "sabotage"]


def __dir__() -> list[str]:
    return __all__
