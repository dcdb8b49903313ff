"""`workbench convert`: any model as ONNX."""

from typing import Annotated

import typer

from workbench.cli.arguments import ModelName, Weights, load_model
from workbench.cli.terminal import say


def convert(
    name: ModelName,
    output: Annotated[str, typer.Argument(metavar="OUTPUT", help="The file to write, whose name ends in `.onnx`.")],
    weights: Weights = None,
) -> None:
    """Save a model of any format as standard ONNX, with its names, open sizes, labels and preprocessing."""
    model = load_model(name, weights)
    model.save(output)
    say(f"Saved {output}, from {model.source.format}")
