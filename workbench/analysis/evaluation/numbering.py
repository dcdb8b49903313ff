"""Which of a model's classes each label in a data set stands for.

Names settle it where both sides have them. Numbers can often be read in several ways, so the usual reading is checked
against the model's answers on a sample. Those can confirm it, or choose where it is impossible. They never overrule
it, since a model that is off by one looks just like data that is: then the user is asked.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NoReturn, TypeAlias

from workbench.analysis.evaluation.data.masks import CITYSCAPES
from workbench.analysis.evaluation.data.types import Legend
from workbench.analysis.evaluation.names import ClassNames, plain
from workbench.analysis.evaluation.task import ClassMap, Pairs
from workbench.errors import InputError, check_choice
from workbench.vision.class_names import label_of
from workbench.wording import did_you_mean, some

# The choices of `numbering=`, each with what it says of the data's labels.
NUMBERINGS = {
    "from-0": "are the model's class numbers",
    "from-1": "count the classes from 1",
    "no-background": "leave out the model's background class, and any that it does not use",
    "alphabetical": "go with the classes in alphabetical order, as in ImageFolder",
    "as-listed": "go with the classes in the order in which the data set lists them",
    "cityscapes": "are Cityscapes' label ids",
}
Numbering: TypeAlias = str | Mapping[int | str, int | str | None] | None
Evidence: TypeAlias = Callable[[Collection[str]], Pairs]  # the model's answers on some things that have these labels

VOID_VALUES = ("255", "65535")  # in a mask
_OPEN_COUNT = 255  # of classes, for a model that does not say how many it has
# Below these shares, a reading's hits may be chance. A mask's few large classes make chance hits common.
_LEAST_AGREEMENT = {"images": 0.1, "boxes": 0.1, "masks": 0.25}
_CLEARLY = 2  # times as many hits


@dataclass(frozen=True)
class Labels:
    """The labels that a data set uses, to be matched with a model's `names`.

    `kind` is "images", "boxes" or "masks". Of masks, `used` holds the values in a sample.
    """

    used: Collection[str]
    names: ClassNames
    kind: str = "images"
    legend: Legend | None = None
    fixed: ClassMap = field(default_factory=dict)  # by the user

    @cached_property
    def are_numbers(self) -> bool:
        return all(plain(label).isdecimal() for label in self.used)

    @property
    def fill_the_classes(self) -> bool:
        """Whether there is one for each of the model's classes, or for each but its background."""
        return self.count - len(self.used) in (0, self.names.has_background)

    @cached_property
    def count(self) -> int:
        """Of the model's classes."""
        if self.names.count:
            return self.names.count
        numbers = [int(plain(label)) for label in self.used if self.are_numbers and label not in VOID_VALUES]
        return min(max(_OPEN_COUNT, len(self.used), *(number + 1 for number in numbers)), 2**16)

    def reading(self, numbering: str) -> dict[str, int | None]:
        """The class of every label that has one under a choice from `NUMBERINGS`."""
        classes = list(range(self.count))
        positions: Mapping[str, int | None]
        if numbering == "from-0":
            positions = self._numbers(0)
        elif numbering == "from-1":
            positions = self._numbers(1) | ({"0": None} if self.kind == "masks" else {})
        elif numbering == "cityscapes":
            positions = CITYSCAPES.positions
        else:
            positions = self._own_order(numbering)
            listed = len({*positions.values()} - {None})
            if numbering == "no-background" or (self.names.has_background and listed == self.count - 1):
                classes = self.names.objects(self.count)
        within = {label: at for label, at in positions.items() if at is None or at < len(classes)}
        return self.completed({label: None if at is None else classes[at] for label, at in within.items()})

    def completed(self, classes: ClassMap) -> dict[str, int | None]:
        """With the values that mean void, and with what the user fixed."""
        void = dict.fromkeys(VOID_VALUES if self.kind == "masks" else ())
        return {**void, **classes, **self.fixed}

    def covers(self, classes: ClassMap) -> bool:
        return all(label in classes for label in self.used)

    def _numbers(self, first: int) -> dict[str, int | None]:
        positions: dict[str, int | None] = {str(index + first): index for index in range(self.count)}
        spellings = [*self.used, *(self.legend.positions if self.legend else ())]
        return positions | {label: positions[plain(label)] for label in spellings if plain(label) in positions}

    def _own_order(self, numbering: str) -> Mapping[str, int | None]:
        if self.legend and numbering != "alphabetical":
            return self.legend.positions
        if self.are_numbers and numbering != "alphabetical":
            return self._numbers(0)
        every = set(self.used)
        numbers = set(map(str, range(self.count)))
        if every < numbers and not self.fill_the_classes:  # the others have no image here
            every = numbers
        return {label: position for position, label in enumerate(sorted(every))}


