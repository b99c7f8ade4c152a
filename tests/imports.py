"""The project's files that a module imports, directly or not, at its top or in a function."""

from pathlib import Path

from vqa_pipeline.models.custom_code import imported_modules

PROJECT = Path(__file__).resolve().parents[1]
LAYERS = [
    *("errors.py", "params.py", "io", "runtime", "text", "datasets", "features", "extractors"),
    *("models", "batching", "evaluation", "inference", "training", "captioning", "reports"),
    *("pipeline", "predict.py", "cli"),
]
# These load the other files of their folders by name.
LOADERS = ("vqa_pipeline/models/build.py", "vqa_pipeline/extractors/base.py")


def imported_names(path):
    return map(str, imported_modules(PROJECT / path, Path(path).parent))


def imported_files(path):
    files = {f"{name}.py" for name in imported_names(path)}
    if path in LOADERS:
        files |= {str(f.relative_to(PROJECT)) for f in (PROJECT / path).parent.rglob("*.py")}
    return {file for file in files if (PROJECT / file).is_file()}


def code_of(stage):
    """The scripts and layers that can change a stage's outputs.

    `pipeline` only runs it, and whatever that chooses for it is in its stamp.
    """
    found, waiting = set(), [f"stages/{stage}.py"]
    while waiting:
        found.add(path := waiting.pop())
        waiting += [file for file in imported_files(path) - found if "/pipeline/" not in file]
    scripts = sorted((file for file in found if file.startswith("stages/")), reverse=True)
    used = {file.split("/")[1] for file in found - set(scripts)} - {"errors.py"}
    return [*scripts, *(f"vqa_pipeline/{layer}" for layer in LAYERS if layer in used)]
