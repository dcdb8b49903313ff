"""A model's plan and timings, for a viewer who gave no inputs."""

from functools import cached_property

import numpy as np

from workbench.errors import InputError
from workbench.model import Model
from workbench.runtime.plan import Plan
from workbench.runtime.profile import Profile
from workbench.runtime.session import Session

_RUNS = 5


class Trial:
    """The model is compiled, and timed on made-up inputs, only when that is asked for and no `profile` is given.

    `known_plan` and `known_profile` are None until then.
    """

    def __init__(self, model: Model, profile: Profile | None = None) -> None:
        self.model = model
        self.known_profile = profile
        self.known_plan = profile.plan if profile else None

    def plan(self) -> Plan:
        self.known_plan = self.known_plan or self._session.plan
        return self.known_plan

    def profile(self) -> Profile:
        if self.known_profile is None:
            session = self._session
            feeds = {x.name: np.ones(x.sizes, x.dtype) for x in self.model.graph.inputs}
            self.known_profile = session.profile(feeds, runs=_RUNS)
            self.known_plan = self.known_profile.plan
        return self.known_profile

    @cached_property
    def open_inputs(self) -> list[str]:
        return [str(info) for info in self.model.inputs if info.shape is None or None in info.shape]

    @cached_property
    def _session(self) -> Session:
        self.check_sizes("make a plan")
        return self.model.compile()

    def check_sizes(self, purpose: str) -> None:
        if self.open_inputs:
            raise InputError(
                f"cannot {purpose} while the sizes of {', '.join(self.open_inputs)} are open; "
                "pass shapes={name: shape} to wb.show, or use wb.explore(model, image)"
            )
