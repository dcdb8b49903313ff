"""On a real Dask cluster of worker processes on this machine."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from distributed import Client, LocalCluster

import workbench as wb
from tests.evaluation.made import Gated, colour_pipeline, wait_for
from workbench.analysis.calibration import calibrate
from workbench.analysis.parallel.cluster import share_of
from workbench.analysis.parallel.spread import spread
from workbench.cli import main

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}
    folder = tmp_path_factory.mktemp("dask")
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", local_directory=folder, **quiet)
    with cluster, Client(cluster) as client:
        yield client


def test_the_rows_are_a_local_run_s_even_if_a_worker_is_killed(client, digits, tmp_path):
    model, ours = wb.samples.digit_classifier(), set(client.run(os.getpid).values())
    local = wb.evaluate(wb.Pipeline(model, decode=Gated(tmp_path, 1000)), digits, output=tmp_path / "local.csv")
    with ThreadPoolExecutor(1) as background:
        pipeline = wb.Pipeline(model, decode=Gated(tmp_path, 40))
        running = background.submit(wb.evaluate, pipeline, digits, output=tmp_path / "rows.csv", client=client)
        try:
            wait_for(lambda: running.done() or all((tmp_path / f"waiting-{pid}").exists() for pid in ours))
            assert not running.done(), running.result()
            os.kill(min(ours), signal.SIGKILL)  # in the middle of a task
        finally:
            (tmp_path / "open").touch()
        assert running.result().path.read_bytes() == local.path.read_bytes()
    received = {int(path.name.split("-")[1]): path.read_text() for path in tmp_path.glob("received-*")}
    assert ours <= received.keys() and set(received.values()) == {"+"}
    client.wait_for_workers(2)
    assert not plugins_left(client)


def plugins_left(client):
    on_workers = client.run(lambda dask_worker: list(dask_worker.plugins)).values()
    names = [*client.cluster.scheduler.worker_plugins, *(name for names in on_workers for name in names)]
    return [name for name in names if name.startswith("workbench")]


def test_a_worker_without_the_package_is_named_and_nothing_is_left(client, colours):
    module = "workbench.analysis.parallel.cluster"
    address = min(client.nthreads())
    client.run(lambda: sys.modules.update({module: None}), workers=[address])
    try:
        with pytest.raises(wb.UnsupportedError, match=f"{address} cannot import nn-workbench"):
            wb.evaluate(colour_pipeline(), colours, client=client)
    finally:
        client.run(lambda: sys.modules.pop(module), workers=[address])
    assert not plugins_left(client)


def test_a_call_that_fails_at_any_stage_leaves_nothing(client, colours, monkeypatch):
    def interrupted(*arguments, **options):
        register(*arguments, **options)
        raise KeyboardInterrupt

    with pytest.raises(ZeroDivisionError):
        wb.evaluate(colour_pipeline(decode=lambda raw: 1 / 0), colours, client=client)
    register = client.register_plugin
    monkeypatch.setattr(client, "register_plugin", interrupted)
    with pytest.raises(KeyboardInterrupt):
        wb.evaluate(colour_pipeline(), colours, client=client)
    assert not plugins_left(client)
    wait_for(lambda: not client.cluster.scheduler.tasks)


def test_an_item_that_kills_its_workers_is_given_up_alone(client, monkeypatch):
    monkeypatch.setattr(client.cluster.scheduler, "allowed_failures", 0)
    with spread(lambda threads: None, client) as workers:
        results = workers.map(lambda _, item: os._exit(1) if item == 1 else item, range(3), 3, lost=lambda _: "lost")
        assert list(results) == [0, "lost", 2]
    client.wait_for_workers(2)


def test_each_worker_prepares_once_with_its_share_of_threads(client):
    with spread(lambda threads: (os.getpid(), threads, os.urandom(8)), client) as workers:
        items, states = zip(*workers.map(lambda state, item: (item, state), range(40), batch=3), strict=True)
    assert items == tuple(range(40))
    assert len(set(states)) == len({pid for pid, _, _ in states})
    assert {threads for _, threads, _ in states} == {1}
    assert [share_of(16, own, on_host) for own, on_host in [(4, 16), (16, 64), (2, 2), (1, 99), (4, 0)]] == [
        4,
        4,
        2,
        1,
        4,
    ]


def test_the_command_takes_a_scheduler(client, digits, tmp_path):
    options = ["--scheduler", client.scheduler.address, "--output", str(tmp_path / "rows.csv")]
    with pytest.raises(SystemExit, match="0"):
        main(["evaluate", "sample:digit_classifier", str(digits), *options])
    local = wb.evaluate(wb.samples.digit_classifier(), digits, output=tmp_path / "local.csv")
    assert (tmp_path / "rows.csv").read_bytes() == local.path.read_bytes()


def test_calibration_on_a_cluster_gives_the_local_model(client, tmp_path):
    pipeline, images = wb.Pipeline(wb.samples.digit_classifier()), wb.samples.digits().images[:12]
    here, there = calibrate(pipeline, images), calibrate(pipeline, images, client=client)
    assert there.count == 12
    for name, histogram in here.histograms.items():
        np.testing.assert_array_equal(there.histograms[name].counts, histogram.counts)
    for name, options in {"here": {}, "there": {"client": client}}.items():
        wb.quantize(pipeline, images, **options).save(tmp_path / f"{name}.onnx")
    assert (tmp_path / "here.onnx").read_bytes() == (tmp_path / "there.onnx").read_bytes()