def match_classes(labels: Labels, numbering: Numbering, evidence: Evidence) -> tuple[ClassMap, list[str]]:
    """The model's class for each label, and notes for the user. Raises `InputError` if that is in doubt."""
    if isinstance(numbering, str):
        classes: ClassMap = labels.reading(numbering)
        if numbering == "as-listed" and labels.legend:
            with suppress(InputError):  # the order is for names that do not match
                classes = _by_name(labels) or classes
        if not labels.covers(classes):
            _refuse_unknown(labels, [label for label in labels.used if label not in classes])
        return classes, []
    if numbering:
        fixed = _fixed_classes(numbering, labels)
        labels = replace(labels, used=[label for label in labels.used if label not in fixed], fixed=fixed)
    named = _by_name(labels)
    if named is not None and not labels.are_numbers:
        return named, []
    readings = _readings(labels, named)
    usual = next(iter(readings))
    possible = _distinct({name: each for name, each in readings.items() if labels.covers(each)}, labels.used)
    if not possible or (numbering and usual not in possible):
        _refuse_unknown(labels, [label for label in labels.used if label not in readings[usual]])
    if numbering:
        return readings[usual], []
    chosen = _chosen(labels, readings[usual], usual, possible, evidence)
    if chosen == "from-0" or (chosen == usual and (named is not None or labels.kind == "masks")):
        return possible[chosen], []
    pairs_names_by_order = labels.kind == "boxes" and labels.legend and any(labels.legend.names)
    if pairs_names_by_order or (chosen == "alphabetical" and not _are_synsets(labels)):
        _check_order(chosen, possible[chosen], evidence(labels.used))
    return possible[chosen], [f"the data's labels {NUMBERINGS[chosen]}"]


def check_numbering(numbering: object) -> None:
    if numbering is not None and not isinstance(numbering, Mapping):
        check_choice("numbering", numbering, NUMBERINGS)


def _fixed_classes(numbering: Mapping[int | str, int | str | None], labels: Labels) -> ClassMap:
    """A key is a label as the data stores it, or its name in the data's legend."""
    spellings: dict[str, list[str]] = {}
    for label in labels.used:
        spellings.setdefault(plain(label), []).append(label)
    if legend := labels.legend:
        for label, position in legend.positions.items():
            spellings.setdefault("" if position is None else plain(legend.names[position]), []).append(label)
    fixed = {}
    for key, meant in numbering.items():
        index = labels.names.find(meant) if isinstance(meant, str) else meant
        if meant is not None and index not in range(labels.count):
            raise InputError(f"numbering gives {key!r} the class {meant!r}, which the model does not have")
        for label in spellings.get(plain(str(key)), [str(key)]):
            fixed[label] = None if index is None else int(index)
    return fixed


