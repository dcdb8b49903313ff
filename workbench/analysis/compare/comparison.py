"""`wb.compare`: where two models, backends or precisions part ways, and which of those places matter."""

from collections.abc import Iterable, Mapping
from typing import Any

from workbench.analysis.compare import verdict
from workbench.analysis.compare.advice import Advice, Adviser
from workbench.analysis.compare.distance import format_error
from workbench.analysis.compare.effects import measure_effects
from workbench.analysis.compare.findings import PREPROCESSING, LayerError, layer_errors, preprocessing_errors
from workbench.analysis.compare.inputs import Setup, set_up
from workbench.analysis.compare.pairing import Pairing
from workbench.analysis.compare.taps import A, B
from workbench.analysis.progress import Progress
from workbench.display import Displayable
from workbench.graph.modules import Modules
from workbench.graph.names import whole_name
from workbench.runtime.feeds import check_names
from workbench.runtime.table import Column, Table


def compare(a: Any, b: Any, x: Any, *, effects: bool = True, progress: Progress = True) -> "Comparison":
    """Run both on `x`, and measure how far `b` is from `a` at every tensor that they both have.

    Args:
        a, b: models, pipelines or PyTorch modules; or sessions, to compare backends, precisions or runtimes. Either
            may be quantized. A module is run as it is, in evaluation mode, and left as it was.
        x: an input of `a`, as `session.run` or `wb.load(module, example=)` takes it, or a list of them. It is
            converted if `b` takes it otherwise. With a pipeline, it is a picture, a list or a folder of them.
        effects: whether to measure each layer's effect on the output, which takes up to 68 more part-runs an input.
        progress: whether to show a bar, or a function that hears `(done, total)`.
    """
    return Comparison(set_up(a, b, x), effects, progress)


