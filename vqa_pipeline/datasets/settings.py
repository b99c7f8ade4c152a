"""The `dataset` section."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from vqa_pipeline.errors import InputError
from vqa_pipeline.io.resources import Input
from vqa_pipeline.params import OneOrMore, Settings, as_list


class SplitFiles(Settings):
    questions: str | None
    annotations: str | None
    images: OneOrMore | None


class Columns(Settings):
    image: str | None
    question: str | None
    answers: OneOrMore | None
    answer_separator: Annotated[str, Field(min_length=1)] | None
    # The presets have null, which never guesses. A params.yaml without the key meant votes.
    several_answers: Literal["votes", "alternatives", "set", "one"] | None = "votes"
    split: str | Literal[False] | None
    question_id: str | None
    answer_type: str | None
    question_type: str | None

    @model_validator(mode="after")
    def _one_answer_has_no_separator(self) -> Self:
        if self.several_answers == "one" and self.answer_separator:
            raise ValueError("several_answers is one, so answer_separator must be null")
        return self


class ExtraFiles(Settings):
    questions: str | None
    image_data: str | None


class SceneSettings(Settings):
    train: PositiveInt
    val: PositiveInt
    test: NonNegativeInt
    boxed: NonNegativeInt
    changed_priors: bool = False
    seed: NonNegativeInt

    def folder(self) -> Path:
        from vqa_pipeline.datasets.scenes.files import drawn, write_scenes

        return drawn(self, write_scenes)

    def input(self, split: str, role: str) -> Input:
        name = split if role == "images" else f"{split}_{role}.json"
        return Input("dataset.scenes", str(self.folder() / name))


class DatasetSettings(Settings):
    section = "dataset"

    format: Literal[
        "scenes", "vqa", "table", "vizwiz", "visual_genome", "slake", "daquar", "daquar_single"
    ]
    root: str
    train: SplitFiles
    val: SplitFiles
    test: SplitFiles
    holdout: Annotated[float, Field(ge=0, lt=1)]
    limit: PositiveInt | None
    columns: Columns
    extra: ExtraFiles
    descriptions: OneOrMore | None = None
    scenes: SceneSettings

    @property
    def is_table(self) -> bool:
        """Whether it is a user's table, or a published set that is read as one."""
        return self.format in ("table", "slake", "daquar", "daquar_single")

    @property
    def numbers_pictures(self) -> bool:
        """Whether questions give their picture's number, and not its file's name."""
        return not (self.is_table or self.format == "vizwiz")

    def can_see_pictures(self, reads_pictures: bool) -> bool:
        """Whether copies can be looked for. A published set is not downloaded just for that."""
        return reads_pictures and (
            self.is_table
            or not any(place.is_remote for split in self.splits() for place in self.images(split))
        )

    def splits(self) -> list[str]:
        """The splits that have a file of their own."""
        if self.input("train", "questions") is None:
            raise InputError("dataset.train.questions is null")
        return [split for split in ("train", "val", "test") if self.input(split, "questions")]

    def input(self, group: str, role: str) -> Input | None:
        """A split's `questions` or `annotations`, or one of the `extra` files, if it is in use."""
        if self.format == "scenes":
            is_drawn = getattr(self.scenes, group, 0) and (group, role) != ("test", "annotations")
            return self.scenes.input(group, role) if is_drawn else None
        location = getattr(getattr(self, group), role)
        if location is None or (role == "annotations" and self.format != "vqa"):
            return None
        return Input(f"dataset.{group}.{role}", location, self.root)

    def required(self, group: str, role: str) -> Input:
        source = self.input(group, role)
        if source is None:
            raise InputError(f"dataset.{group}.{role} is null, but this data set needs it")
        return source

    def images(self, split: str) -> list[Input]:
        """The folders or zips that hold a split's pictures: its own, or else those of train."""
        if self.format == "scenes":
            return [self.scenes.input(split, "images")]
        for group in (split, "train"):
            if locations := as_list(getattr(self, group).images):
                return [Input(f"dataset.{group}.images", place, self.root) for place in locations]
        raise InputError("dataset.train.images is null, but the features are made from pictures")

    def description_files(self) -> list[Input]:
        root = "." if self.format == "scenes" else self.root
        return [Input("dataset.descriptions", file, root) for file in as_list(self.descriptions)]

    def question_files(self) -> list[Input]:
        wanted = [(split, role) for split in self.splits() for role in ("questions", "annotations")]
        if self.input("extra", "questions"):
            wanted += [("extra", "questions"), ("extra", "image_data")]
        files = [file for group, role in wanted if (file := self.input(group, role))]
        return files + self.description_files()
