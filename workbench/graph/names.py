"""From a name as a table or a picture shows it, back to the whole name."""

from collections.abc import Collection

from workbench.errors import InputError
from workbench.wording import brief, some


def whole_name(shown: str, names: Collection[str]) -> str:
    """The one of `names` that `shown` stands for. If there is none, `shown` itself, for the caller to refuse.

    Views show a name as `brief` gives it, and cut that further with "…" where there is no room.
    """
    if not isinstance(shown, str) or shown in names:
        return shown
    found = [name for name in names if brief(name) == shown]
    if not found and "…" in shown:
        found = [name for name in names if _is_cut_from(shown, name) or _is_cut_from(shown, brief(name))]
    if len(found) > 1:
        raise InputError(f"{shown!r} is short for several names: {some(found)}. Give the whole name")
    return found[0] if found else shown


def _is_cut_from(shown: str, name: str) -> bool:
    start, _, end = shown.partition("…")
    return len(name) >= len(start) + len(end) and name.startswith(start) and name.endswith(end)
