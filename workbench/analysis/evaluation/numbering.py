"""Which of a model's classes each of a data set's labels stands for."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from unicodedata import normalize

from workbench.errors import InputError
from workbench.vision.class_names import label_of, starts_with_background
from workbench.wording import did_you_mean, some


def match_classes(names: Collection[str], labels: Sequence[str]) -> tuple[dict[str, int], list[str]]:
    """The class of each name, and notes for the user. A name is a label, one of its synonyms, or a class's number."""
    whole, synonyms = defaultdict(list), defaultdict(list)
    for index, label in enumerate(labels):
        whole[_plain(label)].append(index)
        for synonym in label.split(","):
            synonyms[_plain(synonym)].append(index)
    known, keys = synonyms | whole, {name: _plain(name) for name in sorted(names)}
    first, notes = int(starts_with_background(labels)), []
    if numbers := {key for key in keys.values() if key.isdecimal()}:
        if not numbers <= known.keys():
            known |= {key: [int(key)] if int(key) < len(labels) else [] for key in numbers}
            notes += ["numbers are taken as the model's classes, of which 0 is the background"] * first
    elif len(keys) == len(labels) - first and _go_by_order(keys, labels):
        note = "the data's labels are paired with the classes in alphabetical order, as training tools do"
        return {name: index for index, name in enumerate(keys, first)}, [note]
    if unknown := [name for name, key in keys.items() if not known.get(key)]:
        close = did_you_mean(unknown[0], labels)
        raise InputError(
            f"the data has the label{'s' * (len(unknown) > 1)} {some(unknown)}, but the model's classes are "
            f"0 to {len(labels) - 1}: {some(labels)}.{close} Give the pipeline labels that are the data's, in the "
            "order of the classes, or evaluate without labels"
        )
    for name, key in keys.items():
        if len(classes := sorted(set(known[key]))) > 1:
            raise InputError(f"the label {name!r} fits classes {classes[0]} and {classes[1]}; use the class's number")
    return {name: known[key][0] for name, key in keys.items()}, notes


def _go_by_order(names: Collection[str], labels: Sequence[str]) -> bool:
    """Whether the names are WordNet's, as ImageNet's folders are, or the model has none to compare them with."""
    is_unnamed = all(label == label_of((), index) for index, label in enumerate(labels))
    are_synsets = all(re.fullmatch(r"n\d{8}", name) for name in names)
    return (is_unnamed or are_synsets) and not set(names) & set(labels)


def _plain(name: str) -> str:
    """Without the differences that file systems and spreadsheets bring in: case, Unicode form, "_", "07", "7.0"."""
    words = " ".join(normalize("NFKC", name).casefold().replace("_", " ").split())
    return str(int(number[1])) if (number := re.fullmatch(r"(\d{1,9})([.,]0{1,2})?", words)) else words
