"""vqa caption"""

import json
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

from vqa_pipeline.captioning.captioner import Captioner
from vqa_pipeline.errors import InputError, PictureError, printable, some_of
from vqa_pipeline.features.record import Regions


def print_captions(captioner: Captioner, files: Sequence[Path], as_json: bool) -> None:
    """A picture that cannot be used is reported at the end, so that the others are captioned."""
    extracted, faults = deque[Path](), []

    def usable() -> Iterator[Regions]:
        for file in files:
            try:
                regions = captioner.extract(file)
            except PictureError as error:
                faults.append(str(error))
            else:
                extracted.append(file)
                yield regions

    for caption in captioner.captions(usable()):
        file = extracted.popleft()
        row = {
            "image": str(file),
            "caption": caption.text,
            "log_probability": caption.log_probability,
        }
        print(json.dumps(row) if as_json else printable(f"{file}: {caption.text}"), flush=True)
    if faults:
        raise InputError(some_of(faults))
