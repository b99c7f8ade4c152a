"""The answers that a model chooses among, and the soft score of each for a question."""

import math
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vqa_pipeline.errors import InputError
from vqa_pipeline.io.parquet import answered, flatten, lists_of
from vqa_pipeline.io.progress import progress
from vqa_pipeline.text.normalise import fold, fold_set, normalise
from vqa_pipeline.text.settings import AnswerSettings

# With fewer answers than this, nobody left out could find three others who agree.
QUORUM = 4


def is_literal(table: pa.Table) -> bool:
    """Whether answers are matched as written, as in a user's table, and not by VQA's rules."""
    return b"literal" in (table.schema.metadata or {}) or _most_answers(table) < QUORUM


def _most_answers(table: pa.Table) -> int:
    return pc.max(pc.list_value_length(table["answers"])).as_py()


def quorum_of(table: pa.Table) -> float:
    """The fewest answers to a question that count as votes. Of fewer, any one is right."""
    return QUORUM if _several_answers(table) == b"votes" else math.inf


def _several_answers(table: pa.Table) -> bytes:
    return (table.schema.metadata or {}).get(b"several_answers", b"votes")


def normaliser(table: pa.Table, literal: bool) -> Callable[[str], str]:
    """VQA's normalisation would make one answer of `C` and `C++`, or of `5` and `-5`."""
    if not literal:
        return normalise
    return fold_set if _several_answers(table) == b"set" else fold


def count_answers(table: pa.Table, literal: bool) -> Counter[str]:
    """How often each normalised answer is a question's main one, in order of first appearance."""
    counts, clean = Counter[str](), normaliser(table, literal)
    for answer, count in Counter(table["main_answer"].to_pylist()).items():
        counts[clean(answer)] += count
    return counts


def frequent_answers(table: pa.Table, settings: AnswerSettings) -> tuple[list[str], float]:
    """The answers that a model may give, and the share of the counted questions that they cover."""
    counts = count_answers(answered(table, settings.splits, "answers.splits"), is_literal(table))
    kept = {answer: count for answer, count in counts.items() if count >= settings.min_count}
    if not kept:
        raise InputError(
            f"answers.min_count is {settings.min_count}, but the commonest answer occurs "
            f"{max(counts.values())} times"
        )
    return list(kept), sum(kept.values()) / counts.total()


def soft_scores(
    table: pa.Table, vocabulary: Sequence[str], literal: bool
) -> tuple[pa.ListArray, pa.ListArray]:
    """For each question, the ids of the listed answers that someone gave, and their scores."""
    answers, questions = flatten(table["answers"])
    distinct = answers.dictionary_encode()
    ids = {answer: index for index, answer in enumerate(vocabulary)}
    texts = progress(distinct.dictionary.to_pylist(), "Normalising", "answers")
    id_of_text = [ids.get(text, -1) for text in map(normaliser(table, literal), texts)]
    answer_ids = np.array(id_of_text, np.int64)[distinct.indices.to_numpy()]

    pairs = (questions * len(vocabulary) + answer_ids)[answer_ids >= 0]
    pairs, votes = np.unique(pairs, return_counts=True)
    pair_questions, pair_answers = np.divmod(pairs, len(vocabulary))
    people = np.bincount(questions)[pair_questions]
    scores = np.where(people < quorum_of(table), 1, score_of_votes(votes, people))
    lengths = np.bincount(pair_questions, minlength=len(table))
    return (
        lists_of(pair_answers.astype(np.int32), lengths),
        lists_of(scores.astype(np.float32), lengths),
    )


def score_of_votes(votes: np.ndarray, people: np.ndarray) -> np.ndarray:
    """The mean of min(1, votes / 3) with each person left out in turn.

    With ten people, 1, 2, 3 and 4 votes give 0.3, 0.6, 0.9 and 1.
    """
    voter_left_out = np.minimum(1, (votes - 1) / 3)
    other_left_out = np.minimum(1, votes / 3)
    return (votes * voter_left_out + (people - votes) * other_left_out) / people
