"""Check params.yaml, and stamp the user's files by content. Always runs."""

from vqa_pipeline.console import exit_on_error
from vqa_pipeline.datasets.settings import DatasetSettings
from vqa_pipeline.features.settings import FeatureSettings, require_detectron2
from vqa_pipeline.files import replacing_folder, write_json
from vqa_pipeline.inputs import STAMPS, stamp
from vqa_pipeline.params import PARAMS, read_yaml
from vqa_pipeline.sections import check_params
from vqa_pipeline.text.settings import VocabSettings
from vqa_pipeline.vision.detector.settings import DetectorSettings


def main() -> None:
    params = read_yaml(PARAMS)
    check_params(params)
    dataset, features = DatasetSettings.read(params), FeatureSettings.read(params)
    source = features.chosen_source()
    if features.source == "auto":
        reason = "installed" if source == "regions" else "not installed"
        print(f"features.source is auto and detectron2 is {reason}, so the features are: {source}")
    if source == "regions" and features.source != "auto":
        require_detectron2()

    box_files = DetectorSettings.read(params).box_files(dataset) if source == "regions" else []
    stamps = {
        "feature_source": source,
        "questions": stamp("questions", dataset.question_files()),
        "boxes": stamp("boxes", box_files),
        "vectors": stamp("vectors", VocabSettings.read(params).vector_files()),
    }
    with replacing_folder(STAMPS) as folder:
        for subject, content in stamps.items():
            write_json(folder / f"{subject}.json", content)


if __name__ == "__main__":
    exit_on_error(main)
