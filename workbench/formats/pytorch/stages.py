"""Showing how far an export has come, and nothing else."""

import logging
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from io import StringIO

from workbench.progress_bar import progress_bar


@contextmanager
def quiet_stages(name: str) -> Iterator[Callable[[str], None]]:
    """Gives a function that shows a stage, in a notebook or a terminal. What the libraries print is held back."""
    logged_above = logging.root.manager.disable
    with (
        progress_bar(desc=name, bar_format="{desc} [{elapsed}]", leave=False, disable=None) as bar,
        warnings.catch_warnings(action="ignore"),
        redirect_stdout(StringIO()),
        redirect_stderr(StringIO()),
        _ticking(bar.refresh),
    ):
        logging.disable(logging.CRITICAL)
        try:
            yield lambda stage: bar.set_description_str(f"{name}: {stage}")
        finally:
            logging.disable(logged_above)


@contextmanager
def _ticking(tick: Callable[[], object]) -> Iterator[None]:
    """Call `tick` each second. A stage can take a minute, and a clock that runs shows that nothing hangs."""
    done = threading.Event()

    def run() -> None:
        while not done.wait(1):
            tick()

    clock = threading.Thread(target=run, name="workbench-progress", daemon=True)
    clock.start()
    try:
        yield
    finally:
        done.set()
        clock.join()
