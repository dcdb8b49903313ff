"""Processes of their own, and caps on them, so that a missing check fails a test and not the machine."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[2]


def cap_memory(extra_bytes):
    """Allow this much more address space than the process has now. Only Linux can."""
    import resource

    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + extra_bytes, resource.getrlimit(resource.RLIMIT_AS)[1]))


@contextmanager
def capped(seconds=5, extra_bytes=1 << 28):
    """Within this, the process ends if it uses more processor time, and cannot have more memory."""
    import resource

    before = resource.getrlimit(resource.RLIMIT_AS)
    cap_memory(extra_bytes)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_AS, before)


def start(*arguments, **environment):
    """A new Python at the repository's root."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, *arguments], env=os.environ | environment, cwd=ROOT, **pipes)


def output_of(process):
    out, err = process.communicate()
    assert process.returncode == 0, f"status {process.returncode}\n{out[-3000:]}{err[-3000:]}"
    return out


def python(*arguments, **environment):
    return output_of(start(*arguments, **environment))
