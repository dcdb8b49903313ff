"""Heat maps for one run of a pipeline, and how much each node matters to a target."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from workbench.errors import InputError
from workbench.model import Model
from workbench.passes.gradients import Term
from workbench.runtime.gradients import Derivative
from workbench.runtime.part import derive
from workbench.runtime.session import Session
from workbench.tensors.types import Array, is_float
from workbench.vision.explain.attention import rollout
from workbench.vision.explain.gradcam import elementwise_gradcam, gradcam
from workbench.vision.explain.layers import Layers
from workbench.vision.explain.occlusion import occlusion_map
from workbench.vision.explain.seeds import Decoding, Seeds, seeds_of
from workbench.vision.explain.targets import AskedTarget, BoxTarget, SegmentTarget, Target, find_target
from workbench.vision.results import Detections, Prediction
from workbench.vision.results.prediction import HeatSource
from workbench.vision.signature import Signature

# For each session, those of its latest input.
_LAYERS: WeakKeyDictionary[Session, tuple[Hashable, Layers]] = WeakKeyDictionary()


class Explainer:
    """`prediction` is what `decoding` gives. `rerun` makes the prediction for another input tensor."""

    def __init__(
        self,
        model: Model,
        session: Session,
        signature: Signature,
        decoding: Decoding,
        rerun: Callable[[Array], Prediction],
    ) -> None:
        self.prediction = decoding.read(decoding.raw)
        self._model = model
        self._session = session
        self._signature = signature
        self._decoding = decoding
        self._rerun = rerun
        self._feeds = decoding.raw.feeds

    @property
    def has_attention(self) -> bool:
        return self._layers.has_attention

    def gradcam(self, asked: AskedTarget = None, layer: str | None = None) -> Prediction:
        target = find_target(self.prediction, asked)
        layers = self._layers
        seeds = self._seeds(target)
        if layer is not None:
            value = layers.named(layer)
        elif isinstance(target, BoxTarget):
            value = layers.for_box(seeds)
        else:
            value = layers.for_segment(seeds) if isinstance(target, SegmentTarget) else layers.for_class(seeds)
        grid = layers.grid(value)
        assert grid is not None
        found = derive(self._session, Derivative(seeds, [value.name], _both, of_logits=True), self._feeds)
        maps, gradients = (np.nan_to_num(grid.maps(each)[0], posinf=0, neginf=0) for each in found)
        is_whole_picture = not isinstance(target, BoxTarget | SegmentTarget) and layers.follows_a_layer(value)
        plane = (gradcam if is_whole_picture else elementwise_gradcam)(maps, gradients)
        heat = self._over_image(grid.spread(plane, self.prediction.placement.input_size))
        result = self._with_heat(heat, target, "gradcam", layers.title(value))
        return result if gradients.any() else result.noting("the target does not depend on any place of this layer")

    def attention(self, asked: AskedTarget = None) -> Prediction:
        """Rollout knows nothing of classes. Only a detector's boxes each have their own."""
        if not isinstance(self.prediction, Detections):
            result = self._with_heat(self._rollout(None), None, "attention")
            return result if asked is None else result.noting("attention rollout is the same for every target")
        target = find_target(self.prediction, asked)
        assert isinstance(target, BoxTarget)
        queries = {box.query for box in target.boxes}
        heat = np.max([self._rollout(query) for query in queries], axis=0)
        return self._with_heat(heat, None if None in queries else target, "attention")

    def occlusion(
        self, asked: AskedTarget = None, cells: int = 8, progress: Callable[[int, int], object] | None = None
    ) -> Prediction:
        if cells < 3:
            raise InputError(f"an occlusion map needs at least 3 cells a side, not {cells}")
        whole = self.prediction
        target = find_target(whole, asked)
        layout = whole.preprocessing.layout
        falls = occlusion_map(whole.tensor, layout, lambda x: target.strength(self._rerun(x)), cells, progress)
        return self._with_heat(whole.placement.lay_over_image(falls, 0), target, "occlusion")

    def relevance(self, asked: AskedTarget = None) -> dict[str, float]:
        """For each activation, by name, how far the target's logit would stray if each of its values were 100% noisy.

        That is the length of the tensor times its gradient. It is 0 for a tensor that the target does not depend on.
        """
        seeds = self._seeds(find_target(self.prediction, asked))
        values = (y for node in self._layers.graph.nodes for y in node.outputs if y in self._layers.from_picture)
        names = [y.name for y in values if y.name and y.shape is not None and (is_float(y.dtype) or y.type.quant)]
        found = derive(self._session, Derivative(seeds, names, _length_of_product, of_logits=True), self._feeds)
        return {name: float(length) for name, length in zip(names, found, strict=True) if np.isfinite(length)}

    @cached_property
    def _layers(self) -> Layers:
        signature = self._signature
        key = signature.name, signature.axes, *(array.shape for array in self._feeds.values())
        if self._session not in _LAYERS or _LAYERS[self._session][0] != key:
            layers = Layers(self._model.source, self._model.graph, self._feeds, signature.name, signature.axes)
            _LAYERS[self._session] = key, layers
        return _LAYERS[self._session][1]

    def _seeds(self, target: Target) -> Seeds:
        return seeds_of(target, self.prediction, self._decoding, self._layers.graph)

    def _rollout(self, query: int | None) -> Array:
        return self._over_image(rollout(self._model, self._session, self._feeds, self._signature.axes, query))

    def _over_image(self, plane: Array) -> Array:
        """From a map of the input to one of the picture, whose largest value is 1."""
        heat = self.prediction.placement.lay_over_image(plane, 0)
        heat /= heat.max() or 1
        return heat

    def _with_heat(self, heat: Array, target: Target | None, method: str, layer: str = "") -> Prediction:
        source = HeatSource(method, layer, target.boxes if isinstance(target, BoxTarget) else ())
        return replace(
            self.prediction, heat=heat, heat_class=target.class_index if target else None, heat_source=source
        )


def _both(x: Term, gradient: Term) -> Sequence[Term]:
    return [x, gradient]


def _length_of_product(x: Term, gradient: Term) -> Sequence[Term]:
    product = x * gradient
    return [(product * product).sum(range(x.rank), keepdims=False).sqrt()]
