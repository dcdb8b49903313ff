import pytest

from tests.evaluation.made import colour_folder, digit_folder


@pytest.fixture(scope="session")
def digits(tmp_path_factory):
    return digit_folder(tmp_path_factory.mktemp("digits"), 150)


@pytest.fixture
def colours(tmp_path):
    return colour_folder(tmp_path / "colours")
