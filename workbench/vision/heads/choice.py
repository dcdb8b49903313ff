"""Chooses the head that reads a model: by the user's word, then the file's, then the best of the other evidence."""

from dataclasses import dataclass, replace

from workbench.errors import InputError, check_choice
from workbench.tensors.types import describe
from workbench.vision.evidence import Evidence
from workbench.vision.heads import HEADS, TASKS
from workbench.vision.heads.head import Head, Match, Strength, Task

RAW = "raw"  # as a task or as a head, it leaves the outputs as they are


@dataclass(frozen=True)
class Choice:
    """With no `head`, the outputs stay raw: `note` says why, or `doubt` says what the user has to settle first.

    `fitting` has every head that could read the outputs, the likeliest first.
    """

    head: Head | None = None
    match: Match | None = None
    fitting: tuple[Head, ...] = ()
    is_asked: bool = False  # for, by the user
    note: str = ""
    doubt: str = ""
    own_task: Task = "raw"  # that the user named, though no head can do it

    @property
    def task(self) -> Task:
        return self.head.task if self.head else self.own_task

    @property
    def is_guess(self) -> bool:
        return not self.is_asked and (self.match is None or self.match.strength < Strength.RECORDED)


def choose_head(evidence: Evidence, task: str | None, name: str | None) -> Choice:
    """`task` and `name` are what the user asked for."""
    if task is not None and task not in TASKS:
        raise InputError(f"there is no task {task!r}; choose from {', '.join(TASKS)}")
    if name is not None:
        check_choice("head", name, [*(head.name for head in HEADS), RAW])
    matches = [(head, match) for head in HEADS if (match := head.match(evidence))]
    matches.sort(key=lambda pair: -pair[1].strength)
    fitting = tuple(head for head, _ in matches)
    return replace(_choose(evidence, matches, task, name), fitting=fitting, is_asked=bool(task or name))


def _choose(evidence: Evidence, matches: list[tuple[Head, Match]], task: str | None, name: str | None) -> Choice:
    recorded = evidence.model.metadata
    if RAW in (name, task) or (recorded.head == RAW and not task and not name):
        return Choice()
    if name is not None:
        return _named(evidence, matches, task, name)
    for head, match in matches:
        if head.name == recorded.head and task in (None, head.task):
            return Choice(head, replace(match, strength=Strength.RECORDED, why="the file records this head"))
    if task is not None:
        of_task = [(head, match) for head, match in matches if head.task == task]
        if not of_task:
            problem = f"the outputs cannot be read as {task}. {_remedy(matches)}{_listed(evidence)}"
            return Choice(doubt=problem, own_task=TASKS[TASKS.index(task)])
        return _best(of_task)
    likely = [(head, match) for head, match in matches if match.strength >= Strength.GIVEN_THE_TASK]
    if of_task := [(head, match) for head, match in likely if head.task == recorded.task]:
        choice = _best(of_task)
        if choice.match is None or choice.match.strength is Strength.RECORDED:
            return choice
        why = f"the file says that its task is {recorded.task}, and {choice.match.why}"
        return replace(choice, match=replace(choice.match, strength=Strength.RECORDED, why=why))
    if likely and likely[0][1].strength >= Strength.SHAPES:
        return _best(likely)
    return Choice(note=f"no head is known to fit these outputs, so they are left raw. {_remedy(likely)}")


def _named(evidence: Evidence, matches: list[tuple[Head, Match]], task: str | None, name: str) -> Choice:
    for head, match in matches:
        if head.name == name and task not in (None, head.task):
            raise InputError(f"head {name!r} is for the task {head.task!r}, not {task!r}; leave task= out")
        if head.name == name:
            return Choice(head, replace(match, why="you named it"))
    raise InputError(f"the outputs cannot be read by head {name!r}. {_remedy(matches)}{_listed(evidence)}")


def _best(matches: list[tuple[Head, Match]]) -> Choice:
    """`matches` has the strongest first."""
    rivals = [(head, match) for head, match in matches if match.strength == matches[0][1].strength]
    if len(rivals) == 1:
        return Choice(*rivals[0])
    options = " or ".join(f"head={head.name!r}" for head, _ in rivals)
    return Choice(
        doubt=f"the outputs can be read in {len(rivals)} ways, and the file does not show which; pass {options}"
    )


def _remedy(matches: list[tuple[Head, Match]]) -> str:
    options = [f"head={head.name!r}" for head, _ in matches[:4]]
    return f"If you know what they are, pass {' or '.join([*options, 'a function as decode='])}"


def _listed(evidence: Evidence) -> str:
    return ". They are:" + "".join(
        f"\n{each.name}  {describe(each.info.dtype, each.info.shape)}" for each in evidence.outputs
    )
