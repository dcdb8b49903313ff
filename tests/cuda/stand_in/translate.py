"""PTX to C, an instruction at a time, for the instructions that the kernels compile to. Any other is an error."""

import re

PRELUDE = """
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
typedef uint32_t u32, b32; typedef uint64_t u64, b64; typedef int32_t s32; typedef int64_t s64; typedef float f32;
typedef union { u32 u; f32 f; } word;
#define AT(type, address, size) (*(type *)((address) % (size) ? abort(), 0 : (address)))
#define SHARED(type, at, size) AT(type, ((u64)(u32)(at) + (size) > room ? abort(), 0 : (u64)shared + (u32)(at)), size)
static f32 rounded_down(double x) { f32 y = x; return y > x ? nextafterf(y, -INFINITY) : y; }
static f32 rounded_in(double x) { f32 y = x; return fabs(y) > fabs(x) ? nextafterf(y, 0) : y; }
static f32 flushed(f32 x) { return fabsf(x) < 0x1p-126f ? copysignf(0, x) : x; }
"""
SPECIAL = {"%tid.x": "thread", "%ctaid.x": "block", "%ntid.x": "threads", "shared_memory": "0"}
FORMS = {
    "add": "{0} + {1}", "sub": "{0} - {1}", "mul": "{0} * {1}", "mul.lo": "{0} * {1}", "mad.lo": "{0} * {1} + {2}",
    "div": "{0} / {1}", "div.rn": "{0} / {1}", "rem": "{0} % {1}", "neg": "-{0}", "mov": "{0}",
    "and": "{0} & {1}", "or": "{0} | {1}", "xor": "{0} ^ {1}", "not": "~{0}", "shl": "{0} << {1}", "shr": "{0} >> {1}",
    "min": "{0} < {1} ? {0} : {1}", "max": "{0} > {1} ? {0} : {1}", "selp": "{2} ? {0} : {1}",
    "mul.hi": "(u64){0} * {1} >> 32", "mul.wide": "(s64){0} * {1}", "abs": "fabsf({0})", "sqrt.rn": "sqrtf({0})",
    "copysign": "copysignf({1}, {0})", "fma.rn": "fmaf({0}, {1}, {2})", "rcp.rn": "1 / {0}",
    "fma.rm": "rounded_down((double){0} * {1} + {2})", "add.rz": "rounded_in((double){0} + {1})",
    "rcp.approx.ftz": "flushed(1 / flushed({0}))", "ex2.approx.ftz": "flushed(exp2f({0}))",
    "setp.eq": "{0} == {1}", "setp.ne": "{0} != {1}", "setp.lt": "{0} < {1}", "setp.le": "{0} <= {1}",
    "setp.gt": "{0} > {1}", "setp.ge": "{0} >= {1}", "setp.ltu": "!({0} >= {1})", "setp.nan": "isunordered({0}, {1})",
    "cvt.s64": "{0}", "cvt.u64": "{0}", "cvt.u32": "{0}", "cvt.rn.f32": "{0}", "cvt.rmi.f32": "floorf({0})",
    "cvt.rni.f32": "rintf({0})", "cvt.sat.f32": "fminf(fmaxf({0}, 0), 1)",
}  # fmt: skip


def translated(ptx):
    """A C function `kernel` that runs one thread, and the size of each of its parameters."""
    head, _, body = re.sub(r"//.*", "", ptx).partition("\n{")
    body = re.sub(r"(%[a-z]+)(?=[\d<])", r"\1_", body)  # or the register %f32 would be named as a type is
    sizes = [str(int(bits) // 8) for bits in re.findall(r"\.param \.[usf](\d+)", head)]
    lines = [
        PRELUDE,
        f"const int sizes[] = {{{', '.join(sizes)}, 0}}, most_threads = {re.search(r'maxntid ([0-9]+)', head)[1]};",
        f"const int has_barriers = {int('bar.sync' in body)};",
        "void kernel(u64 *given, u32 thread, u32 threads, u32 block, char *shared, u32 room, void (*barrier)(void)) {",
    ]
    for line in filter(None, (line.strip(" \t;") for line in body.rpartition("}")[0].splitlines())):
        if declared := re.fullmatch(r"\.reg \.(\w+)\s+%(\w+)<(\d+)>", line):
            kind, name, count = declared.groups()
            lines.append(f"{kind.replace('pred', 'u32')} {', '.join(f'{name}{at}' for at in range(int(count)))};")
        elif line.endswith(":"):
            lines.append(line.removeprefix("$") + ";")
        elif not line.startswith(".pragma"):
            negated, guard, opcode, rest = re.fullmatch(r"(?:@(!?)%(\w+) )?(\S+)\s*(.*)", line).groups()
            statement = _statement(opcode, re.findall(r"[^\s,{}]+", rest))
            lines.append(f"if ({negated}{guard}) {{ {statement}; }}" if guard else f"{statement};")
    return "\n".join([*lines, "}"])


def _statement(opcode, operands):
    name, _, kind = opcode.rpartition(".")
    if opcode in ("ret", "bar.sync", "bra", "bra.uni"):
        return {"ret": "return", "bar.sync": "barrier()"}.get(opcode) or f"goto {operands[0].removeprefix('$')}"
    if name == "ld.param":
        return f"{operands[0][1:]} = *({kind} *)&given[{re.fullmatch(r'.*_param_([0-9]+).', operands[1])[1]}]"
    if name[:3] in ("ld.", "st."):
        place, *items = operands if name[0] == "s" else (operands[-1], *operands[:-1])
        base, _, shift = place[1:-1].partition("+")
        access = "SHARED" if "shared" in name else "AT"
        first = f"(&{access}({kind}, {_value(base, 'u64')} + {shift or 0}, {4 * len(items)}))"
        if name[0] == "s":
            return "; ".join(f"{first}[{at}] = {_value(item, kind)}" for at, item in enumerate(items))
        return "; ".join(_assigned(item, f"{first}[{at}]", kind) for at, item in enumerate(items))
    if kind == "pred":
        return f"{operands[0][1:]} = 1 & ({FORMS[name].format(*(_value(x, 'u32') for x in operands[1:]))})"
    if name in ("add", "sub", "mul.lo", "mad.lo", "neg"):
        kind = kind.replace("s", "u")  # these wrap around
    assert not (kind == "f32" and name in ("min", "max", "setp.ne")), "C has another meaning for a NaN here"
    result = FORMS[name].format(*(_value(x, kind) for x in operands[1:]))
    return _assigned(operands[0], result, "f32" if name.endswith("f32") else kind)


def _value(operand, kind):
    """A register's bits keep their place whatever type an instruction reads them as."""
    if operand.startswith("0f"):
        return f"((word){{.u = 0x{operand[2:]}}}).{'f' if kind == 'f32' else 'u'}"
    if operand.startswith("%f"):
        return operand[1:] if kind == "f32" else f"(({kind})((word){{.f = {operand[1:]}}}).u)"
    text = SPECIAL.get(operand) or operand.removeprefix("%")
    if operand.startswith("%p"):
        return text
    return f"((word){{.u = {text}}}).f" if kind == "f32" else f"(({kind}){text})"


def _assigned(register, value, kind):
    if register.startswith("%f") and kind != "f32":
        value = f"((word){{.u = {value}}}).f"
    elif register.startswith("%r") and kind == "f32":
        value = f"((word){{.f = {value}}}).u"
    return f"{register[1:]} = {value}"
