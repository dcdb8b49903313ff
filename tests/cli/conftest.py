from typing import NamedTuple

import pytest

from workbench.cli import main


class Done(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def lines(self):
        """Those of standard output, with one space between columns."""
        return [" ".join(line.split()) for line in self.out.splitlines()]


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    """Runs `workbench` in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.delenv("FORCE_COLOR", raising=False)

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return Done(ended.value.code, *capsys.readouterr())

    return run
