"""The source of a user's own model, named as FILE:CLASS. Nothing else is ever imported by name."""

import ast
import importlib.util
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from vqa_pipeline.errors import InputError
from vqa_pipeline.io.paths import workspace_root
from vqa_pipeline.models.settings import CUSTOM_MODEL


@dataclass(frozen=True)
class CustomCode:
    file: Path
    class_name: str
    root: Path

    @classmethod
    def named(cls, name: str) -> Self:
        if not (match := CUSTOM_MODEL.fullmatch(name)):
            raise InputError(f"{name!r} must have the form FILE:CLASS, such as my_model:MyModel")
        file = Path(f"{match['file']}.py").expanduser()
        # An experiment's copy of the workspace has the file as it was queued, if git tracks it.
        for root in (Path.cwd(), workspace_root()):
            if (root / file).is_file():
                return cls(root / file, match["name"], root)
        raise InputError(f"the model {name} needs the file {file}, which does not exist")

    def files(self) -> dict[str, Path]:
        """The file, and those beside it or in the workspace that it imports, by their names."""
        found, waiting = {}, [(self.file.name, self.file)]
        while waiting:
            name, path = waiting.pop()
            if name in found or name.startswith("vqa_pipeline/"):
                continue
            found[name] = path
            for module in imported_modules(path, Path(name).parent):
                for place in (module, *module.parents[:-1]):
                    for other in (f"{place}.py", f"{place}/__init__.py"):
                        homes = (self.file.parent / other, self.root / other)
                        waiting += [(other, home) for home in homes if home.is_file()][:1]
        return dict(sorted(found.items()))

    def sources(self) -> dict[str, str]:
        files = self.files().items()
        return {name: importlib.util.decode_source(path.read_bytes()) for name, path in files}

    def load(self) -> type:
        from torch import nn

        sys.path[:0] = [str(self.file.parent), str(self.root)]
        sys.dont_write_bytecode = True  # which would hide an edit made within the same second
        name = f"own_model_{self.file.stem}"
        beside = [str(self.file.parent)]  # as a package, it can import from there with a dot
        spec = importlib.util.spec_from_file_location(
            name, self.file, submodule_search_locations=beside
        )
        assert spec is not None
        assert spec.loader is not None
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        kind = getattr(module, self.class_name, None)
        if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
            raise InputError(f"{self.file.name} has no torch module named {self.class_name}")
        return kind


def imported_modules(file: Path, package: Path) -> Iterator[Path]:
    """What a file may import, at its top or in a function: `a.b` as the path a/b."""
    try:
        tree = ast.parse(file.read_bytes())
    except SyntaxError as error:
        raise InputError(f"{file.name}, line {error.lineno}, is not Python: {error.msg}") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (Path(*alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = [package, *package.parents][node.level - 1 : node.level] if node.level else []
            module = Path(*start, *(node.module or "").split("."))
            yield from (module, *(module / alias.name for alias in node.names))
