"""Where the time of some runs went: as tables, in words, and in files."""

import json
from os import PathLike
from pathlib import Path
from statistics import median
from typing import Literal, Protocol, runtime_checkable

from workbench.display import Displayable
from workbench.errors import InputError
from workbench.graph.graph import Graph
from workbench.graph.source import SourceGraph
from workbench.runtime.profile import stored, tables
from workbench.runtime.profile.explain import sentences
from workbench.runtime.profile.timings import Timings
from workbench.runtime.profile.trace_events import trace_of
from workbench.runtime.table import Table
from workbench.wording import printable, quantity
from workbench.writing import write_file


class Text(str):
    """A string that shows without quotes as a cell's last expression."""

    def __repr__(self) -> str:
        return str(self)


@runtime_checkable
class Loaded(Protocol):
    """What is needed here of a `Model`, which lies in a layer above."""

    source: SourceGraph
    graph: Graph


class Profile(Timings, Displayable):
    """The `events` of several runs of one plan. `session.profile(x)` makes one, and `wb.show` draws its timeline."""

    def by_node(self) -> Table:
        """The median time of each node, slowest first. With the copies and the time between steps, it is the whole.

        Nodes that were fused share a row, under the name of the one that does the main work.
        """
        return tables.by_node(self)

    def by_type(self) -> Table:
        """The same time by operator type, in the model's own words."""
        return tables.by_type(self)

    def by_module(self, depth: int | Literal["type"] | None = None) -> Table:
        """The same time by the innermost module, or by those at a `depth` (1 is the outermost), or by class ("type").

        A step that does the work of several modules counts for the one that does the main work.
        """
        return tables.by_module(self, depth)

    def sequence(self, run: int | None = None) -> Table:
        """The events of one run in order; by default, of the run with the median time."""
        return tables.sequence(self, self.typical_run if run is None else run)

    def explain(self) -> str:
        """A few sentences, one a line, on where the time went and why."""
        return Text("\n".join(map(printable, sentences(self))))

    def report(self) -> str:
        """As plain text: the explanation, the sequence of a run, and the statistics by node and by type."""
        load = quantity(self.load_ns, "ns")
        compiled = quantity(self.outline.compile_ns, "ns")
        parts = (self.explain(), f"Before the runs: load {load}, compile {compiled}.", self.sequence())
        return Text("\n\n".join(map(str, (*parts, self.by_node(), self.by_type()))) + "\n")

    def save(self, path: str | PathLike[str]) -> None:
        """Write the profile in the form that the name's ending asks for.

        | ending | holds |
        |---|---|
        | `.json` | everything; `Profile.load` reads it |
        | `.trace.json` | Trace Event JSON, for Perfetto |
        | `.csv` | `by_node()` |
        | `.txt` | `report()` |
        """
        file = Path(path)
        name = Path(path).name.lower()
        if name.endswith(".csv"):
            self.by_node().to_csv(file)
        elif name.endswith(".txt"):
            write_file(file, self.report())
        elif name.endswith(".json"):
            document = trace_of(self) if name.endswith(".trace.json") else stored.document_of(self)
            write_file(file, json.dumps(document, separators=(",", ":")) + "\n")
        else:
            endings = ".json, .trace.json (for Perfetto), .csv or .txt; for a picture, use wb.show(profile).save"
            raise InputError(f"cannot save a profile as {file.name!r}: end the name with {endings}")

    @classmethod
    def load(cls, path: str | PathLike[str], model: Loaded | None = None) -> "Profile":
        """A profile that was saved as `.json`, or a trace that ONNX Runtime recorded of `model`, on any device.

        A saved profile keeps the peaks of the machine that made it. With `model`, it can colour that model's graph.
        """
        if not isinstance(model, Loaded | None):
            raise InputError(f"model must be what wb.load gives, not a {type(model).__name__}")
        try:
            document = stored.read_json(Path(path).expanduser())
            if isinstance(document, list) and model is not None:
                from workbench.runtime.others.profiles import profile_of_trace  # which loads onnx

                return profile_of_trace(document, model.source, model.graph)
            profile = stored.profile_of(document, cls)
            if model is not None and not profile.is_of(model.source):
                raise InputError(f"it is of {profile.name!r}, whose nodes are not those of {model.source.name!r}")
            return profile
        except InputError as problem:
            raise InputError(f"cannot load the profile {str(path)!r}: {problem}") from problem

    def __repr__(self) -> str:
        runs = self.run_ns
        return f"<Profile of {self.name}: {len(runs)} runs, median {quantity(median(runs), 'ns')}>"
