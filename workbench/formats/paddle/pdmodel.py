"""The protobuf graph of Paddle 1 and 2: operators that read and write named variables, in order."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from workbench.errors import require
from workbench.formats.modules import of_scopes
from workbench.formats.paddle.dialect import OLD_FORMS, PaddleNode
from workbench.formats.paddle.program import Program
from workbench.formats.paddle.schema import DENSE_TENSOR, DTYPE_BY_CODE, SCHEMA, tensor_type
from workbench.formats.protobuf import text

# The field that holds an attribute's value, by the attribute's kind.
_FIELDS = (
    *("int", "float", "string", "ints", "floats", "strings", "bool", "bools", "block", "long", "blocks", "longs"),
    *("doubles", "variable", "variables", "double", "scalar", "scalars"),
)
_BOOKKEEPING = {"op_callstack", "op_device", "op_role", "op_role_var", "with_quant_attr"}
_ANY_AREA = re.compile(
    r"(depthwise_)?conv2d|(batch|instance)_norm|elementwise_\w+|(leaky_|p)?relu6?|sigmoid|tanh|scale|concat|pixel_shuffle"
)
_TRAINING_PORTS = {"MeanOut", "VarianceOut", "SavedMean", "SavedVariance", "ReserveSpace", "XShape"}


def read_pdmodel(data: bytes) -> Program:
    proto = SCHEMA.parse("Program", data, "the Paddle program")
    program = Program("Paddle (pdmodel)")
    block = proto.blocks[0]
    version = proto.version.number
    if version:
        program.properties["producer"] = f"Paddle {version // 10**6}.{version // 1000 % 1000}.{version % 1000}"
    for variable in block.variables:
        if variable.type.kind == DENSE_TENSOR:
            program.types[text(variable.name)] = tensor_type(variable.type.dense.tensor)
            if variable.persistable:
                program.weights.add(text(variable.name))
    variables = _Variables(program, block.operators)
    for operator in block.operators:
        node = _node(operator, variables)
        if node.op_type == "feed":
            program.inputs += [(node.attributes.get("col", 0), name) for name in node.outputs]
        elif node.op_type == "fetch":
            program.outputs += [(node.attributes.get("col", 0), name) for name in node.inputs]
        else:
            program.nodes.append(node)
    checked = any(variable.need_check_feed for variable in block.variables)
    if not checked and all(map(_takes_any_area, program.nodes)):
        _open_areas(program)
    return program


def _takes_any_area(node: PaddleNode) -> bool:
    return bool(_ANY_AREA.fullmatch(node.op_type)) and "NHWC" not in node.attributes.values()


def _open_areas(program: Program) -> None:
    """Paddle does not hold unchecked inputs to their sizes, so a fully convolutional model takes any picture."""
    for name, kind in program.types.items():
        if name not in program.weights and len(kind.shape or ()) == 4:
            program.types[name] = kind.with_shape((*kind.dims[:2], None, None))


class _Variables:
    """Gives each value of a variable a name of its own.

    The plain name goes to the first value of an input or a weight, and to the last of any other variable.
    """

    def __init__(self, program: Program, operators: Sequence[Any]) -> None:
        self.types = program.types
        self.current = {name: name for name in program.weights}
        self.total = Counter(name for op in operators for names in _ports(op.outputs).values() for name in names)
        self.written = Counter[str]()
        self.given = set(program.weights)

    def read(self, name: str) -> str:
        """ "" for a variable that has no value yet, such as the list that a loop fills."""
        return self.current.get(name, name if name in self.types and name not in self.total else "")

    def write(self, name: str, fed: bool) -> str:
        self.written[name] += 1
        plain = name not in self.given and (fed or self.written[name] == self.total[name])
        self.current[name] = name if plain else f"{name}@{self.written[name]}"
        if plain:
            self.given.add(name)
        elif name in self.types:
            self.types[self.current[name]] = self.types[name].with_shape(None)
        return self.current[name]


def _node(operator: Any, variables: _Variables) -> PaddleNode:
    op_type = text(operator.type)
    inputs = _ports(operator.inputs)
    outputs = _ports(operator.outputs)
    attributes = {}
    for attribute in operator.attributes:
        name = text(attribute.name)
        require(0 <= attribute.kind < len(_FIELDS), f"attribute {name!r} of a {op_type} is of an unknown kind")
        field = _FIELDS[attribute.kind]
        if field.startswith("variable"):  # an attribute that is computed
            inputs[name] = [*map(text, attribute.variables)] or [text(attribute.variable)]
        elif name not in _BOOKKEEPING:
            attributes[name] = _value(name, field, getattr(attribute, field))
    form = OLD_FORMS.get(op_type)
    order, results = (form.sources, form.results) if form else ([], ())
    read = [(port, name) for port in dict.fromkeys([*order, *inputs]) for name in inputs.get(port, ())]
    names = tuple(variables.read(name) for _, name in read)
    written = [name for port in dict.fromkeys([*results, *outputs]) for name in outputs.get(port, [""])]
    made = tuple(name and variables.write(name, op_type == "feed") for name in written)
    modules = of_scopes(str(attributes.pop("op_namescope", "")))
    ports = tuple(port for port, _ in read)
    return PaddleNode(made[0] if made else "", op_type, names, made, attributes, modules=modules, ports=ports)


def _ports(ports: Iterable[Any]) -> dict[str, list[str]]:
    used = (port for port in ports if port.variables and port.name not in _TRAINING_PORTS)
    return {text(port.name): [*map(text, port.variables)] for port in used}


def _value(name: str, field: str, raw: Any) -> Any:
    if field.endswith("s"):
        return [_value("", field[:-1], item) for item in raw]
    if field == "scalar":
        return {1: raw.bool, 2: raw.integer}.get(raw.kind, raw.real)
    if name.endswith("dtype") and raw in DTYPE_BY_CODE:
        return DTYPE_BY_CODE[raw].name
    return text(raw) if field == "string" else raw
