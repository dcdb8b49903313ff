"""One `Task` for each kind of prediction that has figures."""

from collections.abc import Mapping

from workbench.analysis.evaluation.task import Task
from workbench.analysis.evaluation.tasks.boxes import Boxes
from workbench.analysis.evaluation.tasks.classes import Classes, Words
from workbench.analysis.evaluation.tasks.features import DepthMaps, Embeddings
from workbench.analysis.evaluation.tasks.masks import Masks
from workbench.analysis.evaluation.tasks.pictures import Pictures

TASKS: Mapping[str, type[Task]] = {
    "classification": Classes,
    "segmentation": Masks,
    "image": Pictures,
    "detection": Boxes,
    "text": Words,
    "embedding": Embeddings,
    "depth": DepthMaps,
}