class Comparison(Displayable):
    """`layers` are in the order in which they run. `outputs` has each output's error, and `error` the worst of those.

    `model` is the one whose nodes name the layers: `a`, or `b` if `a` is a live module. `comparison[name]` is the layer
    of one of its source nodes, tensors or modules.
    """

    def __init__(self, setup: Setup, effects: bool, progress: Progress) -> None:
        self._pairing = pairing = Pairing(setup, progress)
        measured = measure_effects(pairing.replay, pairing.feeds, pairing.noises(), progress) if effects else {}
        self.a, self.b = (network.given for network in pairing.networks)
        self.model = pairing.compiled(pairing.shown).model
        self.outputs: Mapping[str, float] = pairing.output_errors()
        self.error = max(self.outputs.values())
        before = preprocessing_errors(pairing, setup.pipelines, bool(measured)) if setup.pipelines else ()
        self.layers = (*before, *layer_errors(pairing, measured))
        pairing.replay.forget_plans()
        self._modules = Modules(self.model.source)
        self._by_name = {layer.tensor: layer for layer in self.layers}
        self._by_name |= {name: layer for layer in reversed(self.layers) for name in layer.nodes}
        self._by_name |= {layer.name: layer for layer in reversed(self.layers)}

    def __getitem__(self, name: str) -> LayerError:
        if layer := self._find(name):
            return layer
        modules = [layer.module for layer in self.layers if layer.module]
        check_names([name], [*self._by_name, *modules], "compared node, tensor or module")
        return self._by_name[name]

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._find(name) is not None

    @property
    def first(self) -> LayerError | None:
        """The first layer that differs by more than floating-point rounding, or None."""
        return next((layer for layer in self.layers if layer.differs), None)

    @property
    def is_only_rounding(self) -> bool:
        """Whether neither a layer nor an output differs by more than rounding."""
        return self.first is None and self.error <= self._pairing.replay.tolerance.at_outputs

    @property
    def ranked(self) -> list[LayerError]:
        """The layers, the one with the greatest effect on the output first."""
        return sorted(self.layers, key=lambda layer: (-layer.harm, -layer.added))

    @property
    def suspect(self) -> LayerError | None:
        """The layer to look at: `first`, or the worst where integers make every layer differ."""
        if self.first and (self.first.op_type == PREPROCESSING or not self._is_rounded):
            return self.first
        return next(iter(self.ranked), None)

    @property
    def title(self) -> str:
        """What is compared with what."""
        first, second = (network.traits() for network in self._pairing.networks)
        if self.can_advise and second["name"] == f"{first['name']}_int8":  # the other traits say that
            second["name"] = first["name"]
        is_one_name = first["name"] == second["name"]
        keys = [key for key in first if key in second and first[key] != second[key]]
        if "format" in keys and (self.can_advise or not is_one_name):
            keys.remove("format")
        ours, theirs = (", ".join(traits[key] for key in keys) for traits in (first, second))
        return ": ".join([first["name"]] * is_one_name + [f"{theirs} against {ours}"] * bool(keys))

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the first input that was compared on."""
        shown = self._pairing.shown
        return {name: x.shape for name, x in self._pairing.compiled(shown).named(self._pairing.feeds[0][shown]).items()}

    @property
    def can_advise(self) -> bool:
        """Whether `a` is a model that computes in float, and `b` one that computes in integers."""
        first, second = self._pairing.networks
        return second.is_quantized and not first.is_quantized and self._pairing.shown == A

    def verdict(self) -> str:
        """Which layer is to blame, in a few sentences."""
        differing = [layer for layer in self.layers if layer.differs]
        if not differing:
            return verdict.no_difference(self.layers, self.error, self._pairing.replay.tolerance)
        if self._is_rounded and differing[0].op_type != PREPROCESSING:
            return verdict.share_of_blame(self.layers)
        if len(self.layers) == 1 and len(differing[0].nodes) > 3 and not differing[0].cause:
            return "The models have no inner tensor in common, so only their outputs are compared."
        return verdict.first_difference(differing)

    def table(self) -> Table:
        """The ranked layers, with `to_csv` and `to_pandas`."""
        texts = [Column("name", "node"), Column("op_type", "operator"), Column("tensor", "tensor")]
        texts += [Column("module", "module")] * any(layer.module for layer in self.layers)
        errors = [Column(key, key.replace("_", " "), "fraction") for key in ("effect", "added", "built_up", "clipped")]
        keys = ["nodes", "differs", "is_estimate", *(column.key for column in texts + errors)]
        return Table("Error by layer", texts + errors, [{key: getattr(x, key) for key in keys} for x in self.ranked])

    def advise(self, budget: float, *, progress: Progress = True) -> Advice:
        """Search for the fewest nodes to keep in float so that `error` is at most `budget`, then run and time that.

        Every candidate is tried on this comparison's inputs, by `b`'s runtime. Of the set that is found, no one node
        can be spared.
        """
        suspects = [(layer.name, *layer.readers) for layer in self.ranked if layer.nodes]
        return Adviser(self._pairing, self.error, self.can_advise).search(suspects, budget, progress)

    def keep_in_float(self, nodes: Iterable[str]) -> Advice:
        """`b` with the layers of these source nodes or modules taken from `a`: built, run and timed."""
        names = [nodes] if isinstance(nodes, str) else nodes
        layers = [layer for name in names for layer in self._layers_in(name) or [self[name]]]
        return Adviser(self._pairing, self.error, self.can_advise).prove([layer.name for layer in layers])

    def __repr__(self) -> str:
        lines = [f"{self.title}. The output is off by {format_error(self.error)}.", self.verdict()]
        rows = [layer for layer in self.ranked if layer.differs] or self.ranked
        if self.first or self._pairing.replay.tolerance.narrowest != "float32":
            lines.append(f"{'effect':>8}{'added':>8}{'built up':>10}  layer")
            for layer in rows[:5]:
                effect = "" if layer.effect is None else "~" * layer.is_estimate + format_error(layer.effect)
                numbers = f"{effect:>8}{format_error(layer.added):>8}{format_error(layer.built_up):>10}"
                lines.append(f"{numbers}  {layer.label} ({layer.kind})")
        return "\n".join(lines)

    @property
    def _is_rounded(self) -> bool:
        """Whether only one of the two computes in integers."""
        networks = self._pairing.networks
        return networks[A].is_quantized != networks[B].is_quantized

    def _find(self, name: str) -> LayerError | None:
        """A module stands for the first of its layers that differs, or else for its last."""
        if (whole := whole_name(name, self._by_name)) in self._by_name:
            return self._by_name[whole]
        layers = self._layers_in(name)
        differing = [] if self._is_rounded else [layer for layer in layers if layer.differs]
        return next(iter(differing + layers[::-1]), None)

    def _layers_in(self, path: str) -> list[LayerError]:
        """Those of a module and its submodules, by the file's record or by a live module's."""
        if not isinstance(path, str) or path in self._by_name:
            return []
        inside = {node.name for node in self._modules.nodes(path)}
        return [
            layer
            for layer in self.layers
            if not inside.isdisjoint(layer.nodes) or layer.module == path or layer.module.startswith(f"{path}.")
        ]
