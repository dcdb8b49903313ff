"""Files on huggingface.co, named `hf://owner/name[@revision][/file]`, through the hub's own client and its cache."""

import re
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import quote

import huggingface_hub
from huggingface_hub import constants, errors
from huggingface_hub.utils.tqdm import are_progress_bars_disabled

from workbench.errors import ModelError
from workbench.progress_bar import progress_bar

# The client's HTTP library differs between its versions, so the base of that library's errors is reached through it.
_FAILURES = (OSError, errors.HTTPError, ValueError)  # type: ignore[attr-defined]
_USAGE = "write hf://owner/name or hf://owner/name/file"


class _Telemetry:
    """The client has one switch for the whole process. It is off while any thread asks the hub through us."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._requests = 0
        self._was_disabled = False

    @contextmanager
    def off(self) -> Iterator[None]:
        with self._lock:
            if not self._requests:
                self._was_disabled = constants.HF_HUB_DISABLE_TELEMETRY
                constants.HF_HUB_DISABLE_TELEMETRY = True
            self._requests += 1
        try:
            yield
        finally:
            with self._lock:
                self._requests -= 1
                if not self._requests:
                    constants.HF_HUB_DISABLE_TELEMETRY = self._was_disabled


_TELEMETRY = _Telemetry()


@dataclass(frozen=True)
class HubFolder:
    """A repository, or the folder `prefix` (which ends in a slash) within it."""

    repository: str
    revision: str = "main"
    prefix: str = ""

    def __str__(self) -> str:
        revision = "" if self.revision == "main" else f"@{quote(self.revision, safe='')}"
        return f"hf://{self.repository}{revision}/{self.prefix}".rstrip("/")

    @property
    def parent(self) -> "HubFolder":
        above = self.prefix.rstrip("/").rpartition("/")[0]
        return replace(self, prefix=f"{above}/" if above else "")

    @_TELEMETRY.off()
    def find(self, name: str) -> Path | None:
        """Download the file, with a progress bar, unless it is in the cache. None if the repository lacks it."""
        path = self.prefix + name
        bar: Any = partial(progress_bar, disable=are_progress_bars_disabled() or None)
        try:
            found = Path(huggingface_hub.hf_hub_download(self.repository, path, revision=self.revision, tqdm_class=bar))
        except errors.RemoteEntryNotFoundError:
            return None
        except Exception as problem:  # Xet, which carries large files, raises whatever its Rust code maps a failure to
            begun = not isinstance(problem, errors.LocalEntryNotFoundError)
            if not begun:
                # A mirror says "not found" without the hub's own headers; the cache remembers what the hub lacked.
                remembered = huggingface_hub.try_to_load_from_cache(self.repository, path, revision=self.revision)
                if _status(problem) == HTTPStatus.NOT_FOUND or remembered is huggingface_hub._CACHED_NO_EXIST:
                    return None
            raise ModelError(f"cannot fetch {self}/{name}: {_explain(problem, begun)}") from problem
        return None if found.is_dir() else found  # offline, the client also finds a folder of its cache

    @_TELEMETRY.off()
    def names(self) -> list[str]:
        """Every file in or below the folder; when the hub cannot tell, those that were downloaded before."""
        try:
            paths = huggingface_hub.HfApi().list_repo_files(self.repository, revision=self.revision)
        except _FAILURES as problem:
            if not (paths := self._cached_names()):
                raise ModelError(f"cannot fetch {self}: {_explain(problem, begun=False)}") from problem
        return [path.removeprefix(self.prefix) for path in paths if path.startswith(self.prefix)]

    def cached(self, name: str) -> Path | None:
        """The file, if it was downloaded before. This does not use the network."""
        try:
            path = huggingface_hub.try_to_load_from_cache(self.repository, self.prefix + name, revision=self.revision)
        except errors.HFValidationError:
            return None
        return Path(path) if isinstance(path, str) else None

    def _cached_names(self) -> list[str]:
        try:
            cache = huggingface_hub.scan_cache_dir()
        except errors.CacheNotFound:
            return []
        return [
            file.file_path.relative_to(revision.snapshot_path).as_posix()
            for repository in cache.repos
            if (repository.repo_type, repository.repo_id) == ("model", self.repository)
            for revision in repository.revisions
            if self.revision in {revision.commit_hash, *revision.refs}
            for file in revision.files
        ]


def split(text: str) -> tuple[HubFolder, str]:
    """The folder that a hub name leads to, and the file in it, which is "" if the folder itself is meant."""
    try:
        name = huggingface_hub.parse_hf_uri(_as_uri(text))
    except errors.HfUriError as problem:
        raise ModelError(f"{text!r} is not a hub name; {_USAGE}") from problem
    if name.type != "model" or ".." in text.split("/"):
        raise ModelError(f"{text!r} is not a hub name of a model; {_USAGE}")
    root = HubFolder(name.id, name.revision or "main")
    path = name.path_in_repo
    if not path or root.find(path):
        return root, path
    folder = replace(root, prefix=f"{path}/")
    if not folder.names():
        raise ModelError(f"{text!r} does not exist; see the files at huggingface.co/{root.repository}")
    return folder, ""


def _as_uri(text: str) -> str:
    """`hf://` and timm's `hf-hub:` become one form. The client itself reads the address of a page on the hub."""
    if prefix := re.match(r"hf://|hf[-_]hub:", text):
        return "hf://" + "/".join(filter(None, text[prefix.end() :].split("/")))
    return text


def _status(problem: BaseException) -> int | None:
    """The HTTP status behind a failure, if the hub answered."""
    answers = (cause for cause in (problem, problem.__cause__) if isinstance(cause, errors.HfHubHTTPError))
    return next((answer.response.status_code for answer in answers), None)


def _explain(problem: Exception, begun: bool) -> str:
    """`begun` says that the failure came after the hub had been asked for the file."""
    status = _status(problem)
    if isinstance(problem, errors.HFValidationError):
        return f"that is not a repository's name; {_USAGE}"
    if isinstance(problem, errors.GatedRepoError):
        return "the model is gated; accept its terms on its huggingface.co page, then sign in with `hf auth login`"
    if isinstance(problem, errors.RevisionNotFoundError):
        return "the repository has no such branch, tag or commit"
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
        return "the repository does not exist or is private; check the spelling, or sign in with `hf auth login`"
    if status is not None:
        return f"huggingface.co answered with HTTP status {status}; try again later"
    if constants.HF_HUB_OFFLINE:
        return "it is not in the download cache, and HF_HUB_OFFLINE forbids fetching it; unset that variable"
    if not begun:
        return "huggingface.co cannot be reached, and it is not in the download cache; check the connection"
    if isinstance(problem, OSError) and problem.filename:
        return f"the download cache cannot be written ({problem}); set HF_HOME to a folder that can"
    stopped = f"the download stopped before its end ({problem}); check the connection and the disk, and try again"
    if any("xet" in frame.name for frame in traceback.extract_tb(problem.__traceback__)):
        return (
            f"{stopped}. Large files come from other hosts, by Xet; if a firewall refuses it, set HF_HUB_DISABLE_XET=1"
        )
    return stopped
