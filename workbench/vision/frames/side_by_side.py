"""Running several frames at once, each on its own share of a session's threads.

The threads of one run wait for each other after every step, so they all stall whenever the stream's reader takes a core
from one of them. Separate runs never wait for each other.
"""

from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import TYPE_CHECKING

from workbench.runtime.others import OURS
from workbench.tensors.types import Array
from workbench.vision.frames.frame import naming

if TYPE_CHECKING:
    from workbench.vision.pipeline import Pipeline, Prepared

MOST_SESSIONS = 4  # they share the weights, but each has its own arena


def sessions_for(pipeline: "Pipeline") -> int:
    """Into how many sessions the pipeline's threads divide. Another runtime, or a GPU, keeps its one."""
    session = pipeline.session
    if session.runtime != OURS or "cuda" in session.backends:
        return 1
    return max(count for count in range(1, MOST_SESSIONS + 1) if session.threads % count == 0)


class SideBySide:
    """Copies of a pipeline, each with a session and a thread to run it."""

    def __init__(self, pipeline: "Pipeline", count: int) -> None:
        options = {**pipeline.session.options, "threads": pipeline.session.threads // count}
        self.count = count
        self._copies = [pipeline.edit() for _ in range(count)]
        self._idle: SimpleQueue[Pipeline] = SimpleQueue()
        for copy in self._copies:
            copy.session = pipeline.model.compile(**options)
            self._idle.put(copy)
        self._threads = ThreadPoolExecutor(count, "workbench-stream-beside")

    def start(self, prepared: "Prepared") -> Future[dict[str, Array]]:
        return self._threads.submit(self._run, prepared)

    def close(self) -> None:
        """Wait for the frames that are running, and free the sessions."""
        self._threads.shutdown(cancel_futures=True)
        for copy in self._copies:
            copy.session.close()

    def _run(self, prepared: "Prepared") -> dict[str, Array]:
        pipeline = self._idle.get()
        try:
            with naming(prepared.frame):
                return pipeline.run(prepared)
        finally:
            self._idle.put(pipeline)
