"""Exercises on profiles and plans."""

from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.lessons.exercises.judging import close, expect, judge, numbers
from workbench.runtime.call import Call
from workbench.runtime.plan import Plan
from workbench.runtime.profile import Profile
from workbench.wording import quantity


@judge
def slowest_step(name: Any, profile: Profile) -> str:
    rows = [row for row in profile.by_node() if row["nodes"]]
    mine = next((row for row in rows if name in row["nodes"]), None)
    expect(mine, f"No step computes a node called {name!r}. Give a name in quotes, such as {rows[-1]['name']!r}.")
    share = (mine or rows[0])["share"]
    expect(mine is rows[0], f"That step takes {share:.0%} of the time, and another takes more. Try the tab By node.")
    return (
        f"That step takes {share:.0%} of the time, and does the work of {len(rows[0]['nodes'])} of the model's nodes."
    )


@judge
def busy_share(function: Callable[..., Any], profile: Profile) -> str:
    def total(kind: str) -> int:
        return sum(event.duration_ns for event in profile.events if event.kind == kind)

    mine = numbers(function(profile))
    truth = total("work") / total("run") / profile.threads
    expect(0 <= mine <= 1, f"A share lies between 0 and 1, and yours is {mine:.3g}. How much time had all the threads?")
    expect(
        close(mine, truth, 1e-6), f'Yours is {mine:.1%}. Count only the events whose kind is "work", against the runs.'
    )
    return f"The threads worked for {truth:.1%} of the time. For the rest, they waited for each other or for Python."


@judge
def peak_memory(function: Callable[..., Any], plan: Plan) -> str:
    real = [(buffer.nbytes, buffer.first_step, buffer.last_step) for buffer in plan.buffers]
    cases = [
        ([(10, 0, 1), (20, 2, 3)], 20, "These two are never alive together."),
        ([(10, 0, 1), (20, 1, 2)], 30, "In step 1 one is read while the other is written, so both are alive."),
        ([(10, 0, 3), (20, 0, 1), (5, 1, 2), (22, 3, 3)], 35, "Look at step 1."),
        (real, max(plan.live_bytes()), "That is the dashed mark on the map."),
    ]
    for buffers, truth, hint in cases:
        mine = numbers(function(list(buffers)))
        expect(mine == truth, f"For {buffers} the peak is {truth:,}, not {mine}. {hint}")
    least, ours, apart = (quantity(n, "bytes") for n in (truth, plan.arena_bytes, sum(each[0] for each in real)))
    return f"No arena can be under {least}. Ours is {ours}, and with no sharing it would be {apart}."


@judge
def zero_copy(call: Any, expected: Any) -> str:
    expect(isinstance(call, Call), f"The answer is what session.bind gives, and yours is a {type(call).__name__}.")
    copies = [event.name for event in call.profile(runs=1).events if event.kind == "copy"]
    expect(
        not copies,
        f"The timeline still has this: {', '.join(copies)}. Forbid copies, and bind says why.",
    )
    expect(
        close(numbers(call.run()[0], np.shape(expected)), expected),
        "Nothing is copied, but the result is not that of the frame.",
    )
    return "The kernels now read and write your own memory. Fill the input in place for each frame, and run again."
