"""`workbench warm`: compile kernels now, so that nobody waits for them later."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated

import typer

from workbench.cli.arguments import load_model
from workbench.cli.terminal import say

_LOWEST_PRIORITY = 19  # on Unix; Windows has a name for it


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

    quiet = subprocess.DEVNULL
    try:
        process = psutil.Popen([sys.executable, "-m", "workbench", "warm"], stdin=quiet, stdout=quiet, stderr=quiet)
    except OSError:  # kernels then compile when they are first used
        yield
        return
    try:
        with suppress(psutil.Error):
            process.nice(getattr(psutil, "IDLE_PRIORITY_CLASS", _LOWEST_PRIORITY))
        yield
    finally:
        with suppress(psutil.Error):
            process.kill()
        process.wait()
