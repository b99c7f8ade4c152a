"""Asking a saved model about new pictures.

>>> predictor = Predictor("data/model")
>>> predictor.ask("kitchen.jpg", "How many chairs are there?").answer
"""

import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from PIL import Image

from vqa_pipeline.batching.descriptions import describe_labels
from vqa_pipeline.errors import InputError
from vqa_pipeline.features.record import Regions, as_stored
from vqa_pipeline.inference.explain import Prediction, explain
from vqa_pipeline.inference.export import captioner_in, extractor_for, require_width
from vqa_pipeline.inference.saved_model import SavedModel
from vqa_pipeline.io.images import ImageLike, bytes_of, decode_picture, naming, upright_rgb
from vqa_pipeline.io.limits import MAX_TEXT_LENGTH
from vqa_pipeline.runtime.device import choose_hardware
from vqa_pipeline.text.tokens import tokenise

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
        self.model = SavedModel.load(Path(model), code)
        self.extractor = extractor_for(Path(model), self.model.manifest, extractor)
        self.model.network.to(choose_hardware("float32").device)
        settings = self.model.network.settings
        self.descriptions = settings.descriptions if settings.text == "description" else None
        self._captioner = captioner_in(Path(model)) if self.descriptions == "captions" else None
        self._turn = threading.Lock()
        # By content, so that a file that has changed is extracted again.
        self._regions_of_file = lru_cache(1)(lambda data: self._extract(decode_picture(data)))
        self._regions_of_pixels = lru_cache(1)(
            lambda size, data: self._extract(Image.frombytes("RGB", size, data))
        )

    def ask(
        self, picture: ImageLike, question: str, top: int = 5, description: str = ""
    ) -> Prediction:
        """`picture` is a path, a file's bytes or a Pillow image. The last one is remembered.

        A `description` replaces the one that RADA would make, or gives it the one that it cannot.
        """
        self.check(question, description)
        return self.answer([self.regions(picture)], [question], top, [description])[0]

    def regions(self, picture: ImageLike) -> Regions:
        with naming(picture):
            if isinstance(picture, Image.Image):
                pixels = upright_rgb(picture.copy())
                return self._regions_of_pixels(pixels.size, pixels.tobytes())
            return self._regions_of_file(bytes_of(picture))

    def answer(
        self,
        pictures: Sequence[Regions],
        questions: Sequence[str],
        top: int = 5,
        descriptions: Sequence[str] = (),
    ) -> list[Prediction]:
        """One batch: a question for each of `pictures`, which `regions` gave."""
        if top < 1:
            raise InputError(f"top is {top}, but it must be at least 1")
        given = descriptions or [""] * len(pictures)
        described = list(map(self._describe, pictures, given)) if self.descriptions else []
        names = self.extractor.object_names
        with self._turn:  # attention is read by hooks, which see every thread's pass
            return explain(self.model, questions, pictures, names, top, described)[0]

    def check(self, question: str, description: str = "") -> None:
        for kind, text in (("question", question), ("description", description)):
            if len(text) > MAX_TEXT_LENGTH:
                raise InputError(f"the {kind} has more than {MAX_TEXT_LENGTH:,} characters")
            if text.encode(errors="replace").decode() != text:
                raise InputError(f"the {kind} is not valid UTF-8")
        if not tokenise(question, self.model.manifest.tokeniser):
            raise InputError("the question has no words")
        if description and not self.descriptions:
            raise InputError("this model reads no description")
        self._require_description(description)

    def _require_description(self, description: str) -> None:
        if self.descriptions == "file" and not description.strip():
            raise InputError("this model was trained on given descriptions, so it needs one")

    def _extract(self, picture: Image.Image) -> Regions:
        regions = as_stored(self.extractor(picture))
        require_width(regions, self.model.manifest)
        if self._captioner:
            return _Captioned(**vars(regions), caption=self._captioner.caption(picture).text)
        return regions

    def _describe(self, regions: Regions, given: str) -> str:
        self._require_description(given)
        if given.strip():
            return given
        if isinstance(regions, _Captioned):
            return regions.caption
        return describe_labels(regions, self.extractor.object_names, self.extractor.attribute_names)


@dataclass(frozen=True)
class _Captioned(Regions):
    caption: str = ""
