"""The backends, by name. Each is imported when a session first asks for it."""

from typing import TYPE_CHECKING

from workbench.errors import InputError
from workbench.uninterrupted import import_whole

if TYPE_CHECKING:  # the command line reads the names below before it needs NumPy
    from workbench.backends.base import Backend

BACKENDS = {
    "cpu": "cpu.backend.Cpu",
    "reference": "reference.Reference",
    "onnx": "onnx.Onnx",
    "cuda": "cuda.Cuda",
}
DEFAULT_BACKENDS = ("cpu", "reference", "onnx")


def backend_named(name: str, threads: int) -> "Backend":
    if name not in BACKENDS:
        raise InputError(f"there is no backend {name!r}; choose from {', '.join(map(repr, BACKENDS))}")
    module, kind = BACKENDS[name].rsplit(".", 1)
    backend: Backend = getattr(import_whole(f"{__name__}.{module}"), kind)(threads)
    return backend
