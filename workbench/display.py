"""The hook through which objects in the lower layers show themselves in a notebook without importing a view."""

from collections.abc import Callable
from typing import Any, ClassVar


class Displayable:
    """Shows as `wb.show(self)` when it is a cell's last expression."""

    show_hook: ClassVar[Callable[[Any], Any]]  # set by the package's __init__

    def _ipython_display_(self) -> None:
        Displayable.show_hook(self)._ipython_display_()

    def _repr_mimebundle_(self, **options: Any) -> Any:
        return Displayable.show_hook(self)._repr_mimebundle_(**options)
