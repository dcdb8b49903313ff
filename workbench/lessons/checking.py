"""Check the answer to an exercise, and say how it went."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from html import escape
from inspect import isfunction, signature
from traceback import extract_tb
from typing import Any, Literal

from workbench.errors import InputError, check_choice
from workbench.lessons.exercises import JUDGES
from workbench.lessons.exercises.judging import UntriedError
from workbench.views.theme import palette

_UNTRIED = "Put your answer in place of the three dots, and run the cell again."
_LOOKS = {"right": ("Right.", "green"), "wrong": ("Not yet.", "orange"), "untried": ("Your turn.", "grey")}


@dataclass(frozen=True, repr=False)
class Verdict:
    """True if the answer was right."""

    state: Literal["right", "wrong", "untried"]
    remark: str

    def __bool__(self) -> bool:
        return self.state == "right"

    def __repr__(self) -> str:
        return f"{_LOOKS[self.state][0]} {self.remark}".strip()

    def _repr_html_(self) -> str:
        word = _LOOKS[self.state][0]
        colour = palette("light")[_LOOKS[self.state][1]]
        look = f"padding:8px 12px;border-left:4px solid {colour};border-radius:4px;background:{colour}22"
        return f'<div style="{look};white-space:pre-wrap"><b>{word}</b> {escape(self.remark)}</div>'


def check(exercise: str | Callable[..., str | None], answer: object, /, **given: object) -> Verdict:
    """Say whether `answer` solves an exercise, and if not, give a hint. A wrong answer raises nothing.

    An answer that is still `...`, or a function that still returns it, has not been tried yet.

    Args:
        exercise: the name of one in the lessons, or a function of yours that takes the answer. That asserts what must
            hold, each time with a hint as the message, and may return a remark on a right answer.
        given: whatever else the exercise needs, such as the profile that a question was about.
    """
    if not callable(exercise):
        check_choice("exercise", exercise, list(JUDGES))
    judge = exercise if callable(exercise) else JUDGES[exercise]
    try:
        signature(judge).bind(answer, **given)
    except TypeError as problem:
        raise InputError(f"this exercise is checked with other arguments: {problem}") from problem
    try:
        return Verdict("right", judge(_watched(answer) if isfunction(answer) else _tried(answer), **given) or "")
    except UntriedError:
        return Verdict("untried", _UNTRIED)
    except Exception as problem:
        file = answer.__code__.co_filename if isfunction(answer) else None
        lines = [frame.line for frame in extract_tb(problem.__traceback__) if frame.filename == file and frame.line]
        if isinstance(problem, AssertionError):
            return Verdict("wrong", str(problem))
        where = f"\nThat was in this line: {lines[-1]}" if lines else ""
        return Verdict("wrong", f"Trying your answer raised {type(problem).__name__}: {problem}{where}")


def _tried(value: object) -> object:
    if value is ...:
        raise UntriedError
    for part in value if isinstance(value, tuple | list) else ():
        _tried(part)
    return value


def _watched(function: Callable[..., object]) -> Callable[..., object]:
    @wraps(function)
    def call(*arguments: Any, **options: Any) -> object:
        return _tried(function(*arguments, **options))

    return call
