"""Captioning new pictures with a saved captioner.

>>> Captioner("data/captioning/model").caption("kitchen.jpg").text
"""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from vqa_pipeline.captioning.decoding import Caption, decode
from vqa_pipeline.captioning.saved import SavedCaptioner
from vqa_pipeline.captioning.settings import DATA, MOST_BEAMS, CaptionerSettings
from vqa_pipeline.errors import InputError
from vqa_pipeline.features.record import Regions, as_stored
from vqa_pipeline.inference.manifest import CAPTIONER_FILE
from vqa_pipeline.io.files import is_written
from vqa_pipeline.io.images import ImageLike, open_picture
from vqa_pipeline.params import PARAMS

__all__ = ["Caption", "Captioner"]


class Captioner:
    def __init__(
        self, model: str | os.PathLike[str] = DATA / "model", beam: int | None = None
    ) -> None:
        if beam is not None and not 1 <= beam <= MOST_BEAMS:
            raise InputError(f"the beam is {beam}, but it must be from 1 to {MOST_BEAMS}")
        if not is_written(Path(model, CAPTIONER_FILE)):
            raise InputError(
                f"{model} is not a captioner folder; `dvc repro captioning/dvc.yaml` makes one "
                f"in {DATA / 'model'}"
            )
        self.model = SavedCaptioner.load(Path(model))
        if Path(model).resolve() == (DATA / "model").resolve() and PARAMS.exists():
            beam = beam or CaptionerSettings.read().beam  # which training knows nothing of
        self.model = self.model.with_beam(beam or self.model.manifest.beam)

    def caption(self, picture: ImageLike) -> Caption:
        """`picture` is a path, a file's bytes or a Pillow image."""
        return next(self.captions([self.extract(picture)]))

    def extract(self, picture: ImageLike) -> Regions:
        return as_stored(self.model.stem(open_picture(picture)))

    def captions(self, extracted: Iterable[Regions]) -> Iterator[Caption]:
        """In batches, of what `extract` gave."""
        return decode(self.model, extracted)
