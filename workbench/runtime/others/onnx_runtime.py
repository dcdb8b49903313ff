"""ONNX Runtime as an engine."""

import json
import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from workbench.errors import InputError, UnsupportedError, check_choice
from workbench.runtime.others.engine import Compiled, Engine, Feeds, Timed, watched
from workbench.runtime.others.network import Network
from workbench.runtime.others.trace import read_trace
from workbench.tensors.types import Shape
from workbench.wording import did_you_mean

_ARGUMENTS = ("providers", "provider_options", "disabled_optimizers")  # of `InferenceSession` itself
_OURS_TO_SET = {
    "intra_op_num_threads": "pass threads=",
    "enable_profiling": "call session.profile",
    "profile_file_prefix": "call session.profile",
}
_FATAL_ONLY = 4  # its errors are raised as well as logged


class OnnxRuntime(Engine):
    """`options` has `_ARGUMENTS`, attributes of `SessionOptions`, and configuration entries, whose keys hold a dot."""

    name = "onnxruntime"
    fixes_sizes = False

    def __init__(self, threads: int, options: Mapping[str, Any]) -> None:
        super().__init__(threads, options)
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # which it reads as it starts
        self._ort = self.library()
        self._ort.disable_telemetry_events()  # for builds that do not know that variable
        self._arguments = {key: value for key, value in options.items() if key in _ARGUMENTS}
        self._settings = {key: value for key, value in options.items() if key not in _ARGUMENTS}
        providers = self._arguments.get("providers", "CPUExecutionProvider")
        self._arguments["providers"] = [providers] if isinstance(providers, str) else providers
        with self.reported(InputError, "does not take these runtime_options"):
            for provider in self._provider_names():
                check_choice("a provider", provider, self._ort.get_available_providers())
            self._session_options()

    def compile(self, network: Network, shapes: Sequence[Shape | None] | None) -> Compiled:
        with network.file(shapes) as path:
            return partial(self._session(network, path, self._session_options()).run, None)

    def time(self, network: Network, shapes: Sequence[Shape | None] | None, feeds: Feeds, runs: int) -> Timed:
        with network.file(shapes) as path:
            options = self._session_options()
            options.enable_profiling = True
            options.profile_file_prefix = str(path.with_name("trace"))
            session = self._session(network, path, options)
            try:
                seen = [watched(partial(session.run, None, feeds)) for _ in range(runs)]
            finally:
                trace = Path(session.end_profiling())
            timed = read_trace(json.loads(trace.read_bytes()), network)
        if len(timed.runs) < runs:
            raise InputError(f"ONNX Runtime's profiler was full after {len(timed.runs)} runs; ask for fewer")
        waited = (
            run._replace(waited_ns=each.waited_ns, longest_wait_ns=each.longest_wait_ns)
            for run, each in zip(timed.runs, seen, strict=True)
        )
        return timed._replace(runs=list(waited))

    def _provider_names(self) -> list[str]:
        return [each if isinstance(each, str) else each[0] for each in self._arguments["providers"]]

    def _session(self, network: Network, path: Path, options: Any) -> Any:
        with self.reported(UnsupportedError, f"cannot compile {network.graph.name!r}"):
            session = self._ort.InferenceSession(path, options, enable_fallback=False, **self._arguments)
        if absent := [name for name in self._provider_names() if name not in session.get_providers()]:
            raise UnsupportedError(f"ONNX Runtime could not start {absent[0]}; its libraries or its device are missing")
        return session

    def _session_options(self) -> Any:
        options = self._ort.SessionOptions()
        options.intra_op_num_threads = self.threads
        options.log_severity_level = _FATAL_ONLY
        attributes = [name for name, member in vars(type(options)).items() if isinstance(member, property)]
        for key, value in self._settings.items():
            if key in _OURS_TO_SET:
                raise InputError(f"runtime_options cannot set {key}; {_OURS_TO_SET[key]}")
            if "." in key:
                options.add_session_config_entry(key, str(int(value) if isinstance(value, bool) else value))
            elif key not in attributes:
                hint = did_you_mean(key, [*attributes, *_ARGUMENTS])
                raise InputError(f"ONNX Runtime has no session option {key!r}.{hint}")
            elif isinstance(value, str) and (members := getattr(getattr(options, key), "__members__", None)):
                check_choice(key, value, members)
                setattr(options, key, members[value])
            else:
                setattr(options, key, value)
        return options
