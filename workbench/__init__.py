"""nn-workbench: see, run and profile neural networks in Jupyter.

    import workbench as wb

    model = wb.load("hf://microsoft/resnet-50")
    wb.explore(model, "parrot.jpg")

Each name is imported on first use, so that `import workbench` loads neither Numba nor onnx nor matplotlib.
"""

from typing import TYPE_CHECKING, Any

from workbench.display import Displayable as _Displayable
from workbench.errors import BindingError, InputError, ModelError, UnsupportedError, WorkbenchError
from workbench.uninterrupted import import_whole as _import_whole

if TYPE_CHECKING:
    from workbench import lessons as lessons
    from workbench import samples as samples
    from workbench import vision as vision
    from workbench.analysis.benchmark.measure import benchmark as benchmark
    from workbench.analysis.calibration import calibrate as calibrate
    from workbench.analysis.compare.comparison import compare as compare
    from workbench.analysis.evaluation import Evaluation as Evaluation
    from workbench.analysis.evaluation import evaluate as evaluate
    from workbench.analysis.inspect.callbacks import dump_tensors as dump_tensors
    from workbench.analysis.inspect.callbacks import print_tensors as print_tensors
    from workbench.analysis.quantize.convert import quantize as quantize
    from workbench.authoring import extend as extend
    from workbench.authoring.builder import Builder as Builder
    from workbench.authoring.connect import connect as connect
    from workbench.authoring.diff import diff as diff
    from workbench.model import Model as Model
    from workbench.model import load as load
    from workbench.runtime.profile import Profile as Profile
    from workbench.runtime.session import Session as Session
    from workbench.tensors.files import read_tensor as read_tensor
    from workbench.tensors.files import write_tensor as write_tensor
    from workbench.tensors.fills import random_tensor as random_tensor
    from workbench.tensors.mismatches import count_mismatches as count_mismatches
    from workbench.vision.images import read_image as read_image
    from workbench.vision.labels import read_labels as read_labels
    from workbench.vision.pipeline import Pipeline as Pipeline
    from workbench.widgets.explore import explore as explore
    from workbench.widgets.report import report as report
    from workbench.widgets.show import show as show

_HOMES = {
    "Builder": "authoring.builder",
    "Evaluation": "analysis.evaluation",
    "Model": "model",
    "Pipeline": "vision.pipeline",
    "Profile": "runtime.profile",
    "Session": "runtime.session",
    "benchmark": "analysis.benchmark.measure",
    "calibrate": "analysis.calibration",
    "compare": "analysis.compare.comparison",
    "connect": "authoring.connect",
    "count_mismatches": "tensors.mismatches",
    "diff": "authoring.diff",
    "dump_tensors": "analysis.inspect.callbacks",
    "evaluate": "analysis.evaluation",
    "explore": "widgets.explore",
    "load": "model",
    "print_tensors": "analysis.inspect.callbacks",
    "quantize": "analysis.quantize.convert",
    "random_tensor": "tensors.fills",
    "read_image": "vision.images",
    "read_labels": "vision.labels",
    "read_tensor": "tensors.files",
    "report": "widgets.report",
    "show": "widgets.show",
    "write_tensor": "tensors.files",
}
_MODULES = {"extend": "authoring.extend", "lessons": "lessons", "samples": "samples", "vision": "vision"}

__all__ = ["BindingError", "InputError", "ModelError", "UnsupportedError", "WorkbenchError"]
__all__ += [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return _import_whole(f"workbench.{_MODULES[name]}")
    if name in _HOMES:
        return getattr(_import_whole(f"workbench.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'workbench' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)


_Displayable.show_hook = lambda thing: __getattr__("show")(thing)
_Displayable.annotate_hook = lambda thing: _import_whole("workbench.views.prediction.annotated").annotate(thing)
