"""The manual's pages whose code imports PyTorch."""

import pytest

from tests.project.test_docs import WITH_PYTORCH, run_page


@pytest.mark.parametrize("name", WITH_PYTORCH)
def test_the_code_runs(name, corpus, tmp_path, request, monkeypatch):
    run_page(name, corpus, tmp_path, request, monkeypatch)
