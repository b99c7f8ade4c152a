"""Whether two models differ by more than the choice of test pictures would explain."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from vqa_pipeline.errors import InputError
from vqa_pipeline.evaluation.accuracy import Scorer, percent
from vqa_pipeline.io.parquet import answered
from vqa_pipeline.text.answers import is_literal

RESAMPLES, COVERAGE = 2000, 0.95
SAME_IN_BOTH = ["question_id", "image_id", "question", "human_answers"]


@dataclass(frozen=True)
class Difference:
    questions: int
    first: float
    second: float
    difference: float  # second less first, in points
    interval: tuple[float, float] | None  # None for questions about a single picture

    @property
    def is_clear(self) -> bool:
        return self.interval is not None and (self.interval[0] > 0 or self.interval[1] < 0)


def scored_answers(results: pa.Table, answers: pa.Table, split: str, rule: int) -> pd.DataFrame:
    """A split's result table, with each question's types, human answers and accuracy."""
    rows = answered(answers, [split], "evaluate.split")
    if not rows["question_id"].equals(results["question_id"]):
        raise InputError("the results are not of this data set's questions; run `dvc repro`")
    return results.to_pandas().assign(
        answer_type=rows["answer_type"].to_pandas(),
        question_type=rows["question_type"].to_pandas(),
        main_answer=rows["main_answer"].to_pandas(),
        human_answers=[tuple(given) for given in rows["answers"].to_pylist()],
        accuracy=Scorer(rows, rule, is_literal(answers)).each(results["answer"].to_pylist()),
    )


def pair_up(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """The first's columns, with the second's as `second_answer` and `second_accuracy`."""
    one, other = (frame.sort_values("question_id", ignore_index=True) for frame in (first, second))
    if not one[SAME_IN_BOTH].equals(other[SAME_IN_BOTH]):
        raise InputError(
            "the two were scored on different questions or answers, so cannot be paired"
        )
    return one.assign(second_answer=other["answer"], second_accuracy=other["accuracy"])


def difference(paired: pd.DataFrame) -> Difference:
    """A paired bootstrap. It draws whole pictures, whose questions tend to fail together."""
    first, second = paired["accuracy"].to_numpy(), paired["second_accuracy"].to_numpy()
    pictures = pd.factorize(paired["image_id"])[0]
    sums = np.stack([np.bincount(pictures, second - first), np.bincount(pictures)], axis=1)
    # Pictures with the same gain and the same number of questions are drawn as one kind.
    kinds, counts = np.unique(sums.round(9), axis=0, return_counts=True)
    draws = np.random.default_rng(0).multinomial(len(sums), counts / len(sums), RESAMPLES) @ kinds
    tail = (1 - COVERAGE) / 2
    low, high = np.quantile(100 * draws[:, 0] / draws[:, 1], [tail, 1 - tail]).round(2).tolist()
    gain = round(100 * float((second - first).mean()), 2)
    interval = (low, high) if len(sums) > 1 else None
    return Difference(len(paired), percent(first), percent(second), gain, interval)


def differences_by(column: str, paired: pd.DataFrame) -> dict[str, Difference]:
    return {str(name): difference(group) for name, group in paired.groupby(column)}
