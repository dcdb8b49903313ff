"""A session bound to the caller's buffers."""

from collections.abc import Iterable, Sequence

from workbench.errors import BindingError
from workbench.runtime.binding import Bound
from workbench.runtime.buffers import SessionBuffer
from workbench.runtime.execute import Execution
from workbench.runtime.outputs import Outputs
from workbench.runtime.profile import Profile
from workbench.runtime.runner import Runner


class Call:
    """Runs on the buffers that were given to `session.bind`, with whatever they hold at the time.

    It keeps them alive, and nothing touches them once it is gone. To use other buffers, bind again.
    """

    def __init__(
        self,
        execution: Execution,
        inputs: Sequence[Bound],
        outputs: Sequence[Bound],
        runner: Runner,
    ) -> None:
        self._execution: Execution | None = execution
        self._runner = runner
        bound = [*inputs, *outputs]
        self._buffers = [each.given for each in bound if isinstance(each.given, SessionBuffer)]
        self._places = [(each, locate, locate()) for each in bound if (locate := each.locator()) is not None]
        self._outputs = Outputs(
            execution.plan.graph.output_names,
            [each.result for each in outputs],
            runner.planner.source.signature.outputs,
        )

    def run(self) -> Outputs:
        """Fill the output buffers, and return them: host memory as arrays, and any other buffer as it was given."""
        return self._runner.turns.take(self._run)

    def profile(self, runs: int = 10, *, counters: Iterable[str] = ()) -> Profile:
        """As `session.profile`. Each copied input or output is a "copy" event, and each output in place a "sync"."""
        return self._runner.turns.take(lambda: self._runner.profile(self._ready(), runs, counters))

    def __repr__(self) -> str:
        return f"<Call that writes {self._outputs}>" if self._execution else "<Call of a closed session>"

    def _run(self) -> Outputs:
        self._runner.execute(self._ready())
        return self._outputs

    def _ready(self) -> Execution:
        assert self._execution is not None, "a closed session gives no turn"
        for buffer in self._buffers:
            if buffer.mapped:
                raise BindingError(f"the buffer for {buffer.name!r} is mapped; leave its `with` block before running")
        for bound, locate, place in self._places:
            if locate() != place:
                raise BindingError(f"{bound} was resized or moved after it was bound; bind it again")
        return self._execution

    def _release(self) -> None:
        self._execution = None
        self._buffers = []
        self._places = []
        self._outputs = Outputs((), [])
