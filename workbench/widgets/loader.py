"""Opening a model with no code: a sample, a path, a hub name or an upload, and then how to run it."""

import re
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import traitlets

from workbench import samples
from workbench.analysis.inspect.footprint import require_room
from workbench.backends import DEFAULT_BACKENDS
from workbench.errors import InputError, ModelError, WorkbenchError, check_choice
from workbench.formats import FORMATS
from workbench.machine import available_threads, memory_limit
from workbench.model import Model, load
from workbench.runtime.others import TITLES
from workbench.views.prediction.parts import paragraph
from workbench.views.scene import Scene
from workbench.vision.pipeline import Pipeline
from workbench.widgets.chooser import thumbnail
from workbench.widgets.reach import is_public_page, typed_path
from workbench.widgets.sizes import Sizes
from workbench.widgets.sources import script, style
from workbench.widgets.uploads import Receiver

UPLOAD_LIMIT = 2_000_000_000
# For the ending of a file that holds only weights, the file that goes with it.
GRAPH_FILES = {
    ".bin": "{stem}.xml",
    ".pdiparams": "{stem}.json or {stem}.pdmodel",
    ".data": "{stem}",
    ".onnx_data": "{stem}.onnx",
}

_CLAUSE_START = re.compile(r"(?=[;.]\s|, or )")
_CODE = re.compile(r"\b(pass|give|use|call|set|with|as)\b.*(\b[a-z_]+=|\bwb\.)", re.IGNORECASE | re.DOTALL)


def without_code(message: str) -> str:
    """An error's message for someone who has no cell to type in: its advice on arguments and calls is left out."""
    cause, *rest = _CLAUSE_START.split(message)
    return "".join([cause, *(clause for clause in rest if not _CODE.search(clause))])


class ModelLoader(Receiver):
    """Calls `use(pipeline)`, or for a model that takes no picture, `use(model, feeds, backends=, threads=)`."""

    _esm = script("loader.js")
    _css = style("uploads.css", "loader.css")

    _offers = traitlets.Dict().tag(sync=True)
    _loaded = traitlets.Dict().tag(sync=True)
    _waiting = traitlets.List(traitlets.Unicode()).tag(sync=True)  # uploaded files that have made no model yet
    _wanted = traitlets.Unicode().tag(sync=True)  # the file that they lack, if that is known

    def __init__(self, use: Callable[..., object]) -> None:
        # Loading holds the file, and a session holds a packed copy of its weights.
        super().__init__(int(min(UPLOAD_LIMIT, memory_limit() / 4)))
        self._use = use
        self._sizes: Sizes | None = None
        self._failed: tuple[Path, str] | None = None  # an uploaded model that did not load, and why
        self._offers = {
            "samples": [[name, each.title, thumbnail(each.image(), 96)] for name, each in samples.CATALOGUE.items()],
            "backends": [
                "cpu",
                "reference",
                *(["cuda"] if find_spec("numba_cuda") else []),
                *filter(find_spec, TITLES),
            ],
            "is_public": is_public_page(),
            "threads": available_threads(),
        }

    def set_model(self, model: Model) -> None:
        """Go on to the sizes, the backend and the threads."""
        self._sizes = sizes = Sizes(model)
        self.discard_uploads()
        self._failed = None
        self._waiting = []
        self._wanted = ""
        self._loaded = {
            "name": model.name,
            "facts": f"{model.source.format} · {len(model.source.all_nodes):,} nodes",
            "takes_picture": sizes.preprocessing is not None,
            "obstacle": "" if sizes.preprocessing else _why_no_pipeline(model),
            "inputs": [
                [info.name, info.dtype.name, [size._asdict() for size in sizes.form[info.name]]]
                for info in model.inputs
            ],
        }

    def scene(self) -> Scene:
        return paragraph("A panel that opens a model. It needs a running notebook.", 400)

    def on_sample(self, name: str) -> None:
        self.set_model(samples.CATALOGUE[name].model())

    def on_path(self, path: str) -> None:
        self._load(typed_path(path), "Downloading the model" if path.startswith("hf://") else "Reading the model")

    def receive(self, paths: list[Path]) -> None:
        """The files of a model may come together or one after another, in either order."""
        folder = paths[0].parent
        endings = tuple(ending for group in FORMATS.values() for ending in group)
        mains = [path for path in paths if path.name.lower().endswith(endings)]
        if len(mains) > 1:  # such as a checkpoint with its config.json: `load` chooses, from among these alone
            for earlier in set(folder.iterdir()) - set(paths):
                earlier.unlink()
        main = folder if len(mains) > 1 else (mains or paths)[0]
        if not mains and self._failed and main.name in self._failed[1]:  # the file that was said to be missing
            main = self._failed[0]
        self._waiting = sorted(path.name for path in folder.iterdir())
        self._wanted = ""
        try:
            self._load(main, "Reading the model")
        except ModelError as problem:
            self._failed = main, str(problem)
            self._wanted = _missing_file(main, str(problem))
            if not self._wanted:
                raise ModelError(str(problem).replace("add one's name to the path", "upload only one of")) from None

    def on_start(self, sizes: dict[str, list[str]], backend: str, threads: int) -> None:
        """What `backend` declines goes to the slower ones after it. It may also be another runtime."""
        if self._sizes is None:
            raise InputError("choose a model first")
        check_choice("backend", backend, self._offers["backends"])
        if threads not in range(1, self._offers["threads"] + 1):
            raise InputError(f"threads must be from 1 to {self._offers['threads']}, not {threads!r}")
        after = DEFAULT_BACKENDS.index(backend) + 1 if backend in DEFAULT_BACKENDS else 0
        options: dict[str, Any] = {"threads": threads}
        options |= {"runtime": backend} if backend in TITLES else {"backends": [backend, *DEFAULT_BACKENDS[after:]]}
        with self.working("Compiling and running the model"):
            if self._sizes.preprocessing:
                pipeline = self._sizes.pipeline(sizes, **options)
                require_room(pipeline.model, _likely_shapes(pipeline))
                self._use(pipeline)
            else:
                feeds = self._sizes.feeds(sizes)
                require_room(self._sizes.model, {name: array.shape for name, array in feeds.items()})
                self._use(self._sizes.model, feeds, **options)

    def _load(self, source: str | Path, label: str) -> None:
        self._sizes = None
        self._loaded = {}
        try:
            with self.working(label):
                self.set_model(load(source))
        except ModelError as problem:
            raise ModelError(without_code(str(problem))) from problem


def _missing_file(uploaded: Path, problem: str) -> str:
    """The file that would make a model of the one that failed to load, or "" if something else is wrong."""
    if found := re.search(r"weights file '(.+?)' is missing", problem):
        return found[1]
    wanted = GRAPH_FILES.get(uploaded.suffix.lower(), "").format(stem=uploaded.stem)
    is_there = any((uploaded.parent / name).is_file() for name in wanted.split(" or "))
    return "" if is_there else wanted


def _why_no_pipeline(model: Model) -> str:
    try:
        Pipeline(model)
    except WorkbenchError as problem:
        return without_code(str(problem))
    return ""


def _likely_shapes(pipeline: Pipeline) -> dict[str, tuple[int, ...]]:
    """The shape of the picture input. A side that follows the picture is taken to be as long as the other."""
    height, width = pipeline.preprocessing.size
    side = height or width
    if side is None or pipeline.has_fixed_size:  # nothing was chosen
        return {}
    signature = pipeline.feeder.signature
    return {signature.name: signature.shape((height or side, width or side), signature.axes)}
