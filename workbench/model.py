"""Loading a model, and what can be done with one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from time import perf_counter_ns
from typing import Any

from workbench import formats
from workbench.backends import DEFAULT_BACKENDS
from workbench.display import Displayable
from workbench.errors import InputError, ModelError
from workbench.formats import pytorch
from workbench.formats.bodies import with_bodies
from workbench.formats.filters import with_filter_axes
from workbench.formats.locate import Source, locate
from workbench.formats.lowering import lower
from workbench.formats.modules import with_modules
from workbench.graph.collector import collector_paused
from workbench.graph.metadata import QUANTIZATION_KEY, Metadata
from workbench.graph.signature import aliases_of
from workbench.graph.source import SourceGraph
from workbench.limits import reports_memory
from workbench.machine import available_threads
from workbench.passes.image_layout import image_layout
from workbench.passes.precision import PRECISIONS
from workbench.runtime.others import OURS, check_runtime
from workbench.runtime.session import Session
from workbench.tensors.types import TensorInfo
from workbench.wording import some


class Model(Displayable):
    """A neural network: `source` is the graph as its file has it, and `graph` the same in our operators.

    `inputs` and `outputs` are in the file's order. A model never changes, and may have operators that we cannot run.
    """

    def __init__(self, source: SourceGraph) -> None:
        self.source = with_bodies(with_modules(with_filter_axes(source)), formats.dialect_named)
        self.graph = lower(self.source, formats.dialect_named)
        self.inputs = tuple(map(self._info, source.inputs, aliases_of(source.inputs, source.signature.inputs)))
        self.outputs = tuple(map(self._info, source.outputs, aliases_of(source.outputs, source.signature.outputs)))
        self._load_ns = 0

    @property
    def name(self) -> str:
        """What titles and messages call it: the file's name, the hub name, or a builder's."""
        return self.source.name

    @property
    def metadata(self) -> Metadata:
        """The labels, preprocessing and other notes that the file records."""
        return self.source.metadata

    @reports_memory
    def compile(
        self,
        shapes: Mapping[str, Sequence[int]] | None = None,
        backends: Sequence[str] | None = None,
        threads: int | None = None,
        precision: str = "float32",
        outputs: Sequence[str] | None = None,
        *,
        winograd: bool = True,
        runtime: str = OURS,
        runtime_options: Mapping[str, Any] | None = None,
    ) -> Session:
        """Make a session that runs this model.

        Args:
            shapes: input shapes to plan for now. Other shapes that the model allows are planned when they come.
            backends: in order of preference; each node goes to the first that takes it, and nothing unlisted is used.
                The default is `["cpu", "reference", "onnx"]`.
            threads: by default, as many as the CPU affinity and the container's quota allow.
            precision: "float16" or "bfloat16" keeps the weights of float nodes in half the memory; sums stay float32.
            outputs: names of source tensors to return in place of the model's outputs. Only what they need is run.
            winograd: False computes 3x3 convolutions the direct way, which is slower and rounds a little less.
            runtime: "onnxruntime" or "openvino" has that runtime run and time the model, in place of our backends.
            runtime_options: that runtime's own settings, such as `{"providers": ["CUDAExecutionProvider"]}`.
        """
        if precision not in PRECISIONS:
            raise InputError(f"precision must be one of {PRECISIONS}, not {precision!r}; for int8, use wb.quantize")
        if threads is not None and threads not in range(1, 1025):
            raise InputError(f"threads must be a whole number from 1 to 1024, not {threads!r}")
        check_runtime(runtime, runtime_options, backends, precision)
        return Session(
            self.source,
            self.graph,
            shapes=shapes or {},
            backends=_names(backends, DEFAULT_BACKENDS, "backends"),
            threads=int(threads or available_threads()),
            outputs=_names(outputs, self.source.outputs, "outputs"),
            precision=precision,
            winograd=winograd,
            runtime=runtime,
            runtime_options=runtime_options,
            load_ns=self._load_ns,
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as standard ONNX, whatever format it came from. A save that fails changes no file.

        Weights past 2 GB go in a second file, whose name is the first's with `.data` after it.
        """
        from workbench.formats.onnx.write import write

        write(self.graph, self.name, self.metadata, path, self.source)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.source,)

    def __repr__(self) -> str:
        ends = [
            f"  {side} {info}" for side, infos in (("input ", self.inputs), ("output", self.outputs)) for info in infos
        ]
        notes = [f"  {note}"] if (note := self.metadata.properties.get(QUANTIZATION_KEY)) else []
        if (signature := self.source.signature).others:
            others = some(signature.others, 12)
            notes.append(f"  this is signature {signature.key!r}; wb.load(path, signature=...) opens {others}")
        title = f"Model {self.name!r} ({self.source.format}, {len(self.source.all_nodes)} nodes)"
        return "\n".join([title, *ends, *notes])

    def _info(self, name: str, alias: str) -> TensorInfo:
        """What was inferred, filled in from what the file declares."""
        value = self.graph.tensors[name]
        shape = value.shape
        dtype = value.dtype
        declared = self.source.tensors[name].type if name in self.source.tensors else value.type
        if shape is None:
            shape = declared.shape
        elif declared.shape is not None and len(declared.shape) == len(shape):
            shape = tuple(given if size is None else size for size, given in zip(shape, declared.shape, strict=True))
        return TensorInfo(
            name, shape, dtype, image_layout(self.graph, value), value.type.quant or declared.quant, alias
        )


@reports_memory
def load(
    source: Source | Any, weights: Source | None = None, *, example: Any = None, signature: str | None = None
) -> Model:
    """Read an ONNX, TFLite, Paddle, OpenVINO IR, TensorFlow or MindSpore Lite model, a checkpoint or a PyTorch module.

    Args:
        source: a file, a folder, bytes, an open binary file, or a name on huggingface.co: `hf://owner/name` or
            `hf://owner/name/file`. Or a `torch.nn.Module`, an `ExportedProgram`, an `ONNXProgram` or a `ModelProto`.
        weights: the second file of a two-file format, if it is not beside the first.
        example: an input for a module: a tensor or an array, a tuple of arguments, or a dict of keyword arguments.
        signature: which of a TFLite file's signatures to open, if it has several.
    """
    if pytorch.is_module(source) or pytorch.is_program(source):
        if weights is not None:
            raise InputError("weights= is for files; give a module's input by name, as in wb.load(module, example=x)")
        file = pytorch.as_file(source, example)
    elif example is not None:
        raise InputError(f"example= is for a torch.nn.Module; leave it out for a {type(source).__name__}")
    else:
        file = locate(source, weights)
    started = perf_counter_ns()
    try:
        with collector_paused():
            model = Model(formats.read(replace(file, signature=signature)))
    except (ModelError, RecursionError) as problem:
        cause = "its parts are nested too deeply" if isinstance(problem, RecursionError) else problem
        raise ModelError(f"cannot load {repr(file.name) if file.name else 'the model'}: {cause}") from problem
    model._load_ns = perf_counter_ns() - started
    return model


def _names(given: Sequence[str] | None, default: Sequence[str], what: str) -> Sequence[str]:
    if given is not None and not given:
        raise InputError(f"{what} is empty; leave it out for the default")
    return default if given is None else [given] if isinstance(given, str) else list(given)
