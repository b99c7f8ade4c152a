"""vqa predict"""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pandas as pd

from vqa_pipeline.datasets.image_files import Pictures
from vqa_pipeline.datasets.settings import Columns
from vqa_pipeline.datasets.table.cells import plain_name
from vqa_pipeline.datasets.table.rows import read_unanswered
from vqa_pipeline.errors import InputError, PictureError, some_of
from vqa_pipeline.io.files import replacing
from vqa_pipeline.io.progress import progress
from vqa_pipeline.io.resources import Input
from vqa_pipeline.predict import Predictor

BATCH_SIZE = 64
ADDED = ["predicted_answer", "score", "note"]
SUFFIXES = (".csv", ".json", ".jsonl", ".parquet")
# A spreadsheet would run these. A plain number, such as -5, is harmless.
FORMULA = re.compile(r"(?![-+]?[0-9.]+\Z)\s*[-=+@]|[\t\r]")


class Questions:
    """A table and its pictures, checked before the model is loaded."""

    def __init__(self, table: str, images: str, out: Path, columns: Columns) -> None:
        if out.suffix.lower() not in SUFFIXES:
            raise InputError(f"{out} must end in one of {', '.join(SUFFIXES)}")
        if out.exists():
            raise InputError(f"{out} exists already")
        self.out, self.pictures = out, Pictures([Input("IMAGES", images)])
        self.rows, names, self.texts = read_unanswered(Input("TABLE", table), columns, ADDED)
        files = {name: self.pictures.find(name) for name in names}
        if absent := [name for name, file in files.items() if file is None]:
            raise InputError(f"{self.pictures} lacks the picture {some_of(absent)}")
        self.by_file = defaultdict(list)
        for row, name in enumerate(names):
            self.by_file[files[name] or (0, name)].append(row)

    def answer(self, predictor: Predictor) -> None:
        """A row that cannot be answered gets a note, so that the others' work is not lost."""
        added: list[tuple[str | None, float | None, str]] = [(None, None, "interrupted")] * len(
            self.rows
        )

        described = (
            self._descriptions() if predictor.answerer.needs_description else [""] * len(added)
        )

        def usable() -> Iterator[tuple[int, object]]:
            for file, rows in progress(self.by_file.items(), "Answering", "pictures"):
                try:
                    seen = predictor.see(self.pictures.read(file, None))
                except PictureError as error:
                    for row in rows:
                        added[row] = (None, None, str(error))
                    continue
                for row in rows:
                    try:
                        predictor.check(self.texts[row], described[row])
                    except InputError as error:
                        added[row] = (None, None, str(error))
                    else:
                        yield row, seen

        waiting = usable()
        with suppress(KeyboardInterrupt):
            while batch := list(islice(waiting, BATCH_SIZE)):
                rows, pictures = zip(*batch, strict=True)
                asked, given = ([texts[row] for row in rows] for texts in (self.texts, described))
                predictions = predictor.answer(pictures, asked, 1, given)
                for row, one in zip(rows, predictions, strict=True):
                    added[row] = (one.answer, round(one.answers[0].score, 4), ". ".join(one.notes))

        self._write(pd.DataFrame(self.rows).join(pd.DataFrame(added, columns=ADDED)))
        if failed := sum(answer is None for answer, *_ in added):
            raise InputError(
                f"{failed:,} of the {len(added):,} rows have no answer; the column note in "
                f"{self.out} says why"
            )
        print(f"{len(added):,} answers are in {self.out}")

    def _descriptions(self) -> list[str]:
        columns = [name for name in self.rows[0] if plain_name(name) in ("description", "caption")]
        if len(columns) != 1:
            raise InputError("this model needs TABLE to have one column description or caption")
        return [row[columns[0]] for row in self.rows]

    def _write(self, frame: pd.DataFrame) -> None:
        def inert(cell: object) -> object:
            return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell

        with replacing(self.out) as partial:
            match self.out.suffix.lower():
                case ".csv":  # with the mark by which Excel knows UTF-8
                    frame = frame.map(inert).rename(columns=inert)
                    frame.to_csv(partial, index=False, encoding="utf-8-sig")
                case ".parquet":
                    frame.to_parquet(partial)
                case suffix:
                    lines = suffix == ".jsonl"
                    frame.to_json(partial, orient="records", lines=lines, force_ascii=False)
