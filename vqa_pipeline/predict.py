"""Asking a saved model about new pictures.

>>> predictor = Predictor("data/model")
>>> predictor.ask("kitchen.jpg", "How many chairs are there?").answer
"""

import os
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from PIL import Image

from vqa_pipeline.console import InputError, PictureError
from vqa_pipeline.evaluation.explaining import Prediction, explain
from vqa_pipeline.features.record import Regions, decode_record, encode_record
from vqa_pipeline.hardware import choose_hardware
from vqa_pipeline.limits import MAX_PICTURE_BYTES, MAX_TEXT_LENGTH
from vqa_pipeline.model_extractor import extractor_for, require_width
from vqa_pipeline.text.tokens import tokenise
from vqa_pipeline.training.saved_model import SavedModel
from vqa_pipeline.vision.pictures import decode_picture, upright_rgb

__all__ = ["Prediction", "Predictor"]

Picture = str | os.PathLike[str] | bytes | Image.Image


class Predictor:
    """A model folder with its extractor.

    A model of imported features has no extractor, so `extractor` must name one: `visual_genome`,
    `visual_genome_36`, or the folder of another model.
    """

    def __init__(
        self, model: str | os.PathLike[str] = "data/model", extractor: str | None = None
    ) -> None:
        self.model = SavedModel.load(Path(model))
        self.extractor = extractor_for(Path(model), self.model.card, extractor)
        self.model.network.to(choose_hardware("float32").device)
        # By content, so that a file that has changed is extracted again.
        self._regions_of_file = lru_cache(1)(lambda data: self._extract(decode_picture(data)))
        self._regions_of_pixels = lru_cache(1)(
            lambda size, data: self._extract(Image.frombytes("RGB", size, data))
        )

    def ask(self, picture: Picture, question: str, top: int = 5) -> Prediction:
        """`picture` is a path, a file's bytes or a Pillow image. The last one is remembered."""
        self.check(question)
        return self.answer([self.regions(picture)], [question], top)[0]

    def regions(self, picture: Picture) -> Regions:
        try:
            if isinstance(picture, Image.Image):
                pixels = upright_rgb(picture.copy())
                return self._regions_of_pixels(pixels.size, pixels.tobytes())
            return self._regions_of_file(picture if isinstance(picture, bytes) else _read(picture))
        except PictureError as error:
            name = "the picture" if isinstance(picture, bytes | Image.Image) else picture
            raise PictureError(f"{name} cannot be used: {error}") from None

    def answer(
        self, pictures: Sequence[Regions], questions: Sequence[str], top: int = 5
    ) -> list[Prediction]:
        """One batch: a question for each of `pictures`, which `regions` gave."""
        if top < 1:
            raise InputError(f"top is {top}, but it must be at least 1")
        return explain(self.model, questions, pictures, self.extractor.object_names, top)[0]

    def check(self, question: str) -> None:
        if len(question) > MAX_TEXT_LENGTH:
            raise InputError(f"the question has more than {MAX_TEXT_LENGTH:,} characters")
        if question.encode(errors="replace").decode() != question:
            raise InputError("the question is not valid UTF-8")
        if not tokenise(question, self.model.card.tokeniser):
            raise InputError("the question has no words")

    def _extract(self, picture: Image.Image) -> Regions:
        regions = decode_record(encode_record(self.extractor(picture)))  # rounded as in a store
        require_width(regions, self.model.card)
        return regions


def _read(path: str | os.PathLike[str]) -> bytes:
    try:
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size > MAX_PICTURE_BYTES:
                raise PictureError(f"it has more than {MAX_PICTURE_BYTES:,} bytes")
            return file.read()
    except OSError as error:
        raise PictureError(f"it cannot be opened ({error.strerror})") from None
