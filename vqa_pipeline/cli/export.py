"""vqa export"""

from pathlib import Path

from vqa_pipeline.captioning.captioner import Captioner
from vqa_pipeline.inference.manifest import CAPTIONER_FILE, CAPTIONER_FOLDER
from vqa_pipeline.io.files import replacing_folder, require_free
from vqa_pipeline.predict import open_model


def export_model(folder: Path, out: Path, extractor: str | None, code: str | None = None) -> None:
    require_free(out)
    with replacing_folder(out.resolve()) as partial:
        if (folder / CAPTIONER_FILE).exists():
            Captioner(folder).model.save(partial, with_vgg=True)
            return
        (model := open_model(folder, extractor, code)).export(partial)
        if model.caption:
            Captioner(folder / CAPTIONER_FOLDER).model.save(partial / CAPTIONER_FOLDER, True)
