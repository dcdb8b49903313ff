"""A pipeline over many pictures. Its three stages work at the same time, on neighbouring frames.

One thread reads and preprocesses, and another runs the session. The caller's own thread decodes the outputs and takes
items from the source, so the user's code, be it a generator or a `decode` function, never runs on any other. The
later frames of a video run side by side.
"""

import warnings
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain
from queue import SimpleQueue
from typing import TYPE_CHECKING, NamedTuple, Self

from workbench.display import Displayable
from workbench.errors import InputError, UnsupportedError, WorkbenchError
from workbench.tensors.types import Array
from workbench.vision.frames.ahead import Ahead
from workbench.vision.frames.frame import Clip, Frame, naming
from workbench.vision.frames.side_by_side import SideBySide, sessions_for
from workbench.vision.frames.sources import Items, Source, items_of
from workbench.vision.results import Prediction

if TYPE_CHECKING:
    from workbench.vision.pipeline import Pipeline, Prepared

FRAMES_AHEAD = 2  # that wait after each stage, to even out frames that take longer
FRAMES_ALONE = 16  # of a video, before it is worth making more sessions for it
CLIPS_AHEAD = 4  # taken from the source and not yet finished: one for each stage, and one to spare


class _Ran(NamedTuple):
    prepared: "Prepared"
    outputs: dict[str, Array]


class _ClipEnd(NamedTuple):
    problem: WorkbenchError | None = None


def _warn(problem: str) -> None:
    warnings.warn(f"{problem}. The stream goes on without it", stacklevel=5)


class Stream(Displayable):
    """An iterator of predictions, from `Pipeline.stream`. `problems` names the files that it has skipped, and why.

    Its threads start with the first prediction. They end with the last, with an error, with `close()` or a `with`
    block, or when nothing refers to the stream any more, as after `break`.
    """

    def __init__(self, pipeline: "Pipeline", source: Source | Items, report: Callable[[str], object] = _warn) -> None:
        self.pipeline = pipeline
        self.items = source if isinstance(source, Items) else items_of(source)
        problems: list[str] = []
        self.problems = problems

        def skip(problem: str) -> None:  # it must not refer to the stream, which `break` would then not free
            problems.append(problem)
            report(problem)

        self._predictions = _predictions(pipeline, self.items, skip)
        weakref.finalize(self, self._predictions.close)  # also when Python exits

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Prediction:
        return next(self._predictions)

    def close(self) -> None:
        """End the threads and close the file. It waits for the frame that the model is running."""
        self._predictions.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Stream of predictions by {self.pipeline.model.name!r}>"


def _predictions(
    pipeline: "Pipeline", items: Items, skip: Callable[[str], object]
) -> Generator[Prediction, None, None]:
    for note in items.notes:
        skip(note)
    first_problem = None
    has_results = False
    with closing(_results(pipeline, items.clips())) as results:
        for result in results:
            if isinstance(result, _Ran):
                with naming(result.prepared.frame):
                    prediction = pipeline.decode(*result)
                has_results = True
                yield prediction
            elif result.problem and items.is_single:
                raise result.problem
            elif result.problem:
                first_problem = first_problem or result.problem
                skip(str(result.problem))
    if first_problem and not has_results:
        raise type(first_problem)(f"no picture could be read. The first: {first_problem}") from first_problem


def _results(pipeline: "Pipeline", clips: Iterator[Clip]) -> Generator[_Ran | _ClipEnd, None, None]:
    """Starts the threads, keeps them supplied with clips, and ends them."""
    inbox = SimpleQueue[Clip | None]()
    with ExitStack() as ending:  # in reverse: both are told to stop before either is waited for
        joining = ending.enter_context(ExitStack())
        ending.callback(inbox.put, None)
        prepared = Ahead(_read(pipeline, iter(inbox.get, None)), FRAMES_AHEAD, "workbench-stream-read")
        joining.callback(prepared.join)
        ending.callback(prepared.stop)
        results = Ahead(_run(pipeline, prepared), FRAMES_AHEAD, "workbench-stream-run")
        joining.callback(results.join)
        ending.callback(results.stop)

        under_way = 0
        source_problem = None
        has_more = True
        while has_more or under_way:
            if has_more and under_way < CLIPS_AHEAD:
                try:
                    inbox.put(next(clips))
                    under_way += 1
                except StopIteration:
                    has_more = False
                except Exception as problem:  # the results of the items before it come first
                    source_problem = problem
                    has_more = False
                if not results.is_ready:
                    continue
            result = next(results)
            if isinstance(result, _ClipEnd):
                under_way -= 1
            yield result
        if source_problem:
            raise source_problem


def _read(pipeline: "Pipeline", clips: Iterable[Clip]) -> Generator["Prepared | _ClipEnd", None, None]:
    for clip in clips:
        try:
            with closing(clip.frames()) as frames:
                for frame, pixels in frames:
                    yield prepare(pipeline, frame, pixels)
        except (InputError, UnsupportedError) as problem:
            yield _ClipEnd(problem)
        else:
            yield _ClipEnd()


def _run(pipeline: "Pipeline", steps: Iterable["Prepared | _ClipEnd"]) -> Generator[_Ran | _ClipEnd, None, None]:
    refusal = None  # of a picture that the model cannot take, such as one that is too small
    steps = iter(steps)
    for step in steps:
        if _is_in_long_recording(step) and (count := sessions_for(pipeline)) > 1:
            with closing(SideBySide(pipeline, count)) as sessions:
                yield from _rest_of_clip(sessions, chain([step], steps))
        elif isinstance(step, _ClipEnd):
            yield _ClipEnd(refusal or step.problem)
            refusal = None
        else:
            try:
                with naming(step.frame):
                    outputs = pipeline.run(step)
            except InputError as problem:
                if step.frame and step.frame.time is not None:  # the other frames of a video have the same size
                    raise
                refusal = refusal or problem
            else:
                yield _Ran(step, outputs)


def _is_in_long_recording(step: "Prepared | _ClipEnd") -> bool:
    frame = None if isinstance(step, _ClipEnd) else step.frame
    return frame is not None and frame.time is not None and (frame.number or 0) >= FRAMES_ALONE


def _rest_of_clip(sessions: SideBySide, steps: Iterable["Prepared | _ClipEnd"]) -> Iterator[_Ran | _ClipEnd]:
    """In the frames' order. One more frame than there are sessions is under way, so that none of them is idle."""
    started: deque[tuple[Prepared, Future[dict[str, Array]]]] = deque()
    for step in steps:
        if isinstance(step, _ClipEnd):
            yield from (_Ran(prepared, outputs.result()) for prepared, outputs in started)
            yield step
            return
        started.append((step, sessions.start(step)))
        if len(started) > sessions.count:
            prepared, outputs = started.popleft()
            yield _Ran(prepared, outputs.result())


def prepare(pipeline: "Pipeline", frame: Frame, pixels: Array) -> "Prepared":
    """`pipeline.preprocess`, for a prediction that knows its frame."""
    with naming(frame):
        return replace(pipeline.preprocess(pixels), frame=frame)
