"""A new extractor and a new Answerer are each one file and one line."""

import json

from PIL import Image

from tests.test_real_data import SMALL_MODEL
from tests.workspaces import Workspace

EXTRACTOR = """
import numpy as np

from vqa_pipeline.extractors.base import Extractor
from vqa_pipeline.features.record import Regions


class MeanColour(Extractor):
    kind, batch_size = "mean_colour", 4

    def __call__(self, picture):
        colour = np.mean(picture, (0, 1)) / 64
        return Regions(colour[None], np.array([[0, 0, *picture.size]]), *picture.size)
"""
ANSWERER = """
import numpy as np

from vqa_pipeline.evaluation.answerer import Answerer, ScoredAnswer


class Reddest(Answerer):
    def answer(self, questions, seen, top=1):
        colours = (np.mean(seen[one], (0, 1)) for one in questions["image_id"].to_pylist())
        return [[ScoredAnswer("red" if red > blue else "blue", 1)] for red, _, blue in colours]
"""


def test_a_toy_extractor_and_a_toy_answerer_run_to_a_score_and_can_be_asked(tmp_path):
    changes = {"features.source": "mean_colour", "features.unreadable": "skip"}
    changes |= {"train.epochs": 30, "train.learning_rate": 0.003, "dataset.holdout": 0.4}
    workspace = Workspace.create(tmp_path / "toys", "table-grid", SMALL_MODEL | changes)
    (workspace / "vqa_pipeline/extractors/mean_colour.py").write_text(EXTRACTOR)
    workspace.replace(
        "vqa_pipeline/extractors/settings.py",
        "SOURCES = {",
        'SOURCES = {"mean_colour": Source("mean_colour:MeanColour"),',
    )
    (workspace / "vqa_pipeline/inference/reddest.py").write_text(ANSWERER)
    workspace.replace("vqa_pipeline/inference/catalogue.py", "{}", '{"reddest": "reddest:Reddest"}')

    (workspace / "inputs/images").mkdir(parents=True)
    (workspace / "inputs/images/bad.png").touch()
    rows = "image,question,answer,split\nbad.png,Which colour?,red,train\n"
    for n in range(18):
        colour = (255, 5 * n, 0) if n % 2 else (0, 5 * n, 255)
        Image.new("RGB", (9, 9), colour).save(workspace / f"inputs/images/{n}.png")
        rows += f"{n}.png,Which colour?,{('blue', 'red')[n % 2]},{('train', 'val')[n > 11]}\n"
    (workspace / "inputs/questions.csv").write_text(rows)
    workspace.repro()
    expected = {"overall": 100, "prior": 50, "question_only": 50}
    own = {"features": "mean_colour", "skipped_pictures": 1}
    assert (expected | own).items() <= workspace.scores().items()

    def vqa(*arguments):  # from the copy of the package that has the toys
        return json.loads(workspace.run("vqa", *arguments, "--json", PYTHONPATH=".").stdout)

    scores = vqa("evaluate", "reddest")
    assert (expected | {"training_data": "unknown"}).items() <= scores.items()
    assert scores["shuffled_images"] < 100
    for model in ("data/model", "reddest"):
        asked = vqa("ask", "inputs/images/17.png", "Which colour?", "--model", model)
        assert asked["answers"][0]["answer"] == "red"
