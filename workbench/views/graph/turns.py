"""How often each body of a branch or a loop ran, as a profile tells it."""

from collections import defaultdict
from collections.abc import Sequence

from workbench.runtime.others import OURS
from workbench.runtime.profile import Profile
from workbench.views.graph.diagram import Box, Frame
from workbench.views.inner_steps import turns_of


def mark_turns(boxes: Sequence[Box], profile: Profile | None) -> None:
    """Set `turns` on the frames around these boxes. Another runtime does not tell which bodies it ran."""
    if profile is None or profile.runtime != OURS or not any(box.frames for box in boxes):
        return
    steps = defaultdict(list)
    for step in profile.steps:
        for name in step.origin:
            steps[name].append(step)
    names = defaultdict[Frame | None, list[str]](list)
    for box in boxes:
        names[box.within] += box.nodes[:1]
    fates = profile.plan.fates if profile.plan else {}

    def counted(frame: Frame) -> int | None:
        """None if the body has no step that could tell. A loop's condition has steps both before the loop and in it."""
        if frame.role == "condition":
            return None
        if turns := turns_of(step for name in names[frame] for step in steps.get(name, ())):
            return turns
        return 0 if frame.is_ruled_out or any(fates.get(name) == "step" for name in names[frame]) else None

    for holder in reversed(boxes):  # the outer ones first
        around = 1 if holder.within is None else holder.within.turns
        counts = [0 if around == 0 else counted(frame) for frame in holder.frames]
        if around and any(frame.is_side for frame in holder.frames):
            counts = _completed(counts, around)
        for frame, count in zip(holder.frames, counts, strict=True):
            frame.turns = count


def _completed(counts: list[int | None], total: int) -> list[int | None]:
    """The counts of a branch's sides, given that one of them ran each time that it did."""
    rest = max(total - sum(filter(None, counts)), 0)
    if counts.count(None) == 1:
        return [rest if count is None else count for count in counts]
    return counts if any(counts) else [None] * len(counts)
