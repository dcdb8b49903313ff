"""From what the user names (a path, a folder, a hub name, bytes or an open file) to a model's main file."""

import os
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import BinaryIO, Protocol, TypeAlias

from workbench.errors import InputError, ModelError
from workbench.formats import FORMATS
from workbench.formats.compiled import explain_binary
from workbench.formats.files import ModelFile, read_bytes, read_model

Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | BinaryIO

_MODEL_ENDINGS = {".bin": (".xml",), ".pdiparams": (".json", ".pdmodel")}  # for each ending of a weights file
_EVERYDAY_ENDINGS = (".json", ".xml")  # most such files are not models
_LARGE_ENDINGS = (".onnx", ".tflite", ".safetensors")  # whose readers use the weights where they lie
_MOST_LISTED = 12
_CHECKPOINT_PART = re.compile(r"model-\d+-of-\d+\.safetensors|model\.safetensors\.index\.json")
_CHECKPOINT_PICKLE = re.compile(r"pytorch_model.*\.bin")
_HUB_NAME = re.compile(r"hf://|hf[-_]hub:|(https?://)?(www\.)?(huggingface\.co|hf\.co)/")


class Folder(Protocol):
    """A place with files, on this machine or on the hub. Its `str` is what the user would type to name it."""

    @property
    def parent(self) -> "Folder":
        """The folder that holds this one. The topmost is its own parent."""

    def find(self, name: str) -> Path | None:
        """Where the file of this relative name can be read, or None if there is none."""

    def names(self) -> list[str]:
        """The relative names of the files among which to look for a model."""


@dataclass(frozen=True)
class LocalFolder:
    path: Path

    def __str__(self) -> str:
        return str(self.path)

    @property
    def parent(self) -> "LocalFolder":
        return LocalFolder(self.path.parent)

    def find(self, name: str) -> Path | None:
        path = self.path / name
        return path if path.exists() and not path.is_dir() else None

    def names(self) -> list[str]:
        return [path.name for path in self.path.iterdir() if not path.is_dir()]


def locate(source: Source, weights: Source | None = None) -> ModelFile:
    """The main file of the model that `source` names, with a way to reach the files beside it."""
    file = _open(source, main=True)
    return file if weights is None else replace(file, weights=_open(weights, main=False).data)


def _open(source: Source, *, main: bool) -> ModelFile:
    """With `main`, a folder or a weights file stands for the model that goes with it."""
    if isinstance(source, bytes | bytearray | memoryview):
        return ModelFile(bytes(source))
    if (onnx := sys.modules.get("onnx")) and isinstance(source, onnx.ModelProto):
        return ModelFile(source.SerializeToString())
    if not isinstance(source, str | os.PathLike):
        return ModelFile(_read_stream(source))
    text = os.fsdecode(source)
    try:
        folder, name = _split(text)
        if not main and not name:
            raise ModelError(f"weights= must name a file, but {text!r} is a folder")
        if main:
            name = _model_for(folder, name) if name else _only_model(folder)
        path = folder.find(name)
    except OSError as problem:
        raise ModelError(f"cannot read {text!r}: {problem.strerror}") from problem
    if path is None:
        raise ModelError(f"the file {name!r} in {str(folder)!r} does not exist")
    within = PurePosixPath(name)
    return ModelFile(
        (read_model if not main or within.suffix.lower() in _LARGE_ENDINGS else read_bytes)(path),
        within.name,
        locate=lambda other: folder.find(str(within.parent / other)),
        folder_name=within.parent.name or Path(str(folder)).name,
        locate_in_parent=lambda other: (
            folder.find(str(within.parent.parent / other)) if within.parent.name else folder.parent.find(other)
        ),
        root=_root(path) if isinstance(folder, LocalFolder) else None,
        from_hub=not isinstance(folder, LocalFolder),
    )


def _root(path: Path) -> Path:
    """The model's folder. If the model is a link, as in a download cache, the one that also holds what it leads to."""
    folder = path.parent.resolve()
    target = path.resolve()
    return next((each for each in (folder, *folder.parents) if target.is_relative_to(each)), target.parent)


