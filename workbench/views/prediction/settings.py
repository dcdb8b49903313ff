"""A pipeline's settings as the fields of a form, and the way back from what is typed in one."""

import re
from typing import Any, NamedTuple

from workbench.vision.evidence.scaling import IMAGENET
from workbench.vision.fits import OPEN_FITS
from workbench.vision.heads.choice import RAW
from workbench.vision.pipeline import Pipeline
from workbench.vision.preprocessing import CHOICES

SCALINGS: dict[str, dict[str, Any]] = {
    "0 to 1": {"range": (0, 1), "mean": 0, "std": 1},
    "-1 to 1": {"range": (-1, 1), "mean": 0, "std": 1},
    "0 to 255": {"range": (0, 255), "mean": 0, "std": 1},
    "ImageNet": IMAGENET,
}
_HINTS = {
    "head": "How the outputs are read",
    "size": "Height x width. A side that is 'any' keeps the picture's proportions",
    "multiple": "Open sides are padded up to a multiple of this",
    "fit": "How a picture of other proportions fills the input",
    "crop_fraction": "The share of the short side that is kept",
    "align": "Where the picture lies in the input",
    "pad": "The border: a grey level from 0 to 255, or edge, zero or none",
    "rounding": "How the size of the scaled picture is rounded",
    "interpolation": "How the picture is resized",
    "resizer": "Whose resizing is followed. Only Pillow filters a picture as it shrinks it",
    "channels": "The order of the colours. L is grey",
    "range": "The values for black and for white",
    "mean": "Subtracted next: one number, or one for each channel",
    "std": "Divided by last: one number, or one for each channel",
}


class Field(NamedTuple):
    """With no `choices` it takes any text. With one, it cannot be changed."""

    name: str
    text: str
    choices: tuple[str, ...]
    guessed: bool
    hint: str


def fields_of(pipeline: Pipeline) -> list[Field]:
    """The settings that have an effect, and the mean and std, which could have one."""
    known = pipeline.preprocessing
    texts = {name: text for name, text, _ in known.rows() if name != "layout"}
    texts["range"] = "{:.4g} to {:.4g}".format(*known.range)
    texts |= {name: ", ".join(f"{number:.4g}" for number in getattr(known, name)) for name in ("mean", "std")}
    if "interpolation" in texts:
        texts["resizer"] = known.resizer
    choices = CHOICES | {
        "head": (*(head.name for head in pipeline.choice.fitting), RAW),
        "channels": ("L",) if known.channels == "L" else ("RGB", "BGR"),
    }
    if pipeline.has_fixed_size:
        choices["size"] = (texts["size"],)
        choices["fit"] = tuple(fit for fit in choices["fit"] if fit not in OPEN_FITS)
    texts = {name: texts[name] for name in _HINTS if name in texts}
    if pipeline.decoder is None:
        texts = {"head": pipeline.head, **texts}
    guessed = known.guessed | {"head"} if pipeline.choice.is_guess else known.guessed
    return [Field(name, text, choices.get(name, ()), name in guessed, _HINTS[name]) for name, text in texts.items()]


def scalings_of(pipeline: Pipeline) -> dict[str, bool]:
    """The usual scalings that suit its channels, and whether each is the one in use."""
    known = pipeline.preprocessing
    suiting = [name for name in SCALINGS if name != "ImageNet" or known.channels != "L"]
    return {
        name: known.edit(**SCALINGS[name]) == known.edit(range=known.range, mean=known.mean, std=known.std)
        for name in suiting
    }


def parse(name: str, text: str) -> Any:
    """The setting that `text` stands for. What makes no sense is passed on, for `Preprocessing` to refuse by name."""
    if name in CHOICES or name in ("task", "head"):
        return text
    if name == "pad":
        return int(text) if text.strip().isdecimal() else text.strip().lower()
    values = [_value(word) for word in re.split(r"[\s,;x\N{MULTIPLICATION SIGN}()\[\]]+|\.\.|to", text.lower()) if word]
    return values[0] if len(values) == 1 else tuple(values)


def _value(word: str) -> Any:
    if word in ("any", "none", "?"):
        return None
    try:
        return int(word) if word.isdecimal() else float(word.replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return word
