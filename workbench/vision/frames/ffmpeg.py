"""FFmpeg's libraries, through PyAV, which is the extra `video`."""

from typing import Any

from workbench.errors import UnsupportedError
from workbench.uninterrupted import import_whole


def pyav() -> Any:
    """The module `av`."""
    try:
        return import_whole("av")
    except ModuleNotFoundError as problem:
        raise UnsupportedError("a video needs PyAV: pip install 'nn-workbench[video]'") from problem
