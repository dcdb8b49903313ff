"""The errors that users meet. Each message says where, what, and what to do."""

from collections.abc import Collection

from workbench.wording import did_you_mean, printable_lines


class WorkbenchError(Exception):
    """The base of every error that this package raises on purpose."""

    def __str__(self) -> str:
        """Messages quote names from other people's files, which must not steer the terminal."""
        return printable_lines(super().__str__())


class ModelError(WorkbenchError):
    """A model is missing, damaged or inconsistent."""


class NaNError(ModelError):
    """A model's outputs hold NaN."""


class LoweringError(WorkbenchError):
    """A lowering has a fault, be it one of ours or one from `wb.extend`. The exception that it raised is the cause."""


class UnsupportedError(WorkbenchError):
    """A model is valid, but needs an operator, an attribute or a device that is not available."""


class InputError(WorkbenchError):
    """A tensor, an image or an argument is not what was expected."""


class BindingError(WorkbenchError):
    """A caller's buffer cannot be used in the way that was asked for."""


def require(condition: object, message: str) -> None:
    """Raise `ModelError` unless `condition` holds."""
    if not condition:
        raise ModelError(message)


def check_choice(option: str, value: object, choices: Collection[str]) -> None:
    """Raise `InputError` unless `value` is among the `choices`."""
    if value not in list(choices):
        listed = ", ".join(map(repr, choices))
        raise InputError(f"{option} must be one of {listed}, not {value!r}.{did_you_mean(value, choices)}")
