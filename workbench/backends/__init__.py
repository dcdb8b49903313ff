"""The backends, by name. Each is imported when a session first asks for it."""

from importlib import import_module
from typing import TYPE_CHECKING

from workbench.errors import InputError

if TYPE_CHECKING:  # the command line reads the names below before it needs NumPy
    from workbench.backends.base import Backend

BACKENDS = {
    "cpu": "Cpu",
    "reference": "Reference",
    "onnx": "Onnx",
    "cuda": "Cuda",
}
DEFAULT_BACKENDS = ("cpu", "reference", "onnx")


def backend_named(name: str, threads: int, winograd: bool = True) -> "Backend":
    if name not in BACKENDS:
        raise InputError(f"there is no backend {name!r}; choose from {', '.join(map(repr, BACKENDS))}")
    backend: Backend = getattr(import_module(f"{__name__}.{name}"), BACKENDS[name])(threads, winograd)
    return backend
