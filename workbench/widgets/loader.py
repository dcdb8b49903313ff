"""Opening a model with no code: a sample, a path, a hub name or an upload, and then how to run it."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import traitlets

from workbench import samples
from workbench.backends import DEFAULT_BACKENDS
from workbench.errors import InputError, ModelError
from workbench.formats import FORMATS
from workbench.machine import available_threads, memory_limit
from workbench.model import Model, load
from workbench.views.prediction.parts import paragraph
from workbench.views.prediction.sizes import Sizes
from workbench.views.scene import Scene
from workbench.widgets.chooser import thumbnail
from workbench.widgets.sources import script, style
from workbench.widgets.uploads import Receiver

UPLOAD_LIMIT = 2_000_000_000


class ModelLoader(Receiver):
    """Calls `use(pipeline)`, or for a model that takes no picture, `use(model, feeds, backends=, threads=)`."""

    _esm = script("loader.js")
    _css = style("uploads.css", "loader.css")

    _offers = traitlets.Dict().tag(sync=True)
    _loaded = traitlets.Dict().tag(sync=True)
    _waiting = traitlets.List(traitlets.Unicode()).tag(sync=True)  # uploaded files that have made no model yet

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
            ],  # onnx only takes the rest
            "threads": available_threads(),
        }

    def set_model(self, model: Model) -> None:
        """Go on to the sizes, the backend and the threads."""
        self._sizes = sizes = Sizes(model)
        self.discard_uploads()
        self._failed, self._waiting = None, []
        self._loaded = {
            "name": model.name,
            "facts": f"{model.source.format} · {len(model.source.nodes):,} nodes",
            "takes_picture": sizes.preprocessing is not None,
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
        self._load(path, "Downloading the model" if path.startswith("hf://") else "Reading the model")

    def receive(self, paths: list[Path]) -> None:
        """The files of a model may come together or one after another, in either order."""
        folder, endings = paths[0].parent, tuple(ending for group in FORMATS.values() for ending in group)
        mains = [path for path in paths if path.name.lower().endswith(endings)]
        if len(mains) > 1:  # such as a checkpoint with its config.json: `load` chooses, from among these alone
            for earlier in set(folder.iterdir()) - set(paths):
                earlier.unlink()
        main = folder if len(mains) > 1 else (mains or paths)[0]
        if not mains and self._failed and main.name in self._failed[1]:  # the file that was said to be missing
            main = self._failed[0]
        self._waiting = sorted(path.name for path in folder.iterdir())
        try:
            self._load(main, "Reading the model")
        except ModelError as problem:
            self._failed = main, str(problem)
            raise

    def on_start(self, sizes: dict[str, list[str]], backend: str, threads: int) -> None:
        """What `backend` declines goes to the slower ones after it."""
        if self._sizes is None:
            raise InputError("choose a model first")
        after = DEFAULT_BACKENDS.index(backend) + 1 if backend in DEFAULT_BACKENDS else 0
        options = {"backends": [backend, *DEFAULT_BACKENDS[after:]], "threads": threads}
        with self.working("Compiling and running the model"):
            if self._sizes.preprocessing:
                self._use(self._sizes.pipeline(sizes, **options))
            else:
                self._use(self._sizes.model, self._sizes.feeds(sizes), **options)

    def _load(self, source: str | Path, label: str) -> None:
        self._sizes, self._loaded = None, {}
        with self.working(label):
            self.set_model(load(source))
