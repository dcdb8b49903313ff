"""Check the answer to an exercise, and say how it went."""

import ast
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from html import escape
from inspect import isfunction, signature, unwrap
from itertools import dropwhile
from linecache import getline
from traceback import walk_tb
from typing import Any, Literal

import numpy as np

from workbench.errors import InputError, check_choice
from workbench.lessons.exercises import JUDGES
from workbench.lessons.exercises.judging import kind_of, syntax_of
from workbench.views.theme import palette

_UNTRIED = "Put your answer in place of the three dots, and run the cell again."
_LOOKS = {"right": ("Right.", "green"), "wrong": ("Not yet.", "orange"), "untried": ("Your turn.", "grey")}
_LONGEST_ERROR = 300  # characters


class _UntriedError(Exception):
    """The answer still has its three dots."""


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

    An answer that is still `...`, or a function that still has it in place of a value, has not been tried yet.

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
        with np.errstate(all="ignore"):  # a NaN shows in the verdict, and needs no warning besides
            remark = judge(_watched(answer) if isfunction(answer) else _tried(answer), **given)
    except (Exception, SystemExit) as problem:
        if isinstance(problem, _UntriedError) or _has_a_gap(answer):
            return Verdict("untried", _UNTRIED)
        return Verdict("wrong", _explained(problem, answer))
    return Verdict("right", remark or "")


def _explained(problem: BaseException, answer: object) -> str:
    """A judge's hint as it is, and any other error with the answer's line that raised it."""
    code = getattr(unwrap(answer), "__code__", None) if callable(answer) else None
    frames = dropwhile(lambda each: each[0].f_code is not code, walk_tb(problem.__traceback__))
    lines = [
        getline(code.co_filename, at) for frame, at in frames if code and frame.f_code.co_filename == code.co_filename
    ]
    if isinstance(problem, AssertionError) and not lines:
        return str(problem)
    reason = str(problem).strip()[:_LONGEST_ERROR]
    words = [f"Trying your answer raised {type(problem).__name__}{': ' * bool(reason)}{reason}"]
    if lines and lines[-1]:
        words.append(f"That was in this line: {lines[-1].strip()}")
    return "\n".join([*words, *getattr(problem, "__notes__", ())])


def _has_a_gap(answer: object) -> bool:
    """Whether it is a function with `...` in it, other than as an index such as that of `out[...] = 0`."""
    nodes = list(ast.walk(syntax_of(answer))) if callable(answer) else []
    indices = {part for node in nodes if isinstance(node, ast.Subscript) for part in ast.walk(node.slice)}
    return any(isinstance(node, ast.Constant) and node.value is ... and node not in indices for node in nodes)


def _tried(value: object) -> object:
    if value is ...:
        raise _UntriedError
    for part in value if isinstance(value, tuple | list) else ():
        _tried(part)
    return value


def _watched(function: Callable[..., object]) -> Callable[..., object]:
    """The function, whose errors say what it was given."""

    @wraps(function)
    def call(*arguments: Any, **options: Any) -> object:
        try:
            result = function(*arguments, **options)
        except Exception as problem:
            problem.add_note(f"It was given: {', '.join(map(_briefly, arguments)) or 'nothing'}.")
            raise
        return _tried(result)

    return call


def _briefly(argument: object) -> str:
    is_plain = isinstance(argument, int | float | str | tuple | list) and len(repr(argument)) < 80
    return repr(argument) if is_plain else kind_of(argument)
