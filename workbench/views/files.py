"""Saving a scene."""

from os import PathLike
from pathlib import Path

from workbench.errors import InputError
from workbench.views.scene import Scene
from workbench.views.svg import to_svg
from workbench.writing import write_file


def save(scene: Scene, path: str | PathLike[str], theme: str = "light") -> None:
    """Write SVG or PNG, as the name's ending says."""
    path = Path(path).expanduser()
    if path.suffix.lower() == ".svg":
        write_file(path, to_svg(scene, theme))
    elif path.suffix.lower() == ".png":
        from workbench.views.painter import to_png  # matplotlib takes a while to load, and SVG can do without

        write_file(path, to_png(scene, theme))
    else:
        raise InputError(f"cannot save a picture as {path.name!r}; end the name with .svg or .png, or .html for a page")
