"""The JSON graph of Paddle 3, in which values are numbered, and a list of tensors is a value too."""

import json
from collections import Counter
from dataclasses import replace
from typing import Any

from workbench.errors import ModelError, require
from workbench.formats.modules import of_paddle_layers
from workbench.formats.paddle.dialect import PaddleNode
from workbench.formats.paddle.program import Program
from workbench.formats.paddle.schema import DTYPE_BY_TAG
from workbench.tensors.types import OBJECT, TensorType

_ONLY_FOR_TRAINING = "__non_persistable"  # in a parameter's name


def read_pir(data: bytes) -> Program:
    try:
        root = json.loads(data)
    except (ValueError, RecursionError) as problem:
        raise ModelError(f"the Paddle JSON is cut short or damaged ({problem}); download or export it again") from None
    try:
        reader = _Reader(max(1, int(root["base_code"]["version"])))
        for operator in root["program"]["regions"][0]["blocks"][0]["ops"]:
            reader.add(operator)
        return reader.finish()
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as problem:
        raise ModelError(f"the Paddle JSON is damaged: a part is missing or of the wrong kind ({problem})") from problem


class _Reader:
    """Tensors are named as Paddle 2 named them: `conv2d_3.tmp_0`. A list is spelt out wherever it is used."""

    def __init__(self, version: int) -> None:
        self.program = Program(f"Paddle (JSON version {version})")
        self.version = version
        self.values: dict[int, list[str]] = {0: [""]}  # the tensors in each value; 0 is an absent operand
        self.counts = Counter[str]()
        self.fetched: list[PaddleNode] = []

    def add(self, operator: dict[str, Any]) -> None:
        kind = operator["#"]
        if kind == "p":
            name = str(operator["A"][3])
            is_saved = operator.get("OA", [True])[0]  # an LSTM's dropout state may not be
            if not is_saved and _ONLY_FOR_TRAINING in name:
                self.values[operator["O"]["%"]] = [""]
            else:
                self._define(operator["O"], name)
                self.program.weights.add(name)
            return
        attributes = {str(item["N"]): _attribute(item["AT"]) for item in operator["A"]}
        for operand in operator["I"]:
            require(operand["%"] in self.values, f"a {kind} reads value {operand['%']}, which nothing produces")
        operands = [self.values[operand["%"]] for operand in operator["I"]]
        names = [name for operand in operands for name in operand]
        results = operator["O"]
        if kind == "0.combine":
            self.values[results[0]["%"]] = names
        elif kind == "0.split":
            self.values.update({result["%"]: [name] for result, name in zip(results, names, strict=True)})
        elif kind == "0.slice":
            self.values[results[0]["%"]] = [names[attributes["index"]]]
        elif kind in ("1.data", "1.feed"):
            self._define(results[0], name := str(attributes["name"]))
            self.program.inputs.append((int(attributes.get("col", len(self.program.inputs))), name))
        elif kind == "1.fetch":
            name = str(attributes["name"])
            self.fetched.append(PaddleNode(name, "fetch", (names[0],), (name,), version=self.version, ports=("0",)))
            self.program.outputs.append((int(attributes["col"]), name))
        else:
            self._compute(kind.partition(".")[2] or kind, operands, results, attributes)

    def finish(self) -> Program:
        """An output's name goes to the tensor that it fetches, unless that has a name from the file already."""
        program = self.program
        renamed = dict[str, str]()
        taken = program.weights | {name for _, name in program.inputs}
        for fetch in self.fetched:
            (old,) = fetch.inputs
            (new,) = fetch.outputs
            if old in program.types:
                program.types[new] = program.types[old]
            if old not in taken and old not in renamed:
                renamed[old] = new
            elif renamed.get(old, old) != new:
                program.nodes.append(fetch)
        for index, node in enumerate(program.nodes):
            inputs, outputs = (tuple(renamed.get(name, name) for name in side) for side in (node.inputs, node.outputs))
            program.nodes[index] = replace(node, inputs=inputs, outputs=outputs)
        program.types = {name: kind for name, kind in program.types.items() if renamed.get(name, name) == name}
        return program

    def _compute(self, op_type: str, operands: list[list[str]], results: list[Any], attributes: dict[str, Any]) -> None:
        name = f"{op_type.rstrip('_')}_{self.counts[op_type.rstrip('_')]}"
        outputs = list[str]()
        self.counts[op_type.rstrip("_")] += 1
        for result in results:
            kinds = result["TT"]["D"] if result["TT"]["#"] == "0.t_vec" else [result["TT"]]
            made = {f"{name}.tmp_{len(outputs) + index}": _type(kind) for index, kind in enumerate(kinds)}
            self.values[result["%"]] = list(made)
            self.program.types.update(made)
            outputs += made
        ports = tuple(str(place) for place, operand in enumerate(operands) for _ in operand)
        inputs = tuple(tensor for operand in operands for tensor in operand)
        modules = of_paddle_layers(str(attributes.pop("struct_name", "")))
        node = PaddleNode(
            name, op_type, inputs, tuple(outputs), attributes, "paddle", self.version, modules, ports=ports
        )
        self.program.nodes.append(node)

    def _define(self, result: dict[str, Any], name: str) -> None:
        self.values[result["%"]], self.program.types[name] = [name], _type(result["TT"])


def _type(kind: dict[str, Any]) -> TensorType:
    if kind["#"] != "0.t_dtensor":
        return TensorType(OBJECT, None)
    element, dims = kind["D"][:2]
    return TensorType.of(DTYPE_BY_TAG.get(element["#"], OBJECT), dims)


def _attribute(item: dict[str, Any]) -> Any:
    if "VD" in item:  # JSON has no numbers for "INF", "-INF" and "NaN"
        return float(item["VD"])
    if item["#"] == "0.a_array":
        return [_attribute(part) for part in item["D"]]
    return item["D"][-1] if item["#"] == "1.a_scalar" else item.get("D")
