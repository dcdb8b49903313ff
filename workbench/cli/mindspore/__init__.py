"""`workbench bench --modelFile=...`: a run and its printout, as those of MindSpore Lite's benchmark.

People's scripts search that printout, so its words are kept as they are, odd spellings too.
"""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any

from workbench.cli.arguments import load_model, parse_sizes
from workbench.cli.mindspore.dump import DUMP_VARIABLE, Dump
from workbench.cli.mindspore.flags import BIND_MODES, DEVICES, HONOURED, parse_flags
from workbench.cli.tensors import read_inputs, sized_inputs
from workbench.cli.terminal import complain, say
from workbench.errors import InputError, UnsupportedError, WorkbenchError
from workbench.wording import printable

if TYPE_CHECKING:
    from workbench.model import Model
    from workbench.runtime.profile import Profile
    from workbench.runtime.session import Session
    from workbench.tensors.types import Array, TensorInfo

# From each perf event to the title of its columns.
PERF_EVENTS = {
    "CYCLE": {"cycles": "cycles", "instructions": "ins"},
    "CACHE": {"cache-references": "cache ref", "cache-misses": "miss"},
    "STALL": {"stalled-cycles-frontend": "frontend", "stalled-cycles-backend": "backendend"},
}
SETTINGS = {
    "ModelPath": "modelFile", "ModelType": "modelType", "InDataPath": "inDataFile", "LoopCount": "loopCount",
    "DeviceType": "device", "AccuracyThreshold": "accuracyThreshold",
    "CosineDistanceThreshold": "cosineDistanceThreshold", "WarmUpLoopCount": "warmUpLoopCount",
    "NumThreads": "numThreads", "Fp16Priority": "enableFp16", "EnableParallel": "enableParallel",
    "calibDataPath": "benchmarkDataFile", "CalibDataType": "benchmarkDataType",
}  # fmt: skip
CPUS = Path("/sys/devices/system/cpu")


def is_dialect(arguments: Iterable[str]) -> bool:
    return any(argument.partition("=")[0] == "--modelFile" for argument in arguments)


def main(arguments: Sequence[str]) -> int:
    """Return the exit status."""
    if "--help" in arguments:
        say("usage: workbench bench --modelFile=FILE [--name=value ...]\nThe flags, with their defaults:")
        say("\n".join(f"  --{name}={json.dumps(default)}" for name, default in HONOURED.items()))
        return 0
    flags = parse_flags(arguments)
    name = Path(flags["modelFile"]).name
    try:
        _run(flags, name)
    except WorkbenchError:
        say(f"Run Benchmark {name} Failed : -1")
        raise
    say(f"Run Benchmark {name} Success.")
    return 0


def _run(flags: Mapping[str, Any], name: str) -> None:
    for title, flag in SETTINGS.items():
        say(f"{title} = {flags[flag] if isinstance(flags[flag], str) else format(flags[flag], 'g')}")
    say(f"cpuBindMode = {BIND_MODES[flags['cpuBindMode']]}")
    dump = Dump.read(os.environ[DUMP_VARIABLE]) if os.environ.get(DUMP_VARIABLE) else None
    started = perf_counter()
    model = load_model(flags["modelFile"])
    inputs = sized_inputs(model, _shapes(model, flags))
    with _compile(model, inputs, flags) as session:
        say(f"PrepareTime = {(perf_counter() - started) * 1000:g} ms")
        feed = _feed(inputs, flags["inDataFile"])
        if dump is not None:  # first, since a dump is most wanted when the check fails
            dump.run(model, session, feed)
        if flags["benchmarkDataFile"]:
            _mark_accuracy(session, feed, flags)
        else:
            _mark_performance(session, feed, flags, name)
    if dump is not None:
        say(f"Dumped file is saved to : {dump.folder}")


