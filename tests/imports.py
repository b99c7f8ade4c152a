"""The project's files that a module imports, directly or not, at its top or in a function."""

import ast
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]


def imported_names(path):
    for node in ast.walk(ast.parse((PROJECT / path).read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = f"{Path(path).parent}.{node.module}" if node.level else node.module
            yield module
            yield from (f"{module}.{alias.name}" for alias in node.names)


def source_files(path):
    found, waiting = set(), [path]
    while waiting:
        found.add(path := waiting.pop())
        files = {name.replace(".", "/") + ".py" for name in imported_names(path)}
        waiting += [file for file in files - found if (PROJECT / file).is_file()]
    return found
