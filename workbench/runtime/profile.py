"""Where the time of some runs went."""

from dataclasses import dataclass
from statistics import median

from workbench.backends.base import Step
from workbench.display import Displayable
from workbench.runtime.plan import Plan
from workbench.runtime.recorder import Event


@dataclass(frozen=True, eq=False, repr=False)
class Profile(Displayable):
    """The `events` of several runs of one plan. Loading and compiling are not among them."""

    plan: Plan
    events: tuple[Event, ...]
    threads: int
    load_ns: int

    @property
    def run_ns(self) -> list[int]:
        """The wall time of each run."""
        return [event.duration_ns for event in self.events if event.kind == "run"]

    def step_ns(self) -> dict[Step, list[int]]:
        """The time of each step in each run."""
        times: dict[Step, list[int]] = {step: [] for step in self.plan.steps}
        for event in self.events:
            if event.kind == "kernel" and event.step is not None:
                times[event.step].append(event.duration_ns)
        return times

    def __repr__(self) -> str:
        runs = self.run_ns
        return f"<Profile of {self.plan.source.name}: {len(runs)} runs, median {median(runs) / 1e6:.3g} ms>"
