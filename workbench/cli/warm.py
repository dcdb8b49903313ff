"""`workbench warm`: compile kernels now, so that nobody waits for them later."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated

import typer

from workbench.cli.arguments import load_model
from workbench.cli.terminal import say

_LOWEST_PRIORITY = 19  # on Unix


def warm(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[MODEL]...", help="Compile only what these models need. Their sizes must be fixed."),
    ] = None,
) -> None:
    """Fill this machine's kernel cache, so that a model's first run does not wait for the compiler."""
    from workbench.backends.cpu.common import common_kernels
    from workbench.backends.cpu.jit.cache import folder
    from workbench.backends.cpu.jit.helpers import cache_is_writable, compile_kernels
    from workbench.errors import InputError

    if not cache_is_writable():
        raise InputError(f"cannot write to {str(folder())!r}; set NUMBA_CACHE_DIR to a folder of yours")
    for name in names or ():
        with load_model(name).compile() as session:
            _ = session.plan
    if not names:
        compile_kernels(common_kernels())
    say(f"The kernels are in {folder()}")


@contextmanager
def warming_in_background() -> Iterator[None]:
    """Run `workbench warm` at a low priority, for at most the length of the block."""
    import psutil

    command = [sys.executable, "-m", "workbench", "warm"]
    quiet = subprocess.DEVNULL
    # On Windows a virtual environment's Python starts the real one at once, so the priority must be there to inherit.
    flags = getattr(subprocess, "IDLE_PRIORITY_CLASS", 0)
    try:
        process = psutil.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, creationflags=flags)
    except OSError:  # kernels then compile when they are first used
        yield
        return
    try:
        with suppress(psutil.Error):
            process.nice(flags or _LOWEST_PRIORITY)
        yield
    finally:
        with suppress(psutil.Error):
            process.kill()
        process.wait()
