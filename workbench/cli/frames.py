"""The part of `workbench run` for several pictures, a folder, a video or an animation."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from PIL import Image

from workbench.cli.terminal import complain, say
from workbench.errors import InputError
from workbench.tensors.types import Array
from workbench.vision.folders import expanded
from workbench.vision.frames.ffmpeg import pyav
from workbench.vision.frames.frame import Frame
from workbench.vision.frames.recording import ENDINGS, recording
from workbench.vision.frames.sources import Items, clip_of, is_video, items_of
from workbench.vision.frames.stream import Stream
from workbench.vision.pipeline import Pipeline
from workbench.vision.results import Picture, Prediction
from workbench.wording import plural
from workbench.writing import replacing

STILLS_A_SECOND = 2.0


def has_many_pictures(path: Path) -> bool:
    """Whether it is a folder, a video or a file of several frames."""
    with suppress(InputError, OSError, ValueError):  # reading it as one picture will tell
        return path.is_dir() or is_video(path) or (path.is_file() and clip_of(path).count() > 1)
    return False


def takes_many_pictures(output: str) -> bool:
    """Whether an output is plainly a folder or a video."""
    path = expanded(output)
    return output.endswith(("/", "\\")) or os.path.isdir(path) or path.suffix.lower() in ENDINGS  # noqa: PTH112


def refuse_an_input(output: str, inputs: Iterable[Path]) -> None:
    """Under any name, as through a link."""
    for file in inputs:
        is_same = False
        with suppress(OSError, ValueError):
            is_same = expanded(output).samefile(file)
        if is_same:
            raise InputError(f"{output!r} is also an input, and would be lost; write to another file")


def result_picture(prediction: Prediction) -> Array:
    """The picture that the model made, or else the one that it was given, with the result drawn on it."""
    return prediction.result if isinstance(prediction, Picture) else prediction.annotated()


def run_frames(
    make_pipeline: Callable[[], Pipeline], sources: Sequence[Path], outputs: Sequence[str], fps: float | None
) -> None:
    """Print each frame's result, and write the annotated frames. The model is loaded after the rest is checked."""
    if fps is not None and not 0.01 <= fps <= 1000:
        raise InputError(f"--fps must be from 0.01 to 1000, not {fps:g}")
    items = _items_of_several(sources) if sources[1:] else items_of(sources[0])
    if items.is_single and is_video(sources[0]):
        pyav()
    folders = [_output_folder(name, sources[0], items) for name in outputs if _names_a_folder(name)]
    videos = [_output_video(name, items) for name in outputs if not _names_a_folder(name)]
    with ExitStack() as stack:
        recorders = [stack.enter_context(recording(path)) for path in videos]
        stream = Stream(make_pipeline(), items, lambda problem: complain("note", f"skipped {problem}"))
        said: set[str] = set()
        for prediction in stack.enter_context(stream):
            frame = prediction.frame or Frame()
            _print(prediction, frame.caption(items.folder), said)
            if not outputs:
                continue
            pixels = result_picture(prediction)
            for add in recorders:
                add(pixels, 1 / fps if fps else frame.duration or 1 / STILLS_A_SECOND)
            for folder in folders:
                _save_in(folder / _file_name(frame, items), Image.fromarray(pixels))
    if stream.problems:  # after the outputs are whole
        raise InputError(f"{plural(len(stream.problems), 'input')} could not be read in full; the rest is done")


def _items_of_several(files: Sequence[Path]) -> Items:
    """They are named from the folder that holds them all."""
    for file in files:
        if not os.path.isfile(file):  # noqa: PTH113
            raise InputError(f"there is no file {str(file)!r}; name files or one folder, and any result after --output")
    paths = [Path(os.path.abspath(file)) for file in files]  # noqa: PTH100 (a link keeps its own name)
    try:
        return Items(paths, folder=Path(os.path.commonpath([path.parent for path in paths])))
    except ValueError:
        raise InputError("the files are on several drives; run those of each drive apart") from None


def _print(prediction: Prediction, caption: str, said: set[str]) -> None:
    """A note is printed only the first time."""
    say("\n".join([caption, *(f"  {line}" for line in prediction.lines())]))
    for remark in filter(None, [prediction.reading, *prediction.remarks]):
        if remark not in said:
            said.add(remark)
            complain("note", remark)


def _names_a_folder(name: str) -> bool:
    return name.endswith(("/", "\\")) or not Path(name).suffix or expanded(name).is_dir()


def _output_folder(name: str, source: Path, items: Items) -> Path:
    folder = expanded(name)
    real = folder.resolve()
    if source.is_dir() and (real.is_relative_to(source.resolve()) or source.resolve().is_relative_to(real)):
        raise InputError(f"in {name!r} the results would mix with the pictures of {str(source)!r}; name a folder apart")
    inputs = {os.path.realpath(file) for file in items.each}
    for target in (folder / _file_name(Frame(path=file), items) for file in items.each):
        if os.path.realpath(target) in inputs:
            raise InputError(f"in {name!r} a result would replace the input {target.name!r}; name a folder apart")
    return folder


def _output_video(name: str, items: Items) -> Path:
    path = expanded(name)
    if path.suffix.lower() not in ENDINGS:
        raise InputError(f"cannot save many frames as {path.name!r}; name a folder, or a {', '.join(ENDINGS)} file")
    refuse_an_input(name, items.each)
    return path


def _file_name(frame: Frame, items: Items) -> str:
    """A JPEG or a PNG keeps its name. Any other keeps its ending too, so that no two get the same."""
    name = Frame(frame.item, frame.path).caption(items.folder)
    if frame.number is not None:
        return f"{name}-{frame.number:06}.png"
    return name if name.lower().endswith((".jpg", ".jpeg", ".png")) else f"{name}.png"


def _save_in(path: Path, picture: Image.Image) -> None:
    with suppress(OSError):  # writing the file will tell
        path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        picture.save(file, "PNG" if path.suffix.lower() == ".png" else "JPEG", quality=92, compress_level=3)
