"""Other runtimes on our graph: ONNX Runtime and OpenVINO run and time the model, and we say whose time that is.

| Module | Job |
|---|---|
| `network` | the model as the ONNX that such a runtime is given |
| `engine`, `onnx_runtime`, `open_vino` | compiling, running and timing that ONNX; one module for each runtime |
| `runner` | the inside of a session, which plans with an engine in place of our backends |
| `trace` | the kernels and times in ONNX Runtime's trace file |
| `kinds`, `placement` | which of the network's nodes each kernel computes |
| `steps`, `profiles` | those kernels as the steps of a plan, and their times as a profile |
"""

from collections.abc import Mapping

from workbench.backends.base import Step
from workbench.errors import InputError, check_choice

OURS = "workbench"
TITLES = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}  # by the name that `runtime=` takes
RUNTIMES = (OURS, *TITLES)
LAUNCH_ONLY = "timed on the host, which may only launch it"  # a note on a step that ran on a device


class OtherStep(Step):
    """A kernel of another runtime. Its views have the right sizes, but the runtime does not show its memory."""

    @property
    def layout(self) -> str:
        return "layout unknown"


def check_runtime(runtime: str, options: object, backends: object, precision: str) -> None:
    """Raise `InputError` unless these arguments of `Model.compile` go together."""
    check_choice("runtime", runtime, RUNTIMES)
    if runtime == OURS:
        if options:
            raise InputError(f"runtime_options are for another runtime; add runtime={' or '.join(map(repr, TITLES))}")
        return
    if options is not None and not (isinstance(options, Mapping) and all(isinstance(key, str) for key in options)):
        raise InputError(f"runtime_options must be a dict from the names of settings to their values, not {options!r}")
    if backends is not None or precision != "float32":
        given = "precision" if backends is None else "backends"
        raise InputError(f"{given} is a setting of our own runtime; give {TITLES[runtime]} its own in runtime_options")