def _by_name(labels: Labels) -> ClassMap | None:
    """None if names cannot settle it, and numbers or their order may."""
    names = labels.names
    legend = labels.legend
    if legend and names.are_given and any(legend.names):
        called = {label: legend.names[at] for label, at in legend.positions.items() if at is not None}
    elif not legend and labels.kind != "masks":
        called = {label: label for label in labels.used}
    else:
        return None
    called = {label: name for label, name in called.items() if label not in labels.fixed}
    needed = called.keys() if labels.kind == "masks" else called.keys() & set(labels.used)
    if unknown := [called[label] for label in needed if not names.fitting(called[label])]:
        go_by_order = labels.kind == "masks" or not names.are_given or _are_synsets(labels)
        if not go_by_order and not all(plain(name).isdecimal() for name in called.values()):
            _refuse_unknown(labels, unknown)
        return None
    classes: dict[str, int | None] = dict.fromkeys(legend.positions if legend else ())
    for label, name in called.items():
        if label in needed or len(names.fitting(name)) == 1:
            classes[label] = names.find(name)
    if labels.kind == "boxes" and not legend:  # the data does not list its classes, so it may have had any
        classes = {label_of((), index): index for index in range(labels.count)} | classes
    return labels.completed(classes)


def _are_synsets(labels: Labels) -> bool:
    """Whether they are WordNet's ids, as ImageNet's folders are. Its classes are in their order."""
    return all(re.fullmatch(r"n\d{8}", label) for label in labels.used)


def _readings(labels: Labels, named: ClassMap | None) -> dict[str, ClassMap]:
    """Those that make sense for this data and this model. The first is the usual one."""
    count = labels.names.count
    if labels.legend:
        listed = len(labels.legend.names)
        fits = count is None or count - listed in (0, 1)
        readings: dict[str, ClassMap] = {"as-listed": named or (labels.reading("as-listed") if fits else {})}
        choices = ["from-0", "from-1"]
        if named:  # a plain list of names does not say where the count starts, but COCO's ids do
            choices = ["from-1"] if labels.legend == Legend.counting(labels.legend.names) else []
    elif labels.are_numbers:
        readings = {"from-0": labels.reading("from-0") if named is None else named}
        choices = ["from-1"] if named is None else []
        if labels.kind == "images" and count and (labels.fill_the_classes or labels.covers(readings["from-0"])):
            choices.append("alphabetical")
    else:
        fits = count is None or labels.fill_the_classes
        readings = {"alphabetical": labels.reading("alphabetical") if fits else {}}
        choices = []
    may_have_background = len(labels.names.objects(labels.count)) < labels.count
    may_leave_it_out = labels.legend or labels.are_numbers or count in (None, len(labels.used) + 1)
    if named is None and may_have_background and may_leave_it_out:
        choices.append("no-background")
    if labels.kind == "masks" and count == len(CITYSCAPES.names):
        choices.append("cityscapes")
    if labels.kind == "masks" and count == 2 and "1" not in labels.used and not labels.legend:
        return {"from-0": {**readings["from-0"], "255": 1, **labels.fixed}}  # black and white
    if labels.kind == "masks" and count == 2 and "2" not in labels.used:
        choices.remove("from-1")  # it would leave one class
    return readings | {name: labels.reading(name) for name in choices}


def _distinct(readings: Mapping[str, ClassMap], used: Collection[str]) -> dict[str, ClassMap]:
    """The first of each group that gives the used labels the same classes."""
    first: dict[tuple[int | None, ...], str] = {}
    for name, classes in readings.items():
        first.setdefault(tuple(classes[label] for label in used), name)
    return {name: readings[name] for name in first.values()}


