"""`workbench bench`: a model's speed, memory and accuracy."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from workbench.cli.arguments import (
    Backends,
    ModelName,
    Precision,
    Runtime,
    RuntimeOptions,
    Shapes,
    Threads,
    Weights,
    load_model,
    parse_runtime_options,
    parse_shapes,
    parse_sizes,
)
from workbench.cli.tensors import FileLayout, Inputs, files_by_name, read_inputs, sized_inputs
from workbench.cli.terminal import complain, say
from workbench.errors import InputError, NaNError

if TYPE_CHECKING:
    from workbench.analysis.benchmark.expected import Expected
    from workbench.model import Model
    from workbench.runtime.callbacks import Callback


def _detail(metavar: str | None, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel="Node by node")


def _check(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="Accuracy")


def bench(
    name: ModelName,
    inputs: Inputs = None,
    file_layout: FileLayout = None,
    shapes: Shapes = None,
    seed: Annotated[int, typer.Option(metavar="N", help="For the inputs that have no file.")] = 0,
    loops: Annotated[int, typer.Option(metavar="N", help="Runs to time.")] = 10,
    warmup: Annotated[int, typer.Option(metavar="N", help="Runs between the first and those that are timed.")] = 3,
    backends: Backends = None,
    precision: Precision = "float32",
    runtime: Runtime = "workbench",
    runtime_options: RuntimeOptions = None,
    threads: Threads = None,
    cores: Annotated[str | None, typer.Option(metavar="0,1", help="Bind a thread to each of these cores.")] = None,
    weights: Weights = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON, and nothing else.")] = False,
    profile: Annotated[bool, _detail(None, "Add tables of time by node and by type.", "--profile")] = False,
    counters: Annotated[str | None, _detail("A,B", "Add Linux perf events, such as `cycles,instructions`.")] = None,
    save_profile: Annotated[Path | None, _detail("FILE", "As .json, .trace.json (for Perfetto), .csv or .txt.")] = None,
    show: Annotated[bool, _detail(None, "Print each node's results.", "--print")] = False,
    dump: Annotated[Path | None, _detail("FOLDER", "Save each node's results as .npy.")] = None,
    only: Annotated[
        list[str] | None, _detail("NAME", "Print or dump just this node or tensor; `*` is any text.")
    ] = None,
    expect: Annotated[
        list[str] | None, _check("[NAME=]FILE", "An output as a tensor file, or all in MindSpore Lite's text format.")
    ] = None,
    max_bias: Annotated[float | None, _check("PERCENT", "The most mean bias; 0.5 if no limit is given.")] = None,
    min_cosine: Annotated[float | None, _check("-1..1", "The least cosine similarity.")] = None,
    max_mismatches: Annotated[int | None, _check("N", "The most elements beyond the tolerance.")] = None,
    tolerance: Annotated[float, _check("X", "How far an element may be off.")] = 1e-4,
) -> None:
    """Time a model, and check its outputs. The exit status is 1 if they hold NaN or break a limit.

    A command line of MindSpore Lite's benchmark tool works too: see `workbench bench --modelFile= --help`.
    """
    from workbench.analysis.benchmark.measure import benchmark, random_inputs
    from workbench.runtime.nans import refuse_nans

    limits = max_bias, min_cosine, max_mismatches
    if not expect and limits != (None, None, None):
        raise InputError("there is a limit, but nothing to hold to it; add --expect FILE")
    core_ids = None if cores is None else parse_sizes(cores, "--cores", "0,1")
    model = load_model(name, weights)
    callbacks = _callbacks(model, only or (), show, dump, as_json)
    infos = sized_inputs(model, parse_shapes(shapes or (), model))
    feed = read_inputs(infos, inputs or (), file_layout)
    feed |= random_inputs((x for x in infos if x.name not in feed), seed)
    sizes = {each: array.shape for each, array in feed.items()}
    threads = len(core_ids) if core_ids and threads is None else threads
    settings = parse_runtime_options(runtime_options)
    with model.compile(sizes, backends, threads, precision, runtime=runtime, runtime_options=settings) as session:
        result = benchmark(
            session,
            feed,
            loops=loops,
            warmup=warmup,
            cores=core_ids,
            profile=profile or save_profile is not None,
            counters=[each.strip() for each in counters.split(",")] if counters else (),
            expected=_expected(expect, model) if expect else None,
            tolerance=tolerance,
        )
        if callbacks:
            session.run(feed, after=lambda node: [callback(node) for callback in callbacks])
        failures = result.accuracy.failures(*limits) if result.accuracy else []
        if failures or not expect:  # a NaN that was expected is no fault
            try:
                refuse_nans(session, feed, session.run(feed))
            except NaNError as problem:
                failures.append(str(problem))
    if as_json:
        say(json.dumps(result.to_dict() | {"failures": failures}, indent=2))
    else:
        tables = (
            (result.profile.by_node(), result.profile.by_type()) if result.profile and (profile or counters) else ()
        )
        say("\n\n".join(map(str, (*tables, result))))
    if result.profile is not None and save_profile is not None:
        result.profile.save(save_profile)
    if failures:
        complain("error", "; ".join(failures))
        raise typer.Exit(1)


def _expected(given: Sequence[str], model: "Model") -> "Expected":
    """A lone file with no name goes on as it is, since it may be a text file that names the outputs itself."""
    files = files_by_name(given, [y.name for y in model.outputs], "output")
    return given[0] if len(given) == 1 and given[0] in files.values() else files


def _callbacks(model: "Model", only: Sequence[str], show: bool, dump: Path | None, as_json: bool) -> list["Callback"]:
    from workbench.analysis.inspect.callbacks import dump_tensors, matcher, print_tensors
    from workbench.graph.modules import Modules
    from workbench.runtime.feeds import check_names

    if show and as_json:
        raise InputError("--print would spoil the JSON; use --dump, or leave out --json")
    if only and not show and dump is None:
        raise InputError("--only chooses what --print and --dump take; add one of those")
    names = [each for node in model.source.nodes for each in (node.name, *node.outputs)]
    names += Modules(model.source).types
    check_names([each for each in only if not any(map(matcher([each]), names))], names, "node or result")
    return [print_tensors(*only, write=say)] * show + ([] if dump is None else [dump_tensors(dump, *only)])
