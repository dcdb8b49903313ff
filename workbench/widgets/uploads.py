"""Files from the browser, in pieces. Jupyter drops the connection on a message above 10 MiB. See static/uploads.js."""

from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory
from typing import Any

import traitlets

from workbench.errors import InputError, WorkbenchError
from workbench.views.text import format_bytes
from workbench.widgets.base import Widget
from workbench.wording import without_folder

PIECE_BYTES = 4 * 2**20


@dataclass
class _Upload:
    token: str  # tells the view that has the files from other views of the widget
    paths: list[Path]
    sizes: list[int]
    arrived: list[int]


class Receiver(Widget):
    """A widget that takes uploads. It asks for each piece when it has written the last, so that none pile up."""

    _limit = traitlets.Unicode().tag(sync=True)

    def __init__(self, limit_bytes: int) -> None:
        super().__init__(_limit=format_bytes(limit_bytes))
        self._limit_bytes = limit_bytes
        self._folder: TemporaryDirectory[str] | None = None
        self._upload: _Upload | None = None

    def receive(self, paths: list[Path]) -> None:
        """Use the files of one upload. They lie beside those of earlier ones, until `discard_uploads`."""
        raise NotImplementedError

    def discard_uploads(self) -> None:
        if self._folder is not None:
            self._folder.cleanup()
        self._folder = self._upload = None

    def close(self) -> None:
        self.discard_uploads()
        super().close()

    def on_offer(self, token: str, names: list[str], sizes: list[int]) -> None:
        """The user has picked files. An upload that was under way is given up."""
        self.on_cancel()
        names = [PureWindowsPath(name).name for name in names]  # which knows both kinds of slash
        if sum(sizes) > self._limit_bytes:
            raise InputError(
                f"cannot upload {', '.join(names)}: {format_bytes(sum(sizes))} is over the limit of {self._limit}. "
                "Copy it to the machine that runs this notebook, and give its path"
            )
        if len(set(names) - {"", ".."}) != len(names):
            raise InputError(f"cannot upload {', '.join(names)}: each file needs a name of its own")
        self._folder = self._folder or TemporaryDirectory(prefix="workbench-upload-")
        paths = [Path(self._folder.name, name) for name in names]
        self._upload = _Upload(token, paths, sizes, [0] * len(paths))
        for path in paths:
            self._write(path, "wb", b"")
        self._go_on(self._upload)

    def on_piece(self, token: str, file: int, buffers: list[memoryview]) -> None:
        upload = self._upload
        if upload is not None and token == upload.token:
            self._write(upload.paths[file], "ab", buffers[0])
            upload.arrived[file] += buffers[0].nbytes
            self._go_on(upload)

    def on_cancel(self, problem: str = "") -> None:
        """Stop, and keep no part of a file. `problem` is why the browser could not read one."""
        upload = self._upload
        self._upload = None
        self._progress = {}
        for path in upload.paths if upload else ():
            path.unlink(missing_ok=True)
        if problem:
            raise InputError(f"the upload stopped: {problem}")

    def _write(self, path: Path, mode: str, data: Any) -> None:
        try:
            with path.open(mode) as file:
                file.write(data)
        except OSError as problem:
            self.on_cancel(f"cannot store {path.name!r}: {problem.strerror}")

    def _go_on(self, upload: _Upload) -> None:
        for file, (start, size) in enumerate(zip(upload.arrived, upload.sizes, strict=True)):
            if start < size:
                self._progress = {"label": f"Uploading {upload.paths[file].name}"}
                self.advance(sum(upload.arrived), sum(upload.sizes))
                self.send({"token": upload.token, "file": file, "start": start, "end": min(size, start + PIECE_BYTES)})
                return
        self._upload = None
        self._progress = {}
        try:
            self.receive(upload.paths)
        except WorkbenchError as problem:  # the user knows the files by their names, not by where they are kept
            folder = str(upload.paths[0].parent)
            message = without_folder(str(problem), folder).replace(repr(folder), "the upload")
            raise type(problem)(message) from None
