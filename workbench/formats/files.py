"""A model as the user gave it, and the files beside it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath, PureWindowsPath

from workbench.errors import ModelError


@dataclass(frozen=True)
class ModelFile:
    """`name` is the file's name, or "" for bytes. `weights` is the second file, if the user gave one.

    `locate` finds a neighbour by its relative name, downloading it if the model came from the hub. Bytes have none.
    """

    data: bytes
    name: str = ""
    weights: bytes | None = None
    locate: Callable[[str], Path | None] = lambda name: None
    from_hub: bool = False  # only then may a reader use the network
    asked: set[str] = field(default_factory=set, compare=False)  # the weights files that a reader has wanted

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem or "model"

    def neighbour(self, name: str) -> bytes | None:
        """The contents of a file in or below the model's folder, or None if there is no such file."""
        relative = PureWindowsPath(name)  # which knows both kinds of slash, and drives
        if relative.anchor or ".." in relative.parts or "\0" in name:
            raise ModelError(f"the model refers to {name!r}, which is outside its folder; move that file beside it")
        path = self.locate(relative.as_posix())
        return None if path is None else read_bytes(path)

    def weights_file(self, name: str) -> bytes:
        """The weights that the user gave, else the neighbour of this name."""
        self.asked.add(name)
        data = self.neighbour(name) if self.weights is None else self.weights
        if data is None:
            raise ModelError(f"its weights file {name!r} is missing; put it beside the model, or pass weights=")
        return data


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as problem:
        raise ModelError(f"cannot read {str(path)!r}: {problem.strerror}") from problem
