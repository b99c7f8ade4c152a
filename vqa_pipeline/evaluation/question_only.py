"""The control that sees no picture: a softmax regression on a question's runs of words.

Each run weighs only the few answers that most often go with it, so every matrix is sparse.
Q is the number of distinct questions, R of runs and A of answers.
"""

from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from vqa_pipeline.text.answers import count_answers, normaliser, soft_scores
from vqa_pipeline.text.tokens import tokenise

LONGEST_RUN, ANSWERS_OF_A_RUN, MOST_ANSWERS = 3, 32, 3000
STEPS, QUESTIONS_IN_A_STEP, RATE = 20, 10_000, 0.1


def question_only(training: pa.Table, asked: pa.Table, literal: bool) -> list[str]:
    """Its answers to the questions of `asked`, among their candidates if they list some."""
    answers = [answer for answer, _ in count_answers(training, literal).most_common(MOST_ANSWERS)]
    ids, credit = soft_scores(training, answers, literal)
    targets = csr_array((credit.values, ids.values, ids.offsets), (len(training), len(answers)))
    if not targets.count_nonzero():  # no two people agree on anything
        return answers[:1] * len(asked)
    shares = Regression(training["question"].to_pylist(), targets).shares(
        asked["question"].to_pylist()
    )
    chosen, normalise = [answers[n] for n in shares.argmax(1)], cache(normaliser(training, literal))
    for n, choices in enumerate(asked["choices"].to_pylist()):
        if choices:
            own = slice(*shares.indptr[n : n + 2])
            share_of = dict(
                zip(map(answers.__getitem__, shares.indices[own]), shares.data[own], strict=True)
            )
            chosen[n] = max(choices, key=lambda choice: share_of.get(normalise(choice), 0))
    return chosen


class Regression:
    def __init__(self, questions: Sequence[str], scores: csr_array) -> None:
        """`scores` is [questions, A]: the credit that each answer earns."""
        self._runs: dict[str, int] = {}
        distinct, numbers = _distinct(questions)
        is_copy = csr_array((np.ones(len(numbers), "f4"), (numbers, np.arange(len(numbers)))))
        runs, scores = self._runs_in(distinct, learning=True), is_copy @ scores  # [Q, R], [Q, A]
        self._weights = _largest_in_rows((runs.T @ scores).tocsr(), ANSWERS_OF_A_RUN)  # [R, A]
        self._fit(runs, scores)

    def shares(self, questions: Sequence[str]) -> csr_array:
        """[questions, A]: each answer's share."""
        distinct, numbers = _distinct(questions)
        return _softmax(self._runs_in(distinct) @ self._weights)[numbers]

    def _fit(self, runs: csr_array, scores: csr_array) -> None:
        """By Adagrad, in a fixed number of steps, so that large data sets take seconds too."""
        weights, random = self._weights, np.random.default_rng(0)
        places, squares = weights.tocoo().coords, np.full(weights.nnz, 1e-6)
        weights.data[:] = 1e-6  # a product would drop zeros
        for _ in range(STEPS):
            some = random.permutation(runs.shape[0])[:QUESTIONS_IN_A_STEP]
            expected = _softmax(runs[some] @ weights) * scores[some].sum(1)[:, None]
            errors = runs[some].T.tocsr() @ (scores[some] - expected)  # [R, A]
            ascent = errors.sorted_indices()[places]
            squares += ascent**2
            weights.data += RATE * ascent / np.sqrt(squares)

    def _runs_in(self, questions: Iterable[str], learning: bool = False) -> csr_array:
        known, numbers, ends = self._runs, list[int](), [0]
        for question in questions:
            words = ["START", *tokenise(question, "unicode"), "END"]
            lengths = (*range(1, LONGEST_RUN + 1), len(words))
            runs = (" ".join(words[n : n + k]) for k in lengths for n in range(len(words) - k + 1))
            numbers += {known.setdefault(r, len(known)) for r in runs if learning or r in known}
            ends.append(len(numbers))
        return csr_array((np.ones(len(numbers), "f4"), numbers, ends), (len(ends) - 1, len(known)))


def _distinct(texts: Sequence[str]) -> tuple[list[str], np.ndarray]:
    numbers = {text: number for number, text in enumerate(dict.fromkeys(texts))}
    return list(numbers), np.array([numbers[text] for text in texts])


def _largest_in_rows(matrix: csr_array, count: int) -> csr_array:
    rows, columns = matrix.tocoo().coords
    order = np.lexsort((-matrix.data, rows))
    kept = order[np.arange(matrix.nnz) - matrix.indptr[rows] < count]
    return csr_array((matrix.data[kept], (rows[kept], columns[kept])), matrix.shape)


def _softmax(logits: csr_array) -> csr_array:
    """Over each row's stored entries."""
    rows = logits.tocoo().coords[0]
    largest = np.maximum.reduceat(logits.data, logits.indptr[:-1])
    powers = np.exp(logits.data - largest[rows])
    shares = (powers / np.bincount(rows, powers)[rows]).astype("f4")
    return csr_array((shares, logits.indices, logits.indptr), logits.shape)
