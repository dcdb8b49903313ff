"""The flags of MindSpore Lite's benchmark, and their syntax."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from workbench.backends import DEFAULT_BACKENDS
from workbench.errors import InputError, UnsupportedError
from workbench.wording import did_you_mean

if TYPE_CHECKING:
    pass

# Each flag with its default, whose type is the flag's.
HONOURED: dict[str, Any] = {
    "modelFile": "", "modelType": "MindIR", "inDataFile": "", "inputShape": "", "inputShapes": "",
    "device": "CPU", "enableFp16": False, "numThreads": 2, "cpuBindMode": 1, "cpuCoreList": "",
    "loopCount": 10, "warmUpLoopCount": 3, "timeProfiling": False, "perfProfiling": False, "perfEvent": "CYCLE",
    "benchmarkDataFile": "", "benchmarkDataType": "FLOAT", "accuracyThreshold": 0.5, "cosineDistanceThreshold": -1.1,
}  # fmt: skip
# These are taken only at their defaults, where they ask for nothing.
REFUSED: dict[str, Any] = {
    "enableParallel": False, "interOpParallelNum": 1, "provider": "litert", "delegateMode": "",
    "enableGLTexture": False, "configFile": "", "GroupInfoFile": "", "deviceId": -1, "rankId": -1,
    "decryptKey": "", "cryptoLibPath": "", "enableParallelPredict": False, "parallelNum": 2, "parallelTaskNum": 2,
    "workersNum": 2, "enableSharedThreadPool": False, "threadNumLimitPerWorker": "", "threadNumRemainingPerWorker": "",
}  # fmt: skip
FLAGS = HONOURED | REFUSED

DEVICES = {"CPU": None, "GPU": ["cuda", *DEFAULT_BACKENDS]}
BIND_MODES = ("NO_BIND", "HIGHER_CPU", "MID_CPU")
CHOICES: dict[str, Sequence[Any]] = {
    "modelType": ("MindIR", "MindIR_Lite"),
    "device": tuple(DEVICES),
    "cpuBindMode": range(len(BIND_MODES)),
    "benchmarkDataType": ("FLOAT", "INT32", "INT8", "UINT8"),
}
LEAST = {"numThreads": 1, "loopCount": 1, "warmUpLoopCount": 0}


def parse_flags(arguments: Iterable[str]) -> dict[str, Any]:
    """Every flag's value. They are `--name=value`, and booleans also `--name` and `--no-name`."""
    given: dict[str, Any] = {}
    for argument in arguments:
        name, equals, text = argument.removeprefix("--").partition("=")
        if not equals and isinstance(FLAGS.get(name.removeprefix("no-")), bool):
            name, equals, text = name.removeprefix("no-"), "=", str(not name.startswith("no-"))
        if name not in FLAGS or not argument.startswith("--"):
            hint = did_you_mean(f"--{name}", [f"--{flag}" for flag in FLAGS])
            raise InputError(f"{argument.partition('=')[0]!r} is not a flag of MindSpore Lite's benchmark.{hint}")
        if name in given or not equals:
            raise InputError(f"give --{name} once, as --{name}=VALUE")
        given[name] = _value(name, text)
    if not given.get("modelFile"):
        raise InputError("--modelFile must name a model")
    return FLAGS | given


def _value(name: str, text: str) -> Any:
    kind = type(FLAGS[name])
    try:
        value = {"true": True, "false": False, "1": True, "0": False}[text.lower()] if kind is bool else kind(text)
    except (KeyError, ValueError):
        what = {bool: "true or false", int: "a whole number", float: "a number"}[kind]
        raise InputError(f"--{name} takes {what}, not {text!r}") from None
    if name in REFUSED and value != REFUSED[name]:
        raise UnsupportedError(f"--{name} asks for something that nn-workbench does not have; leave it out")
    if name in CHOICES and value not in CHOICES[name]:
        raise UnsupportedError(f"--{name}={text} is not supported; choose from {', '.join(map(str, CHOICES[name]))}")
    if name in LEAST and value < LEAST[name]:
        raise InputError(f"--{name} must be at least {LEAST[name]}, not {value}")
    return value
