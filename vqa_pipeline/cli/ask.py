"""vqa ask"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from PIL import ExifTags, Image

from vqa_pipeline.errors import InputError, printable
from vqa_pipeline.io.files import replacing
from vqa_pipeline.io.images import decode_picture
from vqa_pipeline.predict import Prediction, Predictor

SIDE_OF_SAVED_PICTURE = 900
SOFTWARE = "vqa ask --attention"


def attention_files(out: Path | None, picture: Path, questions: int) -> list[Path]:
    if out is None:
        return []
    if Image.registered_extensions().get(out.suffix.lower()) not in ("PNG", "JPEG", "WEBP"):
        raise InputError(f"--attention ({out}) must end in .png, .jpg or .webp")
    files = [out.with_stem(f"{out.stem}-{n + 1}") for n in range(questions)]
    files = files if questions > 1 else [out]
    for file in files:
        if file.exists() and (file.resolve() == picture.resolve() or not _is_ours(file)):
            raise InputError(f"--attention would overwrite {file}; name a new file")
    return files


def _is_ours(file: Path) -> bool:
    """Whether an earlier `vqa ask` drew it."""
    with suppress(Exception), Image.open(file) as picture:  # whatever cannot be read is not
        return picture.getexif().get(ExifTags.Base.Software) == SOFTWARE
    return False


def ask(
    predictor: Predictor,
    picture: Path,
    questions: Sequence[str],
    description: str,
    top: int,
    files: Sequence[Path],
    as_json: bool,
) -> None:
    predictions = [predictor.ask(picture, question, top, description) for question in questions]
    mark = Image.Exif()
    mark[ExifTags.Base.Software] = SOFTWARE
    for prediction, file in zip(predictions, files, strict=False):
        from vqa_pipeline.reports.drawing import draw_attention

        pixels = decode_picture(picture.read_bytes())
        drawn = draw_attention(pixels, pixels.size, prediction.regions, SIDE_OF_SAVED_PICTURE)
        with replacing(file) as partial:
            drawn.save(partial, Image.registered_extensions()[file.suffix.lower()], exif=mark)
    for prediction in predictions:
        print(msgspec.json.encode(prediction).decode() if as_json else _describe(prediction))


def _describe(prediction: Prediction) -> str:
    answers = [f"  {one.score:6.1%}  {one.answer}" for one in prediction.answers]
    read = [f"It read: {prediction.description}"] if prediction.description else []
    return "\n".join(map(printable, [prediction.question, *answers, *read, *prediction.notes]))
