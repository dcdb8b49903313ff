"""The dump of tensors that `MINDSPORE_DUMP_CONFIG` asks for, under the names that MindSpore Lite gives them."""

import json
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.cli.terminal import complain
from workbench.errors import InputError

if TYPE_CHECKING:
    from workbench.model import Model
    from workbench.runtime.callbacks import NodeCall
    from workbench.runtime.session import Session
    from workbench.tensors.types import Array

DTYPE_WORDS = ("Float16", "Float32", "Int8", "Int16", "Int32", "UInt8", "UInt16", "UInt32", "Bool")
DUMP_VARIABLE = "MINDSPORE_DUMP_CONFIG"
_NOT_IN_A_FILE_NAME = r'[/\\:*?"<>|\0-\x1f]' if sys.platform == "win32" else r"[/\\]"
DUMP_KEYS: dict[str, Any] = {"dump_mode": None, "path": None, "net_name": "default", "input_output": 0, "kernels": []}


@dataclass(frozen=True)
class Dump:
    """What the JSON file that `MINDSPORE_DUMP_CONFIG` names asks for. `nodes` is None for all."""

    folder: Path
    nodes: Sequence[str] | None
    sides: Sequence[str]

    @classmethod
    def read(cls, path: str) -> "Dump":
        where = f"cannot use {DUMP_VARIABLE}={path}"
        try:
            document = json.loads(Path(path).read_bytes())
        except OSError as problem:
            raise InputError(f"{where}: {problem.strerror}") from problem
        except (ValueError, RecursionError) as problem:
            raise InputError(f"{where}: it is not JSON ({problem})") from problem
        settings = document.get("common_dump_settings") if isinstance(document, dict) else None
        if not isinstance(settings, dict):
            raise InputError(f'{where}: it has no "common_dump_settings"')
        for key in settings.keys() - DUMP_KEYS.keys():
            complain("note", f"{key!r} in {path} is not used; the settings are {', '.join(DUMP_KEYS)}")
        values = {key: default if settings.get(key) is None else settings[key] for key, default in DUMP_KEYS.items()}
        mode, folder, net, sides, nodes = values.values()
        for key, valid, wanted in (
            ("dump_mode", mode in (0, 1), "0 for all nodes, or 1 for those listed"),
            ("path", folder and isinstance(folder, str), "a folder"),
            ("net_name", isinstance(net, str), "a name"),
            ("input_output", sides in (0, 1, 2), "0 for both, 1 for inputs or 2 for outputs"),
            ("kernels", isinstance(nodes, list) and all(isinstance(n, str) for n in nodes), "a list of node names"),
            ("dump_mode", mode or not nodes, '1 when "kernels" is not empty'),
        ):
            if not valid:
                found = "missing" if values[key] is None else json.dumps(values[key])
                raise InputError(f'{where}: "{key}" is {found}, but must be {wanted}')
        chosen = {0: ("input", "output"), 1: ("input",), 2: ("output",)}[sides]
        return cls(Path(f"{folder}/{net}"), nodes if mode else None, chosen)

    def run(self, model: "Model", session: "Session", feed: Mapping[str, "Array"]) -> None:
        """Dump one run, which is not among those that are timed."""
        from workbench.analysis.inspect.callbacks import make_folder
        from workbench.passes.image_layout import image_layout
        from workbench.tensors.files import write_tensor

        folder = make_folder(self.folder)
        sources = {node.name: node for node in model.source.nodes}
        if self.nodes == []:
            complain("note", 'nothing is dumped, as "dump_mode" is 1 and "kernels" is empty')
        for name in self.nodes or ():
            if name not in sources:
                complain("note", f"the model has no node {name!r} to dump")
        words = {word.lower(): word for word in DTYPE_WORDS}

        def save(node: "NodeCall") -> None:
            source = sources[node.name]
            stem = re.sub(_NOT_IN_A_FILE_NAME, ".", node.name)
            ends = {"input": (source.inputs, node.inputs), "output": (source.outputs, node.outputs)}
            for side in self.sides if self.nodes is None or node.name in self.nodes else ():
                names, arrays = ends[side]
                for at, name in enumerate(names):
                    if name in arrays and hasattr(array := arrays[name], "dtype") and not array.dtype.hasobject:
                        layout = array.ndim == 4 and image_layout(model.graph, model.graph.tensors[name])
                        parts = [stem, side, at, "shape", *array.shape, words.get(array.dtype.name, "")]
                        write_tensor(folder / f"{'_'.join(map(str, parts + [layout] * bool(layout)))}.bin", array)

        session.run(feed, after=save)
