"""Writing the demo in the official VQA and COCO formats, to be read like any other data set."""

from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from typing import Any

from vqa_pipeline.datasets.scenes.drawing import (
    COLOURS_RGB,
    FORMS,
    Scene,
    compose_scene,
    draw_png,
    with_article,
)
from vqa_pipeline.datasets.scenes.questions import ask_about, simulate_answers, suits_changed_priors
from vqa_pipeline.datasets.schema import infer_answer_type
from vqa_pipeline.datasets.settings import SceneSettings
from vqa_pipeline.io.files import fill_folder, locked, remove_partials, replacing_folder, write_json
from vqa_pipeline.io.hashing import hash_code, hash_of
from vqa_pipeline.io.paths import kept_work, workspace_root
from vqa_pipeline.io.progress import progress
from vqa_pipeline.params import Settings

# Each set has its own ids and each scene its own seed, so growing one set changes no other picture.
FIRST_ID = {"train": 0, "val": 10_000_000, "test": 20_000_000, "boxed": 30_000_000}
OPENINGS = ("", "", "There is ", "A picture of ", "A drawing with ")


def drawn(settings: Settings, draw: Callable[[Path, Any], None]) -> Path:
    """The folder of these scenes. They are drawn once, for the workspace and its experiments."""
    code = hash_code("datasets/scenes", "datasets/schema.py")
    folder = kept_work() / "scenes" / hash_of([draw.__name__, settings.model_dump(), code])[:32]
    if not folder.exists():
        with locked(folder.with_suffix(".lock"), "another drawing"):
            remove_partials(folder.parent, folder.name)
            if not folder.exists():
                with replacing_folder(folder) as partial:
                    draw(partial, settings)
    return folder


def show_scenes(folder: Path, shown: Path) -> None:
    """Copies for the user to look at and ask about. No stage reads them."""
    if Path.cwd() == workspace_root():
        files = (file for file in sorted(folder.rglob("*")) if file.is_file())
        fill_folder(shown, {str(file.relative_to(folder)): file.read_bytes() for file in files})


def write_scenes(folder: Path, settings: SceneSettings) -> None:
    for split in ("train", "val", "test"):
        if getattr(settings, split):
            _write_questions(folder, split, settings)
    _write_boxes(folder, settings)


def draw_scenes(folder: Path, split: str, count: int, seed: int) -> Iterator[tuple[int, Scene]]:
    (folder / split).mkdir()
    for index in progress(range(count), f"Drawing {split}", "scenes"):
        number = FIRST_ID[split] + index
        random = Random(f"picture {seed} {number}")
        scene = compose_scene(random)
        (folder / split / f"{number}.png").write_bytes(draw_png(scene, random))
        yield number, scene


def _write_questions(folder: Path, split: str, settings: SceneSettings) -> None:
    questions, annotations = [], []
    for number, scene in draw_scenes(folder, split, getattr(settings, split), settings.seed):
        random = Random(f"questions {settings.seed} {number}")
        for position, question in enumerate(ask_about(scene, random)):
            if settings.changed_priors and not suits_changed_priors(question, split, random):
                continue
            ids = {"question_id": number * 100 + position, "image_id": number}
            answers = enumerate(simulate_answers(question, random), start=1)
            questions.append({**ids, "question": question.text})
            annotations.append(
                {
                    **ids,
                    "question_type": question.question_type,
                    "answer_type": infer_answer_type(question.answer),
                    "multiple_choice_answer": question.answer,
                    "answers": [{"answer": text, "answer_id": place} for place, text in answers],
                }
            )
    for role, records in (("questions", questions), ("annotations", annotations)):
        if (split, role) != ("test", "annotations"):
            content = {"data_subtype": split, role: records}
            write_json(folder / f"{split}_{role}.json", content, indent=-1)


def _write_boxes(folder: Path, settings: SceneSettings) -> None:
    names = [f"{colour} {form}" for colour in COLOURS_RGB for form in FORMS]
    scenes = dict(draw_scenes(folder, "boxed", settings.boxed, settings.seed))
    content = {
        "images": [{"id": number, "file_name": f"{number}.png"} for number in scenes],
        "categories": [{"id": index, "name": name} for index, name in enumerate(names)],
        "annotations": [
            {"image_id": number, "category_id": names.index(shape.name), "bbox": shape.box_xywh}
            for number, scene in scenes.items()
            for shape in scene.shapes
        ],
    }
    write_json(folder / "boxed_annotations.json", content, indent=-1)


def write_captioned_scenes(folder: Path, settings: Any) -> None:
    """The same pictures. Each caption names the shapes, in an order of its own."""
    for split in ("train", "val", "test"):
        images, annotations = [], []
        for number, scene in draw_scenes(folder, split, getattr(settings, split), settings.seed):
            images.append({"id": number, "file_name": f"{number}.png"})
            random = Random(f"captions {settings.seed} {number}")
            for opening in OPENINGS:
                names = [shape.name for shape in random.sample(scene.shapes, len(scene.shapes))]
                *first, last = map(with_article, names)
                text = f"{opening}{', '.join(first)} and {last}.".capitalize()
                annotations.append({"image_id": number, "caption": text})
        write_json(folder / f"{split}.json", {"images": images, "annotations": annotations}, -1)
