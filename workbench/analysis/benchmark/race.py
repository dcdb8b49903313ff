"""Time several ways of doing one piece of work."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from time import perf_counter_ns

from workbench.display import Displayable
from workbench.errors import InputError
from workbench.wording import quantity

_ROUNDS = 3
_TURN_NS = 30_000_000


@dataclass(frozen=True, repr=False)
class Race(Displayable):
    """`best_ns` has each contender's shortest time. `flop` and `nbytes`, if given, are the work of one call."""

    best_ns: Mapping[str, int]
    flop: float | None = None
    nbytes: float | None = None

    def __repr__(self) -> str:
        return "\n".join(f"{quantity(ns, 'ns'):>9}  {name}" for name, ns in self.best_ns.items())


def race(
    contenders: Mapping[str, Callable[[], object]], *, flop: float | None = None, nbytes: float | None = None
) -> Race:
    """Time functions that take no arguments. The result shows as bars.

    Each is called once first, so compiling is not counted. They then take turns, and the shortest time of each counts.

    Args:
        flop: the arithmetic of one call, in which a multiply-add is two. With it, speeds are given as well.
        nbytes: the least that one call must read and write. With both, the speeds are drawn on one core's roofline.
    """
    if not isinstance(contenders, Mapping) or not contenders or not all(map(callable, contenders.values())):
        raise InputError('a race needs functions by name, as in {"rows": lambda: total(x)}, and not their results')
    if not all(amount is None or amount > 0 for amount in (flop, nbytes)):
        raise InputError(f"flop and nbytes must be above zero, not {flop} and {nbytes}")
    for function in contenders.values():
        function()
    times: dict[str, list[int]] = {name: [] for name in contenders}
    for name, function in [*contenders.items()] * _ROUNDS:
        started = now = perf_counter_ns()
        while now - started < _TURN_NS:
            before = perf_counter_ns()
            function()
            now = perf_counter_ns()
            times[name].append(max(now - before, 1))
    return Race({str(name): min(each) for name, each in times.items()}, flop, nbytes)
