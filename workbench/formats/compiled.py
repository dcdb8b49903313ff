"""Models that were compiled for one accelerator or one machine, and which file to open in their place."""

import re
from pathlib import PurePosixPath
from typing import NamedTuple

from workbench.graph.source import SourceNode


class _Compiler(NamedTuple):
    """One whose result is still a model file, with `operators` (a pattern) that only its own runtime knows."""

    operators: str
    target: str
    ending: str  # of the file that it takes
    mark: str = ""  # what it adds to that file's name


_COMPILERS = (
    _Compiler("edgetpu-custom-op", "a Coral Edge TPU", ".tflite", "_edgetpu"),
    _Compiler("ethos-u", "an Arm Ethos-U, by Vela", ".tflite", "_vela"),
    _Compiler("NeutronGraph", "an NXP Neutron NPU", ".tflite", "_converted"),
    _Compiler("vsi-npu", "a VeriSilicon NPU", ".tflite"),
    _Compiler("DISPATCH_OP", "an NPU, by LiteRT", ".tflite"),
    _Compiler(r"com\.microsoft\.EPContext", "an accelerator, by ONNX Runtime", ".onnx", "_ctx"),
    _Compiler(r"com\.microsoft\.Snpe", "Qualcomm's SNPE", ".onnx"),
    _Compiler("neu mode", "an Axera NPU", ".onnx"),
)
_OWN_LAYOUTS = r"com\.microsoft\.nchwc\..+|com\.ms\.internal\.nhwc\..+"
_TENSORRT_PLUGINS = r".+_TRT|(TRT|trt)\..+|mmdeploy\.TRT.+"
_SEARCHES = r"com\.microsoft\.(BeamSearch|GreedySearch|Sampling|WhisperBeamSearch)"

# Files in a runtime's own format: what each is, its usual endings, and how it begins, if it has a signature.
_BINARIES = (
    ("a TensorRT engine, compiled for one NVIDIA GPU", ".engine .plan .trt", rb"[fp]trt|.{4}\{\".*\}[fp]trt"),
    ("compiled for a Hailo accelerator", ".hef", rb"\x01HEF"),
    ("compiled for a Rockchip NPU", ".rknn .rkllm", rb"RKN[NX]"),
    ("compiled for a VeriSilicon NPU", ".nbg", rb"VPMN"),
    ("compiled for one device, by OpenVINO, as for an OAK camera", ".blob .superblob", None),
    ("compiled for a Qualcomm chip", ".dlc", None),
    ("compiled for a Huawei Ascend NPU", ".om", None),
    ("compiled for a Kendryte chip", ".kmodel", None),
    ("compiled for a Sophgo TPU", ".bmodel .cvimodel", None),
    ("compiled for an AMD or Xilinx DPU", ".xmodel", None),
    ("compiled for a MediaTek NPU", ".dla", None),
    ("compiled for Sony's IMX500 camera", ".rpk", None),
    ("an ExecuTorch program", ".pte", rb".{4}ET\d\d"),
    ("a Core ML model", ".mlmodel .mlpackage .mlmodelc", None),
)


def explain_binary(name: str, data: bytes = b"") -> str | None:
    """What a file is that none of our readers takes, if its first bytes or its name show that it was compiled."""
    ending = PurePosixPath(name).suffix.lower()
    by_content = [what for what, _, start in _BINARIES if start and re.match(start, data[:65536], re.DOTALL)]
    by_name = [what for what, endings, _ in _BINARIES if ending in endings.split()]
    for what in by_content or by_name:
        return f"it is {what}, which only its own runtime reads; open the model that it was made from, as ONNX"
    return None


def is_compiled(node: SourceNode) -> bool:
    """Whether the node is the work of a compiler, so that only another file can help."""
    return _compiler(node) is not None or re.fullmatch(_OWN_LAYOUTS, node.op_type) is not None


def family(node: SourceNode) -> str:
    """What a refusal calls the node's operator. Those of a machine's own layout are many, and have one cause."""
    return f"{node.op_type.rpartition('.')[0]}.*" if re.fullmatch(_OWN_LAYOUTS, node.op_type) else node.op_type


def why_missing(node: SourceNode) -> str:
    """Why there is no lowering for a node's operator, and what to do if there never can be one."""
    if compiler := _compiler(node):
        maker = f" ({node.attributes['source']})" if isinstance(node.attributes.get("source"), str) else ""
        return (
            f"it was compiled for {compiler.target}{maker}; open the {compiler.ending} file that it was compiled from"
        )
    if re.fullmatch(_OWN_LAYOUTS, node.op_type):
        return (
            "ONNX Runtime laid it out for the machine that saved it; open the original file, or save it again with"
            " graph_optimization_level set to ORT_ENABLE_EXTENDED"
        )
    if re.fullmatch(_TENSORRT_PLUGINS, node.op_type):
        return "it is a TensorRT plugin; export the model without plugins, as for ONNX Runtime"
    if re.fullmatch(_SEARCHES, node.op_type):
        return "it is ONNX Runtime's loop that generates text; open the encoder or the decoder that it was made from"
    if node.dialect == "tflite" and node.op_type.startswith("Flex"):
        return (
            "it is a TensorFlow operator for the Flex delegate, and is not implemented; convert the model with"
            " TFLITE_BUILTINS alone, or convert it to ONNX"
        )
    return "this operator is not implemented"


def original_name(name: str, node: SourceNode) -> str | None:
    """The likely name of the file that a model of this name was compiled from, if the compiler marks its names."""
    compiler = _compiler(node)
    if compiler and compiler.mark and name.endswith(compiler.mark):
        return name.removesuffix(compiler.mark) + compiler.ending
    return None


def _compiler(node: SourceNode) -> _Compiler | None:
    return next((each for each in _COMPILERS if re.fullmatch(each.operators, node.op_type)), None)
