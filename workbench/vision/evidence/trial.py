"""Runs a model once on a sample picture, for what only its values can show."""

from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path

from workbench.errors import WorkbenchError
from workbench.model import Model
from workbench.tensors.types import Array
from workbench.vision.evidence.scaling import scaling_in_graph
from workbench.vision.feeding import Feeder
from workbench.vision.images import read_image
from workbench.vision.preprocessing import Preprocessing, dequantized

_BACKENDS = ("reference", "onnx")  # which compile nothing


@cache
def sample_picture() -> Array:
    """matplotlib's portrait of Grace Hopper. It is always the same picture, so a model is always read the same way."""
    package = find_spec("matplotlib")
    assert package is not None and package.origin is not None
    return read_image(Path(package.origin).with_name("mpl-data") / "sample_data" / "grace_hopper.jpg")


class Trial:
    def __init__(self, model: Model, feeder: Feeder) -> None:
        self._model = model
        self._feeder = feeder

    @cached_property
    def usual(self) -> Preprocessing:
        """A stretch to the trial size, with the scaling that the graph shows, or else 0..1."""
        signature = self._feeder.signature
        info = self._feeder.main
        plain = Preprocessing(signature.trial_size, dtype=info.dtype, quant=info.quant)
        plain = plain.edit(channels="L" if signature.channels == 1 else "RGB", layout=signature.layout)
        return plain.edit(**scaling_in_graph(self._model.graph, info, signature.channels).settings)

    def outputs(self) -> list[Array] | None:
        """The real values of the model's outputs, or None if it cannot run."""
        try:
            with self._model.compile(backends=_BACKENDS, threads=1) as session:
                results = session.run(self._feeder.feeds(sample_picture(), self.usual))
        except WorkbenchError:  # which the first real run will report
            return None
        return [dequantized(result, info.quant) for result, info in zip(results, self._model.outputs, strict=True)]
