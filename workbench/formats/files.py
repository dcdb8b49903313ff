"""A model as the user gave it, and the files beside it."""

import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import cast

from workbench.errors import ModelError, require
from workbench.formats.impostors import explain_weights
from workbench.limits import require_memory
from workbench.tensors.mapping import mapped_copy
from workbench.wording import printable


@dataclass(frozen=True)
class ModelFile:
    """`name` is the file's name, or "" for bytes. `weights` is the second file, if the user gave one.

    `locate` finds a neighbour by its relative name, downloading it if the model came from the hub. Bytes have none.
    """

    data: bytes
    name: str = ""
    weights: bytes | None = None
    locate: Callable[[str], Path | None] = lambda name: None
    root: Path | None = None  # no file that the model itself names may lie outside this, whatever links lead there
    folder_name: str = ""  # of the folder that holds it
    locate_in_parent: Callable[[str], Path | None] = lambda name: None
    from_hub: bool = False  # only then may a reader use the network
    signature: str | None = None  # which of the file's signatures the user wants
    asked: set[str] = field(default_factory=set, compare=False)  # the weights files that a reader has wanted

    @property
    def stem(self) -> str:
        return printable(PurePosixPath(self.name).stem) or "model"  # a file's name need not be UTF-8

    def neighbour(self, name: str) -> bytes | None:
        """The contents of a file in or below the model's folder, or None if there is no such file."""
        path = self.path(name)
        return None if path is None else read_bytes(path)

    def in_parent(self, name: str, folders: Collection[str]) -> bytes | None:
        """The contents of a file one folder up, if the model's own folder has one of these names."""
        path = self.locate_in_parent(name) if self.folder_name in folders else None
        return None if path is None else read_bytes(path)

    def weights_file(self, name: str, *, named_by_model: bool = False) -> bytes:
        """The weights that the user gave, else the neighbour of this name."""
        self.asked.add(name)
        data = self.weights
        if data is None:
            data = read_model(self.weights_path(name, named_by_model=named_by_model))
        if cause := explain_weights(data):
            raise ModelError(f"its weights file {name!r} does not hold its weights: {cause}")
        return data

    def weights_path(self, name: str, *, named_by_model: bool = False) -> Path:
        path = self.path(name)
        if path is None:
            raise ModelError(f"its weights file {name!r} is missing; put it beside the model, or pass weights=")
        require(
            not named_by_model or self.root is None or path.resolve().is_relative_to(self.root),
            f"the model refers to {name!r}, which is a link to outside its folder; "
            "copy that file beside it, or pass it as weights=",
        )
        return path

    def check_all_used(self, name: str, length: int, end: int) -> None:
        """A file of bare numbers can show a mix-up only by its length. A graph that was cut down looks the same."""
        if end >= 0.99 * length:
            return
        problem = f"its weights file {name!r} has {length:,} bytes, but its weights end at byte {end:,}"
        require(
            self.weights is not None,
            f"{problem}, so that file seems to be that of another model or precision; fetch the right one. "
            "If the graph is a part of that model, pass the file as weights=",
        )
        warnings.warn(f"{problem}. If that file is another model's, the results will be wrong", stacklevel=1)

    def path(self, name: str) -> Path | None:
        """Where a file in or below the model's folder can be read, or None if there is no such file."""
        relative = PureWindowsPath(name)  # which knows both kinds of slash, and drives
        if relative.anchor or ".." in relative.parts or "\0" in name:
            raise ModelError(f"the model refers to {name!r}, which is outside its folder; move that file beside it")
        try:
            return self.locate(relative.as_posix())
        except OSError as problem:
            raise ModelError(f"cannot read {name!r}: {problem.strerror}") from problem


def read_model(path: Path) -> bytes:
    """For a file that may hold weights. A large one is mapped, so use only slices of it, or its buffer."""
    with _reading(path):
        return cast(bytes, mapped_copy(path)) or path.read_bytes()


def read_bytes(path: Path) -> bytes:
    with _reading(path):
        return path.read_bytes()


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Even a mapped file must fit in memory, since its weights will be packed there."""
    try:
        require(not path.is_char_device(), f"{str(path)!r} is a device, not a file")
        require_memory(path.stat().st_size, f"reading {str(path)!r}")
        yield
    except OSError as problem:
        raise ModelError(f"cannot read {str(path)!r}: {problem.strerror}") from problem
