import pytest

from tests.browser.harness import LAPTOP, NARROW, SLOW_START, browsing, jupyterlab


@pytest.fixture(scope="session")
def browser(chromium):
    with browsing(chromium) as browser:
        yield browser


@pytest.fixture(scope="session")
def shared_lab(browser, tmp_path_factory):
    with jupyterlab(browser, tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture
def lab(shared_lab):
    """The one JupyterLab and kernel of this test run. A console error or a request to another host fails the test."""
    yield shared_lab
    shared_lab.resize(LAPTOP)
    shared_lab.forgive(SLOW_START)
    problems, shared_lab.problems[:] = list(shared_lab.problems), []
    assert not problems


@pytest.fixture(params=[LAPTOP, NARROW])
def any_lab(lab, request):
    """The same, in a laptop's window and then in a narrow one."""
    lab.resize(request.param)
    return lab
