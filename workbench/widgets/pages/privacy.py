"""What a page must not tell: a model's weights, the folders of this machine, and who uses it.

Text is cleaned before it is drawn, because a path that was wrapped or cut short can no longer be recognised.
"""

import copy
import getpass
import os
import re
from collections.abc import Container
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from workbench.authoring.diff import Diff, Difference
from workbench.graph.graph import Value
from workbench.graph.metadata import Metadata
from workbench.graph.source import SourceNode
from workbench.model import Model
from workbench.runtime.profile import Profile
from workbench.tensors.types import describe
from workbench.views.scene import Group, Mark, Scene, Text

WITHHELD = "(not saved)"
LONGEST_SHAPE = 16  # a longer list of integers is a table, and no shape, axes or pads
SHOWN_PROPERTIES = ("producer", "license", "task")  # the others are free text, such as an author or a command

# A node's name may look like a path, as "/layer1/Conv" does. So in a whole page, only home folders count as paths.
_HOME = r"""(?:[A-Za-z]:\\+Users\\+|(?:[A-Za-z]:|/mnt/[a-z])?/(?:home|Users)/)[^\\/'"<>&\n]+"""
_PART = r"""[^\\/'"\n]"""
_PATH = re.compile(rf"(?<![\w.:/])(?:file://)?(?:[A-Za-z]:[\\/]+|~\d*[\\/]+|/|\\\\)(?:{_PART}+[\\/]+)+({_PART}*)")
_FLOATS = re.compile(r"\[[^\[\]]*\d[.e][^\[\]]*\]|Quant\([^)]*\)")


def without_homes(text: str) -> str:
    """With "~" for a home folder or the working folder. It is the last check on a whole page, so `text` may be JSON.

    Other such folders become "~2" and so on, so that names that differ still do.
    """
    marks: dict[str, str] = {}

    def mark(folder: re.Match[str]) -> str:
        return marks.setdefault(folder[0], f"~{len(marks) + 1}" if marks else "~")

    home = Path(os.path.expanduser("~"))  # noqa: PTH111  (`Path.home` fails for a user who has none)
    own = [folder for folder in (Path.cwd(), home) if len(folder.parts) > 2]
    return re.sub(rf"(?:(?<=\\n)|(?<![\w+]))(?:{'|'.join([*map(_pattern_of, own), _HOME])})", mark, text)


def public_text(text: str, names: Container[str] = ()) -> str:
    """A title or a message without the user's name, and with each path cut down to its last part. `names` stay."""
    return _without_user(_PATH.sub(lambda path: path[0] if path[0] in names else path[1], without_homes(text)))


def public_scene(scene: Scene) -> Scene:
    """Without the user's name in its words, as in the caption of a picture's file."""
    return replace(scene, marks=list(map(_public_mark, scene.marks)))


def public_profile(profile: Profile) -> Profile:
    public = copy.copy(profile)
    vars(public)["outline"] = replace(profile.outline, name=public_text(profile.name))
    return public


def public_model(model: Model) -> Model:
    """A model to draw, and not to run: its constants have types and no values, but for shapes and axes."""
    source = model.source
    properties = {key: text for key, text in source.metadata.properties.items() if key in SHOWN_PROPERTIES}
    public = copy.copy(model)
    public.source = replace(
        source,
        name=public_text(source.name),
        nodes=tuple(map(_public_node, source.nodes)),
        metadata=Metadata(properties={key: public_text(text) for key, text in properties.items()}),
    )
    values = {name: _public_value(x) for name, x in model.graph.all_tensors.items()}  # which hide the bodies' own
    public.graph = replace(model.graph, tensors=values)
    return public


def public_diff(diff: Diff) -> Diff:
    return Diff(public_model(diff.a), public_model(diff.b), tuple(map(_public_difference, diff.differences)))


def _public_mark(mark: Mark) -> Mark:
    if isinstance(mark, Group):
        mark = replace(mark, marks=list(map(_public_mark, mark.marks)))
    elif isinstance(mark, Text):
        mark = replace(mark, text=_without_user(mark.text))
    return replace(mark, tip=_without_user(mark.tip)) if mark.tip else mark


def _public_value(value: Value) -> Value:
    kind = value.type
    is_shape = kind.dtype == np.int64 and kind.is_static and kind.size <= LONGEST_SHAPE
    return replace(value, type=replace(kind, quant=None), constant=value.constant if is_shape else None)


def _public_node(node: SourceNode) -> SourceNode:
    """A Constant node's weights are in an attribute whose name starts with "value"."""
    attributes = {
        key: WITHHELD if key.startswith("value") and isinstance(value, float) else _public_attribute(value)
        for key, value in node.attributes.items()
    }
    bodies = [
        replace(body, graph=replace(body.graph, nodes=tuple(map(_public_node, body.graph.nodes))))
        for body in node.bodies
    ]
    return replace(node, attributes=attributes, bodies=tuple(bodies))


def _public_attribute(value: Any) -> Any:
    """Only what is known to be a setting stays: a number, a line of text, or a few integers or words."""
    match value:
        case None | int() | float() | np.generic() | np.dtype():
            return value
        case str() if "\n" not in value:  # more lines are an exporter's stack trace, or a document
            return public_text(value)
        case np.ndarray():
            is_shape = value.dtype == np.int64 and value.size <= LONGEST_SHAPE
            return value if is_shape else describe(value.dtype, value.shape)
        case list() | tuple() if len(value) <= LONGEST_SHAPE:
            if all(isinstance(each, int | np.integer) or _is_word(each) for each in value):
                return value
    return WITHHELD


def _is_word(value: object) -> bool:
    return isinstance(value, str) and value.isidentifier()


def _public_difference(difference: Difference) -> Difference:
    """A difference of weights keeps its place and its count."""
    message = difference.message
    if difference.kind == "weights":
        message = re.sub(r" is \S+ in the first model and \S+ in the second", " differs", message)
    elif difference.kind in ("attribute", "dtype"):
        label, colon, rest = message.partition(": ")
        message = label + colon + public_text(_FLOATS.sub("…", rest))
    return replace(difference, message=message)


def _pattern_of(folder: Path) -> str:
    separator = r"[\\/]+" if folder.drive else "/"
    return separator.join(map(re.escape, folder.as_posix().split("/"))) + r"(?![\w-])"


def _without_user(text: str) -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return text
    if user in ("root", "user"):  # which are no one's name, and are ordinary words
        return text
    return re.sub(rf"(?<![^\W\d_]){re.escape(user)}(?![^\W\d_])", "…", text, flags=re.IGNORECASE)
