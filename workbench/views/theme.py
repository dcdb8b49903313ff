"""The colours of every view, in a light and a dark theme.

The hues of `SERIES` follow Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
"""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from workbench.errors import InputError
from workbench.tensors.types import Array

HEAT_LEVELS = 8
SERIES = ("blue", "orange", "green", "pink", "sky", "red", "yellow", "purple", "grey")  # for categories, in order

# name: (light, dark)
_COLOURS = {
    "paper": ("#ffffff", "#17191d"),  # behind everything
    "panel": ("#f5f6f8", "#1f2228"),  # toolbars, side panels, the ground of a graph
    "card": ("#ffffff", "#2b2f37"),  # what stands on a panel
    "ink": ("#1d2330", "#e6e8ec"),
    "muted": ("#626b7a", "#9ba3b0"),  # secondary text
    "wire": ("#8891a0", "#78818f"),  # edges and axes
    "border": ("#d3d8e0", "#3d434e"),
    "grid": ("#e9ecf0", "#2a2e36"),
    "accent": ("#1668dc", "#62a8ff"),  # the selection
    "accent-soft": ("#e3eefd", "#1d3352"),
    "danger": ("#b93a0a", "#ff8e5e"),
    "danger-soft": ("#fdeee6", "#3e251b"),
    "blue": ("#0072b2", "#3d9bd9"),
    "orange": ("#e69f00", "#f0b232"),
    "green": ("#009e73", "#22b88c"),
    "pink": ("#cc79a7", "#db8fba"),
    "sky": ("#56b4e9", "#86cdf5"),
    "red": ("#d55e00", "#ec7a28"),
    "yellow": ("#d9cb2a", "#f0e442"),
    "purple": ("#6f58b0", "#9a86d8"),
    "grey": ("#8a919c", "#8a919c"),
}
# The families of operators. A node that does several things takes the first of their families.
FAMILIES = {
    "layer": ("#1f63ad", "#2d74c4"),
    "normalisation": ("#0c7f63", "#12876b"),
    "pooling": ("#7cc3ea", "#7cc3ea"),
    "arithmetic": ("#363f50", "#525d73"),
    "activation": ("#c4520f", "#c75a19"),
    "quantization": ("#6f58b0", "#7c65c0"),
    "shape": ("#c3c9d4", "#a3abb9"),
    "other": ("#e2a3c6", "#db8fba"),
}
_COLOURS |= FAMILIES
# From little to much, changing steadily in lightness, and away from the paper's in either theme.
_LIGHT_HEAT = ("#fdf3d8", "#fde1a4", "#fbc46f", "#f59f4b", "#e8763a", "#c9482f", "#9c2637", "#66143a")
_DARK_HEAT = ("#38344a", "#54396a", "#7c3d78", "#a8456f", "#d65f58", "#f08a47", "#f9b850", "#fbe68a")
_COLOURS |= {f"heat{level}": pair for level, pair in enumerate(zip(_LIGHT_HEAT, _DARK_HEAT, strict=True))}


def readable_on(colour: str) -> str:
    """Near-black or white, whichever stands out more on `"#rrggbb"`."""
    luminance = np.dot((np.array(rgb(colour)) / 255) ** 2.2, (0.2126, 0.7152, 0.0722))
    return "#14171c" if luminance > 0.26 else "#ffffff"


def rgb(colour: str) -> tuple[int, ...]:
    """The bytes of `"#rrggbb"`."""
    return tuple(bytes.fromhex(colour[1:]))


# Text on "blue" is "on-blue", and likewise for the other fills.
_COLOURS |= {
    f"on-{name}": (readable_on(light), readable_on(dark))
    for name, (light, dark) in _COLOURS.items()
    if name in (*SERIES, *FAMILIES, "accent") or name.startswith("heat")
}


def palette(theme: str) -> dict[str, str]:
    """Each named colour as `"#rrggbb"`, in the theme `"light"` or `"dark"`."""
    if theme not in ("light", "dark"):
        raise InputError(f"theme must be 'light' or 'dark', not {theme!r}")
    return {name: pair[theme == "dark"] for name, pair in _COLOURS.items()}


def heat(fraction: float) -> str:
    """The named colour for a quantity from 0 to 1."""
    return f"heat{min(HEAT_LEVELS - 1, max(0, int(fraction * HEAT_LEVELS)))}"


def colour_map(fractions: ArrayLike, name: str = "viridis") -> Array:
    """uint8 RGB, on a new last axis, for numbers from 0 to 1. `"viridis"`, `"magma"` and `"RdBu_r"` are safe maps."""
    levels = np.fmin(np.fmax(np.asarray(fractions, np.float32) * 256, 0), 255)  # NaN counts as 0
    return _levels(name).take(levels.astype(np.uint8), axis=0)


@cache
def _levels(name: str) -> Array:
    from matplotlib import colormaps

    return np.array(colormaps[name]((np.arange(256) + 0.5) / 256, bytes=True))[:, :3].copy()


def theme_css() -> str:
    """The colours as CSS variables (`--wb-ink`), which turn dark with JupyterLab, Voilà and VS Code."""
    scopes = {"light": ".wb", "dark": ':is([data-jp-theme-light="false"], .vscode-dark) .wb'}
    variables = {theme: "".join(f"--wb-{name}:{value};" for name, value in palette(theme).items()) for theme in scopes}
    return "".join(f"{scope}{{color-scheme:{theme};{variables[theme]}}}\n" for theme, scope in scopes.items())
