"""Questions and answers handled one by one, as mcan-vqa handles them. Only a baseline."""

import re
from collections import Counter
from typing import Any

import numpy as np

from benchmarks.workload import MAX_TOKENS
from vqa_pipeline.text.normalise import normalise

Record = dict[str, Any]
SCORE_OF_VOTES = (0, 0.3, 0.6, 0.9, 1)


def tokenise(question: Record) -> list[str]:
    text = re.sub(r"""[.,'!?"()*#:;]""", "", question["question"].lower())
    return text.replace("-", " ").replace("/", " ").split()


def list_words(questions: list[Record]) -> dict[str, int]:
    words = {"PAD": 0, "UNK": 1}
    for question in questions:
        for word in tokenise(question):
            words.setdefault(word, len(words))
    return words


def encode(question: Record, words: dict[str, int]) -> np.ndarray:
    token_ids = np.zeros(MAX_TOKENS, np.int64)
    for place, word in enumerate(tokenise(question)[:MAX_TOKENS]):
        token_ids[place] = words.get(word, 1)
    return token_ids


def list_answers(annotations: list[Record], min_count: int) -> dict[str, int]:
    counts = Counter(normalise(record["multiple_choice_answer"]) for record in annotations)
    kept = [answer for answer, count in counts.items() if count >= min_count]
    return {answer: index for index, answer in enumerate(kept)}


def score(annotation: Record, answers: dict[str, int]) -> np.ndarray:
    scores = np.zeros(len(answers), np.float32)
    for answer, votes in Counter(normalise(one["answer"]) for one in annotation["answers"]).items():
        if answer in answers:
            scores[answers[answer]] = SCORE_OF_VOTES[min(votes, 4)]
    return scores
