"""`workbench quantize`: an int8 ONNX file from a float model and a folder of pictures."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from workbench.cli.arguments import ModelName, Weights, load_model
from workbench.cli.pipeline import takes_pipeline_options
from workbench.cli.tensors import arrays_in
from workbench.cli.terminal import say
from workbench.errors import InputError


@takes_pipeline_options
def quantize(
    name: ModelName,
    data: Annotated[
        str,
        typer.Argument(
            metavar="DATA", help="A folder of typical pictures, or of `.npy` files that each hold one input."
        ),
    ],
    output: Annotated[str, typer.Argument(metavar="OUTPUT", help="The file to write, whose name ends in `.onnx`.")],
    weights: Weights = None,
    method: Annotated[str, typer.Option(metavar="NAME", help="auto, minmax, percentile or mse.")] = "auto",
    percentile: Annotated[float, typer.Option(metavar="50..100", help="For that method.")] = 99.999,
    per_channel: Annotated[bool, typer.Option("--per-channel/--per-tensor", help="The weights' scales.")] = True,
    weight_bits: Annotated[
        int | None, typer.Option(metavar="2..8", help="By default, as many as no runtime's sums can saturate with.")
    ] = None,
    keep_float: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A node, a module, a pattern or an operator type. It can be repeated."),
    ] = None,
    **options: Any,
) -> None:
    """Make an int8 model, check it on inputs that did not calibrate it, and save it as ONNX."""
    from workbench.analysis.quantize.convert import quantize as quantized
    from workbench.graph.metadata import QUANTIZATION_KEY
    from workbench.tensors.files import read_tensor
    from workbench.vision.pipeline import Pipeline
    from workbench.wording import quantity

    target = _checked_target(output, name)
    model = load_model(name, weights)
    arrays = arrays_in(data)
    if arrays and len(model.inputs) != 1:
        raise InputError("a model with several inputs takes pictures here; for other inputs, use wb.quantize")
    int8 = quantized(
        model if arrays else Pipeline(model, **options),
        (read_tensor(path, model.inputs[0].shape, model.inputs[0].dtype) for path in arrays) if arrays else data,
        method=method,
        percentile=percentile,
        per_channel=per_channel,
        weight_bits=weight_bits,
        keep_float=keep_float or (),
    )
    int8.save(target)
    if not (sys.stdout.isatty() and sys.stderr.isatty()):  # a terminal has shown it already, after the bars
        say(int8.metadata.properties[QUANTIZATION_KEY])
    say(f"Saved {output}, {quantity(target.stat().st_size, 'bytes')}")


def _checked_target(output: str, source: str) -> Path:
    """A mistake here should not cost the wait for the result."""
    target = Path(output).expanduser()
    if target.suffix.lower() != ".onnx":
        raise InputError(f"cannot save {output!r}: models are saved as ONNX, so the name must end in .onnx")
    if target.resolve() == Path(source).expanduser().resolve():
        raise InputError(f"{output!r} is the float model itself; choose another name for the int8 one")
    return target
