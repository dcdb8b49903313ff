"""The hooks through which objects in the lower layers show themselves without importing a view."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ClassVar

from workbench.wording import printable_lines


class Displayable:
    """Shows as `wb.show(self)` when it is a cell's last expression.

    Its printed form holds names from other people's files, so control characters are taken out of it.
    """

    show_hook: ClassVar[Callable[[Any], Any]]  # set by the package's __init__
    annotate_hook: ClassVar[Callable[[Any], Any]]  # likewise; it draws a prediction on its picture

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name in ("__repr__", "__str__"):
            if name in vars(cls):
                setattr(cls, name, _as_plain_text(vars(cls)[name]))

    def _ipython_display_(self) -> None:
        Displayable.show_hook(self)._ipython_display_()

    def _repr_mimebundle_(self, **options: Any) -> Any:
        return Displayable.show_hook(self)._repr_mimebundle_(**options)


def _as_plain_text(method: Callable[[Any], str]) -> Callable[[Any], str]:
    @wraps(method)
    def plain(self: Any) -> str:
        return printable_lines(method(self))

    return plain
