"""The memory in which a plan's steps keep what passes between them."""

from workbench.limits import require_memory_for_input
from workbench.runtime.plan import Plan
from workbench.tensors.layout import aligned_empty, working_memory
from workbench.tensors.types import Array


class Arena:
    """One block that serves any plans that never run at the same time. It grows to suit the largest."""

    def __init__(self) -> None:
        self._block = aligned_empty(0)

    def block_for(self, plan: Plan) -> Array:
        if len(self._block) < plan.arena_bytes:
            self.clear()  # the old block and the new one need not fit together
            require_memory_for_input(plan.arena_bytes + plan.output_bytes)
            self._block = working_memory(plan.arena_bytes)
        return self._block

    def clear(self) -> None:
        self._block = aligned_empty(0)
