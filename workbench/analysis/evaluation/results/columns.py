"""The columns of a results file."""

from workbench.analysis.evaluation.task import Columns

# What ends the names of each pipeline's columns, and of their comparison's.
FIRST = ""
SECOND = "_b"
BETWEEN = "_ab"


def columns_of(answers: Columns, verdicts: Columns, is_labelled: bool, pipelines: int) -> Columns:
    own = {**answers, **(verdicts if is_labelled else {})}
    parts = {FIRST: own, SECOND: own, BETWEEN: verdicts} if pipelines > 1 else {FIRST: own}
    cells = {name + ending: kind for ending, part in parts.items() for name, kind in part.items()}
    return {"image": str, "label": str, **cells, "problem": str}
