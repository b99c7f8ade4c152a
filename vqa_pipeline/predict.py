"""Asking a model about new pictures.

>>> predictor = Predictor("data/model")
>>> predictor.ask("kitchen.jpg", "How many chairs are there?").answer
"""

import os
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa
from PIL import Image

from vqa_pipeline.errors import InputError
from vqa_pipeline.evaluation.answerer import Prediction
from vqa_pipeline.inference.catalogue import named_answerer
from vqa_pipeline.inference.export import ExtractingClassifier, extractor_for
from vqa_pipeline.inference.manifest import CAPTIONER_FOLDER
from vqa_pipeline.inference.saved_model import SavedModel
from vqa_pipeline.io.images import ImageLike, bytes_of, decode_picture, naming, open_picture
from vqa_pipeline.io.limits import MAX_TEXT_LENGTH

__all__ = ["Prediction", "Predictor"]


class Predictor:
    """A model folder with its extractor.

    A model of imported features has no extractor, so `extractor` must name one: `visual_genome`,
    `visual_genome_36`, or the folder of another model. A model of your own needs its `code`
    named, as FILE:CLASS. Threads may share one Predictor.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = "data/model",
        extractor: str | None = None,
        code: str | None = None,
    ) -> None:
        self.answerer = named_answerer(model) or open_model(Path(model), extractor, code)
        # By content, so that a file that has changed is extracted again.
        self._see_file = lru_cache(1)(lambda data: self.answerer.see(decode_picture(data)))
        self._see_pixels = lru_cache(1)(
            lambda size, data: self.answerer.see(Image.frombytes("RGB", size, data))
        )

    def ask(
        self, picture: ImageLike, question: str, top: int = 5, description: str = ""
    ) -> Prediction:
        """`picture` is a path, a file's bytes or a Pillow image. The last one is remembered.

        A `description` replaces the one that RADA would make, or gives it the one that it cannot.
        """
        self.check(question, description)
        return self.answer([self.see(picture)], [question], top, [description])[0]

    def see(self, picture: ImageLike) -> Any:
        if isinstance(picture, Image.Image):
            pixels = open_picture(picture)
            return self._see_pixels(pixels.size, pixels.tobytes())
        with naming(picture):
            return self._see_file(bytes_of(picture))

    def answer(
        self, seen: Sequence[Any], questions: Sequence[str], top: int, descriptions: Sequence[str]
    ) -> list[Prediction]:
        """One batch: a question for each picture that `see` gave."""
        if top < 1:
            raise InputError(f"top is {top}, but it must be at least 1")
        by_id = {str(number): one for number, one in enumerate(seen)}
        columns = {"question": questions, "image_id": list(by_id), "description": descriptions}
        return self.answerer.explain(pa.table(columns), by_id, top)

    def check(self, question: str, description: str = "") -> None:
        for kind, text in (("question", question), ("description", description)):
            if len(text) > MAX_TEXT_LENGTH:
                raise InputError(f"the {kind} has more than {MAX_TEXT_LENGTH:,} characters")
            if text.encode(errors="replace").decode() != text:
                raise InputError(f"the {kind} is not valid UTF-8")
        self.answerer.check(question, description)


def open_model(folder: Path, extractor: str | None, code: str | None) -> ExtractingClassifier:
    model = SavedModel.load(folder, code)
    own = extractor_for(folder, model.manifest, extractor)
    if model.network.settings.description_source != "captions":
        return ExtractingClassifier(model, own, None)
    from vqa_pipeline.captioning.captioner import Captioner

    captioner = Captioner(folder / CAPTIONER_FOLDER)
    return ExtractingClassifier(model, own, lambda picture: captioner.caption(picture).text)
