"""Train the plain M-RNN, with a simple RNN and no CBAM, to compare the captioner with."""

from vqa_pipeline.captioning.settings import DATA, CaptionerSettings
from vqa_pipeline.pipeline.runner import run_stage

from .caption_train import train_into


def main() -> None:
    settings = CaptionerSettings.read().model_copy(update={"cbam": False, "recurrence": "rnn"})
    train_into("caption_train_plain", settings, DATA / "plain_model", DATA / "plain_training.csv")


if __name__ == "__main__":
    run_stage("caption_train_plain", main)
