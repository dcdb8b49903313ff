"""Reading back what a widget drew."""

from xml.etree import ElementTree

from workbench.views.scene import Group
from workbench.views.svg import to_svg


def marks(scene, kind):
    """Every mark of a class, however deep in groups."""
    for mark in scene.marks:
        if isinstance(mark, kind):
            yield mark
        if isinstance(mark, Group):
            yield from marks(mark, kind)


def words(widget):
    """The lines of text in its SVG, which must be well formed."""
    return [text.text or "" for text in ElementTree.fromstring(to_svg(widget.scene())).findall(".//{*}text")]
