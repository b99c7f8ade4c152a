"""The project's files that a module imports, directly or not, at its top or in a function."""

from pathlib import Path

from vqa_pipeline.models.custom_code import imported_modules

PROJECT = Path(__file__).resolve().parents[1]


def imported_names(path):
    return map(str, imported_modules(PROJECT / path, Path(path).parent))


def source_files(path):
    found, waiting = set(), [path]
    while waiting:
        found.add(path := waiting.pop())
        files = {f"{name}.py" for name in imported_names(path)}
        waiting += [file for file in files - found if (PROJECT / file).is_file()]
    return found
