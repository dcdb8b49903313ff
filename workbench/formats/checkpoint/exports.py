"""A checkpoint that we do not build ourselves is exported once through PyTorch, and the export is kept.

Each checkpoint has a folder in the cache. In it, each export has a folder that is named `CONTENT-VERSIONS`, after a
hash of the checkpoint's files and one of the libraries that exported it.
"""

import hashlib
import json
import shutil
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import platformdirs

from workbench import formats
from workbench.errors import ModelError, UnsupportedError
from workbench.formats import pytorch
from workbench.formats.checkpoint.config import Config
from workbench.formats.checkpoint.shards import weights_paths
from workbench.formats.files import ModelFile
from workbench.formats.locate import locate
from workbench.graph.collector import collector_resumed
from workbench.graph.source import SourceGraph
from workbench.uninterrupted import import_whole

_RECIPE = 1  # raise it when our own part of the export changes, so that older exports are made again
_LIBRARIES = ("torch", "onnxscript", "timm", "transformers")
_MODEL = "model.onnx"


def cache_folder() -> Path:
    return Path(platformdirs.user_cache_dir("nn-workbench"), "exports")


def read_exported(file: ModelFile, config: Mapping[str, Any], refusal: UnsupportedError) -> SourceGraph:
    """`refusal` says why our own builders did not take the checkpoint."""
    config_path = file.path("config.json")
    if config_path is None or file.weights is not None:
        raise UnsupportedError(f"{refusal}. To load it through PyTorch, put its files in one folder, and name that")
    library = "timm" if "architecture" in config else "transformers"
    absent = pytorch.absent_packages(library, "torchvision")
    preprocessing = None if library == "timm" else _preprocessing(file)
    home = _home(file, config_path)
    content = _content(file, config, preprocessing, needs_weights=home.exists() or not absent)
    folder = home / f"{content}-{_versions()}"
    # Without the libraries there is nothing newer to be had, so an export by any of their versions serves.
    for kept in sorted(home.glob(f"{content}-*"), key=_age) if absent else [folder]:
        with suppress(ModelError):  # it is not there, or was damaged
            return _read(kept, library)
    if absent:
        raise UnsupportedError(
            f"{refusal}. Other vision models of {library} load through PyTorch, and {pytorch.how_to_get(absent)}"
        )

    with _draft_beside(folder) as draft, collector_resumed():
        exporter = import_whole("workbench.formats.pytorch.pretrained")
        name = str(config.get("architecture") or config.get("model_type"))
        try:
            exporter.write(config, preprocessing, lambda: weights_paths(file), Path(draft, _MODEL), name)
        except OSError as problem:
            raise ModelError(f"its export cannot be written to {draft!r}: {problem.strerror}") from problem
        source = _read(Path(draft), library)
        _keep(Path(draft), folder, content)
    return source


def _preprocessing(file: ModelFile) -> Mapping[str, Any] | None:
    if (data := file.neighbour("preprocessor_config.json")) is not None:
        return Config.parse("preprocessor_config.json", data).node.attributes
    if (data := file.neighbour("processor_config.json")) is not None:  # of a model that also reads text
        return Config.parse("processor_config.json", data).section("image_processor") or None
    return None


def _home(file: ModelFile, config_path: Path) -> Path:
    place = config_path.parent.parts
    if file.from_hub:  # the repository, the commit and any folder, wherever the download cache is
        place = place[max(index for index, part in enumerate(place) if part.startswith("models--")) :]
    weights = file.name if file.name.endswith(".safetensors") else "model.safetensors"
    return cache_folder() / _hash([*place, weights])


def _content(file: ModelFile, config: Mapping[str, Any], preprocessing: object, *, needs_weights: bool) -> str:
    """A commit on the hub never changes, so its weights need not be read, or even downloaded."""
    parts = [str(_RECIPE), json.dumps([config, preprocessing], sort_keys=True)]
    for path in weights_paths(file) if needs_weights and not file.from_hub else ():
        try:
            with path.open("rb") as weights:
                parts.append(hashlib.file_digest(weights, "sha256").hexdigest())
        except OSError as problem:
            raise ModelError(f"cannot read {str(path)!r}: {problem.strerror}") from problem
    return _hash(parts)


def _versions() -> str:
    versions = []
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{name} {metadata.version(name)}")
    return _hash(versions)


def _hash(parts: Iterable[str]) -> str:
    return hashlib.sha256(repr(list(parts)).encode()).hexdigest()[:20]


def _age(folder: Path) -> float:
    return -folder.stat().st_mtime


def _read(folder: Path, library: str) -> SourceGraph:
    source = formats.read(replace(locate(folder / _MODEL), name=""))  # with no file name, it takes the graph's
    if caveat := source.metadata.properties.get("description"):
        warnings.warn(f"{source.name}: {caveat}", stacklevel=1)
    return replace(source, format=f"{library} checkpoint, exported as {source.format}")


def _draft_beside(folder: Path) -> TemporaryDirectory[str]:
    """A cache that cannot be written only means exporting again."""
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        return TemporaryDirectory(prefix="draft", dir=folder.parent)
    except OSError:
        return TemporaryDirectory()


def _keep(draft: Path, folder: Path, content: str) -> None:
    """One rename, so that another process sees all of an export or none. Those of older weights are deleted."""
    for old in folder.parent.glob("*-*"):
        if old == folder or not old.name.startswith(content):
            shutil.rmtree(old, ignore_errors=True)
    with suppress(OSError):
        draft.chmod(0o755)
        draft.rename(folder)
