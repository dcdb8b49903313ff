"""What a backend is: it says which nodes it takes and fuses, turns them into steps, and runs those."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, ClassVar, NamedTuple, Protocol

from workbench.backends.fusion import Fusion
from workbench.backends.memory import HOST, Frame, Memory, View
from workbench.graph.graph import Graph, Node, Value
from workbench.ops.integer import IntegerProduct, Requantize
from workbench.ops.linear import Product
from workbench.tensors.types import Array, DType, is_float
from workbench.wording import printable

TO_DEVICE, TO_HOST = "to_device", "to_host"  # the kernels of the steps that cross between the host and a device
OPEN_SIZES = "open_sizes"  # the kernel of a step whose nodes are planned when a run has found their sizes


@dataclass(eq=False)
class Step:
    """One kernel call in a plan.

    `origin` names the source nodes whose work it does, and `ops` our operators that were fused into it. `reads` and
    `writes` are all the memory that it touches, packed weights included. `notes` say why a faster way was declined.
    `macs` counts the multiply-accumulates that the operators are defined by, whatever the kernel really does.
    """

    backend: str
    kernel: str
    reads: tuple[View, ...]
    writes: tuple[View, ...]
    precision: str = "float32"
    origin: tuple[str, ...] = ()
    ops: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    macs: int = 0
    index: int = 0
    layers: tuple[tuple[tuple[str, ...], int], ...] = ()  # if it chains several products: the origin and macs of each
    turns: int = 1  # in a profile, how often a step in a loop ran in one run; its `macs` are those of all the turns
    work: Any = field(default=None, repr=False)  # the backend's own account of what to run

    @property
    def name(self) -> str:
        """That of its first source node, or of its kernel if it has none."""
        return self.origin[0] if self.origin else self.writes[0].buffer.name if self.is_transfer else self.kernel

    @property
    def is_transfer(self) -> bool:
        return self.kernel in (TO_DEVICE, TO_HOST)

    @property
    def layout(self) -> str:
        """The order in memory of what the step writes."""
        return self.writes[0].layout if self.writes else "dynamic"

    @property
    def nbytes(self) -> int:
        """The least traffic that the step can cause: each tensor once."""
        return self.turns * sum(min(view.nbytes, view.buffer.nbytes) for view in (*self.reads, *self.writes))

    def credit(self, nodes: Sequence[Node], *, arithmetic: bool = True) -> "Step":
        """Record the nodes that this step serves. One that only prepares their data has no `arithmetic` of theirs."""
        self.origin = tuple(dict.fromkeys(name for node in nodes for name in node.origin))
        if arithmetic:
            self.ops = tuple(node.op.name for node in nodes)
            self.notes += tuple(dict.fromkeys(note for node in nodes for note in node.notes))
            sized = (node for node in nodes if all(x.type.is_static for x in (*node.inputs, *node.outputs)))
            layers = tuple((node.origin, macs) for node in sized if (macs := node.op.macs(node)))
            self.macs = sum(macs for _, macs in layers)
            self.layers = layers if len(layers) > 1 and all(origin for origin, _ in layers) else ()
        return self

    def __repr__(self) -> str:
        served = " + ".join(self.origin) or self.name
        return f"<Step {self.index}: {self.backend} {self.kernel} {self.precision} for {printable(served)}>"


def precision_of(nodes: Sequence[Node]) -> str:
    """The type that these nodes compute in. Eight bits of either sign are "int8"."""
    first = nodes[0]
    if narrow := {node.op.precision for node in nodes if isinstance(node.op, Product)} - {"float32"}:
        return narrow.pop()
    dtypes = [x.dtype for x in (*first.inputs[:1], *first.outputs)]
    name = _name_of(next(filter(is_float, dtypes), dtypes[0]))
    return "int8" if name == "uint8" or isinstance(first.op, IntegerProduct | Requantize) else name


@cache
def _name_of(dtype: DType) -> str:
    """NumPy works it out anew each time, slowly."""
    return dtype.name


@dataclass(frozen=True)
class Options:
    """The user's wishes for how one plan computes. A backend reads those that concern it."""

    winograd: bool = True  # whether 3x3 convolutions may use Winograd's algorithm


class NotFiniteError(Exception):
    """A segment met an infinity or a NaN in Winograd's algorithm, which spreads it to results that should be finite.

    Users never see this: the session runs again, on a plan without Winograd.
    """


class Segment(Protocol):
    """Consecutive steps of one backend, ready to run."""

    steps: Sequence[Step]

    def run(self, frame: Frame, timed: bool) -> Array | None:
        """If `timed`, return `time.perf_counter_ns` stamps as int64[steps, threads, (start, end)].

        They bound each thread's share of each step, and are zeros where it had none. A segment on the host adds a
        third number: for how much of that share the thread was off its core.
        """


class LoopEnds(NamedTuple):
    """Where a loop's body has its inputs and outputs. `before` and `after` are those of the carried values."""

    number: View
    going: View
    before: Sequence[View]
    after: Sequence[View]
    layers: Sequence[View]


class Turns(NamedTuple):
    """What came of some turns of a loop: a stack for each layer and, if they were timed, each step's nanoseconds."""

    taken: int
    going: bool
    stacks: list[Array]
    durations: Array


class Repeater(Protocol):
    """The steps of a loop's body, ready to run many times in one call."""

    def run(self, frame: Frame, first: int, most: int, timed: bool) -> Turns:
        """Take at least the turn `first`, and none from `most` on. The carried values end up in the body's inputs."""


class Backend:
    """One is made for each session, and serves all its plans."""

    name: ClassVar[str]
    device: ClassVar[str] = HOST
    needs_sizes: ClassVar[bool] = True  # before it can make a step

    def __init__(self, threads: int) -> None:
        self.threads = threads

    def unavailable(self) -> str | None:
        """Why this machine cannot run the backend at all, in words for the user; None if it can."""
        return None

    def prepare(self, graph: Graph) -> Graph:
        """The graph with this backend's own rewrites. Only the session's first backend is asked."""
        return graph

    def decline(self, node: Node) -> str | None:
        """Why this backend cannot run the node, in words for the user; None if it can."""
        raise NotImplementedError

    def claim(self, graph: Graph, free: Sequence[Node]) -> list[list[Node]]:
        """Subgraphs of the `free` nodes that this backend runs whole, though it might decline their nodes singly.

        Each is in the graph's order, and only the results of its last node are read outside it. The planner asks for
        claims before it offers single nodes, and never parts one.
        """
        return []

    def fusions(self) -> Sequence[Fusion]:
        """Which of this backend's nodes and claims it wants to be given together."""
        return ()

    def emit(self, group: Sequence[Node], memory: Memory, options: Options) -> list[Step]:
        """The steps that compute a group, whose results it places in `memory`. A mere view needs none."""
        raise NotImplementedError

    def deliver(self, value: Value, memory: Memory) -> tuple[View, list[Step]]:
        """A result of this backend's as the caller will want it, in C order if it can see to that."""
        return memory[value], []

    def link(self, steps: Sequence[Step]) -> Segment:
        """Make steps runnable, now that their buffers have places."""
        raise NotImplementedError

    def link_loop(self, steps: Sequence[Step], ends: LoopEnds) -> Repeater | None:
        """The same for a loop's whole body, if the backend gains from taking the turns itself."""
        return None

    def thread_ids(self) -> list[int]:
        """The system's ids of the threads that this backend has started."""
        return []

    def close(self) -> None:
        """Let go of threads and devices."""
