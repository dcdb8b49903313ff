"""Where the time went and why, in a few sentences."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import median

from workbench.backends.base import Step
from workbench.runtime.others import LAUNCH_ONLY, OURS, TITLES
from workbench.runtime.profile.timings import BETWEEN_STEPS, FINDING_SIZES, LAYOUT_CHANGE, OFF_CORE, UNPLACED, Timings
from workbench.wording import brief, plural, quantity

BUSY = 0.1  # with this part of the time off the core, the threads' rates and waits say little of the kernels
NOTABLE = 0.03  # a cause of less than this part of the time goes unsaid, unless it is a fallback


def sentences(profile: Timings) -> list[str]:
    """The time and the operators that took it, then each cause that applies, the costliest first."""
    findings = _Findings(profile)
    causes = [
        *findings.fallbacks(),
        *findings.blind_spots(),
        *(cause for cause in findings.overheads() if cause[0] >= NOTABLE),
    ]
    if findings.off_core < BUSY or profile.threads == 1:
        causes += [cause for cause in (*findings.limits(), *findings.idle_threads()) if cause[0] >= 3 * NOTABLE]
    return [*findings.overview(), *(text for _, text in sorted(causes, reverse=True))]


class _Findings:
    """Each cause comes as (its part of the time on the core, a sentence)."""

    def __init__(self, profile: Timings) -> None:
        self.profile = profile
        self.total_ns = max(profile.total_ns - median(profile.off_core_ns), 1)
        self.step_ns = profile.step_medians
        self.off_core = sum(profile.off_core_ns) / max(sum(profile.run_ns), 1)

    def part(self, steps: Iterable[Step]) -> float:
        return sum(self.step_ns[step] for step in steps) / self.total_ns

    def named(self, step: Step) -> str:
        """An exporter's name for a node may mean nothing to the author, so its module is added."""
        label = self.profile.outline.label(step)
        return repr(brief(step.name)) + (f" of module {brief(label)!r}" if label != step.name else "")

    def worst(self, steps: Sequence[Step]) -> str:
        name = self.named(max(steps, key=self.step_ns.__getitem__))
        return f"at {name}" if len(steps) == 1 else f"most at {name}"

    def overview(self) -> Iterator[str]:
        profile = self.profile
        runs = self.profile.run_ns
        typical, low, high = (quantity(pick(runs), "ns") for pick in (median, min, max))
        spread = f"the median of {len(runs)} runs, from {low} to {high}" if len(runs) > 1 else "one run"
        gpu = "a GPU and " if profile.device_steps else ""
        where = f"in {TITLES[profile.runtime]} on" if profile.runtime in TITLES else "on"
        yield f"{profile.name} takes {typical} {where} {gpu}{plural(profile.threads, 'thread')} ({spread})."
        if self.off_core >= NOTABLE:
            charged = "counts for no node" if profile.runtime == OURS else "is taken out of the nodes by an estimate"
            yield (
                f"The machine was busy: the runs spent {_percent(self.off_core)} of their time off the core, waiting "
                f"for other work or for a CPU quota. That time has the row {OFF_CORE}, and {charged}. "
                "The shares below are of the rest."
            )
        elif median(runs) > 1.25 * self.total_ns:
            yield (
                f"The steps' medians add up to only {quantity(self.total_ns, 'ns')}, and the shares are of that. "
                "Most runs were held up at one step or another, so the machine was probably busy with other work."
            )
        elif max(runs) > 1.5 * median(runs):
            yield "The runs differ widely, so something else may have been using the machine; the times are medians."
        placed = [share for share in profile.shares if share.steps and share.op_type != UNPLACED]
        if not placed:
            return
        types = [share for share in profile.shares_by_type() if share.steps][:3]
        types = [share for share in types if share.median_ns >= types[0].median_ns / 50]
        parts = [f"{share.name} {_percent(share.median_ns / self.total_ns)}" for share in types]
        slowest = max(placed, key=lambda share: share.median_ns)
        yield (
            f"By operator type: {', '.join(parts)}. The slowest node is {self.named(slowest.steps[0])} "
            f"({slowest.op_type}), at {quantity(slowest.median_ns, 'ns')} or {_percent(self.part(slowest.steps))}."
        )

    def fallbacks(self) -> Iterator[tuple[float, str]]:
        groups: dict[tuple[str, str], list[Step]] = defaultdict(list)
        for step in self.profile.steps:
            if reasons := [note for note in step.notes if " declined: " in note]:
                groups[step.backend, "; ".join(reasons)].append(step)
        ranked = sorted(groups.items(), key=lambda group: -self.part(group[1]))
        for (backend, reason), steps in ranked[:2]:
            part = self.part(steps)
            fell = f"{plural(len(steps), 'step')} fell back to {backend}"
            yield part, f"{fell}, for {_percent(part)} of the time ({self.worst(steps)}): {reason}."
        if rest := [step for _, steps in ranked[2:] for step in steps]:
            more = f"Fallbacks for other reasons take {_percent(self.part(rest))}, in {plural(len(rest), 'step')}"
            yield 0, f"{more}; the notes in by_node() give each reason."
        chosen = [step for step in self.profile.steps if step.backend == "reference"]
        if not groups and (part := self.part(chosen)) >= NOTABLE:
            yield (
                part,
                f"{_percent(part)} is spent in the reference backend, which is NumPy written to be plain, not fast.",
            )

    def blind_spots(self) -> Iterator[tuple[float, str]]:
        """What another runtime's profiler leaves open."""
        profile = self.profile
        if steps := [step for step in profile.steps if profile.outline.op_type(step) == UNPLACED]:
            cost = f"{_percent(self.part(steps))} is unplaced: {plural(len(steps), 'kernel')}"
            yield self.part(steps), f"{cost.capitalize()} ({self.worst(steps)}) could not be traced back to a node."
        if steps := [step for step in profile.steps if LAUNCH_ONLY in step.notes]:
            ran = f"{plural(len(steps), 'kernel')} ran on a device, but the trace has only the host's times for them"
            yield 1, f"{ran}. If the host does not wait for each, a node's time is only that of launching it."

    def overheads(self) -> Iterator[tuple[float, str]]:
        steps = self.profile.steps
        types = {share.name: share for share in self.profile.shares_by_type()}
        if LAYOUT_CHANGE in types:
            moves = types[LAYOUT_CHANGE].steps
            cost = f"{_percent(self.part(moves))} goes on {plural(len(moves), 'layout change')}"
            yield self.part(moves), f"{cost} ({self.worst(moves)}), moving data and computing nothing."
        if conversions := [step for step in steps if step.ops and {"Quantize", "Dequantize"}.issuperset(step.ops)]:
            heavy = [step for step in steps if step.macs]
            floats = sum("float" in step.precision for step in heavy)
            cost = f"{_percent(self.part(conversions))} goes on converting between integers and floats"
            cause = f"; {floats} of the {len(heavy)} convolutions and matrix products run in float" if floats else ""
            yield self.part(conversions), f"{cost}, in {plural(len(conversions), 'step')}{cause}."
        if FINDING_SIZES in types:
            waits = types[FINDING_SIZES].steps
            cost = f"{_percent(self.part(waits))} goes on nodes whose sizes depend on the data ({self.worst(waits)})"
            yield self.part(waits), f"{cost}: on finding their plans, and on the sizes that have no plan yet."
        between = "Python" if self.profile.runtime == OURS else "the runtime and its profiler"
        for name, what in (("(copy)", "copying inputs and outputs"), (BETWEEN_STEPS, f"{between}, between the steps")):
            if name in types:
                part = types[name].median_ns / self.total_ns
                yield part, f"{_percent(part)} ({quantity(types[name].median_ns, 'ns')}) is spent in {what}."

    def limits(self) -> Iterator[tuple[float, str]]:
        """Only the tuned kernels come near enough to the machine's limits for those to be the reason."""
        tuned = [
            s for s in self.profile.shares if s.steps and s.steps[0].backend == "cpu" and s.op_type != LAYOUT_CHANGE
        ]
        if not tuned:
            return
        roofs = self.profile.roofs
        ridge = f"{quantity(roofs.ridge, 'count')} FLOP a byte"
        if steps := [step for share in tuned if share.intensity < roofs.ridge for step in share.steps]:
            part = self.part(steps)
            rate = 1e9 * sum(step.nbytes for step in steps) / max(part * self.total_ns, 1)
            yield part, (
                f"{_percent(part)} is in {plural(len(steps), 'memory-bound step')} (under {ridge}; "
                f"{self.worst(steps)}), moving {quantity(rate, 'bytes')}/s where main memory gives "
                f"{quantity(roofs.bytes_per_second, 'bytes')}/s."
            )  # fmt: skip
        if steps := [step for share in tuned if share.intensity >= roofs.ridge for step in share.steps]:
            part = self.part(steps)
            rate = 2e9 * sum(step.macs for step in steps) / max(part * self.total_ns, 1)
            over = " Winograd and 8-bit kernels can pass that peak, since they do less than is counted."
            yield part, (
                f"{_percent(part)} is in {plural(len(steps), 'compute-bound step')}, running at "
                f"{quantity(rate, 'count')}FLOP/s, or {_percent(rate / roofs.flops)} of the machine's float32 peak."
                f"{over if rate > roofs.flops else ''}"
            )  # fmt: skip

    def idle_threads(self) -> Iterator[tuple[float, str]]:
        idle = self.profile.idle_ns
        threads = self.profile.threads
        if threads == 1 or not any(idle.values()):
            return
        part = sum(idle.values()) / self.total_ns
        most = max(idle, key=idle.__getitem__)
        helped = {event.step for event in self.profile.events if event.kind == "work" and event.lane > 0}
        alone = [step for step in self.profile.steps if step not in helped and step not in self.profile.device_steps]
        cause = f"{plural(len(alone), 'step')} ran on one thread"
        if self.part(alone) * (1 - 1 / threads) < part / 2:
            cause = "they finish their shares of a step at different times"
        yield part, f"The threads wait for {_percent(part)} of their time (longest at {self.named(most)}): {cause}."


def _percent(part: float) -> str:
    return "under 1%" if part < 0.005 else f"{part:.0%}"
