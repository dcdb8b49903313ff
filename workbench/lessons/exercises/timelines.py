"""Exercises on profiles and plans."""

from typing import Any

import numpy as np

from workbench.lessons.exercises.judging import Function, close, expect, judge, kind_of, numbers, slip
from workbench.runtime.call import Call
from workbench.runtime.plan import Plan
from workbench.runtime.profile import Profile
from workbench.wording import quantity


@judge
def slowest_step(name: Any, profile: Profile) -> str:
    rows = [row for row in profile.by_node() if row["nodes"]]
    example = f"Give one name in quotes, such as {rows[-1]['name']!r}."
    expect(isinstance(name, str), f"The answer is a node's name, and yours is {kind_of(name)}. {example}")
    shares = [row["share"] for row in rows if name.strip() in row["nodes"]]
    expect(shares, f"No step computes a node called {name!r}. {example}")
    found = f"That step takes {shares[0] / sum(row['share'] for row in rows):.0%} of all the steps' time"
    expect(shares[0] >= rows[0]["share"], f"{found}, and another takes more. Try the tab By node.")
    return f"{found}, and does the work of {len(rows[0]['nodes'])} of the model's nodes."


@judge
def busy_share(function: Function, profile: Profile) -> str:
    def total(kind: str) -> int:
        return sum(event.duration_ns for event in profile.events if event.kind == kind)

    mine = numbers(function(profile))
    truth = total("work") / total("run") / profile.threads
    slips = {
        "That is in percent. Give it from 0 to 1.": 100 * truth,
        f"Each of the {profile.threads} threads had the whole time of every run.": truth * profile.threads,
        "That is the share for which they did not work.": 1 - truth,
        "That is rounded too far. Keep two decimals at least.": round(truth, 1),
    }
    hint = slip(mine, slips, 0.01) or 'Add up the "work" events, and divide by the time that all the threads had.'
    expect(abs(mine - truth) <= 0.00501, f"Yours is {mine:.3g}. {hint}")  # so that it may be rounded
    return f"The threads worked for {truth:.1%} of the time. For the rest, they waited for each other or for Python."


@judge
def peak_memory(function: Function, plan: Plan) -> str:
    real = [(buffer.nbytes, buffer.first_step, buffer.last_step) for buffer in plan.buffers]
    for buffers in (
        [(10, 0, 1), (20, 2, 3)],
        [(10, 0, 1), (20, 1, 2)],
        [(10, 0, 3), (20, 0, 1), (5, 1, 2), (22, 3, 3)],
        [(10, 0, 2), (5, 1, 1), (30, 2, 2)],
        real,
    ):
        steps = range(max(last for _, _, last in buffers) + 1)
        alive = [[size for size, first, last in buffers if first <= step <= last] for step in steps]
        step = max(steps, key=lambda at: sum(alive[at]))
        truth = sum(alive[step])
        mine = numbers(function(list(buffers)), shapes={(len(steps),): "Return only the largest of those."})
        why = f"What is alive in step {step} has {' + '.join(map(str, alive[step]))} bytes, and no step has more."
        expect(mine == truth, f"For {buffers} the peak is {truth}, not {mine}. {why}")
    least, ours, apart = (quantity(n, "bytes") for n in (truth, plan.arena_bytes, sum(each[0] for each in real)))
    return f"These buffers need {least} at least. Our arena has {ours}, and with no sharing it would have {apart}."


@judge
def zero_copy(call: Any, expected: Any) -> str:
    expect(isinstance(call, Call), f"The answer is what bind gives, and yours is {kind_of(call)}.")
    copies = [event.name for event in call.profile(runs=1).events if event.kind == "copy"]
    expect(
        not copies,
        f"The timeline still has a copy of {' and of '.join(map(repr, copies))}. To be used where it lies, an array "
        "must be float32, and in one piece: not a slice of a wider one.",
    )
    mine = call.run()[0]
    expect(
        np.shape(mine) == np.shape(expected) and close(numbers(mine, np.shape(expected)), expected),
        "Nothing is copied, but the result is not that of `frame`. The input must hold its values.",
    )
    return "The kernels now read and write your own memory. Fill the input in place for each frame, and run again."
