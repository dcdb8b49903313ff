"""The widgets' scripts and style sheets, read from `static/`.

The scripts are ordinary ES modules. anywidget loads a widget's script from a string, where a relative import cannot
work, so `script` joins a module and all that it imports into one, each in a scope of its own. It knows these forms:

    import { a, b } from "./name.js";
    export function a ...       (also async function, class and const)
    export default ...          (in the widget's own module)
"""

import re
from functools import cache
from importlib.resources import files

from workbench.views.theme import theme_css

IMPORT = re.compile(r'^import (\{[\w\s,]*\}) from "\./(\w+)\.js";$', re.MULTILINE)
EXPORT = re.compile(r"^export (?=(?:async function|function|class|const) (\w+))", re.MULTILINE)
DEFAULT = re.compile("^export default ", re.MULTILINE)


def script(name: str) -> str:
    """The module in the file `name`, with everything that it imports."""
    scopes: dict[str, str] = {}  # by module, each after those that it imports

    def link(statement: re.Match[str]) -> str:
        names, module = statement.groups()
        if module not in scopes:
            source = IMPORT.sub(link, _read(f"{module}.js"))
            exports = ", ".join(EXPORT.findall(source))
            scopes[module] = f"const ${module} = (() => {{\n{EXPORT.sub('', source)}return {{ {exports} }};\n}})();"
        return f"const {names} = ${module};"

    own = IMPORT.sub(link, _read(name))
    return "\n".join([*scopes.values(), own])


def as_expression(module: str) -> str:
    """What `script` gave, as an expression for its default export, so that several can share one script."""
    return f"(() => {{\n{DEFAULT.sub('return ', module)}}})()"


def style(*names: str) -> str:
    """The theme, `base.css` and the named style sheets."""
    return theme_css() + "\n".join(map(_read, ["base.css", *names]))


@cache
def _read(name: str) -> str:
    return files(__package__).joinpath("static", name).read_text("utf-8")
