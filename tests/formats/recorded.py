"""Tiny models that their framework wrote, with what it computed: see scripts/fixtures."""

import io
import tarfile
from pathlib import Path

import numpy as np

import workbench as wb


def unpack(archive):
    """For each case, such as "conv/json", its files by name."""
    cases = {}
    with tarfile.open(archive) as files:
        for entry in files:
            case, _, name = entry.name.rpartition("/")
            cases.setdefault(case, {})[name] = files.extractfile(entry).read()
    return cases


def arrays(data):
    return dict(np.load(io.BytesIO(data)))


def write(files, folder: Path):
    folder.mkdir(exist_ok=True)
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return folder


def assert_gives_recorded_outputs(model: wb.Model, files):
    session = model.compile(backends=["reference"])
    got = list(session.run(arrays(files["inputs.npz"])))
    expected = list(arrays(files["outputs.npz"]).values())
    assert len(got) == len(expected)
    for info, ours, theirs in zip(model.outputs, got, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=2e-5, atol=2e-5, strict=True, err_msg=info.name)
