"""YAML from other people's files."""

from typing import Any

import yaml

from workbench.limits import MAX_NESTING, MAX_ROWS

# This loader builds only strings, lists and dicts, so labels such as `no` and `007` stay as they are written.
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def load_yaml(text: str | bytes) -> Any:
    """Raises `yaml.YAMLError`, also for nesting that would overflow libyaml's stack, or aliases that multiply."""
    count = 0
    opened = list[tuple[str | None, int]]()
    sizes = dict[str | None, int]()
    for event in yaml.parse(text, _LOADER):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = count - start
        count += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > MAX_NESTING or count > MAX_ROWS:
            raise yaml.YAMLError(f"it is past the limit of {MAX_NESTING} levels of nesting or {MAX_ROWS:,} entries")
    return yaml.load(text, _LOADER)