def _read_stream(stream: BinaryIO) -> bytes:
    if not hasattr(stream, "read"):
        raise InputError(f"a model is a path, an hf:// name, bytes or a binary file, not {type(stream).__name__}")
    try:
        if not isinstance(stream.read(0), bytes):
            raise InputError("the file is open as text; open it with mode 'rb'")
        return stream.read()
    except (OSError, ValueError) as problem:
        raise InputError(f"the open file cannot be read: {problem}") from problem


def _split(text: str) -> tuple[Folder, str]:
    """The folder, and the name of the file in it, which is "" if the folder itself is meant."""
    if _HUB_NAME.match(text) and not Path(text).exists():
        from workbench.formats import hub  # its HTTP client takes long to import

        return hub.split(text)
    if text.startswith(("http://", "https://")):
        raise ModelError(f"{text!r} is a web address; download the file, or name it as hf://owner/name/file")
    # Links are not followed: in a download cache, only the link has the file's name and its neighbours.
    path = Path(os.path.expanduser(text)).absolute()  # noqa: PTH111 (Path's own raises on '~nobody')
    if not text or not path.exists():
        name = text if re.fullmatch(r"[\w-]+/[\w.-]+", text) else "owner/name"
        raise ModelError(f"{text!r} does not exist; give a model's file or folder, or hf://{name} for the hub")
    return (LocalFolder(path), "") if path.is_dir() else (LocalFolder(path.parent), path.name)


def _model_for(folder: Folder, name: str) -> str:
    """The model beside a weights file. Any other file stands for itself."""
    path = PurePosixPath(name)
    if _CHECKPOINT_PART.fullmatch(path.name) and folder.find(config := str(path.with_name("config.json"))):
        return config
    models = (str(path.with_suffix(ending)) for ending in _MODEL_ENDINGS.get(path.suffix.lower(), ()))
    return next((model for model in models if folder.find(model)), name)


def _only_model(folder: Folder) -> str:
    names = sorted(name for name in folder.names() if not PurePosixPath(name).name.startswith("."))
    names = list(dict.fromkeys(map(_as_whole_checkpoint, names)))
    endings = tuple(ending for group in FORMATS.values() for ending in group)
    possible = [name for name in names if name.lower().endswith(endings)]
    paired = {
        str(path.with_suffix(ending)).lower()
        for path in map(PurePosixPath, names)
        for ending in _MODEL_ENDINGS.get(path.suffix.lower(), ())
    }
    likely = [name for name in possible if name.lower() in paired or not name.lower().endswith(_EVERYDAY_ENDINGS)]
    likely = [name for name in likely if "/" not in name] or likely
    if len(likely) > 1:
        raise ModelError(f"{str(folder)!r} holds several models; add one's name to the path: {_listed(likely)}")
    if not likely and "config.json" in names and any(map(_CHECKPOINT_PICKLE.fullmatch, names)):
        return "config.json"  # whose reader says why a pickle is not opened
    for name in [] if likely else [str(folder), *names]:  # Core ML's packages are folders
        if cause := explain_binary(name):
            raise ModelError(f"cannot load {name!r}: {cause}")
    if len(likely or possible) != 1:
        raise ModelError(f"{str(folder)!r} holds no model file ({', '.join(endings)}); it has {_listed(names)}")
    chosen = PurePosixPath((likely or possible)[0])
    config = str(chosen.with_name("config.json"))  # which can be refused before its weights are downloaded
    return config if chosen.name == "model.safetensors" and config in names else str(chosen)


def _as_whole_checkpoint(name: str) -> str:
    """Shards and their index count as the one file that they stand for."""
    path = PurePosixPath(name)
    return str(path.with_name("model.safetensors")) if _CHECKPOINT_PART.fullmatch(path.name) else name


def _listed(names: Iterable[str]) -> str:
    names = list(names)
    rest = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return (", ".join(names[:_MOST_LISTED]) or "no files") + rest
