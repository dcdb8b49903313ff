"""The time and the memory of each lesson on one core, as Binder has. Linux only.

    python -m benchmarks.lessons [--cold]

Each lesson runs twice from top to bottom in a new kernel, and the second run, with a warm cache, is reported. With
`--cold`, it runs once with an empty cache of kernels.
"""

import argparse
import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from nbclient import NotebookClient

LIMIT_S, LIMIT_BYTES = 90, 1.5e9
PEAK = "import resource; print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)"


def run(path: Path, cold: bool) -> tuple[float, int]:
    """The seconds from starting the kernel to ending it, and the most memory that it held."""
    notebook = nbformat.read(path, as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell(PEAK))
    with TemporaryDirectory() as folder:
        if cold:
            os.environ["NUMBA_CACHE_DIR"] = folder
        started = time.perf_counter()
        NotebookClient(notebook, store_widget_state=False, resources={"metadata": {"path": folder}}).execute()
        return time.perf_counter() - started, int(notebook.cells[-1].outputs[0].text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cold", action="store_true")
    cold, within = parser.parse_args().cold, True
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    for path in sorted(Path(__file__).parents[1].glob("notebooks/[0-9]*.ipynb")):
        seconds, peak = [run(path, cold) for _ in range(1 if cold else 2)][-1]
        within &= peak < LIMIT_BYTES and (cold or seconds < LIMIT_S)
        print(f"{path.stem:<18}{seconds:6.1f} s{peak / 1e6:7.0f} MB", flush=True)
    raise SystemExit(0 if within else f"A lesson is over {LIMIT_S} s or {LIMIT_BYTES / 1e9} GB.")


if __name__ == "__main__":
    main()
