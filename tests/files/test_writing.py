"""A write that fails leaves the old file whole; one that succeeds changes only the content."""

import errno
import os
import signal
import stat
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from tests.systems import needs_posix
from workbench import writing
from workbench.writing import replacing, replacing_together, write_file

needs_full_disk = needs_posix("limit on the size of a file")


@contextmanager
def full_disk(room):
    """The system refuses to let any file grow past `room` bytes."""
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@needs_full_disk
def test_no_kind_of_file_is_lost_on_a_full_disk(tmp_path):
    model = wb.samples.digit_classifier()
    x = np.zeros((1, 1, 28, 28), "float32")
    profile = model.compile(backends=["reference"]).profile(x, 1)
    savers = {
        "x.npy": lambda path: wb.write_tensor(path, x),
        "p.json": profile.save,
        "p.trace.json": profile.save,
        "p.txt": profile.save,
        "t.csv": profile.by_node().to_csv,
        "g.svg": wb.show(model).save,
        "m.onnx": model.save,
    }
    for name, save in savers.items():
        (tmp_path / name).write_bytes(b"old")
        with pytest.raises(wb.InputError, match=f"cannot write .*{name}.*too large"), full_disk(100):
            save(tmp_path / name)
    assert contents(tmp_path) == dict.fromkeys(savers, b"old")


@pytest.mark.parametrize("old", [{}, {"a": b"old"}])
def test_ctrl_c_leaves_the_folder_as_it_was(old, tmp_path):
    for name, content in old.items():
        (tmp_path / name).write_bytes(content)
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "a") as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert contents(tmp_path) == old


@pytest.mark.parametrize("old", [{}, {"a": b"old a", "b": b"old b"}])
def test_files_that_belong_together_all_change_or_none(old, tmp_path, monkeypatch):
    for name, content in old.items():
        (tmp_path / name).write_bytes(content)
    rename = Path.replace

    def refuse_b(source, target):
        if target.name == "b":
            raise OSError(errno.EIO, "the disk is gone")
        return rename(source, target)

    def write_both():
        with replacing_together([tmp_path / "a", tmp_path / "b"]) as files:
            for file in files:
                file.write(b"new")

    with monkeypatch.context() as patch, pytest.raises(wb.InputError, match="the disk is gone"):
        patch.setattr(Path, "replace", refuse_b)
        write_both()
    assert contents(tmp_path) == old
    write_both()
    assert contents(tmp_path) == {"a": b"new", "b": b"new"}


@needs_posix("permission bits")
def test_links_and_permissions_stay(tmp_path):
    real = tmp_path / "real"
    (tmp_path / "link").symlink_to("real")
    write_file(tmp_path / "link", "first")
    (tmp_path / "usual").touch()
    assert real.stat().st_mode == (tmp_path / "usual").stat().st_mode
    real.chmod(0o640)
    write_file(tmp_path / "link", "second")
    assert (tmp_path / "link").is_symlink()
    assert real.read_text() == "second"
    assert stat.S_IMODE(real.stat().st_mode) == 0o640


def test_a_read_only_file_is_not_replaced(tmp_path, monkeypatch):
    (tmp_path / "a").write_bytes(b"old")
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # chmod would not stop the superuser
    with pytest.raises(wb.InputError, match="read-only"):
        write_file(tmp_path / "a", b"new")
    assert contents(tmp_path) == {"a": b"old"}


@pytest.mark.parametrize("new", [b"a", b"longer than the old"])
def test_a_file_that_is_mounted_on_its_own_is_written_in_place(new, tmp_path, monkeypatch):
    def busy(source, target):
        raise OSError(errno.EBUSY, "busy")

    (tmp_path / "a").write_bytes(b"old")
    monkeypatch.setattr(Path, "replace", busy)
    write_file(tmp_path / "a", new)
    assert contents(tmp_path) == {"a": new}


@needs_full_disk
def test_writing_in_place_survives_a_full_disk_too(tmp_path):
    (tmp_path / "a").write_bytes(b"old")
    (tmp_path / "draft").write_bytes(bytes(200))
    with pytest.raises(OSError, match="too large"), full_disk(100):
        writing._overwrite(tmp_path / "a", tmp_path / "draft")
    assert (tmp_path / "a").read_bytes() == b"old"


@needs_posix("pipes in folders")
def test_a_pipe_stays_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    write_file(tmp_path / "pipe", b"through")
    assert os.read(reader, 100) == b"through"
    os.close(reader)


@needs_posix("/dev/stdout")
def test_standard_output_that_goes_to_a_log_is_added_to(tmp_path):
    (tmp_path / "log").write_text("before\n")
    program = "from workbench.writing import write_file; write_file('/dev/stdout', 'table\\n'); print('after')"
    with (tmp_path / "log").open("a") as log:
        subprocess.run([sys.executable, "-c", program], stdout=log, check=True)
    assert contents(tmp_path) == {"log": b"before\ntable\nafter\n"}


@pytest.mark.parametrize(("name", "cause"), [("gone/a", "there is no folder"), (".", "cannot write"), ("a\0", "null")])
def test_a_bad_place_names_the_cause(name, cause, tmp_path):
    with pytest.raises(wb.InputError, match=cause):
        write_file(tmp_path / name, b"new")
    assert contents(tmp_path) == {}


def test_the_longest_name_can_be_written(tmp_path):
    write_file(tmp_path / ("a" * 255), "é\n")
    assert contents(tmp_path) == {"a" * 255: b"\xc3\xa9\n"}