def _chosen(
    labels: Labels, usual_classes: ClassMap, usual: str, possible: Mapping[str, ClassMap], evidence: Evidence
) -> str:
    rivals = {name: classes for name, classes in possible.items() if name != usual}
    doubtful = [
        label for label in labels.used if any(each[label] != usual_classes.get(label) for each in rivals.values())
    ]
    pairs: Pairs = evidence(doubtful) if rivals else Counter()

    def is_better(classes: ClassMap, other: ClassMap, factor: int) -> bool:
        """On the labels that the two read differently."""
        differing = Counter({pair: n for pair, n in pairs.items() if classes.get(pair[0]) != other.get(pair[0])})
        counted = Counter({pair: n for pair, n in differing.items() if classes.get(pair[0]) is not None})
        is_more_than_chance = _agreement(classes, counted) >= _LEAST_AGREEMENT[labels.kind]
        return is_more_than_chance and _hits(classes, differing) > factor * _hits(other, differing)

    if usual in possible:
        better = [name for name, classes in rivals.items() if is_better(classes, usual_classes, 1)]
        if better:
            _refuse_doubt([usual, max(better, key=lambda name: _agreement(possible[name], pairs))], possible, pairs)
        chosen = usual
    else:
        chosen = max(rivals, key=lambda name: _agreement(rivals[name], pairs))
        if is_better(usual_classes, rivals[chosen], 1):  # so the labels that do not fit are strays
            _refuse_unknown(labels, [label for label in labels.used if label not in usual_classes])
        others = [classes for name, classes in rivals.items() if name != chosen]
        if labels.kind == "masks" or labels.legend:  # where being the only possible reading proves little
            others.append(usual_classes)
        if not all(is_better(rivals[chosen], other, _CLEARLY) for other in others):
            _refuse_doubt(list(rivals), possible, pairs)
    return chosen


def _agreement(classes: ClassMap, pairs: Pairs) -> float:
    """The share of the model's answers that are right under a reading."""
    answered = {pair: count for pair, count in pairs.items() if pair[1] is not None}
    return _hits(classes, pairs) / max(sum(answered.values()), 1)


def _hits(classes: ClassMap, pairs: Pairs) -> int:
    return sum(count for (label, found), count in pairs.items() if found is not None and classes.get(label) == found)


def _check_order(numbering: str, classes: ClassMap, pairs: Pairs) -> None:
    """Pairing by order is a guess. It is refused if some other order would double the hits."""
    best: dict[str, int] = {}
    for (label, found), _ in pairs.most_common():
        if found is not None and label not in best and found not in best.values():
            best[label] = found
    if best and _hits(best, pairs) >= _CLEARLY * _hits(classes, pairs):
        raise InputError(
            f"the data's labels are not the names of the model's classes. If they {NUMBERINGS[numbering]}, only "
            f"{_agreement(classes, pairs):.0%} of a sample is right. Give the pipeline labels= in the order of its "
            f"classes or, if that order is right, pass {_option(numbering)}"
        )


def _refuse_doubt(choices: list[str], readings: Mapping[str, ClassMap], pairs: Pairs) -> NoReturn:
    lines = []
    for name in choices:
        share = _agreement(readings[name], pairs)
        lines.append(f"  {_option(name)} if they {NUMBERINGS[name]}; then {share:.0%} of a sample is right")
    intro = "the class numbers in the data's labels or masks can be read in more than one way. Say which is meant:"
    raise InputError("\n".join([intro, *lines]))


def _refuse_unknown(labels: Labels, unknown: list[str]) -> NoReturn:
    known = labels.names.labels
    unknown = sorted(set(unknown), key=lambda label: (len(label), label) if label.isdecimal() else (0, label))
    has = "masks have the value" if labels.kind == "masks" else "data has the label"
    classes = f"0 to {len(known) - 1}: {some(known)}" if known else "not named"
    raise InputError(
        f"the {has}{'s' * (len(unknown) > 1)} {some(unknown)}, but the model's classes are {classes}."
        f"{did_you_mean(unknown[0], known)} Give the pipeline labels that are the data's, in the order of the "
        f"classes; or pass numbering=, such as {{{unknown[0]!r}: None}} to leave that out; or evaluate without labels"
    )


def _option(numbering: str) -> str:
    return f"numbering={numbering!r} (--numbering {numbering})"