def _shapes(model: "Model", flags: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
    names = [x.name for x in model.inputs]
    flag = "inputShape" if flags["inputShape"] else "inputShapes"
    if not flags[flag]:
        return {}
    if flag == "inputShape":
        parts = [part.strip().rpartition(":") for part in flags[flag].split(";") if part.strip()]
        given = [part[0] for part in parts]
        sizes = [part[2] for part in parts]
    else:
        given = names
        sizes = flags[flag].split(":")
    if sorted(given) != sorted(names) or len(sizes) != len(names):
        raise InputError(f"--{flag}={flags[flag]} must have one shape for each input: {', '.join(map(repr, names))}")
    return {name: parse_sizes(text, f"--{flag}", "1,32,32,3") for name, text in zip(given, sizes, strict=True)}


def _compile(model: "Model", inputs: Sequence["TensorInfo"], flags: Mapping[str, Any]) -> "Session":
    shapes = {}
    for x in inputs:
        if x.shape is None or None in x.shape:
            raise InputError(f"input {x!r} has open sizes; give them with --inputShape={x.name}:1,...")
        shapes[x.name] = [size or 0 for size in x.shape]
    precision = "float16" if flags["enableFp16"] else "float32"
    try:
        return model.compile(shapes, DEVICES[flags["device"]], flags["numThreads"], precision)
    except (InputError, UnsupportedError) as problem:
        asked = ["--enableFp16"] * flags["enableFp16"] + [f"--device={flags['device']}"] * (flags["device"] != "CPU")
        if not asked:
            raise
        raise UnsupportedError(f"cannot run this model with {' and '.join(asked)}: {problem}") from problem


def _feed(inputs: Sequence["TensorInfo"], paths: str) -> dict[str, "Array"]:
    files = re.findall(r"[^\s,]+", paths)
    if not files:
        return default_inputs(inputs)
    if len(files) != len(inputs):
        raise InputError(f"--inDataFile names {len(files)} files, but the model's inputs are {list(inputs)}")
    return read_inputs(inputs, [f"{x.name}={file}" for x, file in zip(inputs, files, strict=True)])


def default_inputs(inputs: Sequence["TensorInfo"]) -> dict[str, "Array"]:
    """Float32 inputs are MindSpore Lite's to the bit, so that outputs recorded there hold. Others have its ranges."""
    import numpy as np

    twister, feed = np.random.RandomState(5489), {}  # C++'s mt19937 as it starts
    for x in inputs:
        shape = [size or 0 for size in x.shape or ()]
        if x.dtype.hasobject:
            raise UnsupportedError(f"input {x.name!r} is not numeric; give it as an ONNX .pb file in --inDataFile")
        if "float" in x.dtype.name:
            unit = twister.randint(0, 2**32, shape, np.uint32).astype(np.float32) / np.float32(2**32)
            values: Array = unit * (1 - np.float32(0.1)) + np.float32(0.1)
        else:
            low, high = {"int8": (-127, 127), "uint8": (0, 254)}.get(x.dtype.name, (0, 1))
            values = twister.randint(low, high + 1, shape)
        feed[x.name] = np.asarray(values).astype(x.dtype)
    return feed


def _mark_accuracy(session: "Session", feed: Mapping[str, "Array"], flags: Mapping[str, Any]) -> None:
    import numpy as np

    from workbench.analysis.benchmark.accuracy import measure_accuracy
    from workbench.analysis.benchmark.expected import read_expected_text
    from workbench.runtime.nans import refuse_nans

    def first(count: int, array: "Array") -> str:
        return " ".join(str(each) if array.dtype.hasobject else f"{each:g}" for each in array.flat[:count].tolist())

    expected = read_expected_text(flags["benchmarkDataFile"])
    say("MarkAccuracy")
    for at, array in enumerate(feed.values()):
        say(f"InData {at}: {first(20, array)}")
    results = session.run(feed)
    outputs = dict(zip(results.names, results, strict=True))
    if set(expected) != set(outputs):
        raise InputError(f"--benchmarkDataFile has {list(expected)}, but the model's outputs are {list(outputs)}")
    accuracy = measure_accuracy(outputs, expected, tolerance=0)
    refuse_nans(session, feed, results)
    say(" Comparing Output data ".center(55, "="))
    for y in accuracy.outputs:
        say(f"Data of node {y.name} : {first(50, outputs[y.name])}")
        if not np.isfinite(outputs[y.name]).all():
            raise WorkbenchError(f"output {y.name!r} holds an infinity")
        say(f"Mean bias of node/tensor {y.name} : {y.bias if y.bias > 1e-5 else 0:g}%")
    say(f"Mean bias of all nodes/tensors: {accuracy.bias:g}%\n{'=' * 55}")
    failures = accuracy.failures(max_bias=flags["accuracyThreshold"])
    if not failures and flags["cosineDistanceThreshold"] >= -1:
        for y in accuracy.outputs:
            say(f"Mean cosine distance of node/tensor {y.name} : {100 * y.cosine:g}%")
        say(f"Cosine distance of all nodes/tensors: {accuracy.cosine:.7g}")
        failures = accuracy.failures(min_cosine=flags["cosineDistanceThreshold"])
    if failures:
        raise WorkbenchError("; ".join(failures))


def _mark_performance(session: "Session", feed: Mapping[str, "Array"], flags: Mapping[str, Any], name: str) -> None:
    from workbench.analysis.benchmark.measure import benchmark
    from workbench.runtime.nans import refuse_nans

    refuse_nans(session, feed, session.run(feed))
    timed = flags["timeProfiling"]
    events = dict[str, str]()
    if flags["perfProfiling"] and timed:
        complain("note", "--timeProfiling takes the place of --perfProfiling")
    elif flags["perfProfiling"]:
        events = PERF_EVENTS.get(flags["perfEvent"], PERF_EVENTS["CYCLE"])
    loops = flags["loopCount"]
    cores = _cores(flags)
    say("Running warm up loops...\nRunning benchmark loops...")
    result = benchmark(
        session, feed, loops=loops, warmup=flags["warmUpLoopCount"], cores=cores, profile=timed, counters=events
    )
    if result.profile is not None:
        _print_tables(result.profile, events)
    least, most, mean = (f"{time_ns // 1000 / 1000:f} ms" for time_ns in (result.min_ns, result.max_ns, result.mean_ns))
    say(
        f"Model = {name}, NumThreads = {result.threads}, MinRunTime = {least}, MaxRuntime = {most}, AvgRunTime = {mean}"
    )


def _cores(flags: Mapping[str, Any]) -> Sequence[int] | None:
    """The big or the middle cores, by top speed. Where all are alike there is nothing to choose, and none is bound."""
    if flags["cpuCoreList"]:
        return parse_sizes(flags["cpuCoreList"], "--cpuCoreList", "0,1")
    speeds = {}
    with suppress(AttributeError, OSError, ValueError):  # only Linux says, and not on every machine
        files = {core: CPUS / f"cpu{core}/cpufreq/cpuinfo_max_freq" for core in sorted(os.sched_getaffinity(0))}
        speeds = {core: int(file.read_text()) for core, file in files.items()}
    if not flags["cpuBindMode"] or len(set(speeds.values())) < 2:
        return None
    top = max(speeds.values())
    middle = flags["cpuBindMode"] == 2
    return sorted(speeds, key=lambda core: (middle and speeds[core] == top, -speeds[core]))


def _print_tables(profile: "Profile", events: Mapping[str, str]) -> None:
    """By node and by type: counters if there are `events`, else times. Fused nodes are one, named for the first."""
    loops = len(profile.runs)
    shares = [share for share in profile.shares if share.steps]
    kernel_ms = sum(share.mean_ns for share in shares) / 1e6
    for heading in ("opName", "opType"):
        groups = defaultdict(list)
        for share in shares:
            groups[share.name if heading == "opName" else share.op_type].append(share)
        titles = [f"{title}({unit})" for title in events.values() for unit in "k%"]
        rows = [[heading, *(titles or ["avg(ms)", "percent", "calledTimes", "opTotalTime"])]]
        for name, group in sorted(groups.items()):
            cells = []
            ms = sum(share.mean_ns for share in group) / 1e6
            for counts in profile.counters.values():
                count = sum(counts[step.index] for share in group for step in share.steps)
                cells += [f"{count / 1000:.2f}", f"{count / (sum(counts) or 1):f}"]
            times = [f"{ms:f}", f"{ms / (kernel_ms or 1):f}", str(len(group) * loops), f"{ms * loops:f}"]
            rows.append([printable(name), *(cells or times)])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        say("-" * 73)
        for row in rows:  # `say` would make spaces of the tabs
            print("".join(f"{cell:{width}}\t" for cell, width in zip(row, widths, strict=True)))
    if not events:
        say(f"\ntotal time : {sum(profile.run_ns) / loops / 1e6:11.5f} ms,    kernel cost : {kernel_ms:.5f} ms\n")
