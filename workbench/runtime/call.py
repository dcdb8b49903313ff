"""A session bound to the caller's buffers."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from workbench.errors import BindingError, WorkbenchError
from workbench.runtime.buffers import SessionBuffer
from workbench.runtime.execute import Execution
from workbench.runtime.outputs import Outputs
from workbench.runtime.profile import Profile


class Call:
    """Runs on the buffers that were given to `session.bind`, with whatever they hold at the time.

    It keeps them alive, and nothing touches them once it is gone. To use other buffers, bind again.
    """

    def __init__(
        self,
        execution: Execution,
        buffers: Sequence[SessionBuffer],
        results: list[Any],
        lock: AbstractContextManager[Any],
        profile: Callable[[Execution, int, Iterable[str]], Profile],
    ) -> None:
        self._execution: Execution | None = execution
        self._buffers, self._lock, self._profile = buffers, lock, profile
        self._outputs = Outputs(execution.plan.graph.output_names, results)

    def run(self) -> Outputs:
        """Fill the output buffers, and return them: host memory as arrays, and any other buffer as it was given."""
        with self._lock:
            self._ready().run()
            return self._outputs

    def profile(self, runs: int = 10, *, counters: Iterable[str] = ()) -> Profile:
        """As `session.profile`. Each copied input or output is a "copy" event, and each output in place a "sync"."""
        with self._lock:
            return self._profile(self._ready(), runs, counters)

    def __repr__(self) -> str:
        return f"<Call that writes {self._outputs}>" if self._execution else "<Call of a closed session>"

    def _ready(self) -> Execution:
        if self._execution is None:
            raise WorkbenchError("this call's session is closed; compile and bind again")
        for buffer in self._buffers:
            if buffer.mapped:
                raise BindingError(f"the buffer for {buffer.name!r} is mapped; leave its `with` block before running")
        return self._execution

    def _release(self) -> None:
        self._execution, self._buffers, self._outputs = None, (), Outputs((), [])
