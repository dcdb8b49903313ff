"""The plans that a session keeps, so that an input size that comes back is not planned again."""

from collections import OrderedDict, deque
from collections.abc import Hashable, Mapping
from typing import Generic, Protocol, TypeVar

KEPT_PLANS = 8
SPARE_BYTES = 4 << 20  # of constants, for all the plans whose size has come only once


class HoldsConstants(Protocol):
    @property
    def constant_bytes(self) -> Mapping[int, int]:
        """The size of each constant array, by its `id`."""


Plan = TypeVar("Plan", bound=HoldsConstants)


class RecentPlans(Generic[Plan]):
    """Plans share their constants where they can. But a mask, or the packing of weights, may suit one size alone.

    An older plan with much of its own is therefore dropped, unless its size has come back before. Two sizes that
    alternate are thus planned twice each, and a long series of different sizes adds no memory.
    """

    def __init__(self, most: int = KEPT_PLANS) -> None:
        self._most = most
        self._plans: OrderedDict[Hashable, Plan] = OrderedDict()  # the oldest first
        self._dropped: deque[Hashable] = deque(maxlen=max(most, KEPT_PLANS))
        self._recurring: set[Hashable] = set()

    def get(self, key: Hashable) -> Plan | None:
        return self._plans.get(key)

    def keep(self, key: Hashable, plan: Plan) -> None:
        """Make this the newest plan."""
        if key in self._plans:
            self._plans.move_to_end(key)
            self._recurring.add(key)
            return
        if key in self._dropped:
            self._recurring.add(key)
        self._plans[key] = plan
        held = dict(plan.constant_bytes)
        spare = SPARE_BYTES
        for age, older in enumerate(reversed([*self._plans])):
            own = {array: nbytes for array, nbytes in self._plans[older].constant_bytes.items() if array not in held}
            cost = 0 if older in self._recurring else sum(own.values())
            if age < self._most and cost <= spare:
                held.update(own)
                spare -= cost
            else:
                self._drop(older)

    def _drop(self, key: Hashable) -> None:
        del self._plans[key]
        self._recurring.discard(key)
        self._dropped.append(key)
