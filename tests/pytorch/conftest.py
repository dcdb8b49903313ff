"""The tests that need the extra `torch`. `make torch` runs them."""

import os
from importlib.util import find_spec

if find_spec("torch") is None and not os.environ.get("CI"):
    collect_ignore_glob = ["*.py"]
