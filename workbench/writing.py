"""Writing files so that a failure, such as a full disk or Ctrl-C, leaves the old file whole.

The new content goes into a draft beside the file, and the finished draft is renamed over it. Every file that the
package writes goes this way.
"""

import errno
import os
import secrets
import shutil
import stat
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

from workbench.errors import InputError

FilePath: TypeAlias = str | os.PathLike[str]


def write_file(path: FilePath, content: bytes | str) -> None:
    """Write a whole file, or raise `InputError` and change nothing. Text is written as UTF-8, line ends as they are.

    A symbolic link is followed, and an old file keeps its permissions. A pipe or a device is written to directly.
    """
    if isinstance(content, str):
        content = content.encode("utf-8", "backslashreplace")  # for the name of a file that is itself not UTF-8
    with replacing(path) as file:
        file.write(content)


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """As `write_file`, for content that comes in pieces. The file changes only if the block ends without an error."""
    with replacing_together([path]) as [file]:
        yield file


@contextmanager
def replacing_together(paths: Sequence[FilePath]) -> Iterator[list[BinaryIO]]:
    """As `replacing`, for files that belong together. All of them change, or none. A message names the last."""
    targets = [Path(path).expanduser() for path in paths]
    try:
        with ExitStack() as cleanup:
            drafts = [_Draft(target, cleanup) for target in targets]
            yield [draft.file for draft in drafts]
            for draft in drafts:
                draft.finish()
            with ExitStack() as undo:
                for draft in drafts[:-1]:
                    undo.enter_context(draft.undone_on_failure())
                    draft.move_in()
                drafts[-1].move_in()
    except OSError as problem:
        raise InputError(f"cannot write {str(targets[-1])!r}: {_cause(problem, targets[-1])}") from problem


class _Draft:
    """The new content of `target`. `cleanup` closes and removes whatever is left of it."""

    def __init__(self, target: Path, cleanup: ExitStack) -> None:
        if "\0" in str(target):
            raise OSError(errno.EINVAL, "the name holds a null character")
        self.cleanup = cleanup
        self.target = target
        self.path: Path | None = None
        self.file: BinaryIO
        try:
            self.old: os.stat_result | None = target.stat()
        except FileNotFoundError:
            self.old = None
        if self.old and stat.S_ISDIR(self.old.st_mode):  # Windows would only say that permission is denied
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        if self.old and (not stat.S_ISREG(self.old.st_mode) or _names_a_descriptor(target)):
            self.file = target.open("ab")  # truncating would empty the log in `> log` or `>> log`
            cleanup.callback(_close_quietly, self.file)
            return
        self.target = target.resolve()
        if self.old and not os.access(self.target, os.W_OK):  # a rename would not ask
            raise OSError(errno.EACCES, "the file is read-only")
        try:
            self._create(self.target.parent, 0o600 if self.old else 0o666)
        except OSError as problem:
            if not self.old or problem.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
                raise
            self._create(Path(tempfile.gettempdir()), 0o600)  # the file may be changed, though its folder may not

    def _create(self, folder: Path, mode: int) -> None:
        self.path = _spare_name(folder)
        self.cleanup.callback(_remove_quietly, self.path)
        self.file = open(self.path, "xb", opener=lambda name, flags: os.open(name, flags, mode))  # noqa: SIM115
        self.cleanup.callback(_close_quietly, self.file)

    def finish(self) -> None:
        """Everything that can fail for lack of room happens here, before any file is replaced."""
        self.file.flush()
        if self.old and self.path:
            os.fsync(self.file.fileno())  # else a power cut could leave neither the old content nor the new
        self.file.close()

    @contextmanager
    def undone_on_failure(self) -> Iterator[None]:
        """Sets the old file aside, and brings it back if the block fails."""
        former = _spare_name(self.target.parent)
        try:
            if self.path and self.old:
                self.target.replace(former)
            yield
        except BaseException:
            if former.exists():
                former.replace(self.target)
            elif not self.old:
                _remove_quietly(self.target)
            raise
        _remove_quietly(former)

    def move_in(self) -> None:
        if not self.path:
            return
        if self.path.parent != self.target.parent:
            _overwrite(self.target, self.path)
            return
        if self.old:
            _inherit_permissions(self.path, self.old)
        try:
            self.path.replace(self.target)
        except OSError as problem:
            # The file is mounted into a container on its own, or is another user's in a folder like /tmp.
            if not self.old or problem.errno not in (errno.EBUSY, errno.EPERM):
                raise
            _overwrite(self.target, self.path)


def _spare_name(folder: Path) -> Path:
    return folder / f".saving-{secrets.token_hex(8)}"


def _names_a_descriptor(path: Path) -> bool:
    """Whether it leads to an open stream, as /dev/stdout does, even if that is now redirected to a plain file."""
    while not path.parent.resolve().as_posix().startswith(("/proc/", "/dev/fd")):
        if not path.is_symlink():
            return False
        path = path.parent / path.readlink()
    return True


def _inherit_permissions(path: Path, old: os.stat_result) -> None:
    """As far as the user's rights and the file system allow."""
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(path, -1, old.st_gid)
            os.chown(path, old.st_uid, -1)
    with suppress(OSError):
        path.chmod(stat.S_IMODE(old.st_mode))


def _overwrite(target: Path, draft: Path) -> None:
    """Copy into a file that cannot be replaced. It grows first, so a full disk is met before the old bytes change."""
    old_size = target.stat().st_size
    with draft.open("rb") as source:
        try:
            with target.open("ab") as file:
                source.seek(old_size)
                shutil.copyfileobj(source, file)
        except BaseException:
            os.truncate(target, old_size)
            raise
        source.seek(0)
        with target.open("r+b") as file:
            shutil.copyfileobj(source, file)
            file.truncate()


def _close_quietly(file: BinaryIO) -> None:
    with suppress(OSError):
        file.close()


def _remove_quietly(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _cause(problem: OSError, target: Path) -> str:
    if isinstance(problem, FileNotFoundError) and not target.parent.exists():
        return f"there is no folder {str(target.parent)!r}"
    if getattr(problem, "winerror", None) in (5, 32):  # access denied, sharing violation
        return f"{problem.strerror}; close the file if another program has it open"
    return problem.strerror or str(problem)
