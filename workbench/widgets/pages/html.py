"""Writing a page. static/page.js reads what `_Contents` packs."""

import gzip
import json
from base64 import b64encode
from hashlib import sha256
from html import escape
from typing import Any

import numpy as np
from anywidget import AnyWidget

from workbench.views.theme import palette
from workbench.widgets.pages.privacy import public_text, without_homes
from workbench.widgets.pages.saved import Saved
from workbench.widgets.sources import as_expression, script, style
from workbench.wording import printable

ENDINGS = (".html", ".htm")

# The policy lets only this one script run, and lets nothing be fetched or sent.
_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'sha256-{digest}'; \
style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<link rel="icon" href="data:,">
<style>{style}</style>
</head>
<body data-theme="{theme}">
<main {size}><p>This page shows in a web browser, with JavaScript on. A preview cannot show it.</p></main>
<footer>Saved from nn-workbench. Controls that need Python are left out, or grey.</footer>
<script type="application/gzip" id="contents">{contents}</script>
<script type="module">{script}</script>
</body>
</html>
"""


def to_html(saved: Saved, theme: str = "light") -> str:
    """The page is dark if `theme` is, or if the reader's system is."""
    palette(theme)  # refuses any other
    contents = _Contents(saved)
    widgets = ",\n".join(map(as_expression, contents.scripts))
    program = f"{as_expression(script('page.js'))}([{widgets}]);"
    # A widget's style sheet starts with what all of them share.
    shared = style()
    own = dict.fromkeys(each.style.removeprefix(shared) for each in contents.widgets)
    return _PAGE.format(
        digest=b64encode(sha256(program.encode()).digest()).decode(),
        title=escape(printable(public_text(saved.title))) or "nn-workbench",
        style="".join([style("page.css"), *own]),
        theme=theme,
        size='class="wb-whole"' if saved.width is None else f'style="max-width:{saved.width + 2}px"',
        contents=b64encode(gzip.compress(contents.text.encode("utf-8", "backslashreplace"), 6, mtime=0)).decode(),
        script=program,
    )


class _Contents:
    """`text` is lines of JSON. The first lists the widgets, which give each trait's value as the number of its line.

    So a value that many answers share is stored once, and is parsed only if it is needed.
    """

    def __init__(self, outermost: Saved) -> None:
        self.widgets = [outermost]
        self.scripts: list[str] = []
        self._lines: dict[str, int] = {}
        self._line_by_id: dict[int, int] = {}
        records = [self._record(each) for each in self.widgets]  # the list grows as parts are met
        self.text = without_homes("\n".join([self._json(records), *self._lines]))

    def _record(self, saved: Saved) -> dict[str, Any]:
        if saved.script not in self.scripts:
            self.scripts.append(saved.script)
        answers = [
            {"given": each.given, "cases": [[case, self._numbered(traits)] for case, traits in each.cases.items()]}
            for each in saved.answers
        ]
        return {"script": self.scripts.index(saved.script), "traits": self._numbered(saved.traits), "answers": answers}

    def _numbered(self, traits: Any) -> dict[str, int]:
        for value in traits.values():
            if id(value) not in self._line_by_id:
                self._line_by_id[id(value)] = self._lines.setdefault(self._json(value), len(self._lines) + 1)
        return {name: self._line_by_id[id(value)] for name, value in traits.items()}

    def _json(self, value: Any) -> str:
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=self._plain)

    def _plain(self, value: object) -> Any:
        match value:
            case Saved():
                self.widgets.append(value)
                return f"part:{len(self.widgets) - 1}"
            case AnyWidget():  # a part that was not asked for
                return None
            case bytes():
                return {"$bytes": b64encode(value).decode()}
            case np.generic():
                return value.item()
        raise TypeError(f"a page cannot hold a {type(value).__name__}")
