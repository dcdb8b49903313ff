"""The cache key covers all that is compiled in. What that is comes from the imports, not from the key's own list."""

import ast
from importlib.util import find_spec
from pathlib import Path

from tests.cuda.test_without_a_gpu import all_kernels

# What the compiled modules import but do not compile in. Any other import is followed.
NOT_COMPILED = {
    "workbench.backends.cache",  # reads and writes the files
    "workbench.backends.memory.HOST",  # these three serve the check of parameters
    "workbench.backends.memory.View",
    "workbench.errors.InputError",
    "workbench.tensors.types.Array",  # an annotation
}


def file_of(module):
    return Path(find_spec(module).origin)


def imported_by(module):
    for statement in ast.walk(ast.parse(file_of(module).read_text())):
        if isinstance(statement, ast.Import):
            yield from (alias.name for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            assert statement.level == 0, "a relative import would not be followed"
            for alias in statement.names:
                name = f"{statement.module}.{alias.name}"
                if name.startswith("workbench.") and name not in NOT_COMPILED:
                    is_module = file_of(statement.module).name == "__init__.py" and find_spec(name) is not None
                    yield name if is_module else statement.module


def compiled_files():
    modules = {"workbench.backends.cuda.compiler", *(kernel.function.__module__ for kernel in all_kernels())}
    waiting = list(modules)
    while waiting:
        found = {name for name in imported_by(waiting.pop()) if name.startswith("workbench.")}
        waiting += found - modules
        modules |= found
    return {file_of(module) for module in modules}


def test_an_edit_to_any_file_that_is_compiled_in_changes_the_folder(monkeypatch):
    from workbench.backends.cuda.compiler import cache_folder

    files = compiled_files()
    assert {"opcodes.py", "quads.py", "tiles.py", "parameters.py"} <= {path.name for path in files}
    folder = cache_folder.__wrapped__
    before = folder((9, 0))
    assert folder((9, 0)) == before != folder((8, 0))
    read = Path.read_bytes
    for edited in files:
        monkeypatch.setattr(Path, "read_bytes", lambda path, edited=edited: read(path) + b"#" * (path == edited))
        assert folder((9, 0)) != before, f"the key misses {edited}"


def test_every_kernel_has_a_file_of_its_own_in_the_folder():
    names = [kernel.name for kernel in all_kernels()]
    assert len(set(names)) == len(names)
