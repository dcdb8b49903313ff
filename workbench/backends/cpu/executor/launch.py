"""What a cpu step runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from workbench.backends.cpu.jit.params import BoundKernel
from workbench.backends.cpu.kernels.scheduler import Command, command_list
from workbench.tensors.types import Array


@dataclass
class Launch:
    """Call `kernel(task, scratch)` for each task, in any order and on any thread.

    A kernel that checks its data sets `fault[0]`, and leaves the numbers for `complaint` after it.
    """

    kernel: BoundKernel
    tasks: int
    scratch_bytes: int = 0
    fault: Array | None = None
    complaint: str = ""
    command: Command = field(init=False)

    def __post_init__(self) -> None:
        self.command = Command(kernel=self.kernel, tasks=self.tasks)


def together(launches: Sequence[Launch]) -> Launch:
    """Launches that do not depend on each other, as one."""
    if len(launches) == 1:
        return launches[0]
    kernel = command_list(commands=[launch.command for launch in launches])
    return Launch(kernel, sum(each.tasks for each in launches), max(each.scratch_bytes for each in launches))
